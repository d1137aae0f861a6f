"""The data folder. SQLite holds the truth; this keeps the originals, rosters and graphs in step with it."""

import secrets
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from index import catalog, jobs
from index.chore import Chore
from index.errors import Conflict, DiskFull, SetupError
from index.hnsw.graph import check_library
from index.hnsw.graphs import Graphs
from index.keywords import fts
from index.reading import View
from index.records import Collection, Settings, Space
from index.roster import Rosters
from index.storage import durable
from index.storage.database import Connection, Database, scalar
from index.storage.originals import Originals, Staged, wanted_hashes
from index.writing import Edit

DATABASE_NAME = "crossfind.db"
_SCRUB_REST = 20  # Times as long as the last scrub took.


def claim(folder: Path) -> FileLock:
    """One process at a time holds a data folder. The system frees the lock if it dies."""
    try:
        durable.make_folder(folder)
        lock = FileLock(folder / "lock", thread_local=False)
        lock.acquire(blocking=False)
    except Timeout:
        raise SetupError(f"Another crossfind is using {folder}. Stop it, or choose another --data.") from None
    except OSError as error:
        raise SetupError(f"Cannot use {folder} for data: {error.strerror}. Choose another --data.") from error
    return lock


class Change:
    """One transaction, and what has to happen around its commit."""

    def __init__(self, db: Connection, rosters: Rosters) -> None:
        self.db = db
        self.edits: list[Edit] = []
        self.wanted_originals: set[str] = set()
        self.released_originals: set[str] = set()
        self.dropped: list[Collection] = []
        self._rosters = rosters

    def edit(self, collection: Collection) -> Edit:
        """One for each collection, as each makes the next roster."""
        for edit in self.edits:
            if edit.view.collection.key == collection.key:
                return edit
        self.edits.append(Edit(View(self.db, collection, self._rosters.get(self.db, collection))))
        return self.edits[-1]

    def ensure(self, name: str, space: Space, settings: Settings | None = None) -> Collection:
        """The collection, made if need be. An empty one takes on a new space."""
        collection = catalog.find(self.db, name)
        if collection is None:
            return catalog.create(self.db, name, space, settings or Settings())
        catalog.check_space(collection, space)
        if collection.space == space:
            return collection
        self.drop(collection)
        return catalog.create(self.db, name, space, collection.settings.within(space))

    def drop(self, collection: Collection) -> None:
        self.released_originals.update(catalog.remove(self.db, collection))
        self.dropped.append(collection)

    def supersede_jobs(self, collection: str, ids: list[str]) -> None:
        self.released_originals.update(jobs.supersede(self.db, collection, ids))

    def finish_job(self, job: jobs.Job, status: jobs.Status, error: str | None = None) -> None:
        if not jobs.get(self.db, job.id).active:
            return
        self.released_originals.update(jobs.finish(self.db, job, status, error))
        if job.kind == "reindex" and (shadow := catalog.find(self.db, catalog.shadow_name(job.collection))):
            self.drop(shadow)


