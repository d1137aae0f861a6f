"""Turns the sheets of a spreadsheet, whatever its format, into rows: with their formats, merged cells and notes."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime, time
from itertools import chain, islice
from typing import Any

from app.media import text
from app.media.child import note_progress
from app.media.formats.tables import headers
from app.media.formats.tables.cells import Column, Converter, converters, is_remark
from app.media.formats.tables.headers import TopRow
from app.media.formats.tables.number_formats import Shown
from app.media.formats.tables.rows import Record, StreamedTable, find_column, too_many_rows
from app.media.formats.tables.sheet import Cells, Sheet
from app.media.reader import Row
from app.runtime.limits import Limits
from index.errors import InvalidInput, naming, shown

_LONGEST_NAME = 60  # Longer text above an empty column is taken for content.


class _SheetRecords:
    """A sheet's rows below the header, as records. Rows above the header, or all rows if there is no header, are plain text."""

    def __init__(self, sheet: Sheet, named: list[str]) -> None:
        self.name, self._sheet = sheet.name, sheet
        self._merges = sorted(sheet.layout.merges)
        self.columns: list[str] = []
        self._named: set[int] = set()  # The columns that have a name in the header.
        self._header_lines = range(2**62, 2**62)
        self._converters: dict[str, Converter] = {}
        if sheet.may_have_header:
            self._find_header(named)
        self.plain: dict[int, str] = {}  # The text of the items that are not records, by row.
        self.notes = self._notes_by_row()
        self.count = 0
        self._survey()
        if not sheet.is_typed:
            self._infer_types(named)

    def __iter__(self) -> Iterator[tuple[int, Record]]:
        for line, cells in self._rows():
            if line >= self._header_lines.stop:
                yield line, {name: cell for name, cell in zip(self.columns, cells, strict=True) if cell != ""}

    def cells(self, column: str) -> Iterator[tuple[int, Any]]:
        return ((line, record.get(column)) for line, record in self)

    def typed(self, record: Record) -> Record:
        values = {name: cell.value if type(cell) is Shown else cell for name, cell in record.items()}
        for name in self._converters.keys() & values.keys() if self._converters else ():
            values[name] = self._converters[name](record[name])
            if values[name] is None:
                del values[name]
        return values

    def _written_rows(self) -> Iterator[Cells]:
        """Yields the rows that are not empty, as the format's reader gives them."""
        for line, cells in self._sheet.rows():
            note_progress()
            if cells.count("") < len(cells) and any(cell != "" and _value(cell) != "" for cell in cells):
                yield line, cells

    def _rows(self) -> Iterator[Cells]:
        """Yields the rows that are not empty, as they are shown. A merged cell counts in every row that it spans."""
        formats, left = self._sheet.layout.formats, self._sheet.left
        waiting = [merge for merge in reversed(self._merges) if merge.top < merge.bottom]
        spanning: dict[int, tuple[int, Any]] = {}  # By column: a merged cell's last row, and its value.
        for line, written in self._written_rows():
            cells = list(map(_value, written))
            formats.apply(line, left, cells)
            for at, (bottom, value) in list(spanning.items()) if spanning else ():
                if line > bottom:
                    del spanning[at]
                elif cells[at] == "":
                    cells[at] = value
            while waiting and waiting[-1].top <= line:
                merge = waiting.pop()
                if merge.top == line and 0 <= (at := merge.left - left) < len(cells):
                    spanning[at] = merge.bottom, cells[at]
            yield line, cells

    def _find_header(self, named: list[str]) -> None:
        top = list(islice(self._rows(), headers.SAMPLE_ROWS))
        if len(top) < 2:
            return
        rows = self._top_rows(top)
        header = headers.find(rows, named)
        if header.last + 1 == len(top) or headers.is_data(rows, header, named):
            return
        if header.first < header.last or _is_header(top[header.last][1], top[header.last + 1][1], named):
            self.columns = headers.column_names(header.cells)
            self._named = {at for at, cell in enumerate(header.cells) if cell}
            self._header_lines = range(top[header.first][0], top[header.last][0] + 1)

    def _top_rows(self, top: list[Cells]) -> list[TopRow]:
        left, rows = self._sheet.left, []
        merges = [merge for merge in self._merges if merge.top <= top[-1][0] and merge.left >= left]
        for line, cells in top:
            spanning = [m for m in merges if m.top <= line <= m.bottom and m.left - left < len(cells)]
            widths = {m.left - left: m.right - m.left + 1 for m in spanning if m.left < m.right}
            continued = frozenset(
                m.left - left for m in spanning if m.top < line and cells[m.left - left] != ""
            )
            rows.append(TopRow(line, list(map(str, cells)), widths, continued))
        return rows

    def _notes_by_row(self) -> dict[int, str]:
        notes: dict[int, list[str]] = defaultdict(list)
        for (line, column), written in sorted(self._sheet.layout.notes.items()):
            at = column - self._sheet.left
            is_named = line >= self._header_lines.start and at in self._named
            if note := _value(written):
                notes[line].append(f"Note on {self.columns[at]}: {note}" if is_named else f"Note: {note}")
        return {line: "\n".join(each) for line, each in notes.items()}

    def _survey(self) -> None:
        """Counts the records, and gathers all the text that is in none of them."""
        header, last = [], 0
        for last, cells in self._rows():
            if last >= self._header_lines.stop:
                break
            if last in self._header_lines:
                header.append(_joined(cells))
            else:
                self.plain[last] = _joined(cells)
        unused, loose = self._named, set(self.notes)
        for last, cells in self._written_rows() if self.columns else ():
            if last >= self._header_lines.stop:
                self.count += 1
                loose.discard(last)
                unused = unused and {at for at in unused if cells[at] == ""}
        # A name is in a row's text only if the column has a value. In a form, the row taken for a header is content itself.
        if unused and (
            2 * len(unused) >= len(self._named) or any(len(self.columns[at]) > _LONGEST_NAME for at in unused)
        ):
            self.plain[self._header_lines.start] = "\n".join(header)
        for line in loose:
            self.plain[line] = "\n".join(filter(None, (self.plain.get(line), self.notes.pop(line))))
        if texts := dict.fromkeys(filter(None, map(_value, self._sheet.layout.texts))):
            self.plain[max([last, *self.plain]) + 1] = "\n\n".join(texts)

    def _infer_types(self, named: list[str]) -> None:
        as_text = {find_column(self.columns, name) for name in (*named, "text")}
        columns = [Column(name) for name in self.columns if name not in as_text]
        records, is_first = iter(self), True
        while batch := list(islice(records, headers.SAMPLE_ROWS)):
            lines = [line for line, _ in batch]
            remarks = [
                at
                for at, (_, record) in enumerate(batch)
                if is_remark(list(record.values()), is_first=is_first and not at)
            ]
            for column in columns:
                if column.may_be_typed:
                    column.add(lines, [record.get(column.name, "") for _, record in batch], remarks)
            is_first = False
        self._converters = converters(columns, None)


