"""Gathers a table's lines into its header and its rows."""

from bisect import bisect_left
from itertools import pairwise

from app.media.formats.pdf.cells import (
    DATE,
    YEAR,
    Cells,
    Extent,
    cells_of,
    columns_under,
    has_values,
    is_ruled,
    is_value,
    names_values,
    text_in,
    value_columns,
)
from app.media.formats.pdf.geometry import Line, Rules, Run, gap, is_amount

_MOST_HEADER_LINES = 10


def lines_above_header(lines: list[Line]) -> int:
    """Counts the first lines that only happen to fit the columns, such as an account's number above its statement."""
    for at, (line, below) in enumerate(pairwise(lines[:8])):
        if at and len(line.runs) > 2 and not has_values(line) and (names_values(line, below) or line.is_bold):
            before = lines[:at]
            is_apart = gap(lines[at - 1], line) > gap(line, below) + 0.4
            is_other = any(has_values(each) or ":" in each.text or each.runs[0].is_long for each in before)
            if all(len(each.runs) < len(line.runs) for each in before) and (is_apart or is_other):
                return at
    return 0


def header_lines(lines: list[Line], grid: list[Cells], rules: Rules) -> int:
    """Returns how many lines the header has, or 0 if the first line is a row like the others."""
    most = min(_MOST_HEADER_LINES, len(lines) - 1)
    bold = next((at for at, line in enumerate(lines) if not line.is_bold), 0)
    ruled = [at for at in range(1, most + 1) if is_ruled(lines[at - 1], lines[at], rules)]
    if _starts_with_data(lines, grid, 0 < bold <= most, bool(ruled)):
        return 0
    values = value_columns(grid[1:]) or value_columns(grid[most:])
    starts, count = starts_as_drawn(lines, grid) or [True], 1
    if True in starts[1 : most + 1] and not any(map(has_values, lines[1 : starts.index(True, 1)])):
        count = starts.index(True, 1)
    while count < most and not has_values(lines[count]):
        line, cells, space = lines[count], grid[count], gap(lines[count - 1], lines[count])
        is_close, has_first = space < 0.5, 0 in cells
        if list(cells) == [0] and (not is_close or count in ruled):  # A subheading.
            break
        over_values = [text_in(runs) for at, runs in cells.items() if at and at in values]
        signs = (
            not all(map(YEAR.fullmatch, over_values))
            and (not has_first or (is_close and count not in ruled)),
            bool(ruled) and count < ruled[0] and (is_close or count < bold),
            count < bold and (is_close or len(cells) > 1),
            # The lines above have too few headings for the columns.
            sum(len(each.runs) for each in lines[:count]) < len(line.runs),
            # The line is nearer to the header than to the row below.
            space < 0 or (is_close and not has_first and gap(line, lines[count + 1]) > space + 0.15),
        )
        if not any(signs):
            break
        count += 1
    # The top of a wrapped cell is no header.
    return count if len({at for cells in grid[:count] for at in cells}) > 1 else 0


def _starts_with_data(lines: list[Line], grid: list[Cells], is_bold: bool, has_rules: bool) -> bool:
    runs = lines[0].runs
    if has_values(lines[0]):
        return not (is_bold and len(runs) > 2)
    if is_bold:
        return False
    years = [at for at, cell in grid[0].items() if YEAR.fullmatch(text_in(cell))]
    if any(YEAR.fullmatch(text_in(cells.get(at, []))) for at in years for cells in grid[2:4]):
        return True
    return not has_rules and any(len(run.text) > 50 or (run.is_long and run.text[-1] in ".,") for run in runs)


def headings(lines: list[Line], columns: list[Extent], rules: Rules) -> list[str]:
    """Returns each column's heading. A heading that spans several columns is given to each."""
    found: list[list[str]] = [[] for _ in columns]
    for number, line in enumerate(lines):
        cells = cells_of(line, columns)
        for at, runs in cells.items():
            spanned = set(columns_under(runs[0], columns)) - set(cells) if number + 1 < len(lines) else set()
            if number + 1 < len(lines) and len(cells) < len(lines[-1].runs):
                spanned |= _between_walls(runs[0], columns, rules) - set(cells)
            for each in {at} | spanned:
                found[each].append(text_in(runs))
    return ["\n".join(heading) for heading in found]


