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
    collection: str  # The collection's name. The collection itself is created once the model has loaded.
    path: str  # Absolute. Symbolic links in the path that the user gave are not resolved.
    exclude: tuple[str, ...]
    # For a folder named by --watch: the resolved path, which the server may therefore read.
    allows: str | None
    identity: str | None  # The folder's device and inode when it was last seen intact.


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
    """Moves the inner folder's files to the outer folder, and removes the inner folder's record."""
    db.execute("UPDATE sources SET folder = ? WHERE folder = ?", (outer.key, inner.key))
    remove(db, inner)


def remove(db: Connection, folder: Folder) -> None:
    """Removes the folder's record. The caller must first have moved or removed its files."""
    db.execute("DELETE FROM folders WHERE key = ?", (folder.key,))
