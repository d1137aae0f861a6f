"""Spreadsheets, CSV and JSON Lines, whose rows become items."""
