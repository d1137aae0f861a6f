"""Embedding, OCR and speech on a Ray Serve cluster."""
