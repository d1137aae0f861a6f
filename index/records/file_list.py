"""A collection as a person sees it: folders, and files in them. A table is one file, however many rows it has."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from index.filters.conditions import holders
from index.filters.facets import read_values, with_ancestors
from index.filters.metadata import Kind
from index.records.item_columns import Column, column, select
from index.records.item_selection import first_in_order, folded, unaccented
from index.records.snapshot import View
from index.storage.database import LISTED, Connection, integers, listed
from index.vectors import Ints

Order = Literal["newest", "oldest", "name", "date", "size"]

_STRINGS = (Kind.STRING, Kind.INSTANT_TEXT)
_FACT = "json_extract(metadata, '$._file.{}')".format
_SHOWN_NAME = f"coalesce(nullif(title, ''), {_FACT('name')}, CASE WHEN length(id) = 64 THEN substr(text, 1, 40) END, id)"
_DERIVED_DATE = "SELECT json_extract(facts, '$.date') FROM facts WHERE item = items.key"
_SORTED_BY = {
    "name": _SHOWN_NAME,
    "date": f"coalesce(({_DERIVED_DATE}), {_FACT('taken_at')}, {_FACT('date')}, {_FACT('modified_at')}, '')",
    "size": f"coalesce(json_extract(origin, '$.media[0].size'), {_FACT('size')}, 0)",
}
_DIGITS = re.compile(r"[0-9]+")


class ListedFile(NamedTuple):
    key: int  # The key of the file's item, or of a table's first row.
    rows: int | None


@dataclass(frozen=True)
class Listing:
    folders: list[str]  # Whole paths.
    files: list[ListedFile]
    total: int


def listing(view: View, keys: Ints, folder: str, name: str, order: Order, offset: int, limit: int) -> Listing:
    """Lists the subfolders of `folder` and a page of its files, among the items with these ascending `keys`.

    With a `name`, it lists instead the folders and files in or below `folder` whose names contain each word of `name`.
    """
    folders = _folders(view, view.reached(view.parts.visible_items))
    below = [path for path, _ in folders.counts() if _is_below(path, folder)]
    if name:
        if folder:
            inside = folders.where(lambda path: path == folder or _is_below(path, folder)).items
            keys = keys[np.isin(keys, inside)]
        keys, shown = _named(view, keys, name), _named_folders(folder, below, name)
    else:
        own = folders.where(lambda path: path == folder).items if folder else folders.items
        keys, shown = keys[np.isin(keys, own, invert=not folder)], _children(folder, below)
    keys, rows = whole_files(keys, *first_rows(view, keys))
    page = _ordered(view, keys, order, offset + limit)[offset:].tolist()
    return Listing(shown, [ListedFile(key, rows.get(key)) for key in page], len(keys))


def whole_files(keys: Ints, rows: Ints, firsts: Ints) -> tuple[Ints, dict[int, int]]:
    """Leaves out all but the first row of each table, given `first_rows`. Also returns each table's row count, by that row."""
    tables, counts = np.unique(firsts, return_counts=True)
    return keys[np.isin(keys, rows[rows != firsts], invert=True)], dict(
        zip(tables.tolist(), counts.tolist(), strict=True)
    )


def _named_folders(folder: str, below: list[str], name: str) -> list[str]:
    words = unaccented(name).split()
    paths = {each for path in below for each in with_ancestors(path) if _is_below(each, folder)}
    found = (path for path in paths if all(word in unaccented(path.rpartition("/")[2]) for word in words))
    return sorted(found, key=_natural)


def _is_below(path: str, folder: str) -> bool:
    return path != folder and path.startswith(folder and folder.rstrip("/") + "/")


