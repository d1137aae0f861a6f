"""Keeps a value of every item in memory, such as its name or its folder, so that a listing or a facet need not read every item.

After a write, only the items that are new or have changed are read again.
"""

import sys
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.recent import Recent
from index.storage.database import LISTED, Connection, integers, listed, scalar
from index.vectors import Ints, Mask, distinct

if TYPE_CHECKING:
    from index.records.snapshot import View

FEW_ITEMS = 2000  # For this few items, looking each up is quicker than reading a whole column.
_CACHED_BYTES = 64 << 20
_BYTES_BESIDE_ARRAYS = 1000
_SIZED_VALUES = 100  # A column's size is estimated from about this many of its values.


@dataclass(frozen=True)
class Column:
    """Pairs of an item and a value, in no order. An item may have any number of values."""

    items: Ints
    codes: NDArray[np.int32]  # Positions in `values`.
    values: NDArray[Any]  # Python objects. A value may occur several times, or be of no item.

    @staticmethod
    def of(pairs: Iterable[tuple[int, Hashable]]) -> "Column":
        items, codes, numbers = [], [], dict[Hashable, int]()
        for item, value in pairs:
            items.append(item)
            codes.append(numbers.setdefault(value, len(numbers)))
        return Column(np.array(items, np.int64), np.array(codes, np.int32), np.fromiter(numbers, object))

    def among(self, items: Ints, *, invert: bool = False) -> "Column":
        return self._kept(np.isin(self.items, items, invert=invert))

    def joined(self, other: "Column") -> "Column":
        return Column(
            np.concatenate([self.items, other.items]),
            np.concatenate([self.codes, other.codes + len(self.values)]),
            np.concatenate([self.values, other.values]),
        )

    def counts(self) -> Iterable[tuple[Any, int]]:
        """Yields the values that items have, each with the number of those items."""
        counts = np.bincount(self.codes)
        used = np.flatnonzero(counts)
        return zip(self.values[used].tolist(), counts[used].tolist(), strict=True)

    def where(self, test: Callable[[Any], bool]) -> "Column":
        """Returns the pairs whose values pass the test."""
        passes, used = np.zeros(len(self.values), bool), np.flatnonzero(np.bincount(self.codes))
        passes[used] = np.fromiter(map(test, self.values[used].tolist()), bool, len(used))
        return self._kept(passes[self.codes])

    def _kept(self, is_kept: Mask) -> "Column":
        return Column(self.items[is_kept], self.codes[is_kept], self.values)

    def at(self, items: Ints) -> list[Any]:
        """Returns the value of each of these items, in a column that has exactly one for each."""
        order = self.items.argsort(kind="stable")
        return list(self.values[self.codes[order[self.items[order].searchsorted(items)]]].tolist())


# Reads the column of a collection's items with the given keys, or with None, of all its items.
Reader = Callable[[Connection, int, Ints | None], Column]


def select(db: Connection, collection: int, keys: Ints | None, columns: str) -> Iterable[Any]:
    """Returns the rows of the table `items` that a `Reader` is asked for."""
    if keys is None:
        return db.execute(f"SELECT {columns} FROM items WHERE collection = ?", (collection,))
    sql = f"SELECT {columns} FROM items WHERE key IN {LISTED} AND +collection = ?"
    return db.execute(sql, (listed(keys), collection))


def mark_changed(db: Connection, item: int) -> None:
    """For a change outside the item's own row. A trigger logs the changes of that row."""
    db.execute("INSERT INTO changed_items (item) VALUES (?)", (item,))


class _Moment(NamedTuple):
    """Identifies a snapshot. None of these numbers ever falls."""

    version: int  # The collection's.
    stamp: int  # Of the latest change to a stored item.
    newest: int  # The highest key that an item has had.


class _Known(NamedTuple):
    column: Column  # It may also have items that have been deleted since.
    moment: _Moment
    updated: int = 0  # The items that have been read into it since it was read whole.


class ItemColumns:
    """Use it only with committed snapshots, because a transaction that is rolled back gives its numbers out again."""

    def __init__(self) -> None:
        self._known = Recent[_Known](_CACHED_BYTES, _size)

    def get(self, view: "View", name: Hashable, read: Reader, keys: Ints) -> Column:
        db, collection = view.db, view.collection
        sql = "SELECT max(stamp), (SELECT seq FROM sqlite_sequence WHERE name = 'items') FROM changed_items"
        now = _Moment(collection.version, *(number or 0 for number in db.execute(sql).fetchone()))
        known = self._known.get(name := (collection.generation, name))
        if known and known.moment == now:
            return known.column
        if known and any(mine < its for mine, its in zip(now, known.moment, strict=True)):
            return read(db, collection.key, keys)
        if known and (stale := _stale(view, known, now)) is not None:
            column = known.column
            if len(stale):
                column = column.among(stale, invert=True).joined(read(db, collection.key, stale))
            return self._known.put(name, _Known(column, now, known.updated + len(stale))).column
        if len(keys) <= FEW_ITEMS:
            return read(db, collection.key, keys)
        return self._known.put(name, _Known(read(db, collection.key, None), now)).column


def column(view: "View", name: Hashable, read: Reader, keys: Ints) -> Column:
    """Returns the column of these items. `name` stands for `read` in the cache."""
    if view.columns is None:
        return read(view.db, view.collection.key, keys)
    return view.columns.get(view, name, read, keys).among(keys)


def _stale(view: "View", known: _Known, now: _Moment) -> Ints | None:
    """Returns the items that have been added or changed, or None if the column had better be read whole."""
    sql = "SELECT group_concat(item) FROM changed_items WHERE stamp > ?"
    changed = integers(scalar(view.db, sql, known.moment.stamp))
    if len(changed) < now.stamp - known.moment.stamp:  # The log no longer reaches back that far.
        return None
    items = view.parts.items
    stale = distinct(changed, items[items > known.moment.newest])
    return stale if known.updated + len(stale) <= max(FEW_ITEMS, len(items) // 4) else None


def _size(known: _Known) -> int:
    column = known.column
    some = column.values[:: len(column.values) // _SIZED_VALUES + 1].tolist()
    # A tuple's members take room of their own.
    sizes = sum(map(sys.getsizeof, (*some, *(each for own in some if type(own) is tuple for each in own))))
    arrays = column.items.nbytes + column.codes.nbytes + column.values.nbytes
    return _BYTES_BESIDE_ARRAYS + arrays + sizes * len(column.values) // max(1, len(some))
