"""Bytes to pixels, samples, frames and pages."""
