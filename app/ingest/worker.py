"""Asks the database what is missing, and fills it in: parts for unread items, and vectors for parts."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, suppress
from functools import cache, partial
from pathlib import Path

from app.ingest import faults
from app.ingest.annotator import Annotator
from app.ingest.batches import Batch, BatchPicker
from app.ingest.embed import Decoders, PartEmbedder
from app.ingest.fact_review import FactReview
from app.ingest.progress import Progress, subject
from app.ingest.read import ItemReader
from app.ingest.rereader import Rereader
from app.ingest.tile_maker import TileMaker
from app.media.in_place import FileChanged, InPlaceFile, Unavailable
from app.models.embedder.scheduler import Priority, Scheduler
from app.models.inference.model import probe, space_of
from app.models.recogniser import Recogniser
from app.runtime.shifts import Interrupted, Shift
from app.service import Service
from index.errors import CrossfindError
from index.queue import jobs, shadow_collection, work_queue
from index.queue.jobs import Job
from index.queue.tries import SECONDS_BETWEEN_ASKING, Attempt
from index.queue.work_queue import Lane, Queue, Requester, Work
from index.records import catalog, hidden_versions, removal, reuse
from index.records.snapshot import read_items
from index.records.types import ANNOTATION_STAGES, Item, Part, Stage
from index.storage.database import Connection
from index.vectors import Floats

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 3.0
_READING_SECONDS = 0.25  # After this long, a batch stops reading and stores what it has read.
_LARGEST_LOADED = 1 << 20

_Errors = list[tuple[Work, BaseException]]


class Worker:
    """Reads and embeds in the background.

    It never deletes an item: a fault of the machine pauses the work, and a fault of the input marks the item as failed.
    """

    def __init__(
        self,
        service: Service,
        scheduler: Scheduler,
        progress: Progress,
        on_look: Callable[[], None],
        on_facts_due: Callable[[], None],
    ) -> None:
        """`on_look` is called whenever the work that is left may have changed, and `on_facts_due` if it includes facts."""
        self._on_look, self._on_facts_due = on_look, on_facts_due
        self._service = service
        self._store, self._pools = service.store, service.pools
        self._scheduler = scheduler
        self._space = space_of(scheduler.embedder.info)
        self._progress = progress
        self._picker = BatchPicker(scheduler.embedder)
        self._decoders = Decoders(service.locate, service.limits)
        self._running: dict[Batch, asyncio.Task[None]] = {}
        self._tries = service.store.tries
        self._wanted = asyncio.Event()
        self._stop = threading.Event()

    async def run(self) -> None:
        wake = self._store.on_change = partial(
            asyncio.get_running_loop().call_soon_threadsafe, self._wanted.set
        )
        try:
            with self._service.pause.notifying(wake):
                await self._keep_working()
        finally:
            self._store.on_change = lambda: None
            self._stop.set()
            for task in (tasks := list(self._running.values())):
                task.cancel()
            await self._pools.writes.run(self._tries.close)
            await asyncio.gather(*tasks, return_exceptions=True)
            self._decoders.close()

    async def _keep_working(self) -> None:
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

    async def _start_work(self) -> float | None:
        """Starts the batches and reindex steps that can run. Returns the seconds until paused work is due again, if there is
        any.
        """
        if (shift := self._service.pause.shift).has_ended:
            await self._pools.background.run(self._decoders.close)
            return None
        # The running batches are listed before the snapshot is taken, so that a batch that finishes in between is not started
        # again.
        work, batches, reindexes = await self._pools.background.run(self._look, list(self._running))
        self._progress.forget_all_but(work)
        for batch in batches:
            if batch.queue.stage is Stage.EMBED and all(t.queue.stage is Stage.READ for t in self._running):
                self._progress.pace.resume()
            self._progress.started_jobs.add(batch.queue.requester.job)
            self._running[batch] = asyncio.create_task(self._take(batch, shift))
        for job in reindexes:
            try:
                await self._pools.writes.run(self._advance_reindex, job)
            except Exception as error:
                self._pause(job, error)
        # Also wake for a pause that has just ended, since its work was still paused when the batches were chosen.
        paused = [each for each in work if self._progress.passing_cause(each)]
        rests = [max(0.5, self._progress.seconds_to_wait(each)) for each in paused]
        # No event signals that a mount is available again, so poll for it.
        if any(
            isinstance(each, Queue) and self._service.mounts.cause(each.requester.folder) for each in work
        ):
            rests.append(_SECONDS_BETWEEN_LOOKS)
        return min(rests, default=None)

    def _look(self, running: list[Batch]) -> tuple[list[Queue | Job], list[Batch], list[Job]]:
        """All the work that is left, the batches to start, and the reindexes that can begin or switch."""
        progress = self._progress
        with self._store.database.read() as db:
            queues, reindexes = work_queue.queues(db), jobs.open_jobs(db, "reindex")
            annotation = work_queue.queues(db, ANNOTATION_STAGES)
            if work_queue.queues(db, [Stage.FACTS]):
                self._on_facts_due()
            obstacles = progress.obstacles(db, queues)
            possible = [q for q in queues if subject(q) not in obstacles and not progress.seconds_to_wait(q)]
            possible = _outside_drafts(db, possible)
            batches = self._picker.take(db, possible, running, self._tries.suspects("queue"))
            due = [
                job
                for job in reindexes
                if shadow_collection.is_due(db, job) and not progress.seconds_to_wait(job)
            ]
        if not running and not batches:
            self._decoders.close()
        return [*queues, *annotation, *reindexes], batches, due

    def _advance_reindex(self, job: Job) -> None:
        with self._store.change() as change:
            shadow_collection.advance(change, job, self._space)

    async def _take(self, batch: Batch, shift: Shift) -> None:
        try:
            keys = [part.key for part in batch.parts]
            while not (attempt := await self._pools.writes.run(self._tries.begin, "queue", keys)):  # noqa: ASYNC110 - Threads end attempts too.
                await asyncio.sleep(SECONDS_BETWEEN_ASKING)
            is_done = False
            try:
                await self._settle(batch, attempt, await self._work_on(batch, attempt, shift))
                is_done = True
            finally:
                await self._pools.writes.run(partial(self._tries.end, attempt, is_done=is_done))
            self._progress.resume(batch.queue)
            if attempt.to_retry:
                await asyncio.sleep(faults.SECONDS_BETWEEN_TRIES)
        except Interrupted:
            pass  # What is not stored yet is still in the queue.
        except Exception as error:
            self._pause(batch.queue, error)
        finally:
            del self._running[batch]
            self._wanted.set()

    async def _work_on(self, batch: Batch, attempt: Attempt, shift: Shift) -> _Errors:
        shift.check()
        if attempt.is_hopeless:
            return await self._pools.background.run(self._give_up, batch)
        if batch.queue.stage is Stage.READ:
            return await self._read(batch, shift)
        return await shift.awaiting(self._embed(batch, shift))

    def _give_up(self, batch: Batch) -> _Errors:
        (part,), doing = batch.parts, "reading" if batch.queue.stage is Stage.READ else "embedding"
        with self._store.database.read() as db:
            items = read_items(db, [part.item], text=False).values()
        return [(part, faults.killed_the_server(faults.name_of(item), doing)) for item in items]

    def _pause(self, work: Queue | Job, error: Exception) -> None:
        if (cause := faults.cause_of(error)) != self._progress.passing_cause(work):
            is_expected = isinstance(error, CrossfindError | Unavailable)
            log.warning("Work is paused: %s", cause, exc_info=None if is_expected else error)
        self._progress.pause(work, cause)

    async def _read(self, batch: Batch, shift: Shift) -> _Errors:
        read: list[tuple[Work, Item]] = []
        errors: _Errors = []

        def read_some() -> None:
            deadline = time.monotonic() + _READING_SECONDS
            for placeholder in batch.parts:
                try:
                    with shift.entered():
                        if item := self._read_item(batch, placeholder, cache(self._locate)):
                            read.append((placeholder, item))
                except Exception as error:
                    errors.append((placeholder, error))
                if time.monotonic() > deadline:
                    break

        def commit() -> None:
            with self._store.change() as change:
                for placeholder, item in read:
                    change.store_parts(batch.collection, placeholder, item)

        await self._pools.background.run(read_some)
        if read:
            await self._pools.writes.run(commit)
        return errors

    def _locate(self, sha256: str) -> Path:
        path = self._service.locate(sha256)
        if isinstance(path, InPlaceFile) and path.version.size <= _LARGEST_LOADED:
            path.load()
        return path

    def _read_item(self, batch: Batch, placeholder: Work, locate: Callable[[str], Path]) -> Item | None:
        """Reads the placeholder's item into parts. Returns None if the placeholder no longer exists."""
        collection, embedder, alike = batch.collection, self._scheduler.embedder, None
        with self._store.database.read() as db:
            if work_queue.requester_of(db, placeholder.key) is None:
                return None
            item = read_items(db, [placeholder.item])[placeholder.item]
            if not collection.is_shadow:
                alike = reuse.same_content(db, collection.space, collection.settings, item)
            elif unchanged := shadow_collection.without_content(db, collection, placeholder.item, item):
                return unchanged
            # A server that temporarily lacks the vision tower must not read an earlier job's scanned pages as text only.
            text_only = embedder.info.text_only and jobs.is_text_only(db, batch.queue.requester.job)
        limits = self._service.limits
        reader = ItemReader(
            embedder, collection.space, collection.settings, limits, locate, self._stop, text_only
        )
        return reader.read(item, alike)

    async def _embed(self, batch: Batch, shift: Shift) -> _Errors:
        by_input = {part.input: part for part in reversed(batch.parts)}
        embedder = PartEmbedder(
            self._service,
            self._scheduler,
            batch.collection.settings,
            self._decoders,
            self._pools.background,
            shift,
        )
        errors: _Errors = []
        async with aclosing(embedder.embed(self._parts_of(batch))) as runs:
            async for run in runs:
                errors += [(by_input[o.input], o.result) for o in run if isinstance(o.result, BaseException)]
                if vectors := {o.input: o.result for o in run if not isinstance(o.result, BaseException)}:
                    await self._pools.writes.run(self._store_vectors, vectors)
                    tokens = sum(by_input[o.input].tokens for o in run if o.device_seconds)
                    self._progress.pace.record(
                        batch.queue.modality, tokens, sum(o.device_seconds for o in run)
                    )
        return errors

    def _parts_of(self, batch: Batch) -> Iterator[tuple[Item, Part]]:
        """Yields the batch's parts with their items.

        Each part is looked up only when the model is nearly ready for it, because it may have been deleted in the meantime.
        """
        items: dict[int, Item] = {}
        for queued in batch.parts:
            with self._store.database.read() as db:
                if (part := work_queue.read_part(db, queued.key)) is None:
                    continue
                if queued.item not in items:
                    # For text, skip loading the item's text, which may be huge. Each passage has its own.
                    with_text = batch.queue.modality != "text"
                    items |= read_items(db, [queued.item], text=with_text, parts_in=batch.collection)
            yield items[queued.item], part

    def _store_vectors(self, vectors: dict[bytes, Floats]) -> None:
        # Do not wake the worker: it looks for more work when the batch ends.
        with self._store.change(announce=False) as change:
            change.store_vectors(vectors)

    async def _settle(self, batch: Batch, attempt: Attempt, errors: _Errors) -> None:
        """Marks items as failed, or for another try, according to their errors. Re-raises a fault of the machine."""
        failed: list[tuple[Work, str]] = []
        if any(
            faults.may_be_the_devices(error) and not isinstance(error, shadow_collection.NoContent)
            for _, error in errors
        ):
            await asyncio.wrap_future(probe(self._scheduler, batch.queue.modality, Priority.BULK))
        if missing := [(part, error) for part, error in errors if isinstance(error, Unavailable)]:
            moved = await self._pools.writes.run(self._put_off, batch, missing)
            errors = [(part, error) for part, error in errors if part not in moved]
        for part, error in errors:
            if isinstance(error, shadow_collection.NoContent):
                await self._pools.writes.run(
                    removal.cancel, self._store, error.job_id, "failed", error.message
                )
                return
            if message := faults.judge(attempt, part.key, error):
                failed.append((part, message))
        if failed:
            await self._pools.writes.run(self._fail, batch, failed)

    def _put_off(self, batch: Batch, missing: Sequence[tuple[Work, Unavailable]]) -> set[Work]:
        """Sets aside the parts of watched files that cannot be read, so that they block no other work. Returns those parts."""
        moved, is_reindex = set(), batch.collection.is_shadow
        is_aside = batch.queue.requester.lane == Lane.MISSING
        may_carry_over = is_reindex and not (is_aside and batch.queue.stage is Stage.EMBED)
        with self._store.change(announce=False) as change:
            for part, error in missing:
                folder = (
                    work_queue.source_of(change.db, part.item)[1]
                    if is_reindex
                    else batch.queue.requester.folder
                )
                if work_queue.requester_of(change.db, part.key) is None or (
                    folder
                    and may_carry_over
                    and isinstance(error, FileChanged)
                    and shadow_collection.carry_over(change, batch.collection, part.item, folder)
                ):
                    moved.add(part)
                elif folder and not is_aside:
                    work_queue.requeue(
                        change.db, batch.collection.key, part.item, Requester(0, folder, Lane.MISSING)
                    )
                    moved.add(part)
        return moved

    def _fail(self, batch: Batch, failed: list[tuple[Work, str]]) -> None:
        with self._store.change() as change:
            for part, message in failed:
                if work_queue.requester_of(change.db, part.key) is None:
                    continue
                if batch.collection.is_shadow:
                    shadow_collection.keep_served_parts(change, batch.collection, part.item, message)
                else:
                    change.fail(batch.collection, part.item, message)


