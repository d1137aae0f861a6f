"""Reads lines as a table, unless they only look like one."""

import re
from itertools import pairwise
from typing import NamedTuple

from app.media.formats.pdf.cells import (
    Extent,
    cells_of,
    columns_of,
    columns_under,
    has_values,
    is_ruled,
    is_value,
    rough_columns,
    text_in,
    value_columns,
    with_close_cells_cut,
    with_strays_merged,
)
from app.media.formats.pdf.geometry import BULLET, Line, Rules, gap, runs_of
from app.media.formats.pdf.rows import header_lines, headings, lines_above_header, rows_of

_CONTENTS = re.compile(r"(?:[.·] ?){4} *\w+$")  # The end of a line in a table of contents.
_CODE = re.compile(r"[{};=]$|^(?://|/\*|#\s|--\s)|^=")


class Table(NamedTuple):
    header: list[str] | None
    rows: list[list[str]]  # A cell that is wrapped has line breaks.
    columns: list[Extent]
    value_columns: frozenset[int]  # The columns that hold numbers or dates.


def table_of(lines: list[Line], rules: Rules) -> tuple[int, Table] | None:
    """Returns the table that the lines form, and how many lines above its header are no part of it."""
    if len(lines) < 2:
        return None
    skipped = lines_above_header(lines)
    lines = with_close_cells_cut(lines[skipped:], rough_columns(lines[skipped:]))
    columns = columns_of(lines, rules)
    if len(columns) < 2:
        return None
    count = header_lines(lines, [cells_of(line, columns) for line in lines], rules)
    columns = with_strays_merged(columns, lines, count, rules)
    grid = [cells_of(line, columns) for line in lines]
    values = value_columns(grid[count:])
    rows = rows_of(lines[count:], grid[count:], len(columns), values, rules)
    table = Table(headings(lines[:count], columns, rules) if count else None, rows, columns, values)
    return (skipped, table) if _is_table(table, lines, count, rules) else None


def continuation(lines: list[Line], rules: Rules, above: Table) -> Table | None:
    """Returns the lines as further rows of `above`, or None if they have other columns or a header of their own."""
    columns, first = above.columns, next(line for line in lines if len(line.runs) > 1)
    lines = with_close_cells_cut(lines, columns)
    runs = runs_of(lines)
    if sum(len(columns_under(run, columns)) != 1 for run in runs) > len(runs) / 8:
        return None
    grid = [cells_of(line, columns) for line in lines]
    shared_cells = sum(len(each) > 1 for cells in grid for each in cells.values())
    if shared_cells > len(lines) / 4 or len({at for cells in grid for at in cells}) < min(
        3, len(columns) - 1
    ):
        return None
    header = " ".join(above.header or ()).split()
    is_repeated = all(word in header for word in first.text.split())
    if is_repeated or (first.is_bold and not has_values(first) and not lines[-1].is_bold):
        return None
    values = [
        is_value(text_in(each)) for cells in grid for at, each in cells.items() if at in above.value_columns
    ]
    is_header = not has_values(first) and any(at in above.value_columns for at in cells_of(first, columns))
    if above.value_columns and (is_header or sum(values) <= len(values) / 2):
        return None
    if not above.value_columns and (
        len({at for cells in grid for at in cells}) < len(columns) or value_columns(grid[1:])
    ):
        return None
    return above._replace(rows=rows_of(lines, grid, len(columns), above.value_columns, rules))


def _is_table(table: Table, lines: list[Line], count: int, rules: Rules) -> bool:
    """Whether the lines are a table, and not a list, a program, or labels with their values. `count` lines are its header."""
    body = [row for row in table.rows if sum(map(bool, row)) > 1]
    has_header = sum(map(bool, table.header or ())) > 1
    rows = [table.header, *body] if table.header and has_header else body
    texts = [cell for row in rows for cell in row if cell]
    width = sum(sum(map(bool, column)) > 1 for column in zip(*rows, strict=True))
    if not body or width < 2 or sum(text.endswith(":") for text in texts) >= 0.6 * len(rows):
        return False
    first = next((line for line in lines if len(line.runs) > 1), lines[0])
    is_walled = any(
        rule.start < first.middle < rule.end and first.runs[0].right - 1 <= rule.at <= first.runs[-1].left + 1
        for rule in rules.down
    )
    if is_walled and any(is_ruled(*pair, rules) for pair in pairwise(lines)):
        return True
    is_code = sum(bool(_CODE.search(text)) for text in texts) > len(rows) / 2
    is_contents = sum(bool(_CONTENTS.search(line.text[-40:])) for line in lines) >= len(lines) / 4
    if is_code or is_contents:
        return False
    is_marked = has_header and (
        (lines[0].is_bold and not lines[count].is_bold) or is_ruled(lines[count - 1], lines[count], rules)
    )
    widest = max(sum(map(bool, row)) for row in rows)
    if widest == 2:
        return is_marked or _are_two_columns(table, body, has_header)
    if is_marked:
        return True
    has_symbols = sum(len(text) < 3 and not text.isdigit() for text in texts) > len(texts) / 2
    is_stacked = any(gap(*pair) < -0.1 for pair in pairwise(lines)) and any("=" in text for text in texts)
    if is_stacked or (has_symbols and not (has_header and len(rows) > 2)):
        return False  # A formula.
    if len(texts) < 0.3 * len(table.columns) * len(table.rows):
        return False  # The scattered labels of a drawing.
    if table.value_columns and (has_header or all(sum(map(bool, row)) == widest for row in rows)):
        return True
    return len(rows) > 2 and width > 2 and sum(sum(map(bool, row)) > 2 for row in rows) > len(table.rows) / 3


def _are_two_columns(table: Table, body: list[list[str]], has_header: bool) -> bool:
    """Whether rows of two cells are a table. Most are labels with their values, which read as well line by line."""
    if sum(bool(BULLET.fullmatch(next(filter(None, row)))) for row in body) > 0.7 * len(body):
        return False
    # Read line by line, two cells that are both wrapped would be mixed up.
    if len(body) > 0.7 * len(table.rows) and any(sum("\n" in cell for cell in row) > 1 for row in body):
        return True
    header = " ".join(table.header or ())
    if not has_header or any(map(str.isdigit, header)):
        return False
    for at in table.value_columns:
        forms = {re.sub(r"[\d,]*\d", "0", row[at]).lstrip("-") for row in body if row[at]}
        if len(forms) <= 1 + len(body) // 8:
            return True
    # A glossary has a word over each column, and sentences below.
    return len(header.split()) < 5 and len(body) > 2 and all(len(row[-1]) > 30 for row in body)
