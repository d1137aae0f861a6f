"""Content that is either in memory or in a file, and how to open it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

Blob = bytes | Path


def opened(blob: Blob) -> BinaryIO:
    return io.BytesIO(blob) if isinstance(blob, bytes) else blob.open("rb")


def size_of(blob: Blob) -> int:
    return len(blob) if isinstance(blob, bytes) else blob.stat().st_size


class _CheckedFile(io.RawIOBase):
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
def checked(blob: Blob) -> Iterator[BinaryIO]:
    """Opens a blob for a decoding library. If a read failed, that error is raised on exit, in place of any other error."""
    if isinstance(blob, bytes):
        yield io.BytesIO(blob)
        return
    raw = _CheckedFile(blob)
    with io.BufferedReader(raw) as file:
        try:
            yield file
        finally:
            raw.raise_fault()


def raise_read_fault(file: BinaryIO) -> None:
    """Raises a `checked` file's read error at once, for callers that cannot wait until the `with` block ends."""
    if isinstance(raw := getattr(file, "raw", None), _CheckedFile):
        raw.raise_fault()
