"""Thumbnails on disk, within a budget. The least recently used go first, and all go with their file's last item."""

import secrets
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

_BLOCK = 4096  # A small file takes a whole one.


class Thumbnails:
    def __init__(self, folder: Path, budget: int) -> None:
        self._folder = folder
        self._budget = budget
        self._lock = threading.Lock()
        self._total = 0

    @cached_property
    def _sizes(self) -> dict[str, dict[str, int]]:
        """By the hash of the file shown, the least recently used first, and then by name."""
        sizes: dict[str, dict[str, int]] = {}
        found = [(path.stat(), path.name) for path in self._folder.glob("*")]
        for status, name in sorted(found, key=lambda pair: pair[0].st_mtime):
            sizes.setdefault(name.partition("-")[0], {})[name] = status.st_size + _BLOCK
            self._total += status.st_size + _BLOCK
        return sizes

    def get(self, sha256: str, variant: str) -> bytes | None:
        with self._lock:
            if sha256 not in self._sizes:
                return None
            self._sizes[sha256] = self._sizes.pop(sha256)
        with suppress(OSError):
            picture = (self._folder / f"{sha256}-{variant}.jpg").read_bytes()
            if picture.endswith(b"\xff\xd9"):  # A power cut may have cut it short.
                return picture
        return None

    def put(self, sha256: str, variant: str, picture: bytes) -> None:
        """On a full disk it is simply not kept."""
        name, size = f"{sha256}-{variant}.jpg", len(picture) + _BLOCK
        if size > self._budget:
            return
        with self._lock:
            own = self._sizes.pop(sha256, {})
            self._sizes[sha256] = own
            unfinished = self._folder / secrets.token_hex(8)
            try:
                self._folder.mkdir(exist_ok=True)
                unfinished.write_bytes(picture)
                unfinished.replace(self._folder / name)
            except OSError:
                with suppress(OSError):
                    unfinished.unlink()
                return
            self._total += size - own.get(name, 0)
            own[name] = size
            self._trim()

    def release(self, hashes: Iterable[str] | None, is_wanted: Callable[[str], bool]) -> None:
        """Removes those that show a file that no item has. With None, it looks at all."""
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
