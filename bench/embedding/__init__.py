"""Embedding speed: crossfind over HTTP, beside sentence-transformers and egemma2."""
