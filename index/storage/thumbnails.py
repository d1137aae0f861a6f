"""Thumbnails on disk, within a size budget.

The least recently used are evicted first. A file's thumbnails are also removed when its last item is.
"""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from index.storage.durable import write_cached

_BLOCK = 4096  # Even a small file occupies a whole disk block.
_SPARE = 1 << 20


class Thumbnails:
    def __init__(self, folder: Path, budget: int) -> None:
        self._folder = folder
        self._budget = budget
        self._lock = threading.Lock()
        self._total = 0

    @cached_property
    def _sizes(self) -> dict[str, dict[str, int]]:
        """The thumbnails' sizes, by their original's hash (least recently used first) and then by file name."""
        sizes: dict[str, dict[str, int]] = {}
        found = [(path.stat(), path.name) for path in self._folder.glob("*")]
        for status, name in sorted(found, key=lambda pair: pair[0].st_mtime):
            sizes.setdefault(name.partition("-")[0], {})[name] = status.st_size + _BLOCK
            self._total += status.st_size + _BLOCK
        return sizes

    @property
    def has_room(self) -> bool:
        """Whether a thumbnail that nobody has asked for yet can be stored, without evicting one that somebody has."""
        with self._lock:
            return (self._total if self._sizes else 0) + _SPARE <= self._budget

    def get(self, sha256: str, variant: str) -> bytes | None:
        with self._lock:
            if sha256 not in self._sizes:
                return None
            self._sizes[sha256] = self._sizes.pop(sha256)
        with suppress(OSError):
            picture = (self._folder / f"{sha256}-{variant}.jpg").read_bytes()
            if picture.endswith(b"\xff\xd9"):  # JPEG's end marker. A power cut may have truncated the file.
                return picture
        return None

    def put(self, sha256: str, variant: str, picture: bytes) -> None:
        """Stores a thumbnail. If the disk is full, the thumbnail is silently not stored."""
        name, size = f"{sha256}-{variant}.jpg", len(picture) + _BLOCK
        if size > self._budget:
            return
        with self._lock:
            own = self._sizes.pop(sha256, {})
            self._sizes[sha256] = own
            if not write_cached(self._folder / name, picture):
                return
            self._total += size - own.get(name, 0)
            own[name] = size
            self._trim()

    def release(self, hashes: Iterable[str] | None, is_wanted: Callable[[str], bool]) -> None:
        """Removes the thumbnails of those of these files that no item uses. With None, it checks every file."""
        with self._lock:
            for sha256 in list(self._sizes) if hashes is None else self._sizes.keys() & hashes:
                if not is_wanted(sha256):
                    self._remove(sha256)
            self._trim()

    def _trim(self) -> None:
        while self._total > self._budget:
            self._remove(next(iter(self._sizes)))

    def _remove(self, sha256: str) -> None:
        for name, size in self._sizes.pop(sha256).items():
            (self._folder / name).unlink(missing_ok=True)
            self._total -= size
