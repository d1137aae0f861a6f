"""Transcribes recordings."""
