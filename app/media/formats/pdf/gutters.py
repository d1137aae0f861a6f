"""Judges whether a white channel down the page is the gutter between two columns.


A table has such channels too, and must not be cut at them. Its cells start together, row after row, while the paragraphs of two
columns take no notice of each other. Where the positions leave doubt, the order of drawing decides.
"""

import re
from bisect import bisect_left
from itertools import pairwise
from operator import attrgetter
from statistics import median
from typing import Literal

from app.media.formats.pdf.geometry import BULLET, Line, Rules, Run, gap, is_amount, runs_of

SENTENCE_END = tuple(".!?:。！？：؟।")
# A line that needs nothing beside it: a list's item, a label with its value, or an entry in an index.
_WHOLE_ITEM = re.compile(
    rf"(?:{BULLET.pattern}) +[^\W\d]|[^:]*[^\W\d]: +\S|.*[^\W\d].*(?:, |\. ?\. ?)[\d–-]+$"
)
_POSTCODE = re.compile(
    r"\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b|\b[A-Z]{2},? \d{4,5}\b|^(?:[A-Z]-)?\d{4,5} [A-ZÀ-Þ]"
)


class _Side:
    """The text on one side of a gutter."""

    def __init__(self, rows: dict[int, list[Run]], nearest: int) -> None:
        self.rows = rows  # By the number of the line.
        self.runs = [run for runs in rows.values() for run in runs]
        # A bullet or a clause's number may stand between the gutter and the text.
        beside = {
            at: runs[1]
            if not nearest and len(runs) > 1 and len(runs[0].text) < 6 and runs[1].is_long
            else runs[nearest]
            for at, runs in rows.items()
        }
        long = [run for run in beside.values() if run.is_long]
        width = median(run.right - run.left for run in long) if long else 0
        after_full = {
            at: (upper, lower)
            for (_, upper), (at, lower) in pairwise(beside.items())
            if upper.is_long
            and upper.right - upper.left > 0.8 * width
            and gap(upper, lower) < 1.1
            and lower.left < upper.right
            and upper.left < lower.right
            and abs(upper.size - lower.size) < 1
        }
        flowing = {at for at, pair in after_full.items() if runs_on(*pair)}
        if len(flowing) > 0.4 * len(after_full):
            flowing |= {at for at, (upper, _) in after_full.items() if not upper.text.endswith(SENTENCE_END)}
        self.flowing = flowing  # The lines that carry on the sentence of the line above.
        self.is_wordy = len(long) > 1 and sum(run.is_long for run in self.runs) >= 0.6 * len(self.runs)
        self.is_prose = len(flowing) >= max(2, len(rows) / 5) or len(flowing) > 5
        self.is_numbers = sum(is_amount(run.text) for run in beside.values()) > len(rows) / 2
        self.texts = [" ".join(run.text for run in runs) for runs in rows.values()]

    @property
    def address_end(self) -> int | None:
        """The line with the postcode, if the text is an address."""
        found = [at for at, text in zip(self.rows, self.texts, strict=True) if _POSTCODE.search(text)]
        is_block = 3 <= len(self.rows) == len(self.runs) <= 9
        return found[0] if is_block and len(found) == 1 and found[0] > min(self.rows) else None

    @property
    def counts_lines(self) -> bool:
        """Whether it is the numbers that a draft or a court's paper has beside its lines."""
        numbers = [int(text) for text in self.texts if text.isdecimal() and len(text) < 5]
        return sum(after - before == 1 for before, after in pairwise(numbers)) > max(9, 0.9 * len(self.texts))

    @property
    def has_whole_items(self) -> bool:
        return sum(bool(_WHOLE_ITEM.match(text[:200])) for text in self.texts) >= max(
            2, 0.6 * len(self.texts)
        )

    @property
    def is_drawn_in_rows(self) -> bool:
        rows = [runs for runs in self.rows.values() if len(runs) > 1]
        in_turn = sum(upper[-1].order < lower[0].order for upper, lower in pairwise(rows))
        return len(rows) > max(1, len(self.rows) / 2) and in_turn == len(rows) - 1


