"""The SQLite file: one writer, a pool of readers, and its migrations."""

import errno
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import psutil
import sqlite_utils

from index.errors import DiskFull, SetupError
from index.resources import bundled
from index.vectors import Ints

Connection = sqlite3.Connection

# Without this, a NumPy integer would be bound as a blob, and silently match nothing.
sqlite3.register_adapter(np.int64, int)

# Binds any number of integers as one parameter, which `listed` makes.
LISTED = "(SELECT value FROM json_each(?))"

_ROWS_AT_ONCE = 50
_PAGES_AT_ONCE = 4096
_WAL_KEPT_BYTES = 16 << 20
# Log space to move one page and update the pages that point to it, with a margin.
_LOG_BYTES_PER_MOVE = 32 << 10
_CANNOT_GROW = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"}
_NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "webdav", "davfs"),
    *("fuse.sshfs", "fuse.rclone", "fuse.gvfsd-fuse", "fuse.glusterfs", "fuse.s3fs"),
}


def listed(numbers: Iterable[int] | Ints) -> str:
    plain = numbers.tolist() if isinstance(numbers, np.ndarray) else list(map(int, numbers))
    return msgspec.json.encode(plain).decode()


def integers(joined: str | None) -> Ints:
    """Parses a `group_concat`, which is several times faster than fetching a row for each number."""
    return np.fromstring(joined or "", np.int64, sep=",")


def scalar(db: Connection, sql: str, *parameters: object) -> Any:
    row = db.execute(sql, parameters).fetchone()
    return row[0] if row else None


def insert(db: Connection, statement: str, rows: Iterable[Sequence[object]]) -> None:
    """Inserts rows with `statement`, which ends before VALUES.

    Each statement takes many rows, because SQLite journals the changed pages separately for each statement.
    """
    remaining = iter(rows)
    while some := list(islice(remaining, _ROWS_AT_ONCE)):
        row = f"({','.join('?' * len(some[0]))})"
        if len(some) < _ROWS_AT_ONCE:  # A statement for each length would fill the statement cache.
            db.executemany(f"{statement} VALUES {row}", some)
        else:
            db.execute(f"{statement} VALUES {','.join([row] * len(some))}", list(chain.from_iterable(some)))


@contextmanager
def temporary_writes(db: Connection) -> Iterator[None]:
    """Lets a reader make a temporary table, which lasts as long as its connection."""
    was_reading = scalar(db, "PRAGMA query_only")
    db.execute("PRAGMA query_only = OFF")
    try:
        yield
    finally:
        db.execute(f"PRAGMA query_only = {was_reading:d}")


def disk_full() -> DiskFull:
    return DiskFull(
        "The disk is full, or refuses writes. Nothing of this request was stored; free some space."
    )


@contextmanager
def needing_space() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname in _CANNOT_GROW:
            raise disk_full() from error
        raise
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise disk_full() from error
        raise


def check_file_system(folder: Path) -> None:
    real = folder.resolve()
    above = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    # Of several mounts at one path, the last hides the others.
    mount = max(reversed(above), key=lambda each: len(each.mountpoint), default=None)
    if mount and mount.fstype in _NETWORK_FILE_SYSTEMS:
        raise SetupError(
            f"{folder} is on a network file system ({mount.fstype}), where SQLite's write-ahead log does not work "
            "and the database could be damaged. Put --data on a local disk, and move any data there. "
            "Watched folders and backups may be on the network."
        )


def _migration_files() -> list[Path]:
    return sorted(bundled("index", "migrations").glob("*.sql"))


def _migrate(db: sqlite_utils.Database, path: Path) -> None:
    migrations = sqlite_utils.Migrations("crossfind")
    for file in _migration_files():

        @migrations(name=file.stem)
        def apply(db: sqlite_utils.Database, file: Path = file) -> None:
            db.executescript(file.read_text())

    known = {file.stem for file in _migration_files()}
    if newer := {applied.name for applied in migrations.applied(db)} - known:
        raise SetupError(
            f"{path} was written by a newer crossfind (migration {max(newer)}). Upgrade crossfind."
        )
    if not db.table_names():
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    db.enable_wal()
    if migrations.pending(db):
        migrations.apply(db)


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.write_lock = threading.RLock()
        self._readers: list[Connection] = []
        self._writer = self._connect()
        try:
            with needing_space():
                self._writer.execute("PRAGMA synchronous = FULL")
                self._writer.execute("PRAGMA secure_delete = ON")
                self._writer.execute(f"PRAGMA journal_size_limit = {_WAL_KEPT_BYTES}")
                self._writer.execute("PRAGMA cache_size = -16384")
                _migrate(sqlite_utils.Database(self._writer, execute_plugins=False), path)
        except BaseException as error:
            self._writer.close()
            if isinstance(error, sqlite3.DatabaseError):
                raise SetupError(
                    f"Cannot open {path}: {error}. Restore it from a backup, with `crossfind restore FILE --force`."
                ) from error
            raise

    def _connect(self) -> Connection:
        return sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent snapshot."""
        try:
            db = self._readers.pop()
        except IndexError:
            db = self._connect()
            db.execute("PRAGMA query_only = ON")
            # A larger cache, so that vectors do not evict the B-tree pages that lead to them.
            db.execute("PRAGMA cache_size = -8192")
        db.execute("BEGIN")
        try:
            yield db
            db.commit()  # A rollback would discard the connection's temporary tables.
        finally:
            db.rollback()
            self._readers.append(db)

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, on disk when the block ends."""
        with self.write_lock, needing_space():
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                yield self._writer
                self._writer.commit()
            finally:
                self._writer.rollback()

    @contextmanager
    def write_unflushed(self) -> Iterator[Connection]:
        """A transaction that does not wait for the disk. It survives the death of the process, but not a power cut."""
        with self.write_lock:
            self._writer.execute("PRAGMA synchronous = NORMAL")
            try:
                with self.write() as db:
                    yield db
            finally:
                self._writer.execute("PRAGMA synchronous = FULL")

    def size(self) -> int:
        """Returns the database's size in bytes, including pages that are still only in the log or in the open transaction."""
        with self.write_lock:
            return int(scalar(self._writer, "PRAGMA page_count") * scalar(self._writer, "PRAGMA page_size"))

    def empty_log(self) -> bool:
        """Checkpoints and truncates the write-ahead log. Returns False if a long read prevented that."""
        with self.write_lock, needing_space():
            self._writer.execute("PRAGMA busy_timeout = 100")
            try:
                return not scalar(self._writer, "PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self._writer.execute("PRAGMA busy_timeout = 5000")

    def shrink(self) -> bool:
        """Returns free pages to the file system, and empties the log. The result is False if a long read prevented that."""
        while True:
            with self.write_lock, needing_space():
                free = scalar(self._writer, "PRAGMA freelist_count")
                # Moving pages goes through the log, so take no more at once than the disk has room for.
                room = shutil.disk_usage(self.path.parent).free // _LOG_BYTES_PER_MOVE
                if pages := min(free, _PAGES_AT_ONCE, max(64, room)):
                    self._writer.executescript(f"PRAGMA incremental_vacuum({pages:d})")
                is_empty = self.empty_log()
            if pages == free or not is_empty:
                return is_empty
            time.sleep(0.001)  # Lets a waiting writer take the lock.

    def close(self) -> None:
        with self.write_lock:
            while self._readers:
                self._readers.pop().close()
            self._writer.close()
