"""Vector stores: their descriptions, batches and files. Every collection is a store, even with no row in `stores`.

A file's status is derived from its items, so it is right however the items were changed.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from index.change import Change
from index.errors import NotFound, shown
from index.records.catalog import as_json
from index.records.snapshot import OF_PARTS
from index.records.types import Collection
from index.storage.database import Connection

Status = Literal["in_progress", "completed", "failed", "cancelled"]
FileOutcome = Literal["cancelled", "unsupported_file", "invalid_file"]  # Of a file that has no items.

_ITEMS = """items WHERE hidden = 0
    AND source = (SELECT key FROM sources WHERE sources.collection = :name AND sources.id = {0})"""
_OWN = _ITEMS.format("file")
_WORK = "SELECT error FROM queue INDEXED BY queue_by_item WHERE item = items.key AND queue.collection = :key"
_WAITS = f"EXISTS ({_WORK} AND queue.error IS NULL)"
_ITEM_ERROR = f"({_WORK} AND {OF_PARTS} AND queue.error IS NOT NULL)"
_FAILED = f"EXISTS {_ITEM_ERROR}"
_STATUS = f"""CASE WHEN outcome = 'cancelled' THEN outcome WHEN outcome IS NOT NULL THEN 'failed'
    WHEN EXISTS (SELECT 1 FROM {_OWN} AND ({_WAITS})) THEN 'in_progress'
    WHEN EXISTS (SELECT 1 FROM {_OWN} AND NOT {_FAILED}) THEN 'completed'
    WHEN EXISTS (SELECT 1 FROM {_OWN}) THEN 'failed' END"""
_ERROR = f"coalesce(store_files.error, (SELECT {_ITEM_ERROR} FROM {_OWN} AND {_FAILED}))"
_SELECT = f"""SELECT file, size, attributes, created, outcome, {_ERROR}, {_STATUS}
    FROM {{}} WHERE collection = :name"""
# A file that failed or was cancelled in a batch keeps that status in the batch, even if a later attempt succeeds.
_IN_BATCH = """(SELECT collection, file, size, attributes, created,
        coalesce(own.outcome, store_files.outcome) AS outcome, coalesce(own.error, store_files.error) AS error
    FROM store_batch_files AS own JOIN store_files USING (file) WHERE batch = :value) AS store_files"""


class Description(NamedTuple):
    name: str
    description: str | None
    metadata: dict[str, str]
    created: float


class Batch(NamedTuple):
    id: str
    collection: str
    created: float
    is_cancelled: bool


def description(db: Connection, collection: str) -> Description:
    sql = "SELECT name, description, metadata, created FROM stores WHERE collection = ?"
    name, about, metadata, created = db.execute(sql, (collection,)).fetchone() or (collection, None, "{}", 0)
    return Description(name, about, msgspec.json.decode(metadata), created)


def describe(db: Connection, collection: str, new: Description) -> None:
    row = collection, new.name, new.description, as_json(new.metadata), new.created
    db.execute("INSERT OR REPLACE INTO stores VALUES (?, ?, ?, ?, ?)", row)


def put_batch(db: Connection, batch: Batch) -> None:
    db.execute("INSERT OR REPLACE INTO store_batches VALUES (?, ?, ?, ?)", batch)


def batch(db: Connection, collection: str, batch_id: str) -> Batch:
    sql = "SELECT id, collection, created, is_cancelled FROM store_batches WHERE id = ? AND collection = ?"
    if row := db.execute(sql, (batch_id, collection)).fetchone():
        return Batch(*row)
    raise NotFound(f"{collection!r} has no batch {shown(batch_id)}.", "batch_id")


def forget(db: Connection, collection: str) -> None:
    sql = "DELETE FROM store_batch_files WHERE batch IN (SELECT id FROM store_batches WHERE collection = ?)"
    db.execute(sql, (collection,))
    for table in ("stores", "store_files", "store_batches"):
        db.execute(f"DELETE FROM {table} WHERE collection = ?", (collection,))


class StoreFile(NamedTuple):
    id: str
    size: int
    attributes: dict[str, Any]
    created: float
    outcome: FileOutcome | None = None
    error: str | None = None
    status: Status = "in_progress"  # Only in a read.


def _read_files(db: Connection, collection: Collection, sql: str, value: object) -> list[StoreFile]:
    """Runs a query for store files, leaving out those whose items have been deleted."""
    rows = db.execute(sql, {"key": collection.key, "name": collection.name, "value": value})
    return [
        StoreFile(file, size, msgspec.json.decode(own), *rest) for file, size, own, *rest in rows if rest[-1]
    ]


def files_in(db: Connection, collection: Collection, batch: str | None = None) -> list[StoreFile]:
    return _read_files(db, collection, _SELECT.format(_IN_BATCH if batch else "store_files"), batch)


def get_file(db: Connection, collection: Collection, file_id: str) -> StoreFile:
    if found := _read_files(db, collection, f"{_SELECT.format('store_files')} AND file = :value", file_id):
        return found[0]
    raise NotFound(f"The store {collection.name!r} has no file {shown(file_id)}.", "file_id")


def file_attributes(db: Connection, collection: str, file_id: str) -> dict[str, Any] | None:
    sql = "SELECT attributes FROM store_files WHERE collection = ? AND file = ?"
    row = db.execute(sql, (collection, file_id)).fetchone()
    return dict(msgspec.json.decode(row[0])) if row else None


def put_files(db: Connection, collection: str, files: Sequence[StoreFile], batch: str | None = None) -> None:
    rows = ((collection, f.id, f.size, as_json(f.attributes), f.created, f.outcome, f.error) for f in files)
    db.executemany("INSERT OR REPLACE INTO store_files VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    if batch:
        members = ((batch, f.id, f.outcome, f.error) for f in files)
        db.executemany("INSERT OR REPLACE INTO store_batch_files VALUES (?, ?, ?, ?)", members)


def items_of_file(db: Connection, collection: Collection, file_id: str) -> dict[int, str]:
    """Returns the ids of the file's items by their keys, in the file's order."""
    sql = f"SELECT key, id FROM {_ITEMS.format(':file')} ORDER BY +key"
    return dict(db.execute(sql, {"name": collection.name, "file": file_id}))


def remove_file(change: Change, collection: Collection, file_id: str) -> None:
    change.items(collection).delete(list(items_of_file(change.db, collection, file_id)))
    change.db.execute("DELETE FROM store_files WHERE collection = ? AND file = ?", (collection.name, file_id))
