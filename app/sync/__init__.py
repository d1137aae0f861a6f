"""Watched folders: scan them, compare, and hand the files over to ingest."""
