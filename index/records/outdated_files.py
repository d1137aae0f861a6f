"""The files that were read by a reader that has since improved."""

from collections.abc import Iterable
from enum import IntEnum

from index.storage.database import LISTED, Connection, listed, scalar


class Outdated(IntEnum):
    NO = 0
    DUE = 1  # It is to be read again in the background.
    LACKS_BYTES = 2  # Its original was not kept, so it is read again when it is next added.
    HOLDS_EDITS = (
        3  # One of the user's edits fits only the earlier reading, which stays until the file changes.
    )


def mark(db: Connection, sources: Iterable[int], state: Outdated) -> None:
    db.execute(f"UPDATE sources SET outdated = ? WHERE key IN {LISTED}", (state.value, listed(sources)))


def state_of(db: Connection, source: int | None) -> Outdated:
    return Outdated(scalar(db, "SELECT outdated FROM sources WHERE key = ?", source) or 0)


def due(db: Connection, after: int, limit: int) -> list[tuple[int, str]]:
    """Returns the keys of the next due sources, with the names of their collections."""
    sql = "SELECT key, collection FROM sources WHERE outdated != 0 AND outdated = ? AND key > ? ORDER BY key LIMIT ?"
    return db.execute(sql, (Outdated.DUE.value, after, limit)).fetchall()


def count_due(db: Connection, collection: str) -> int:
    sql = "SELECT count(*) FROM sources WHERE outdated != 0 AND outdated = ? AND +collection = ?"
    return int(scalar(db, sql, Outdated.DUE.value, collection))


def fingerprint(db: Connection, source: int) -> object:
    """Returns a value that changes whenever the file moves or changes, or one of its items is edited or deleted.

    It is None if the file has gone.
    """
    sql = """SELECT sources.id, sha256, folder, state, listed, outdated, count(items.key), sum(items.key), sum(revision)
        FROM sources LEFT JOIN items ON source = sources.key AND hidden = 0 WHERE sources.key = ? GROUP BY sources.key"""
    return db.execute(sql, (source,)).fetchone()
