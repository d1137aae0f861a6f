"""Pixels and samples in, words out."""
