"""Collections, files, items and parts: their types, and the SQL that reads and writes them."""
