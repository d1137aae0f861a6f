"""Reads a whole file, and hands on a member, for the formats that are parsed in memory."""

from collections.abc import Iterator
from pathlib import Path

from app.media.child import allow_memory
from app.media.formats.archives import BLOCK
from app.runtime.blobs import opened, size_of
from app.runtime.limits import Limits
from index.errors import TooLarge


def content_of(path: Path, limits: Limits, kind: str, memory_factor: int = 8) -> bytes:
    """`memory_factor` is how many times its size the file takes once it is parsed."""
    if (size := size_of(path)) > limits.json_bytes:
        raise TooLarge(f"The {kind} has {size:,} bytes, {limits.over('json_bytes')}.")
    allow_memory(memory_factor * size)
    with opened(path) as file:
        return file.read()


def blocks_of(content: bytes) -> Iterator[bytes]:
    return (content[start : start + BLOCK] for start in range(0, len(content), BLOCK))
