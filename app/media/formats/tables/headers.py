"""Finds the rows that name a table's columns, among its first rows. There may be one such row, several or none."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise, zip_longest
from types import MappingProxyType
from typing import NamedTuple

from app.media.formats.tables.cells import kind_of
from app.media.formats.tables.rows import find_column

SAMPLE_ROWS = 200
_MOST_ROWS = 5  # In one header.
_LONGEST_GROUP_NAME = 60


class TopRow(NamedTuple):
    """One of a table's first rows that are not empty."""

    line: int
    cells: list[str]  # A merged cell stands in its first column, in every row that it spans.
    # The number of columns that each merged cell spans, by its first column.
    widths: Mapping[int, int] = MappingProxyType({})
    continued: frozenset[int] = frozenset()  # The columns whose cell began in a row above.

    @property
    def own_cells(self) -> list[str]:
        return ["" if column in self.continued else cell for column, cell in enumerate(self.cells)]


class Header(NamedTuple):
    first: int  # The index of its first row.
    last: int
    cells: list[str]  # For each column, the names in these rows, joined.


def find(rows: Sequence[TopRow], named: list[str]) -> Header:
    """Returns the rows that are the header if the table has one. `named` has the columns that the caller asked for."""
    first = last = _likeliest([row.cells for row in rows], named)
    if _has_number(rows[first].cells):  # Merged figures above the table may make their rows look full.
        first = last = _likeliest([row.own_cells for row in rows], named)
    levels = [rows[first].cells]
    # A column that is asked for by its name in this row must keep that name.
    if any(find_column(rows[first].cells, name) for name in (*named, "text")):
        return Header(first, last, levels[0])
    while len(levels) < _MOST_ROWS and last + 2 < len(rows) and (names := _groups(rows, last, is_sure=False)):
        last += 1
        levels[-1:] = [names, rows[last].cells]
    while len(levels) < _MOST_ROWS and first and (names := _groups(rows, first - 1, is_sure=True)):
        first -= 1
        levels.insert(0, names)
    columns = zip_longest(*levels, fillvalue="")
    return Header(first, last, [" ".join(dict.fromkeys(filter(None, column))) for column in columns])


def is_data(rows: Sequence[TopRow], header: Header, named: list[str]) -> bool:
    """Whether the supposed header is a row of data: it has dates, amounts or addresses just where the other rows do."""
    cells = rows[header.first].cells
    if header.first != header.last or any(find_column(cells, name) for name in (*named, "text")):
        return False
    below = [row.cells for row in rows[header.last + 1 :] if row.cells != cells]
    if not below:
        return "date" in map(kind_of, cells) and "number" in map(kind_of, cells)
    matches = 0
    for cell, *column in zip_longest(cells, *below, fillvalue=""):
        kinds = Counter(filter(None, map(kind_of, column)))
        if not (kind := kind_of(cell)) or not kinds:
            continue
        usual, count = kinds.most_common(1)[0]
        if kind != usual and usual != "word" and not kinds[kind] and 2 * count > kinds.total():
            return False
        # A year may name a column of amounts, so it counts only in a column of years.
        is_alike = not _is_year(cell) or all(map(_is_year, filter(None, column)))
        if kind != "word":
            matches += is_alike if kind == usual else -(usual == "word" and not kinds[kind])
    has_corner = not cells[0] and all(row[0] for row in below)
    return matches > 0 and not has_corner and not _is_series(cells)


def column_names(header: list[str]) -> list[str]:
    """Returns unique column names. A blank name becomes `column_N`, and a repeated name is numbered."""
    names: dict[str, None] = {}
    uses: Counter[str] = Counter()
    written = set(header)
    for number, cell in enumerate(header, 1):
        name = base = cell or f"column_{number}"
        while name in names or (name != cell and name in written):
            uses[base] += 1
            name = f"{base}_{uses[base] + 1}"
        names[name] = None
    return list(names)


def _likeliest(rows: list[list[str]], named: list[str]) -> int:
    """Returns the index of a header row. Titles and notes above the header are told by their having fewer filled cells."""
    top = [[cell for cell in cells if cell] for cells in rows]
    usual = Counter(map(len, top)).most_common()
    width = max(size for size, count in usual if count == usual[0][1])
    full = [index for index, cells in enumerate(top) if len(cells) >= width]
    first = full[0]
    # A header may leave a cell blank, as pandas does over its index.
    if first and not _has_number(top[first - 1]):
        lacks_first = (
            not rows[first - 1][0] and len(top[first - 1]) == len(top[first]) - 1 == len(rows[first]) - 1
        )
        if lacks_first or (_has_number(top[first]) and 2 * len(top[first - 1]) > width):
            full.insert(0, first - 1)
    return next((i for i in full if named and all(find_column(top[i], name) for name in named)), full[0])


