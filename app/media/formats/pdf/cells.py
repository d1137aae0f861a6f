"""Sorts the lines of a table into columns, a header and rows."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from app.media.formats.pdf.geometry import BULLET, WIDE_GAP, Line, Rules, Run, gap, is_amount, runs_of

Extent = tuple[float, float]  # A left and a right.
_Cells = dict[int, list[Run]]  # One line's runs, by the number of their column.

_MOST_HEADER_LINES = 10
_YEAR = re.compile(r"(?:19|20)\d\d")
_DATE = re.compile(r"\d{1,4}[-./]\d\d?[-./]\d{1,4}|\d\d?[-./]\d\d|\d\d?\.?[- ][^\W\d]{3,9}\.?(?:[- ]\d{2,4})?|[^\W\d]{3} \d\d?")
_BULLET = re.compile(BULLET)
_CONTENTS = re.compile(r"(?:[.·] ?){4} *\w+$")  # The end of a line in a table of contents.
_CODE = re.compile(r"[{};=]$|^(?://|/\*|#\s|--\s)|^=")


class Table(NamedTuple):
    header: list[str] | None
    rows: list[list[str]]  # A cell that is wrapped has line breaks.
    columns: list[Extent]
    value_columns: frozenset[int]  # The columns that hold numbers or dates.


def _is_value(text: str) -> bool:
    return is_amount(text) or bool(_DATE.fullmatch(text))


def has_values(line: Line) -> bool:
    """Whether a line has numbers or dates. Years do not count, as they often head columns."""
    return any(_is_value(run.text) and not _YEAR.fullmatch(run.text) for run in line.runs)


def names_values(line: Line, below: Line) -> bool:
    """Whether a line has words above the values of another, as a header does."""
    return any(
        _is_value(value.text) and run.left < value.right + run.size and value.left < run.right + run.size
        and any(map(str.isalnum, run.text)) and run.text.lower() not in ("n/a", "na", "nil", "none")
        for value in below.runs[1:]
        for run in line.runs[1:]
    )


def is_ruled(upper: Line, lower: Line, rules: Rules) -> bool:
    """Whether a ruled line runs between two lines. A line that only underlines some words does not count."""
    first, last = bisect_left(rules.across, (upper.middle,)), bisect_left(rules.across, (lower.middle,))
    return any(
        rule.start < run.left + 1 and rule.end > run.right - 1 and not any(
            abs(rule.start - each.left) < 1.5 and abs(rule.end - each.right) < 4 for each in upper.runs
        )
        for rule in rules.across[first:last]
        for run in lower.runs
    )


def _under(run: Run, columns: Sequence[Extent]) -> range:
    """Returns the numbers of the columns that a run overlaps. An empty range starts where a new column would go."""
    slack = min(1, (run.right - run.left) / 4)  # Cells with no padding touch.
    first = bisect_right(columns, run.left + slack, key=itemgetter(1))
    return range(first, max(first, bisect_left(columns, (run.right - slack,))))


def closed_channels(line: Line, columns: list[Extent]) -> int:
    return sum(max(0, len(_under(run, columns)) - 1) for run in line.runs)


def widen(columns: list[Extent], line: Line, *, may_add: bool = False) -> None:
    """Widens each column by the line's runs that overlap it alone. With `may_add`, a run that overlaps none is a new column."""
    for run in line.runs:
        under = _under(run, columns)
        if may_add and not under:
            columns.insert(under.start, (run.left, run.right))
        elif len(under) == 1:
            left, right = columns[under.start]
            columns[under.start] = min(left, run.left), max(right, run.right)


def table_of(lines: list[Line], rules: Rules) -> tuple[int, Table] | None:
    """Returns the table that the lines form, and how many lines above its header are no part of it."""
    if len(lines) < 2:
        return None
    skipped = _lines_above_header(lines)
    lines = _with_close_cells_cut(lines[skipped:], _rough_columns(lines[skipped:]))
    columns = _columns(lines, rules)
    if len(columns) < 2:
        return None
    count = _header_lines(lines, [_cells(line, columns) for line in lines], rules)
    columns = _with_strays_merged(columns, lines, count, rules)
    grid = [_cells(line, columns) for line in lines]
    values = _value_columns(grid[count:])
    rows = _rows(lines[count:], grid[count:], len(columns), values, rules)
    table = Table(_header(lines[:count], columns, rules) if count else None, rows, columns, values)
    return (skipped, table) if _is_table(table, lines, count, rules) else None


