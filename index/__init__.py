"""Collections, filters, keyword and vector search."""
