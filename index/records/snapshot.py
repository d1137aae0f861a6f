"""Reads one collection from a single snapshot of the database."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from index.contract import MODALITIES
from index.errors import NotFound, shown
from index.filters import conditions
from index.filters.field_orders import FieldOrders
from index.filters.reach import Reach
from index.keywords.bm25_scores import Scorer
from index.ranking.part_table import PartTable
from index.records.item_columns import ItemColumns
from index.records.types import Annotations, Collection, Corrections, Item, ItemStatus, Origin, Part, Stage
from index.storage.database import LISTED, Connection, integers, listed, scalar
from index.vectors import Floats, Ints, Mask

_IDS_PER_QUERY = 500
_SCAN_BLOCK = 128  # Vectors read at a time. A larger block does not fit in the CPU's cache.

# A text part that is its item's whole text does not store it again.
PART_TEXT = (
    "CASE WHEN modality = 0 AND parts.text IS NULL AND number IS NOT NULL THEN items.text ELSE parts.text END"
)
PART_COLUMNS = f"modality, vectors.vector, {PART_TEXT}, span, medium, input, text_source, is_repeat, heading"
PART_TABLES = "parts JOIN items ON items.key = parts.item LEFT JOIN vectors ON vectors.key = parts.vector"
OF_PARTS = f"stage <= {Stage.OPEN:d}"  # The rows of the queue that are not annotation.

_OWN_PARTS = "item = items.key AND collection = coalesce(?2, items.collection)"
# A placeholder has no number, so an unread item counts no parts.
_PART_COUNT = f"(SELECT coalesce(max(number) + 1, 0) FROM parts INDEXED BY parts_by_item WHERE {_OWN_PARTS})"
# Null if the item is ready, empty while it is pending, and otherwise its error.
_STATE = (
    f"(SELECT max(coalesce(error, '')) FROM queue INDEXED BY queue_by_item WHERE {_OWN_PARTS} AND {OF_PARTS})"
)
_ANNOTATIONS = f"""(SELECT words FROM annotations WHERE item = items.key),
    (SELECT max(error) FROM queue INDEXED BY queue_by_item WHERE {_OWN_PARTS} AND stage > {Stage.OPEN:d})"""
_OWNER = "source, (SELECT id FROM sources WHERE key = source), key || '.' || revision"
_FACTS = "(SELECT facts FROM facts WHERE item = items.key)"
# As in the index empty_items.
_IS_EMPTY = """title IS NULL AND CASE
    WHEN text IS NULL THEN instr(origin, '"name_only":') AND json_extract(metadata, '$._file.size') = 0
    ELSE length(text) < 256 AND trim(text, char(9, 10, 13, 32)) = '' AND (origin = '{}' OR instr(origin, '"field":"file"')) END"""
_NO_ANNOTATIONS, _OF_A_NOTE = Annotations(), Origin()


def read_vectors(db: Connection, keys: Ints) -> Floats:
    """The full-width vectors with these keys, in that order."""
    rows = db.execute(
        "SELECT vector FROM json_each(?) AS wanted CROSS JOIN vectors ON vectors.key = wanted.value",
        (listed(keys),),
    )
    blobs = [blob for (blob,) in rows]
    if len(blobs) != len(keys):
        raise LookupError("The database lacks the vectors of some parts. Run `crossfind check`.")
    return np.frombuffer(b"".join(blobs), "<f4").reshape(len(keys), -1)


def item_keys(db: Connection, collection: int, ids: Sequence[str], hidden: int = 0) -> dict[str, int]:
    found: dict[str, int] = {}
    for start in range(0, len(ids), _IDS_PER_QUERY):
        some = ids[start : start + _IDS_PER_QUERY]
        sql = f"SELECT id, key FROM items WHERE collection = ? AND hidden = ? AND id IN ({','.join('?' * len(some))})"
        found.update(db.execute(sql, (collection, hidden, *some)))
    return found


def read_items(
    db: Connection, keys: Sequence[int], *, text: bool = True, parts_in: Collection | None = None
) -> dict[int, Item]:
    """Reads items by key. `parts_in` is the collection whose parts give the count and status, if not the items' own."""
    rows = db.execute(
        f"SELECT key, id, digest, title, {'text' if text else 'NULL'}, metadata, origin, {_PART_COUNT},"
        f" {_STATE}, {_OWNER}, {_FACTS}, {_ANNOTATIONS if text else 'NULL, NULL'}"
        " FROM items WHERE key IN (SELECT value FROM json_each(?1))",
        (listed(keys), parts_in and parts_in.key),
    )
    return {key: _item(*columns) for key, *columns in rows}


def items_by_id(db: Connection, collection: int, ids: Sequence[str]) -> dict[str, tuple[int, Item]]:
    """Returns (key, item) by id. The items have no text, and no annotations except the user's corrections."""
    keys = list(item_keys(db, collection, ids).values())
    items = read_items(db, keys, text=False) if keys else {}
    for key, words in corrections_of(
        db, [key for key, item in items.items() if item.origin != _OF_A_NOTE]
    ).items():
        items[key].annotations = Annotations(edits=words)
    return {item.id: (key, item) for key, item in items.items()}


def corrections_of(db: Connection, items: Sequence[int]) -> dict[int, Corrections]:
    sql = f"""SELECT item, json_extract(words, '$.edits') FROM annotations
        WHERE item IN {LISTED} AND instr(words, '"edits":')"""
    rows = db.execute(sql, (listed(items),)) if items else ()
    return {key: msgspec.json.decode(words, type=Corrections) for key, words in rows if words}


