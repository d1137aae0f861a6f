"""Counts the values that items have in a metadata field, or turns those values into sort keys."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from index.filters.metadata import Kind, Value, first_day, from_huge, path_key, typed
from index.records.item_columns import FEW_ITEMS, Column, Reader, column
from index.records.snapshot import View
from index.storage.database import LISTED, Connection, integers, listed
from index.vectors import Ints, distinct

MAX_VALUES = 100
# Virtual fields. A real field's name cannot start with "$".
YEAR = "$year"  # The year of the first field in `_DATES` that an item has.
PLACE = "$place"  # Country, region and town together, since two towns may have one name.
TAG = "$tag"  # The user's tags and the file's own.
FOLDER = "$folder"  # The file's folder, and each folder above that.
VIRTUAL_FIELDS = (YEAR, PLACE, TAG, FOLDER)
_DATES = ("_file.date", "_file.taken_at", "_file.modified_at")
_PLACE_LEVELS = ("country", "region", "city")
_TEXTS = (Kind.STRING, Kind.INSTANT_TEXT)
Counts = Counter[tuple[int, Value]]  # By kind and value.
SortKey = tuple[int, Value]


class Facet(NamedTuple):
    value: bool | int | float | str
    items: int


def _rows(items: Ints | None) -> str:
    """Returns the SQL that follows FROM. Its parameters are the collection, the path and, unless `items` is None, the items."""
    index = " INDEXED BY fields_by_item" if items is not None and len(items) <= FEW_ITEMS else ""
    among = "" if items is None else f" AND {'' if index else '+'}item IN {LISTED}"
    return f"fields{index} WHERE collection = ? AND path = ?{among}"


def _parameters(collection: int, field: str, items: Ints | None) -> tuple[object, ...]:
    return collection, path_key(field), *([] if items is None else [listed(items)])


def count(view: View, field: str, items: Ints) -> Counts:
    """Counts those of the items that have each value of the field. Dates are counted by their text."""
    return counted(field, values_of(view, field, items))


def counted(field: str, values: Column) -> Counts:
    counts: Counts = Counter()
    for (kind, value), holders in values.counts():
        if field == FOLDER and kind in _TEXTS:
            for path in with_ancestors(value.decode()):
                counts[Kind.STRING, path.encode()] += holders
        else:
            counts[kind, value] += holders
    return counts


def with_ancestors(folder: str) -> list[str]:
    """Returns the paths from the outermost folder down to this one, without the root."""
    return list(filter(None, accumulate(folder.split("/"), "{}/{}".format)))


def values_of(view: View, field: str, items: Ints) -> Column:
    """Returns the items' values in the field, each as (kind, value). For `FOLDER`, that is only each item's own folder."""
    field = "_file.folder" if field == FOLDER else field
    readers: dict[str, Reader] = {YEAR: _read_years, PLACE: _read_places, TAG: _read_tags}
    return column(view, ("field", field), readers.get(field) or partial(read_values, field), items)


def read_values(field: str, db: Connection, collection: int, items: Ints | None) -> Column:
    sql = f"""SELECT kind, value, count(*), group_concat(item) FROM {_rows(items)}
        AND +kind NOT IN ({Kind.CONTAINER:d}, {Kind.INSTANT:d}) GROUP BY kind, value"""
    if not (groups := db.execute(sql, _parameters(collection, field, items)).fetchall()):
        return Column.of([])
    kinds, values, sizes, joined = zip(*groups, strict=True)
    pairs = integers(",".join(joined)) * len(groups) + np.arange(len(groups)).repeat(sizes)
    # An item may have a value twice: by itself, and in an array.
    holders, codes = np.divmod(distinct(pairs), len(groups))
    return Column(holders, codes.astype(np.int32), np.fromiter(zip(kinds, values, strict=True), object))


def _texts(db: Connection, collection: int, field: str, items: Ints | None) -> list[tuple[int, bytes]]:
    sql = f"SELECT item, value FROM {_rows(items)} AND +kind IN ({Kind.STRING:d}, {Kind.INSTANT_TEXT:d})"
    return db.execute(sql, _parameters(collection, field, items)).fetchall()


def _read_years(db: Connection, collection: int, items: Ints | None) -> Column:
    dates = dict(pair for field in reversed(_DATES) for pair in _texts(db, collection, field, items))
    kind = Kind.STRING.value
    return Column.of((item, (kind, day[:4])) for item, day in dates.items() if day[:4].isdigit())


def _read_places(db: Connection, collection: int, items: Ints | None) -> Column:
    levels = [dict(_texts(db, collection, f"_file.place.{level}", items)) for level in _PLACE_LEVELS]
    names = ((item, [level.get(item, b"") for level in levels]) for item in set().union(*levels))
    return Column.of((item, (Kind.STRING.value, b" > ".join(own))) for item, own in names)


def _read_tags(db: Connection, collection: int, items: Ints | None) -> Column:
    pairs = {pair for field in ("tags", "_file.tags") for pair in _texts(db, collection, field, items)}
    return Column.of((item, (Kind.STRING.value, tag)) for item, tag in pairs)


def commonest(counts: Iterable[Counts], test: Callable[[str], bool] | None = None) -> list[Facet]:
    """With a `test`, only the texts that pass it are listed."""
    total: Counts = Counter()
    for each in counts:
        total.update(each)
    ranked = [
        (-holders, stored)
        for stored, holders in total.items()
        if not test or (stored[0] in _TEXTS and test(str(_as_sent(*stored))))
    ]
    return [Facet(_as_sent(*stored), -negated) for negated, stored in heapq.nsmallest(MAX_VALUES, ranked)]


def _as_sent(kind: int, value: Value) -> bool | int | float | str:
    if isinstance(value, bytes):
        return from_huge(value) if kind == Kind.HUGE else value.decode()
    return bool(value) if kind == Kind.BOOLEAN else value


def sort_keys(
    db: Connection, collection: int, field: str, items: Ints, *, largest: bool
) -> dict[int, SortKey]:
    """Returns a sort key for each item that has a value. An array sorts by its smallest member, or by its `largest`."""
    sql = f"""SELECT item, kind, value FROM {_rows(items)}
        AND +kind NOT IN ({Kind.CONTAINER:d}, {Kind.INSTANT_TEXT:d})"""
    keys: dict[int, SortKey] = {}
    for item, kind, value in db.execute(sql, _parameters(collection, field, items)):
        day = first_day(field, value.decode()) if kind == Kind.STRING else None
        key = typed(day) if day else _sort_key(kind, value)
        keys[item] = (max if largest else min)(key, keys.get(item, key))
    return keys


def _sort_key(kind: int, value: Value) -> SortKey:
    if not isinstance(value, bytes):
        return kind, value
    return (
        (Kind.NUMBER, from_huge(value)) if kind == Kind.HUGE else (kind, value.decode().casefold().encode())
    )
