"""Versions of files that are stored, but cannot be found.

A long file is stored in steps as a hidden version, so that other writes need not wait, and then appears in one short
transaction. The version that it replaces is hidden in the same transaction. If a job brought the new version, the old version is
kept until the job ends, so that a cancel can bring it back.
"""

from collections.abc import Collection as Keys
from typing import Literal

import msgspec
from msgspec import Struct

from index.errors import Stale
from index.queue import work_queue
from index.queue.work_queue import Requester
from index.records import edits, sources
from index.records.edits import FileEdits
from index.records.file_facts import FactChanges, UnchangedItems
from index.records.item_writer import Draft, ItemWriter
from index.storage.database import LISTED, Connection, integers, listed, scalar

# A draft is being written. A kept version waits for its job to end. A discarded version waits to be erased.
State = Literal["draft", "kept", "discarded"]

ITEMS_IN_A_STEP = 1000


class Undo(Struct):
    """What a kept version needs, besides its items, to become the file's version again."""

    sha256: str | None
    edits: FileEdits
    added: list[int] = []  # The keys of the new version's own items.
    facts: FactChanges = []  # The changes to the items that both versions share.


def _create(writer: ItemWriter, state: State, requester: Requester, source: int | None = None) -> int:
    sql = "INSERT INTO hidden_versions (collection, state, job, folder, source) VALUES (?, ?, ?, ?, ?)"
    values = writer.view.collection.key, state, requester.job, requester.folder, source
    return writer.db.execute(sql, values).lastrowid or 0


def begin(writer: ItemWriter, requester: Requester) -> Draft:
    return Draft(_create(writer, "draft", requester))


def check_exists(writer: ItemWriter, draft: Draft) -> None:
    """Raises Stale if the draft has gone with its collection."""
    if not scalar(writer.db, "SELECT 1 FROM hidden_versions WHERE key = ? AND state = 'draft'", draft.key):
        raise Stale


def check_current(writer: ItemWriter, draft: Draft) -> None:
    """Raises Stale if any of the stored items that the draft replaces or shares has changed since it was compared."""
    check_exists(writer, draft)
    keys = listed([*_with_same_ids(writer, draft), *draft.shared])
    sql = f"SELECT count(*), total(key + revision) FROM items WHERE key IN {LISTED} AND hidden = 0"
    if writer.db.execute(sql, (keys,)).fetchone() != (draft.compared, draft.checksum):
        raise Stale


def _with_same_ids(writer: ItemWriter, draft: Draft) -> list[int]:
    sql = """SELECT group_concat(old.key) FROM items AS new CROSS JOIN items AS old
        ON (old.collection, old.hidden, old.id) = (new.collection, 0, new.id) WHERE (new.collection, new.hidden) = (?, ?)"""
    return list(integers(scalar(writer.db, sql, writer.view.collection.key, draft.key)).tolist())


def publish(
    writer: ItemWriter, draft: Draft, source: int, lost: Keys[int], job: int, undo: Undo | None
) -> None:
    """Shows the draft as the source's version, and hides the `lost` items and the items whose ids the draft takes.

    With `undo`, the hidden items are kept until the `job` ends, unless some of them still wait for work. Such a version is not
    worth returning to, and its work would delay the new version.
    """
    db, old = writer.db, list({*lost, *_with_same_ids(writer, draft)})
    is_kept = undo and not work_queue.has_waiting_parts(db, writer.view.collection.key, old)
    version = _create(writer, "discarded", Requester(job), source)
    writer.hide(old, version)
    added = writer.show(draft.key, source)
    draft.unchanged.store(writer.facts, writer.effects)
    db.execute("DELETE FROM hidden_versions WHERE key = ?", (draft.key,))
    if undo and is_kept:
        undo.added, undo.facts = added, draft.unchanged.changes()
        sql = "UPDATE hidden_versions SET state = 'kept', undo = ? WHERE key = ?"
        db.execute(sql, (msgspec.msgpack.encode(undo), version))


def restore(writer: ItemWriter, job: int) -> None:
    """Brings back the old version of each file whose new version the job has not finished."""
    db = writer.db
    sql = """SELECT key, source FROM hidden_versions WHERE state = 'kept' AND job = ?1 AND source IN
        (SELECT source FROM job_items JOIN items ON items.key = item WHERE job = ?1 AND state = 'pending')"""
    for version, source in db.execute(sql, (job,)).fetchall():
        packed = scalar(db, "SELECT undo FROM hidden_versions WHERE key = ?", version)
        if not packed or (file := sources.get(db, source)).is_watched:
            continue
        undo = msgspec.msgpack.decode(packed, type=Undo)
        writer.hide(undo.added, _create(writer, "discarded", Requester()))
        writer.show(version)
        UnchangedItems.undoing(undo.facts).store(writer.facts, writer.effects)
        sources.put_upload(db, writer.view.collection.name, file.id, undo.sha256)
        edits.store(db, source, undo.edits)


def drafts(db: Connection) -> list[tuple[int, Requester]]:
    """Returns the collection and the requester of each draft."""
    rows = db.execute("SELECT collection, job, folder FROM hidden_versions WHERE state = 'draft'")
    return [(collection, Requester(job, folder)) for collection, job, folder in rows]


def discard_drafts(db: Connection, in_use: Keys[int]) -> None:
    """Discards the drafts that nobody is writing any more, because their add failed or the server stopped."""
    sql = f"UPDATE hidden_versions SET state = 'discarded' WHERE state = 'draft' AND key NOT IN {LISTED} RETURNING job"
    unborn = "DELETE FROM job_items WHERE job = ?1 AND ?1 NOT IN (SELECT key FROM jobs)"
    db.executemany(unborn, db.execute(sql, (listed(in_use),)).fetchall())


def any_to_erase(db: Connection, in_use: Keys[int]) -> bool:
    sql = f"SELECT 1 FROM hidden_versions WHERE state != 'kept' AND key NOT IN {LISTED}"
    return bool(scalar(db, sql, listed(in_use)))


def any_discarded(db: Connection) -> bool:
    return bool(scalar(db, "SELECT 1 FROM hidden_versions WHERE state = 'discarded'"))


def discarded_items(db: Connection, limit: int) -> list[tuple[int, int]]:
    """Returns the collection and the key of up to `limit` items that are to be erased."""
    sql = """SELECT items.collection, items.key FROM hidden_versions AS version CROSS JOIN items
        ON (items.collection, hidden) = (version.collection, version.key) WHERE state = 'discarded' LIMIT ?"""
    return db.execute(sql, (limit,)).fetchall()


def forget_empty(db: Connection) -> None:
    db.execute(
        """DELETE FROM hidden_versions AS version WHERE state = 'discarded'
        AND NOT EXISTS (SELECT 1 FROM items WHERE (items.collection, hidden) = (version.collection, version.key))"""
    )
