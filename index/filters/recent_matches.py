"""Caches which items the latest filters matched, so that paging through a listing evaluates its filter in full only once.

The first page must count every match, for its `total`. A later page tests only the items that have been added since.
"""

import threading
from typing import NamedTuple

import numpy as np

from index.filters import conditions
from index.filters.conditions import Filter
from index.filters.field_orders import metadata_version
from index.records.types import Collection
from index.storage.database import Connection
from index.vectors import Ints

_FILTERS_KEPT = 4
_MOST_CONDITIONS = 64  # A larger filter is a list of values, which would take much memory to keep.
_LOOKUP_COST = 6  # Testing one item costs about as much as listing this many matches.


class _Matches(NamedTuple):
    version: int  # The collection's version, which changes whenever an item is added or removed.
    metadata_version: int
    newest: int  # The key of the newest item that was tested. Keys are never used twice.
    keys: Ints


class RecentMatches:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[tuple[str, Filter], _Matches] = {}  # By generation and filter, the latest last.

    def of(self, db: Connection, collection: Collection, items: Ints, condition: Filter) -> Ints:
        """Returns the ascending keys of the matching items. `items` has each of the collection's item keys at least once."""
        edits, name = metadata_version(db, collection), (collection.generation, condition)
        known = self._known.get(name)
        if not known or known.metadata_version != edits or known.version > collection.version:
            known = _Matches(-1, edits, 0, items[:0])
        if known.version != collection.version:
            known = _brought_up_to_date(known, db, collection, items, condition)
        if conditions.count(condition) <= _MOST_CONDITIONS:
            with self._lock:
                others = [entry for entry in self._known.items() if entry[0] != name]
                self._known = dict([*others, (name, known)][-_FILTERS_KEPT:])
        return known.keys


def _brought_up_to_date(
    known: _Matches, db: Connection, collection: Collection, items: Ints, condition: Filter
) -> _Matches:
    newest = max(known.newest, int(items.max(initial=0)))
    is_stored = np.zeros(newest + 1, bool)
    is_stored[items] = True
    new = known.newest + 1 + np.flatnonzero(is_stored[known.newest + 1 :])
    are_few = _LOOKUP_COST * len(new) < len(known.keys)
    found = new[conditions.matches(db, collection.key, condition, new, are_few=are_few)]
    keys = np.concatenate([known.keys[is_stored[known.keys]], found])
    return _Matches(collection.version, known.metadata_version, newest, keys)
