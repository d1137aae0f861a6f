"""Takes items in: accept, read, embed."""
