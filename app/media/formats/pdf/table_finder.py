"""Finds the tables among the lines of one column, by the white channels that run down between their cells."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from app.media.formats.pdf import cells
from app.media.formats.pdf.cells import Extent
from app.media.formats.pdf.geometry import BULLET, Line, Rules, Run, gap, is_amount
from app.media.formats.pdf.tables import Table, continuation, table_of

_CURRENCY_SIGN = re.compile("[$€£¥₹]")
_MOST_TRIES = 40  # Each try may pass over all the lines.
_MOST_COLUMNS = 100


def blocks(lines: list[Line], rules: Rules, above: Table | None) -> list[Line | Table]:
    """Returns the lines, with a table in place of those that form one. `above` is a table that the first lines may continue."""
    lines = [_in_cells(line, rules) for line in lines]
    found: dict[int, tuple[int, Table]] = {}
    is_free, is_tried, failures = [True] * len(lines), [False] * len(lines), 0
    if above and (continued := _continued(lines, rules, above)):
        start, end, table = continued
        found[start], is_free[start:end] = (end, table), [False] * (end - start)
    # The fullest line shows the most channels.
    for seed in sorted(range(len(lines)), key=lambda at: (-lines[at].wide_gaps, -len(lines[at].runs))):
        if failures > _MOST_TRIES:
            break
        if not is_free[seed] or is_tried[seed] or not 1 < len(lines[seed].runs) <= _MOST_COLUMNS:
            continue
        columns = [(run.left, run.right) for run in lines[seed].runs]
        end = _reach(lines, is_free, seed, 1, columns, rules) + 1
        first = _reach(lines, is_free, seed, -1, columns, rules)
        is_tried[first:end] = [True] * (end - first)
        failures += end - first > 5
        for start, stop in _pieces(lines, first, end):
            start, stop = _with_wrapped_lines(lines, is_free, start, stop, columns, rules)
            if made := table_of(lines[start:stop], rules):
                skipped, table = made
                found[start + skipped] = stop, table
                is_free[start + skipped : stop] = [False] * (stop - start - skipped)
                is_tried[start : start + skipped], failures = [False] * skipped, 0
    return [
        found[at][1] if at in found else line for at, line in enumerate(lines) if is_free[at] or at in found
    ]


def _in_cells(line: Line, rules: Rules) -> Line:
    """Cuts a line's runs at ruled lines, and joins a bullet or a currency sign to the run that it belongs to."""
    walls = [rule.at for rule in rules.down if rule.start < line.middle < rule.end]
    if not walls and len(line.runs) == 1:
        return line
    runs: list[Run] = []
    for run in line.runs:
        inside = walls[bisect_right(walls, run.left) : bisect_left(walls, run.right)]
        pieces = run.cut(
            *(x for x in inside if not any(left + 1 < x < right - 1 for left, right, _ in run.words))
        )
        if runs and bisect_left(walls, runs[-1].right - 1) == bisect_left(walls, run.left + 1):
            last, space = runs[-1], (run.left - runs[-1].right) / run.size
            is_bullet = len(runs) == 1 and len(line.runs) == 2 and space < 4 and BULLET.fullmatch(last.text)
            is_sign = (
                _CURRENCY_SIGN.fullmatch(last.text)
                and is_amount(run.text)
                and not (len(runs) > 1 and is_amount(runs[-2].text) and last.left - runs[-2].right < run.size)
            )
            if is_bullet or is_sign or space < 0.1:
                pieces[0] = runs.pop().joined(pieces[0])
        runs += pieces
    return Line(runs)


def _continued(lines: list[Line], rules: Rules, above: Table) -> tuple[int, int, Table] | None:
    """Reads the first lines as further rows of `above`, if they stand in its columns and have no header of their own."""
    start = next((at for at, line in enumerate(lines[:6]) if len(line.runs) > 1), None)
    if start is None or above.header is None:
        return None
    # A heading begins a new table, unless it says that the table goes on.
    headings = [line for line in lines[:start] if line.runs[0].left < above.columns[0][1]]
    if any(line.is_bold or line.size > 1.1 * lines[start].size for line in headings) and not any(
        re.search(r"(?i)cont|suite|fortsetzung", line.text) for line in headings
    ):
        return None
    columns = list(above.columns)
    end = _reach(lines, [True] * len(lines), start, 1, columns, rules) + 1
    _, end = next(_pieces(lines, start, end))
    start, end = _with_wrapped_lines(lines, [True] * len(lines), start, end, columns, rules)
    table = continuation(lines[start:end], rules, above)
    return (start, end, table) if table else None


