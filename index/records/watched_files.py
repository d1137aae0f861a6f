"""The sources that are watched files: each one's version when it was last seen, and what has been done with it."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec

from index.contract import id_of
from index.records.file_versions import Version
from index.records.types import Stage
from index.storage.database import LISTED, Connection, insert, listed, scalar

_COPIES_TRIED = 16
_VERSIONS = msgspec.json.Decoder(list[tuple[int, int, int, int]])
_COLUMNS = "key, folder, directory, name, size, modified, changed, inode, mount, listed, state, rank, sha256, error, secrets"
_UNDER = "folder = ?1 AND (directory = ?2 OR (directory >= ?3 AND directory < ?4))"


class State(IntEnum):
    UNOPENED = 0  # This version has not been read. The items hold only its name, or an earlier version.
    STORED = 1
    SKIPPED = 2  # Its format is not supported, so only its name is indexed.
    FAILED = 3  # Its item has the error.
    UNREADABLE = 4  # The system refused to read it, so its stored items are kept.


class Secrets(IntEnum):
    """What is known of the private keys, credentials and passwords in a file, or in its members."""

    UNKNOWN = 0  # It was read without looking for them, so its items may have some.
    NONE = 1
    WITHHELD = 2


class File(NamedTuple):
    key: int | None  # None until it is stored.
    folder: int
    path: str
    version: Version
    mount: int = 0  # If it lies on a mount inside its folder, the length of that mount's path.
    listed: int = 0  # The start time of the scan that found this version.
    state: State = State.UNOPENED
    rank: int = 0  # Unopened files are opened in order of rank, and then newest first.
    sha256: str | None = None  # Of the bytes that its items were made from.
    error: str | None = None
    secrets: Secrets = Secrets.UNKNOWN  # What is known of the secrets in those same bytes.


def _file(row: Sequence[Any]) -> File:
    key, folder, directory, name, *version, mount, listed_at, state, rank, sha256, error, secrets = row
    path, digest = os.fsdecode(b"%b/%b" % (directory, name)), sha256 and sha256.hex()
    outcome = State(state), rank, digest, error, Secrets(secrets)
    return File(key, folder, path, Version(*version), mount, listed_at, *outcome)


def _row(file: File) -> tuple[Any, ...]:
    directory, _, name = os.fsencode(file.path).rpartition(b"/")
    digest = file.sha256 and bytes.fromhex(file.sha256)
    outcome = file.state.value, file.rank, digest, file.error, file.secrets.value
    return file.key, file.folder, directory, name, *file.version, file.mount, file.listed, *outcome


def _select(db: Connection, condition: str, *parameters: object) -> Iterator[File]:
    return map(_file, db.execute(f"SELECT {_COLUMNS} FROM sources WHERE {condition}", parameters))


def _directory(path: str) -> bytes:
    return os.fsencode(path).rstrip(b"/")


def _bounds(folder: int, path: str) -> tuple[int, bytes, bytes, bytes]:
    directory = _directory(path)
    return folder, directory, directory + b"/", directory + b"0"  # "0" follows "/".


def put(db: Connection, collection: str, files: Iterable[File]) -> list[File]:
    """Stores the files, and returns them with their keys. A new file takes over an uploaded or missing source with its id."""
    stored, new = [], []
    key = int(scalar(db, "SELECT seq FROM sqlite_sequence WHERE name = 'sources'") or 0)
    sql = "SELECT key FROM sources WHERE (collection, id) = (?, ?) AND (+folder IS NULL OR (+directory, +name) = (?, ?))"
    for file in files:
        if known := file.key or scalar(db, sql, collection, id_of(file.path), *_row(file)[2:4]):
            stored.append(file._replace(key=known))
        else:
            new.append(file._replace(key=(key := key + 1)))
    update(db, stored)
    insert(
        db,
        f"INSERT INTO sources ({_COLUMNS}, collection, id)",
        ((*_row(f), collection, id_of(f.path)) for f in new),
    )
    return stored + new


def update(db: Connection, files: Sequence[File]) -> None:
    """Updates the files' records. Their names are cleared first, so that files can swap paths."""
    keys = (listed(file.key or 0 for file in files),)
    db.execute(f"UPDATE sources SET name = NULL WHERE key IN {LISTED}", keys)
    sql = f"UPDATE sources SET ({_COLUMNS}, id, missing_since) = ({'?, ' * len(_COLUMNS.split())}?, NULL) WHERE key = ?1"
    db.executemany(sql, ((*_row(file), id_of(file.path)) for file in files))


def by_keys(db: Connection, keys: Iterable[int]) -> list[File]:
    return list(_select(db, f"key IN {LISTED} AND +folder IS NOT NULL", listed(keys)))