def continuation(lines: list[Line], rules: Rules, above: Table) -> Table | None:
    """Returns the lines as further rows of `above`, or None if they have other columns or a header of their own."""
    columns, first = above.columns, next(line for line in lines if len(line.runs) > 1)
    lines = _with_close_cells_cut(lines, columns)
    runs = runs_of(lines)
    if sum(len(_under(run, columns)) != 1 for run in runs) > len(runs) / 8:
        return None
    grid = [_cells(line, columns) for line in lines]
    if sum(len(each) > 1 for cells in grid for each in cells.values()) > len(lines) / 4:
        return None
    header = " ".join(above.header or ()).split()
    is_repeated = all(word in header for word in first.text.split())
    if is_repeated or (first.is_bold and not has_values(first) and not lines[-1].is_bold):
        return None
    values = [_is_value(_text(each)) for cells in grid for at, each in cells.items() if at in above.value_columns]
    is_header = not has_values(first) and any(at in above.value_columns for at in _cells(first, columns))
    if above.value_columns and (is_header or sum(values) <= len(values) / 2):
        return None
    if not above.value_columns and (len({at for cells in grid for at in cells}) < len(columns) or _value_columns(grid[1:]) ):
        return None
    return above._replace(rows=_rows(lines, grid, len(columns), above.value_columns, rules))


def _lines_above_header(lines: list[Line]) -> int:
    """Counts the first lines that only happen to fit the columns, such as an account's number above its statement."""
    for at, (line, below) in enumerate(pairwise(lines[:8])):
        if at and len(line.runs) > 2 and not has_values(line) and (names_values(line, below) or line.is_bold):
            before = lines[:at]
            is_apart = gap(lines[at - 1], line) > gap(line, below) + 0.4
            is_other = any(has_values(each) or ":" in each.text or each.runs[0].is_long for each in before)
            if all(len(each.runs) < len(line.runs) for each in before) and (is_apart or is_other):
                return at
    return 0


def _rough_columns(lines: list[Line]) -> list[Extent]:
    """The fullest lines come first, so that a cell which spans columns does not join them."""
    columns: list[Extent] = []
    for line in sorted(reversed(lines), key=lambda line: (-line.wide_gaps, -len(line.runs))):
        widen(columns, line, may_add=True)
    return columns


def _with_close_cells_cut(lines: list[Line], columns: list[Extent]) -> list[Line]:
    """Cuts the runs that are two cells with hardly a gap: where a word starts as the next column does, or is an amount."""
    crossing: dict[int, list[Run]] = {}
    for run in runs_of(lines):
        for at in _under(run, columns)[:-1]:
            crossing.setdefault(at, []).append(run)
    cuts: dict[Run, list[float]] = {}
    for at, runs in crossing.items():
        left, right = columns[at][1], columns[at + 1][0]
        gaps = [
            (run, before, after)
            for run in runs
            for before, after in pairwise(sorted(run.words))
            if left - run.size < before[1] < right and left < after[0] < right + run.size
        ]
        starts = Counter(round(after[0]) for _, _, after in gaps)
        for run, before, after in gaps:
            is_shared = starts[round(after[0])] >= max(3, 0.8 * len(runs))
            is_last_amount = after[1] == run.right and is_amount(after[2].strip()) and abs(after[1] - columns[at + 1][1]) < 1
            if is_shared or is_last_amount or (abs(after[0] - right) < 0.5 and before[1] < left + run.size):
                cuts.setdefault(run, []).append((before[1] + after[0]) / 2)
                starts[round(after[0])] *= is_shared
    if not cuts:
        return lines
    return [Line([piece for run in line.runs for piece in run.cut(*cuts.get(run, ())[:len(_under(run, columns)) - 1])]) for line in lines]


