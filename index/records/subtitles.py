"""Pairs a recording with the subtitle file beside it: talk.mp4 with talk.srt, or with talk.en.vtt."""

import re
from collections.abc import Iterator, Sequence

from index.filters.metadata import Kind, path_key
from index.queue import work_queue
from index.records import annotations
from index.records.snapshot import read_items
from index.records.types import Item, TimedText
from index.storage.database import LISTED, Connection, listed

_TYPES = ("application/x-subrip", "text/vtt")
_ENDING = re.compile(
    r"(?i)(\.([a-z]{2,3}\d?([-_]\w{2,8})?|forced|default|webm|flac|opus|m4[av]|m2ts)){0,3}\.\w+"
)
_MOST_NAMESAKES = 100


def follow(db: Connection, collection: int, key: int, item: Item) -> None:
    """Queues a revision of the recordings that a newly read item affects. The item may be a recording or a subtitle file."""
    if _is_subtitles(item):
        _queue_recordings(db, collection, item)
    elif _is_recording(item) and (item.annotations.subtitles or any(_beside(db, collection, item))):
        work_queue.queue_revision(db, collection, key)


def follow_items(db: Connection, collection: int, keys: Sequence[int]) -> None:
    """Queues a revision of the recordings whose subtitle files are among these items, which are about to go or have appeared."""
    sql = f"""SELECT item FROM annotations WHERE item IN {LISTED} AND words LIKE '{{"cues":%'"""
    if found := [key for (key,) in db.execute(sql, (listed(keys),))]:
        for item in read_items(db, found, text=False).values():
            _queue_recordings(db, collection, item)


def of(db: Connection, collection: int, recording: Item, language: str | None) -> tuple[TimedText, ...]:
    """Returns the cues of a recording's subtitle file. It prefers the collection's language, and then the shortest name."""

    def rank(pair: tuple[int, Item]) -> tuple[bool, int, str]:
        name = _place(pair[1]).lower()
        return f".{(language or '?').lower()[:2]}" not in name[len(_stem(recording)) :], len(name), name

    found = sorted(_beside(db, collection, recording), key=rank) if _is_recording(recording) else []
    return next(filter(None, (annotations.read(db, key).cues for key, _ in found)), ())


def partners(db: Connection, collection: int, item: Item) -> list[int]:
    """Returns the keys of a recording's subtitle files, or of a subtitle file's recordings."""
    if _is_subtitles(item):
        return list(_recordings_of(db, collection, item))
    return [key for key, _ in _beside(db, collection, item)] if _is_recording(item) else []


def _is_subtitles(item: Item) -> bool:
    return item.origin.is_file and item.origin.media[0].type in _TYPES


def _is_recording(item: Item) -> bool:
    return item.origin.is_file and item.modality in ("audio", "video")


def _fact(item: Item, name: str) -> str:
    return value if isinstance(value := item.about.get(name), str) else ""


def _place(item: Item) -> str:
    """Returns the item's path, as far as its client gave one. Uploads that have only a name count as being in one folder."""
    return f"{item.source}#{item.path}" if _fact(item, "member") else item.path


def _stem(item: Item) -> str:
    return _place(item).rpartition(".")[0]


def _belong(recording: Item, subtitles: Item) -> bool:
    stem, place = _stem(recording), _place(subtitles)
    return bool(stem and place.startswith(stem) and _ENDING.fullmatch(place, len(stem)))


def _namesakes(db: Connection, collection: int, item: Item, suffixes: int) -> dict[int, Item]:
    """Returns the items whose names start with this item's name, less that many suffixes, followed by a dot."""
    field = next((name for name in ("member", "path") if _fact(item, name)), "name")
    folder, slash, name = _fact(item, field).rpartition("/")
    start = (folder + slash + name.rsplit(".", suffixes)[0]).encode()
    sql = """SELECT item FROM fields CROSS JOIN items ON items.key = item
        WHERE (fields.collection, path, kind) = (?, ?, ?) AND value BETWEEN ? AND ? AND hidden = 0 LIMIT ?"""
    bounds = start + b".", start + b"/", _MOST_NAMESAKES
    keys = [
        key
        for (key,) in db.execute(sql, (collection, path_key(f"_file.{field}"), Kind.STRING.value, *bounds))
    ]
    return read_items(db, keys, text=False) if len(keys) > 1 else {}


def _beside(db: Connection, collection: int, recording: Item) -> Iterator[tuple[int, Item]]:
    others = _namesakes(db, collection, recording, 1).items()
    return ((key, other) for key, other in others if _is_subtitles(other) and _belong(recording, other))


def _recordings_of(db: Connection, collection: int, subtitles: Item) -> Iterator[int]:
    for suffixes in range(1, min(4, _fact(subtitles, "name").count(".")) + 1):
        for key, other in _namesakes(db, collection, subtitles, suffixes).items():
            if _is_recording(other) and _belong(other, subtitles):
                yield key


def _queue_recordings(db: Connection, collection: int, subtitles: Item) -> None:
    for key in _recordings_of(db, collection, subtitles):
        work_queue.queue_revision(db, collection, key)