def verdict_on(lines: list[Line], x: float, rules: Rules) -> Literal["columns", "table", "neither"]:
    """Judges the text on the two sides of `x`."""
    before = {
        at: runs for at, line in enumerate(lines) if (runs := [run for run in line.runs if run.left < x])
    }
    after = {
        at: runs for at, line in enumerate(lines) if (runs := [run for run in line.runs if run.left >= x])
    }
    if all(BULLET.fullmatch(runs[-1].text) for runs in before.values()):
        return "neither"
    if is_drawn_by_cell(lines, x):
        return "table"
    is_drawn_apart = switches(lines, x) <= 1 + (len(lines) > 3) + len(lines) // 12 and not _are_values(
        lines, x
    )
    ruled = sum(_crossing_rules(upper, lower, x, rules) for upper, lower in pairwise(lines))
    if ruled > 1 and ruled >= len(lines) / (3 if is_drawn_apart else 10):
        return "table"
    left, right = _Side(before, -1), _Side(after, 0)
    rows, strays = _rows_and_strays(left, right, len(lines))
    shared = len(before.keys() & after.keys())  # The lines that have text on both sides.
    is_in_step = rows > 1 and strays <= rows / 2
    fewer = min(len(before), len(after))
    is_loose = left.counts_lines or right.counts_lines or (fewer > 3 and shared < 0.85 * fewer)
    if is_drawn_apart and is_loose and (left.is_prose or right.is_prose):
        return "columns"
    if (left.is_prose or left.is_wordy) and (right.is_prose or right.is_wordy):
        is_all_words = left.is_wordy and right.is_wordy
        has_header = len(lines[0].runs) > 1 and (
            lines[0].is_bold or not any(run.is_long for run in lines[0].runs)
        )
        if is_drawn_apart or not is_in_step:
            is_columns = left.is_wordy or right.is_wordy or is_drawn_apart or strays > 1
        else:
            is_columns = is_all_words and not has_header and not ruled
    elif left.is_prose or right.is_prose:
        other = right if left.is_prose else left
        is_paired = other.is_numbers and shared > 0.8 * len(other.rows)
        if is_paired and not (is_drawn_apart and other.is_drawn_in_rows):
            is_columns = False
        elif is_drawn_apart:
            is_label = len(before) == 1 and min(before) <= min(after)  # Such as a term before its definition.
            is_columns = not (is_in_step and rows > 2) and not is_label
        elif shared > 0.9 * len(lines):  # Such as a list of terms, whose meanings start in lower case.
            is_columns = False
        else:
            is_columns = strays > max(1, 2 * rows) and max(len(left.flowing), len(right.flowing)) > 3 * rows
    else:
        is_columns = ruled < 2 and _are_blocks(left, right, is_drawn_apart)
    return (
        "columns" if is_columns else "table" if is_in_step and rows > 2 and not is_drawn_apart else "neither"
    )


def _are_values(lines: list[Line], x: float) -> bool:
    """Whether most of the lines beyond `x` are drawn straight after the text beside them, as values are after their labels."""
    drawn = sorted((run.order, at, run.left < x) for at, line in enumerate(lines) for run in line.runs)
    values = sum(one[1] == other[1] and one[2] and not other[2] for one, other in pairwise(drawn))
    return 2 * values > sum(line.runs[-1].left >= x for line in lines)


def _are_blocks(left: _Side, right: _Side, is_drawn_apart: bool) -> bool:
    """Whether short lines on two sides belong apart, as an address does from the date beside it."""
    before, after = left.rows.keys(), right.rows.keys()
    shared, fewer = len(before & after), min(len(before), len(after))
    if fewer < 2:
        return False
    # Below an address, the lines that stand side by side are labels with their values.
    end = left.address_end
    is_address = end is not None and min(after) < end and sum(at > end for at in before & after) < 2
    if (is_address and not right.is_numbers) or (left.has_whole_items and right.has_whole_items):
        return True
    for at in list(before)[:2]:  # Two tables side by side, with the same header.
        header = [run.text for run in left.rows[at]]
        is_whole = len(header) > 1 and all(len(runs) <= len(header) for runs in left.rows.values())
        if (
            is_whole
            and not any(map(is_amount, header))
            and header == [run.text for run in right.rows.get(at, ())]
        ):
            return True
    if not is_drawn_apart:
        return False
    if shared < fewer / 2 or right.has_whole_items or (left.is_drawn_in_rows and right.is_drawn_in_rows):
        return True
    # Some programs draw a table column by column, or a form's labels before its values.
    are_labels = sum(text.endswith(":") or len(text.split()) < 4 for text in left.texts) > len(before) / 2
    is_paired = shared >= 0.8 * len(after) and (shared >= 0.8 * len(before) or min(after) == min(before))
    has_cells = any(
        len(side.runs) > 1.3 * len(side.rows) and not side.is_drawn_in_rows for side in (left, right)
    )
    return not (left.is_numbers or right.is_numbers or has_cells or (are_labels and is_paired))


