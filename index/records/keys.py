"""The table of scoped keys. It holds their digests, never the keys."""

from dataclasses import dataclass
from typing import Any

import msgspec

from index.records.catalog import as_json
from index.storage.database import Connection


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    digest: bytes
    collections: tuple[str, ...]
    may_write: bool
    created_at: str
    is_suspended: bool = False
    filter: dict[str, Any] | None = None


def every(db: Connection) -> list[Key]:
    """Oldest first."""
    sql = """SELECT id, name, digest, collections, may_write, created_at, is_suspended, coalesce(filter, 'null')
        FROM keys ORDER BY rowid"""
    decoded = msgspec.json.decode
    return [
        Key(key_id, name, digest, tuple(decoded(names)), bool(writes), made, bool(suspended), decoded(where))
        for key_id, name, digest, names, writes, made, suspended, where in db.execute(sql)
    ]


def add(db: Connection, key: Key) -> None:
    row = key.id, key.name, key.digest, as_json(key.collections), key.may_write, key.created_at
    db.execute("INSERT INTO keys VALUES (?, ?, ?, ?, ?, ?, 0, ?)", (*row, key.filter and as_json(key.filter)))


def suspend_all(db: Connection) -> int:
    return db.execute("UPDATE keys SET is_suspended = 1").rowcount


def enable(db: Connection, key_id: str) -> None:
    db.execute("UPDATE keys SET is_suspended = 0 WHERE id = ?", (key_id,))


def forget_collection(db: Connection, name: str, deleted_by: Key | None) -> None:
    """Removes a deleted collection's name from the keys, so that they give no access to a later collection of that name.

    The key that deleted the collection keeps the name, so that it may create the collection again.
    """
    for key in every(db):
        if name in key.collections and not (deleted_by and key.id == deleted_by.id):
            others = [each for each in key.collections if each != name]
            db.execute("UPDATE keys SET collections = ? WHERE id = ?", (as_json(others), key.id))


def remove(db: Connection, key_id: str) -> None:
    db.execute("DELETE FROM keys WHERE id = ?", (key_id,))
