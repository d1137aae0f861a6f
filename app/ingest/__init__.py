"""Turns files and notes into stored items: validates them, reads them into parts, and embeds the parts."""
