"""Gives freed memory back to the system."""

import ctypes
from contextlib import suppress


def trim() -> None:
    """glibc keeps what small objects leave behind, which after a large load is hundreds of megabytes."""
    with suppress(AttributeError, OSError):  # Another C library.
        ctypes.CDLL(None).malloc_trim(0)
