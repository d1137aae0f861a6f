"""A collection's description as a vector store, and its batches. Every collection is a store, even with no row in `stores`."""

from typing import NamedTuple

import msgspec

from index.errors import NotFound, shown
from index.records.catalog import as_json
from index.storage.database import Connection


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
