"""Add and search as use cases."""
