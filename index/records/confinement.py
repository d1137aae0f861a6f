"""Keeps the writes of a key that has a filter inside that filter."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from index.change import Change
from index.filters.reach import Reach
from index.records import catalog, sources, subtitles
from index.records.snapshot import item_keys, read_items
from index.records.types import Collection
from index.storage.database import LISTED, Connection, Database, integers, listed, scalar
from index.vectors import Ints

# The triggers note every item that a transaction touches, whichever code touches it. `facts` changes when a companion is paired.
_WATCHED = {
    "added": ("INSERT ON main.items", "new.key"),
    "changed": ("UPDATE ON main.items", "new.key"),
    "removed": ("DELETE ON main.items", "old.key"),
    "paired": ("INSERT ON main.facts", "new.item"),
}
_COMPANIONS = f"""SELECT group_concat(other.item) FROM facts
    CROSS JOIN namesakes AS own INDEXED BY namesakes_by_item ON own.item = facts.item
    CROSS JOIN namesakes AS other ON (other.collection, other.name, other.may_accompany) = (own.collection, own.name, 1)
    WHERE facts.item IN {LISTED} AND json_type(facts, '$.companions') IS NOT NULL"""
_SAME_NAME = "A file outside this key's filter has a matching name, so the two would be paired. Use another name or folder."


def are_within(db: Connection, collection: Collection, reach: Reach, items: Iterable[int]) -> bool:
    return bool(reach.allows(db, collection.key, np.fromiter(items, np.int64)).all())


def reaches_item(db: Connection, reach: Reach, item: int) -> bool:
    collection = scalar(db, "SELECT collection FROM items WHERE key = ? AND hidden = 0", item)
    return bool(collection and reach.allows(db, collection, np.array([item]))[0])


def is_free(db: Connection, name: str, reach: Reach, item_id: str) -> bool:
    """Whether the id names nothing outside the filter: no item, and no file.

    A missing file has only its kept edits, which no filter can match. So its id is not free.
    """
    if not (collection := catalog.find(db, name)):
        return True
    keys = list(item_keys(db, collection.key, [item_id]).values())
    if source := sources.find(db, name, item_id):
        if not (own := sources.item_keys(db, source.key)):
            return False
        keys += own
    return are_within(db, collection, reach, keys)


@contextmanager
def confined(database: Database, change: Change, name: str, reach: Reach | None) -> Iterator[None]:
    """Raises NotAllowed, which undoes the transaction, if the block touches an item that was or now is outside the filter."""
    if reach is None:
        yield
        return
    db = change.db
    db.execute("CREATE TEMP TABLE touched (item INTEGER)")
    for trigger, (event, key) in _WATCHED.items():
        db.execute(
            f"CREATE TEMP TRIGGER {trigger} AFTER {event} BEGIN INSERT INTO touched VALUES ({key}); END"
        )
    yield
    if collection := catalog.find(db, name):
        change.items(collection).facts.settle()
        touched = integers(scalar(db, "SELECT group_concat(DISTINCT item) FROM touched"))
        if not are_within(db, collection, reach, _visible(db, touched)):
            raise reach.refusal()
        # Another connection still sees the items as they were before this transaction.
        with database.read() as before:
            if not are_within(before, collection, reach, _visible(before, touched)):
                raise reach.refusal()
        if not are_within(db, collection, reach, _visible(db, _partners(db, collection, touched))):
            raise reach.refusal(_SAME_NAME)
    for trigger in _WATCHED:
        db.execute(f"DROP TRIGGER temp.{trigger}")
    db.execute("DROP TABLE temp.touched")


def _visible(db: Connection, items: Iterable[int]) -> Ints:
    sql = f"SELECT group_concat(key) FROM items WHERE key IN {LISTED} AND +hidden = 0"
    return integers(scalar(db, sql, listed(items)))


def _partners(db: Connection, collection: Collection, items: Ints) -> list[int]:
    """Returns the files that share words with these items by their names: sidecars, subtitle files and their recordings."""
    sql = f"""SELECT group_concat(key) FROM items WHERE key IN {LISTED} AND instr(origin, '"media":')"""
    files = read_items(db, integers(scalar(db, sql, listed(items))).tolist(), text=False).values()
    return [
        *integers(scalar(db, _COMPANIONS, listed(items))).tolist(),
        *(key for file in files for key in subtitles.partners(db, collection.key, file)),
    ]
