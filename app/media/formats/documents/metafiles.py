"""Finds the bitmap in a Windows metafile. WordPad and older versions of Word wrap a pasted scan in a WMF or an EMF."""

import struct
import zlib
from collections.abc import Iterator

from app.runtime.limits import Limits

_PLACEABLE_WMF, _PLACEABLE_BYTES = b"\xd7\xcd\xc6\x9a", 22
_WMF_STARTS, _WMF_HEADER_BYTES = (b"\1\0\x09\0", b"\2\0\x09\0"), 18
# By the type of a record that draws a bitmap: where a WMF's record has the bitmap, and where an EMF's has its offsets.
_WMF_BITMAPS = {0x0940: 22, 0x0B41: 26, 0x0D33: 24, 0x0F43: 28}
_EMF_BITMAPS = {76: 84, 77: 84, 80: 48, 81: 48}
_BIT_FIELDS, _JPEG, _PNG = 3, 4, 5  # A bitmap's compression.


def unwrapped(content: bytes, limits: Limits) -> bytes:
    """Returns the largest bitmap of a metafile, as a picture file. Any other picture is returned as it is."""
    if content.startswith(b"\x1f\x8b"):  # EMZ and WMZ.
        content = zlib.decompressobj(31).decompress(content, limits.json_bytes)
    view = memoryview(content)[_PLACEABLE_BYTES * content.startswith(_PLACEABLE_WMF) :]
    if bytes(view[:4]) in _WMF_STARTS:
        return _as_file(max(_of_wmf(view), key=len))
    if content[:4] == b"\1\0\0\0" and content[40:44] == b" EMF":
        return _as_file(max(_of_emf(view), key=len))
    return _as_file(content) if content[:4] in (b"\x28\0\0\0", b"\x6c\0\0\0", b"\x7c\0\0\0") else content


def _of_wmf(view: memoryview) -> Iterator[bytes]:
    offset = _WMF_HEADER_BYTES
    while offset + 6 <= len(view):
        words, kind = struct.unpack_from("<IH", view, offset)
        if kind in _WMF_BITMAPS:
            yield bytes(view[offset + _WMF_BITMAPS[kind] : offset + 2 * words])
        offset += 2 * max(3, words)


def _of_emf(view: memoryview) -> Iterator[bytes]:
    offset = 0
    while offset + 8 <= len(view):
        kind, size = struct.unpack_from("<II", view, offset)
        if kind in _EMF_BITMAPS:
            record = view[offset : offset + size]
            header, header_size, bits, bits_size = struct.unpack_from("<4I", record, _EMF_BITMAPS[kind])
            yield b"".join((record[header : header + header_size], record[bits : bits + bits_size]))
        offset += max(8, size)


def _as_file(bitmap: bytes) -> bytes:
    """Puts the header of a BMP file before a device-independent bitmap."""
    size, depth, compression, colours = struct.unpack_from("<I10xHI12xI", bitmap)
    if compression in (_JPEG, _PNG):
        return bitmap[size:]
    colours = colours or (1 << depth if depth <= 8 else 0)
    pixels = 14 + size + 4 * colours + 12 * (compression == _BIT_FIELDS and size == 40)
    return struct.pack("<2sI4xI", b"BM", 14 + len(bitmap), pixels) + bitmap
