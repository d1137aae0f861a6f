"""Puts a page's lines in the order of reading, by finding the gutters between its columns."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from app.media.formats.pdf.geometry import Line, Rules, gap, is_amount, lines_of, runs_of
from app.media.formats.pdf.gutters import (
    SENTENCE_END,
    drawn_rows,
    is_drawn_by_cell,
    is_ledger,
    runs_on,
    switches,
    verdict_on,
)

_MOST_GUTTERS, _DEEPEST = 10, 12
_TALLEST_ROW = 7  # In lines. Two taller cells side by side are read as columns.
_WIDE_BREAK = 2.2  # As a multiple of the type size. So much white space across the page may end its columns.


class _Split(NamedTuple):
    start: int
    end: int
    x: float


def regions(lines: list[Line], rules: Rules) -> list[list[Line]]:
    """Returns the lines as regions of a single column each, in the order of reading."""
    found = list(_regions(lines, rules, 0))
    # A quotation that is set into the gutter cuts both columns in two. A sentence that was drawn in one go is kept together.
    ordered: list[list[Line]] = []
    starts = sorted(run.order for run in runs_of(lines))
    waiting = dict(enumerate(found))
    by_start = {region[0].runs[0].order: at for at, region in waiting.items()}
    for at in range(len(found)):
        while region := waiting.pop(at, None):
            ordered.append(region)
            last = region[-1].runs[-1]
            following = bisect_left(starts, last.order + 1)
            at = by_start.get(starts[following], -1) if following < len(starts) else -1
            if at not in waiting or not last.is_long or not runs_on(last, first := waiting[at][0].runs[0]):
                break
            if (
                not 0 < first.baseline - last.baseline < 2 * last.size
                or abs(first.size - last.size) > 0.5
                or last.text.endswith(SENTENCE_END)
            ):
                break
    return ordered


def _regions(lines: list[Line], rules: Rules, depth: int) -> Iterator[list[Line]]:
    done = 0
    for start, end, x in _splits(lines, rules) if depth < _DEEPEST else ():
        runs = runs_of(lines[start:end])
        first, second = (
            lines_of(run for run in runs if run.left < x),
            lines_of(run for run in runs if run.left >= x),
        )
        body = _without_notes(first, second)
        for part in (lines[done:start], first[:body], second, first[body:]):
            yield from _regions(part, rules, depth + 1)
        done = end
    if lines[done:]:
        yield from _regions(lines[done:], rules, depth + 1) if done else [lines]


def _without_notes(first: list[Line], second: list[Line]) -> int:
    """Returns how many of a column's lines stand above its footnotes, or above the heading of what follows both columns."""
    size = median(line.size for line in second[:5])
    beside = [line.runs[0].order for line in first if line.middle < second[-1].middle]
    is_drawn_apart = max(beside, default=0) < second[0].runs[0].order
    for at in range(len(first) - 1, 1, -1):
        line = first[at]
        is_drawn_later = is_drawn_apart and line.runs[0].order > second[-1].runs[0].order
        is_below = line.middle > second[-1].middle + line.size
        is_heading = is_below and (line.size > 1.1 * size or line.is_bold or is_drawn_later)
        if line.size > 0.92 * size and not is_heading:
            return at + 1 if at + 1 < len(first) and gap(line, first[at + 1]) > 0.5 else len(first)
    return len(first)


def _splits(lines: list[Line], rules: Rules) -> list[_Split]:
    """Returns the stretches of lines that stand in columns, from the top. The tallest stretches win."""
    if len(lines) < 2:
        return []
    chosen: list[_Split] = []
    candidates = [split for x in _gutters(lines) for split in _clear_stretches(lines, x)]
    tried, tables = set(), list[_Split]()
    for split in sorted(candidates, key=lambda split: (split.start - split.end, split.x)):
        start, end, x = split
        if any(start < other.end and other.start < end for other in chosen):
            continue
        # A few of a table's rows may look like columns by themselves.
        if any(
            2 * (min(end, other.end) - max(start, other.start)) > end - start < other.end - other.start - 2
            for other in tables
        ):
            continue
        key = start, end, sum(run.left < x for line in lines[start:end] for run in line.runs)
        if key in tried:
            continue
        tried.add(key)
        if is_ledger(lines[start:end]):
            tables.append(split)
            continue
        for part in _parts(lines, split):
            verdict = verdict_on(lines[part.start : part.end], x, rules)
            if verdict != "neither":
                (chosen if verdict == "columns" else tables).append(part)
    return sorted(chosen)