def _joined(cells: list[Any]) -> str:
    return " | ".join(str(cell) for cell in cells if cell != "")


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        return text.normalised(cell).strip() if cell else ""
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
    years = [cell.value if type(cell) is Shown else cell for cell in filled if type(cell) is not str]
    return not years or (len(years) > 1 and all(year in range(1900, 2100) for year in years))


class Workbook:
    """The rows of all of a spreadsheet's sheets."""

    def __init__(
        self, given: Iterable[Sheet], limits: Limits, text_field: str | None, id_field: str | None
    ) -> None:
        sheets = [_SheetRecords(each, [name for name in (text_field, id_field) if name]) for each in given]
        self._count = sum(sheet.count + len(sheet.plain) for sheet in sheets)
        if self._count > limits.table_rows:
            raise too_many_rows(limits)
        for param, name in (("text_field", text_field), ("id_field", id_field)):
            if name and not any(find_column(sheet.columns, name) for sheet in sheets):
                columns = list(dict.fromkeys(chain.from_iterable(sheet.columns for sheet in sheets)))
                raise InvalidInput(
                    f"No sheet has a column {shown(name)}. The columns are {shown(columns)}.", param
                )
        if not self._count:
            raise InvalidInput("Every sheet is empty.")
        self._tables: list[tuple[_SheetRecords, Iterable[Row]]] = []
        for sheet in sheets:
            text_column, id_column = [
                name and find_column(sheet.columns, name) for name in (text_field, id_field)
            ]
            with naming(f"sheet {shown(sheet.name)}"):
                self._tables.append(
                    (sheet, StreamedTable(sheet, text_column, id_column, sheet.name) if sheet.count else ())
                )

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Row]:
        for sheet, table in self._tables:
            plain = (Row(line, None, sheet.plain[line], {}, sheet.name) for line in sorted(sheet.plain))
            for row in heapq.merge(plain, table, key=lambda row: row.number):
                notes = sheet.notes.get(row.number)
                yield replace(row, text=f"{row.text}\n{notes}") if notes else row
