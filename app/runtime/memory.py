"""Gives freed memory back to the system."""

import ctypes
from contextlib import suppress


def trim() -> None:
    """Asks glibc to release freed memory. It otherwise keeps that of small objects: hundreds of megabytes after a large load."""
    with suppress(AttributeError, OSError):  # Other C libraries have no malloc_trim.
        ctypes.CDLL(None).malloc_trim(0)
