"""The data folder. SQLite is the source of truth, and `Store` keeps the originals, part tables and graphs in step with it."""

import logging
import secrets
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from index.background import BackgroundTask
from index.change import Change
from index.errors import Conflict, DiskFull, SetupError
from index.filters.field_orders import FieldOrders
from index.filters.reach import Reach
from index.filters.recent_matches import RecentMatches
from index.hnsw.graphs import Graphs
from index.keywords import fts, keyword_rebuild, metadata_words
from index.keywords.bm25_scores import Scorer
from index.queue import jobs, work_queue
from index.queue.tries import Tries
from index.ranking.part_table import PartTables
from index.records import catalog, hidden_versions, reuse, sources
from index.records.item_columns import ItemColumns
from index.records.snapshot import View
from index.records.types import Collection, Space
from index.storage import durable, format_1, format_2
from index.storage.database import Connection, Database, check_file_system, scalar
from index.storage.originals import Originals, Staged, wanted_hashes
from index.storage.reserve import Reserve
from index.storage.thumbnails import Thumbnails
from index.storage.tiles import Tiles

log = logging.getLogger(__name__)

DATABASE_NAME = "crossfind.db"
_SCRUB_PERIOD = 24 * 3600  # Scrub periodically, so that kept edits also expire on an idle server.
_SECONDS_BETWEEN_STEPS = 0.005  # Lets a waiting writer take the lock.
_SCRUB_REST = 20  # The pause after a scrub, as a multiple of the time that the scrub took.


def claim(folder: Path) -> FileLock:
    """Locks the data folder, so that only one process uses it. The system frees the lock if the process dies."""
    try:
        durable.make_folder(folder)
        check_file_system(folder)
        lock = FileLock(folder / "lock", thread_local=False)
        lock.acquire(blocking=False)
    except Timeout:
        raise SetupError(f"Another crossfind is using {folder}. Stop it, or choose another --data.") from None
    except OSError as error:
        raise SetupError(f"Cannot use {folder} for data: {error.strerror}. Choose another --data.") from error
    return lock


