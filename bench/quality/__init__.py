"""Scores retrieval."""
