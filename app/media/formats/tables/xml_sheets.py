"""XML Spreadsheet 2003, which banks and shops export, often under the suffix .xls."""

import html
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from lxml import etree

from app.media import tags
from app.media.child import allow_memory, note_progress
from app.media.formats import packages
from app.media.formats.tables import number_formats
from app.media.formats.tables.rows import markup_blocks
from app.media.formats.tables.sheet import MOST_COLUMNS, Cells, Layout, Sheet, logging_faults, padded
from app.media.formats.tables.workbook import Workbook
from app.media.reader import Facts, Reader, Table
from app.runtime.blobs import size_of
from app.runtime.limits import Limits
from index.errors import InvalidInput

_SS = "{urn:schemas-microsoft-com:office:spreadsheet}"
# Programs that write this format by hand forget to escape ampersands and control characters, and use HTML's entities.
_FLAW = re.compile(
    r"(?s)<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);)(\w+;)?|[\0-\x08\x0b\x0c\x0e-\x1f]"
)
_NAMED_FORMATS = {"Percent": "0.00%", "Euro Currency": "[$€]#,##0.00"}
_DAY_ZERO = date(1899, 12, 31)  # The date of a cell that holds only a time.


class XmlSheetReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        about = {}
        with logging_faults("properties"):
            first = next(_elements(path, limits, "{*}DocumentProperties", f"{_SS}Row"))
            about = tags.cleaned(
                title=first.findtext("{*}Title"),
                author=first.findtext("{*}Author"),
                tags=tags.split_tags(first.findtext("{*}Keywords")),
                created_at=tags.moment(first.findtext("{*}Created") or ""),
            )
        return Facts(media_type, None, "text", 1, about)

    def table(
        self, path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> Table:
        allow_memory(8 * min(size_of(path), limits.json_bytes))
        book = _Book()
        names = ("Style", "Column", "Row", "Worksheet")
        for element in _elements(path, limits, *(_SS + name for name in names)):
            with packages.reading("XML spreadsheet"):
                book.add(element)
        return Workbook(book.sheets, limits, text_field, id_field)


class _Book:
    def __init__(self) -> None:
        self.sheets: list[Sheet] = []
        self._codes: dict[str, str | None] = {}  # The number format of each style.
        self._begin_sheet()

    def _begin_sheet(self) -> None:
        self._rows: list[Cells] = []
        self._layout = Layout()
        self._column_styles: list[str | None] = []
        self._line = 0

    def add(self, element: Any) -> None:
        if element.tag == f"{_SS}Row":
            self._add_row(element)
        elif element.tag == f"{_SS}Style":
            own = element.find(f"{_SS}NumberFormat")
            code = self._codes.get(_get(element, "Parent")) if own is None else _get(own, "Format")
            self._codes[_get(element, "ID")] = _NAMED_FORMATS.get(code or "", code)
        elif element.tag == f"{_SS}Column":
            first = _checked_column(int(_get(element, "Index") or len(self._column_styles) + 1) - 1)
            end = _checked_column(first + int(_get(element, "Span") or 0)) + 1
            self._column_styles += [None] * (first - len(self._column_styles))
            self._column_styles[first:] = [_get(element, "StyleID")] * (end - first)
        else:
            for margin in element.iter("{*}Header", "{*}Footer"):
                self._layout.add_margin(margin.get("{urn:schemas-microsoft-com:office:excel}Data", ""))
            name = _get(element, "Name") or f"Sheet{len(self.sheets) + 1}"
            # A row's id includes its sheet's name, which must therefore be unique.
            if any(sheet.name == name for sheet in self.sheets):
                name = f"{name} ({len(self.sheets) + 1})"
            self.sheets.append(Sheet(name, padded(self._rows), self._layout))
            self._begin_sheet()
        note_progress()
        element.clear()

    def _add_row(self, row: Any) -> None:
        line = max(int(_get(row, "Index") or 0), self._line + 1)
        cells: list[Any] = []
        for cell in row.iterchildren(f"{_SS}Cell"):
            column = _checked_column(max(int(_get(cell, "Index") or 0) - 1, len(cells)))
            down, across = int(_get(cell, "MergeDown") or 0), int(_get(cell, "MergeAcross") or 0)
            value = ""
            for part in cell:
                if part.tag == f"{_SS}Data":
                    value = _value(part)
                elif part.tag == f"{_SS}Comment":
                    self._layout.notes[line, column] = "".join(part.itertext())
            if down or across:
                self._layout.add_merge(line, column, line + down, _checked_column(column + across))
            cells += [""] * (column - len(cells)) + [value] + [""] * across
            if isinstance(value, float):
                styles = (
                    _get(cell, "StyleID"),
                    _get(row, "StyleID"),
                    *self._column_styles[column : column + 1],
                )
                if number_format := number_formats.parsed(
                    self._codes.get(next(filter(None, styles), "Default"))
                ):
                    self._layout.formats.add(line, column, number_format)
        self._rows.append((line, cells))
        self._line = line + int(_get(row, "Span") or 0)


def _elements(path: Path, limits: Limits, *names: str) -> Iterator[Any]:
    parser = etree.XMLPullParser(tag=names, encoding="utf-8", resolve_entities=False, huge_tree=True)
    try:
        for number, block in enumerate(markup_blocks(path, limits)):
            parser.feed(_FLAW.sub(_mended, block if number else block.lstrip()).encode())
            yield from (element for _, element in parser.read_events())
        parser.close()
    except etree.XMLSyntaxError as error:
        raise InvalidInput(f"The XML spreadsheet is damaged or cut off: {error.msg[:200]}.") from error


def _mended(flaw: re.Match[str]) -> str:
    if flaw[0].startswith("&"):
        return html.escape(html.unescape(flaw[0]))
    return flaw[0] if flaw[0].startswith("<") else " "


def _get(element: Any, name: str) -> str:
    """Returns an attribute, which some programs write without its namespace."""
    return element.get(_SS + name) or element.get(name) or ""


def _checked_column(column: int) -> int:
    if not 0 <= column < MOST_COLUMNS:
        raise ValueError(f"a sheet has no column {column + 1:,}")
    return column


def _value(data: Any) -> Any:
    written, kind = "".join(data.itertext()) if len(data) else data.text or "", _get(data, "Type")
    with suppress(ValueError):
        if kind == "Number":
            # A number with more digits than a float holds is a code, such as an account's number.
            return written if re.fullmatch(r"\d{16,}|0\d+", written) else float(written)
        if kind == "DateTime":
            moment = datetime.fromisoformat(written.strip())
            return (
                moment.time()
                if moment.date() == _DAY_ZERO
                else moment.date()
                if moment.time() == time()
                else moment
            )
    return (
        written.strip().lower() in ("1", "true") if kind == "Boolean" else "" if kind == "Error" else written
    )


READER = XmlSheetReader()
