"""Gives direct access to any page of a TIFF. Pillow and libtiff would each walk through all the pages to reach one."""

import io
import mmap
import struct
from contextlib import suppress
from typing import Any, BinaryIO

from PIL import ExifTags

_BLOCK = 1 << 20


class Directories:
    """The offsets of each page's directory of tags."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        start = file.read(8)
        order, is_big = "<" if start[:2] == b"II" else ">", b"+" in start[2:4]
        self._start = start[: 8 if is_big else 4]
        self._pointer = struct.Struct(order + ("Q" if is_big else "I"))
        count, tag_bytes = struct.Struct(order + ("Q" if is_big else "H")), 20 if is_big else 12
        # Maps a directory's offset to the offset of its pointer to the next directory.
        ends: dict[int, int] = {}
        end = len(self._start)
        with suppress(struct.error, OSError, OverflowError, ValueError):  # Pillow reports the damage.
            while (offset := _number(file, end, self._pointer)) and offset not in ends:
                ends[offset] = 0
                ends[offset] = end = offset + count.size + tag_bytes * _number(file, offset, count)
        self._pages = list(ends.items())

    def __len__(self) -> int:
        return len(self._pages)

    def view(self, file: BinaryIO, page: int) -> "PageView":
        if not 1 <= page <= len(self):
            raise EOFError("attempt to seek outside sequence")
        offset, end = self._pages[page - 1]
        return PageView(file, self._start + self._pointer.pack(offset), slice(end, end + self._pointer.size))


class PageView:
    """A view of the file whose header is changed to point to one page as the first."""

    def __init__(self, file: BinaryIO, header: bytes, next_pointer: slice) -> None:
        self._file, self._header = file, header
        self.seek, self.tell, self.close = file.seek, file.tell, file.close
        self._next_pointer = next_pointer

    def getvalue(self) -> mmap.mmap:
        """Returns a copy-on-write mapping of the file, in which the page is also the last. Pillow hands it to libtiff."""
        try:
            mapping = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY)
        except io.UnsupportedOperation:
            self._file.seek(0)
            content = self._file.read()
            mapping = mmap.mmap(-1, len(content))
            mapping.write(content)
        except OSError as error:  # The file is not to blame.
            raise MemoryError(f"A TIFF cannot be mapped: {error}") from error
        mapping[self._next_pointer] = bytes(len(mapping[self._next_pointer]))
        mapping[: len(self._header)] = self._header
        return mapping

    def read(self, size: int = -1) -> bytes:
        header = self._header[self.tell() :]
        data = self._file.read(size)
        return header[: len(data)] + data[len(header) :] if header else data


def read_through(file: BinaryIO, tags: Any) -> None:
    """Reads a page's data once, so that a failing disk raises OSError. In libtiff's mapping it would be a fatal signal."""
    names = ExifTags.Base
    offsets = tags.get(names.StripOffsets) or tags.get(names.TileOffsets) or ()
    sizes = tags.get(names.StripByteCounts) or tags.get(names.TileByteCounts) or ()
    position = 0
    for offset, size in sorted(zip(offsets, sizes, strict=False)):
        position = file.seek(max(position, offset))
        while position < offset + size and (block := file.read(min(_BLOCK, offset + size - position))):
            position += len(block)


def _number(file: BinaryIO, offset: int, layout: struct.Struct) -> int:
    file.seek(offset)
    return int(layout.unpack(file.read(layout.size))[0])
