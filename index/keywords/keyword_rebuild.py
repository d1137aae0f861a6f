"""Makes a collection's keyword index anew from its parts."""

from collections.abc import Iterator
from functools import lru_cache

from index.keywords import fts, metadata_words
from index.records.snapshot import PART_TEXT, read_items
from index.records.types import Metadata
from index.storage.database import Connection, scalar


def _rows(db: Connection, collection: int) -> Iterator[tuple[int, str, str]]:
    @lru_cache(maxsize=1)
    def heading(item: int) -> str:
        return read_items(db, [item], text=False)[item].heading

    sql = f"""SELECT parts.key, item, coalesce({PART_TEXT}, '') FROM parts JOIN items ON items.key = item
        WHERE parts.collection = ? AND NOT is_repeat ORDER BY parts.key"""
    return ((part, heading(item), text) for part, item, text in db.execute(sql, (collection,)))


def _metadata(db: Connection, collection: int) -> Iterator[tuple[int, str, Metadata]]:
    found = db.execute("SELECT key FROM items WHERE collection = ? ORDER BY key", (collection,))
    while keys := [key for (key,) in found.fetchmany(1000)]:
        items = read_items(db, keys, text=False)
        yield from ((key, items[key].id, items[key].shown_metadata) for key in keys)


def is_sound(db: Connection, collection: int) -> bool:
    has_parts = fts.is_sound(db, collection, {part for part, *texts in _rows(db, collection) if any(texts)})
    return has_parts and metadata_words.is_sound(db, collection, _metadata(db, collection))


def rebuild(db: Connection, collection: int) -> None:
    fts.drop_table(db, collection)
    fts.create_table(db, collection)
    fts.add(db, collection, _rows(db, collection))
    metadata_words.drop_table(db, collection)
    metadata_words.add(db, collection, _metadata(db, collection))


def has_stale(db: Connection) -> bool:
    """Whether a migration has left some indexes to be made anew."""
    return bool(scalar(db, "SELECT 1 FROM sqlite_master WHERE name = 'stale_keywords'"))


def rebuild_stale(db: Connection) -> None:
    for (collection,) in db.execute("SELECT collection FROM stale_keywords").fetchall():
        rebuild(db, collection)
    db.execute("DROP TABLE stale_keywords")