def _groups(rows: Sequence[TopRow], index: int, *, is_sure: bool) -> list[str] | None:
    """If the row at `index` names groups of the columns that the next row names, returns each column's group.

    With `is_sure`, the next row is already known to be part of the header, and otherwise it may be the first row of data.
    """
    upper, lower = rows[index], rows[index + 1]
    if lower.line != upper.line + 1 or not all(map(_may_name_group, upper.cells)):
        return None
    own = lower.own_cells
    are_names = all(kind_of(cell) in (None, "word") or _is_year(cell) for cell in own)
    data = rows[index + 2].cells if index + 2 < len(rows) else []
    heads_values = are_names and any(
        name and not _is_year(cell) and kind_of(cell) in ("number", "date", "boolean")
        for name, cell in zip(own, data, strict=False)
    )
    split = [first for first, width in upper.widths.items() if _count(own[first : first + width]) > 1]
    if any(upper.cells[first] for first in split):
        start = next(column for column, cell in enumerate(lower.cells) if cell)
        if _count(upper.cells) == 1 and split[0] <= start and not _tells_apart(_spread(upper), own):
            return None  # A title.
        # A name that is not a group's has nothing below it, or is merged with the cell below.
        singles = [at for at, cell in enumerate(upper.cells) if cell and at not in upper.widths]
        is_open = not any(own[at] for at in singles)
        fits = (is_open and (are_names or is_sure or bool(singles))) or heads_values
        return _spread(upper) if fits else None
    groups = _filled_rightwards(upper.cells, own)
    is_grouped = len(set(filter(None, groups))) > 1 and any(a == b != "" for a, b in pairwise(groups))
    if is_grouped and are_names and (is_sure or heads_values) and _tells_apart(groups, own):
        return groups
    if lower.continued:  # Some names fill both rows, and each of the others is written in two cells.
        return _spread(upper) if any(own) and (heads_values or (is_sure and are_names)) else None
    fills_gap = any(group and not name for group, name in zip(groups, own, strict=False))
    return groups if is_grouped and heads_values and fills_gap and all(groups) else None


def _spread(row: TopRow) -> list[str]:
    """Returns the row's cells, with a merged cell in each column that it spans."""
    cells = list(row.cells)
    for first, width in row.widths.items():
        for column in range(first + 1, min(first + width, len(cells))):
            cells[column] = cells[column] or cells[first]
    return cells


def _filled_rightwards(upper: list[str], lower: list[str]) -> list[str]:
    """Gives a group's name to the blank cells after it, as far as the lower row has names. No cells are merged here."""
    groups: list[str] = []
    previous = ""
    for cell, name in zip_longest(upper, lower, fillvalue=""):
        groups.append(cell or (previous if name else ""))
        previous = groups[-1] if name else ""
    return groups


def _tells_apart(groups: list[str], names: list[str]) -> bool:
    """Whether some names are repeated, and none within a group."""
    pairs = [(group, name) for group, name in zip_longest(groups, names, fillvalue="") if name]
    return len({name for _, name in pairs}) < len(set(pairs)) == len(pairs)


def _may_name_group(cell: str) -> bool:
    """Whether a cell may name a group. A line such as "Account: 1234" above a table does not."""
    is_amount = kind_of(cell) == "number" and not _is_year(cell)
    return len(cell) <= _LONGEST_GROUP_NAME and not is_amount and not re.search(r"[:\uff1a]", cell)


def _is_series(cells: list[str]) -> bool:
    """Whether a row's numbers are steps that name columns, such as years, sizes, or the 0, 1, 2 that pandas writes."""
    typed = [cell for cell in cells if kind_of(cell) not in (None, "word")]
    if len(typed) < 2 or not all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in typed):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(typed)}
    if all(map(_is_year, typed)):
        return steps <= {1, -1} or (len(typed) > 2 and len(steps) == 1 and 0 not in steps)
    has_label = kind_of(cells[0]) in (None, "word")
    counts_from_zero = typed == cells and typed[0] == "0" and steps == {1}
    return counts_from_zero or (has_label and len(typed) > 2 and len(steps) == 1 and min(steps) > 0)


def _count(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _is_year(cell: str) -> bool:
    return re.fullmatch(r"(19|20)\d\d", cell) is not None


def _has_number(cells: list[str]) -> bool:
    return any(re.fullmatch(r"-?[\d.,]+", cell) and not _is_year(cell) for cell in cells)
