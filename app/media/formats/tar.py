"""Tar archives."""

import tarfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from app.media.child import note_progress
from app.media.formats.archives import BLOCK, ArchiveReader, blocks, check_unpacked
from app.media.formats.packages import reading
from app.media.reader import Member
from app.runtime.blobs import checked, size_of
from app.runtime.limits import Limits
from index.errors import InvalidInput

_MOST_HEADER_BYTES = 2 * BLOCK  # Of one member, with its extended headers.
_LONGEST_SEEK = 64 * BLOCK


class TarReader(ArchiveReader):
    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        with checked(path) as file:
            yield from members_of(file, file, size_of(path), limits)


class _Guarded:
    """Wraps the file that tarfile reads, to limit the size of headers and to remember the last read.

    tarfile would read a header of any size into memory, and would take a cut or damage for the end of the archive.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.tell, self.seekable = file, file.tell, file.seekable
        self.last_read = b""
        # The bytes read of the current header, or None while a member is read. Newer Pythons read a long header in pieces, so
        # the pieces are added up.
        self.header_bytes: int | None = 0

    def seek(self, position: int) -> int:
        """Seeks in steps and reports progress, since skipping a large compressed member takes minutes."""
        for step in range(self._file.tell() + _LONGEST_SEEK, position, _LONGEST_SEEK):
            if self._file.seek(step) < step:
                break
            note_progress()
        return self._file.seek(position)

    def read(self, size: int) -> bytes:
        if self.header_bytes is not None:
            self.header_bytes += size
        if size < 0 or (self.header_bytes or 0) > _MOST_HEADER_BYTES:
            raise InvalidInput("The tar archive is damaged: a header has an impossible size.")
        self.last_read = self._file.read(size)
        return self.last_read


def members_of(content: BinaryIO, on_disk: BinaryIO, packed: int, limits: Limits) -> Iterator[Member]:
    """Yields a tar archive's members. `content` is only read forwards, as it may be a stream that is being decompressed."""
    guarded: Any = _Guarded(content)
    with reading("tar archive"), tarfile.TarFile(fileobj=guarded, errors="replace") as archive:
        for header in archive:
            if header.size < 0:
                raise InvalidInput("The tar archive is damaged: a file has an impossible size.")
            check_unpacked(header.offset_data + header.size, packed, limits)
            guarded.header_bytes = None
            if header.isfile():
                yield Member(header.name, partial(blocks, on_disk, partial(archive.extractfile, header)))
            guarded.header_bytes = 0
    if guarded.last_read != bytes(tarfile.BLOCKSIZE):
        raise InvalidInput("The tar archive is damaged or cut off.")


READER = TarReader()
