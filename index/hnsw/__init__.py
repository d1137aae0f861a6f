"""HNSW graphs, and the choice between walking one and scanning."""