def versions_in(
    db: Connection, folder: int, directory: str, names: Iterable[str] | None
) -> dict[str, tuple[int, int, int, int]]:
    """Returns (size, modified, changed, key) by file name, which is all that a rescan needs for most files."""
    # Fetch a single row, because each row is slow in Python. A slash can separate the names, since no name contains one.
    sql = """SELECT CAST(group_concat(name, '/') AS BLOB), json_group_array(json_array(size, modified, changed, key))
        FROM sources WHERE folder = ? AND directory = ?"""
    where = folder, _directory(directory)
    rows: Iterable[Any] = (
        db.execute(sql, where)
        if names is None
        else (row for name in names for row in db.execute(f"{sql} AND name = ?", (*where, os.fsencode(name))))
    )
    versions: dict[str, tuple[int, int, int, int]] = {}
    for found, numbers in rows:
        if found:
            versions.update(zip(os.fsdecode(found).split("/"), _VERSIONS.decode(numbers), strict=True))
    return versions


def directories_under(db: Connection, folder: int, path: str) -> list[str]:
    """Returns the directories at or below `path` that have stored files."""
    rows = db.execute(f"SELECT DISTINCT directory FROM sources WHERE {_UNDER}", _bounds(folder, path))
    return [os.fsdecode(directory) or "/" for (directory,) in rows]


def count_under(db: Connection, folder: int, path: str) -> int:
    return int(scalar(db, f"SELECT count(*) FROM sources WHERE {_UNDER}", *_bounds(folder, path)))


def in_folder(db: Connection, folder: int) -> Iterator[File]:
    return _select(db, "folder = ?", folder)


def sample(db: Connection, folder: int, count: int) -> list[File]:
    return list(_select(db, "folder = ? ORDER BY random() LIMIT ?", folder, count))


def in_state(db: Connection, folder: int, state: State, limit: int) -> list[File]:
    order = "ORDER BY rank, modified DESC LIMIT ?"
    return list(_select(db, f"folder = ? AND state = ? {order}", folder, state.value, limit))


def to_review(db: Connection, folder: int, limit: int, *, include_secrets: bool) -> list[File]:
    """Returns the files that were stored under the opposite `include_secrets` setting, and whose items may need to change."""
    secrets = Secrets.WITHHELD if include_secrets else Secrets.UNKNOWN
    sql = f"""SELECT {_COLUMNS} FROM sources INDEXED BY sources_by_secrets
        WHERE secrets != {Secrets.NONE:d} AND (folder, secrets, state) = (?, ?, {State.STORED:d}) LIMIT ?"""
    return list(map(_file, db.execute(sql, (folder, secrets.value, limit))))


def counts(db: Connection, folder: int) -> Counter[State]:
    rows = db.execute("SELECT state, count(*) FROM sources WHERE folder = ? GROUP BY state", (folder,))
    return Counter({State(state): count for state, count in rows})


def failed_after_opening(db: Connection, collection: int, folder: int) -> int:
    """Counts the folder's files that have an item that could not be read or embedded."""
    sql = f"""SELECT count(DISTINCT source) FROM queue INDEXED BY failed_work
        JOIN items ON items.key = item JOIN sources ON sources.key = source WHERE queue.collection = ?
        AND queue.error IS NOT NULL AND stage IN ({Stage.READ:d}, {Stage.EMBED:d}) AND +sources.folder = ?"""
    return int(scalar(db, sql, collection, folder))


def later_copies(db: Connection, file: File) -> list[File]:
    """Returns copies of the file that a later scan found. A file that has gone may have moved to one, and lost its inode."""
    copies = with_hash(db, file.sha256, _COPIES_TRIED) if file.sha256 else []
    return [c for c in copies if c.listed > file.listed and c.state is State.STORED and c.key != file.key]


def has_any(db: Connection, folder: int) -> bool:
    return bool(scalar(db, "SELECT 1 FROM sources WHERE folder = ?", folder))


def has_twin(db: Connection, folder: int, version: Version) -> bool:
    """Whether the folder has a stored file with the same size, modification time and inode, under any name."""
    sql = "SELECT 1 FROM sources INDEXED BY sources_by_size WHERE (size, modified, inode, folder) = (?, ?, ?, ?)"
    return bool(scalar(db, sql, version.size, version.modified, version.inode, folder))


def with_hash(db: Connection, sha256: str, limit: int) -> list[File]:
    """Returns the watched files with this hash, the most recently added first."""
    return list(
        _select(
            db, "sha256 = ? AND +folder IS NOT NULL ORDER BY key DESC LIMIT ?", bytes.fromhex(sha256), limit
        )
    )


def unopened_since(db: Connection, size: int, listed_at: int) -> list[File]:
    """Returns the unopened files of this size, in any folder, that were found by a scan later than `listed_at`."""
    return list(_select(db, "size = ? AND +state = ? AND listed > ?", size, State.UNOPENED.value, listed_at))


def reopen(db: Connection, folder: int, state: State) -> None:
    sql = "UPDATE sources SET state = ?, error = NULL WHERE folder = ? AND state = ?"
    db.execute(sql, (State.UNOPENED.value, folder, state.value))


def reopen_failed(db: Connection, collection: str) -> None:
    for (folder,) in db.execute("SELECT key FROM folders WHERE collection = ?", (collection,)).fetchall():
        for state in (State.FAILED, State.UNREADABLE):
            reopen(db, folder, state)
