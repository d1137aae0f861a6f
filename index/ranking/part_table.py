"""A collection's parts as columns in memory. Graphs may hold deleted vectors; this says which are alive."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from index.records.types import MODALITIES, Collection
from index.storage.database import LISTED, Connection, integers, listed
from index.vectors import Ints

_VERSIONS_KEPT = 2


@dataclass(frozen=True)
class PartTable:
    """A row for each part, ascending by the key of its vector. That is 0 for the parts that have none."""

    keys: Ints
    items: Ints
    modalities: NDArray[np.uint8]
    vectors: Ints

    def __len__(self) -> int:
        return len(self.keys)

    def count_through(self, vector: int) -> int:
        return int(self.vectors.searchsorted(vector, "right"))

    @cached_property
    def first_embedded(self) -> int:
        """The rows before this one have no vector."""
        return self.count_through(0)

    @cached_property
    def _key_order(self) -> Ints:
        return np.argsort(self.keys, kind="stable")

    @cached_property
    def embedded_rows(self) -> list[Ints]:
        """For each modality."""
        first = self.first_embedded
        return [first + np.flatnonzero(self.modalities[first:] == code) for code in range(len(MODALITIES))]

    def rows_of_items(self, items: Ints) -> Ints:
        return np.flatnonzero(np.isin(self.items, items)) if len(items) else items

    def rows_of_vectors(self, vectors: Ints) -> Ints:
        """The row of each, or -1 if it is gone."""
        if not len(self):
            return np.full(len(vectors), -1)
        rows = np.minimum(self.vectors.searchsorted(vectors), len(self) - 1)
        return np.where(self.vectors[rows] == vectors, rows, -1)

    def rows_of_parts(self, keys: Ints) -> Ints:
        """The row of each, or -1 if it is gone."""
        if not len(self):
            return np.full(len(keys), -1)
        order = self._key_order
        rows = order[np.minimum(self.keys.searchsorted(keys, sorter=order), len(self) - 1)]
        return np.where(self.keys[rows] == keys, rows, -1)

    def refreshed(self, db: Connection, keys: Ints) -> "PartTable":
        """With these parts as the database has them: new, changed or gone."""
        fresh = _read(db, f"key IN {LISTED}", listed(keys))
        only_new = not len(self) or keys.min() > self.keys.max()
        kept = slice(None) if only_new else ~np.isin(self.keys, keys)
        split = fresh.first_embedded
        pairs = zip(self._columns(), fresh._columns(), strict=True)
        columns = [np.concatenate([new[:split], old[kept], new[split:]]) for old, new in pairs]
        # A new vector has a higher key than any before it. Only a part with new words keeps an old one.
        if len(self) and split < len(fresh) and fresh.vectors[split] <= self.vectors[-1]:
            order = np.argsort(columns[-1], kind="stable")
            columns = [column[order] for column in columns]
        return PartTable(*columns)  # type: ignore[arg-type]

    def _columns(self) -> tuple[NDArray[np.integer], ...]:
        return self.keys, self.items, self.modalities, self.vectors


def _read(db: Connection, condition: str, parameter: object) -> PartTable:
    columns = (
        "group_concat(key), group_concat(item), group_concat(modality), group_concat(coalesce(vector, 0))"
    )
    joined = db.execute(f"SELECT {columns} FROM parts WHERE {condition}", (parameter,)).fetchone()
    keys, items, modalities, vectors = map(integers, joined)
    order = np.argsort(vectors, kind="stable")
    return PartTable(keys[order], items[order], modalities[order].astype(np.uint8), vectors[order])


class PartTables:
    """The latest tables by version, so that a reader gets the one that fits its snapshot."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[str, dict[int, PartTable]] = {}

    def get(self, db: Connection, collection: Collection) -> PartTable:
        table = self._known.get(collection.generation, {}).get(collection.version)
        if table is None:
            table = _read(db, "collection = ?", collection.key)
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
