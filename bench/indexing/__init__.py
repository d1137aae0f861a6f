"""Times a first indexing of a watched folder."""
