"""Stores an item's annotations (words from OCR, speech, subtitles or corrections), and queues the work of finding them."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import msgspec

from index.records.catalog import as_json
from index.records.types import MODALITIES, Annotations, Collection, Item, Part, Settings, TimedText, box_of
from index.storage.database import LISTED, Connection, listed, scalar

_WAITING = "unannotated INDEXED BY waiting_annotations WHERE error IS NULL AND collection = ?"


class Task(IntEnum):
    REVISE = 0  # Apply subtitles or edits that came from another item. This needs no model.
    OCR = MODALITIES.index("image")
    SPEECH = MODALITIES.index("audio")


class Waiting(NamedTuple):
    item: int
    parts: int


def position(part: Part) -> str:
    """Returns a key that identifies a picture within its item, and that does not depend on how the item is split."""
    return ":".join(map(str, (part.medium, int((part.span or {}).get("page", 1)), *box_of(part.span))))


def transcript(item: Item) -> Sequence[TimedText]:
    """Returns the item's transcript. The order of preference is corrections, the client's segments, subtitles, then speech."""
    found = item.annotations
    if found.edits.segments is not None:
        return found.edits.segments
    return item.origin.segments or found.subtitles or found.speech


def is_transcribed_by_user(item: Item) -> bool:
    found = item.annotations
    return found.edits.segments is not None or bool(item.origin.segments or found.subtitles)


def lacking(item: Item, settings: Settings, task: Task) -> list[Part]:
    """Returns the parts that still need OCR or speech recognition. An item that came with its own text needs neither."""
    found = item.annotations
    if not item.origin.media or item.has_own_text:
        return []
    parts = [part for part in item.parts or () if part.modality == MODALITIES[task]]
    if task is Task.OCR:
        unread = [
            part for part in parts if position(part) not in found.pictures and part.text_source != "user"
        ]
        return unread if settings.ocr else []
    is_needless = found.is_heard or is_transcribed_by_user(item) or len({part.medium for part in parts}) > 1
    if is_needless or not settings.transcribe:
        return []
    return [part for part in parts if (part.span or {}).get("end_s", 0) > found.heard_s] or parts[-1:]


def read(db: Connection, item: int) -> Annotations:
    words = scalar(db, "SELECT words FROM annotations WHERE item = ?", item)
    return msgspec.json.decode(words, type=Annotations) if words else Annotations()


def write(db: Connection, item: int, found: Annotations) -> None:
    if found == Annotations():
        db.execute("DELETE FROM annotations WHERE item = ?", (item,))
    else:
        db.execute("INSERT OR REPLACE INTO annotations VALUES (?, ?)", (item, as_json(found)))


def remove(db: Connection, items: Sequence[int]) -> None:
    for table in ("annotations", "unannotated"):
        db.execute(f"DELETE FROM {table} WHERE item IN {LISTED}", (listed(items),))


def queue(db: Connection, collection: Collection, key: int, item: Item) -> None:
    """Updates the OCR and speech queue for an item that has been read, according to what the item still lacks."""
    for task in (Task.OCR, Task.SPEECH):
        if count := len(lacking(item, collection.settings, task)):
            sql = "INSERT INTO unannotated VALUES (?, ?, ?, ?, NULL) ON CONFLICT DO UPDATE SET parts = ?4, error = NULL"
            db.execute(sql, (key, task.value, collection.key, count))
        else:
            finish(db, key, task)


def queue_revision(db: Connection, collection: int, item: int) -> None:
    db.execute(
        "INSERT OR REPLACE INTO unannotated VALUES (?, ?, ?, 1, NULL)", (item, Task.REVISE.value, collection)
    )


def follow_settings(db: Connection, collection: int, before: Settings, after: Settings) -> list[int]:
    """Queues or unqueues work when OCR or transcription is switched on or off. Returns the items that were unqueued.

    Switching on queues every item of that modality, so some of them will turn out to need nothing.
    """
    released: list[int] = []
    for task, was_on, is_on in (
        (Task.OCR, before.ocr, after.ocr),
        (Task.SPEECH, before.transcribe, after.transcribe),
    ):
        if is_on and not was_on:
            sql = """INSERT OR IGNORE INTO unannotated SELECT item, modality, collection, count(*), NULL FROM parts
                WHERE collection = ? AND modality = ? AND number >= 0 GROUP BY item"""
            db.execute(sql, (collection, task.value))
        elif was_on and not is_on:
            sql = "DELETE FROM unannotated WHERE collection = ? AND task = ? RETURNING item"
            released += [item for (item,) in db.execute(sql, (collection, task.value))]
    return released


def next_waiting(db: Connection, collection: int, task: Task, before: int = 2**62) -> Waiting | None:
    """Returns the newest item that waits for the task, so that a new file does not wait behind the whole library."""
    sql = f"SELECT item, parts FROM {_WAITING} AND task = ? AND item < ? ORDER BY item DESC LIMIT 1"
    row = db.execute(sql, (collection, task.value, before)).fetchone()
    return Waiting(*row) if row else None


def is_waiting(db: Connection, item: int, task: Task) -> bool:
    return bool(scalar(db, "SELECT 1 FROM unannotated WHERE item = ? AND task = ?", item, task.value))


def parts_waiting(db: Connection, collection: int) -> dict[Task, int]:
    rows = db.execute(f"SELECT task, sum(parts) FROM {_WAITING} GROUP BY task", (collection,))
    return {Task(task): parts for task, parts in rows}


def finish(db: Connection, item: int, task: Task) -> None:
    db.execute("DELETE FROM unannotated WHERE item = ? AND task = ?", (item, task.value))


def fail(db: Connection, item: int, task: Task, message: str) -> None:
    db.execute("UPDATE unannotated SET error = ? WHERE item = ? AND task = ?", (message, item, task.value))


def retry(db: Connection, collection: int) -> set[int]:
    sql = "UPDATE unannotated SET error = NULL WHERE collection = ? AND error IS NOT NULL RETURNING item"
    return {item for (item,) in db.execute(sql, (collection,))}
