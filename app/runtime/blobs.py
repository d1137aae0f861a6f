"""Content that is either in memory or in a file."""

import io
from pathlib import Path
from typing import BinaryIO

Blob = bytes | Path


def opened(blob: Blob) -> BinaryIO:
    return io.BytesIO(blob) if isinstance(blob, bytes) else blob.open("rb")


def size_of(blob: Blob) -> int:
    return len(blob) if isinstance(blob, bytes) else blob.stat().st_size