def _between_walls(run: Run, columns: list[Extent], rules: Rules) -> set[int]:
    """Returns the columns that lie between the ruled lines on both sides of a run."""
    walls = [rule.at for rule in rules.down if rule.start < run.middle < rule.end]
    after = bisect_left(walls, (run.left + run.right) / 2)
    if not 0 < after < len(walls) or len(walls) < 3:
        return set()
    return {
        at for at, (left, right) in enumerate(columns) if walls[after - 1] < (left + right) / 2 < walls[after]
    }


def rows_of(
    lines: list[Line], grid: list[Cells], width: int, values: frozenset[int], rules: Rules
) -> list[list[str]]:
    """Joins the lines of cells that are wrapped."""
    amounts = [
        any(at and at in values and is_amount(text_in(runs)) for at, runs in cells.items()) for cells in grid
    ]
    ruled = [False, *(is_ruled(*pair, rules) for pair in pairwise(lines))]
    starts = starts_as_drawn(lines, grid) or _starts_as_placed(lines, grid, values, amounts, ruled)
    rows: list[list[list[str]]] = []
    has_amount = False
    for number, cells in enumerate(grid):
        if not number or starts[number] or ruled[number] or (has_amount and amounts[number]):
            rows.append([[] for _ in range(width)])
            has_amount = False
        has_amount |= amounts[number]
        for at, runs in cells.items():
            rows[-1][at].append(text_in(runs))
    return [["\n".join(cell) for cell in row] for row in rows]


def starts_as_drawn(lines: list[Line], grid: list[Cells]) -> list[bool] | None:
    """Says which lines start a row, if the table is drawn cell by cell and so shows it."""
    drawn = sorted(
        (runs[0].order, number, at) for number, cells in enumerate(grid) for at, runs in cells.items()
    )
    starts, lowest, climbs = [False] * len(lines), drawn[0][1], 0
    for (_, last, last_column), (_, number, column) in pairwise(drawn):
        is_below = number > lowest
        if is_below and (column < last_column or gap(lines[lowest], lines[number]) > 0.9):
            starts[lowest + 1] = True
        elif column < last_column or (column == last_column and number < last):
            return None
        climbs += number < last
        lowest = max(lowest, number)
    # With a cell on each line of each column, the table may as well be drawn column by column.
    is_one_row = len(lines) < 5 and len(set(map(len, grid))) > 1
    return starts if climbs and (any(starts) or is_one_row) else None


def _starts_as_placed(
    lines: list[Line], grid: list[Cells], values: frozenset[int], amounts: list[bool], ruled: list[bool]
) -> list[bool]:
    """Says which lines start a row, by the ruled lines, or else by the spacing, or else by what the cells hold."""
    spaces = [0, *(gap(*pair) for pair in pairwise(lines))]
    # The lines of one cell are as close as any in the table.
    leading = max(0, min((space for space in spaces[1:] if space > -0.1), default=0))
    loose = [space > min(leading + 0.12, 0.7) for space in spaces]
    has_rules = sum(ruled) >= max(1 + (len(lines) > 6), len(lines) / 8)
    has_spacing = sum(loose) >= max(1 + (len(lines) > 5), len(lines) / 6)
    firsts = [
        has_amount for cells, has_amount in zip(grid, amounts, strict=True) if 0 in cells and len(cells) > 1
    ]
    # Some banks put the amount beside the last line of its description.
    ends_with_amount = sum(firsts) < 0.6 * len(firsts) and min(spaces) > -0.1
    starts, width = [True], max(map(len, grid))
    for number, (above, cells) in enumerate(pairwise(grid), 1):
        first = text_in(cells[0]) if 0 in cells else ""
        is_lower_case = any(text_in(runs)[0].islower() for runs in cells.values())
        is_whole = len(cells) == len(above) == width > 1 and not is_lower_case
        is_keyed = len(cells) > 1 and is_value(first) and not YEAR.fullmatch(first)
        if spaces[number] < -0.1:
            starts.append(False)
        elif has_rules:
            is_far = bool(first) and spaces[number] > 0.7
            starts.append(is_keyed or is_far or (is_whole and (loose[number] or sum(ruled) < 2)))
        elif loose[number] or has_spacing:
            starts.append(loose[number] or is_keyed or (is_whole and width > 2))
        elif first and 0 in above:
            starts.append(len(cells) >= len(above) or not _is_rest_of(text_in(above[0]), first))
        else:
            starts.append(bool(first) or (ends_with_amount and amounts[number - 1]))
    return starts


def _is_rest_of(upper: str, lower: str) -> bool:
    """Whether two lines in the first column are one wrapped cell."""
    return (lower[0].islower() and not upper[0].islower()) or bool(
        DATE.fullmatch(upper) and YEAR.fullmatch(lower)
    )
