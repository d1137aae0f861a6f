"""A sheet, as the reader of any spreadsheet format gives it: its cells, and their layout."""

import logging
import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from app.media.formats.tables.number_formats import NumberFormat

log = logging.getLogger(__name__)

MOST_COLUMNS = 1 << 14  # As in Excel.
# In a page's header or footer, Excel marks fonts, sizes, colours and fields with an ampersand.
_PRINT_CODE = re.compile(r'&("[^"]*"|\[\w+\]|K[\w+-]{6}|\d+|.)')

Cells = tuple[int, list[Any]]  # A row's number, counted from 1, and its cells. An empty cell is "".


class _Merge(NamedTuple):
    """A merged range. Here and in `Layout`, rows are counted from 1 and columns from 0."""

    top: int
    left: int
    bottom: int
    right: int


class CellFormats:
    """The cells whose number format adds meaning. They are held as runs down each column, so a long table costs little."""

    def __init__(self) -> None:
        self._columns: dict[int, tuple[array[int], array[int], list[NumberFormat]]] = {}

    def add(self, line: int, column: int, number_format: NumberFormat, rows: int = 1) -> None:
        """Cells must be added from the top down."""
        if column not in self._columns:
            self._columns[column] = array("q"), array("q"), []
        starts, ends, formats = self._columns[column]
        if formats and formats[-1] is number_format and ends[-1] == line:
            ends[-1] += rows
        else:
            starts.append(line)
            ends.append(line + rows)
            formats.append(number_format)

    def clear(self) -> None:
        self._columns.clear()

    def apply(self, line: int, left: int, cells: list[Any]) -> None:
        """Replaces the numbers among `cells`, which begin at the column `left`, with what their formats show."""
        if len(self._columns) > len(cells):  # Formats may reach far beyond the values.
            self._columns = {at: runs for at, runs in self._columns.items() if 0 <= at - left < len(cells)}
        for column, (starts, ends, formats) in self._columns.items():
            if 0 <= (at := column - left) < len(cells) and type(cells[at]) in (int, float):
                run = bisect_right(starts, line) - 1
                if run >= 0 and line < ends[run]:
                    cells[at] = formats[run].shown(cells[at]) or cells[at]


@dataclass
class Layout:
    """What a sheet holds besides the values of its cells."""

    formats: CellFormats = field(default_factory=CellFormats)
    merges: list[_Merge] = field(default_factory=list)
    notes: dict[tuple[int, int], str] = field(default_factory=dict)  # By row and column.
    texts: list[str] = field(
        default_factory=list
    )  # Text boxes, charts' titles, and other text outside the cells.

    def add_merge(self, top: int, left: int, bottom: int, right: int) -> None:
        self.merges.append(_Merge(top, left, bottom, right))

    def add_margin(self, code: str) -> None:
        """Adds a printed page's header or footer, which is in Excel's notation."""
        for part in re.split(r"(?<!&)&[LCR]", code):
            has_field = re.search(r"&[PNDTAFZ\[]", part.replace("&&", "")) is not None
            words = _PRINT_CODE.sub(lambda found: "&" * (found[1] == "&"), part)
            self.add_margin_text(words, has_field=has_field)

    def add_margin_text(self, words: str, *, has_field: bool) -> None:
        """Adds the words of a header or footer, unless they only label a field such as the page's number."""
        if len(re.findall(r"\w+", words)) > (3 if has_field else 0):
            self.texts.append(words)


@dataclass
class Sheet:
    """A sheet, as its format's reader gives it."""

    name: str
    rows: Callable[[], Iterable[Cells]] = tuple  # All rows have the same length.
    layout: Layout = field(default_factory=Layout)
    left: int = 0  # The column of each row's first cell.
    is_typed: bool = (
        True  # Otherwise all cells are text, and the columns' types are inferred as in a CSV file.
    )
    may_have_header: bool = True

    def has_content(self) -> bool:
        return any(self.layout.texts) or any(cells.count("") < len(cells) for _, cells in self.rows())


@contextmanager
def logging_faults(what: str) -> Iterator[None]:
    """Logs a fault in a part of the file that the cells can do without, and goes on."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        log.warning("The %s of a spreadsheet cannot be read: %.200r", what, error)


def padded(rows: list[Cells]) -> Callable[[], Iterator[Cells]]:
    """Returns a `Sheet.rows` for rows of different lengths."""
    width = max((len(cells) for _, cells in rows), default=0)
    return lambda: ((line, cells + [""] * (width - len(cells))) for line, cells in rows)