def _outside_drafts(db: Connection, queues: list[Queue]) -> list[Queue]:
    """Leaves out the queues that hold a draft's work. A draft may yet be abandoned, and its files cannot all be found yet."""
    for key, requester in hidden_versions.drafts(db):
        collection = catalog.by_key(db, key)
        shadow = collection and catalog.shadow(db, collection.name)
        held = {(key, requester.job, requester.folder)}
        queues = [
            each
            for each in queues
            if (each.collection, *each.requester[:2]) not in held
            and not (shadow and each.collection == shadow.key)
        ]
    return queues


async def work(service: Service, progress: Progress, recogniser: Recogniser) -> None:
    """Runs until it is cancelled."""
    scheduler = await service.model.ready(patience=None)
    annotator = Annotator(service, scheduler.embedder, recogniser, progress)
    review, rereader = FactReview(service, progress), Rereader(service, scheduler.embedder, progress)
    tile_maker = TileMaker(service, progress)

    def on_look() -> None:
        tile_maker.poke()
        annotator.wake()
        rereader.poke()

    try:
        await Worker(service, scheduler, progress, on_look, review.poke).run()
    finally:
        await service.pools.background.run(tile_maker.stop)
        await service.pools.background.run(rereader.stop)
        await service.pools.background.run(review.stop)
        await service.pools.background.run(annotator.close)
