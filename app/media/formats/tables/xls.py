"""What calamine leaves out of XLS files: number formats, notes, text boxes, charts' titles and margins.

The records are those of Microsoft's [MS-XLS]. Files older than Excel 97 are read by xlrd, because calamine does not open
the oldest, and takes some numbers for dates in the others.
"""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from typing import Any, BinaryIO

from app.media import text
from app.media.child import note_progress
from app.media.formats import packages
from app.media.formats.tables import number_formats
from app.media.formats.tables.number_formats import NumberFormat
from app.media.formats.tables.sheet import Layout, Sheet, logging_faults, padded
from index.errors import InvalidInput

_BEGIN, _END, _CONTINUE, _PASSWORD, _SHEET, _FORMAT, _STYLE = 0x809, 0x0A, 0x3C, 0x2F, 0x85, 0x41E, 0xE0
_NUMBER_CELLS, _NUMBERS_IN_A_ROW = (0x203, 0x27E, 0x06), 0xBD
_OBJECT, _OBJECT_TEXT, _NOTE, _MARGINS = 0x5D, 0x1B6, 0x1C, (0x14, 0x15)
_CHART_SERIES, _CHART_LABEL, _CHART_TEXT = 0x1003, 0x1025, 0x100D
_DRAWINGS = 0xEB
_TEXT_BOX_OBJECT, _NOTE_OBJECT = 6, 25
_EXCEL_5 = 5  # The major version in the first record. Excel 95 gives the same.
_RECORD = struct.Struct("<HH")


def compound_file(file: BinaryIO) -> Any:
    """Returns the OLE file that holds the workbook, or None for a file from before Excel 5, which is only the records."""
    file.seek(0)
    return packages.open_ole(file) if file.read(2) == b"\xd0\xcf" else None


def workbook_stream(file: BinaryIO) -> bytes:
    if compound := compound_file(file):
        file = compound.openstream("Workbook" if compound.exists("Workbook") else "Book")
    file.seek(0)
    return file.read()


def is_encrypted(file: BinaryIO) -> bool:
    """Whether the file is an encrypted XLS file, or the OLE file in which an XLSX file is encrypted."""
    if (compound := compound_file(file)) and compound.exists("EncryptedPackage"):
        return True
    return any(kind == _PASSWORD for kind, _ in islice(_records(workbook_stream(file), 0), 8))


def drawings(stream: bytes) -> bytes:
    """Returns the workbook's drawing records, which hold the pictures of all its sheets."""
    pieces, is_inside = [], False
    for kind, record in () if is_old(stream) else _records(stream, 0):
        if is_inside := kind == _DRAWINGS or (is_inside and kind == _CONTINUE):
            pieces.append(record)
    return b"".join(pieces)


def is_old(stream: bytes) -> bool:
    return not stream.startswith(b"\x09\x08") or stream[5] == _EXCEL_5


def layouts(stream: bytes) -> dict[str, Layout]:
    """Returns the layout of each sheet of Excel 97 or later, by the sheet's name."""
    codes: dict[int, str] = {}
    ids: list[int] = []
    starts: dict[str, int] = {}
    for kind, record in _records(stream, 0):
        if kind == _FORMAT:
            codes[_short(record, 0)] = _characters(record[4:], _short(record, 2))
        elif kind == _STYLE:
            ids.append(_short(record, 2))
        elif kind == _SHEET:
            starts[_characters(record[7:], record[6])] = int.from_bytes(record[:4], "little")
    by_style = number_formats.by_style(ids, codes)
    found = {name: Layout() for name in starts}
    for name, start in starts.items():
        with logging_faults("formats and notes"):
            _add_sheet(_records(stream, start), by_style, found[name])
    return found


def _add_sheet(
    records: Iterator[tuple[int, bytes]], by_style: dict[int, NumberFormat], layout: Layout
) -> None:
    notes: dict[int, str] = {}  # By the id of the object that holds the text.
    object_kind = object_id = 0
    is_label = False
    for kind, record in records:
        if kind in _NUMBER_CELLS or kind == _NUMBERS_IN_A_ROW:
            if by_style:
                row, first = _RECORD.unpack_from(record)
                places = range(4, len(record) - 2, 6) if kind == _NUMBERS_IN_A_ROW else (4,)
                for column, at in enumerate(places, first):
                    if number_format := by_style.get(_short(record, at)):
                        layout.formats.add(row + 1, column, number_format)
        elif kind == _OBJECT:
            object_kind, object_id = _short(record, 4), _short(record, 6)
        elif kind == _OBJECT_TEXT:
            written = _continued_text(records, _short(record, 10))
            if object_kind == _NOTE_OBJECT:
                notes[object_id] = written
            else:
                layout.texts.append(written)
        elif kind == _NOTE:
            layout.notes[_short(record, 0) + 1, _short(record, 2)] = notes.get(_short(record, 6), "")
        elif kind in _MARGINS and record:
            layout.add_margin(_characters(record[2:], _short(record, 0)))
        elif kind in (_CHART_SERIES, _CHART_LABEL):
            is_label = kind == _CHART_LABEL
        elif kind == _CHART_TEXT and is_label:
            layout.texts.append(_characters(record[3:], record[2]))


