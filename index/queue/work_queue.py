"""The work queue, which consists of the parts that still have to be opened, read or embedded."""

from collections import Counter
from collections.abc import Generator
from contextlib import closing
from enum import IntEnum
from typing import NamedTuple

from index.records import annotations
from index.records.inputs import USUAL_TOKENS
from index.records.snapshot import PART_TABLES, PART_TEXT, as_part
from index.records.types import MODALITIES, Item, Modality, Part, Stage
from index.storage.database import Connection, integers, scalar
from index.vectors import Ints

_IN_COLLECTION = "parts INDEXED BY unfinished_parts WHERE collection = ? AND stage != 0"
_OF_ITEM = "item = ? AND collection = ? AND stage != 0"


class FolderQueue(IntEnum):
    """A watched folder's queues. Its work has no job, so the `job` column holds a negative number for the folder and queue."""

    BACKLOG = 0
    RECENT = 1  # So that a new file does not wait behind the library.
    MISSING = 2  # Parts whose file cannot be read at present, and which must not delay other work.

    def job(self, folder: int) -> int:
        return -(folder * len(FolderQueue) + self.value)

    @classmethod
    def of(cls, job: int) -> "FolderQueue | None":
        return cls(-job % len(cls)) if job < 0 else None


class Queue(NamedTuple):
    """The parts of one collection, job and modality that wait for one stage."""

    collection: int
    stage: Stage
    job: int  # 0 if no job asked for them.
    modality: Modality
    parts: int
    tokens: int  # A guess.

    @property
    def expected_parts(self) -> int:
        return self.tokens // USUAL_TOKENS[self.modality] if self.stage is not Stage.EMBED else self.parts

    @property
    def folder(self) -> int | None:
        return -self.job // len(FolderQueue) if self.job < 0 else None


class QueuedPart(NamedTuple):
    key: int
    item: int
    input: bytes | None
    tokens: int


def queues(db: Connection) -> list[Queue]:
    rows = db.execute("SELECT collection, stage, job, modality, parts, tokens FROM queues WHERE stage > 0")
    return [
        Queue(key, Stage(stage), job, MODALITIES[code], *totals) for key, stage, job, code, *totals in rows
    ]


def waiting(db: Connection, queue: Queue) -> Generator[QueuedPart, None, None]:
    """Yields the queue's parts in the order in which they were queued."""
    sql = f"SELECT key, item, input, tokens FROM {_IN_COLLECTION} AND (stage, job, modality) = (?, ?, ?) ORDER BY key"
    parameters = queue.collection, queue.stage.value, queue.job, MODALITIES.index(queue.modality)
    with closing(db.execute(sql, parameters)) as rows:
        yield from map(QueuedPart._make, rows)


def source_of(db: Connection, item: int) -> tuple[str, int | None]:
    """The id of an item's file and, if that is watched, its folder."""
    sql = """SELECT coalesce(sources.id, items.id), folder FROM items LEFT JOIN sources ON sources.key = source
        WHERE items.key = ?"""
    file_id, folder = db.execute(sql, (item,)).fetchone() or ("", None)
    return file_id, folder


def read_part(db: Connection, key: int) -> Part:
    sql = f"SELECT modality, NULL, {PART_TEXT}, span, medium, input, text_source, is_repeat FROM {PART_TABLES} WHERE parts.key = ?"
    return as_part(*db.execute(sql, (key,)).fetchone())


def job_of(db: Connection, part: int) -> int | None:
    """Returns a pending part's job, or None if the part has finished, has failed or was deleted with its item."""
    job: int | None = scalar(db, "SELECT job FROM parts WHERE key = ? AND stage > 0", part)
    return job


def awaiting_vector(db: Connection, input_hash: bytes) -> list[tuple[int, int, int, int]]:
    """The collection, key, item and job of each part that waits for this input's vector."""
    sql = f"""SELECT collection, key, item, job FROM parts INDEXED BY parts_by_input
        WHERE input = ? AND vector IS NULL AND stage = {Stage.EMBED:d}"""
    return db.execute(sql, (input_hash,)).fetchall()


def store_text(db: Connection, key: int, item: Item) -> None:
    """Stores the title, text and annotations that were found by reading an item's file."""
    if item.origin.is_file:
        db.execute("UPDATE items SET title = ?, text = ? WHERE key = ?", (item.title, item.text, key))
    if item.origin.media:
        annotations.write(db, key, item.annotations)


def fail(db: Connection, collection: int, item: int, message: str) -> None:
    sql = f"UPDATE parts INDEXED BY unfinished_parts_by_item SET stage = -abs(stage) WHERE {_OF_ITEM}"
    db.execute(sql, (item, collection))
    db.execute("UPDATE items SET error = ? WHERE key = ?", (message, item))


def take_over(db: Connection, collection: int, item: int, job: int) -> int:
    """Moves an item's unfinished parts to this job, retrying any that failed. Returns the number of its finished parts."""
    sql = f"UPDATE parts INDEXED BY unfinished_parts_by_item SET stage = abs(stage), job = ? WHERE {_OF_ITEM}"
    db.execute(sql, (job, item, collection))
    db.execute("UPDATE unannotated SET error = NULL WHERE item = ?", (item,))
    sql = (
        "SELECT count(*) FROM parts INDEXED BY parts_by_item WHERE item = ? AND collection = ? AND stage = 0"
    )
    return int(scalar(db, sql, item, collection))


def requeue(db: Connection, collection: int, item: int, job: int) -> None:
    sql = f"UPDATE parts INDEXED BY unfinished_parts_by_item SET job = ? WHERE {_OF_ITEM}"
    db.execute(sql, (job, item, collection))


def retry(db: Connection, collection: int) -> int:
    """Queues the failed items again, and counts them."""
    count = len({*unfinished_items(db, collection, failed=True).tolist(), *annotations.retry(db, collection)})
    db.execute(
        "UPDATE parts SET stage = -stage, job = min(job, 0) WHERE collection = ? AND stage != 0 AND stage < 0",
        (collection,),
    )
    return count


def unfinished_items(db: Connection, collection: int, *, failed: bool) -> Ints:
    sql = f"SELECT group_concat(DISTINCT item) FROM {_IN_COLLECTION} AND stage {'<' if failed else '>'} 0"
    return integers(scalar(db, sql, collection))


def placeholder_counts(db: Connection, collection: int) -> Counter[Modality]:
    sql = f"""SELECT modality, sum(parts) FROM (
        SELECT modality, parts FROM queues WHERE collection = ?1 AND abs(stage) != {Stage.EMBED:d} UNION ALL
        SELECT modality, 1 FROM parts INDEXED BY finished_stubs WHERE collection = ?1 AND number < 0 AND stage = 0
    ) GROUP BY 1"""
    return Counter({MODALITIES[code]: count for code, count in db.execute(sql, (collection,))})
