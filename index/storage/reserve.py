"""A file that holds room on the disk, since deleting from SQLite takes some before it gives any back."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from index.storage.database import disk_full

_BLOCK = 1 << 20
_MOST_BLOCKS = 16


class Reserve:
    def __init__(self, path: Path) -> None:
        self._path = path

    def release(self) -> None:
        self._path.unlink(missing_ok=True)

    def fill(self, database_bytes: int) -> bool:
        """As far as the disk allows. True if that is at least half. No deletion takes more than the database."""
        wanted = min(_MOST_BLOCKS, 2 + database_bytes // _BLOCK) * _BLOCK
        if self._size() < wanted:
            with suppress(OSError), self._path.open("ab", buffering=0) as file:
                # Random, so that a file system that compresses still sets the room aside.
                while (missing := wanted - file.tell()) > 0 and file.write(os.urandom(min(_BLOCK, missing))):
                    pass
        return 2 * self._size() >= wanted

    def check_growth(self, database_bytes: int, file_bytes: int) -> None:
        """Refuses a commit that would use the reserve, or that could never be moved from the log to the file."""
        growth = database_bytes - file_bytes
        needed = growth + min(growth, _MOST_BLOCKS * _BLOCK)  # Some of it has yet to reach the log, too.
        if not self.fill(database_bytes) or (
            growth > 0 and shutil.disk_usage(self._path.parent).free < needed
        ):
            raise disk_full()

    def _size(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0
