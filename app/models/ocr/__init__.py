"""Reads the words in pictures."""
