"""Decodes the bytes of files into text, pixels, sound samples, frames and pages."""
