"""Finds what is wrong in a data folder, and how each fault is mended."""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import msgspec

from index.errors import shown
from index.filters import metadata
from index.hnsw.graph_files import Untrusted
from index.keywords import keyword_rebuild
from index.queue.work_queue import Requester, awaiting_facts
from index.records import catalog, inputs
from index.records.snapshot import read_items, read_parts
from index.records.types import Collection, Item
from index.storage import durable
from index.storage.database import Connection, scalar
from index.storage.originals import holders, wanted_hashes
from index.store import Store
from index.vectors import from_bytes

_RESTORE = "Restore a backup."
_OWNERS = {
    "parts": "item NOT IN (SELECT key FROM items)",
    "vectors": "key NOT IN (SELECT vector FROM parts WHERE vector IS NOT NULL)",
    "fields": "item NOT IN (SELECT key FROM items)",
    "facts": "item NOT IN (SELECT key FROM items)",
    "namesakes": "item NOT IN (SELECT key FROM items)",
    "annotations": "item NOT IN (SELECT key FROM items)",
    "queue": "item NOT IN (SELECT key FROM items)",
    "edits": "source NOT IN (SELECT key FROM sources)",
    "originals": "item NOT IN (SELECT key FROM items)",
}
_COUNTS = """(SELECT count(*) FROM items WHERE collection = ?1 AND hidden = 0),
    (SELECT count(vector) FROM parts WHERE collection = ?1)"""
_QUEUES = """SELECT collection, stage, job, folder, lane, modality, sum(parts), sum(tokens) FROM queue
    WHERE error IS NULL GROUP BY 1, 2, 3, 4, 5, 6"""


@dataclass(frozen=True)
class Problem:
    message: str
    mend: Callable[[], str] | None = None  # Repairs it, and returns a description of the repair.
    remains: bool = False  # Whether the problem remains even after `mend`.


def problems(store: Store) -> Iterator[Problem]:
    """Yields the data folder's problems. Each check reads the current state, so the caller may mend problems as they come."""
    try:
        with store.database.read() as db:
            verdict = scalar(db, "PRAGMA integrity_check")
            collections = catalog.every(db, shadows=True)
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict)
        yield from _stray_rows(store)
        yield from _queues(store)
        for collection in collections:
            yield from _counts(store, collection)
            yield from _items(store, collection)
            yield from _keywords(store, collection)
            yield from _graphs(store, collection)
        yield from _media(store)
    except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
        yield Problem(f"The database is damaged: {error}. {_RESTORE}")


def _run(store: Store, done: str, *statements: str, parameters: tuple[object, ...] = ()) -> str:
    with store.database.write() as db:
        for sql in statements:
            db.execute(sql, parameters)
    return done


def _stray_rows(store: Store) -> Iterator[Problem]:
    for table, stray in _OWNERS.items():
        with store.database.read() as db:
            count = scalar(db, f"SELECT count(*) FROM {table} WHERE {stray}")
        if count:
            mend = partial(_run, store, "Removed them.", f"DELETE FROM {table} WHERE {stray}")
            yield Problem(f"{count} rows of {table} belong to no item.", mend)


def _queues(store: Store) -> Iterator[Problem]:
    with store.database.read() as db:
        is_sound = set(db.execute(_QUEUES)) == set(db.execute("SELECT * FROM queue_totals"))
    if not is_sound:
        mend = partial(
            _run, store, "Counted again.", "DELETE FROM queue_totals", f"INSERT INTO queue_totals {_QUEUES}"
        )
        yield Problem("The counts of the work that is left are wrong.", mend)


def _counts(store: Store, collection: Collection) -> Iterator[Problem]:
    with store.database.read() as db:
        counts = db.execute(f"SELECT {_COUNTS}", (collection.key,)).fetchone()
        collection = catalog.current(db, collection)
    if counts != (collection.item_count, collection.vector_count):
        sql = f"UPDATE collections SET (item_count, vector_count) = ({_COUNTS}), version = version + 1 WHERE key = ?1"
        mend = partial(_run, store, "Counted again.", sql, parameters=(collection.key,))
        yield Problem(f"The counts of {collection.name!r} are wrong.", mend)


def _each_item(db: Connection, collection: Collection) -> Iterator[tuple[int, Item]]:
    """Yields (key, item) for each item. For a shadow collection, these are the items of the collection being reindexed."""
    owner = catalog.get(db, collection.name)
    for (key,) in db.execute("SELECT key FROM items WHERE collection = ?", (owner.key,)):
        yield key, read_items(db, [key], text=False, parts_in=collection)[key]


