"""Keeps the items of often filtered fields in the order of their values, so that a range's matches are a slice of an array.

SQLite still decides what matches: it finds the range's first and last row. So this serves any bounds, and not only a filter
that has been seen before.
"""

import threading
from dataclasses import dataclass

import numpy as np

from index.filters import conditions
from index.filters.conditions import Condition, Filter
from index.filters.metadata import path_key
from index.records.types import Collection
from index.storage.database import Connection, integers, scalar
from index.vectors import Ints, Mask

_MOST_FIELDS = 32
_MOST_ROWS = 4_000_000  # In all fields together, at 8 bytes each.
_MOST_NEW_ITEMS = 500  # Items that were added after a field was read are tested one by one.
_COST_OF_A_SEARCH = 1000  # What a filter costs apart from its matches, in listed matches.
_COLUMNS = ("kind", "value", "in_array", "item")  # The order of the table `fields`, within a field.


@dataclass
class _Field:
    metadata_version: int
    spent: int = 0  # The matches that SQLite has listed, for want of `order`.
    order: "_Order | None" = None


@dataclass(frozen=True)
class _Order:
    version: (
        int  # The collection's version when it was read. An earlier snapshot may have items that it lacks.
    )
    newest: int  # The highest key of any item then. Keys are never used twice.
    items: Ints  # An item appears once for each of its values.


def metadata_version(db: Connection, collection: Collection) -> int:
    """Returns a number that changes whenever the metadata of a stored item does."""
    return int(scalar(db, "SELECT version FROM metadata_versions WHERE collection = ?", collection.key) or 0)


class FieldOrders:
    """Use it only with committed snapshots, because a transaction that is rolled back gives its versions out again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fields: dict[tuple[str, str], _Field] = {}  # By generation and path, the latest last.

    def is_quick(self, db: Connection, collection: Collection, condition: Filter) -> bool:
        """Whether all the filter's matches can be found without SQLite listing many of them."""
        version = metadata_version(db, collection)

        def is_ordered(path: str) -> bool:
            field = self._fields.get((collection.generation, path))
            return bool(field and field.order and field.metadata_version == version)

        leaves = conditions.leaves(condition)
        return all(each.is_rare or (each.is_range and is_ordered(each.path)) for each in leaves)

    def matches(self, db: Connection, collection: Collection, condition: Filter, items: Ints) -> Mask:
        """As `conditions.matches`."""
        version = metadata_version(db, collection)

        def holders(leaf: Condition) -> Ints:
            if leaf.is_rare or not leaf.is_range:
                return conditions.satisfying(db, collection.key, leaf)
            field = self._field(collection, leaf.path, version)
            if (order := field.order) and order.version <= collection.version:
                new = items[:0] if order.version == collection.version else items[items > order.newest]
                if len(new) <= _MOST_NEW_ITEMS:
                    old = _slice(db, collection, leaf, order)
                    return (
                        np.append(old, conditions.satisfying(db, collection.key, leaf, new))
                        if len(new)
                        else old
                    )
                field.order = None
            found = conditions.satisfying(db, collection.key, leaf)
            # A field is read only once as much has been spent without it. So frequent edits at most double a filter's cost.
            field.spent += len(found) + _COST_OF_A_SEARCH
            if field.spent > max(collection.item_count, 4 * _COST_OF_A_SEARCH) and not field.order:
                field.spent = 0
                field.order = _read(db, collection, leaf.path)
                self._trim()
            return found

        return conditions.combined(condition, items, holders)

    def _field(self, collection: Collection, path: str, version: int) -> _Field:
        name = collection.generation, path
        with self._lock:
            field = self._fields.pop(name, None)
            if field is None or field.metadata_version != version:
                field = _Field(version)
            self._fields[name] = field
            if len(self._fields) > _MOST_FIELDS:
                del self._fields[next(iter(self._fields))]
        return field

    def _trim(self) -> None:
        with self._lock:
            rows = 0
            for field in reversed(self._fields.values()):
                rows += len(order.items) if (order := field.order) else 0
                if rows > _MOST_ROWS:
                    field.order = None


def _read(db: Connection, collection: Collection, path: str) -> _Order | None:
    sql = f"""SELECT group_concat(item) FROM
        (SELECT item FROM fields WHERE collection = ? AND path = ? ORDER BY {", ".join(_COLUMNS)} LIMIT ?)"""
    items = integers(scalar(db, sql, collection.key, path_key(path), _MOST_ROWS + 1))
    newest = scalar(db, "SELECT max(key) FROM items") or 0
    return _Order(collection.version, newest, items) if len(items) <= _MOST_ROWS else None


def _slice(db: Connection, collection: Collection, leaf: Condition, order: _Order) -> Ints:
    """Returns the items from the first row that satisfies the condition to the last. Some may have been deleted."""
    ends = []
    for direction in ("ASC", "DESC"):
        # The count says which of the item's rows this is, as an array has a row for each member.
        sql = f"""WITH edge AS (SELECT * FROM fields WHERE collection = ? AND path = ? AND {leaf.sql} AND +item <= ?
                ORDER BY {", ".join(f"{column} {direction}" for column in _COLUMNS)} LIMIT 1)
            SELECT item, (SELECT count(*) FROM fields INDEXED BY fields_by_item WHERE item = edge.item AND collection = ?1
                AND path = ?2 AND (kind, value, in_array) < (edge.kind, edge.value, edge.in_array)) FROM edge"""
        parameters = collection.key, path_key(leaf.path), *leaf.parameters, order.newest
        if not (row := db.execute(sql, parameters).fetchone()):
            return order.items[:0]
        item, earlier = row
        ends.append((order.items == item).nonzero()[0][earlier])
    return order.items[ends[0] : ends[1] + 1]
