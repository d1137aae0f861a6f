"""Search, and reading items back."""