def _item(*columns: Any) -> Item:
    item_id, digest, title, text, metadata, origin, part_count, error, *rest = columns
    source, source_id, version, facts, words, unannotated = rest
    status: ItemStatus = "ready" if error is None else "failed" if error else "pending"
    return Item(
        item_id,
        digest,
        title,
        text,
        msgspec.json.decode(metadata),
        msgspec.json.decode(origin, type=Origin),
        part_count=part_count,
        status=status,
        error=error or None,
        annotations=msgspec.json.decode(words, type=Annotations) if words else _NO_ANNOTATIONS,
        annotation_error=unannotated,
        source=source,
        source_id=source_id,
        version=version,
        facts=msgspec.json.decode(facts) if facts else {},
    )


def as_part(*columns: Any) -> Part:
    """Builds a part from the values of PART_COLUMNS."""
    modality, vector, text, span, medium, input_hash, text_source, is_repeat, heading = columns
    return Part(
        MODALITIES[modality],
        None if vector is None else np.frombuffer(vector, "<f4"),
        text,
        span and msgspec.json.decode(span),
        medium,
        input_hash,
        text_source,
        bool(is_repeat),
        heading and tuple(msgspec.json.decode(heading)),
    )


def _part_columns(vectors: bool) -> str:
    return PART_COLUMNS if vectors else PART_COLUMNS.replace("vectors.vector", "NULL")


def read_parts(
    db: Connection, collection: int, item: int, first: int = 0, last: int = 2**62, *, vectors: bool = True
) -> list[Part]:
    wanted = "item = ? AND parts.collection = ? AND number BETWEEN ? AND ?"
    sql = f"SELECT {_part_columns(vectors)} FROM {PART_TABLES} WHERE {wanted} ORDER BY number"
    return [as_part(*row) for row in db.execute(sql, (item, collection, first, last))]


@dataclass(frozen=True, eq=False)
class View:
    db: Connection
    collection: Collection
    parts: PartTable
    scorer: Scorer
    # A view inside a write has neither of these.
    orders: FieldOrders | None = None
    columns: ItemColumns | None = None
    # If set, `keys`, `matching_items` and every search behave as if the items outside it did not exist.
    reach: Reach | None = None

    def keys(self, ids: Sequence[str]) -> dict[str, int]:
        found = item_keys(self.db, self.collection.key, ids)
        if not self.reach:
            return found
        allowed = set(self.reached(np.fromiter(found.values(), np.int64)).tolist())
        return {item_id: key for item_id, key in found.items() if key in allowed}

    def reached(self, items: Ints) -> Ints:
        return items[self.reach.allows(self.db, self.collection.key, items)] if self.reach else items

    def limited(self, condition: conditions.Filter | None) -> conditions.Filter | None:
        """Returns a request's filter together with the filter of the caller's key."""
        return conditions.both(self.reach.filter, condition) if self.reach else condition

    def has_code(self) -> bool:
        sql = "SELECT 1 FROM parts INDEXED BY code_parts WHERE collection = ? AND heading IS NOT NULL LIMIT 1"
        return bool(scalar(self.db, sql, self.collection.key))

    def has_field(self, field: str) -> bool:
        if self.reach:
            return bool(len(self.reached(conditions.holders(self.db, self.collection.key, field))))
        return conditions.is_held(self.db, self.collection.key, field)

    def key(self, item_id: str, param: str = "id") -> int:
        if found := self.keys([item_id]):
            return found[item_id]
        raise NotFound(f"{self.collection.name!r} has no item {shown(item_id)}.", param)

    def matching(self, condition: conditions.Filter) -> Mask:
        if self.orders:
            return self.orders.matches(self.db, self.collection, condition, self.parts.items)
        return conditions.matches(self.db, self.collection.key, condition, self.parts.items)

    def lists_quickly(self, condition: conditions.Filter) -> bool:
        return bool(self.orders and self.orders.is_quick(self.db, self.collection, condition))

    def matching_items(self, condition: conditions.Filter | None) -> Ints:
        """Returns the keys of the items that match the filter, in ascending order."""
        items = self.parts.visible_items
        if (condition := self.limited(condition)) is not None:
            items = items[conditions.matches(self.db, self.collection.key, condition, items)]
        items = np.sort(items, kind="stable")  # Quick, as they are nearly in order.
        return items[np.diff(items, prepend=0) > 0]

    def empty_items(self) -> Ints:
        """Returns the keys of the notes and files that have no title and no content."""
        sql = (
            f"SELECT group_concat(key) FROM items INDEXED BY empty_items WHERE collection = ? AND {_IS_EMPTY}"
        )
        return integers(scalar(self.db, sql, self.collection.key))

    def parts_of(self, item: int, first: int = 0, last: int = 2**62) -> list[Part]:
        return read_parts(self.db, self.collection.key, item, first, last)

    def parts_at(self, rows: Sequence[int], *, vectors: bool) -> list[tuple[int, Part]]:
        """(number, part) for each row of the part table."""
        keys = self.parts.keys[list(rows)].tolist()
        sql = f"SELECT parts.key, coalesce(number, 0), {_part_columns(vectors)} FROM {PART_TABLES} WHERE parts.key IN {LISTED}"
        found = {
            key: (number, as_part(*rest)) for key, number, *rest in self.db.execute(sql, (listed(keys),))
        }
        return [found[key] for key in keys]

    def vector_blocks(self, rows: Ints) -> Iterator[Floats]:
        for start in range(0, len(rows), _SCAN_BLOCK):
            yield read_vectors(self.db, self.parts.vectors[rows[start : start + _SCAN_BLOCK]])

    def whole_item(self, key: int) -> Item:
        item = read_items(self.db, [key])[key]
        item.parts = self.parts_of(key)
        return item