def _columns(lines: list[Line], rules: Rules) -> list[Extent]:
    """Returns the columns, without the channels that only a few lines leave open by chance."""
    columns = _rough_columns(lines)
    # For each channel: the rows that write across it, that have cells on both sides, and that leave a wide gap there.
    crossed, opened, wide = ([0] * len(columns) for _ in range(3))
    for line in lines:
        unders = [_under(run, columns) for run in line.runs]
        for at in (at for under in unders for at in under[:-1]):
            crossed[at] += len(line.runs) > 1
        for (one, before), (other, after) in pairwise(zip(line.runs, unders, strict=True)):
            opened[before.stop - 1] += before.stop == after.start
            for at in range(max(0, before.stop - 1), after.start):
                wide[at] += other.left - one.right > WIDE_GAP * one.size
    for at in reversed(range(len(columns) - 1)):
        is_walled = any(columns[at][1] - 1 <= rule.at <= columns[at + 1][0] + 1 for rule in rules.down)
        if not is_walled and (crossed[at] > 3 * opened[at] or (not wide[at] and opened[at] < 3)):
            columns[at : at + 2] = [(columns[at][0], columns[at + 1][1])]
    return columns


def _cells(line: Line, columns: list[Extent]) -> _Cells:
    cells: _Cells = {}
    for run in line.runs:
        if under := _under(run, columns):
            at = under[-1] if len(under) > 1 and is_amount(run.text) else under[0]
        else:
            near = range(max(0, under.start - 1), min(len(columns), under.start + 1))
            at = min(near, key=lambda at: max(columns[at][0] - run.right, run.left - columns[at][1]))
        cells.setdefault(at, []).append(run)
    return cells


def _text(runs: list[Run]) -> str:
    return runs[0].text if len(runs) == 1 else " ".join(run.text for run in runs)


def _value_columns(grid: list[_Cells]) -> frozenset[int]:
    votes: dict[int, int] = {}
    for cells in grid:
        for at, runs in cells.items():
            text = _text(runs)
            votes[at] = votes.get(at, 0) + (1 if _is_value(text) else -1 if len(text) > 1 else 0)
    return frozenset(at for at, vote in votes.items() if vote > 0)


def _header_lines(lines: list[Line], grid: list[_Cells], rules: Rules) -> int:
    """Returns how many lines the header has, or 0 if the first line is a row like the others."""
    most = min(_MOST_HEADER_LINES, len(lines) - 1)
    bold = next((at for at, line in enumerate(lines) if not line.is_bold), 0)
    ruled = [at for at in range(1, most + 1) if is_ruled(lines[at - 1], lines[at], rules)]
    if has_values(lines[0]) and not (0 < bold <= most and len(lines[0].runs) > 2):
        return 0
    values = _value_columns(grid[1:]) or _value_columns(grid[most:])
    years = [at for at, runs in grid[0].items() if _YEAR.fullmatch(_text(runs))]
    if not bold and any(at in cells and _YEAR.fullmatch(_text(cells[at])) for at in years for cells in grid[2:4]):
        return 0
    if not bold and not ruled and any(run.is_long and run.text[-1] in ".," for run in lines[0].runs) or (not bold and not ruled and max(len(run.text) for run in lines[0].runs) > 50):
        return 0
    starts = _starts_as_drawn(lines, grid) or [True]
    count = 1
    if True in starts[1 : most + 1] and not any(map(has_values, lines[1 : starts.index(True, 1)])):
        count = starts.index(True, 1)
    while count < most and not has_values(lines[count]):
        line, cells, space = lines[count], grid[count], gap(lines[count - 1], lines[count])
        is_above_values = any(at in values and not _YEAR.fullmatch(_text(runs)) for at, runs in cells.items() if at)
        is_above_values &= 0 not in cells or (space < 0.5 and count not in ruled)
        is_subheading = list(cells) == [0] and (space > 0.45 or count in ruled)
        is_in_band = bool(ruled) and count < ruled[0] and (space < 0.5 or count < bold)
        is_unfinished = sum(len(each.runs) for each in lines[:count]) < len(line.runs)
        is_bold = count < bold and (space < 0.5 or len(cells) > 1)
        is_wrapped = space < 0 or (space < 0.5 and count + 1 < len(lines) and gap(line, lines[count + 1]) > space + 0.15 and list(cells) != [0] and 0 not in cells)
        if is_subheading or not (is_above_values or is_in_band or is_unfinished or is_bold or is_wrapped):
            break
        count += 1
    # The top of a wrapped cell is no header.
    return count if len({at for cells in grid[:count] for at in cells}) > 1 else 0


