"""Stores an item's annotations (words from OCR, speech, subtitles or corrections), and tells which it still lacks."""

from collections.abc import Sequence

import msgspec

from index.contract import Modality
from index.records.catalog import as_json
from index.records.types import Annotations, Item, Part, Settings, Stage, TimedText, box_of
from index.storage.database import Connection, scalar

MODALITY_OF: dict[Stage, Modality] = {Stage.OCR: "image", Stage.SPEECH: "audio"}
# Raise this when OCR reads better, and queue the stored pictures and videos in a migration.
OCR_REVISION = 1
SCREENS = "screens"  # Stands for all the frames of a video, in place of a position.


def position(part: Part) -> str:
    """Returns a key that identifies a picture within its item, and that does not depend on how the item is split."""
    span = part.span or {}
    place = (
        ("picture", int(span["picture"])) if "picture" in span else (int(span.get("page", 1)), *box_of(span))
    )
    return ":".join(map(str, (part.medium, *place)))


def ocr_place(part: Part) -> str:
    return SCREENS if part.modality == "video" else position(part)


def is_read(found: Annotations, place: str, despite: str = "") -> bool:
    """Whether today's OCR has read all that is at `place`, or all that it could `despite` that obstacle."""
    return (
        found.ocr_revisions.get(place, 0) >= OCR_REVISION and found.obstacles.get(place, despite) == despite
    )


def transcript(item: Item) -> Sequence[TimedText]:
    """Returns the item's transcript. The order of preference is corrections, the client's segments, subtitles, then speech."""
    found = item.annotations
    if found.edits.segments is not None:
        return found.edits.segments
    return item.origin.segments or found.subtitles or found.speech


def is_transcribed_by_user(item: Item) -> bool:
    found = item.annotations
    return found.edits.segments is not None or bool(item.origin.segments or found.subtitles)


def lacking(item: Item, settings: Settings, stage: Stage) -> list[Part]:
    """Returns the parts that still need OCR or speech recognition. An item that came with its own text needs neither."""
    found = item.annotations
    if not item.origin.media or item.has_own_text:
        return []
    parts = [part for part in item.parts or () if part.modality == MODALITY_OF[stage]]
    if stage is Stage.OCR:
        unread = [part for part in parts if not is_read(found, position(part)) and part.text_source != "user"]
        scenes = [part for part in item.parts or () if part.modality == "video"]
        if len({part.medium for part in scenes}) == 1 and not is_read(found, SCREENS):
            unread += _after(scenes, found.watched_s)
        return unread if settings.ocr else []
    is_needless = found.is_heard or is_transcribed_by_user(item) or len({part.medium for part in parts}) > 1
    if is_needless or not settings.transcribe:
        return []
    return _after(parts, found.heard_s)


def _after(parts: list[Part], seconds: float) -> list[Part]:
    return [part for part in parts if (part.span or {}).get("end_s", 0) > seconds] or parts[-1:]


def read(db: Connection, item: int) -> Annotations:
    words = scalar(db, "SELECT words FROM annotations WHERE item = ?", item)
    return msgspec.json.decode(words, type=Annotations) if words else Annotations()


def write(db: Connection, item: int, found: Annotations) -> None:
    if found == Annotations():
        db.execute("DELETE FROM annotations WHERE item = ?", (item,))
    else:
        db.execute("INSERT OR REPLACE INTO annotations VALUES (?, ?)", (item, as_json(found)))
