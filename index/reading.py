"""Reads one collection, as one snapshot of the database has it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from index.errors import NotFound, shown
from index.filters import conditions
from index.records import MODALITIES, Collection, Item, Part, Source
from index.roster import Roster
from index.storage.database import LISTED, Connection, listed
from index.vectors import Floats, Ints, Mask

_IDS_PER_QUERY = 500
_SCAN_BLOCK = 1024

# A part that is its item's whole text does not store it again.
_PART_COLUMNS = """modality, vector, span, medium,
    CASE WHEN span IS NULL AND items.part_count = 1
    THEN coalesce(parts.text, items.text) ELSE parts.text END"""
_PART_TABLES = "parts JOIN vectors USING (label) JOIN items ON items.key = parts.item"


def read_vectors(db: Connection, labels: Ints) -> Floats:
    """The full-width vectors of `labels`, in that order."""
    rows = db.execute(
        "SELECT vector FROM json_each(?) AS wanted CROSS JOIN vectors ON label = wanted.value",
        (listed(labels),),
    )
    blobs = [blob for (blob,) in rows]
    if len(blobs) != len(labels):
        raise LookupError("The database lacks the vectors of some parts. Run `crossfind check`.")
    return np.frombuffer(b"".join(blobs), "<f4").reshape(len(labels), -1)


def _by_id(db: Connection, collection: int, ids: Sequence[str], column: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for start in range(0, len(ids), _IDS_PER_QUERY):
        some = ids[start : start + _IDS_PER_QUERY]
        sql = f"SELECT id, {column} FROM items WHERE collection = ? AND id IN ({','.join('?' * len(some))})"
        found.update(db.execute(sql, (collection, *some)))
    return found


def item_keys(db: Connection, collection: int, ids: Sequence[str]) -> dict[str, int]:
    return _by_id(db, collection, ids, "key")


def stored_digests(db: Connection, collection: int, ids: Sequence[str]) -> dict[str, str]:
    return _by_id(db, collection, ids, "digest")


def read_items(db: Connection, keys: Sequence[int], *, text: bool = True) -> dict[int, Item]:
    rows = db.execute(
        f"SELECT key, id, digest, title, {'text' if text else 'NULL'}, metadata, source, part_count"
        f" FROM items WHERE key IN {LISTED}",
        (listed(keys),),
    )
    return {
        key: Item(
            item_id,
            digest,
            title,
            body,
            msgspec.json.decode(metadata),
            msgspec.json.decode(source, type=Source),
            part_count=part_count,
        )
        for key, item_id, digest, title, body, metadata, source, part_count in rows
    }


def _part(modality: int, vector: bytes, span: str | None, medium: int | None, text: str | None) -> Part:
    return Part(
        MODALITIES[modality], np.frombuffer(vector, "<f4"), text, msgspec.json.decode(span or "null"), medium
    )


@dataclass(frozen=True, eq=False)
class View:
    db: Connection
    collection: Collection
    roster: Roster

    def keys(self, ids: Sequence[str]) -> dict[str, int]:
        return item_keys(self.db, self.collection.key, ids)

    def key(self, item_id: str, param: str = "id") -> int:
        if found := self.keys([item_id]):
            return found[item_id]
        raise NotFound(f"{self.collection.name!r} has no item {shown(item_id)}.", param)

    def matching(self, condition: conditions.Filter) -> Mask:
        return conditions.matches(self.db, self.collection.key, condition, self.roster.items)

    def matching_items(self, condition: conditions.Filter | None) -> Ints:
        """Keys, ascending."""
        items = self.roster.items if condition is None else self.roster.items[self.matching(condition)]
        return items[np.diff(items, prepend=0) > 0]

    def parts_of(self, item: int, first: int = 0, last: int = 2**62) -> list[Part]:
        wanted = "item = ? AND number BETWEEN ? AND ?"
        sql = f"SELECT {_PART_COLUMNS} FROM {_PART_TABLES} WHERE {wanted} ORDER BY number"
        return [_part(*row) for row in self.db.execute(sql, (item, first, last))]

    def parts_at(self, places: Sequence[int]) -> list[tuple[int, Part]]:
        """(number, part) for each place in the roster."""
        labels = self.roster.labels[list(places)].tolist()
        sql = f"SELECT label, number, {_PART_COLUMNS} FROM {_PART_TABLES} WHERE label IN {LISTED}"
        found = {
            label: (number, _part(*rest)) for label, number, *rest in self.db.execute(sql, (listed(labels),))
        }
        return [found[label] for label in labels]

    def vector_blocks(self, places: Ints) -> Iterator[Floats]:
        for start in range(0, len(places), _SCAN_BLOCK):
            yield read_vectors(self.db, self.roster.labels[places[start : start + _SCAN_BLOCK]])

    def whole_items(self, keys: Sequence[int]) -> Iterator[Item]:
        """With their parts, one at a time."""
        for key in keys:
            item = read_items(self.db, [key])[key]
            item.parts = self.parts_of(key)
            yield item
