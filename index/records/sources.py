"""A source is one file, uploaded or watched. It owns its items and its edits, and it outlives each of its versions.

index/records/watched_files.py has the columns that only a watched file uses.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec

from index.records.snapshot import read_items
from index.records.types import Item
from index.storage.database import LISTED, Connection, integers, listed, scalar

KEPT_SECONDS = 90 * 24 * 3600  # How long edits are kept for a missing file or row.

_SELECT = "SELECT key, id, sha256, folder IS NOT NULL, missing_since FROM sources"
_UPLOAD = "+folder IS NULL AND missing_since IS NULL"
_ITEMS = "SELECT 1 FROM items WHERE source = sources.key"
_HAS_EDITS = "({0}.sent IS NOT NULL OR EXISTS (SELECT 1 FROM edits WHERE source = {0}.key))".format
_MOST_COPIES = 1000


class Source(NamedTuple):
    key: int
    id: str  # A watched file's path, or the id that an upload was sent with or was given.
    sha256: str | None
    is_watched: bool
    missing_since: float | None  # Set for a watched file that has gone, while its edits are kept.


def _source(row: Sequence[Any]) -> Source:
    key, source_id, sha256, is_watched, missing_since = row
    return Source(key, source_id, sha256 and sha256.hex(), bool(is_watched), missing_since)


def _select(db: Connection, condition: str, *parameters: object) -> list[Source]:
    return list(map(_source, db.execute(f"{_SELECT} WHERE {condition}", parameters)))


def find(db: Connection, collection: str, source_id: str) -> Source | None:
    return next(iter(_select(db, "collection = ? AND id = ? LIMIT 1", collection, source_id)), None)


def get(db: Connection, key: int) -> Source:
    return _select(db, "key = ?", key)[0]


def every(db: Connection, collection: str) -> list[Source]:
    return _select(db, "collection = ? ORDER BY key", collection)


def uploads_under(db: Connection, collection: str, folder_id: str) -> list[Source]:
    """Returns the uploads whose ids are paths inside this folder, which is how `crossfind add` names them."""
    under = f"collection = ?1 AND id > ?2 || '/' AND id < ?2 || '0' AND {_UPLOAD}"  # "0" follows "/".
    return _select(db, under, collection, folder_id.rstrip("/"))


def uploads_with(db: Connection, collection: str, sha256: str) -> list[Source]:
    condition = f"sha256 = ? AND +collection = ? AND {_UPLOAD} LIMIT ?"
    return _select(db, condition, bytes.fromhex(sha256), collection, _MOST_COPIES)


def missing_with(db: Connection, collection: str, sha256: str, path: str) -> Source | None:
    """Returns the missing source with these bytes that a new file at `path` should take over, or None.

    If there are several, it picks the one whose path shares the longest ending with `path`.
    """
    condition = "sha256 = ? AND +collection = ? AND +missing_since IS NOT NULL LIMIT ?"
    found = _select(db, condition, bytes.fromhex(sha256), collection, _MOST_COPIES)
    return max(found, key=lambda source: shared_ending(source.id, path), default=None)


def shared_ending(one: str, other: str) -> int:
    """How many names two paths share at their ends."""
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def put_upload(db: Connection, collection: str, source_id: str, sha256: str | None) -> int:
    """Creates or updates an upload's source, and returns its key. A watched file with that id keeps its own hash."""
    digest = sha256 and bytes.fromhex(sha256)
    if source := find(db, collection, source_id):
        discard_kept_versions(db, [source.key])
        sql = "UPDATE sources SET sha256 = ?, missing_since = NULL WHERE key = ? AND folder IS NULL"
        db.execute(sql, (digest, source.key))
        return source.key
    sql = "INSERT INTO sources (collection, id, sha256) VALUES (?, ?, ?)"
    return db.execute(sql, (collection, source_id, digest)).lastrowid or 0


def discard_kept_versions(db: Connection, keys: Sequence[int]) -> None:
    """Gives up the old versions that a cancel could bring back, because these files have changed again since.

    A kept version may also hold rows that the new version took over from another file.
    """
    holds = "SELECT 1 FROM items WHERE source IN (SELECT value FROM json_each(?1)) AND hidden = version.key"
    db.execute(
        f"""UPDATE hidden_versions AS version SET state = 'discarded', undo = NULL
        WHERE state = 'kept' AND (source IN (SELECT value FROM json_each(?1)) OR EXISTS ({holds}))""",
        (listed(keys),),
    )


def item_keys(db: Connection, source: int) -> list[int]:
    """Returns the keys of the source's items (the file's own item, or its rows and members), oldest first."""
    return list(
        integers(
            scalar(db, "SELECT group_concat(key) FROM items WHERE source = ? AND hidden = 0", source)
        ).tolist()
    )


def has_items(db: Connection, source: int) -> bool:
    return bool(scalar(db, "SELECT 1 FROM items WHERE source = ? AND hidden = 0", source))


