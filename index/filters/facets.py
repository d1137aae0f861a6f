"""Counts the values that items have in a metadata field, or turns those values into sort keys."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from index.filters.metadata import Kind, Value, first_day, from_huge, path_key, typed
from index.storage.database import LISTED, Connection, listed
from index.vectors import Ints

MAX_VALUES = 100
YEAR = "$year"  # A virtual field: the year of the first field in `_DATES` that an item has.
_DATES = ("_file.date", "_file.taken_at", "_file.modified_at")
_FEW_ITEMS = 2000  # For this few items, looking each up is quicker than reading the whole field.
Counts = Counter[tuple[int, Value]]  # By kind and value.
SortKey = tuple[int, Value]


class Facet(NamedTuple):
    value: bool | int | float | str
    items: int


def _rows(items: Ints | None) -> str:
    """Returns the SQL that follows FROM. Its parameters are the collection, the path and, unless `items` is None, the items."""
    index = " INDEXED BY fields_by_item" if items is not None and len(items) <= _FEW_ITEMS else ""
    among = "" if items is None else f" AND {'' if index else '+'}item IN {LISTED}"
    return f"fields{index} WHERE collection = ? AND path = ?{among}"


def count(db: Connection, collection: int, field: str, items: Ints | None) -> Counts:
    """Counts the items that have each value of the field. `items=None` means all items. Dates are counted by their text."""
    if field == YEAR:
        return _years(db, collection, items)
    sql = f"""SELECT kind, value, count(DISTINCT item) FROM {_rows(items)}
        AND +kind NOT IN ({Kind.CONTAINER:d}, {Kind.INSTANT:d}) GROUP BY kind, value"""
    rows = db.execute(sql, (collection, path_key(field), *([] if items is None else [listed(items)])))
    return Counter({(kind, value): holders for kind, value, holders in rows})


def _years(db: Connection, collection: int, items: Ints | None) -> Counts:
    years: dict[int, bytes] = {}
    sql = f"SELECT item, substr(value, 1, 4) FROM {_rows(items)} AND +kind IN ({Kind.STRING:d}, {Kind.INSTANT_TEXT:d})"
    for field in reversed(_DATES):
        years.update(
            db.execute(sql, (collection, path_key(field), *([] if items is None else [listed(items)])))
        )
    return Counter((Kind.STRING.value, year) for year in years.values() if year and year.isdigit())


def commonest(counts: Iterable[Counts]) -> list[Facet]:
    total: Counts = Counter()
    for each in counts:
        total.update(each)
    ordered = sorted(total.items(), key=lambda pair: (-pair[1], pair[0]))[:MAX_VALUES]
    return [Facet(_as_sent(*stored), holders) for stored, holders in ordered]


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
    for item, kind, value in db.execute(sql, (collection, path_key(field), listed(items))):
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
