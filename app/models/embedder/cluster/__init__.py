"""Embedding on a Ray Serve cluster."""
