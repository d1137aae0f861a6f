"""The one queue of background work: files to open, items to read, parts to embed, and pictures and sound to annotate."""

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from enum import IntEnum
from typing import NamedTuple

from index.contract import MODALITIES, Modality
from index.records import annotations
from index.records.inputs import USUAL_TOKENS
from index.records.snapshot import OF_PARTS, PART_TABLES, PART_TEXT, as_part
from index.records.types import AWAITS_INSTALL, PART_STAGES, Collection, Item, Part, Settings, Stage
from index.storage.database import LISTED, Connection, insert, integers, listed, scalar
from index.vectors import Ints

_OF_ITEM = f"item = ? AND collection = ? AND {OF_PARTS}"
_HIDDEN = "SELECT key FROM items WHERE collection = ?1 AND hidden > 0"
_IN_QUEUE = """queue INDEXED BY waiting_work
    WHERE (collection, stage, job, folder, lane, modality) = (?, ?, ?, ?, ?, ?) AND error IS NULL"""


class Lane(IntEnum):
    """A watched folder's work is divided into lanes, which take turns."""

    BACKLOG = 0
    RECENT = 1  # So that a new file does not wait behind the library.
    MISSING = 2  # Parts whose file cannot be read at present, and which must not delay other work.
    LIBRARY = 3  # The annotation of a backlog, whose files were queued with the newest first.


class Requester(NamedTuple):
    """The job, or the lane of a watched folder, that some work is done for. The work of a retry or an import has neither."""

    job: int = 0
    folder: int = 0
    lane: int = Lane.BACKLOG


class Queue(NamedTuple):
    """The totals of the work that waits for one stage, in one collection, for one requester and modality."""

    collection: int
    stage: Stage
    requester: Requester
    modality: Modality
    parts: int
    tokens: int  # A guess.

    @property
    def expected_parts(self) -> int:
        return self.tokens // USUAL_TOKENS[self.modality] if self.stage is not Stage.EMBED else self.parts

    @property
    def columns(self) -> tuple[int, ...]:
        return self.collection, self.stage, *self.requester, MODALITIES.index(self.modality)


class Work(NamedTuple):
    """One row of the queue."""

    key: int  # Also the part's key, unless the work is annotation.
    item: int
    input: bytes | None
    tokens: int
    parts: int


def take_keys(db: Connection, count: int) -> range:
    """Returns unused keys from the counter that parts, vectors and the queue share."""
    sql = "UPDATE sqlite_sequence SET seq = seq + ? WHERE name = 'parts' RETURNING seq + 1"
    end = int(scalar(db, sql, count) or 0)
    return range(end - count, end)


def queues(db: Connection, stages: Sequence[Stage] = PART_STAGES) -> list[Queue]:
    return [
        Queue(collection, Stage(stage), Requester(job, folder, lane), MODALITIES[modality], *totals)
        for collection, stage, job, folder, lane, modality, *totals in db.execute(
            "SELECT * FROM queue_totals"
        )
        if stage in stages
    ]


def waiting(db: Connection, queue: Queue) -> Generator[Work, None, None]:
    """Yields the queue's work in the order in which it was queued."""
    input_hash = "(SELECT input FROM parts WHERE parts.key = queue.key)"
    sql = f"SELECT key, item, {input_hash}, tokens, parts FROM {_IN_QUEUE} ORDER BY key"
    with closing(db.execute(sql, queue.columns)) as rows:
        yield from map(Work._make, rows)


def newest(db: Connection, queue: Queue, after: int | None = None) -> Work | None:
    """Returns the annotation work of the newest file, or of the file that follows the work with the key `after`."""
    rises = queue.requester.lane == Lane.LIBRARY
    order = "key > ? ORDER BY key" if rises else "key < ? ORDER BY key DESC"
    sql = f"SELECT key, item, NULL, tokens, parts FROM {_IN_QUEUE} AND {order} LIMIT 1"
    row = db.execute(sql, (*queue.columns, after or (0 if rises else 2**62))).fetchone()
    return Work(*row) if row else None


def requester_of(db: Connection, key: int) -> Requester | None:
    """Returns whom the work is for, or None if it has finished, has failed or was deleted with its item."""
    row = db.execute("SELECT job, folder, lane FROM queue WHERE key = ? AND error IS NULL", (key,)).fetchone()
    return Requester(*row) if row else None


def source_of(db: Connection, item: int) -> tuple[str, int | None]:
    """The id of an item's file and, if that is watched, its folder."""
    sql = """SELECT coalesce(sources.id, items.id), folder FROM items LEFT JOIN sources ON sources.key = source
        WHERE items.key = ?"""
    file_id, folder = db.execute(sql, (item,)).fetchone() or ("", None)
    return file_id, folder


