"""A collection as a person sees it: folders, and files in them. A table is one file, however many rows it has."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from index.filters.conditions import holders
from index.filters.metadata import Kind, path_key
from index.records.item_selection import folded
from index.records.snapshot import View
from index.storage.database import LISTED, integers, listed
from index.vectors import Ints

Order = Literal["newest", "oldest", "name", "date", "size"]

_STRINGS = f"fields WHERE collection = ? AND path = ? AND kind IN ({Kind.STRING:d}, {Kind.INSTANT_TEXT:d})"
_FACT = "json_extract(metadata, '$._file.{}')".format
_SHOWN_NAME = f"coalesce(nullif(title, ''), {_FACT('name')}, CASE WHEN length(id) = 64 THEN substr(text, 1, 40) END, id)"
_DERIVED_DATE = "SELECT json_extract(facts, '$.date') FROM facts WHERE item = items.key"
_SORTED_BY = {
    "name": _SHOWN_NAME,
    "date": f"coalesce(({_DERIVED_DATE}), {_FACT('taken_at')}, {_FACT('date')}, {_FACT('modified_at')}, '')",
    "size": f"coalesce(json_extract(origin, '$.media[0].size'), {_FACT('size')}, 0)",
}
_NONE: Ints = np.zeros(0, np.int64)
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

    With a `name`, it lists instead the files in or below `folder` whose names contain each word of `name`.
    """
    by_folder = _by_folder(view)
    below = {path: own for path, own in by_folder.items() if _is_below(path, folder)}
    if name:
        keys = (
            keys[np.isin(keys, np.concatenate([by_folder.get(folder, _NONE), *below.values()]))]
            if folder
            else keys
        )
        keys = _named(view, keys, name)
    elif folder:
        keys = keys[np.isin(keys, by_folder.get(folder, _NONE))]
    else:
        keys = keys[~np.isin(keys, np.concatenate([_NONE, *below.values()]))]
    is_row = np.isin(keys, holders(view.db, view.collection.key, "_file.row"))
    rows = _table_rows(view, keys[is_row])
    keys = np.union1d(keys[~is_row], np.array(list(rows), np.int64))
    page = _ordered(view, keys, order)[offset : offset + limit]
    return Listing(
        [] if name else _children(folder, list(below)),
        [ListedFile(key, rows.get(key)) for key in page],
        len(keys),
    )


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


def _by_folder(view: View) -> dict[str, Ints]:
    sql = f"SELECT value, group_concat(item) FROM {_STRINGS} GROUP BY kind, value"
    found = view.db.execute(sql, (view.collection.key, path_key("_file.folder")))
    folders = {path.decode(): integers(items) for path, items in found if path}
    # A client may send a path without a folder.
    with_paths = holders(view.db, view.collection.key, "_file.path")
    if len(others := np.setdiff1d(with_paths, np.concatenate([_NONE, *folders.values()]))):
        more: dict[str, list[int]] = defaultdict(list)
        for key, path in view.db.execute(
            f"SELECT key, {_FACT('path')} FROM items WHERE key IN {LISTED}", (listed(others),)
        ):
            more[str(path).rpartition("/")[0]].append(key)
        folders |= {
            path: np.concatenate([folders.get(path, _NONE), own]) for path, own in more.items() if path
        }
    if len(hidden := view.parts.hidden_items):
        folders = {path: shown for path, own in folders.items() if len(shown := own[~np.isin(own, hidden)])}
    return folders


def _named(view: View, keys: Ints, name: str) -> Ints:
    """Returns the keys of the items whose shown name or file name contains every word of `name`, ignoring case."""
    wanted = folded(name).split()
    sql = (
        f"SELECT key, {_SHOWN_NAME} || ' ' || coalesce({_FACT('name')}, '') FROM items WHERE key IN {LISTED}"
    )
    names = ((key, folded(str(own))) for key, own in view.db.execute(sql, (listed(keys),)))
    return np.array(sorted(key for key, own in names if all(word in own for word in wanted)), np.int64)


def _table_rows(view: View, rows: Ints) -> dict[int, int | None]:
    """Returns each table's row count, keyed by its first row. A note that only has a row's metadata gets None."""
    sql = f"""SELECT min(key), CASE WHEN source THEN count(*) END FROM items WHERE key IN {LISTED}
        GROUP BY coalesce(source, -key), json_extract(origin, '$.inside')"""
    return dict(view.db.execute(sql, (listed(rows),)))


def _natural(name: Any) -> str:
    """Returns a natural sort key, so that "scan 9" comes before "scan 10"."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), folded(str(name)))


def _ordered(view: View, keys: Ints, order: Order) -> list[int]:
    if order in ("newest", "oldest"):
        return list((keys[::-1] if order == "newest" else keys).tolist())
    sql = f"SELECT key, {_SORTED_BY[order]} AS value FROM items WHERE key IN {LISTED}"
    if order != "name":
        return [key for key, _ in view.db.execute(f"{sql} ORDER BY value DESC, key DESC", (listed(keys),))]
    return [
        key for _, key in sorted((_natural(name), key) for key, name in view.db.execute(sql, (listed(keys),)))
    ]
