"""The steps of the upgrade from format 1 that SQL alone cannot do.

`finish_upgrade` runs in one transaction, after all the migrations. Format 2 kept format 1's graph files, so it needs
`convert_graphs` too.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from index.change import Change
from index.hnsw import graph
from index.hnsw.graph_files import Untrusted, read_header, write_header
from index.queue import jobs, shadow_collection
from index.queue.jobs import Failure, Job, Member
from index.queue.work_queue import Requester
from index.records import catalog, inputs
from index.records.inputs import Content
from index.records.snapshot import items_by_id, read_items, read_parts
from index.records.types import Collection, Item, Part
from index.storage.database import Connection, Database, scalar
from index.vectors import Floats, from_bytes


class SavedVectors:
    """The vectors that unfinished jobs of format 1 had computed. Each is kept until its job ends.

    The upgrade cannot give them to their parts, because they are keyed by the model's prepared input, which needs the model.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        with database.read() as db:
            self._exist = bool(scalar(db, "SELECT 1 FROM job_vectors"))

    def find(self, keys: Sequence[bytes], width: int) -> Floats | None:
        if not self._exist:
            return None
        sql = f"SELECT vector FROM job_vectors WHERE input IN ({','.join('?' * len(keys))})"
        with self._database.read() as db:
            return from_bytes(scalar(db, sql, *keys), width)


def has_work(db: Connection) -> bool:
    return bool(scalar(db, "SELECT 1 FROM sqlite_master WHERE name = 'format_1_work'"))


def finish_upgrade(change: Change) -> None:
    db = change.db
    for collection in catalog.every(db, shadows=True):
        _hash_inputs(db, collection)
    for job in jobs.open_jobs(db, "reindex"):
        if shadow := catalog.shadow(db, job.collection):
            _adopt_parts(change, job, shadow)
    for job in jobs.open_jobs(db, "add"):
        _store_items(change, job)
        change.effects.touched_jobs.add(job.key)
    change.effects.wanted_originals.clear()  # A missing original should fail only its item, not the upgrade.
    db.execute("DROP TABLE format_1_work")


def _hash_inputs(db: Connection, collection: Collection) -> None:
    sql = "SELECT key FROM items WHERE collection = ? AND json_extract(origin, '$.given_vector') IS NULL"
    for (key,) in db.execute(sql, (collection.key,)).fetchall():
        item = read_items(db, [key])[key]
        item.parts = read_parts(db, collection.key, key, vectors=False)
        inputs.hash_inputs(collection.space, collection.settings, item)
        db.executemany(
            "UPDATE parts SET input = ? WHERE item = ? AND collection = ? AND number = ?",
            [(part.input, key, collection.key, number) for number, part in enumerate(item.parts)],
        )


def _adopt_parts(change: Change, job: Job, shadow: Collection) -> None:
    """Moves a format 1 reindex's new parts from its copies of the items to the items themselves, and removes the copies."""
    db = change.db
    pairs = db.execute(
        "SELECT served.key, copy.key FROM items AS copy JOIN items AS served USING (id, digest)"
        " WHERE copy.collection = ? AND served.collection = ?",
        (shadow.key, catalog.get(db, job.collection).key),
    )
    db.executemany("UPDATE parts SET item = ? WHERE item = ?", pairs.fetchall())
    copies = [key for (key,) in db.execute("SELECT key FROM items WHERE collection = ?", (shadow.key,))]
    change.items(shadow).remove(copies)
    shadow_collection.queue_missing(change, job, shadow)


def _store_items(change: Change, job: Job) -> None:
    """Stores a format 1 job's pending items in their collection. In format 1, the job held them until they were embedded."""
    db, collection = change.db, catalog.find(change.db, job.collection)
    if collection is None:
        return
    writer = change.items(collection)
    sql = "SELECT position, request_index, id, expected_parts, metadata, content FROM format_1_work WHERE job = ?"
    for position, index, item_id, expected_parts, metadata, packed in db.execute(sql, (job.key,)):
        content = msgspec.msgpack.decode(packed, type=Content)
        origin = content.origin
        if origin.media:
            origin = msgspec.structs.replace(origin, kept=collection.settings.keep_originals)
        item = Item(
            item_id, content.digest(), content.title, content.text, msgspec.json.decode(metadata), origin
        )
        item.part_count = expected_parts
        if content.vector is not None:
            if len(content.vector) != 4 * collection.space.width:
                message = f"The vector does not have the full width, {collection.space.width}."
                jobs.add_failures(db, job, [Failure(index, item_id, message)])
                continue
            item.parts = [Part("text", np.frombuffer(content.vector, "<f4"), content.text)]
        key, before = items_by_id(db, collection.key, [item_id]).get(item_id, (0, None))
        if before and before.digest != item.digest:
            _set_vectors_aside(db, job, key)
        written = writer.put([item], Requester(job.key), unread_replaces=True)[item_id]
        jobs.add_members(db, job.key, [Member(position, index, item_id, written.key, is_new=before is None)])


def _set_vectors_aside(db: Connection, job: Job, item: int) -> None:
    """Saves an item's vectors in `job_vectors`, before the item is replaced.

    The replacement may have the same inputs, but that is not known until it is read, which needs the model.
    """
    db.execute(
        "INSERT OR IGNORE INTO job_vectors SELECT ?, input, vectors.vector"
        " FROM parts JOIN vectors ON vectors.key = parts.vector WHERE item = ? AND input IS NOT NULL",
        (job.key, item),
    )


def convert_graphs(folder: Path) -> None:
    """Rewrites each old `.graph` file with one list of shards. The old layout had the last shard among its own fields.

    A graph that is not converted is rebuilt from the stored vectors when it is first used.
    """
    for path in folder.glob("*.graph"):
        with suppress(OSError, Untrusted, msgspec.DecodeError):
            old = msgspec.msgpack.decode(read_header(path))
            if "shards" in old:  # An upgrade that was interrupted has converted it.
                continue
            shards = [
                {"checksum": shard["checksum"], "nodes": shard["nodes"], "keys": shard["labels"]}
                for shard in (*old.get("earlier", ()), old)
            ]
            # Format 1 saved a graph of any size as one shard.
            if len(old["labels"]) // 8 > graph.SHARD_SIZE:
                for file in folder.glob(f"{path.stem}.*"):
                    file.unlink()
                continue
            header = {"generation": old["generation"], "dimensions": old["dimensions"], "shards": shards}
            write_header(path, header | {"last_key": old["last_label"], "clean_at": old.get("clean_at", 0)})