def _children(folder: str, below: list[str]) -> list[str]:
    """Returns the subfolders to show. A folder that holds only one subfolder is skipped, like /mnt/nas in /mnt/nas/photos."""
    depth = len(folder.rstrip("/").split("/")) if folder else 0
    branches: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for names in (path.split("/") for path in below):
        branches[tuple(names[: max(depth + 1, 2 * (not names[0]))])].append(names)
    shared = ("/".join(a for a, _ in _common(min(own), max(own))) for own in branches.values())
    return sorted(shared, key=_natural)


def _common(one: list[str], other: list[str]) -> list[tuple[str, str]]:
    pairs = list(zip(one, other, strict=False))
    return pairs[: next((n for n, (a, b) in enumerate(pairs) if a != b), len(pairs))]


def _folders(view: View, keys: Ints) -> Column:
    return column(view, "folders", _read_folders, keys)


def _read_folders(db: Connection, collection: int, keys: Ints | None) -> Column:
    stated = read_values("_file.folder", db, collection, keys)
    paths = [value.decode() if kind in _STRINGS else "" for kind, value in stated.values.tolist()]
    folders = replace(stated, values=np.array(paths, object)).where(bool)
    # A client may send a path without a folder.
    with_paths = holders(db, collection, "_file.path") if keys is None else keys
    others = with_paths[np.isin(with_paths, folders.items, invert=True)]
    rows = select(db, collection, others, f"key, {_FACT('path')}")
    return folders.joined(Column.of((key, str(path).rpartition("/")[0]) for key, path in rows).where(bool))


def _of_each(view: View, keys: Ints, sql: str, convert: Callable[[Any], Hashable]) -> Column:
    """Returns the column of an SQL expression over `items`. The same expression must always come with the same `convert`."""

    def read(db: Connection, collection: int, wanted: Ints | None) -> Column:
        return Column.of(
            (key, convert(value)) for key, value in select(db, collection, wanted, f"key, {sql}")
        )

    return column(view, sql, read, keys)


def _named(view: View, keys: Ints, name: str) -> Ints:
    """Returns the keys of the items whose shown name, file name or archive contains every word of `name`.

    Case and accents are ignored.
    """
    sql = f"{_SHOWN_NAME} || ' ' || coalesce({_FACT('name')}, '') || ' ' || coalesce({_FACT('archive')}, '')"
    names = _of_each(view, keys, sql, lambda own: unaccented(str(own)))
    for word in sorted(set(unaccented(name).split()), key=len, reverse=True):
        names = names.where(lambda own, word=word: word in own)  # type: ignore[misc]
    return np.sort(names.items)


def first_rows(view: View, keys: Ints) -> tuple[Ints, Ints]:
    """Returns the keys of the tables' rows among these ascending `keys`, and for each, the first such row of its table."""
    rows = keys[np.isin(keys, holders(view.db, view.collection.key, "_file.row"))]
    sql = f"""SELECT group_concat(key) FROM items WHERE key IN {LISTED} AND +source IS NOT NULL
        GROUP BY source, json_extract(origin, '$.inside')"""
    tables = [integers(joined) for (joined,) in view.db.execute(sql, (listed(rows),))]
    firsts = np.array([table.min() for table in tables], np.int64).repeat([len(table) for table in tables])
    rows = np.concatenate([np.zeros(0, np.int64), *tables])
    return np.sort(rows), firsts[rows.argsort()]


def _natural(name: Any) -> str:
    """Returns a natural sort key, so that "scan 9" comes before "scan 10"."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), folded(str(name)))


def _as_in_sql(value: Any) -> Hashable:
    """Returns a sort key that puts texts after numbers. Metadata may have either where the other is usual."""
    return isinstance(value, str), value


def _ordered(view: View, keys: Ints, order: Order, count: int) -> Ints:
    """Returns the first `count` keys in that order."""
    keys = keys if order in ("oldest", "name") else keys[::-1]
    if order in ("newest", "oldest"):
        return keys[:count]
    values = _of_each(view, keys, _SORTED_BY[order], _natural if order == "name" else _as_in_sql).at(keys)
    return keys[first_in_order(values, count, descending=order != "name")]
