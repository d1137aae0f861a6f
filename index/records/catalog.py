"""The table of collections."""

import secrets
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec

from index.errors import Conflict, NotFound, shown
from index.keywords import fts, metadata_words
from index.records.types import Collection, Settings, Space
from index.storage.database import Connection

_SELECT = "SELECT key, name, is_shadow, generation, space, settings, item_count, vector_count, version FROM collections"


def check_space(collection: Collection, space: Space) -> None:
    if collection.space != space and collection.item_count:
        other = "other prompts" if str(space) == str(collection.space) else str(space)
        raise Conflict(
            f"{collection.name!r} was built with {collection.space}, but this server has {other}. "
            f"Start the server with the collection's model, or POST /collections/{collection.name}/reindex.",
            code="model_mismatch",
        )


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@lru_cache(maxsize=256)
def _decoded(space: str, settings: str) -> tuple[Space, Settings]:
    return msgspec.json.decode(space, type=Space), msgspec.json.decode(settings, type=Settings)


def _collection(row: Sequence[Any]) -> Collection:
    key, name, is_shadow, generation, space, settings, *counts = row
    return Collection(key, name, bool(is_shadow), generation, *_decoded(space, settings), *counts)


def _one(db: Connection, condition: str, parameter: object) -> Collection | None:
    row = db.execute(f"{_SELECT} WHERE {condition}", (parameter,)).fetchone()
    return _collection(row) if row else None


def find(db: Connection, name: str) -> Collection | None:
    return _one(db, "name = ? AND is_shadow = 0", name)


def shadow(db: Connection, name: str) -> Collection | None:
    """Returns the collection in which a reindex builds the new parts for the collection `name`."""
    return _one(db, "name = ? AND is_shadow = 1", name)


def by_key(db: Connection, key: int) -> Collection | None:
    return _one(db, "key = ?", key)


def by_generation(db: Connection, generation: str) -> Collection | None:
    return _one(db, "generation = ?", generation)


def current(db: Connection, collection: Collection) -> Collection:
    """Reads the collection again, for a caller whose copy may date from an earlier transaction."""
    return by_key(db, collection.key) or get(db, collection.name)


def get(db: Connection, name: str) -> Collection:
    if collection := find(db, name):
        return collection
    raise NotFound(f"There is no collection {shown(name)}. GET /collections lists them.", "name")


def every(db: Connection, *, shadows: bool = False) -> list[Collection]:
    return list(map(_collection, db.execute(f"{_SELECT} WHERE is_shadow <= ? ORDER BY name", (shadows,))))


def create(
    db: Connection, name: str, space: Space, settings: Settings, *, is_shadow: bool = False
) -> Collection:
    generation = secrets.token_hex(8)
    key = db.execute(
        "INSERT INTO collections (name, is_shadow, generation, space, settings) VALUES (?, ?, ?, ?, ?)",
        (name, is_shadow, generation, as_json(space), as_json(settings)),
    ).lastrowid
    assert key
    fts.create_table(db, key)
    return Collection(key, name, is_shadow, generation, space, settings, 0, 0, 0)


def set_settings(db: Connection, collection: Collection, settings: Settings) -> None:
    db.execute("UPDATE collections SET settings = ? WHERE key = ?", (as_json(settings), collection.key))


def remove_parts(db: Connection, collection: Collection) -> None:
    key = (collection.key,)
    db.execute("DELETE FROM vectors WHERE key IN (SELECT vector FROM parts WHERE collection = ?)", key)
    db.execute("DELETE FROM queue WHERE key IN (SELECT key FROM parts WHERE collection = ?)", key)
    db.execute("DELETE FROM parts WHERE collection = ?", key)
    fts.drop_table(db, collection.key)


def remove(db: Connection, collection: Collection) -> list[str]:
    """Removes the collection with its items and parts. Returns the hashes of the originals that its items referred to."""
    key = (collection.key,)
    its_items = "item IN (SELECT key FROM items WHERE collection = ?)"
    hashes = [sha256 for (sha256,) in db.execute(f"SELECT sha256 FROM originals WHERE {its_items}", key)]
    for table in ("originals", "annotations", "queue"):
        db.execute(f"DELETE FROM {table} WHERE {its_items}", key)
    db.execute(f"DELETE FROM job_items WHERE state = 'pending' AND {its_items}", key)
    remove_parts(db, collection)
    metadata_words.drop_table(db, collection.key)
    for table in ("fields", "facts", "namesakes", "items", "hidden_versions"):
        db.execute(f"DELETE FROM {table} WHERE collection = ?", key)
    db.execute("DELETE FROM collections WHERE key = ?", key)
    return hashes
