"""Adds a request's items, so that they all appear together. A waiting add reads and embeds them first; a job leaves that to the worker."""

import hashlib
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter

from msgspec import structs

from app.ingest.accept import Accepted, RequestItem, SentFile
from app.ingest.embed import Decoders, PartEmbedder
from app.ingest.items import as_refused
from app.ingest.pipeline import Commit, Preparer
from app.ingest.read import ItemReader
from app.ingest.versions import NewVersion
from app.models.embedder.scheduler import Scheduler
from app.models.inference.model import space_of
from app.runtime.spool import Spool
from app.service import Service
from index.change import Change
from index.errors import Conflict, InvalidInput, Stale, located, shown
from index.queue import jobs
from index.queue.jobs import Failure, Job
from index.queue.work_queue import Requester
from index.records import catalog, confinement, sources
from index.records.item_writer import ItemWriter, WriteOutcome
from index.records.snapshot import item_keys, items_by_id, read_items
from index.records.types import (
    Annotations,
    Collection,
    Corrections,
    Item,
    Part,
    Settings,
    has_same_corrections,
    own_metadata,
)
from index.storage.database import Connection

_BATCH = 1000
_ATTEMPTS = 8
_QUICKLY_READ = 16_384  # Characters.


@dataclass(frozen=True)
class Added:
    ids: list[str]
    outcomes: Counter[WriteOutcome]
    failed: list[Failure] = field(default_factory=list)
    job: Job | None = None


async def add(service: Service, name: str, accepted: Accepted, *, wait: bool, creates: bool = True) -> Added:
    """Adds the accepted items to the collection `name`. Unless `creates` is set, the collection must exist at the commit."""
    scheduler = await service.model.ready()
    # The drafts of a stale attempt stay until the end, because they hold the uploaded files that the next attempt needs.
    with service.store.drafting() as draft_keys:
        for attempt in range(_ATTEMPTS):
            # After two stale attempts, read every item again, since other requests keep changing the stored items.
            attempt_to_add = _Attempt(
                service, scheduler, name, accepted, wait=wait, read_all=attempt > 1, creates=creates
            )
            with suppress(Stale):
                return await attempt_to_add.run(draft_keys)
    raise Conflict(f"These items, or the settings of {name!r}, kept changing during this add. Send it again.")


