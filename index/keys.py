"""The table of scoped keys. It holds their digests, never the keys."""

from dataclasses import dataclass

import msgspec

from index.catalog import as_json
from index.storage.database import Connection


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    digest: bytes
    collections: tuple[str, ...]
    may_write: bool
    created_at: str


def every(db: Connection) -> list[Key]:
    """Oldest first."""
    rows = db.execute("SELECT id, name, digest, collections, may_write, created_at FROM keys ORDER BY rowid")
    return [
        Key(key_id, name, digest, tuple(msgspec.json.decode(collections)), bool(may_write), created_at)
        for key_id, name, digest, collections, may_write, created_at in rows
    ]


def add(db: Connection, key: Key) -> None:
    row = key.id, key.name, key.digest, as_json(key.collections), key.may_write, key.created_at
    db.execute("INSERT INTO keys VALUES (?, ?, ?, ?, ?, ?)", row)


def remove(db: Connection, key_id: str) -> None:
    db.execute("DELETE FROM keys WHERE id = ?", (key_id,))