def _reach(
    lines: list[Line], is_free: list[bool], seed: int, step: int, columns: list[Extent], rules: Rules
) -> int:
    """Returns the furthest row that keeps the channels between `columns` open. It widens `columns` by the rows on the way."""
    last, misfits, widest = seed, 0, 0.0
    for at in range(seed + step, len(lines) if step > 0 else -1, step):
        upper, lower = lines[min(at, at - step)], lines[max(at, at - step)]
        line, space = lines[at], gap(upper, lower)
        is_walled = sum(rule.start < upper.middle and rule.end > lower.middle for rule in rules.down) > 2
        # Until two rows have shown how far apart the rows are, they may be far apart.
        is_known = abs(last - seed) > 1 and widest > 0.6 and (step > 0 or cells.has_values(line))
        is_far = space > max(1.3 * widest, 2.3 if is_known else 5 if len(line.runs) > 2 else 3.5)
        if not is_free[at] or (not is_walled and (is_far or not 0.6 < line.size / lines[seed].size < 1.35)):
            break
        closed = cells.closed_channels(line, columns)
        if closed and (len(line.runs) == 1 or closed >= (len(columns) - 1) / 2):
            # A line across the table may be a subheading or a long cell, if the rows go on after it.
            misfits += 1
            if not is_walled and (misfits > 2 or len(columns) < 3 or space > 1.2):
                break
        elif len(line.runs) > 1:
            if closed and not is_walled and (misfits or space > widest + 0.8):
                break
            last, misfits = at, 0
            cells.widen(columns, line)
        elif (
            space < -0.1 and abs(at - last) < 20
        ):  # Cells that are centred in their row stand half a line apart.
            last = at
            cells.widen(columns, line)
        elif abs(at - last) > 12 and not is_walled:
            break
        widest = max(widest, space)
    return last


def _pieces(lines: list[Line], start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cuts rows into several tables, where a heading or a break is followed by a new header."""
    rows = [at for at in range(start, end) if len(lines[at].runs) > 1]
    usual = median(gap(*pair) for pair in pairwise(lines[start:end])) if end - start > 1 else 0
    for number, (previous, at) in enumerate(pairwise(rows), 1):
        line, below = lines[at], lines[rows[min(number + 1, len(rows) - 1)]]
        is_apart = any(gap(*pair) > usual + 0.5 for pair in pairwise(lines[previous : at + 1]))
        has_heading = at > previous + 1 and lines[at - 1].runs[0].left < line.runs[0].right
        if not (is_apart or has_heading) or line is below:
            continue
        is_header = line.text == lines[start].text or (
            not cells.has_values(line)
            and len(line.runs) >= len(below.runs)
            and (
                (line.is_bold and not below.is_bold)
                or (
                    cells.has_values(below)
                    and cells.has_values(lines[previous])
                    and cells.names_values(line, below)
                )
            )
        )
        if is_header:
            yield start, previous + 1
            start = at
    yield start, end


def _with_wrapped_lines(
    lines: list[Line], is_free: list[bool], start: int, end: int, columns: list[Extent], rules: Rules
) -> tuple[int, int]:
    """Adds the lines that hold only the top of a cell in the first row, or the rest of a cell in the last row."""

    def belongs(at: int, inner: int) -> bool:
        if not 0 <= at < len(lines) or not is_free[at] or abs(lines[at].size - lines[inner].size) > 1:
            return False
        line, (upper, lower) = lines[at], (lines[min(at, inner)], lines[max(at, inner)])
        run, space = line.runs[0], gap(upper, lower)
        if sum(rule.start < upper.middle and rule.end > lower.middle for rule in rules.down) > 2:
            return len(line.runs) == 1 or at < inner
        is_later_column = run.left > columns[0][1]
        if len(line.runs) > 1 or cells.is_ruled(upper, lower, rules):
            return False
        if cells.closed_channels(line, columns):  # A heading over several columns.
            return (
                at == start - 1
                and is_later_column
                and space < 1
                and not run.is_long
                and lines[inner].runs[0].left < run.left
            )
        return space < 0 or (space < 0.45 and (is_later_column or (at > inner and run.text[0].islower())))

    while belongs(start - 1, start):
        start -= 1
    while belongs(end, end - 1):
        end += 1
    return start, end
