"""Finds work that has been done before, in any collection."""

from pathlib import PurePosixPath

from index.contract import id_of
from index.records import annotations, catalog, outdated_files, watched_files
from index.records.inputs import Content
from index.records.snapshot import read_items, read_parts
from index.records.types import Annotations, Corrections, Item, Origin, Settings, Space
from index.storage.database import Connection, scalar
from index.vectors import Floats, from_bytes

_COPIES_TRIED = 8
_LONG_TEXT = 256  # As in the index long_texts.


def stored_vector(db: Connection, input_hash: bytes, width: int) -> Floats | None:
    """Returns a stored vector of this input, or None. A damaged vector is ignored, so that damage is never copied."""
    sql = """SELECT vectors.vector FROM parts INDEXED BY parts_by_input JOIN vectors ON vectors.key = parts.vector
        WHERE input = ? AND parts.vector > 0 LIMIT 1"""
    return from_bytes(scalar(db, sql, input_hash), width)


def has_original(db: Connection, item: Item) -> bool:
    """Whether some stored item has the bytes of one of its media."""
    return any(scalar(db, "SELECT 1 FROM originals WHERE sha256 = ?", m.sha256) for m in item.origin.media)


def has_item(db: Connection, sha256: str) -> bool:
    """Whether some item was made from these bytes and is allowed to serve them."""
    found = read_items(db, _holders(db, sha256), text=False).values()
    origins = (item.origin for item in found if not item.origin.has_secret)
    return any(medium.sha256 == sha256 for origin in origins for medium in origin.media)


def _holders(db: Connection, sha256: str) -> list[int]:
    """Some items that were made from these bytes, stored or in a watched folder."""
    sql = f"SELECT item FROM originals WHERE sha256 = ? LIMIT {_COPIES_TRIED}"
    keys = [key for (key,) in db.execute(sql, (sha256,))]
    sql = """SELECT items.key FROM folders JOIN collections ON name = folders.collection
        JOIN items ON items.collection = collections.key WHERE folders.key = ? AND hidden = 0 AND items.id = ?"""
    for file in watched_files.with_hash(db, sha256, _COPIES_TRIED):
        keys += [key for (key,) in db.execute(sql, (file.folder, id_of(file.path)))]
    return keys + _watched_members(db, sha256)


def _watched_members(db: Connection, sha256: str) -> list[int]:
    sql = f"""SELECT key FROM items INDEXED BY watched_members WHERE json_extract(origin, '$.media[0].sha256') = ?
        AND instr(origin, '"archive":') ORDER BY key DESC LIMIT {_COPIES_TRIED}"""
    return [key for (key,) in db.execute(sql, (sha256,))]


def archives_with(db: Connection, sha256: str) -> list[Origin]:
    """Returns the origins of archive members with these bytes, which say where in a watched file the bytes are."""
    return [item.origin for item in read_items(db, _watched_members(db, sha256), text=False).values()]


def annotations_of_copies(db: Connection, sha256: str) -> list[Annotations]:
    keys = [
        key
        for key, item in read_items(db, _holders(db, sha256), text=False).items()
        if len(item.origin.media) == 1
    ]
    return [annotations.read(db, key) for key in keys]


def same_content(db: Connection, space: Space, settings: Settings, item: Item) -> Item | None:
    """Finds a stored item that was read from the same content as this unread item. It has its parts, but not their vectors."""
    text = None if item.origin.is_file else item.text
    if len(item.origin.media) + bool(text) > 1 or (text is not None and len(text) <= _LONG_TEXT):
        return None
    if item.origin.media:
        keys = _holders(db, item.origin.media[0].sha256)
    else:
        sql = f"SELECT key FROM items WHERE digest = ? AND length(text) > {_LONG_TEXT} LIMIT {_COPIES_TRIED}"
        keys = [key for (key,) in db.execute(sql, (item.digest,))]
    for key, other in read_items(db, keys, text=False).items() if keys else ():
        # The digest covers what the client sent, so it distinguishes a client's title from a title read from the document.
        origin = Origin(item.origin.media, other.origin.filename, other.origin.segments)
        if not other.part_count or Content(item.title, text, origin).digest() != other.digest:
            continue
        if outdated_files.state_of(db, other.source):
            continue
        collection = catalog.by_key(db, scalar(db, "SELECT collection FROM items WHERE key = ?", key))
        if (
            collection
            and collection.space == space
            and collection.settings.chunking == settings.chunking
            and _splits_alike(item.origin, other.origin)
        ):
            other = read_items(db, [key])[key]
            found = other.annotations
            is_unwanted = ((any(found.pictures.values()) or found.screens) and not settings.ocr) or (
                found.speech and not settings.transcribe
            )
            if is_unwanted or found.edits != Corrections():
                continue
            other.parts = read_parts(db, collection.key, key, vectors=False)
            return other
    return None


def _splits_alike(one: Origin, other: Origin) -> bool:
    """Plain text is split as code or as prose, according to its file's suffix."""
    suffixes = {PurePosixPath(each.filename or "").suffix.lower() for each in (one, other)}
    is_plain = any(medium.type == "text/plain" for medium in one.media)
    return one.chunking == other.chunking and not (is_plain and len(suffixes) > 1)
