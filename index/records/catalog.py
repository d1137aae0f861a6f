"""The table of collections."""

import re
import secrets
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec

from index.errors import Conflict, InvalidInput, NotFound, shown
from index.keywords import fts, metadata_words
from index.records.types import Collection, Settings, Space
from index.storage.database import Connection

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}"
_HIDDEN = "."  # The prefix of hidden collections. A user's collection name cannot start with it.
_SELECT = "SELECT key, name, generation, space, settings, item_count, vector_count, version FROM collections"


def check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInput(
            f"{shown(name)} is not a collection name: use up to 63 letters, digits, dots, dashes and "
            "underscores, starting with a letter or digit.",
            "name",
        )
    return name


def shadow_name(name: str) -> str:
    """Returns the name of the hidden collection in which a reindex builds the new parts for collection `name`."""
    return _HIDDEN + name


def public_name(collection: Collection) -> str:
    return collection.name.removeprefix(_HIDDEN)


def check_space(collection: Collection, space: Space) -> None:
    if collection.space != space and collection.item_count:
        other = "other prompts" if str(space) == str(collection.space) else str(space)
        raise Conflict(
            f"{collection.name!r} was built with {collection.space}, but this server has {other}. "
            f"Start it with that model, or POST /collections/{collection.name}/reindex.",
            code="model_mismatch",
        )


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@lru_cache(maxsize=256)
def _decoded(space: str, settings: str) -> tuple[Space, Settings]:
    return msgspec.json.decode(space, type=Space), msgspec.json.decode(settings, type=Settings)


def _collection(row: Sequence[Any]) -> Collection:
    key, name, generation, space, settings, items, vectors, version = row
    return Collection(key, name, generation, *_decoded(space, settings), items, vectors, version)


def find(db: Connection, name: str) -> Collection | None:
    row = db.execute(f"{_SELECT} WHERE name = ?", (name,)).fetchone()
    return _collection(row) if row else None


def by_key(db: Connection, key: int) -> Collection | None:
    row = db.execute(f"{_SELECT} WHERE key = ?", (key,)).fetchone()
    return _collection(row) if row else None


def by_generation(db: Connection, generation: str) -> Collection | None:
    row = db.execute(f"{_SELECT} WHERE generation = ?", (generation,)).fetchone()
    return _collection(row) if row else None


def shadow(db: Connection, name: str) -> Collection | None:
    return find(db, shadow_name(name))


def get(db: Connection, name: str) -> Collection:
    if collection := find(db, name):
        return collection
    raise NotFound(f"There is no collection {shown(name)}. GET /collections lists them.", "name")


def every(db: Connection, *, hidden: bool = False) -> list[Collection]:
    found = map(_collection, db.execute(f"{_SELECT} ORDER BY name"))
    return [collection for collection in found if hidden or not collection.name.startswith(_HIDDEN)]


def create(db: Connection, name: str, space: Space, settings: Settings) -> Collection:
    db.execute(
        "INSERT INTO collections (name, generation, space, settings) VALUES (?, ?, ?, ?)",
        (name, secrets.token_hex(8), as_json(space), as_json(settings)),
    )
    collection = get(db, name)
    fts.create_table(db, collection.key)
    return collection


def set_settings(db: Connection, collection: Collection, settings: Settings) -> None:
    db.execute("UPDATE collections SET settings = ? WHERE key = ?", (as_json(settings), collection.key))


def remove_parts(db: Connection, collection: Collection) -> None:
    key = (collection.key,)
    db.execute("DELETE FROM vectors WHERE key IN (SELECT vector FROM parts WHERE collection = ?)", key)
    db.execute("DELETE FROM parts WHERE collection = ?", key)
    fts.drop_table(db, collection.key)


def remove(db: Connection, collection: Collection) -> list[str]:
    """Removes the collection with its items and parts. Returns the hashes of the originals that its items referred to."""
    key = (collection.key,)
    its_items = "item IN (SELECT key FROM items WHERE collection = ?)"
    hashes = [sha256 for (sha256,) in db.execute(f"SELECT sha256 FROM originals WHERE {its_items}", key)]
    for table in ("originals", "annotations", "unannotated"):
        db.execute(f"DELETE FROM {table} WHERE {its_items}", key)
    db.execute(f"DELETE FROM job_items WHERE state = 'pending' AND {its_items}", key)
    remove_parts(db, collection)
    metadata_words.drop_table(db, collection.key)
    for table in ("fields", "items"):
        db.execute(f"DELETE FROM {table} WHERE collection = ?", key)
    db.execute("DELETE FROM collections WHERE key = ?", key)
    return hashes