def read_part(db: Connection, key: int) -> Part | None:
    """Returns the part, or None if it no longer waits in the queue."""
    sql = f"""SELECT modality, NULL, {PART_TEXT}, span, medium, input, text_source, is_repeat, heading FROM {PART_TABLES}
        WHERE parts.key = ?1 AND EXISTS (SELECT 1 FROM queue WHERE key = ?1 AND error IS NULL)"""
    row = db.execute(sql, (key,)).fetchone()
    return as_part(*row) if row else None


def awaiting_vector(db: Connection, input_hash: bytes) -> list[tuple[int, int, int, int]]:
    """The collection, key, item and job of each part that waits for this input's vector."""
    sql = """SELECT queue.collection, key, queue.item, job FROM parts INDEXED BY parts_by_input CROSS JOIN queue USING (key)
        WHERE input = ? AND vector IS NULL AND error IS NULL"""
    return db.execute(sql, (input_hash,)).fetchall()


def remove(db: Connection, keys: Iterable[int]) -> None:
    db.execute(f"DELETE FROM queue WHERE key IN {LISTED}", (listed(keys),))


def fail(db: Connection, collection: int, item: int, message: str) -> None:
    """Marks all of an item's unfinished parts as failed."""
    db.execute(
        f"UPDATE queue INDEXED BY queue_by_item SET error = ? WHERE {_OF_ITEM}", (message, item, collection)
    )


def requeue(db: Connection, collection: int, item: int, requester: Requester) -> None:
    sql = f"UPDATE queue INDEXED BY queue_by_item SET (job, folder, lane) = (?, ?, ?) WHERE {_OF_ITEM}"
    db.execute(sql, (*requester, item, collection))


def take_over(db: Connection, collection: int, item: int, requester: Requester) -> int:
    """Gives an item's unfinished parts to this requester, and retries all that failed. Returns the number of finished parts."""
    requeue(db, collection, item, requester)
    sql = "UPDATE queue INDEXED BY queue_by_item SET error = NULL WHERE item = ? AND collection = ? AND error IS NOT NULL"
    db.execute(sql, (item, collection))
    sql = """SELECT count(*) FROM parts INDEXED BY parts_by_item WHERE item = ? AND collection = ?
        AND NOT EXISTS (SELECT 1 FROM queue WHERE queue.key = parts.key)"""
    return int(scalar(db, sql, item, collection))


def retry(db: Connection, collection: int) -> int:
    """Queues the failed items again, and counts them."""
    sql = "UPDATE queue SET error = NULL, job = 0 WHERE collection = ? AND error IS NOT NULL RETURNING item"
    return len(set(db.execute(sql, (collection,))))


def unfinished_items(db: Connection, collection: int, *, failed: bool) -> Ints:
    sql = f"""SELECT group_concat(DISTINCT item) FROM queue
        WHERE collection = ?1 AND {OF_PARTS} AND error IS {"NOT" if failed else ""} NULL AND item NOT IN ({_HIDDEN})"""
    return integers(scalar(db, sql, collection))


def left_among(db: Connection, collection: int, items: Iterable[int]) -> Counter[Stage]:
    """Counts the work that is waiting for these items: items to read, and parts in the other stages."""
    sql = f"""SELECT stage, sum(iif(stage IN ({Stage.READ:d}, {Stage.OPEN:d}), 1, parts)) FROM queue INDEXED BY queue_by_item
        WHERE item IN {LISTED} AND collection = ? AND error IS NULL GROUP BY 1"""
    return Counter({Stage(stage): count for stage, count in db.execute(sql, (listed(items), collection))})


def has_waiting_parts(db: Connection, collection: int, items: Iterable[int]) -> bool:
    sql = f"""SELECT 1 FROM queue INDEXED BY queue_by_item
        WHERE item IN {LISTED} AND collection = ? AND {OF_PARTS} AND error IS NULL"""
    return bool(scalar(db, sql, listed(items), collection))


def placeholder_counts(db: Connection, collection: int, among: Ints | None = None) -> Counter[Modality]:
    chosen = f"NOT IN ({_HIDDEN})" if among is None else "IN (SELECT value FROM json_each(?2))"
    sql = f"""SELECT modality, count(*) FROM parts INDEXED BY placeholders
        WHERE collection = ?1 AND number IS NULL AND +item {chosen} GROUP BY 1"""
    rows = db.execute(sql, (collection,) if among is None else (collection, listed(among)))
    return Counter({MODALITIES[code]: count for code, count in rows})


