"""The words of each item's own metadata and path, which only `auto` searches."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence

from index.contract import about_of
from index.keywords.fts import TOKENIZER
from index.keywords.words import analysed, other_spellings
from index.records.types import Metadata, strings_in
from index.storage.database import LISTED, Connection, integers, listed, scalar
from index.vectors import Ints

_PATH = re.compile(r"[/\\]|\.[A-Za-z][A-Za-z0-9]{1,4}\Z")
_DATES = ("taken_at", "date")


def _table(collection: int) -> str:
    return f"metadata_words_{collection:d}"


def texts(item_id: str, metadata: Metadata) -> list[str]:
    about = about_of(metadata)
    # The year in which a file was last saved or copied says little about the file.
    dates = () if about.get("date_source") == "modified" else map(about.get, _DATES)
    years = dict.fromkeys(date[:4] for date in dates if isinstance(date, str))
    own = [text for name, value in metadata.items() if name != "_file" for text in strings_in(value)]
    return [*own, *years, *[item_id] * bool(_PATH.search(item_id))]


def of(item_id: str, metadata: Metadata) -> str:
    text = "\n".join(texts(item_id, metadata))
    return text and analysed(text) + other_spellings(text)


def _exists(db: Connection, collection: int) -> bool:
    """Whether the collection's table exists. It is created only when an item first needs it."""
    return bool(scalar(db, "SELECT 1 FROM sqlite_master WHERE name = ?", _table(collection)))


def _rows(items: Iterable[tuple[int, str, Metadata]]) -> Iterator[tuple[int, str]]:
    return ((key, words) for key, item_id, metadata in items if (words := of(item_id, metadata)))


def add(db: Connection, collection: int, items: Iterable[tuple[int, str, Metadata]]) -> None:
    """Indexes items, each given as (key, id, metadata)."""
    rows, name = _rows(items), _table(collection)
    if first := next(rows, None):
        db.execute(
            f"CREATE VIRTUAL TABLE IF NOT EXISTS {name} USING fts5(words, columnsize = 0, {TOKENIZER})"
        )
        for some in ([first], rows):
            db.executemany(f"INSERT INTO {name} (rowid, words) VALUES (?, ?)", some)


def remove(db: Connection, collection: int, keys: Sequence[int]) -> None:
    if _exists(db, collection):
        db.execute(f"DELETE FROM {_table(collection)} WHERE rowid IN {LISTED}", (listed(keys),))


def drop_table(db: Connection, collection: int) -> None:
    db.execute(f"DROP TABLE IF EXISTS {_table(collection)}")


def scrub(db: Connection, collection: int) -> None:
    if _exists(db, collection):
        db.execute(f"INSERT INTO {_table(collection)} ({_table(collection)}) VALUES ('optimize')")


def is_sound(db: Connection, collection: int, items: Iterable[tuple[int, str, Metadata]]) -> bool:
    name, wanted = _table(collection), {key for key, _ in _rows(items)}
    if not _exists(db, collection):
        return not wanted
    try:
        db.execute(f"INSERT INTO {name} ({name}) VALUES ('integrity-check')")
        return {key for (key,) in db.execute(f"SELECT rowid FROM {name}")} == wanted
    except sqlite3.DatabaseError:
        return False


def containing(db: Connection, collection: int, phrases: Sequence[str]) -> list[Ints]:
    """The keys of the items that have each phrase."""
    if not phrases or not _exists(db, collection):
        return [integers(None)] * len(phrases)
    sql = f"SELECT group_concat(rowid) FROM {_table(collection)} WHERE {_table(collection)} MATCH ?"
    return [integers(scalar(db, sql, phrase)) for phrase in phrases]
