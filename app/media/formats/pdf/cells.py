"""Finds a table's columns, and sorts each line's runs into them."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter

from app.media.formats.pdf.geometry import WIDE_GAP, Line, Rules, Run, is_amount, runs_of

Extent = tuple[float, float]  # A left and a right.
Cells = dict[int, list[Run]]  # One line's runs, by the number of their column.

YEAR = re.compile(r"(?:19|20)\d\d")
DATE = re.compile(
    r"\d{1,4}[-./]\d\d?[-./]\d{1,4}|\d\d?[-./]\d\d|\d\d?\.?[- ][^\W\d]{3,9}\.?(?:[- ]\d{2,4})?|[^\W\d]{3} \d\d?"
)


def is_value(text: str) -> bool:
    return is_amount(text) or bool(DATE.fullmatch(text))


def has_values(line: Line) -> bool:
    """Whether a line has numbers or dates. Years do not count, as they often head columns."""
    return any(is_value(run.text) and not YEAR.fullmatch(run.text) for run in line.runs)


def names_values(line: Line, below: Line) -> bool:
    """Whether a line has words above the values of another, as a header does."""
    return any(
        is_value(value.text)
        and run.left < value.right + run.size
        and value.left < run.right + run.size
        and any(map(str.isalnum, run.text))
        and run.text.lower() not in ("n/a", "na", "nil", "none")
        for value in below.runs[1:]
        for run in line.runs[1:]
    )


def is_ruled(upper: Line, lower: Line, rules: Rules) -> bool:
    """Whether a ruled line runs between two lines. A line that only underlines some words does not count."""
    first, last = bisect_left(rules.across, (upper.middle,)), bisect_left(rules.across, (lower.middle,))
    return any(
        rule.start < run.left + 1
        and rule.end > run.right - 1
        and not any(
            abs(rule.start - each.left) < 1.5 and abs(rule.end - each.right) < 4 for each in upper.runs
        )
        for rule in rules.across[first:last]
        for run in lower.runs
    )


def columns_under(run: Run, columns: Sequence[Extent]) -> range:
    """Returns the numbers of the columns that a run overlaps. An empty range starts where a new column would go."""
    slack = min(1, (run.right - run.left) / 4)  # Cells with no padding touch.
    first = bisect_right(columns, run.left + slack, key=itemgetter(1))
    return range(first, max(first, bisect_left(columns, (run.right - slack,))))


def closed_channels(line: Line, columns: list[Extent]) -> int:
    return sum(max(0, len(columns_under(run, columns)) - 1) for run in line.runs)


def widen(columns: list[Extent], line: Line, *, may_add: bool = False) -> None:
    """Widens each column by the line's runs that overlap it alone. With `may_add`, a run that overlaps none is a new column."""
    for run in line.runs:
        under = columns_under(run, columns)
        if may_add and not under:
            columns.insert(under.start, (run.left, run.right))
        elif len(under) == 1:
            left, right = columns[under.start]
            columns[under.start] = min(left, run.left), max(right, run.right)


def rough_columns(lines: list[Line]) -> list[Extent]:
    """The fullest lines come first, so that a cell which spans columns does not join them."""
    columns: list[Extent] = []
    for line in sorted(lines, key=lambda line: (line.wide_gaps, len(line.runs)))[::-1]:
        widen(columns, line, may_add=True)
    return columns


def with_close_cells_cut(lines: list[Line], columns: list[Extent]) -> list[Line]:
    """Cuts the runs that are two cells with hardly a gap: where their words start or end as the columns do."""
    crossing: dict[int, list[Run]] = {}
    for run in runs_of(lines):
        for at in columns_under(run, columns)[:-1]:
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
            ends_column = abs(run.right - columns[at + 1][1]) < 1 and (
                abs(before[1] - left) < 1 or (after[1] == run.right and is_amount(after[2].strip()))
            )
            if is_shared or ends_column or (abs(after[0] - right) < 0.5 and before[1] < left + run.size):
                cuts.setdefault(run, []).append((before[1] + after[0]) / 2)
                starts[round(after[0])] *= is_shared
    if not cuts:
        return lines
    return [
        Line(
            [
                piece
                for run in line.runs
                for piece in run.cut(*cuts.get(run, ())[: len(columns_under(run, columns)) - 1])
            ]
        )
        for line in lines
    ]