def _stored_vectors(db: Connection, collection: Collection, key: int) -> list[tuple[int, object]]:
    """For each of an item's parts: whether it is in the queue, and its vector as it is stored."""
    sql = """SELECT parts.key IN (SELECT key FROM queue), vectors.vector FROM parts LEFT JOIN vectors ON vectors.key = parts.vector
        WHERE item = ? AND collection = ? ORDER BY number"""
    return db.execute(sql, (key, collection.key)).fetchall()


def _queue_again(store: Store, collection: Collection, key: int) -> str:
    """Queues an item for the worker again. Its undamaged vectors are kept, and the worker computes the others."""
    with store.change() as change:
        db, collection = change.db, catalog.current(change.db, collection)
        item = read_items(db, [key], parts_in=collection)[key]
        if item.origin.given_vector and not item.text and not collection.is_shadow:
            change.items(collection).delete([key])
            return "Removed it, as it has no content to embed."
        parts = read_parts(db, collection.key, key, vectors=False)
        if parts and len(parts) == item.part_count and not item.origin.given_vector:
            item.parts = parts
            inputs.hash_inputs(collection.space, collection.settings, item)
            for part, (_, vector) in zip(parts, _stored_vectors(db, collection, key), strict=True):
                part.vector = from_bytes(vector, collection.space.width)
        change.parts(collection).replace({key: item}, Requester())
    return "The server will embed it again."


def _items(store: Store, collection: Collection) -> list[Problem]:
    def index_again(key: int, item: Item) -> str:
        with store.change() as change:
            change.items(catalog.get(change.db, collection.name)).set_metadata(key, item.metadata)
        return "Rebuilt it."

    def derive_again(key: int) -> str:
        with store.change() as change:
            change.items(catalog.get(change.db, collection.name)).facts.refresh([key])
        return "Derived them again."

    found = []
    with store.database.read() as db:
        for key, item in _each_item(db, collection):
            name = f"Item {shown(item.id)} of {collection.name!r}"
            sound = [
                bool(is_queued)
                or item.origin.name_only
                or from_bytes(vector, collection.space.width) is not None
                for is_queued, vector in _stored_vectors(db, collection, key)
            ]
            fields = set(db.execute("SELECT path, kind, value, in_array FROM fields WHERE item = ?", (key,)))
            if sound != [True] * max(1, item.part_count):
                mend = partial(_queue_again, store, collection, key)
                found.append(Problem(f"{name} has missing or damaged vectors.", mend))
            elif collection.item_count and item.source and not (item.facts or awaiting_facts(db, [key])):
                found.append(Problem(f"{name} has no date or kind.", partial(derive_again, key)))
            elif collection.item_count and fields != metadata.rows(item.shown_metadata):
                found.append(
                    Problem(f"{name} has a wrong index of its metadata.", partial(index_again, key, item))
                )
    return found


def _keywords(store: Store, collection: Collection) -> Iterator[Problem]:
    def rebuild() -> str:
        with store.database.write() as db:
            keyword_rebuild.rebuild(db, collection.key)
        return "Rebuilt it."

    with store.database.write() as db:  # FTS5's integrity check is an INSERT, so it needs the writer.
        sound = keyword_rebuild.is_sound(db, collection.key)
    if not sound:
        yield Problem(f"The keyword index of {collection.name!r} is damaged.", rebuild)


def _graphs(store: Store, collection: Collection) -> Iterator[Problem]:
    def rebuild(size: int) -> str:
        store.graphs.discard(collection, {size})
        store.graphs.follow(collection.generation, 2**62)
        return "Rebuilt it."

    for size in sorted(store.graphs.files.saved_dimensions(collection)):
        try:
            with store.database.read() as db:
                store.graphs.files.load(store.view_in(db, catalog.current(db, collection)), size)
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
            owner = next((f"item {shown(item_id)}" for _, item_id in holders(db, sha256)), "no item")
        name = f"The file {sha256[:12]} of {owner}"
        if path.is_file():
            yield Problem(f"{name} does not match its checksum.", partial(set_aside, sha256), remains=True)
        else:
            yield Problem(f"{name} is missing. Add the file again (`add --force`), or delete the item.")