def _continued_text(records: Iterator[tuple[int, bytes]], length: int) -> str:
    """Reads an object's text from the records that follow it. Each of them says how wide its own characters are."""
    units = b""
    while len(units) < 2 * length and (found := next(records, None)) and found[0] == _CONTINUE:
        record = found[1]
        units += record[1:] if record[0] & 1 else record[1:].decode("latin-1").encode("utf-16-le")
    return units[: 2 * length].decode("utf-16-le", "replace")


def old_sheets(stream: bytes) -> list[Sheet]:
    """Reads the sheets of Excel 2 to Excel 95."""
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=stream, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except (xlrd.XLRDError, AssertionError, LookupError, ValueError, struct.error) as error:
        raise InvalidInput(
            f"It is a file of Excel 95 or earlier that cannot be read ({str(error)[:200]}). Save it as XLSX."
        ) from error
    recoded = _recoder(book)
    codes = {key: recoded(each.format_str or "") for key, each in book.format_map.items()}
    by_style = number_formats.by_style([each.format_key for each in book.xf_list], codes)
    sheets = []
    for old in book.sheets():
        layout, rows = Layout(), []
        for row in range(old.nrows):
            note_progress()
            cells = old.row(row)
            rows.append((row + 1, [_old_value(cell, book.datemode, recoded) for cell in cells]))
            for column, cell in enumerate(cells):
                if number_format := by_style.get(cell.xf_index):
                    layout.formats.add(row + 1, column, number_format)
        for top, bottom, left, right in old.merged_cells:
            layout.add_merge(top + 1, left, bottom, right - 1)
        layout.notes = {(at[0] + 1, at[1]): recoded(note.text) for at, note in old.cell_note_map.items()}
        # Columns are numbered from the first that is used, as in the other formats.
        left = min((at for _, cells in rows for at, cell in enumerate(cells) if cell != ""), default=0)
        rows = [(line, cells[left:]) for line, cells in rows]
        sheets.append(Sheet(recoded(old.name), padded(rows), layout, left))
    with logging_faults("text boxes"):
        _add_old_texts(stream, sheets, lambda content: recoded(content.decode(book.encoding, "replace")))
    return sheets


def _recoder(book: Any) -> Callable[[str], str]:
    """Returns a function that corrects xlrd's text. xlrd assumes Latin-1 for a file that declares no code page."""
    if book.codepage is not None:
        return str
    cells = (cell for sheet in book.sheets() for row in range(sheet.nrows) for cell in sheet.row_values(row))
    words = "\n".join([*book.sheet_names(), *(cell for cell in cells if isinstance(cell, str))])
    encoding = text.encoding_of(words.encode("latin-1"))
    return lambda written: written.encode("latin-1").decode(encoding, "replace")


def _old_value(cell: Any, date_mode: int, recoded: Callable[[str], str]) -> Any:
    import xlrd

    if cell.ctype == xlrd.XL_CELL_DATE:
        with suppress(OverflowError, ValueError):
            if cell.value < 0:
                return timedelta(cell.value)
            moment = xlrd.xldate_as_datetime(cell.value, date_mode)
            return moment.time() if cell.value < 1 else moment if cell.value % 1 else moment.date()
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(cell.value)
    if cell.ctype == xlrd.XL_CELL_TEXT:
        return recoded(cell.value)
    return "" if cell.ctype == xlrd.XL_CELL_ERROR else cell.value


def _add_old_texts(stream: bytes, sheets: list[Sheet], decoded: Callable[[bytes], str]) -> None:
    """Adds the text boxes, charts' titles and margins of Excel 5 and 95, which xlrd does not read."""
    by_name = {sheet.name: sheet for sheet in sheets}
    for kind, entry in _records(stream, 0):
        if kind != _SHEET or stream[5] != _EXCEL_5:
            continue
        if (name := decoded(entry[7 : 7 + entry[6]])) not in by_name:  # A sheet that is only a chart.
            sheets.append(by_name.setdefault(name, Sheet(name)))
        layout, is_label = by_name[name].layout, False
        for kind, record in _records(stream, int.from_bytes(entry[:4], "little")):
            if kind == _OBJECT and _short(record, 4) == _TEXT_BOX_OBJECT:
                # The object's name and its macro come before the text, each padded to an even length.
                start = 70 + (_short(record, 30) and (record[70] + 2) & ~1) + ((_short(record, 26) + 1) & ~1)
                layout.texts.append(decoded(record[start : start + _short(record, 44)]))
            elif kind in _MARGINS:
                layout.add_margin(decoded(record[1:]))
            elif kind in (_CHART_SERIES, _CHART_LABEL):
                is_label = kind == _CHART_LABEL
            elif kind == _CHART_TEXT and is_label:
                layout.texts.append(decoded(record[3:]))


def _records(stream: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """Yields the type and data of each record of the workbook's or the sheet's part that begins at `at`, with its charts."""
    depth = 0
    while at + 4 <= len(stream):
        kind, size = _RECORD.unpack_from(stream, at)
        at += 4 + size
        yield kind, stream[at - size : at]
        if kind == _BEGIN:
            depth += 1
        elif kind == _END and (depth := depth - 1) <= 0:
            return


def _short(record: bytes, at: int) -> int:
    return int.from_bytes(record[at : at + 2], "little")


def _characters(data: bytes, length: int) -> str:
    """Decodes a string whose first byte says whether each character has one byte or two."""
    if data[:1] and data[0] & 1:
        return data[1 : 1 + 2 * length].decode("utf-16-le", "replace")
    return data[1 : 1 + length].decode("latin-1")