def columns_of(lines: list[Line], rules: Rules) -> list[Extent]:
    """Returns the columns, without the channels that only a few lines leave open by chance."""
    columns = rough_columns(lines)
    # For each channel: the rows that write across it, that have cells on both sides, and that leave a wide gap there.
    crossed, opened, wide = ([0] * len(columns) for _ in range(3))
    for line in lines:
        unders = [columns_under(run, columns) for run in line.runs]
        for run, under in zip(line.runs, unders, strict=True):
            # A subheading starts in the first column, and may cross any channel. Prose counts most if it fills both columns.
            for at in under[:-1] if len(line.runs) > 1 or under.start else ():
                crossed[at] += 3 if run.is_long and run.right > columns[at + 1][1] - run.size else 1
        for (one, before), (other, after) in pairwise(zip(line.runs, unders, strict=True)):
            opened[before.stop - 1] += before.stop == after.start
            for at in range(max(0, before.stop - 1), after.start):
                wide[at] += other.left - one.right > WIDE_GAP * one.size
    for at in reversed(range(len(columns) - 1)):
        is_walled = any(columns[at][1] - 1 <= rule.at <= columns[at + 1][0] + 1 for rule in rules.down)
        if not is_walled and (crossed[at] > 3 * opened[at] or (not wide[at] and opened[at] < 3)):
            columns[at : at + 2] = [(columns[at][0], columns[at + 1][1])]
    return columns


def cells_of(line: Line, columns: list[Extent]) -> Cells:
    cells: Cells = {}
    for run in line.runs:
        if under := columns_under(run, columns):
            at = under[-1] if len(under) > 1 and is_amount(run.text) else under[0]
        else:
            near = range(max(0, under.start - 1), min(len(columns), under.start + 1))
            at = min(near, key=lambda at: max(columns[at][0] - run.right, run.left - columns[at][1]))
        cells.setdefault(at, []).append(run)
    return cells


def text_in(runs: list[Run]) -> str:
    return runs[0].text if len(runs) == 1 else " ".join(run.text for run in runs)


def value_columns(grid: list[Cells]) -> frozenset[int]:
    votes: dict[int, int] = {}
    for cells in grid:
        for at, runs in cells.items():
            text = text_in(runs)
            votes[at] = votes.get(at, 0) + (1 if is_value(text) else -1 if len(text) > 1 else 0)
    return frozenset(at for at, vote in votes.items() if vote > 0)


def with_strays_merged(columns: list[Extent], lines: list[Line], count: int, rules: Rules) -> list[Extent]:
    """Joins two columns that are one, as when a heading stands at the left of its cell and the numbers at the right."""
    middle = lines[len(lines) // 2].middle
    walls = [rule.at for rule in rules.down if rule.start < middle < rule.end]
    used: list[set[int]] = [set() for _ in columns]
    for number, line in enumerate(lines):
        for run in line.runs:
            under = columns_under(run, columns)
            for at in under if number < count else under[:1]:
                used[at].add(number)
    columns = list(columns)

    def may_join(at: int) -> bool:
        if not 0 <= at < len(columns) - 1 or any(
            columns[at][1] - 1 <= wall <= columns[at + 1][0] + 1 for wall in walls
        ):
            return False
        return not used[at] & used[at + 1]

    def is_heading_only(at: int) -> bool:
        return max(used[at], default=0) < count

    at = 0
    while count and at < len(columns):
        sides = [
            side
            for side in (at - 1, at + 1)
            if may_join(min(at, side)) and min(used[side], default=count) < count
        ]
        if min(used[at], default=count) < count or not sides or (at == 0 and not is_heading_only(1)):
            at += 1
            continue
        # Text starts at the left of its cell, so its heading lies further right. For numbers it is the other way round.
        texts = [
            run.text for number in used[at] for run in lines[number].runs if at in columns_under(run, columns)
        ]
        is_numbers = sum(map(is_amount, texts)) > len(texts) / 2
        side = max(sides, key=lambda side: (is_heading_only(side), (side < at) == is_numbers))
        at = min(at, side)
        columns[at : at + 2] = [(columns[at][0], columns[at + 1][1])]
        used[at : at + 2] = [used[at] | used[at + 1]]
    return columns