def first_item(db: Connection, source: int) -> Item | None:
    """Returns the file's own item if there is one, or else any of its items, without the text."""
    sql = """SELECT coalesce((SELECT items.key FROM sources JOIN collections ON collections.name = sources.collection
        JOIN items ON (items.collection, hidden, items.id) = (collections.key, 0, sources.id) WHERE sources.key = ?1 AND +source = ?1),
        (SELECT key FROM items WHERE source = ?1 AND hidden = 0 LIMIT 1))"""
    key = scalar(db, sql, source)
    return read_items(db, [key], text=False)[key] if key else None


def of_items(db: Connection, items: Iterable[int]) -> list[int]:
    sql = f"SELECT DISTINCT source FROM items WHERE key IN {LISTED} AND +source IS NOT NULL"
    return [source for (source,) in db.execute(sql, (listed(items),))]


def items_of_files(db: Connection, items: Iterable[int]) -> list[int]:
    """Returns those of the items that belong to a file."""
    sql = f"SELECT key FROM items WHERE key IN {LISTED} AND +source IS NOT NULL"
    return [key for (key,) in db.execute(sql, (listed(items),))]


def with_attachments(db: Connection, items: Sequence[int]) -> list[int]:
    """Returns these items' keys, plus the keys of the members nested inside any of them."""
    inside = "coalesce(json_extract(origin, '$.inside'), '[]')"
    holders: dict[int, set[tuple[str, ...]]] = defaultdict(set)
    sql = f"""SELECT source, {inside} FROM items
        WHERE key IN {LISTED} AND +source IS NOT NULL AND instr(origin, '"media":')"""
    for source, names in db.execute(sql, (listed(items),)):
        holders[source].add(tuple(msgspec.json.decode(names)))
    found = dict.fromkeys(items)
    sql = f"""SELECT key, source, {inside} FROM items WHERE source IN {LISTED} AND hidden = 0 AND instr(origin, '"inside":')"""
    for key, source, names in db.execute(sql, (listed(holders),)):
        path = tuple(msgspec.json.decode(names))
        if any(path[:depth] in holders[source] for depth in range(len(path))):
            found[key] = None
    return list(found)


def mark_missing(db: Connection, keys: Sequence[int]) -> None:
    """Marks watched files as missing, after their items have been removed. A source with no edits is deleted instead.

    The exception is a source with the same bytes as a missing source that has edits. It is kept, so that neither file gets
    the other's edits when both come back.
    """
    these, now = listed(keys), time.time()
    db.execute(
        f"""UPDATE sources SET (folder, directory, name, size, modified, state, error, secrets, missing_since)
        = (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, ?) WHERE key IN {LISTED}""",
        (now, these),
    )
    db.execute(
        f"UPDATE edits SET waiting_since = coalesce(waiting_since, ?) WHERE source IN {LISTED}", (now, these)
    )
    edited = f"SELECT sha256 FROM sources AS twin WHERE missing_since IS NOT NULL AND sha256 IS NOT NULL AND {_HAS_EDITS('twin')}"
    _remove(
        db,
        f"key IN {LISTED} AND NOT {_HAS_EDITS('sources')} AND NOT coalesce(sha256 IN ({edited}), 0)",
        these,
    )


def remove(db: Connection, keys: Iterable[int]) -> None:
    """Removes the sources and their edits. The caller must first have removed their items."""
    _remove(db, f"key IN {LISTED}", listed(keys))


def remove_empty_uploads(db: Connection, keys: Iterable[int]) -> None:
    _remove(db, f"key IN {LISTED} AND {_UPLOAD} AND NOT EXISTS ({_ITEMS})", listed(keys))


def remove_collection(db: Connection, collection: str) -> None:
    _remove(db, "collection = ?", collection)


def erase_edits_if_empty(db: Connection, keys: Iterable[int]) -> None:
    """Erases the edits of those of the sources that have no items left.

    A watched file keeps its source record, which stops the watcher from adding the deleted items again.
    """
    empty, these = f"key IN {LISTED} AND NOT EXISTS ({_ITEMS} AND hidden = 0)", (listed(keys),)
    db.execute(f"DELETE FROM edits WHERE source IN (SELECT key FROM sources WHERE {empty})", these)
    db.execute(f"UPDATE sources SET sent = NULL WHERE {empty}", these)


def forget(db: Connection, collection: str | None = None, *, before: float | None = None) -> int:
    """Erases the edits of files and rows that went missing before that time. Returns the number of files affected."""
    values = collection, time.time() if before is None else before
    in_collection = "collection = coalesce(?1, collection)"
    missing = f"missing_since <= ?2 AND {in_collection}"
    waiting = f"waiting_since <= ?2 AND EXISTS (SELECT 1 FROM sources WHERE key = source AND {in_collection})"
    edited = f"SELECT key FROM sources WHERE {missing} AND sent IS NOT NULL UNION SELECT source FROM edits WHERE {waiting}"
    count = int(scalar(db, f"SELECT count(*) FROM ({edited})", *values))
    db.execute(f"DELETE FROM edits WHERE {waiting}", values)
    _remove(db, missing, *values)
    return count


def _remove(db: Connection, condition: str, *parameters: object) -> None:
    removed = listed(
        key for (key,) in db.execute(f"DELETE FROM sources WHERE {condition} RETURNING key", parameters)
    )
    db.execute(f"DELETE FROM edits WHERE source IN {LISTED}", (removed,))
