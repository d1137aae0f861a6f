"""Scores how well a text answers a query."""