def queue_annotation(
    db: Connection, collection: Collection, key: int, item: Item, read_for: Requester | None = None
) -> None:
    """Updates the OCR and speech work of an item that has been read, according to what the item still lacks."""
    lane = Lane.LIBRARY if read_for and read_for.folder and read_for.lane == Lane.BACKLOG else Lane.BACKLOG
    for stage in annotations.MODALITY_OF:
        if count := len(annotations.lacking(item, collection.settings, stage)):
            _put_annotation(db, collection.key, stage, key, count, lane)
        else:
            db.execute(
                "DELETE FROM queue INDEXED BY queue_by_item WHERE item = ? AND stage = ?", (key, stage)
            )


def queue_revision(db: Connection, collection: int, item: int) -> None:
    _put_annotation(db, collection, Stage.REVISE, item, 1)


def queue_facts(db: Connection, collection: int, items: Sequence[int]) -> None:
    """Has the headers of the items' files read again, and their facts derived again."""
    waiting = set(awaiting_facts(db, items))
    _add_annotation(db, collection, Stage.FACTS, [(item, 1) for item in items if item not in waiting])


def awaiting_facts(db: Connection, items: Sequence[int]) -> list[int]:
    sql = f"SELECT item FROM queue INDEXED BY queue_by_item WHERE item IN {LISTED} AND stage = ?"
    return [item for (item,) in db.execute(sql, (listed(items), Stage.FACTS))]


def _put_annotation(
    db: Connection, collection: int, stage: Stage, item: int, parts: int, lane: Lane = Lane.BACKLOG
) -> None:
    sql = "UPDATE queue INDEXED BY queue_by_item SET parts = ?, error = NULL WHERE item = ? AND stage = ?"
    if not db.execute(sql, (parts, item, stage)).rowcount:
        _add_annotation(db, collection, stage, [(item, parts)], lane)


def _add_annotation(
    db: Connection, collection: int, stage: Stage, work: Sequence[tuple[int, int]], lane: Lane = Lane.BACKLOG
) -> None:
    """Queues annotation work, given as pairs of an item and its number of parts."""
    columns = Queue(
        collection, stage, Requester(lane=lane), annotations.MODALITY_OF.get(stage, "text"), 0, 0
    ).columns
    keyed = zip(take_keys(db, len(work)), work, strict=True)
    insert(db, "INSERT INTO queue", ((key, *columns, item, parts, 0, None) for key, (item, parts) in keyed))


def fail_annotation(db: Connection, key: int, message: str) -> None:
    db.execute("UPDATE queue SET error = ? WHERE key = ?", (message, key))


def awaited_installs(db: Connection) -> set[str]:
    """Returns the messages of the OCR work that waits for something to be installed."""
    sql = "SELECT DISTINCT error FROM queue INDEXED BY failed_work WHERE error IS NOT NULL AND stage = ? AND instr(error, ?) = 1"
    return {message for (message,) in db.execute(sql, (Stage.OCR, AWAITS_INSTALL))}


def retry_annotation(db: Connection, messages: Iterable[str]) -> None:
    sql = "UPDATE queue INDEXED BY failed_work SET error = NULL WHERE error IS NOT NULL AND stage = ? AND error = ?"
    db.executemany(sql, [(Stage.OCR, message) for message in messages])


def follow_settings(db: Connection, collection: int, before: Settings, after: Settings) -> list[int]:
    """Queues or unqueues work when OCR or transcription is switched on or off. Returns the items that were unqueued.

    Switching on queues every item of that modality, so some of them will turn out to need nothing.
    """
    released: list[int] = []
    for stage, modalities, was_on, is_on in (
        (Stage.OCR, ("image", "video"), before.ocr, after.ocr),
        (Stage.SPEECH, ("audio",), before.transcribe, after.transcribe),
    ):
        if is_on and not was_on:
            sql = f"""SELECT item, count(*) FROM parts WHERE collection = ? AND modality IN {LISTED} AND number IS NOT NULL
                AND NOT EXISTS (SELECT 1 FROM queue WHERE queue.item = parts.item AND stage = ?) GROUP BY item"""
            codes = listed(map(MODALITIES.index, modalities))
            _add_annotation(db, collection, stage, db.execute(sql, (collection, codes, stage)).fetchall())
        elif was_on and not is_on:
            sql = "DELETE FROM queue WHERE collection = ? AND stage = ? RETURNING item"
            released += [item for (item,) in db.execute(sql, (collection, stage))]
    return released
