"""A collection's parts as columns in memory. Graphs may hold deleted vectors, and this table says which still exist."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from index.contract import MODALITIES
from index.records.types import Collection
from index.storage.database import LISTED, Connection, integers, listed, scalar
from index.vectors import Ints, Mask

_VERSIONS_KEPT = 2


@dataclass(frozen=True, eq=False)
class PartTable:
    """One row for each part, sorted by the key of its vector. A part with no vector has 0 for that key."""

    keys: Ints
    items: Ints
    modalities: NDArray[np.uint8]
    vectors: Ints
    hidden_items: (
        Ints  # The graphs hold the vectors of these items too, but no search or listing may show them.
    )

    def __len__(self) -> int:
        return len(self.keys)

    def count_through(self, vector: int) -> int:
        return int(self.vectors.searchsorted(vector, "right"))

    @cached_property
    def first_embedded(self) -> int:
        """The rows before this one have no vector."""
        return self.count_through(0)

    @cached_property
    def visible(self) -> Mask | None:
        """The mask of the rows that can be found, or None if all can."""
        return ~np.isin(self.items, self.hidden_items) if len(self.hidden_items) else None

    @cached_property
    def visible_items(self) -> Ints:
        """The item of each row that can be found."""
        return self.items if self.visible is None else self.items[self.visible]

    @cached_property
    def part_counts(self) -> Ints:
        """The number of each item's parts, by the item's key."""
        return np.bincount(self.items)

    @cached_property
    def _key_order(self) -> Ints:
        return np.argsort(self.keys, kind="stable")

    @cached_property
    def embedded_rows(self) -> list[Ints]:
        """The rows that have a vector, for each modality."""
        first = self.first_embedded
        return [first + np.flatnonzero(self.modalities[first:] == code) for code in range(len(MODALITIES))]

    @cached_property
    def present_modalities(self) -> list[int]:
        return [code for code in range(len(MODALITIES)) if code in self.modalities]

    def rows_of_items(self, items: Ints) -> Ints:
        return np.flatnonzero(np.isin(self.items, items)) if len(items) else items

    def rows_of_vectors(self, vectors: Ints) -> Ints:
        """Returns the row of each vector key, or -1 if the vector has been deleted."""
        if not len(self):
            return np.full(len(vectors), -1)
        rows = np.minimum(self.vectors.searchsorted(vectors), len(self) - 1)
        return np.where(self.vectors[rows] == vectors, rows, -1)

    def rows_of_parts(self, keys: Ints) -> Ints:
        """Returns the row of each part key, or -1 if the part has been deleted."""
        if not len(self):
            return np.full(len(keys), -1)
        order = self._key_order
        rows = order[np.minimum(self.keys.searchsorted(keys, sorter=order), len(self) - 1)]
        return np.where(self.keys[rows] == keys, rows, -1)

    def refreshed(self, db: Connection, keys: Ints) -> "PartTable":
        """Returns a new table in which these parts are added, updated or removed to match the database."""
        fresh = _read(db, f"key IN {LISTED}", listed(keys))
        only_new = not len(self) or keys.min() > self.keys.max()
        kept = slice(None) if only_new else ~np.isin(self.keys, keys)
        split = fresh.first_embedded
        pairs = zip(self._columns(), fresh._columns(), strict=True)
        columns = [np.concatenate([new[:split], old[kept], new[split:]]) for old, new in pairs]
        # New vectors have the highest keys, so sorting is needed only when a reworded part has kept its old vector.
        if len(self) and split < len(fresh) and fresh.vectors[split] <= self.vectors[-1]:
            order = np.argsort(columns[-1], kind="stable")
            columns = [column[order] for column in columns]
        return PartTable(*columns, hidden_items=self.hidden_items)  # type: ignore[arg-type, misc]

    def _columns(self) -> tuple[NDArray[np.integer], ...]:
        return self.keys, self.items, self.modalities, self.vectors


def _read(db: Connection, condition: str, parameter: object) -> PartTable:
    columns = (
        "group_concat(key), group_concat(item), group_concat(modality), group_concat(coalesce(vector, 0))"
    )
    joined = db.execute(f"SELECT {columns} FROM parts WHERE {condition}", (parameter,)).fetchone()
    keys, items, modalities, vectors = map(integers, joined)
    order = np.argsort(vectors, kind="stable")
    return PartTable(keys[order], items[order], modalities[order].astype(np.uint8), vectors[order], keys[:0])


def read_hidden_items(db: Connection, collection: int) -> Ints:
    return integers(
        scalar(db, "SELECT group_concat(key) FROM items WHERE collection = ? AND hidden > 0", collection)
    )


class PartTables:
    """The latest tables by version, so that a reader gets the one that fits its snapshot."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[str, dict[int, PartTable]] = {}

    def get(self, db: Connection, collection: Collection) -> PartTable:
        table = self._known.get(collection.generation, {}).get(collection.version)
        if table is None:
            table = replace(
                _read(db, "collection = ?", collection.key),
                hidden_items=read_hidden_items(db, collection.key),
            )
            self.put(collection, collection.version, table)
        return table

    def put(self, collection: Collection, version: int, table: PartTable) -> None:
        with self._lock:
            versions = self._known.get(collection.generation, {}) | {version: table}
            self._known[collection.generation] = {
                number: versions[number] for number in sorted(versions)[-_VERSIONS_KEPT:]
            }

    def forget(self, collection: Collection) -> None:
        with self._lock:
            self._known.pop(collection.generation, None)
