"""A file's bytes, in memory or on disk."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from app.runtime.blobs import Blob


class WatchedFile(io.RawIOBase):
    """A file that remembers a failed read, which decoding libraries would take for the end of the file or for damage."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._fault: OSError | None = None

    def readinto(self, buffer: Any) -> int:
        try:
            return self._file.readinto(buffer) or 0
        except OSError as error:
            self._fault = error
            return 0

    def raise_fault(self) -> None:
        if self._fault:
            raise self._fault

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def fileno(self) -> int:
        return self._file.fileno()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        super().close()
        if hasattr(self, "_file"):
            self._file.close()


@contextmanager
def watched(blob: Blob) -> Iterator[BinaryIO]:
    """Opens a blob for a decoding library. If a read failed, that error is raised on exit, in place of any other error."""
    if isinstance(blob, bytes):
        yield io.BytesIO(blob)
        return
    raw = WatchedFile(blob)
    with io.BufferedReader(raw) as file:
        try:
            yield file
        finally:
            raw.raise_fault()


def raise_read_fault(file: BinaryIO) -> None:
    """Raises a `watched` file's read error at once, for callers that cannot wait until the `with` block ends."""
    if isinstance(raw := getattr(file, "raw", None), WatchedFile):
        raw.raise_fault()
