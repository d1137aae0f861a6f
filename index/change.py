"""One write transaction: its item and part writers, and the bookkeeping that is done before it commits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from index.errors import Stale
from index.filters.reach import Reach
from index.keywords.bm25_scores import Scorer
from index.queue import jobs, work_queue
from index.queue.work_queue import Requester
from index.ranking.part_table import PartTables
from index.records import catalog, hidden_versions, sources
from index.records.item_writer import ItemWriter
from index.records.part_writer import Effects, PartWriter
from index.records.snapshot import OF_PARTS, View
from index.records.types import AWAITS_INSTALL, Collection, Item, Settings, Space
from index.storage.database import LISTED, Connection, listed
from index.storage.originals import hashes_in_place
from index.vectors import Floats


class Change:
    def __init__(
        self, db: Connection, tables: PartTables, scorer: Scorer, has_bytes: Callable[[str], bool]
    ) -> None:
        self.db = db
        self.effects = Effects()
        self.part_writers: dict[int, PartWriter] = {}
        self.dropped: list[Collection] = []  # Their graphs and part tables are discarded after the commit.
        self.leaves_discarded = False
        self._item_writers: dict[int, ItemWriter] = {}
        self._tables = tables
        self._scorer = scorer
        self._has_bytes = has_bytes

    def parts(self, collection: Collection) -> PartWriter:
        """Returns the collection's part writer. There is only one per collection, because it builds the next part table."""
        if collection.key not in self.part_writers:
            view = View(self.db, collection, self._tables.get(self.db, collection), self._scorer)
            self.part_writers[collection.key] = PartWriter(view, self.effects)
        return self.part_writers[collection.key]

    def items(self, collection: Collection) -> ItemWriter:
        if collection.key not in self._item_writers:
            shadow = None if collection.is_shadow else catalog.shadow(self.db, collection.name)
            job = jobs.reindex_of(self.db, collection.name) if shadow else None
            reindex = (self.parts(shadow), Requester(job.key if job else 0)) if shadow else None
            writer = ItemWriter(self.parts(collection), reindex, self.effects, self._has_bytes)
            self._item_writers[collection.key] = writer
        return self._item_writers[collection.key]

    def view(self, name: str, reach: Reach | None) -> View:
        """Returns the collection as this transaction and the caller see it."""
        return replace(self.parts(catalog.get(self.db, name)).view, reach=reach)

    def ensure(self, name: str, space: Space, settings: Settings | None = None) -> Collection:
        """Returns the collection, creating it if necessary. An empty collection in another space is recreated in this space."""
        collection = catalog.find(self.db, name)
        if collection is None:
            return catalog.create(self.db, name, space, settings or Settings())
        catalog.check_space(collection, space)
        if collection.space == space:
            return collection
        self.drop(collection)
        return catalog.create(self.db, name, space, collection.settings.within(space))

    def ensure_like(self, name: str, space: Space, settings: Settings) -> Collection:
        """As `ensure`, for items that were read with `settings`. Raises Stale if the collection embeds with other settings."""
        collection = self.ensure(name, space)
        if not collection.settings.embeds_like(settings):
            raise Stale
        return collection

    def drop(self, collection: Collection) -> None:
        """Removes the collection, and its shadow collection if it has one."""
        if not collection.is_shadow and (shadow := catalog.shadow(self.db, collection.name)):
            self.drop(shadow)
        self.effects.released_in_place.update(hashes_in_place(self.db, "collection = ?", collection.key))
        self.effects.released_originals.update(catalog.remove(self.db, collection))
        self.part_writers.pop(collection.key, None)
        self._item_writers.pop(collection.key, None)
        self.dropped.append(collection)

    def start_job(
        self,
        kind: jobs.Kind,
        name: str,
        settings: Settings | None = None,
        *,
        text_only: bool = False,
        key: int | None = None,
    ) -> jobs.Job:
        job = jobs.create(self.db, kind, name, settings, text_only, key)
        self.effects.touched_jobs.add(job.key)
        return job

    def store_parts(self, collection: Collection, placeholder: work_queue.Work, item: Item) -> None:
        """Replaces an item's placeholder with its parts, if the placeholder is still pending."""
        if (requester := work_queue.requester_of(self.db, placeholder.key)) is not None:
            current = self._current(collection.key)
            writer = self.parts(current) if current.is_shadow else self.items(current)
            writer.store_read(placeholder.item, item, requester)

    def store_vectors(self, vectors: Mapping[bytes, Floats]) -> None:
        """Stores vectors, keyed by input hash. Each goes to every part that waits for it, in any collection."""
        for input_hash, vector in vectors.items():
            for collection, part, item, job in work_queue.awaiting_vector(self.db, input_hash):
                writer = self.part_writers.get(collection) or self.parts(self._current(collection))
                writer.set_vector(part, item, job, vector)

    def fail(self, collection: Collection, item: int, message: str) -> None:
        work_queue.fail(self.db, collection.key, item, message)
        self.effects.touched_items.append(item)

    def erase(self, discarded: Sequence[tuple[int, int]]) -> None:
        """Removes items of discarded versions, each given as its collection and its key."""
        for collection, items in groupby(discarded, itemgetter(0)):
            self.items(self._current(collection)).remove([key for _, key in items])
        hidden_versions.forget_empty(self.db)

    def finish(self) -> None:
        effects = self.effects
        jobs.count_done(self.db, effects.parts_done)
        if effects.touched_items:
            effects.touched_jobs |= jobs.settle(self.db, effects.touched_items)
            self._release_unkept_originals(listed(effects.touched_items))
        if effects.touched_jobs:
            jobs.finish_if_done(self.db, effects.touched_jobs)
        if hidden_versions.any_discarded(self.db):
            discarded = hidden_versions.discarded_items(self.db, hidden_versions.ITEMS_IN_A_STEP)
            # A long version is left for the store to erase in steps.
            self.leaves_discarded = len(discarded) == hidden_versions.ITEMS_IN_A_STEP
            if not self.leaves_discarded:
                self.erase(discarded)
        for items in self._item_writers.values():
            items.facts.settle()
        self.db.executemany("DELETE FROM vectors WHERE key = ?", zip(effects.replaced_vectors.values()))
        if effects.touched_sources:
            sources.remove_empty_uploads(self.db, effects.touched_sources)
        for writer in self.part_writers.values():
            # Publish the part table before the commit, so that a reader that sees the commit finds the matching table.
            if (table := writer.finish()) is not None:
                self._tables.put(writer.view.collection, writer.view.collection.version + 1, table)

    def _current(self, key: int) -> Collection:
        """Reads the collection again, because the caller's copy may date from when the work was taken from the queue."""
        collection = catalog.by_key(self.db, key)
        assert collection, "Parts leave with their collection"
        return collection

    def _release_unkept_originals(self, items: str) -> None:
        needless = f"""originals WHERE item IN {LISTED}
            AND (SELECT json_extract(origin, '$.kept') = 0 FROM items WHERE key = originals.item)
            AND NOT EXISTS (SELECT 1 FROM queue WHERE queue.item = originals.item AND (error IS NULL OR {OF_PARTS} OR instr(error, ?2) = 1))"""
        values = items, AWAITS_INSTALL  # OCR that waits for a program still needs the picture.
        if hashes := [sha256 for (sha256,) in self.db.execute(f"SELECT sha256 FROM {needless}", values)]:
            self.effects.released_originals.update(hashes)
            self.db.execute(f"DELETE FROM {needless}", values)
