"""Limits, threads, child processes and temporary files."""
