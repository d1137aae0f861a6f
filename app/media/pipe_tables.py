"""A table inside a document's text. Every reader writes it as Markdown does, so that a passage can repeat its header."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_RULE = r"[ \t]*+\|?[ \t]*+:?-++:?[ \t]*+(?:\|[ \t]*+:?-++:?[ \t]*+)*\|?[ \t]*+"
# A header line, the rule of dashes below it, and the rows up to the first line that has no bar.
_TABLE = re.compile(
    rf"^(?P<header>(?=[^\n]*\|)[^\n]*\n(?=[^\n]*\|)(?>{_RULE})\n)(?>(?:(?=[^\n]*\|)[^\n]*+\n?)+)", re.M
)


class TableBounds(NamedTuple):
    """Offsets in a text. The header lies between `start` and `first_row`."""

    start: int
    first_row: int
    end: int


def written(header: Sequence[str] | None, rows: Iterable[Sequence[str]]) -> str:
    """Returns the table as text, with a line for each row. An empty cell keeps its place between its bars."""
    top = [] if header is None else [_line(header), _line(["---"] * len(header))]
    return "\n".join([*top, *(_line(row) for row in rows if any(row))])


def find(text: str) -> Iterator[TableBounds]:
    """Yields the tables in `text` that have a header."""
    return (TableBounds(table.start(), table.end("header"), table.end()) for table in _TABLE.finditer(text))


def _line(cells: Sequence[str]) -> str:
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in map(_cell, cells))


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")