class Store:
    def __init__(
        self,
        folder: Path,
        index_memory: int = 1 << 30,
        thumbnail_bytes: int = 256 << 20,
        *,
        upkeep: bool = True,
    ) -> None:
        """With `upkeep=False` nothing is cleaned up, because a damaged database cannot tell which files are still needed."""
        self.folder = folder
        # Called after each commit, in the writer's thread.
        self.on_change: Callable[[], object] = lambda: None
        self._upkeep = False
        self._lock = claim(folder)
        self._reserve = Reserve(folder / "reserve")
        self.originals = Originals(folder / "media", on_unpin=lambda: self._scrubber.poke())
        self.thumbnails = Thumbnails(folder / "thumbnails", thumbnail_bytes)
        self.tiles = Tiles(folder / "tiles", are_kept=thumbnail_bytes > 0)
        try:
            self.database = self._open_database()
        except BaseException:
            self._lock.release()
            raise
        # On the same disk as the originals, so that storing a staged file only takes a rename.
        self.staging = folder / "staging"
        self._tables = PartTables()
        self._scorer = Scorer()
        self._orders = FieldOrders()
        self._columns = ItemColumns()
        self.recent_matches = RecentMatches()
        self.graphs = Graphs(folder / "graphs", index_memory, self._view_of_generation, inspects=upkeep)
        self._scrubber = BackgroundTask("Scrubbing", self.scrub, _SCRUB_PERIOD)
        self._eraser = BackgroundTask("Erasing old versions", self._erase_step)
        self._drafts: dict[object, set[int]] = {}  # The keys of the drafts in use, by their user.
        try:
            if upkeep:
                # This must precede any change, because a change may start saving a graph.
                self._clear_unfinished_files()
            else:
                self._scrubber.stop()
                self._eraser.stop()
            self._finish_upgrade()
            self.saved_vectors = format_1.SavedVectors(self.database)
            if upkeep:
                self._clear_leftovers()
                self.signing_secret = self._secret("media_urls")
                self.tries = Tries(self.database, self.using_reserve)
        except BaseException as error:
            self.close()
            if isinstance(error, sqlite3.DatabaseError | msgspec.DecodeError):
                raise SetupError(f"Cannot read {self.database.path}: {error}. Restore a backup.") from error
            raise
        self._upkeep = upkeep
        self._scrubber.poke()
        self._eraser.poke()

    def close(self) -> None:
        self._eraser.stop()
        with suppress(DiskFull):
            while self._upkeep and self._erase_some():
                pass
        self._scrubber.stop()
        self.graphs.close()
        with suppress(DiskFull):
            if self._upkeep:
                self.tries.close()
                self.scrub()
        self._scorer.close()
        self.database.close()
        self._lock.release()

    def view_in(self, db: Connection, collection: Collection, reach: Reach | None = None) -> View:
        parts = self._tables.get(db, collection)
        return View(db, collection, parts, self._scorer, self._orders, self._columns, reach)

    @contextmanager
    def view(self, name: str, reach: Reach | None = None) -> Iterator[View]:
        with self.database.read() as db:
            yield self.view_in(db, catalog.get(db, name), reach)

    def find(self, name: str) -> Collection | None:
        with self.database.read() as db:
            return catalog.find(db, name)

    @contextmanager
    def change(
        self, staged: Staged | None = None, *, grows: bool = True, announce: bool = True
    ) -> Iterator[Change]:
        """Opens a write transaction, which is wholly on disk when the block ends, or else rolled back.

        With `grows`, the commit is refused if it would need the reserved disk space.
        """
        staged = staged or {}

        def has_bytes(sha256: str) -> bool:
            return sha256 in staged or self.originals.path(sha256).exists()

        with self.database.write_lock:
            change = None
            try:
                with self.database.write() as db:
                    change = Change(db, self._tables, self._scorer, has_bytes)
                    yield change
                    change.finish()
                    if grows:
                        self._reserve.check_growth(self.database.size(), self.database.path.stat().st_size)
                    self.originals.keep(change.effects.wanted_originals, staged)
            except BaseException as error:
                if change:
                    for writer in change.part_writers.values():
                        self._tables.forget(writer.view.collection)
                    self._release(change.effects.wanted_originals)
                if isinstance(error, DiskFull):
                    with suppress(DiskFull):
                        self.database.empty_log()  # The rolled-back pages still take up space in the log.
                raise
            self._release(change.effects.released_originals)
            self.release_thumbnails(change.effects.released_originals | change.effects.released_in_place)
        if announce:
            self.on_change()
        self._after_commit(change)

    @contextmanager
    def using_reserve(self) -> Iterator[None]:
        """Frees the reserved disk space for the changes made inside the block, and locks out all other writers."""
        with self.database.write_lock:
            self._reserve.release()
            try:
                with suppress(DiskFull):
                    self.database.empty_log()
                yield
            finally:
                with suppress(DiskFull):
                    self.database.shrink()
                self._reserve.fill(self.database.size())

    @contextmanager
    def drafting(self) -> Iterator[set[int]]:
        """Yields a set for the keys of drafts. Those that have not been published when the block ends are erased."""
        keys = self._drafts[user := object()] = set()
        try:
            yield keys
        finally:
            del self._drafts[user]
            if keys:
                self._eraser.poke()

    def configure(self, name: str, space: Space, changes: dict[str, object]) -> None:
        """Changes a collection's settings, and those of its shadow collection if a reindex is under way."""
        with self.change() as change:
            found = catalog.find(change.db, name)
            collection = found if found and found.item_count else change.ensure(name, space)
            changed = {}
            for each in filter(None, (collection, catalog.shadow(change.db, name))):
                changed[each] = settings = each.settings.changed(changes).within(each.space)
                if collection.item_count and not settings.embeds_like(each.settings):
                    raise Conflict(
                        f"{name!r} has items, so its embedding settings can be changed only by embedding them again, through "
                        f"POST /collections/{name}/reindex."
                    )
                catalog.set_settings(change.db, each, settings)
            released = work_queue.follow_settings(
                change.db, collection.key, collection.settings, changed[collection]
            )
            change.effects.touched_items.extend(released)
        for each, settings in changed.items():
            self.graphs.discard(each, each.graph_dimensions - {each.space.funnel, *settings.dimensions})
            self.graphs.follow(each.generation)

    def release_thumbnails(self, hashes: set[str] | None) -> None:
        """Removes the thumbnails and tiles of those of these files that no item uses. With None, it checks every thumbnail."""
        if hashes is None or hashes:
            with self.database.read() as db:
                self.thumbnails.release(hashes, partial(reuse.has_item, db))
                self.tiles.release(hashes or (), partial(reuse.has_item, db))

    def scrub(self) -> float:
        """Erases deleted data from the keyword index, the jobs and the write-ahead log, and frees its disk space.

        Returns the seconds to wait before the next scrub.
        """
        started = time.monotonic()
        try:
            with self.database.write() as db:
                self.originals.release(db, ())
                sources.forget(db, before=time.time() - sources.KEPT_SECONDS)
                for (key,) in db.execute("SELECT key FROM collections WHERE needs_scrub").fetchall():
                    fts.scrub(db, key)
                    metadata_words.scrub(db, key)
                    jobs.forget_deleted_items(db, key)
                    db.execute("UPDATE collections SET needs_scrub = 0 WHERE key = ?", (key,))
        finally:
            if not self.database.shrink():
                self._scrubber.poke()
        return max(1.0, _SCRUB_REST * (time.monotonic() - started))

    def _erase_step(self) -> float:
        if self._erase_some():
            self._eraser.poke()
        return _SECONDS_BETWEEN_STEPS

    def _erase_some(self) -> bool:
        """Erases some items of discarded versions and abandoned drafts. Returns False if there were none."""

        def erase(limit: int) -> None:
            with self.change(grows=False) as change:
                hidden_versions.discard_drafts(change.db, self._drafts_in_use())
                change.erase(hidden_versions.discarded_items(change.db, limit))

        with self.database.read() as db:
            if not hidden_versions.any_to_erase(db, self._drafts_in_use()):
                return False
        try:
            erase(hidden_versions.ITEMS_IN_A_STEP)
        except DiskFull:
            with self.using_reserve():
                erase(hidden_versions.ITEMS_IN_A_STEP // 10)
        return True

    def _drafts_in_use(self) -> set[int]:
        return set[int]().union(*list(self._drafts.values()))

    def _open_database(self) -> Database:
        path = self.folder / DATABASE_NAME
        # With a new, empty database, the media files would be deleted as leftovers.
        if not (path.exists() and path.stat().st_size) and any(self.originals.files()):
            raise SetupError(
                f"{self.folder} has media but no database. Restore a backup, or move the media away."
            )
        with suppress(DiskFull):
            return Database(path)
        self._reserve.release()  # Even opening the database needs some disk space.
        return Database(path)

    def _finish_upgrade(self) -> None:
        with self.database.read() as db:
            has_stale_keywords, is_format_1 = keyword_rebuild.has_stale(db), format_1.has_work(db)
            lacks_sources = format_2.has_work(db)
            if not (has_stale_keywords or is_format_1 or lacks_sources):
                return
            if count := sum(collection.item_count for collection in catalog.every(db)):
                log.info("Upgrading the %d items in %s. This happens once.", count, self.folder)
        format_1.convert_graphs(self.graphs.files.folder)
        with self.change(grows=False) as change:
            if has_stale_keywords:
                keyword_rebuild.rebuild_stale(change.db)
            if is_format_1:
                format_1.finish_upgrade(change)
            if lacks_sources:
                format_2.finish_upgrade(change.db)

    def _after_commit(self, change: Change) -> None:
        for collection in change.dropped:
            self._tables.forget(collection)
            self.graphs.discard(collection)
        for writer in change.part_writers.values():
            self.graphs.follow(writer.view.collection.generation, writer.added_vectors)
        if change.leaves_discarded:
            self._eraser.poke()
        if change.dropped or change.effects.released_originals or change.effects.erased:
            self._scrubber.poke()

    def _release(self, hashes: set[str]) -> None:
        if hashes:
            with self.database.read() as db:
                self.originals.release(db, hashes)

    @contextmanager
    def _view_of_generation(self, generation: str) -> Iterator[View | None]:
        with self.database.read() as db:
            collection = catalog.by_generation(db, generation)
            yield self.view_in(db, collection) if collection else None

    def _clear_unfinished_files(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir(mode=0o700, exist_ok=True)
        with self.database.read() as db:
            self.graphs.files.remove_others(catalog.every(db, shadows=True))

    def _clear_leftovers(self) -> None:
        """Removes originals that nothing refers to, and shadow collections left by an interrupted cancel of a reindex."""
        with self.database.read() as db:
            collections, wanted = catalog.every(db, shadows=True), wanted_hashes(db)
            reindexed = {job.collection for job in jobs.open_jobs(db, "reindex")}
        for path in self.originals.files():
            if path.name not in wanted:
                path.unlink()
        self.release_thumbnails(None)
        for collection in collections:
            if collection.is_shadow and collection.name not in reindexed:
                with suppress(DiskFull), self.change(grows=False) as change:
                    change.drop(collection)
        self._reserve.fill(self.database.size())

    def _secret(self, name: str) -> bytes:
        with self.database.write() as db:
            db.execute("INSERT OR IGNORE INTO secrets VALUES (?, ?)", (name, secrets.token_bytes(32)))
            return bytes(scalar(db, "SELECT value FROM secrets WHERE name = ?", name))
