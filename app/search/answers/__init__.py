"""Answering a question from the hits of a search."""
