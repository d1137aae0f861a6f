"""What a query says about the file that it wants, and which parts fit that. A hint raises what fits, and filters nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple, Protocol

import numpy as np

from index.contract import MODALITIES
from index.keywords import words
from index.ranking.fact_columns import NO_KIND, Column, FactColumns
from index.records.snapshot import View
from index.records.types import FILE_KINDS, FileKind
from index.storage.database import LISTED, listed
from index.vectors import Floats, Ints, Mask

# The kinds that a picture, a recording or a video may be, if it was added without a file name.
_KINDS_OF_MODALITIES: dict[str, tuple[FileKind, ...]] = {
    "image": ("photo", "screenshot", "scan"),
    "audio": ("recording",),
    "video": ("video",),
}
_UNIX_EPOCH = date(1970, 1, 1).toordinal()


class Days(NamedTuple):
    """A range of days, as ordinals. A yearly range stands for the same days of every year."""

    first: int
    last: int
    is_yearly: bool = False


class Hint(Protocol):
    @property
    def text(self) -> str:
        """The query's words that the hint was read from."""

    @property
    def bonus(self) -> float:
        """What a part that fits gains, in units of cosine."""

    def fits(self, facts: FactColumns, view: View) -> Mask:
        """Returns which of the view's parts fit."""


@dataclass(frozen=True)
class DateHint:
    text: str
    ranges: Sequence[Days]  # Alternatives.

    @property
    def bonus(self) -> float:
        """The shorter the range, the less likely it is that a file fits by chance."""
        days = max((each.last - each.first + 1) * (10 if each.is_yearly else 1) for each in self.ranges)
        return float(np.interp(np.log(max(days, 1)), np.log([1, 30, 365]), [0.11, 0.07, 0.05]))

    def fits(self, facts: FactColumns, view: View) -> Mask:
        first, last = (facts.of(name, view.parts.items) for name in ("first_day", "last_day"))
        mask = np.zeros(len(first), bool)
        for days in self.ranges:
            if days.is_yearly:
                mask |= _in_every_year(first, days) & (last - first <= 31)
            else:
                # A file that is dated only by its month or year fits a range that is about as long, but not one day of it.
                is_precise = last - first <= max(2 * (days.last - days.first), 0) + 3
                mask |= (first <= days.last) & (last >= max(days.first, 1)) & is_precise
        return mask


def _in_every_year(days: Column, wanted: Days) -> Mask:
    if not (dated := days[days > 0]).size:
        return days > 0
    # The answer is worked out once for each day in the span of the dates, which has far fewer days than there are parts.
    earliest = int(dated.min()) - 1
    span = (np.arange(earliest, int(dated.max()) + 1) - _UNIX_EPOCH).astype("datetime64[D]")
    months = span.astype("datetime64[M]")
    month_and_day = (months.astype(int) % 12 + 1) * 100 + (span - months).astype(int) + 1
    start, end = (100 * day.month + day.day for day in map(date.fromordinal, wanted[:2]))
    after, before = month_and_day >= start, month_and_day <= end
    table = after & before if start <= end else after | before
    table[0] = False
    return np.asarray(table.take(days - earliest, mode="clip"), bool)


@dataclass(frozen=True)
class KindHint:
    text: str
    kinds: Sequence[FileKind]
    suffixes: Sequence[str]

    @property
    def bonus(self) -> float:
        """A photo or a video needs more, since it lacks the bonus for words that a text on the same subject gets."""
        return 0.13 if {"photo", "video"} & set(self.kinds) else 0.07

    def fits(self, facts: FactColumns, view: View) -> Mask:
        parts, own = view.parts, facts.kinds(view.parts.items)
        # The last entry is for NO_KIND.
        mask: Mask = np.array([kind in self.kinds for kind in FILE_KINDS] + [False])[own]
        for modality, kinds in _KINDS_OF_MODALITIES.items():
            if not set(kinds).isdisjoint(self.kinds):
                mask |= (own == NO_KIND) & (parts.modalities == MODALITIES.index(modality))
        # A file's name is among the keywords of all its parts.
        for term in view.scorer.terms(view, [words.phrase(each) for each in self.suffixes]):
            rows = parts.rows_of_parts(term.keys)
            mask[rows[rows >= 0]] = True
        return mask


@dataclass(frozen=True)
class NameHint:
    text: str
    fact: Literal["people", "place"]
    numbers: Sequence[int]  # The values of that fact that have the name.
    bonus: float

    def fits(self, facts: FactColumns, view: View) -> Mask:
        wanted = np.zeros(max(self.numbers) + 2, bool)
        wanted[list(self.numbers)] = True
        return np.asarray(wanted.take(facts.of(self.fact, view.parts.items), mode="clip"), bool)


@dataclass(frozen=True)
class Hints:
    topic: str  # The query without the words of its hints, its order and its page.
    about_file: Sequence[Hint] = ()
    order: Literal["first", "latest"] | None = None
    page: int | None = None  # Counted from 1, or -1 for the last page.
    avoided: str = ""  # What the query says that it does not want.
    avoided_vector: Floats | None = None


def rows_on_page(view: View, items: Ints, page: int) -> Ints:
    """Returns the rows of these items' parts that lie on that page or slide."""
    sql = f"""WITH pages AS (
            SELECT key, item, coalesce(json_extract(span, '$.page'), json_extract(span, '$.slide')) AS page
            FROM parts INDEXED BY parts_by_item WHERE item IN {LISTED} AND collection = ?2)
        SELECT key FROM pages WHERE CASE WHEN ?3 > 0 THEN page = ?3 ELSE (item, page) IN (SELECT item, max(page) FROM pages GROUP BY item) END"""
    keys = [key for (key,) in view.db.execute(sql, (listed(items), view.collection.key, page))]
    return view.parts.rows_of_parts(np.array(keys, np.int64))
