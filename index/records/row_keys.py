"""Finds a table's row again in the table's next version.

A row is known by its id, else by a column that is unique in both versions, else by its content under any column names, and never by its position.
"""

import hashlib
import re
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from index.records.types import Item, is_default_id

TEXT = ""  # Stands for the column that holds a row's text. No real column has an empty name.

_ID_COLUMN = re.compile(r"(?i)(.*[ _-])?(id|uuid|guid|sku|isbn|key)")
_MOST_COLUMNS = 16


class RowKey(msgspec.Struct, frozen=True, omit_defaults=True):
    """Identifies a row. It holds only hashes of cells, because it outlives the file, whose text must then be erased."""

    number: int
    content: str
    text: str  # The hash of the row's text. Corrections of that text are stored under it.
    sheet: str | None = None
    id: str | None = None  # If the row's id came from a column.
    cells: dict[str, str] = {}  # The hashes of the row's cells in the columns that were unique.


def place(row: Item) -> str:
    """What follows the `#` in the id of a row that has no id column."""
    sheet = row.about.get("sheet")
    return str(row.row_number) if sheet is None else f"{sheet}!{row.row_number}"


def has_whole_row_text(row: Item) -> bool:
    """Whether its text only lists its cells, as it does in a table with no text column."""
    return (row.text or "").partition(": ")[0] in row.metadata


def _written(value: Any) -> str:
    """Returns a cell's canonical text. A column's type depends on all its cells, so the same cell may be 7, 7.0 or "7".

    A spreadsheet may also show that cell as 007.
    """
    value = (value.lstrip("0") or "0") if isinstance(value, str) and value.isdigit() else value
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return value if isinstance(value, str) else msgspec.json.encode(value, order="sorted").decode()


def _hash(value: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(value, order="sorted"), digest_size=6).hexdigest()


def _cells(row: Item, added: Collection[str], is_whole: bool | None = None) -> dict[str, str]:
    """Returns the row's cells in the file's order. `added` names the metadata fields that did not come from the file."""
    values = row.metadata.items()
    cells = [(name, _written(value)) for name, value in values if name != "_file" and name not in added]
    if not (has_whole_row_text(row) if is_whole is None else is_whole):
        cells.insert(len(cells) if row.text_column is None else row.text_column, (TEXT, row.text or ""))
    return dict(cells)


def unique_columns(rows: Iterable[Item], added: Collection[str]) -> list[str]:
    """Returns the columns whose cells are all different, with id-like names first.

    A column that only numbers the rows is left out, because it gives a row's position and not its identity.
    """
    hashes: dict[str, array[int]] = {}
    counters: dict[str, int] = {}  # The first value of each column that may only number the rows.
    position, has_columns = -1, False
    for row in rows:
        cells = _cells(row, added)
        # A sheet's title and its text boxes are items with nothing but text. They count only if all the rows are like them.
        if has_columns and cells.keys() == {TEXT}:
            continue
        is_first = not has_columns and cells.keys() != {TEXT}
        position, has_columns = 0 if is_first else position + 1, has_columns or is_first
        if not position:
            names = sorted(cells, key=lambda name: not _ID_COLUMN.fullmatch(name))[:_MOST_COLUMNS]
            hashes = {name: array("q") for name in names}
            counters = {
                n: int(cells[n]) for n in names if cells[n] in ("0", "1") and not _ID_COLUMN.fullmatch(n)
            }
        for name, column in hashes.items():
            column.append(hash(cells.get(name)))
        counters = {
            name: first for name, first in counters.items() if cells.get(name) == str(first + position)
        }
    return [
        name
        for name, column in hashes.items()
        if name not in counters and len(np.unique(column)) == len(column)
    ]


def key_of(row: Item, columns: Iterable[str], added: Collection[str], is_whole: bool | None = None) -> RowKey:
    """Returns the key of a row as it is in its file. `is_whole` overrides `has_whole_row_text`, for a corrected row."""
    cells, sheet = _cells(row, added, is_whole), row.about.get("sheet")
    content, has_id = _hash(cells), not (is_default_id(row.id) or row.id.endswith(f"#{place(row)}"))
    return RowKey(
        row.row_number or 0,
        content,
        _hash(cells[TEXT]) if TEXT in cells else content,
        None if sheet is None else str(sheet),
        row.id if has_id else None,
        {name: _hash(cells[name]) for name in columns if name in cells},
    )


def match(keys: Mapping[int, RowKey], rows: Iterable[Item], added: Collection[str]) -> dict[int, RowKey]:
    """Returns the new key of each row in `keys` that is still among `rows`. `rows` is one sheet, and is iterated twice."""
    columns = unique_columns(rows, added)

    def names(key: RowKey, column: str | None) -> list[tuple[str, str]]:
        """Returns the ways to identify a row, the most reliable first."""
        by_cell = [(f"column {column}", key.cells[column])] if column in key.cells else []
        by_cells = [("renamed", " ".join(key.cells.values()))] if key.cells and column is None else []
        return [
            *([("id", key.id)] if key.id is not None else []),
            ("content", key.content),
            *by_cell,
            *by_cells,
        ]

    chosen = {
        number: next((name for name in columns if name in key.cells), None) for number, key in keys.items()
    }
    wanted = {name for number, key in keys.items() for name in names(key, chosen[number])}
    candidates: dict[tuple[str, str], list[RowKey]] = defaultdict(list)
    used_columns = set(chosen.values())
    for row in rows:
        new = key_of(row, columns, added)
        for name in wanted.intersection(name for column in used_columns for name in names(new, column)):
            candidates[name].append(new)
        # A migrated key's content hash may include the upload's metadata, as if those fields were cells.
        if added and (name := ("content", key_of(row, (), ()).content)) in wanted:
            candidates[name].append(new)
    found: dict[int, RowKey] = {}
    taken: set[int] = set()
    for way in ("id", "content", "column", "renamed"):
        for number, key in keys.items():
            for name in (
                name for name in names(key, chosen[number]) if name[0].startswith(way) and number not in found
            ):
                if nearest := _nearest(key, candidates.get(name, []), taken, by_id=way == "id"):
                    found[number] = nearest
                    taken.add(nearest.number)
    return found


def is_renamed(old: RowKey, new: RowKey) -> bool:
    """Whether two keys have the same unique cells under other names, as when a first row is no longer taken for a header."""
    return (
        bool(old.cells)
        and old.cells.keys().isdisjoint(new.cells)
        and [*old.cells.values()] == [*new.cells.values()]
    )


def _nearest(key: RowKey, candidates: list[RowKey], taken: set[int], *, by_id: bool) -> RowKey | None:
    """Rows with equal content cannot be told apart, so the one that has moved least is taken.

    `candidates` are in the table's order. Those that are tried are removed, so that many equal rows cost little.
    """
    while candidates:
        after = bisect_left(candidates, key.number, key=lambda new: new.number)
        beside = range(max(0, after - 1), min(len(candidates), after + 1))
        nearest = min(beside, key=lambda at: abs(candidates[at].number - key.number))
        if not (by_id or None in (key.id, candidates[nearest].id)):
            return None
        if (new := candidates.pop(nearest)).number not in taken:
            return new
    return None