class Store:
    def __init__(self, folder: Path, index_memory: int = 1 << 30, *, upkeep: bool = True) -> None:
        """Without `upkeep` nothing is cleared away, as the database may be in no state to say what is wanted."""
        check_library()
        self.folder = folder
        self._upkeep = upkeep
        self._lock = claim(folder)
        self.originals = Originals(folder / "media", on_unpin=lambda: self._scrubber.poke())
        try:
            self.database = self._open_database()
        except BaseException:
            self._lock.release()
            raise
        self.staging = folder / "staging"  # On the same disk as the originals, so that keeping is a rename.
        self._rosters = Rosters()
        self.graphs = Graphs(folder / "graphs", index_memory, self._view_by_key)
        self._scrubber = Chore("Scrubbing", self.scrub)
        if not upkeep:
            self._scrubber.stop()
            return
        try:
            self._clear_leftovers()
            self.signing_secret = self._secret("media_urls")
        except sqlite3.DatabaseError as error:
            self._upkeep = False
            self.close()
            raise SetupError(f"Cannot read {self.database.path}: {error}. Restore a backup.") from error
        self._scrubber.poke()

    def close(self) -> None:
        self._scrubber.stop()
        self.graphs.close()
        with suppress(DiskFull):
            if self._upkeep:
                self.scrub()
        self.database.close()
        self._lock.release()

    def view_in(self, db: Connection, collection: Collection) -> View:
        return View(db, collection, self._rosters.get(db, collection))

    @contextmanager
    def view(self, name: str) -> Iterator[View]:
        with self.database.read() as db:
            yield self.view_in(db, catalog.get(db, name))

    def find(self, name: str) -> Collection | None:
        with self.database.read() as db:
            return catalog.find(db, name)

    @contextmanager
    def change(self, staged: Staged | None = None) -> Iterator[Change]:
        """All of it is on disk when the block ends, or none of it."""
        with self.database.write_lock:
            change = None
            try:
                with self.database.write() as db:
                    change = Change(db, self._rosters)
                    yield change
                    self._before_commit(change, staged or {})
            except BaseException:
                if change:
                    for edit in change.edits:
                        self._rosters.forget(edit.view.collection.key)
                    self._release(change.wanted_originals)
                raise
            self._release(change.released_originals)
        for collection in change.dropped:
            self._rosters.forget(collection.key)
            self.graphs.discard(collection)
        for edit in change.edits:
            self.graphs.follow(edit.view.collection.key, len(edit.added_parts))
        if change.dropped or change.released_originals or any(edit.erased for edit in change.edits):
            self._scrubber.poke()

    def configure(self, name: str, space: Space, changes: dict[str, object]) -> None:
        with self.change() as change:
            found = catalog.find(change.db, name)
            collection = found if found and found.item_count else change.ensure(name, space)
            settings = collection.settings.changed(changes)
            if collection.item_count and not settings.embeds_like(collection.settings):
                raise Conflict(
                    f"{name!r} has items, so how it embeds changes only through "
                    f"POST /collections/{name}/reindex."
                )
            catalog.set_settings(change.db, collection, settings)
        self.graphs.discard(
            collection, collection.graph_dimensions - {collection.space.funnel, *settings.dimensions}
        )
        self.graphs.follow(collection.key)

    def drop(self, name: str) -> Collection:
        with self.change() as change:
            collection = catalog.get(change.db, name)
            for job in jobs.active(change.db):
                if job.collection == name:
                    change.finish_job(job, "cancelled")
            change.drop(collection)
        return collection

    def scrub(self) -> float:
        """Takes what was deleted out of the keyword index and the log, and gives its space back."""
        started = time.monotonic()
        with self.database.write() as db:
            self.originals.release(db, ())
            for (key,) in db.execute("SELECT key FROM collections WHERE needs_scrub").fetchall():
                fts.scrub(db, key)
                db.execute("UPDATE collections SET needs_scrub = 0 WHERE key = ?", (key,))
        if not self.database.shrink():
            self._scrubber.poke()
        return max(1.0, _SCRUB_REST * (time.monotonic() - started))

    def _open_database(self) -> Database:
        path = self.folder / DATABASE_NAME
        # Beside a new database, they would be cleared away as leftovers.
        if not (path.exists() and path.stat().st_size) and any(self.originals.files()):
            raise SetupError(
                f"{self.folder} has media but no database. Restore a backup, or move the media away."
            )
        return Database(path)

    def _before_commit(self, change: Change, staged: Staged) -> None:
        for edit in change.edits:
            change.wanted_originals |= edit.wanted_originals
            change.released_originals |= edit.released_originals
            # Published early: a reader that sees the commit must find its roster.
            if (roster := edit.finish()) is not None:
                self._rosters.put(edit.view.collection.key, edit.view.collection.version + 1, roster)
        self.originals.keep(change.wanted_originals, staged)

    def _release(self, hashes: set[str]) -> None:
        if hashes:
            with self.database.read() as db:
                self.originals.release(db, hashes)

    @contextmanager
    def _view_by_key(self, key: int) -> Iterator[View | None]:
        with self.database.read() as db:
            collection = catalog.by_key(db, key)
            yield self.view_in(db, collection) if collection else None

    def _clear_leftovers(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir(mode=0o700, exist_ok=True)
        with self.database.read() as db:
            self.graphs.files.remove_others(catalog.every(db, hidden=True))
            wanted = wanted_hashes(db)
        for path in self.originals.files():
            if path.name not in wanted:
                path.unlink()

    def _secret(self, name: str) -> bytes:
        with self.database.write() as db:
            db.execute("INSERT OR IGNORE INTO secrets VALUES (?, ?)", (name, secrets.token_bytes(32)))
            return bytes(scalar(db, "SELECT value FROM secrets WHERE name = ?", name))
