"""Vector stores: their descriptions, batches and files. Every collection is a store, even with no row in `stores`.

A file's status is derived from its items, so it is right however the items were changed.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from index.change import Change
from index.errors import NotFound, shown
from index.records import confinement
from index.records.catalog import as_json
from index.records.snapshot import OF_PARTS, View
from index.records.types import Collection
from index.storage.database import Connection, scalar

Status = Literal["in_progress", "completed", "failed", "cancelled"]
FileOutcome = Literal["cancelled", "unsupported_file", "invalid_file"]  # Of a file that has no items.

_DAY = 24 * 3600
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
    expiry_days: int | None = None
    active_at: float | None = None
    is_temporary: bool = False  # Whether it was made with an expiry.

    @property
    def expires_at(self) -> float | None:
        return self.expiry_days and (self.active_at or self.created) + self.expiry_days * _DAY


class Batch(NamedTuple):
    id: str
    collection: str
    created: float
    is_cancelled: bool


def description(db: Connection, collection: str) -> Description:
    sql = "SELECT name, description, metadata, created, expiry_days, active_at, is_temporary FROM stores WHERE collection = ?"
    name, about, metadata, *rest = db.execute(sql, (collection,)).fetchone() or (collection, None, "{}", 0)
    return Description(name, about, msgspec.json.decode(metadata), *rest)


def describe(db: Connection, collection: str, new: Description) -> None:
    row = collection, new.name, new.description, as_json(new.metadata), *new[3:]
    db.execute("INSERT OR REPLACE INTO stores VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)


def mark_active(db: Connection, collection: str, now: float) -> None:
    db.execute(
        "UPDATE stores SET active_at = ? WHERE collection = ? AND expiry_days IS NOT NULL", (now, collection)
    )


def expired_files(db: Connection, now: float) -> list[tuple[str, str]]:
    """Returns the store and the id of each file in a store that was made with an expiry, and has expired."""
    sql = f"""SELECT collection, file FROM stores CROSS JOIN store_files USING (collection)
        WHERE is_temporary AND active_at + expiry_days * {_DAY} <= ?"""
    return db.execute(sql, (now,)).fetchall()


def put_batch(db: Connection, batch: Batch) -> None:
    db.execute("INSERT OR REPLACE INTO store_batches VALUES (?, ?, ?, ?)", batch)


def batch(view: View, batch_id: str) -> Batch:
    name = view.collection.name
    sql = "SELECT id, collection, created, is_cancelled FROM store_batches WHERE id = ? AND collection = ?"
    if (row := view.db.execute(sql, (batch_id, name)).fetchone()) and (
        not view.reach or files_in(view, batch_id)
    ):
        return Batch(*row)
    raise NotFound(f"{name!r} has no batch {shown(batch_id)}.", "batch_id")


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


def _read_files(view: View, sql: str, value: object) -> list[StoreFile]:
    """Runs a query for store files. It leaves out those whose items have been deleted, or are outside the view's reach."""
    collection = view.collection
    rows = view.db.execute(sql, {"key": collection.key, "name": collection.name, "value": value}).fetchall()
    return [
        StoreFile(file, size, msgspec.json.decode(own), *rest)
        for file, size, own, *rest in rows
        if rest[-1] and is_reached(view, file)
    ]


def is_reached(view: View, file_id: str) -> bool:
    """A file that has failed has no items for a filter to match, so it is shown only to the key that uploaded it."""
    if not view.reach:
        return True
    if keys := items_of_file(view.db, view.collection, file_id):
        return confinement.are_within(view.db, view.collection, view.reach, keys)
    return bool(
        scalar(
            view.db, "SELECT 1 FROM openai_files WHERE id = ? AND uploader = ?", file_id, view.reach.key_id
        )
    )


def files_in(view: View, batch: str | None = None) -> list[StoreFile]:
    return _read_files(view, _SELECT.format(_IN_BATCH if batch else "store_files"), batch)


def get_file(view: View, file_id: str) -> StoreFile:
    if found := _read_files(view, f"{_SELECT.format('store_files')} AND file = :value", file_id):
        return found[0]
    raise NotFound(f"The store {view.collection.name!r} has no file {shown(file_id)}.", "file_id")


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


def chunking_of(view: View, file_id: str) -> tuple[int, int] | None:
    sql = f"SELECT json_extract(origin, '$.chunking') FROM {_ITEMS.format(':file')} LIMIT 1"
    (found,) = view.db.execute(sql, {"name": view.collection.name, "file": file_id}).fetchone() or (None,)
    return msgspec.json.decode(found, type=tuple[int, int]) if found else None


def items_of_file(db: Connection, collection: Collection, file_id: str) -> dict[int, str]:
    """Returns the ids of the file's items by their keys, in the file's order."""
    sql = f"SELECT key, id FROM {_ITEMS.format(':file')} ORDER BY +key"
    return dict(db.execute(sql, {"name": collection.name, "file": file_id}))


def remove_file(change: Change, collection: Collection, file_id: str) -> None:
    change.items(collection).delete(list(items_of_file(change.db, collection, file_id)))
    change.db.execute("DELETE FROM store_files WHERE collection = ? AND file = ?", (collection.name, file_id))
