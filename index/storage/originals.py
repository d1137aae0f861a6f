"""Users' media files, kept by content hash. Changes are made under the database's write lock."""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from index.errors import NotFound, Stale
from index.storage import durable
from index.storage.database import Connection, scalar

Staged = Mapping[str, Path]  # Files staged on the data folder's disk, by hash.

SHA256 = re.compile("[0-9a-f]{64}")
_HOLDERS = ("originals", "openai_files")


def wanted_hashes(db: Connection) -> set[str]:
    return {
        sha256
        for (sha256,) in db.execute("SELECT sha256 FROM originals UNION SELECT sha256 FROM openai_files")
    }


def held_by(db: Connection, item: int) -> set[str]:
    return {sha256 for (sha256,) in db.execute("SELECT sha256 FROM originals WHERE item = ?", (item,))}


def hashes_in_place(db: Connection, condition: str, parameter: object) -> set[str]:
    """Returns the hashes of the watched files behind the items that match the SQL condition."""
    sql = f"""SELECT json_extract(origin, '$.media[0].sha256') FROM items
        WHERE {condition} AND instr(origin, '"in_place":true')"""
    return {sha256 for (sha256,) in db.execute(sql, (parameter,)) if sha256}


def holders(db: Connection, sha256: str) -> list[tuple[str, str]]:
    """The collection and id of each item that has this original, and then each uploaded file's route and id."""
    sql = """SELECT name, id FROM originals JOIN items ON items.key = item
        JOIN collections ON collections.key = collection WHERE sha256 = ? ORDER BY item"""
    uploaded = "SELECT '/v1/files', id FROM openai_files WHERE sha256 = ?"
    return [*db.execute(sql, (sha256,)), *db.execute(uploaded, (sha256,))]


def in_collection(db: Connection, collection: int) -> Iterator[tuple[str, str]]:
    """Yields (item id, original's hash) for each original in the collection."""
    sql = "SELECT id, sha256 FROM items JOIN originals ON item = key WHERE collection = ? AND hidden = 0"
    yield from db.execute(sql, (collection,))


class Originals:
    def __init__(self, folder: Path, on_unpin: Callable[[], None] = lambda: None) -> None:
        self.folder = folder
        self._on_unpin = on_unpin
        self._lock = threading.Lock()
        self._pins = 0
        self._released: set[str] = set()

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Defers the removal of files during the block, so that a snapshot opened inside finds every file that it refers to."""
        with self._lock:
            self._pins += 1
        try:
            yield
        finally:
            with self._lock:
                self._pins -= 1
            self._on_unpin()

    def path(self, sha256: str) -> Path:
        if not SHA256.fullmatch(sha256):
            raise NotFound("There is no such media file.")
        return self.folder / sha256[:2] / sha256

    def files(self) -> Iterator[Path]:
        return (path for path in self.folder.glob("??/*") if SHA256.fullmatch(path.name))

    def keep(self, hashes: Iterable[str], staged: Staged) -> None:
        """Moves staged files into the media folder. This must happen before the commit that refers to them."""
        missing = [sha256 for sha256 in hashes if not self.path(sha256).exists()]
        # Checked before any is moved, so that the next attempt still finds its staged files.
        if not all(sha256 in staged and staged[sha256].exists() for sha256 in missing):
            raise Stale
        for sha256 in missing:
            durable.publish(staged[sha256], self.path(sha256))

    def release(self, db: Connection, hashes: Iterable[str]) -> None:
        """Removes those of the files that nothing refers to.

        While pinned, it defers that to the first call after the last unpin.
        """
        with self._lock:
            self._released.update(hashes)
            if self._pins:
                return
            hashes, self._released = self._released, set()
        for sha256 in hashes:
            if not any(scalar(db, f"SELECT 1 FROM {table} WHERE sha256 = ?", sha256) for table in _HOLDERS):
                self.path(sha256).unlink(missing_ok=True)
