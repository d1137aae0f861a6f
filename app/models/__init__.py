"""The embedder, OCR, speech recognition and the reranker."""