def _with_strays_merged(columns: list[Extent], lines: list[Line], count: int, rules: Rules) -> list[Extent]:
    """Joins two columns that are one, as when a heading stands at the left of its cell and the numbers at the right."""
    middle = lines[len(lines) // 2].middle
    walls = [rule.at for rule in rules.down if rule.start < middle < rule.end]
    used: list[set[int]] = [set() for _ in columns]
    for number, line in enumerate(lines):
        for run in line.runs:
            under = _under(run, columns)
            for at in under if number < count else under[:1]:
                used[at].add(number)
    columns = list(columns)

    def may_join(at: int) -> bool:
        if not 0 <= at < len(columns) - 1 or any(columns[at][1] - 1 <= wall <= columns[at + 1][0] + 1 for wall in walls):
            return False
        return not used[at] & used[at + 1]

    def is_heading_only(at: int) -> bool:
        return max(used[at], default=0) < count

    at = 0
    while count and at < len(columns):
        sides = [side for side in (at - 1, at + 1) if may_join(min(at, side)) and min(used[side], default=count) < count]
        if min(used[at], default=count) < count or not sides or (at == 0 and not is_heading_only(1)):
            at += 1
            continue
        # Text starts at the left of its cell, so its heading lies further right. For numbers it is the other way round.
        texts = [run.text for number in used[at] for run in lines[number].runs if at in _under(run, columns)]
        is_numbers = sum(map(is_amount, texts)) > len(texts) / 2
        side = max(sides, key=lambda side: (is_heading_only(side), (side < at) == is_numbers))
        at = min(at, side)
        columns[at : at + 2] = [(columns[at][0], columns[at + 1][1])]
        used[at : at + 2] = [used[at] | used[at + 1]]
    return columns


def _header(lines: list[Line], columns: list[Extent], rules: Rules) -> list[str]:
    """Returns each column's heading. A heading that spans several columns is given to each."""
    headings: list[list[str]] = [[] for _ in columns]
    for number, line in enumerate(lines):
        cells = _cells(line, columns)
        for at, runs in cells.items():
            spanned = set(_under(runs[0], columns)) - set(cells) if number + 1 < len(lines) else set()
            if number + 1 < len(lines) and len(cells) < len(lines[-1].runs):
                spanned |= _between_walls(runs[0], columns, rules) - set(cells)
            for each in {at} | spanned:
                headings[each].append(_text(runs))
    return ["\n".join(heading) for heading in headings]


def _between_walls(run: Run, columns: list[Extent], rules: Rules) -> set[int]:
    """Returns the columns that lie between the ruled lines on both sides of a run."""
    walls = [rule.at for rule in rules.down if rule.start < run.middle < rule.end]
    after = bisect_left(walls, (run.left + run.right) / 2)
    if not 0 < after < len(walls) or len(walls) < 3:
        return set()
    return {at for at, (left, right) in enumerate(columns) if walls[after - 1] < (left + right) / 2 < walls[after]}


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
    is_marked = has_header and ((lines[0].is_bold and not lines[count].is_bold) or is_ruled(lines[count - 1], lines[count], rules))
    widest = max(sum(map(bool, row)) for row in rows)
    if widest == 2:
        if sum(bool(_BULLET.fullmatch(next(filter(None, row)))) for row in body) > 0.7 * len(body) and not is_marked:
            return False
        # Read line by line, two cells that are both wrapped would be mixed up.
        is_wrapped = any(sum("\n" in cell for cell in row) > 1 for row in body) and len(body) > 0.7 * len(table.rows)
        shapes = ({re.sub(r"[\d,]*\d", "0", row[at]).lstrip("-") for row in body if row[at]} for at in table.value_columns)
        is_uniform = any(len(each) <= 1 + len(body) // 8 for each in shapes)
        # A glossary has a word over each column, and sentences below.
        is_glossary = len(lines[0].text.split()) < 5 and len(body) > 2 and all(len(row[-1]) > 30 for row in body)
        is_headed = has_header and (is_uniform or is_glossary) and not any(map(str.isdigit, lines[0].text))
        return is_marked or is_wrapped or is_headed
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


def _rows(lines: list[Line], grid: list[_Cells], width: int, values: frozenset[int], rules: Rules) -> list[list[str]]:
    """Joins the lines of cells that are wrapped."""
    amounts = [any(at and at in values and is_amount(_text(runs)) for at, runs in cells.items()) for cells in grid]
    ruled = [False, *(is_ruled(*pair, rules) for pair in pairwise(lines))]
    starts = _starts_as_drawn(lines, grid) or _starts_as_placed(lines, grid, values, amounts, ruled)
    rows: list[list[list[str]]] = []
    has_amount = False
    for number, cells in enumerate(grid):
        if not number or starts[number] or ruled[number] or (has_amount and amounts[number]):
            rows.append([[] for _ in range(width)])
            has_amount = False
        has_amount |= amounts[number]
        for at, runs in cells.items():
            rows[-1][at].append(_text(runs))
    return [["\n".join(cell) for cell in row] for row in rows]


def _starts_as_drawn(lines: list[Line], grid: list[_Cells]) -> list[bool] | None:
    """Says which lines start a row, if the table is drawn cell by cell and so shows it."""
    drawn = sorted((runs[0].order, number, at) for number, cells in enumerate(grid) for at, runs in cells.items())
    starts, lowest, climbs = [False] * len(lines), drawn[0][1], 0
    for (_, last, last_column), (_, number, column) in pairwise(drawn):
        is_below = number > lowest
        if is_below and (column < last_column or gap(lines[lowest], lines[number]) > 0.9):
            starts[lowest + 1] = True
        elif column < last_column or (column == last_column and number < last):
            return None
        climbs += number < last
        lowest = max(lowest, number)
    return starts if climbs and (any(starts) or len(lines) < 4) else None


def _starts_as_placed(
    lines: list[Line], grid: list[_Cells], values: frozenset[int], amounts: list[bool], ruled: list[bool]
) -> list[bool]:
    """Says which lines start a row, by the ruled lines, or else by the spacing, or else by what the cells hold."""
    spaces = [0, *(gap(*pair) for pair in pairwise(lines))]
    # The lines of one cell are as close as any in the table.
    leading = max(0, min((space for space in spaces[1:] if space > -0.1), default=0))
    loose = [space > min(leading + 0.12, 0.7) for space in spaces]
    has_rules = sum(ruled) >= max(1 + (len(lines) > 6), len(lines) / 8)
    has_spacing = sum(loose) >= max(1 + (len(lines) > 5), len(lines) / 6)
    firsts = [has_amount for cells, has_amount in zip(grid, amounts, strict=True) if 0 in cells and len(cells) > 1]
    # Some banks put the amount beside the last line of its description.
    ends_with_amount = sum(firsts) < 0.6 * len(firsts) and min(spaces) > -0.1
    starts, width = [True], max(map(len, grid))
    for number, (above, cells) in enumerate(pairwise(grid), 1):
        first = _text(cells[0]) if 0 in cells else ""
        is_whole = len(cells) == len(above) == width > 1 and not any(_text(runs)[0].islower() for runs in cells.values())
        is_dated = len(cells) > 1 and bool(_DATE.fullmatch(first))
        if spaces[number] < -0.1:
            starts.append(False)
        elif has_rules:
            starts.append(is_dated or (bool(first) and spaces[number] > 0.7) or (is_whole and (loose[number] or sum(ruled) < 2)))
        elif loose[number] or has_spacing:
            starts.append(loose[number] or is_dated or (is_whole and width > 2))
        elif first and 0 in above:
            last = _text(above[0])
            is_rest = (first[0].islower() and not last[0].islower()) or bool(_YEAR.fullmatch(first) and _DATE.fullmatch(last))
            starts.append(not (is_rest and len(cells) < len(above)))
        else:
            starts.append(bool(first) or (ends_with_amount and amounts[number - 1]))
    return starts