class _Attempt:
    def __init__(
        self,
        service: Service,
        scheduler: Scheduler,
        name: str,
        accepted: Accepted,
        *,
        wait: bool,
        read_all: bool,
        creates: bool,
    ) -> None:
        self._service = service
        self._scheduler = scheduler
        self._name = name
        self._accepted = accepted
        self._wait = wait
        self._read_all = read_all
        self._creates = creates
        self._info = scheduler.embedder.info
        self._space = space_of(self._info)
        self._locate = partial(service.locate, staging=accepted.staging)
        self._settings = Settings()
        self._stop = threading.Event()
        self._has_replacements = False
        self._failed = list(accepted.failed)
        self._failed_ids: set[str] = set()
        # Error messages by item id. A faulty member is still stored, as a failed item.
        self._member_faults: dict[str, str] = {}
        self._items = Spool[RequestItem](accepted.staging)
        self._versions: dict[int, NewVersion] = {}  # Keyed by request index.
        self._refused_files: set[int] = set()  # Request indexes.
        # By request index and default id: the id used instead, because other content is stored under the default id.
        self._other_ids: dict[tuple[int, str], str] = {}
        self._replaced_files: list[int] = []  # The keys of files' items that notes replace.
        self._counts = Counter[int]()  # The number of sound items, by request index.
        self._job_key = 0

    async def run(self, draft_keys: set[int]) -> Added:
        batches, pools = self._read_batches(), self._service.pools
        while (batch := await pools.decoding.run(next, batches, None, on_cancel=self._stop.set)) is not None:
            if self._wait:
                batch = await self._embed(batch)
                self._failed += [
                    Failure(i, item.id, item.origin.refusal) for i, item in batch if item.origin.refusal
                ]
            await pools.decoding.run(self._items.append, batch)
            self._counts.update(index for index, _ in batch)
        for index in self._refused_files:
            del self._counts[index]
        commit = Commit(
            self._versions, lambda _: None if self._wait else Requester(self._job_key), draft_keys
        )
        items = (each for each in chain.from_iterable(self._items) if each.request_index in self._counts)
        steps = commit.steps(items, self._counts, self._step)

        def write_next() -> Added | None:
            return None if next(steps, False) else self._finish(commit)

        # Each transaction is a call of its own, so that other requests' writes can come between two of them.
        while (added := await pools.writes.run(write_next)) is None:
            pass
        return added

    def _read_batches(self) -> Iterator[list[RequestItem]]:
        database = self._service.store.database
        if collection := self._service.store.find(self._name):
            catalog.check_space(collection, self._space)
            self._settings = collection.settings
        reader = ItemReader(
            self._scheduler.embedder,
            self._space,
            self._settings,
            self._service.limits,
            self._locate,
            self._stop,
            self._info.text_only,
        )
        preparer = Preparer(reader, database.read, keeps_refused=self._settings.keep_originals)
        edited = self._edited_items()
        while batch := list(islice(edited, _BATCH)):
            with database.read() as db:
                placed = (
                    list(self._placed(db, collection, batch)) if collection else [(e, None) for e in batch]
                )
            sound = []
            for (index, item), before in placed:
                try:
                    sound.append(RequestItem(index, self._prepared(preparer, item, before, index)))
                except InvalidInput as error:
                    if item.origin.inside and item.origin.media:
                        sound.append(RequestItem(index, self._refused(item, error.message)))
                    else:
                        self._refuse(RequestItem(index, item), error)
            yield sound

    def _edited_items(self) -> Iterator[RequestItem]:
        for index, some in groupby(chain.from_iterable(self._accepted), itemgetter(0)):
            if not (file := self._accepted.files.get(index)):
                yield from some
                continue
            sent_id = file.id
            with self._service.store.database.read() as db:
                file = file if file.is_named else self._under_free_id(db, file)
                self._check_reached(db, file.id, file.keep_metadata_from)
                version = self._versions[index] = NewVersion.of_upload(db, self._name, file)
            if file.id != sent_id:
                self._other_ids[index, sent_id] = file.id
            items = (replace(item, id=file.id) if item.id == sent_id != file.id else item for _, item in some)
            yield from (RequestItem(index, item) for item in version.edited(items, self._accepted.staging))

    def _is_reached(self, db: Connection, item_id: str) -> bool:
        """Whether the caller's key may use this id, if that key has a filter."""
        reach = self._service.reach
        return not reach or confinement.is_free(db, self._name, reach, item_id)

    def _check_reached(self, db: Connection, *ids: str | None) -> None:
        if (reach := self._service.reach) and not all(
            self._is_reached(db, each) for each in ids if each is not None
        ):
            raise reach.refusal("That id belongs to an item outside this key's filter. Choose another id.")

    def _under_free_id(self, db: Connection, file: SentFile) -> SentFile:
        """Returns the file under an id that is unused or holds the same bytes.

        An add with no id never overwrites other content, even content that was stored under this file's default id.
        """
        collection = catalog.find(db, self._name)
        while collection:
            if source := sources.find(db, self._name, file.id):
                if source.sha256 == file.sha256 and self._is_reached(db, file.id):
                    break
            elif not item_keys(db, collection.key, [file.id]):
                break
            file = file._replace(id=_next_id(file.id))
        return file

    def _placed(
        self, db: Connection, collection: Collection, batch: list[RequestItem]
    ) -> Iterator[tuple[RequestItem, Item | None]]:
        """Yields each item under the id that it will be stored with, and the stored item that it replaces, if any."""
        stored = items_by_id(db, collection.key, [item.id for _, item in batch])
        for index, item in batch:
            sent_id, version = item.id, self._versions.get(index)
            key, before = stored.get(item.id, (0, None))
            is_named = index in self._accepted.named
            while (
                before
                and not is_named
                and not (self._is_same(db, version, key, before, item) and self._is_reached(db, item.id))
            ):
                item = replace(item, id=_next_id(item.id))
                key, before = items_by_id(db, collection.key, [item.id]).get(item.id, (0, None))
                self._other_ids[index, sent_id] = item.id
            self._check_reached(db, item.id if before else None, self._accepted.former_ids.get(index))
            if version and before and not version.owns(before):
                if not version.may_take(db, before, item):
                    self._refuse_file(index, before)
                    continue
                item = version.taken_over(db, before, item)
            elif not version and before and not is_named:  # Adding the same note again changes nothing.
                item = replace(item, title=before.title, digest=before.digest, metadata=before.metadata)
                item.origin = before.origin
            elif not version and before and before.source:
                self._replaced_files.append(key)
            if (former_id := self._accepted.former_ids.get(index)) is not None:
                for _, former in items_by_id(db, collection.key, [former_id]).values():
                    item = _with_edits_of(former, item)
            if not is_named or (version and self._accepted.files[index].has_id_column):
                item.expected_version = before.version if before else ""
            yield RequestItem(index, item), before

    @staticmethod
    def _is_same(db: Connection, version: NewVersion | None, key: int, stored: Item, item: Item) -> bool:
        """Whether `stored` came from an earlier add of the same item with no id, even if it has been edited since."""
        if version:
            is_unchanged = stored.digest == item.digest
            return version.owns(stored) or (
                version.may_take(db, stored, item) and bool(stored.source or is_unchanged)
            )
        if stored.source or stored.digest == item.digest or item.origin.given_vector:
            return stored.digest == item.digest and not stored.source
        return stored.origin.media == item.origin.media and read_items(db, [key])[key].text == item.text

    def _refuse_file(self, index: int, taken: Item) -> None:
        table = taken.about.get("name") or taken.source_id
        error = InvalidInput(
            f"The row id {shown(taken.id)} belongs to another table, {shown(table)}. To replace that table, "
            f"send this one with the id {shown(taken.source_id)}. Otherwise give the rows other ids.",
            "id_field",
        )
        if not self._accepted.skip:
            with located(f"items[{index}]"):
                raise error
        if index not in self._refused_files:
            self._refused_files.add(index)
            self._failed.append(Failure(index, self._accepted.files[index].id, error.message))

    def _prepared(self, preparer: Preparer, item: Item, before: Item | None, index: int) -> Item:
        """Returns the item, read into parts if that must happen before the commit, and otherwise unread."""
        if item.origin.name_only:
            return self._refused(item, item.origin.refusal) if item.origin.media else item
        if item.parts:
            if (size := len(item.parts[0].vector)) != self._info.width:  # type: ignore[arg-type]
                raise InvalidInput(
                    f"The vector has {size} values, but the full width is {self._info.width}.", "vector"
                )
            return item
        if item.origin.media:
            is_kept = self._settings.keep_originals and not item.origin.has_secret
            item = replace(item, origin=structs.replace(item.origin, kept=is_kept))
        is_stored = before is not None and before.digest == item.digest
        is_stored &= before is not None and before.origin.has_secret == item.origin.has_secret
        is_stored &= before is not None and has_same_corrections(before, item)
        is_stored &= not (
            item.origin.is_file and index in self._versions and self._versions[index].reads_again
        )
        if before and is_stored and not self._read_all and (before.status == "ready" or not self._wait):
            return item
        for medium in item.origin.media:
            with located(medium.field):
                self._info.check_modality(medium.modality)
        # A replacement is read before the commit, to prove that it is readable and to reuse the old item's vectors.
        replaces = before is not None and not is_stored
        self._has_replacements |= replaces
        is_quick = not item.origin.media and (len(item.text or "") <= _QUICKLY_READ or self._has_replacements)
        is_urgent = self._wait or self._read_all or replaces or is_quick
        return preparer.prepare(item, is_urgent=is_urgent, verify=replaces and not self._wait)

    async def _embed(self, batch: list[RequestItem]) -> list[RequestItem]:
        wanting: dict[bytes | None, list[tuple[RequestItem, Part]]] = {}
        for each in batch:
            for part in each.item.parts or ():
                if part.vector is None:
                    wanting.setdefault(part.input, []).append((each, part))
        if not wanting:
            return batch
        parts = (
            (each.item, part)
            for owners in wanting.values()
            for each, part in owners
            if each.item.id not in self._failed_ids
        )
        with closing(Decoders(self._locate, self._service.limits)) as decoders:
            embedder = PartEmbedder(
                self._service, self._scheduler, self._settings, decoders, self._service.pools.decoding
            )
            async with aclosing(embedder.embed(parts)) as runs:
                async for run in runs:
                    for outcome in run:
                        for each, part in wanting[outcome.input]:
                            if isinstance(outcome.result, BaseException):
                                self._refuse(each, outcome.result)
                            else:
                                part.vector = outcome.result
        return [
            RequestItem(
                index, self._refused(item, cause) if (cause := self._member_faults.get(item.id)) else item
            )
            for index, item in batch
            if item.id not in self._failed_ids
        ]

    def _refused(self, item: Item, cause: str | None) -> Item:
        return as_refused(item, cause, keeps=self._settings.keep_originals)

    def _refuse(self, each: RequestItem, error: BaseException) -> None:
        if isinstance(error, InvalidInput) and each.item.origin.inside and each.item.origin.media:
            self._member_faults.setdefault(each.item.id, error.message)
            return
        if not self._accepted.skip or not isinstance(error, InvalidInput):
            with located(f"items[{each.request_index}]"):
                raise error
        if each.item.id not in self._failed_ids:
            self._failed_ids.add(each.item.id)
            self._failed.append(Failure(each.request_index, each.item.id, error.message))

    def _writer(self, change: Change) -> ItemWriter:
        if not self._creates:
            catalog.get(change.db, self._name)
        return change.items(change.ensure_like(self._name, self._space, self._settings))

    @contextmanager
    def _step(self) -> Iterator[ItemWriter]:
        with self._service.store.change(self._accepted.staging.files) as change:
            if not (self._wait or self._job_key):
                self._job_key = jobs.reserve_key(change.db)
            yield self._writer(change)

    def _finish(self, commit: Commit) -> Added:
        job, store, reach = None, self._service.store, self._service.reach
        with (
            store.change(self._accepted.staging.files) as change,
            confinement.confined(store.database, change, self._name, reach),
        ):
            db = change.db
            if not self._wait:
                job = change.start_job(
                    "add", self._name, text_only=self._info.text_only, key=self._job_key or None
                )
                self._job_key = job.key
                jobs.add_failures(db, job, self._failed)
                if reach:
                    jobs.set_starter(db, job, reach.key_id)
            if self._counts:
                writer = self._writer(change)
                if not all(v.is_current(db) for index, v in self._versions.items() if index in self._counts):
                    raise Stale
                attachments = sources.with_attachments(db, self._replaced_files)[len(self._replaced_files) :]
                # A stored item stays if its replacement could not be read.
                spared = set(item_keys(db, writer.view.collection.key, list(self._failed_ids)).values())
                commit.finish(writer, self._counts, spared)
                writer.remove(attachments, replaced=True)
            elif not self._creates:
                catalog.get(db, self._name)
        sent = zip(self._accepted.indexes, self._accepted.ids, strict=True)
        ids = [self._other_ids.get(each, each[1]) for each in sent if each[0] not in self._refused_files]
        ids = [item_id for item_id in ids if item_id not in self._failed_ids]
        commit.outcomes["unchanged"] += len(ids) - self._counts.total()
        return Added(ids, commit.outcomes, sorted(self._failed, key=lambda failure: failure.index), job)


def _next_id(item_id: str) -> str:
    return hashlib.sha256(item_id.encode()).hexdigest()


def _with_edits_of(former: Item, item: Item) -> Item:
    """Returns a non-file item with the metadata and corrections of `former`, for `keep_metadata_from`.

    Corrections other than the title are kept only if the media are the same.
    """
    item = replace(item, metadata=own_metadata(former) | item.metadata)
    if not item.origin.media or item.has_own_text:
        return item
    words = former.annotations.edits
    is_same = former.origin.media == item.origin.media
    return replace(item, annotations=Annotations(edits=words if is_same else Corrections(words.title)))
