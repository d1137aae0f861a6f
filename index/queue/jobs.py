"""A job is a named set of items. It holds no content itself, so no content is lost if a job fails or is forgotten."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import msgspec

from index.errors import NotFound, shown
from index.queue import work_queue
from index.records.catalog import as_json
from index.records.snapshot import OF_PARTS
from index.records.types import Settings
from index.storage.database import LISTED, Connection, insert, listed, scalar

Status = Literal["queued", "running", "done", "failed", "cancelled"]
Kind = Literal["add", "reindex"]

_FINISHED_KEPT = 200
_OPEN = "status IN ('queued', 'running')"
_BY_ITEM = "job_items INDEXED BY pending_job_items_by_item"
_PENDING_AMONG = f"state = 'pending' AND item IN {LISTED}"
_SELECT = "SELECT key, id, kind, collection, status, created_at, done, total, error, started_by FROM jobs"


@dataclass(frozen=True)
class Job:
    key: int
    id: str
    kind: Kind
    collection: str
    status: Status
    created_at: str
    done: int  # The number of finished parts.
    total: int  # Set when the job ends. Until then, the job's queues show how much is left.
    error: str | None
    started_by: str | None  # The id of the key that started it, if that key has a filter.

    @property
    def is_open(self) -> bool:
        return self.status in ("queued", "running")


@dataclass(frozen=True)
class Failure:
    index: int  # The position in the request. A table's rows share their file's index.
    id: str | None
    message: str


class Member(NamedTuple):
    position: int
    request_index: int
    id: str
    item: int
    is_new: bool  # Whether it replaced no stored item, so that a cancel may remove it.


def reserve_key(db: Connection) -> int:
    """Returns the key for a job that is yet to be created, so that its items can be stored first."""
    key = db.execute(
        "INSERT INTO jobs (id, kind, collection, status, created_at) VALUES ('', '', '', '', '')"
    ).lastrowid
    db.execute("DELETE FROM jobs WHERE key = ?", (key,))
    return key or 0


def create(
    db: Connection,
    kind: Kind,
    collection: str,
    settings: Settings | None,
    text_only: bool,
    key: int | None = None,
) -> Job:
    job_id, now = secrets.token_hex(8), datetime.now(UTC).isoformat(timespec="seconds")
    db.execute(
        "INSERT INTO jobs (key, id, kind, collection, status, created_at, settings, text_only)"
        " VALUES (?, ?, ?, ?, 'queued', ?, ?, ?)",
        (key, job_id, kind, collection, now, as_json(settings), text_only),
    )
    old = (
        f"SELECT key FROM jobs WHERE NOT {_OPEN} ORDER BY finish_order DESC LIMIT -1 OFFSET {_FINISHED_KEPT}"
    )
    db.execute(f"DELETE FROM job_items WHERE job IN ({old})")
    db.execute(f"DELETE FROM jobs WHERE key IN ({old})")
    return get(db, job_id)


def set_starter(db: Connection, job: Job, key_id: str) -> None:
    db.execute("UPDATE jobs SET started_by = ? WHERE key = ?", (key_id, job.key))


def forget_collection(db: Connection, collection: str) -> None:
    db.execute(
        "DELETE FROM job_items WHERE job IN (SELECT key FROM jobs WHERE collection = ?)", (collection,)
    )
    db.execute("DELETE FROM jobs WHERE collection = ?", (collection,))


def forget_deleted_items(db: Connection, collection: int) -> None:
    """Erases the ids of deleted items from the collection's jobs, because an id is often a file's name.

    An item that was refused was never stored, so it stays listed.
    """
    db.execute(
        """DELETE FROM job_items WHERE (state = 'stored' OR item IS NOT NULL)
        AND job IN (SELECT key FROM jobs WHERE collection = (SELECT name FROM collections WHERE key = ?1 AND NOT is_shadow))
        AND NOT EXISTS (SELECT 1 FROM items WHERE items.collection = ?1 AND hidden = 0 AND items.id = job_items.id)""",
        (collection,),
    )


def add_members(db: Connection, job: int, members: Iterable[Member]) -> None:
    insert(db, "INSERT INTO job_items", ((job, *member, "pending", None) for member in members))


def add_failures(db: Connection, job: Job, failures: Iterable[Failure]) -> None:
    # Members' positions count up from 0, so failures' positions count down.
    lowest = scalar(db, "SELECT min(0, coalesce(min(position), 0)) FROM job_items WHERE job = ?", job.key)
    db.executemany(
        "INSERT INTO job_items VALUES (?, ?, ?, ?, NULL, 0, 'failed', ?)",
        [(job.key, lowest - n, f.index, f.id, f.message) for n, f in enumerate(failures, 1)],
    )


def get(db: Connection, job_id: str, is_shown: Callable[[Job], bool] = lambda _: True) -> Job:
    """Returns the job. If `is_shown` is false for the job, it raises NotFound as if the job did not exist."""
    row = db.execute(f"{_SELECT} WHERE id = ?", (job_id,)).fetchone()
    if row and is_shown(job := Job(*row)):
        return job
    raise NotFound(
        f"There is no job {shown(job_id)}. The last {_FINISHED_KEPT} finished ones are kept.", "id"
    )


def every(db: Connection) -> list[Job]:
    return [Job(*row) for row in db.execute(f"{_SELECT} ORDER BY key DESC")]


def open_jobs(db: Connection, kind: Kind | None = None) -> list[Job]:
    """Oldest first."""
    sql = f"{_SELECT} WHERE {_OPEN} AND kind = coalesce(?, kind) ORDER BY key"
    return [Job(*row) for row in db.execute(sql, (kind,))]


def reindex_of(db: Connection, collection: str) -> Job | None:
    return next((job for job in open_jobs(db, "reindex") if job.collection == collection), None)


def settings(db: Connection, job: Job) -> Settings:
    return msgspec.json.decode(scalar(db, "SELECT settings FROM jobs WHERE key = ?", job.key), type=Settings)


def is_text_only(db: Connection, job: int) -> bool:
    """False if the server that accepted it could embed pictures."""
    return bool(scalar(db, "SELECT text_only FROM jobs WHERE key = ?", job) != 0)


def stored_ids(db: Connection, job: Job) -> list[str]:
    sql = "SELECT id FROM job_items WHERE job = ? AND state = 'stored' ORDER BY position"
    return [item_id for (item_id,) in db.execute(sql, (job.key,))]


def failures(db: Connection, job: Job) -> list[Failure]:
    sql = """SELECT request_index, id, message FROM job_items INDEXED BY failed_job_items
        WHERE job = ? AND state = 'failed' ORDER BY request_index, abs(position)"""
    # A reindex lists a file that keeps changing once for each of its versions.
    return [Failure(*row) for row in dict.fromkeys(db.execute(sql, (job.key,)))]


def unfinished_new_items(db: Connection, job: Job) -> list[int]:
    """Returns the job's unfinished new items that no other open job waits for.

    The job's other new items from the same files are included, so that a cancel leaves no partial file.
    """
    sql = f"""SELECT item FROM job_items AS own INDEXED BY pending_job_items
        WHERE job = ? AND state = 'pending' AND is_new AND NOT EXISTS (
            SELECT 1 FROM {_BY_ITEM} JOIN jobs ON jobs.key = job
            WHERE item = own.item AND state = 'pending' AND job != own.job AND {_OPEN})"""
    unfinished = [item for (item,) in db.execute(sql, (job.key,))]
    sql = f"""SELECT item FROM job_items JOIN items ON items.key = item WHERE job = ? AND is_new AND state != 'pending'
        AND source IN (SELECT source FROM items WHERE key IN {LISTED})"""
    return unfinished + [item for (item,) in db.execute(sql, (job.key, listed(unfinished)))]


def count_done(db: Connection, parts_by_job: Mapping[int, int]) -> None:
    rows = [(parts, job) for job, parts in parts_by_job.items() if job and parts]
    db.executemany(f"UPDATE jobs SET done = done + ? WHERE key = ? AND {_OPEN}", rows)


def leave(db: Connection, items: Iterable[int]) -> set[int]:
    """Takes items out of the jobs that wait for them, and returns those jobs."""
    these = listed(items)
    left = _waiting_for(db, these)
    db.execute(f"DELETE FROM {_BY_ITEM} WHERE {_PENDING_AMONG}", (these,))
    return left


def settle(db: Connection, items: Iterable[int]) -> set[int]:
    """Records which of these items have finished or failed. Returns the jobs that waited for any of them."""
    these = listed(items)
    if waiting := _waiting_for(db, these):
        unfinished = f"""SELECT error FROM items CROSS JOIN queue INDEXED BY queue_by_item
            ON (queue.item, queue.collection) = (items.key, items.collection) WHERE items.key = job_items.item AND {OF_PARTS}"""
        error = f"({unfinished} AND error IS NOT NULL)"
        for outcome, condition in (
            ("state = 'stored'", f"NOT EXISTS ({unfinished})"),
            (f"state = 'failed', message = {error}", f"EXISTS {error}"),
        ):
            db.execute(f"UPDATE {_BY_ITEM} SET {outcome} WHERE {_PENDING_AMONG} AND {condition}", (these,))
    return waiting


def finish_if_done(db: Connection, keys: Iterable[int]) -> None:
    waits = "SELECT 1 FROM job_items INDEXED BY pending_job_items WHERE job = jobs.key AND state = 'pending'"
    sql = f"{_SELECT} WHERE key IN {LISTED} AND kind = 'add' AND NOT EXISTS ({waits})"
    for row in db.execute(sql, (listed(keys),)).fetchall():
        finish(db, Job(*row), "done")


def _waiting_for(db: Connection, items: str) -> set[int]:
    return {
        job for (job,) in db.execute(f"SELECT DISTINCT job FROM {_BY_ITEM} WHERE {_PENDING_AMONG}", (items,))
    }


def finish(db: Connection, job: Job, status: Status, error: str | None = None) -> None:
    left = (
        0
        if status == "done"
        else sum(q.expected_parts for q in work_queue.queues(db) if q.requester.job == job.key)
    )
    db.execute(
        "UPDATE jobs SET status = ?, error = ?, total = done + ?,"
        f" finish_order = (SELECT coalesce(max(finish_order), 0) + 1 FROM jobs) WHERE key = ? AND {_OPEN}",
        (status, error, left, job.key),
    )
    sql = "UPDATE hidden_versions SET state = 'discarded', undo = NULL WHERE state = 'kept' AND job = ?"
    db.execute(sql, (job.key,))
    db.execute("DELETE FROM job_vectors WHERE job = ?", (job.key,))
