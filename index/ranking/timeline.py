"""Puts the files of several collections in order of date, and counts them by month."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from index.filters import facets
from index.filters.conditions import Filter
from index.ranking.fact_columns import FactColumns
from index.recent import Recent
from index.records import file_list
from index.records.file_list import ListedFile
from index.records.item_columns import Column
from index.records.snapshot import View
from index.vectors import Ints, Mask, distinct

_SECONDS_A_DAY = 86_400
_DAY_BEFORE_THE_FIRST = np.datetime64(date.min) - 1  # The day whose ordinal is 0.
_LONGEST_MONTH = 31
_KEPT_TIMELINES = 8


@dataclass(frozen=True)
class Timeline:
    """Files, newest first. Those with no date come last, in the reverse of the order in which they were added."""

    keys: Ints
    views: (
        Ints  # For each file, the position of its collection among the views that the timeline was made from.
    )
    rows: dict[int, int]  # Each table's number of rows, by the key of its first row.
    # Each run of files with its length: a month such as "2024-07", a year for files dated only by year, or None.
    periods: list[tuple[str | None, int]]
    tables: list[tuple[Ints, Ints]]  # For each view, its `file_list.first_rows`.
    version: str  # Changes whenever the files or their order do.

    def page(self, offset: int, limit: int) -> list[tuple[int, ListedFile]]:
        """Returns these files, each with the position of its view."""
        pairs = zip(
            *(each[offset : offset + limit].tolist() for each in (self.views, self.keys)), strict=True
        )
        return [(view, ListedFile(key, self.rows.get(key))) for view, key in pairs]

    def counts(self, views: Sequence[View], field: str) -> Iterator[facets.Counts]:
        """Yields, for each view, how many files have each value. A table counts once for each value that any of its rows has."""
        for place, (view, (rows, firsts)) in enumerate(zip(views, self.tables, strict=True)):
            column = facets.values_of(view, field, np.concatenate([self.keys[self.views == place], rows]))
            if len(rows) and len(column.items):
                at = rows.searchsorted(column.items).clip(max=len(rows) - 1)
                files = np.where(rows[at] == column.items, firsts[at], column.items)
                files, codes = np.divmod(
                    distinct(files * len(column.values) + column.codes), len(column.values)
                )
                column = Column(files, codes.astype(np.int32), column.values)
            yield facets.counted(field, column)


class Timelines:
    """Remembers the last few timelines, because scrolling asks for many pages of the same one."""

    def __init__(self) -> None:
        self._recent = Recent[Timeline](_KEPT_TIMELINES)

    def of(self, views: Sequence[View], facts: FactColumns, condition: Filter | None) -> Timeline:
        """All the views must be of one snapshot."""
        if not views:
            return Timeline(np.zeros(0, np.int64), np.zeros(0, np.int64), {}, [], [], "0")
        facts.refresh(db := views[0].db)
        sql = "SELECT (SELECT max(stamp) FROM facts), (SELECT max(stamp) FROM changed_items)"
        versions = tuple((view.collection.generation, view.collection.version) for view in views)
        name = versions, tuple(db.execute(sql).fetchone()), views[0].limited(condition)
        return self._recent.made(name, lambda: _timeline(views, facts, condition))


def _timeline(views: Sequence[View], facts: FactColumns, condition: Filter | None) -> Timeline:
    found, tables, rows = [], [], dict[int, int]()
    for view in views:
        items = view.matching_items(condition)
        items = items[facts.of("is_companion", items) == 0]
        tables.append(file_list.first_rows(view, items))
        files, counts = file_list.whole_files(items, *tables[-1])
        found.append(files)
        rows |= counts
    keys, owners = np.concatenate(found), np.arange(len(views)).repeat([len(each) for each in found])
    days = facts.of("first_day", keys).astype(np.int64)
    is_year = facts.of("last_day", keys) - days >= _LONGEST_MONTH
    # A file that is dated only by its year goes after that year's January.
    moments = 2 * (days * _SECONDS_A_DAY + facts.of("second", keys)) - is_year
    order = np.lexsort((keys, moments))[::-1]
    version = f"{zlib.crc32(keys[order].tobytes()):08x}{zlib.crc32(days[order].tobytes()):08x}"
    return Timeline(keys[order], owners[order], rows, _periods(days[order], is_year[order]), tables, version)


def _periods(days: Ints, is_year: Mask) -> list[tuple[str | None, int]]:
    months = (_DAY_BEFORE_THE_FIRST + days).astype("datetime64[M]")
    codes = 2 * months.astype(np.int64) + is_year
    starts = np.flatnonzero(np.diff(codes, prepend=codes[:1] - 1))
    return [
        (str(months[start])[: 4 if is_year[start] else 7] if days[start] else None, count)
        for start, count in zip(starts.tolist(), np.diff(starts, append=len(days)).tolist(), strict=True)
    ]
