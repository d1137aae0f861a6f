"""A file that reserves disk space, because deleting from SQLite needs some free space before it frees any."""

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
        """Grows the reserve as far as the disk allows. Returns whether it has at least half of the wanted size.

        The wanted size follows the database's size, because no deletion needs more space than that.
        """
        wanted = min(_MOST_BLOCKS, 2 + database_bytes // _BLOCK) * _BLOCK
        if self._size() < wanted:
            with suppress(OSError), self._path.open("ab", buffering=0) as file:
                # Random bytes, so that a compressing file system still allocates the space.
                while (missing := wanted - file.tell()) > 0 and file.write(os.urandom(min(_BLOCK, missing))):
                    pass
        return 2 * self._size() >= wanted

    def check_growth(self, database_bytes: int, file_bytes: int) -> None:
        """Refuses a commit that would use the reserve, or that could never be moved from the log to the file."""
        growth = database_bytes - file_bytes
        # Part of the growth has yet to be written to the log as well.
        needed = growth + min(growth, _MOST_BLOCKS * _BLOCK)
        if not self.fill(database_bytes) or (
            growth > 0 and shutil.disk_usage(self._path.parent).free < needed
        ):
            raise disk_full()

    def _size(self) -> int:
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0
