"""Embedding speed: crossfind over HTTP, beside llama.cpp, sentence-transformers and egemma2."""
