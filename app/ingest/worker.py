"""Asks the database what is missing, and fills it in: parts for unread items, and vectors for parts."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import aclosing, suppress
from functools import partial

from app.annotate.recogniser import Recogniser
from app.embed.scheduler import Priority, Scheduler
from app.inference.model import probe, space_of
from app.ingest.annotating import Annotator
from app.ingest.decoders import Decoders
from app.ingest.embed import PartEmbedder
from app.ingest.faults import MISSING, UNEXPECTED, cause_of, is_the_machines
from app.ingest.progress import Progress, subject
from app.ingest.read import ItemReader
from app.ingest.turns import Turn, Turns
from app.media import formats
from app.media.in_place import Unavailable
from app.service import Service
from app.threads import BACKGROUND, WRITES
from app.validation import check_metadata
from index import catalog, jobs, queue, reindexing, removal, reuse
from index.errors import CrossfindError, InvalidInput
from index.jobs import Job
from index.queue import FolderQueue, Queue, QueuedPart
from index.reading import read_items
from index.records import Item, Metadata, Part, Stage
from index.vectors import Floats

log = logging.getLogger(__name__)

_TRIES = 3
_SECONDS_BETWEEN_TRIES = 1.0
_SECONDS_BETWEEN_LOOKS = 3.0
_READING_SECONDS = 0.25  # After which a turn stores what it has read.

_Faults = list[tuple[QueuedPart, BaseException]]


class Worker:
    """It deletes no item, whatever goes wrong: a fault of the machine pauses work, and one of the input marks its item."""

    def __init__(
        self, service: Service, scheduler: Scheduler, progress: Progress, on_look: Callable[[], None]
    ) -> None:
        """`on_look` is called whenever the work that is left may have changed."""
        self._on_look = on_look
        self._service = service
        self._store = service.store
        self._scheduler = scheduler
        self._space = space_of(scheduler.embedder.info)
        self._progress = progress
        self._turns = Turns(scheduler.embedder)
        self._decoders = Decoders(service.locate, service.limits)
        self._running: dict[Turn, asyncio.Task[None]] = {}
        self._tries = Counter[int]()  # By part.
        self._wanted = asyncio.Event()
        self._stop = threading.Event()

    async def run(self) -> None:
        self._store.on_change = partial(asyncio.get_running_loop().call_soon_threadsafe, self._wanted.set)
        try:
            while True:
                self._wanted.clear()
                self._on_look()
                try:
                    rest = await self._start_work()
                except Exception:
                    log.exception("The work that is left could not be looked up")
                    rest = 10
                with suppress(TimeoutError):
                    async with asyncio.timeout(rest):
                        await self._wanted.wait()
        finally:
            self._store.on_change = lambda: None
            self._stop.set()
            for task in (tasks := list(self._running.values())):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._decoders.close()

    async def _start_work(self) -> float | None:
        """Returns the seconds until the next pause ends."""
        # Listed before the snapshot is taken, so that no finished work can seem to be waiting still.
        work, turns, reindexes = await BACKGROUND.run(self._look, list(self._running))
        self._progress.forget_all_but(work)
        for turn in turns:
            if turn.queue.stage is Stage.EMBED and all(t.queue.stage is Stage.READ for t in self._running):
                self._progress.pace.resume()
            self._progress.started_jobs.add(turn.queue.job)
            self._running[turn] = asyncio.create_task(self._take(turn))
        for job in reindexes:
            try:
                await WRITES.run(self._advance_reindex, job)
            except Exception as error:
                self._pause(job, error)
        if not work:
            self._tries.clear()
        # A pause that has just ended was still in force when its work was looked at.
        paused = [each for each in work if self._progress.passing_cause(each)]
        rests = [max(0.5, self._progress.seconds_to_wait(each)) for each in paused]
        # Nothing announces that a mount answers again.
        if any(isinstance(each, Queue) and self._service.mounts.cause(each.folder) for each in work):
            rests.append(_SECONDS_BETWEEN_LOOKS)
        return min(rests, default=None)

    def _look(self, running: list[Turn]) -> tuple[list[Queue | Job], list[Turn], list[Job]]:
        """All the work that is left, the turns to start, and the reindexes that can begin or switch."""
        progress = self._progress
        with self._store.database.read() as db:
            queues, reindexes = queue.queues(db), jobs.open_jobs(db, "reindex")
            obstacles = progress.obstacles(db, queues)
            possible = [q for q in queues if subject(q) not in obstacles and not progress.seconds_to_wait(q)]
            turns = self._turns.take(db, possible, running, self._tries)
            due = [
                job for job in reindexes if reindexing.is_due(db, job) and not progress.seconds_to_wait(job)
            ]
        if not running and not turns:
            self._decoders.close()
        return [*queues, *reindexes], turns, due

    def _advance_reindex(self, job: Job) -> None:
        with self._store.change() as change:
            reindexing.advance(change, job, self._space)

    async def _take(self, turn: Turn) -> None:
        try:
            faults = await (self._read(turn) if turn.queue.stage is Stage.READ else self._embed(turn))
            await self._judge(turn, faults)
            self._progress.resume(turn.queue)
        except Exception as error:
            self._pause(turn.queue, error)
        finally:
            del self._running[turn]
            self._wanted.set()

    def _pause(self, work: Queue | Job, error: Exception) -> None:
        if (cause := cause_of(error)) != self._progress.passing_cause(work):
            is_expected = isinstance(error, CrossfindError | Unavailable)
            log.warning("Work is paused: %s", cause, exc_info=None if is_expected else error)
        self._progress.pause(work, cause)

    async def _read(self, turn: Turn) -> _Faults:
        read: list[tuple[QueuedPart, Item]] = []
        facts: dict[int, Metadata] = {}
        faults: _Faults = []

        def read_some() -> None:
            deadline = time.monotonic() + _READING_SECONDS
            for stub in turn.parts:
                try:
                    if item := self._read_item(turn, stub):
                        read.append((stub, item))
                        if reindexing.is_successor(turn.collection) and item.origin.is_file:
                            facts[stub.item] = self._facts(item)
                except Exception as error:
                    faults.append((stub, error))
                if time.monotonic() > deadline:
                    break

        def commit() -> None:
            with self._store.change() as change:
                for stub, item in read:
                    change.store_parts(turn.collection, stub, item)
                    if stub.item in facts:
                        change.store_facts(catalog.public_name(turn.collection), stub.item, facts[stub.item])

        await BACKGROUND.run(read_some)
        if read:
            await WRITES.run(commit)
        return faults

    def _read_item(self, turn: Turn, stub: QueuedPart) -> Item | None:
        """None if it has gone."""
        collection, embedder, alike = turn.collection, self._scheduler.embedder, None
        with self._store.database.read() as db:
            if queue.job_of(db, stub.key) is None:
                return None
            item = read_items(db, [stub.item])[stub.item]
            if not reindexing.is_successor(collection):
                alike = reuse.same_content(db, collection.space, collection.settings, item)
            elif unchanged := reindexing.without_content(db, collection, stub.item, item):
                return unchanged
            # A server that lacks the vision tower for a while must not read the scans of an earlier job as text.
            text_only = embedder.info.text_only and jobs.is_text_only(db, turn.queue.job)
        limits, locate = self._service.limits, self._service.locate
        reader = ItemReader(
            embedder, collection.space, collection.settings, limits, locate, self._stop, text_only
        )
        return reader.read(item, alike)

    def _facts(self, item: Item) -> Metadata:
        """An earlier release may have stored the file without them."""
        with suppress(InvalidInput, OSError):
            path = self._service.locate(item.origin.media[0].sha256)
            found = formats.file_facts(path, item.origin.filename or "", self._service.limits)
            about = found.about | ({"taken_at": found.taken_at} if found.taken_at else {})
            check_metadata(item.metadata | {"_file": about | item.about}, self._service.limits)
            return about
        return {}

    async def _embed(self, turn: Turn) -> _Faults:
        by_input = {part.input: part for part in reversed(turn.parts)}
        embedder = PartEmbedder(
            self._service, self._scheduler, turn.collection.settings, self._decoders, BACKGROUND
        )
        faults: _Faults = []
        async with aclosing(embedder.embed(self._parts_of(turn))) as runs:
            async for run in runs:
                faults += [(by_input[o.input], o.result) for o in run if isinstance(o.result, BaseException)]
                if vectors := {o.input: o.result for o in run if not isinstance(o.result, BaseException)}:
                    await WRITES.run(self._store_vectors, vectors)
                    tokens = sum(by_input[o.input].tokens for o in run if o.device_seconds)
                    self._progress.pace.record(
                        turn.queue.modality, tokens, sum(o.device_seconds for o in run)
                    )
        return faults

    def _parts_of(self, turn: Turn) -> Iterator[tuple[Item, Part]]:
        """Each is looked up only when the model is nearly ready for it, as it may have gone since."""
        items: dict[int, Item] = {}
        for queued in turn.parts:
            with self._store.database.read() as db:
                if queue.job_of(db, queued.key) is None:
                    continue
                if queued.item not in items:
                    # A passage has its own text, and its item's may be huge.
                    with_text = turn.queue.modality != "text"
                    items |= read_items(db, [queued.item], text=with_text, parts_in=turn.collection)
                part = queue.read_part(db, queued.key)
            yield items[queued.item], part

    def _store_vectors(self, vectors: dict[bytes, Floats]) -> None:
        # The end of its turn is soon enough to look for more work.
        with self._store.change(announce=False) as change:
            change.store_vectors(vectors)

    async def _judge(self, turn: Turn, faults: _Faults) -> None:
        """Marks the items that are to blame. Raises a fault of the machine."""
        failed: list[tuple[QueuedPart, str]] = []
        device_works = tries_again = False
        for part, error in faults:
            if isinstance(error, reindexing.NoContent):
                await WRITES.run(removal.cancel, self._store, error.job_id, "failed", error.message)
                return
            if isinstance(error, Unavailable) and await WRITES.run(self._put_off, turn, part):
                continue
            if is_the_machines(error):
                raise error
            if isinstance(error, FileNotFoundError):
                failed.append((part, MISSING))
            elif isinstance(error, InvalidInput):
                failed.append((part, error.message))
            else:
                if not isinstance(error, CrossfindError):
                    log.error("An item could not be processed", exc_info=error)
                elif not device_works:
                    await asyncio.wrap_future(probe(self._scheduler, turn.queue.modality, Priority.BULK))
                    device_works = True
                self._tries[part.key] += 1
                if self._tries[part.key] >= _TRIES:
                    del self._tries[part.key]
                    failed.append((part, error.message if isinstance(error, CrossfindError) else UNEXPECTED))
                else:
                    tries_again = True
        if failed:
            await WRITES.run(self._fail, turn, failed)
        if tries_again:
            await asyncio.sleep(_SECONDS_BETWEEN_TRIES)

    def _put_off(self, turn: Turn, part: QueuedPart) -> bool:
        """Moves the work on one watched file out of the way of the rest. False if all of its queue must wait."""
        folder = turn.queue.folder
        if folder is None or turn.queue.job == FolderQueue.MISSING.job(folder):
            return False
        with self._store.change() as change:
            queue.requeue(change.db, turn.collection.key, part.item, FolderQueue.MISSING.job(folder))
        return True

    def _fail(self, turn: Turn, failed: list[tuple[QueuedPart, str]]) -> None:
        with self._store.change() as change:
            for part, message in failed:
                if queue.job_of(change.db, part.key) is None:
                    continue
                if reindexing.is_successor(turn.collection):
                    reindexing.keep_served_parts(change, turn.collection, part.item, message)
                else:
                    change.fail(turn.collection, part.item, message)


async def work(service: Service, progress: Progress, recogniser: Recogniser) -> None:
    """Runs until it is cancelled."""
    scheduler = await service.model.ready(patience=None)
    annotator = Annotator(service, scheduler.embedder, recogniser, progress)
    try:
        await Worker(service, scheduler, progress, annotator.wake).run()
    finally:
        await BACKGROUND.run(annotator.close)
