"""The record of long work, from which it resumes after a restart."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import msgspec
import numpy as np

from index.catalog import as_json
from index.errors import NotFound, shown
from index.filters import metadata
from index.records import Metadata, Settings
from index.storage.database import Connection, scalar
from index.vectors import Floats

Status = Literal["queued", "running", "done", "failed", "cancelled"]
Kind = Literal["add", "reindex"]

_FINISHED_KEPT = 200
_ACTIVE = "status IN ('queued', 'running')"
_SELECT = "SELECT key, id, kind, collection, status, created_at, done, total, error FROM jobs"


@dataclass(frozen=True)
class Job:
    key: int
    id: str
    kind: Kind
    collection: str
    status: Status
    created_at: str
    done: int
    total: int
    error: str | None

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")


@dataclass(frozen=True)
class Failure:
    index: int  # In the request; the rows of a table share their file's.
    id: str | None
    message: str


@dataclass(frozen=True)
class Entry:
    """One item that a job has yet to store."""

    position: int
    request_index: int
    id: str
    expected_parts: int
    metadata: Metadata
    draft: bytes
    hashes: Sequence[str] = ()


def create(db: Connection, kind: Kind, collection: str, total: int, settings: Settings | None = None) -> Job:
    job_id = secrets.token_hex(8)
    db.execute(
        "INSERT INTO jobs (id, kind, collection, status, created_at, total, settings)"
        " VALUES (?, ?, ?, 'queued', ?, ?, ?)",
        (job_id, kind, collection, datetime.now(UTC).isoformat(timespec="seconds"), total, as_json(settings)),
    )
    old = f"SELECT key FROM jobs WHERE NOT {_ACTIVE} ORDER BY key DESC LIMIT -1 OFFSET {_FINISHED_KEPT}"
    db.execute(f"DELETE FROM job_items WHERE job IN ({old})")
    db.execute(f"DELETE FROM jobs WHERE key IN ({old})")
    return get(db, job_id)


def add_entries(db: Connection, job: Job, entries: Iterable[Entry]) -> None:
    for e in entries:
        db.execute(
            "INSERT INTO job_items VALUES (?, ?, ?, ?, ?, 'pending', ?, NULL, ?, ?)",
            (
                job.key,
                e.position,
                e.request_index,
                job.collection,
                e.id,
                e.expected_parts,
                as_json(e.metadata),
                e.draft,
            ),
        )
        db.executemany(
            "INSERT INTO job_originals VALUES (?, ?, ?)", [(h, job.key, e.position) for h in set(e.hashes)]
        )


def add_failures(db: Connection, job: Job, failures: Iterable[Failure]) -> None:
    start = scalar(db, "SELECT coalesce(max(position) + 1, 0) FROM job_items WHERE job = ?", job.key)
    db.executemany(
        "INSERT INTO job_items VALUES (?, ?, ?, ?, ?, 'failed', 0, ?, NULL, NULL)",
        [(job.key, n, f.index, job.collection, f.id, f.message) for n, f in enumerate(failures, start)],
    )


def get(db: Connection, job_id: str) -> Job:
    if row := db.execute(f"{_SELECT} WHERE id = ?", (job_id,)).fetchone():
        return Job(*row)
    raise NotFound(
        f"There is no job {shown(job_id)}. The last {_FINISHED_KEPT} finished ones are kept.", "id"
    )


def every(db: Connection) -> list[Job]:
    return [Job(*row) for row in db.execute(f"{_SELECT} ORDER BY key DESC")]


def active(db: Connection) -> list[Job]:
    """Oldest first."""
    return [Job(*row) for row in db.execute(f"{_SELECT} WHERE {_ACTIVE} ORDER BY key")]


def settings(db: Connection, job: Job) -> Settings:
    return msgspec.json.decode(scalar(db, "SELECT settings FROM jobs WHERE key = ?", job.key), type=Settings)


def results(db: Connection, job: Job) -> tuple[list[str], list[Failure]]:
    """The ids stored so far, and the items that failed."""
    sql = "SELECT {} FROM job_items WHERE job = ? AND state = '{}' ORDER BY request_index, position"
    stored = [item_id for (item_id,) in db.execute(sql.format("id", "stored"), (job.key,))]
    return stored, [
        Failure(*row) for row in db.execute(sql.format("request_index, id, message", "failed"), (job.key,))
    ]


def pending(db: Connection, job: Job, first: int, limit: int) -> list[Entry]:
    rows = db.execute(
        "SELECT position, request_index, id, expected_parts, metadata, draft FROM job_items"
        " WHERE job = ? AND position >= ? AND state = 'pending' ORDER BY position LIMIT ?",
        (job.key, first, limit),
    )
    return [
        Entry(p, index, i, parts, msgspec.json.decode(values), draft)
        for p, index, i, parts, values, draft in rows
    ]


def settle(
    db: Connection, job: int, position: int, state: str, parts: int = 0, message: str | None = None
) -> list[str]:
    """Ends a pending entry. Returns the hashes of the originals that it held."""
    entry = "job = ? AND position = ?"
    expected = scalar(
        db, f"SELECT expected_parts FROM job_items WHERE {entry} AND state = 'pending'", job, position
    )
    if expected is None:
        return []
    db.execute(
        f"UPDATE job_items SET state = ?, message = ?, metadata = NULL, draft = NULL WHERE {entry}",
        (state, message, job, position),
    )
    db.execute(
        "UPDATE jobs SET done = done + ?, total = total + ? WHERE key = ?", (parts, parts - expected, job)
    )
    held = [
        sha256 for (sha256,) in db.execute(f"SELECT sha256 FROM job_originals WHERE {entry}", (job, position))
    ]
    db.execute(f"DELETE FROM job_originals WHERE {entry}", (job, position))
    return held


def set_progress(db: Connection, job: Job, done: int, total: int) -> None:
    db.execute("UPDATE jobs SET done = ?, total = ? WHERE key = ?", (done, total, job.key))


def start(db: Connection, job: Job) -> None:
    db.execute("UPDATE jobs SET status = 'running' WHERE key = ? AND status = 'queued'", (job.key,))


def finish(db: Connection, job: Job, status: Status, error: str | None = None) -> list[str]:
    """Drops whatever is still pending. Returns the hashes of the originals that it held."""
    key = (job.key,)
    held = [sha256 for (sha256,) in db.execute("SELECT sha256 FROM job_originals WHERE job = ?", key)]
    db.execute(f"UPDATE jobs SET status = ?, error = ? WHERE key = ? AND {_ACTIVE}", (status, error, job.key))
    db.execute("DELETE FROM job_items WHERE job = ? AND state = 'pending'", key)
    db.execute("DELETE FROM job_originals WHERE job = ?", key)
    forget_vectors(db, job)
    return held


def pending_for(db: Connection, collection: str, item_id: str) -> list[tuple[int, int, str]]:
    sql = (
        "SELECT job, position, metadata FROM job_items WHERE collection = ? AND id = ? AND state = 'pending'"
    )
    return db.execute(sql, (collection, item_id)).fetchall()


def supersede(db: Connection, collection: str, ids: Iterable[str]) -> list[str]:
    """A later write or delete beats a job. Returns the hashes of the originals that its entries held."""
    if not scalar(db, "SELECT 1 FROM job_items WHERE collection = ? AND state = 'pending'", collection):
        return []
    entries = [entry for item_id in ids for entry in pending_for(db, collection, item_id)]
    return [sha256 for job, position, _ in entries for sha256 in settle(db, job, position, "superseded")]


def patch_pending(db: Connection, collection: str, item_id: str, patch: Metadata) -> None:
    """A later patch holds for the content that a job has yet to store, too."""
    for job, position, values in pending_for(db, collection, item_id):
        patched = as_json(metadata.merged(msgspec.json.decode(values), patch))
        db.execute(
            "UPDATE job_items SET metadata = ? WHERE job = ? AND position = ?", (patched, job, position)
        )


def remember_vectors(db: Connection, job: Job, vectors: dict[bytes, Floats]) -> None:
    rows = [(key, vector.astype("<f4").tobytes(), job.key) for key, vector in vectors.items()]
    db.executemany(
        f"INSERT OR IGNORE INTO job_vectors SELECT key, ?, ? FROM jobs WHERE key = ? AND {_ACTIVE}", rows
    )


def remembered_vectors(db: Connection, job: Job) -> dict[bytes, Floats]:
    rows = db.execute("SELECT input, vector FROM job_vectors WHERE job = ?", (job.key,))
    return {key: np.frombuffer(vector, "<f4") for key, vector in rows}


def forget_vectors(db: Connection, job: Job) -> None:
    db.execute("DELETE FROM job_vectors WHERE job = ?", (job.key,))
