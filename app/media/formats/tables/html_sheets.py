"""Web pages that are exported under a spreadsheet's suffix. Each table is a sheet, and the page's other text is one item."""

from pathlib import Path
from typing import Any

from lxml import etree

from app.media.child import allow_memory, note_progress
from app.media.formats.documents import html
from app.media.formats.tables.rows import markup_blocks
from app.media.formats.tables.sheet import Cells, Layout, Sheet, padded
from app.media.formats.tables.workbook import Workbook
from app.media.reader import Facts, Reader, Table
from app.runtime.blobs import size_of
from app.runtime.limits import Limits

_WIDEST_SPAN = 1000  # As in browsers.
_BREAK = "\u2028"  # Marks where a cell's line ends, as the line ends in the markup are only spaces.


class HtmlSheetReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        return Facts(media_type, None, "text", 1, html.READER.facts(path, media_type, limits).about)

    def table(
        self, path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> Table:
        allow_memory(20 * min(size_of(path), limits.json_bytes))
        parser = etree.HTMLPullParser(
            ("start", "end"), tag=("table", "tr"), encoding="utf-8", remove_comments=True, huge_tree=True
        )
        page = _Page()
        for block in markup_blocks(path, limits):
            parser.feed(block.encode())
            page.add(parser.read_events())
        root = parser.close()
        page.add(parser.read_events())
        sheets = page.sheets()
        if root is not None:
            sheets[0].layout.texts.append(
                html.text_of(etree.tostring(root, encoding="unicode", method="html"))
            )
        return Workbook(sheets, limits, text_field, id_field)


class _Table:
    def __init__(self, heading: "_Table | None" = None) -> None:
        """`heading` is a table of one row just before this one. Pages keep a header apart, so that it does not scroll."""
        self.heading = heading
        self.rows: list[Cells] = []
        self.layout = Layout()
        self.holds_tables = False
        self.is_all_headings = True
        self._line = 1 if heading else 0
        self._taken_until: dict[int, int] = {}  # By column, the last row that a cell from above reaches.

    def add_row(self, row: Any) -> None:
        line = self._line = self._line + 1
        cells: list[str] = []
        for cell in row.iter("td", "th"):
            while self._taken_until.get(len(cells), 0) >= line:
                cells.append("")
            column, down, across = len(cells), _span(cell, "rowspan"), _span(cell, "colspan")
            across = min(across, _WIDEST_SPAN)
            if down > 1 or across > 1:
                self.layout.add_merge(line, column, line + down - 1, column + across - 1)
            if down > 1:
                self._taken_until |= dict.fromkeys(range(column, column + across), line + down - 1)
            self.is_all_headings &= cell.tag == "th"
            cells += [_text(cell), *[""] * (across - 1)]
        while cells and not cells[-1]:  # A span that is wider than the table must not widen every row.
            cells.pop()
        if cells:
            self.rows.append((line, cells))


class _Page:
    """Takes the rows out of a page while it is parsed, so that only the text outside them stays in the tree."""

    def __init__(self) -> None:
        self._open = [_Table()]  # The first takes the rows that are in no table.
        self._tables = list(self._open)

    def add(self, events: Any) -> None:
        for event, element in events:
            note_progress()
            if element.tag == "tr":
                if event == "end":
                    self._open[-1].add_row(element)
                    element.clear(keep_tail=True)
                    element.tag = "span"  # So that the page's text shows no empty rows.
            elif event == "start":
                last = self._tables[-1]
                is_heading = len(last.rows) == 1 and last.is_all_headings and last not in self._open
                self._open.append(_Table(last if is_heading else None))
                self._tables.append(self._open[-1])
            else:
                self._end_table(element)

    def _end_table(self, element: Any) -> None:
        table = self._open.pop()
        if len(table.rows) > 1:
            self._open[-1].holds_tables = True
        elif table.rows and len(self._open) > 1:
            # A table of one row only arranges the text of the cell that holds it.
            element.text = " ".join(filter(None, table.rows.pop()[1]))

    def sheets(self) -> list[Sheet]:
        for table in self._tables:
            if table.heading and table.rows and len(table.rows[0][1]) <= len(table.heading.rows[0][1]):
                table.rows.insert(0, (1, table.heading.rows.pop()[1]))
        tables = [table for table in self._tables if table.rows]
        return [
            Sheet(
                f"Table {number}",
                padded(table.rows),
                table.layout,
                is_typed=False,
                may_have_header=not table.holds_tables,
            )
            for number, table in enumerate(tables, 1)
        ] or [Sheet("Page")]


def _text(cell: Any) -> str:
    if not len(cell):
        return " ".join((cell.text or "").split())
    etree.strip_elements(cell, "script", "style", with_tail=False)
    for inner in cell.iter("br", "p", "div", "li", "table"):
        inner.text, inner.tail = f"{_BREAK}{inner.text or ''}", f"{_BREAK}{inner.tail or ''}"
    for inner in cell.iter("img", "input"):
        if inner.get("type", "text").lower() == "text":
            inner.text = f" {inner.get('alt') or inner.get('value', '')} "
    lines = (" ".join(line.split()) for line in "".join(cell.itertext()).split(_BREAK))
    return "\n".join(filter(None, lines))


def _span(cell: Any, name: str) -> int:
    written = cell.get(name, "").strip()
    return max(1, int(written[:7])) if written.isdecimal() else 1


READER = HtmlSheetReader()
