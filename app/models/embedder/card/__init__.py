"""EmbeddingGemma 2 on the card: bundles, their towers, and the export that makes crossfind's own bundle."""