def _rows_and_strays(left: _Side, right: _Side, count: int) -> tuple[int, int]:
    """Cuts the lines wherever no sentence runs on, and counts the pieces that have text on both sides, like a table's rows.

    It also counts the strays: the further paragraphs that begin within such a piece.
    """
    inside = {
        at
        for side in (left, right)
        for upper, lower in pairwise(side.rows)
        if lower in side.flowing
        for at in range(upper + 1, lower + 1)
    }
    rows = strays = 0
    for start, end in pairwise([*(at for at in range(count) if at not in inside), count]):
        starts = [
            sum(at in side.rows and at not in side.flowing for at in range(start, end))
            for side in (left, right)
        ]
        if all(starts):
            rows, strays = rows + 1, strays + sum(starts) - 2
    return rows, strays


def runs_on(upper: Run, lower: Run) -> bool:
    """Whether the sentence in one line seems to go on in the next."""
    first = lower.text[:1]
    is_caseless = first.isalpha() and not first.isupper() and not upper.text.endswith(SENTENCE_END)
    return first.islower() or is_caseless or upper.text.endswith(("-", ","))


def is_ledger(lines: list[Line]) -> bool:
    """Whether the lines are plainly a table of numbers, drawn row by row. Most are, and this is the quickest test."""
    rows = [line.runs for line in lines if len(line.runs) > 2]
    if len(rows) < 0.8 * len(lines) or len({run.text for run in rows[0]}) <= len(rows[0]) / 2:
        return False
    is_in_turn = all(upper[-1].order < lower[0].order for upper, lower in pairwise(rows))
    return is_in_turn and sum(any(is_amount(run.text) for run in runs[:0:-1]) for runs in rows) > 0.8 * len(
        rows
    )


def drawn_rows(lines: list[Line], x: float) -> list[int]:
    """Returns the lines at which the drawing returns to the first side of `x`, if it has always finished all above them."""
    drawn = sorted((run.order, at, run.left < x) for at, line in enumerate(lines) for run in line.runs)
    starts, lowest = [0], drawn[0][1]
    for (_, _, was_first), (_, at, is_first) in pairwise(drawn):
        if is_first and not was_first:
            if at <= lowest:
                return [0]
            starts.append(lowest + 1)
        lowest = max(lowest, at)
    return starts


def is_drawn_by_cell(lines: list[Line], x: float) -> bool:
    """Whether the text is drawn row by row, with all the lines of one cell before the next cell."""
    drawn = sorted(runs_of(lines), key=attrgetter("order"))
    climbs = [
        run.left > last.left
        for last, run in pairwise(drawn)
        if run.middle < last.middle - 0.5 * max(run.size, last.size)
    ]
    return sum(climbs) > 0.8 * len(climbs) and len(drawn_rows(lines, x)) > 2


def switches(lines: list[Line], x: float) -> int:
    """Counts how often the drawing moves from one side of `x` to the other."""
    drawn = sorted((run.order, run.left < x) for line in lines for run in line.runs)
    return sum(one[1] != other[1] for one, other in pairwise(drawn))


def _crossing_rules(upper: Line, lower: Line, x: float, rules: Rules) -> bool:
    first, last = bisect_left(rules.across, (upper.middle,)), bisect_left(rules.across, (lower.middle,))
    return any(
        rule.start < x - 2 * upper.size and rule.end > x + 2 * upper.size for rule in rules.across[first:last]
    )
