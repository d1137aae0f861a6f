"""Finds what is wrong in a data folder, and how each fault is mended."""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np

from index import catalog
from index.errors import shown
from index.filters import metadata
from index.hnsw.graph_files import Untrusted
from index.keywords import fts
from index.reading import read_items
from index.records import Collection, Item
from index.storage import durable
from index.storage.database import Connection, scalar
from index.storage.originals import wanted_hashes
from index.store import Change, Store

# Hands a damaged item over to be embedded again. False if it has no content for that.
Requeue = Callable[[Change, Collection, Item], bool]

_RESTORE = "Restore a backup."
_OWNERS = {
    "parts": "item NOT IN (SELECT key FROM items)",
    "vectors": "label NOT IN (SELECT label FROM parts)",
    "fields": "item NOT IN (SELECT key FROM items)",
    "originals": "item NOT IN (SELECT key FROM items)",
}
_COUNTS = (
    "(SELECT count(*) FROM items WHERE collection = ?1), (SELECT count(*) FROM parts WHERE collection = ?1)"
)


@dataclass(frozen=True)
class Problem:
    message: str
    mend: Callable[[], str] | None = None  # Says what it did.
    remains: bool = False  # Even after `mend`.


def problems(store: Store, requeue: Requeue) -> Iterator[Problem]:
    """Each stage looks afresh, so a problem may be mended before the next is asked for."""
    try:
        with store.database.read() as db:
            verdict = scalar(db, "PRAGMA integrity_check")
            collections = catalog.every(db, hidden=True)
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict)
        yield from _stray_rows(store)
        for collection in collections:
            yield from _counts(store, collection)
            yield from _items(store, collection, requeue)
            yield from _keywords(store, collection)
            yield from _graphs(store, collection)
        yield from _media(store)
    except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
        yield Problem(f"The database is damaged: {error}. {_RESTORE}")


def _run(store: Store, done: str, sql: str, *parameters: object) -> str:
    with store.database.write() as db:
        db.execute(sql, parameters)
    return done


def _stray_rows(store: Store) -> Iterator[Problem]:
    for table, stray in _OWNERS.items():
        with store.database.read() as db:
            count = scalar(db, f"SELECT count(*) FROM {table} WHERE {stray}")
        if count:
            mend = partial(_run, store, "Removed them.", f"DELETE FROM {table} WHERE {stray}")
            yield Problem(f"{count} rows of {table} belong to no item.", mend)


def _counts(store: Store, collection: Collection) -> Iterator[Problem]:
    with store.database.read() as db:
        counts = db.execute(f"SELECT {_COUNTS}", (collection.key,)).fetchone()
    if counts != (collection.item_count, collection.part_count):
        sql = f"UPDATE collections SET (item_count, part_count) = ({_COUNTS}), version = version + 1 WHERE key = ?1"
        mend = partial(_run, store, "Counted again.", sql, collection.key)
        yield Problem(f"The counts of {collection.name!r} are wrong.", mend)


def _each_item(db: Connection, collection: Collection) -> Iterator[tuple[int, Item]]:
    for (key,) in db.execute("SELECT key FROM items WHERE collection = ?", (collection.key,)):
        yield key, read_items(db, [key], text=False)[key]


def _is_sound(vector: object, width: int) -> bool:
    if not isinstance(vector, bytes) or len(vector) != 4 * width:
        return False
    with np.errstate(all="ignore"):
        return bool(abs(np.linalg.norm(np.frombuffer(vector, "<f4")) - 1) < 1e-3)


def _items(store: Store, collection: Collection, requeue: Requeue) -> list[Problem]:
    def embed_again(key: int) -> str:
        with store.change() as change:
            queued = requeue(change, collection, read_items(change.db, [key])[key])
            change.edit(catalog.get(change.db, collection.name)).remove([key])
        return "The server will embed it again." if queued else "Removed it, as it has no content to embed."

    def index_again(key: int, item: Item) -> str:
        with store.change() as change:
            change.edit(catalog.get(change.db, collection.name)).set_metadata(key, item.metadata)
        return "Rebuilt it."

    found = []
    with store.database.read() as db:
        for key, item in _each_item(db, collection):
            name = f"Item {shown(item.id)} of {collection.name!r}"
            vectors = db.execute(
                "SELECT vector FROM parts LEFT JOIN vectors USING (label) WHERE item = ?", (key,)
            )
            fields = db.execute("SELECT path, kind, value, in_array FROM fields WHERE item = ?", (key,))
            if [_is_sound(vector, collection.space.width) for (vector,) in vectors] != [
                True
            ] * item.part_count:
                found.append(Problem(f"{name} has missing or damaged vectors.", partial(embed_again, key)))
            elif set(fields) != metadata.rows(item.metadata):
                found.append(
                    Problem(f"{name} has a wrong index of its metadata.", partial(index_again, key, item))
                )
    return found


def _keywords(store: Store, collection: Collection) -> Iterator[Problem]:
    def rows(db: Connection) -> Iterator[tuple[int, str, str]]:
        sql = """SELECT label, coalesce(parts.text, iif(span IS NULL AND part_count = 1, items.text, NULL), '')
            FROM parts JOIN items ON items.key = item WHERE item = ?"""
        for key, item in _each_item(db, collection):
            yield from ((label, item.heading, text) for label, text in db.execute(sql, (key,)))

    def rebuild() -> str:
        with store.database.write() as db:
            fts.drop_table(db, collection.key)
            fts.create_table(db, collection.key)
            fts.add(db, collection.key, rows(db))
        return "Rebuilt it."

    with store.database.write() as db:  # FTS5 takes its check as an insert.
        sound = fts.is_sound(db, collection.key, {label for label, *texts in rows(db) if any(texts)})
    if not sound:
        yield Problem(f"The keyword index of {collection.name!r} is damaged.", rebuild)


def _graphs(store: Store, collection: Collection) -> Iterator[Problem]:
    def rebuild(size: int) -> str:
        store.graphs.discard(collection, {size})
        store.graphs.follow(collection.key, 2**62)
        return "Rebuilt it."

    for size in sorted(store.graphs.files.saved_dimensions(collection)):
        try:
            with store.view(collection.name) as view:
                store.graphs.files.load(view, size)
        except (Untrusted, LookupError, ValueError) as reason:
            message = (
                f"The {size}-wide graph of {collection.name!r} cannot be used: {str(reason).rstrip('.')}."
            )
            yield Problem(message, partial(rebuild, size))


def _media(store: Store) -> Iterator[Problem]:
    def set_aside(sha256: str) -> str:
        durable.publish(store.originals.path(sha256), store.folder / "damaged" / sha256)
        return "Moved it to damaged/. Add the file again (`add --force`), or delete the item."

    with store.database.read() as db:
        hashes = wanted_hashes(db)
    for sha256 in sorted(hashes):
        path = store.originals.path(sha256)
        if path.is_file() and durable.sha256_of(path) == sha256:
            continue
        with store.database.read() as db:
            owner = scalar(db, "SELECT id FROM originals JOIN items ON key = item WHERE sha256 = ?", sha256)
        name = f"The file {sha256[:12]} of {'a job' if owner is None else f'item {shown(owner)}'}"
        if path.is_file():
            yield Problem(f"{name} does not match its checksum.", partial(set_aside, sha256), remains=True)
        else:
            yield Problem(f"{name} is missing. Add the file again (`add --force`), or delete the item.")
