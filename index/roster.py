"""Which parts a collection has, in memory. Graphs may hold deleted parts; this says which are alive."""

import threading
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from index.records import Collection
from index.storage.database import Connection, integers
from index.vectors import Ints, Mask

_VERSIONS_KEPT = 2


@dataclass(frozen=True)
class Roster:
    """Parallel arrays, ascending by label, and so by item too."""

    labels: Ints
    items: Ints
    modalities: NDArray[np.uint8]

    @classmethod
    def of(cls, labels: Ints | list[int], items: Ints | list[int], modalities: Ints | list[int]) -> "Roster":
        return cls(
            np.asarray(labels, np.int64), np.asarray(items, np.int64), np.asarray(modalities, np.uint8)
        )

    def __len__(self) -> int:
        return len(self.labels)

    def changed(self, removed_items: list[int], added: "Roster") -> "Roster":
        items = np.concatenate([self.items, added.items])
        kept = ~np.isin(items, removed_items) if removed_items else slice(None)
        return Roster(
            np.concatenate([self.labels, added.labels])[kept],
            items[kept],
            np.concatenate([self.modalities, added.modalities])[kept],
        )

    def places(self, labels: Ints, allowed: Mask | None = None) -> Ints:
        """Where those of `labels` stand that are alive and allowed, in the order given."""
        if not len(self):
            return labels[:0]
        places = np.minimum(np.searchsorted(self.labels, labels), len(self) - 1)
        alive = self.labels[places] == labels
        return np.asarray(places[alive if allowed is None else alive & allowed[places]], np.int64)

    def count_through(self, label: int) -> int:
        return int(np.searchsorted(self.labels, label, "right"))


class Rosters:
    """The latest rosters by version, so that a reader gets the one that fits its snapshot."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[int, dict[int, Roster]] = {}

    def get(self, db: Connection, collection: Collection) -> Roster:
        roster = self._known.get(collection.key, {}).get(collection.version)
        if roster is None:
            columns = db.execute(
                "SELECT group_concat(label), group_concat(item), group_concat(modality) FROM parts"
                " WHERE collection = ?",
                (collection.key,),
            ).fetchone()
            labels, items, modalities = map(integers, columns)
            order = np.argsort(labels, kind="stable")
            roster = Roster.of(labels[order], items[order], modalities[order])
            self.put(collection.key, collection.version, roster)
        return roster

    def put(self, collection: int, version: int, roster: Roster) -> None:
        with self._lock:
            versions = self._known.get(collection, {}) | {version: roster}
            self._known[collection] = {
                number: versions[number] for number in sorted(versions)[-_VERSIONS_KEPT:]
            }

    def forget(self, collection: int) -> None:
        with self._lock:
            self._known.pop(collection, None)
