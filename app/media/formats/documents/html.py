"""The text of web pages. Headings become Markdown's, so that splitting can follow them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from app.media import tags
from app.media.child import allow_memory
from app.media.formats.documents import grids, symbols
from app.media.formats.plain import PlainReader, spaced, tidied
from app.media.reader import Facts, Section
from app.media.text import decoded, read_text
from app.runtime.blobs import opened
from app.runtime.limits import Limits

_HEAD_BYTES = 1 << 15
_UNSEEN = {"head", "script", "style", "template", "noscript", "svg", "iframe", "rt", "rp"}
_BLOCKS = set(
    "address article aside blockquote dd details div dl dt figcaption figure footer form h1 h2 h3 h4 h5 h6 "  # noqa: SIM905
    "header hr main nav ol p pre section table ul".split()
)
_LINES = {"br", "li", "tr", "caption", "summary", "option", "legend"}
_CONTROLS = {"button", "input", "label", "select", "textarea", "output", "meter", "progress"}
_SHOWN_VALUES = {"text", "submit", "button", "reset", "email", "number", "date", "search", "tel", "url"}
_HEADINGS = {f"h{level}" for level in range(1, 7)}
_CELLS = ("td", "th")
_DEEPEST_TABLE = (
    32  # A table's text is copied once for each table around it, so deeper ones are read as prose.
)
_MOST_SPANNED = 1000


class HtmlReader(PlainReader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        with opened(path) as file:
            page = _parsed(decoded(file.read(_HEAD_BYTES)))
        keywords = tags.split_tags(page.meta.get("keywords"))
        about = tags.cleaned(title=page.title, author=page.meta.get("author"), tags=keywords)
        return replace(super().facts(path, media_type, limits), about=about)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        allow_memory(8 * min(path.stat().st_size, limits.json_bytes))
        page = _parsed(read_text(path, limits))
        yield tidied(page.text, page.title)


def text_of(markup: str) -> str:
    return spaced(_parsed(markup).text)


def _parsed(markup: str) -> "_HtmlText":
    from lxml import etree

    page = _HtmlText()
    parser = etree.HTMLParser(target=page, encoding="utf-8", no_network=True, huge_tree=True)
    etree.fromstring(markup.encode(errors="replace") or b" ", parser)
    return page


@dataclass
class _Table:
    """A table that is being read."""

    is_layout: bool
    has_tables: bool = False
    rows: list[list[grids.Cell]] = field(default_factory=list)
    # For each row, whether each of its cells that has text is marked as a header.
    marks: list[list[bool]] = field(default_factory=list)
    is_in_head: bool = False
    # The open cell, without its text, and whether it is marked as a header.
    cell: tuple[grids.Cell, bool] | None = None
    outer_texts: list[str] = field(default_factory=list)

    def add_row(self) -> None:
        self.rows.append([])
        self.marks.append([])

    def text(self) -> str:
        header_rows = self._header_rows()
        is_data = len(self.rows) > 1 and not self.is_layout and not self.has_tables
        return grids.text_of(self.rows, header_rows) if header_rows or is_data else grids.prose(self.rows)

    def _header_rows(self) -> int | None:
        count = next((number for number, marks in enumerate(self.marks) if not all(marks)), len(self.marks))
        if any(self.marks[:count]) and (not self.is_layout or max(map(len, self.marks[:count])) > 1):
            return count
        # Each row names itself, so the first row is not a header.
        return 0 if all(marks[0] for marks in self.marks if marks) else None


def _shown_value(attributes: dict[str, str]) -> str:
    kind = attributes.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return symbols.box("checked" in attributes)
    return attributes.get("value", "") if kind in _SHOWN_VALUES else ""


def _span(value: str | None, of_zero: int) -> int:
    found = re.match(r"\s*(\d{1,6})", value or "")
    return min(int(found[1]) or of_zero, _MOST_SPANNED) if found else 1


class _HtmlText:
    """An lxml parser target that collects a page's text. It builds no tree, so deep nesting costs nothing."""

    def __init__(self) -> None:
        self.text = ""
        self.title: str | None = None
        self.meta: dict[str, str] = {}
        self._texts: list[str] = ["\n"]
        self._title: list[str] = []
        self._open = {"unseen": 0, "pre": 0, "title": 0, "svg": 0, "table": 0}
        self._tables: list[_Table] = []

    def _count(self, tag: str, change: int) -> None:
        self._open["unseen"] += change * (tag in _UNSEEN)
        if tag in self._open:
            self._open[tag] += change

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._count(tag, 1)
        if tag == "meta":
            self.meta[attributes.get("name", "").lower()] = attributes.get("content", "")
        if self._open["unseen"]:
            return
        if 0 < self._open["table"] <= _DEEPEST_TABLE:
            self._start_in_table(tag, attributes)
        if tag in _BLOCKS:
            self._texts.append("\n\n" + ("#" * int(tag[1]) + " " if tag in _HEADINGS else ""))
        elif tag in _LINES:
            self._texts.append("\n")
        elif tag in _CELLS:
            self.data(" ")
        elif tag == "img" and attributes.get("alt"):
            self.data(f" {attributes['alt']} ")
        elif tag in _CONTROLS:
            self.data(f" {_shown_value(attributes) if tag == 'input' else ''} ")

    def _start_in_table(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "table":
            if self._tables:
                self._tables[-1].has_tables = True
            self._tables.append(_Table(attributes.get("role", "").lower() in ("presentation", "none")))
            return
        table = self._tables[-1]
        if tag in ("thead", "tbody", "tfoot"):
            table.is_in_head = tag == "thead"
        elif tag == "tr" or tag in _CELLS:
            self._end_cell(table)
            if tag == "tr" or not table.rows:
                table.add_row()
            if tag in _CELLS:
                spans = _span(attributes.get("colspan"), 1), _span(attributes.get("rowspan"), _MOST_SPANNED)
                table.cell = grids.Cell("", *spans), tag == "th" or table.is_in_head
                table.outer_texts, self._texts = self._texts, ["\n"]
        elif tag in _HEADINGS and table.cell:
            table.cell = table.cell[0]._replace(has_heading=True), table.cell[1]

    def _end_cell(self, table: _Table) -> None:
        if table.cell:
            (cell, is_marked), text = table.cell, "".join(self._texts).strip()
            table.rows[-1].append(cell._replace(text=text))
            table.marks[-1] += [is_marked] if text else []
            table.cell, self._texts = None, table.outer_texts

    def _end_table(self) -> None:
        self._end_cell(table := self._tables.pop())
        self._texts.append(f"\n\n{table.text()}")

    def end(self, tag: str) -> None:
        if not self._open["unseen"] and 0 < self._open["table"] <= _DEEPEST_TABLE:
            if tag == "table":
                self._end_table()
            elif tag in _CELLS:
                self._end_cell(self._tables[-1])
            elif tag == "thead":
                self._tables[-1].is_in_head = False
        self._count(tag, -1)
        if tag in _BLOCKS:
            self._texts.append("\n\n")
        elif tag in _CONTROLS or tag in _LINES:
            self.data(" ")

    def data(self, text: str) -> None:
        if self._open["title"] and not self._open["svg"]:
            self._title.append(text)
        elif not self._open["unseen"]:
            text = text.replace("\xad", "")  # A soft hyphen shows only where a line breaks.
            if not self._open["pre"]:
                text = re.sub(r"\s+", " ", text)
                text = text.lstrip() if self._texts[-1][-1].isspace() else text
            self._texts += [text] if text else []

    def close(self) -> None:
        while self._tables:
            self._end_table()
        self.text, self.title = "".join(self._texts), " ".join("".join(self._title).split()) or None


READER = HtmlReader()
