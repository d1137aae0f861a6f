"""HNSW graphs, and the choice between searching a graph and scanning the vectors."""