def _gutters(lines: list[Line]) -> list[float]:
    """Returns the places just before the edges at which the most text starts."""
    runs, weights = runs_of(lines), Counter[int]()
    first_end = min(run.right for run in runs)
    for run in runs:
        if run.left > first_end and not is_amount(run.text):
            weights[round((run.left - 0.55 * run.size) / 2)] += len(run.text) + 10
    return [2.0 * x for x, _ in weights.most_common(_MOST_GUTTERS)]


def _clear_stretches(lines: list[Line], x: float) -> Iterator[_Split]:
    """Yields the stretches of lines that have text on both sides of `x`, and none across it."""
    crossing = [at for at, line in enumerate(lines) for run in line.runs if run.left < x < run.right]
    for before, end in pairwise([-1, *crossing, len(lines)]):
        if end - before > 2 and _has_both_sides(lines[before + 1 : end], x):
            yield _Split(before + 1, end, x)


def _has_both_sides(lines: list[Line], x: float) -> bool:
    return any(line.runs[0].left < x for line in lines) and any(line.runs[-1].left >= x for line in lines)


def _parts(all_lines: list[Line], split: _Split) -> Iterator[_Split]:
    """Cuts a stretch where its columns may end."""
    lines, x = all_lines[split.start : split.end], split.x
    cuts = _cuts_as_drawn(lines, x)
    if not cuts - {0, len(lines)} and switches(lines, x) > 1 and not is_drawn_by_cell(lines, x):
        cuts = _cuts_as_placed(lines, x)
    for first, end in pairwise(sorted(cuts | {0, len(lines)})):
        # A line that stands above the start of the first column, such as a date, is read before it.
        top = next((at for at in range(first, end) if lines[at].runs[0].left < x), end)
        is_early = first < top < end and lines[top - 1].runs[0].order < lines[top].runs[0].order
        start = top if is_early and gap(lines[top - 1], lines[top]) > 0.8 else first
        if end - start > 1 and _has_both_sides(lines[start:end], x):
            yield _Split(split.start + start, split.start + end, x)


def _cuts_as_drawn(lines: list[Line], x: float) -> set[int]:
    """Returns the bounds of the parts that are drawn as two whole columns, and are too tall to be a table's rows."""
    cuts = set()
    for start, end in pairwise([*drawn_rows(lines, x), len(lines)]):
        sides = [(line.runs, sum(run.left < x for run in line.runs)) for line in lines[start:end]]
        before = [runs[count - 1] for runs, count in sides if count]
        after = [runs[count] for runs, count in sides if count < len(runs)]
        height = min(len(before), len(after))
        is_columns = height > _TALLEST_ROW
        # Short columns may stand directly above or below a table.
        if 2 < height <= _TALLEST_ROW and (start == 0 or end == len(lines)):
            widths = [median(run.right - run.left for run in side) for side in (before, after)]
            is_columns = (
                min(widths) > 0.8 * max(widths) and sum(run.is_long for run in before + after) > height
            )
        if is_columns:
            cuts |= {start, end}
    return cuts


def _cuts_as_placed(lines: list[Line], x: float) -> set[int]:
    """Returns the lines that follow a wide break, or where a table across both columns meets their prose."""
    is_row = [
        len(line.runs) > 2
        and _has_both_sides([line], x)
        and sum(run.is_long for run in line.runs) < 2
        and not (line.runs[0].is_long and line.runs[1].left >= x)
        and not (line.runs[-1].is_long and line.runs[-2].left < x)
        for line in lines
    ]

    def is_edge(rows: slice, others: slice) -> bool:
        is_prose = not any(is_row[others]) and any(run.is_long for run in runs_of(lines[others]))
        return is_row[rows] == [True, True] and is_prose

    spaces = dict(enumerate((gap(*pair) for pair in pairwise(lines)), 1))
    breaks = {at for at, space in spaces.items() if space > _WIDE_BREAK}
    starts = {at for at in spaces if is_edge(slice(at, at + 2), slice(max(0, at - 4), at))}
    ends = {at for at in spaces if is_edge(slice(max(0, at - 2), at), slice(at, at + 4))}
    # Many wide breaks are those between a table's rows.
    breaks = breaks if len(breaks) <= max(1, len(spaces) / 8) else set()
    return breaks | {at for at in starts | ends if spaces[at] > 0.3}
