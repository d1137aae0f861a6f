"""Runs crossfind as a systemd service."""
