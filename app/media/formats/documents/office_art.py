"""The records in which DOC and PPT files keep drawings and pictures, as [MS-ODRAW] describes them."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from app.runtime.limits import Limits

GROUP, SHAPE, STORED_PICTURE = 0xF003, 0xF004, 0xF007
_OPTIONS = (0xF00B, 0xF121, 0xF122)
_METAFILES, _BITMAPS = (0xF01A, 0xF01B, 0xF01C), (0xF01D, 0xF01E, 0xF01F, 0xF029, 0xF02A)
_WORD_ART, _PICTURE, _FILL_PICTURE = 0xC0, 0x104, 0x186  # A shape's options.
_METAFILE_HEADER_BYTES = 34


class Record(NamedTuple):
    kind: int
    instance: int
    is_container: bool
    content: memoryview

    def children(self, kind: int | None = None) -> Iterator["Record"]:
        return (each for each in records(self.content) if kind in (None, each.kind))

    def descendants(self, kind: int) -> Iterator["Record"]:
        for child in self.children() if self.is_container else ():
            yield from [child] if child.kind == kind else child.descendants(kind)


def record_at(stream: memoryview, offset: int) -> Record:
    flags, kind, size = struct.unpack_from("<HHI", stream, offset)
    if offset + 8 + size > len(stream):
        raise ValueError("a record runs past its end")
    return Record(kind, flags >> 4, flags & 15 == 15, stream[offset + 8 : offset + 8 + size])


def records(stream: memoryview) -> Iterator[Record]:
    """A last record that claims to be longer than its container is cut to fit, as Office does."""
    offset = 0
    while offset + 8 <= len(stream):
        flags, kind, size = struct.unpack_from("<HHI", stream, offset)
        yield Record(kind, flags >> 4, flags & 15 == 15, stream[offset + 8 : offset + 8 + size])
        offset += 8 + size


def options(shape: Record) -> dict[int, int | memoryview]:
    """Returns a shape's options by their ids. The longer values follow the table of the options, in its order."""
    found: dict[int, int | memoryview] = {}
    for table in (each for each in shape.children() if each.kind in _OPTIONS):
        offset = 6 * min(table.instance, len(table.content) // 6)
        for key, value in struct.iter_unpack("<HI", table.content[:offset]):
            found[key & 0x3FFF] = table.content[offset : offset + value] if key & 0x8000 else value
            offset += value if key & 0x8000 else 0
    return found


def word_art(shape: Record) -> str:
    text = options(shape).get(_WORD_ART)
    return str(text, "utf-16-le", "replace").rstrip("\0") if isinstance(text, memoryview) else ""


def picture_number(shape: Record) -> int | None:
    """Returns the place of a shape's picture among the file's stored pictures, counted from 0."""
    found = options(shape)
    number = found.get(_PICTURE) or found.get(_FILL_PICTURE)
    return number - 1 if isinstance(number, int) else None


def picture_content(stored: Record, stream: memoryview, limits: Limits) -> bytes:
    """Returns a stored picture's file. It is in the record itself, or else at an offset in `stream`."""
    offset, name_bytes = struct.unpack_from("<IxB", stored.content, 28)
    is_inside = len(stored.content) > 44 + name_bytes
    picture = record_at(stored.content, 36 + name_bytes) if is_inside else record_at(stream, offset)
    content = picture.content[32 if picture.instance & 1 else 16 :]  # One or two digests come first.
    if picture.kind in _BITMAPS:
        return bytes(content[1:])
    if picture.kind not in _METAFILES:
        raise ValueError("a picture is of an unknown kind")
    is_packed, data = content[32] == 0, content[_METAFILE_HEADER_BYTES:]
    return zlib.decompressobj().decompress(data, limits.json_bytes) if is_packed else bytes(data)
