"""EmbeddingGemma 2, without PyTorch."""
