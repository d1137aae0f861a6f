"""The small square picture that stands for a file in a grid. Unlike thumbnails, tiles stay for as long as their files do."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from index.storage.durable import write_cached


class Tiles:
    def __init__(self, folder: Path, *, are_kept: bool) -> None:
        self._folder = folder
        self.are_kept = are_kept

    def has(self, sha256: str) -> bool:
        return self._path(sha256).exists()

    def get(self, sha256: str) -> bytes | None:
        with suppress(OSError):
            tile = self._path(sha256).read_bytes()
            # A WebP file states its own length. A power cut may have truncated the file.
            if int.from_bytes(tile[4:8], "little") + 8 == len(tile):
                return tile
        return None

    def put(self, sha256: str, tile: bytes) -> None:
        """Stores a tile. If the disk is full, the tile is not stored, and is made again when it is needed."""
        if self.are_kept:
            write_cached(self._path(sha256), tile)

    def release(self, hashes: Iterable[str], is_wanted: Callable[[str], bool]) -> None:
        """Removes the tiles of those of these files that no item uses."""
        for sha256 in filter(self.has, hashes):
            if not (self.are_kept and is_wanted(sha256)):
                self._path(sha256).unlink(missing_ok=True)

    def stored(self) -> set[str]:
        """Returns the hashes that have tiles, and removes the files that a crash left unfinished."""
        found = set()
        for path in self._folder.glob("*/*"):
            if path.suffix == ".webp":
                found.add(path.stem)
            else:
                path.unlink(missing_ok=True)
        return found

    def _path(self, sha256: str) -> Path:
        return self._folder / sha256[:2] / f"{sha256}.webp"
