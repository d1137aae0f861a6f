"""The table of watched folders."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from index.errors import NotFound, shown
from index.records.catalog import as_json
from index.storage.database import Connection


@dataclass(frozen=True)
class Folder:
    key: int
    id: str
    collection: str  # Its name. The collection itself is made once the model has loaded.
    path: str  # Absolute, with the links that the user named.
    exclude: tuple[str, ...]
    allows: str | None  # If --watch named it, the real path that may therefore be read.
    identity: str | None  # Its device and inode when it was last seen whole.


def _folder(row: Sequence[Any]) -> Folder:
    key, folder_id, collection, path, exclude, allows, identity = row
    patterns = msgspec.json.decode(exclude, type=tuple[str, ...])
    return Folder(
        key, folder_id, collection, os.fsdecode(path), patterns, allows and os.fsdecode(allows), identity
    )


def every(db: Connection, collection: str | None = None) -> list[Folder]:
    sql = "SELECT * FROM folders WHERE collection = coalesce(?, collection) ORDER BY key"
    return list(map(_folder, db.execute(sql, (collection,))))


def get(db: Connection, collection: str, folder_id: str) -> Folder:
    for folder in every(db, collection):
        if folder.id == folder_id:
            return folder
    raise NotFound(
        f"{collection!r} has no folder {shown(folder_id)}. GET /collections/{collection}/folders lists them.",
        "id",
    )


def create(db: Connection, collection: str, path: str) -> Folder:
    folder_id = secrets.token_hex(8)
    db.execute(
        "INSERT INTO folders (id, collection, path, exclude) VALUES (?, ?, ?, '[]')",
        (folder_id, collection, os.fsencode(path)),
    )
    return get(db, collection, folder_id)


def update(db: Connection, folder: Folder) -> None:
    allows = folder.allows and os.fsencode(folder.allows)
    sql = "UPDATE folders SET path = ?, exclude = ?, allows = ? WHERE key = ?"
    db.execute(sql, (os.fsencode(folder.path), as_json(folder.exclude), allows, folder.key))


def set_identity(db: Connection, folder: Folder, identity: str) -> None:
    db.execute("UPDATE folders SET identity = ? WHERE key = ?", (identity, folder.key))


def absorb(db: Connection, outer: Folder, inner: Folder) -> None:
    """The inner folder's files become the outer one's."""
    db.execute("UPDATE sources SET folder = ? WHERE folder = ?", (outer.key, inner.key))
    remove(db, inner)


def remove(db: Connection, folder: Folder) -> None:
    """Its files must have left it."""
    db.execute("DELETE FROM folders WHERE key = ?", (folder.key,))
