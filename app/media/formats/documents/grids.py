"""Writes a document's table as text. Merged cells are resolved, and a table that only arranges a page becomes prose."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from app.media import pipe_tables

_LONGEST_LABEL = 200  # A longer text is not a column's name, and is not repeated for each cell that it spans.
_LONGEST_VALUE = 1000
_MOST_HEADER_ROWS = 4
# A newsletter has a divided row or two, such as a logo beside a link, among rows that span its width.
_FEWEST_ROWS_AMONG_BANNERS = 3
_SLOTS_A_CELL, _SPARE_SLOTS = 64, 4096  # A few cells with huge spans must not make a huge grid.
_HEADING = re.compile(r"^#{1,9} ", re.M)


class Cell(NamedTuple):
    text: str
    columns: int = 1
    rows: int = 1
    has_heading: bool = False


class _Slot(NamedTuple):
    """A position in the grid, with the cell that covers it and the position at which that cell begins."""

    cell: Cell
    row: int
    column: int


Rows = Sequence[Sequence[Cell]]


def text_of(rows: Rows, header_rows: int | None) -> str:
    """Each row lists the cells that begin in it, as in HTML. `header_rows` is None if the file does not declare them."""
    grid = _placed(rows)
    columns = sorted({slot.column for row in grid.values() for slot in row.values() if slot.cell.text})
    if len(columns) < 2 or (header_rows is None and _is_layout(rows)):
        return prose(rows)
    numbers = [number for number in grid if any(cell.text for cell in rows[number])]
    titles = next((count for count, n in enumerate(numbers) if not _is_title(grid[n], columns)), 0)
    above, numbers = prose([rows[number] for number in numbers[:titles]]), numbers[titles:]
    count = _header_count(rows, numbers, header_rows)
    header = [_label([grid[number].get(column) for number in numbers[:count]], column) for column in columns]
    body = ([_value(grid[n].get(column), n, column) for column in columns] for n in numbers[count:])
    return f"{above}\n\n{pipe_tables.written(header if count else None, body)}".lstrip()


def of_boxes(cells: Sequence[tuple[Sequence[int], str]]) -> Rows:
    """Makes rows of cells that are given by their left, top, right and bottom edges, and their text."""
    lefts, tops = (sorted({box[side] for box, _ in cells}) for side in (0, 1))
    rows: dict[int, list[Cell]] = {top: [] for top in tops}
    for (left, top, right, bottom), text in sorted(cells, key=lambda cell: cell[0][0]):
        columns = bisect_left(lefts, right) - bisect_left(lefts, left)
        rows[top].append(
            Cell(text, max(1, columns), max(1, bisect_left(tops, bottom) - bisect_left(tops, top)))
        )
    return list(rows.values())


def prose(rows: Rows) -> str:
    """Short cells stay on their row's line, so that a price stays beside its article. Other cells become paragraphs."""
    return "\n\n".join(filter(None, map(_prose_row, rows)))


def _prose_row(row: Sequence[Cell]) -> str:
    is_line = all(_is_label(cell) and "\n" not in cell.text and not cell.has_heading for cell in row)
    return ("\t" if is_line else "\n\n").join(cell.text for cell in row if cell.text)


def _placed(rows: Rows) -> dict[int, dict[int, _Slot]]:
    """Returns the slots by row and column, or no slots if the spans are out of all proportion."""
    grid: dict[int, dict[int, _Slot]] = {number: {} for number in range(len(rows))}
    room = _SLOTS_A_CELL * sum(map(len, rows)) + _SPARE_SLOTS
    for number, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in grid[number]:
                column += 1
            covered = range(number, min(len(rows), number + cell.rows))
            if (room := room - len(covered) * cell.columns) < 0:
                return {}
            slots = dict.fromkeys(range(column, column + cell.columns), _Slot(cell, number, column))
            for each in covered:
                grid[each] |= slots
            column += cell.columns
    is_sparse = len(rows) * max(map(len, grid.values()), default=0) > room + sum(map(len, grid.values()))
    return {} if is_sparse else grid


def _is_layout(rows: Rows) -> bool:
    filled = [[cell for cell in row if cell.text] for row in rows]
    divided = [row for row in filled if len(row) > 1]
    banners = sum(len(row) == 1 and row[0].columns > 1 for row in filled)
    if not divided or not all(map(_is_label, divided[0])):
        return True
    if len(divided) <= banners and len(divided) < _FEWEST_ROWS_AMONG_BANNERS:
        return True
    return any(_is_page(cell) for row in rows for cell in row if "\n" in cell.text)


def _is_page(cell: Cell) -> bool:
    """Whether a cell of several lines holds a part of a page, and not a value."""
    return len(cell.text) > _LONGEST_VALUE or cell.has_heading or any(pipe_tables.find(cell.text))


def _is_title(row: dict[int, _Slot], columns: Sequence[int]) -> bool:
    """Whether a row is one cell across the table, or has text only in the first of several columns."""
    first, *others = (row.get(column) for column in columns)
    if first is None or first.cell.rows > 1:
        return False
    return first is others[-1] or (len(others) > 1 and not any(slot and slot.cell.text for slot in others))


def _header_count(rows: Rows, numbers: Sequence[int], declared: int | None) -> int:
    if declared == 0 or len(numbers) < 2:
        return 0
    end = declared or 0
    # Where some names span several columns, the other names reach down beside the row that divides those columns.
    if any(cell.columns > 1 for cell in rows[numbers[0]]):
        end = max(end, *(numbers[0] + cell.rows for cell in rows[numbers[0]]))
    count = sum(number < end for number in numbers)
    return count if 0 < count < min(len(numbers), _MOST_HEADER_ROWS + 1) else 1


def _label(slots: Sequence[_Slot | None], column: int) -> str:
    cells = dict.fromkeys(
        slot.cell for slot in slots if slot and (slot.column == column or _is_label(slot.cell))
    )
    return " ".join(map(_flat, cells))


def _is_label(cell: Cell) -> bool:
    return len(cell.text) <= _LONGEST_LABEL


def _value(slot: _Slot | None, row: int, column: int) -> str:
    """A cell that spans rows belongs to each of them. A cell that spans columns is written in the first."""
    if not slot or slot.column != column or (slot.row != row and not _is_label(slot.cell)):
        return ""
    return _flat(slot.cell)


def _flat(cell: Cell) -> str:
    """Returns a cell's text without the marks of headings and inner tables, which a line of a table cannot hold."""
    text = _HEADING.sub("", cell.text) if cell.has_heading else cell.text
    if "|" not in text or not any(pipe_tables.find(text)):
        return text
    lines = (line for line in text.split("\n") if not line.startswith("| --- |"))
    return " ".join(line.strip("| ").replace(" | ", ", ") + ";" * line.endswith("|") for line in lines)
