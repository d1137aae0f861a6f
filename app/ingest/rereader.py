"""Reads stored files again in the background, after their readers have improved."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain

from app.ingest import faults
from app.ingest.accept import RequestItem
from app.ingest.new_reading import NewReading, NotYet
from app.ingest.pipeline import Commit
from app.ingest.progress import Progress
from app.ingest.read import ItemReader
from app.media.in_place import Unavailable
from app.models.embedder.interface import Abandoned, Embedder
from app.models.inference.model import space_of
from app.runtime.shifts import Interrupted
from app.runtime.spool import Spool
from app.runtime.staging import Staging
from app.service import Service
from index.background import BackgroundTask
from index.errors import InvalidInput, NotFound, Stale
from index.queue.work_queue import Requester
from index.records import outdated_files
from index.records.item_writer import ItemWriter
from index.records.outdated_files import Outdated
from index.records.types import Collection, Item

log = logging.getLogger(__name__)

_FILES_AT_ONCE = 200
_STEP_SECONDS = 0.5  # After this long, a step stops and records which files it has finished.
_SECONDS_BETWEEN_STEPS = 0.01  # Lets a waiting writer take the lock.
_SECONDS_BETWEEN_ROUNDS = 0.5


class Rereader(BackgroundTask):
    """Goes through the due files in rounds. A file that is busy or out of reach is left for the next round."""

    def __init__(self, service: Service, embedder: Embedder, progress: Progress) -> None:
        self._progress = progress
        self._service, self._store, self._embedder = service, service.store, embedder
        self._last_key, self._round_seconds = 0, 0.0
        super().__init__("Reading files again", self._step)

    def _step(self) -> float:
        # The worker calls `poke` when a pause ends.
        with suppress(Interrupted), self._service.pause.shift.entered():
            return self._read_some()
        return _SECONDS_BETWEEN_STEPS

    def _read_some(self) -> float:
        tries, started = self._store.tries, time.monotonic()
        with self._store.database.read() as db:
            due = outdated_files.due(db, self._last_key, _FILES_AT_ONCE)
        if not due:
            # Rounds that only find an absent folder again must not keep a core busy.
            rest = max(_SECONDS_BETWEEN_ROUNDS, 20 * self._round_seconds)
            if self._last_key:
                self.poke()
            self._last_key, self._round_seconds = 0, 0
            return rest
        self.poke()
        # A file that was being read when the server died is tried alone.
        due = due[:1] if any(source in tries.suspects("open") for source, _ in due) else due
        if not (attempt := tries.begin("open", [source for source, _ in due])):
            return 1
        finished, is_done = dict[int, Outdated](), False
        try:
            for source, name in due:
                state = Outdated.NO if attempt.is_hopeless else self._read_again(source, name)
                self._last_key = source
                finished |= {} if state is Outdated.DUE else {source: state}
                if time.monotonic() > started + _STEP_SECONDS or self.stopping.is_set():
                    break
            self._record(finished)
            is_done = True
        finally:
            tries.end(attempt, is_done=is_done)
        if finished:
            self._progress.record_annotation("reread", len(finished), time.monotonic() - started)
        else:
            self._round_seconds += time.monotonic() - started
        return _SECONDS_BETWEEN_STEPS

    def _record(self, finished: dict[int, Outdated]) -> None:
        if finished:
            with self._store.change(announce=False) as change:
                for state in set(finished.values()):
                    outdated_files.mark(change.db, [key for key in finished if finished[key] is state], state)

    def _read_again(self, source: int, name: str) -> Outdated:
        """Returns the file's new state. Raises a fault of the machine."""
        service, collection = self._service, self._store.find(name)
        if not collection:
            return Outdated.NO
        if collection.space != space_of(self._embedder.info):
            return Outdated.DUE
        try:
            reading = NewReading(service, collection, source)
            with service.staging() as staging:
                reader = ItemReader(
                    self._embedder,
                    collection.space,
                    collection.settings,
                    service.limits,
                    partial(reading.locate, staging),
                    self.stopping,
                    self._embedder.info.text_only,
                )
                if items := reading.changed_items(reader, staging):
                    self._commit(collection, reading, items, staging)
            return reading.outcome
        except (NotYet, Unavailable, Stale, NotFound, Abandoned):
            return Outdated.DUE
        except Exception as error:
            if faults.is_the_machines(error):
                raise
            # The earlier reading stays.
            is_expected = isinstance(error, InvalidInput)
            log.warning(
                "A file could not be read again: %s", faults.cause_of(error), exc_info=not is_expected
            )
            return Outdated.NO

    def _commit(
        self,
        collection: Collection,
        reading: NewReading,
        items: Spool[Item],
        staging: Staging,
    ) -> None:
        requester = Requester(folder=reading.file.folder if reading.file else 0)

        @contextmanager
        def transaction() -> Iterator[ItemWriter]:
            with self._store.change({} if reading.file else staging.files) as change:
                if outdated_files.fingerprint(change.db, reading.version.source or 0) != reading.fingerprint:
                    raise Stale
                yield change.items(change.ensure_like(collection.name, collection.space, collection.settings))

        with self._store.drafting() as draft_keys:
            commit = Commit({0: reading.version}, lambda _: requester, draft_keys)
            entries = (RequestItem(0, item) for item in chain.from_iterable(items))
            for _ in commit.steps(entries, {0: len(items)}, transaction):
                pass
            with transaction() as writer:
                commit.finish(writer, {0}, reading.spared)
