"""Runs long work in the background, one job at a time, resuming where a restart left it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial

import msgspec

from app.inference.model import space_of
from app.ingest import adding, reindexing
from app.ingest.adding import Checked
from app.ingest.building import Builder, Progress
from app.ingest.drafts import Body, Draft, naming
from app.ingest.pieces import expected_parts
from app.service import Service
from app.staging import Staging
from app.threads import DECODING, TRANSFERS, WRITES
from index import jobs
from index.errors import CrossfindError, DeviceFault, DiskFull, InvalidInput
from index.jobs import Entry, Failure, Job
from index.records import Item, Settings, Space
from index.writing import Stale

log = logging.getLogger(__name__)

_ENTRIES_AT_ONCE = 512
_RETRY_SECONDS = 3.0
_DEVICE_ATTEMPTS = 3


def _entries(service: Service, checked: Checked, staging: Staging, failed: list[Failure]) -> Iterator[Entry]:
    for position, draft in enumerate(checked.drafts):
        try:
            with naming(draft.body.source.filename):
                parts = expected_parts(draft.body, staging.files.__getitem__, service.limits)
        except InvalidInput as error:
            failed.append(Failure(draft.index, draft.id, error.message))
            continue
        hashes = [medium.sha256 for medium in draft.body.source.media]
        yield Entry(
            position, draft.index, draft.id, parts, draft.metadata, msgspec.msgpack.encode(draft.body), hashes
        )


def _draft(entry: Entry) -> Draft:
    body = msgspec.msgpack.decode(entry.draft, type=Body)
    return Draft(entry.id, body, entry.metadata, entry.position, body.digest())


class JobRunner:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._store = service.store
        self._wanted = asyncio.Event()
        self._current: tuple[Job, asyncio.Task[None]] | None = None

    async def submit_add(self, name: str, checked: Checked, staging: Staging) -> Job:
        """Returns once the input is on disk."""
        space = space_of((await self._service.model.ready()).embedder.info)
        failed = list(checked.failed)
        entries: list[Entry] = await DECODING.run(list, _entries(self._service, checked, staging, failed))

        def record() -> Job:
            with self._store.change(staging.files) as change:
                if entries:
                    change.ensure(name, space)
                job = jobs.create(change.db, "add", name, sum(entry.expected_parts for entry in entries))
                jobs.add_entries(change.db, job, entries)
                jobs.add_failures(change.db, job, failed)
                change.wanted_originals.update(sha256 for entry in entries for sha256 in entry.hashes)
                return job

        try:
            return await WRITES.run(record)
        finally:
            self._wanted.set()

    async def submit_reindex(self, name: str, changes: dict[str, object]) -> Job:
        space = space_of((await self._service.model.ready()).embedder.info)
        try:
            return await WRITES.run(reindexing.record, self._store, name, space, changes)
        finally:
            self._wanted.set()

    async def cancel(self, job_id: str) -> None:
        """What it has stored stays."""

        def record() -> None:
            with self._store.change() as change:
                change.finish_job(jobs.get(change.db, job_id), "cancelled")

        await WRITES.run(record)
        self.interrupt(job_id=job_id)

    def interrupt(self, *, job_id: str | None = None, collection: str | None = None) -> None:
        if self._current and (self._current[0].id == job_id or self._current[0].collection == collection):
            self._current[1].cancel()

    async def run(self) -> None:
        await self._service.model.ready(patience=None)
        while True:
            self._wanted.clear()
            if not (waiting := await TRANSFERS.run(self._active)):
                await self._wanted.wait()
                continue
            task = asyncio.create_task(self._run_one(waiting[0]))
            self._current = waiting[0], task
            try:
                await asyncio.wait([task])
            finally:
                task.cancel()
                await asyncio.wait([task])
            if not task.cancelled() and task.exception():
                log.warning("Job %s will be tried again: %s", waiting[0].id, task.exception())
                await asyncio.sleep(_RETRY_SECONDS)

    def _active(self) -> list[Job]:
        with self._store.database.read() as db:
            return jobs.active(db)

    def _set_status(self, job: Job, status: jobs.Status, error: str | None = None) -> None:
        with self._store.change() as change:
            if status == "running":
                jobs.start(change.db, job)
            else:
                change.finish_job(job, status, error)

    async def _run_one(self, job: Job) -> None:
        await WRITES.run(self._set_status, job, "running")
        try:
            await (self._add(job) if job.kind == "add" else reindexing.run(self._service, job))
        except DiskFull:
            raise  # The job waits for space.
        except CrossfindError as error:
            await WRITES.run(self._set_status, job, "failed", error.message)
        except Exception:
            log.exception("Job %s failed", job.id)
            await WRITES.run(
                self._set_status, job, "failed", "An internal error stopped the job; see the log."
            )
        else:
            await WRITES.run(self._set_status, job, "done")

    async def _add(self, job: Job) -> None:
        scheduler = await self._service.model.ready()
        space = space_of(scheduler.embedder.info)
        faults: Counter[int] = Counter()

        def look() -> tuple[Builder, list[tuple[Draft, bool]]]:
            with self._store.database.read() as db:
                drafts = [_draft(entry) for entry in jobs.pending(db, job, 0, _ENTRIES_AT_ONCE)]
                settings, compared = adding.compare(db, job.collection, space, drafts)
                known = jobs.remembered_vectors(db, job)
            return Builder(scheduler, settings, self._service.limits, self._service.locate, known), compared

        while True:
            builder, drafts = await TRANSFERS.run(look)
            if not drafts:
                return
            finished = 0
            try:
                with suppress(Stale):
                    async with aclosing(builder.build(drafts)) as building:
                        async for progress in building:
                            await WRITES.run(self._commit, job, space, builder.settings, progress)
                            finished += len(progress.finished)
            except FileNotFoundError:
                # A later write took an entry's place, and its file went with it. Anything else is real.
                if len((await TRANSFERS.run(look))[1]) >= len(drafts) - finished:
                    raise
            except DeviceFault as fault:
                position = drafts[finished][0].index
                faults[position] += 1
                if faults[position] < _DEVICE_ATTEMPTS:
                    await asyncio.sleep(_RETRY_SECONDS)
                else:
                    await WRITES.run(partial(self._fail_entry, job, position, fault.message))

    def _fail_entry(self, job: Job, position: int, message: str) -> None:
        with self._store.change() as change:
            change.released_originals.update(
                jobs.settle(change.db, job.key, position, "failed", message=message)
            )
            jobs.forget_vectors(change.db, job)

    def _commit(self, job: Job, space: Space, settings: Settings, progress: Progress) -> None:
        """An item and the record that it is done go in together, so that none is lost or done twice."""
        with self._store.change() as change:
            db, items = change.db, []
            for built in progress.finished:
                position, outcome = built.draft.index, built.outcome
                entries = jobs.pending(db, job, position, 1)
                if not entries or entries[0].position != position:
                    continue  # Cancelled, or beaten by a later write.
                if isinstance(outcome, Item):
                    items.append(replace(outcome, metadata=entries[0].metadata))
                    parts = len(outcome.parts) if outcome.parts else entries[0].expected_parts
                    held = jobs.settle(db, job.key, position, "stored", parts)
                else:
                    held = jobs.settle(db, job.key, position, "failed", message=outcome.message)
                change.released_originals.update(held)
            if items:
                adding.put(change, job.collection, space, settings, items)
            if progress.finished:
                jobs.forget_vectors(db, job)
            jobs.remember_vectors(db, job, progress.unfinished)
