"""Finds work that has been done before, in any collection."""

from msgspec import structs

from index import catalog
from index.inputs import Content
from index.reading import read_items, read_parts
from index.records import Item, Settings, Space
from index.storage.database import Connection, scalar
from index.vectors import Floats, from_bytes

_COPIES_TRIED = 8
_LONG_TEXT = 256  # As in the index long_texts.


def stored_vector(db: Connection, input_hash: bytes, width: int) -> Floats | None:
    """A damaged one counts as none, so that damage never spreads."""
    sql = """SELECT vectors.vector FROM parts INDEXED BY parts_by_input JOIN vectors ON vectors.key = parts.vector
        WHERE input = ? AND parts.vector > 0 LIMIT 1"""
    return from_bytes(scalar(db, sql, input_hash), width)


def job_vector(db: Connection, input_hash: bytes, width: int) -> Floats | None:
    """One that an unfinished job of format 1 holds."""
    return from_bytes(scalar(db, "SELECT vector FROM job_vectors WHERE input = ?", input_hash), width)


def has_original(db: Connection, item: Item) -> bool:
    """Whether some stored item has the bytes of one of its media."""
    return any(scalar(db, "SELECT 1 FROM originals WHERE sha256 = ?", m.sha256) for m in item.source.media)


def same_content(db: Connection, space: Space, settings: Settings, item: Item) -> Item | None:
    """A stored item that was read from what this unread one has, with its parts but not their vectors."""
    text = None if item.source.is_file else item.text
    if len(item.source.media) + bool(text) > 1 or (text is not None and len(text) <= _LONG_TEXT):
        return None
    if item.source.media:
        sql, parameter = "SELECT item FROM originals WHERE sha256 = ?", item.source.media[0].sha256
    else:
        sql, parameter = (
            f"SELECT key FROM items WHERE digest = ? AND length(text) > {_LONG_TEXT}",
            item.digest,
        )
    keys = [key for (key,) in db.execute(f"{sql} LIMIT {_COPIES_TRIED}", (parameter,))]
    for key, other in read_items(db, keys, text=False).items() if keys else ():
        # The digest tells what the client sent, and so a title from the client from the document's own.
        source = structs.replace(other.source, media=item.source.media, kept=True)
        if not other.part_count or Content(item.title, text, source).digest() != other.digest:
            continue
        collection = catalog.by_key(db, scalar(db, "SELECT collection FROM items WHERE key = ?", key))
        if (
            collection
            and collection.space == space
            and collection.settings.chunk_tokens == settings.chunk_tokens
        ):
            other = read_items(db, [key])[key]
            other.parts = read_parts(db, collection.key, key, vectors=False)
            return other
    return None
