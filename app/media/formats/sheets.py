"""Spreadsheets, through calamine: each row of each sheet."""

from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from app.media import text
from app.media.child import allow_memory, note_progress
from app.media.formats import packages, properties
from app.media.reader import Facts, Reader, Row, Table
from app.media.tables import Record, StreamedTable, column_names, find_column, header_index, too_many_rows
from app.runtime.blobs import checked, size_of
from app.runtime.limits import Limits
from index.errors import InvalidInput, naming, shown

_SAMPLE_ROWS = 200
# Memory allowed for each byte of the file. calamine holds a whole sheet, at 32 bytes a cell.
_MEMORY_A_BYTE = 60


class SheetReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        return Facts(media_type, None, "text", 1, properties.of(path))

    def table(
        self, path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> Table:
        allow_memory(_MEMORY_A_BYTE * size_of(path))
        with checked(path) as file, packages.reading("spreadsheet"):
            book = CalamineWorkbook.from_filelike(file)
            names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
            named = [name for name in (text_field, id_field) if name]
            sheets = [_Sheet(book.get_sheet_by_name(name), named) for name in names]
        if sum(sheet.count + len(sheet.above) for sheet in sheets) > limits.table_rows:
            raise too_many_rows(limits)
        for field, name in (("text_field", text_field), ("id_field", id_field)):
            if name and not any(find_column(sheet.columns, name) for sheet in sheets):
                columns = list(dict.fromkeys(chain.from_iterable(sheet.columns for sheet in sheets)))
                raise InvalidInput(
                    f"No sheet has a column {shown(name)}. The columns are {shown(columns)}.", field
                )
        return _Workbook(sheets, text_field, id_field)


class _Sheet:
    """A sheet's rows below the header, as records. Rows above the header, or all rows if there is no header, are plain text."""

    def __init__(self, sheet: CalamineSheet, named: list[str]) -> None:
        self.name, self._sheet = sheet.name, sheet
        top = list(islice(self._rows(), _SAMPLE_ROWS))
        at = header_index([[str(cell) for cell in cells] for _, cells in top], named) if top else 0
        has_header = at + 1 < len(top) and _is_header(top[at][1], top[at + 1][1], named)
        self.above = top[:at] if has_header else list(self._rows())
        self._header_line = top[at][0] if has_header else 2**62
        self.columns = column_names([str(cell) for cell in top[at][1]]) if has_header else []
        self.count = sum(1 for _ in self) if has_header else 0

    def __iter__(self) -> Iterator[tuple[int, Record]]:
        for line, cells in self._rows():
            if line > self._header_line:
                yield line, {name: cell for name, cell in zip(self.columns, cells, strict=True) if cell != ""}

    def cells(self, column: str) -> Iterator[tuple[int, Any]]:
        return ((line, record.get(column)) for line, record in self)

    def typed(self, record: Record) -> Record:
        return dict(record)

    def _rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Yields the rows that are not empty, with the row numbers that the sheet shows."""
        for line, cells in enumerate(self._sheet.iter_rows() if self._sheet.start else (), 1):
            note_progress()
            if cells.count("") < len(cells) and (values := list(map(_value, cells))).count("") < len(cells):
                yield line, values


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        return text.normalised(cell).strip()
    if isinstance(cell, float):
        # Rounded to 15 digits, as a spreadsheet shows it: 0.1 + 0.2 is stored as 0.30000000000000004.
        rounded = float(f"{cell:.15g}")
        return (
            ""
            if not abs(rounded) <= 1e308
            else int(rounded)
            if rounded.is_integer() and abs(rounded) < 1e15
            else rounded
        )
    if isinstance(cell, datetime | time):
        return cell.isoformat(timespec="seconds")
    return cell.isoformat() if isinstance(cell, date) else cell if isinstance(cell, int) else str(cell)


def _is_header(cells: list[Any], below: list[Any], named: list[str]) -> bool:
    """Whether a row is a header, which holds only names and perhaps years.

    A sheet of one column has a header only if its first cell is "text" or a column name that the caller asked for.
    """
    filled = [cell for cell in cells if cell != ""]
    if len(filled) == 1 and len(below) - below.count("") == 1:
        return any(find_column([str(filled[0])], name) for name in (*named, "text"))
    years = [cell for cell in filled if not isinstance(cell, str)]
    return not years or (len(years) > 1 and all(year in range(1900, 2100) for year in years))


class _Workbook:
    def __init__(self, sheets: list[_Sheet], text_field: str | None, id_field: str | None) -> None:
        self._tables: list[tuple[_Sheet, StreamedTable | None]] = []
        for sheet in sheets:
            text_column, id_column = [
                name and find_column(sheet.columns, name) for name in (text_field, id_field)
            ]
            with naming(f"sheet {shown(sheet.name)}"):
                self._tables.append(
                    (sheet, StreamedTable(sheet, text_column, id_column, sheet.name) if sheet.count else None)
                )
        if not len(self):
            raise InvalidInput("Every sheet is empty.")

    def __len__(self) -> int:
        return sum(sheet.count + len(sheet.above) for sheet, _ in self._tables)

    def __iter__(self) -> Iterator[Row]:
        for sheet, table in self._tables:
            for line, cells in sheet.above:
                yield Row(line, None, " | ".join(str(cell) for cell in cells if cell != ""), {}, sheet.name)
            yield from table or ()


READER = SheetReader()
