"""The binary members of an XLSB file, as far as `xlsx` needs them. The records are those of Microsoft's [MS-XLSB]."""

import struct
from collections.abc import Iterator

from app.media.child import note_progress
from app.media.formats.tables import number_formats
from app.media.formats.tables.number_formats import NumberFormat
from app.media.formats.tables.sheet import Layout

_ROW, _FORMAT, _STYLE, _SHEET, _MERGE, _MARGINS = 0, 44, 47, 156, 176, 479
_CELL_STYLES_BEGIN, _NOTE_BEGIN, _NOTE_TEXT = 617, 635, 637
_NUMBER_CELLS = (2, 5, 9)  # A short number, a full one, and a formula's.
# The bytes of the records that end the list of merged cells and the margins.
_MERGES_END, _MARGINS_END = b"\xb2\x01\0", b"\xe0\x03\0"
_NO_STRING = 0xFFFFFFFF


def sheets(book: bytes) -> Iterator[tuple[str, str | None]]:
    """Yields each sheet's name, and the id of the reference to its member."""
    for kind, at in _records(book):
        if kind == _SHEET:
            link, name = _strings(book, at + 8, 2)
            yield name, link


def formats(styles: bytes) -> dict[int, NumberFormat]:
    codes: dict[int, str] = {}
    ids: list[int] = []
    for kind, at in _records(styles):
        if kind == _FORMAT:
            (codes[struct.unpack_from("<H", styles, at)[0]],) = _strings(styles, at + 2, 1)
        elif (
            kind == _CELL_STYLES_BEGIN
        ):  # The styles before these are the named ones, which no cell refers to.
            ids.clear()
        elif kind == _STYLE:
            ids.append(struct.unpack_from("<H", styles, at + 2)[0])
    return number_formats.by_style(ids, codes)


def notes(content: bytes) -> dict[tuple[int, int], str]:
    found, row, column = {}, 0, 0
    for kind, at in _records(content):
        if kind == _NOTE_BEGIN:
            row, column = struct.unpack_from("<4xI4xI", content, at)
        elif kind == _NOTE_TEXT:
            (found[row + 1, column],) = _strings(content, at + 1, 1)
    return found


def add_sheet(sheet: bytes, by_style: dict[int, NumberFormat], layout: Layout) -> None:
    if not by_style and _MERGES_END not in sheet and _MARGINS_END not in sheet:
        return
    line = 0
    for kind, at in _records(sheet):
        if kind in _NUMBER_CELLS:
            column, style = struct.unpack_from("<II", sheet, at)
            if number_format := by_style.get(style & 0xFFFFFF):
                layout.formats.add(line, column, number_format)
        elif kind == _ROW:
            line = struct.unpack_from("<I", sheet, at)[0] + 1
            note_progress()
        elif kind == _MERGE:
            top, bottom, left, right = struct.unpack_from("<4I", sheet, at)
            layout.add_merge(top + 1, left, bottom + 1, right)
        elif kind == _MARGINS:
            for code in _strings(sheet, at + 2, 6):
                layout.add_margin(code)


def _records(content: bytes) -> Iterator[tuple[int, int]]:
    """Yields each record's type, and where its data begins. A type and a size have seven bits in each of their bytes."""
    at = 0
    while at < len(content):
        kind, at = content[at], at + 1
        if kind > 127:
            kind, at = kind & 127 | content[at] << 7, at + 1
        size = 0
        for shift in (0, 7, 14, 21):
            size, at = size | (content[at] & 127) << shift, at + 1
            if content[at - 1] < 128:
                break
        yield kind, at
        at += size


def _strings(content: bytes, at: int, count: int) -> Iterator[str]:
    for _ in range(count):
        (length,) = struct.unpack_from("<I", content, at)
        end = at + 4 + (0 if length == _NO_STRING else 2 * length)
        yield content[at + 4 : end].decode("utf-16-le", "replace")
        at = end
