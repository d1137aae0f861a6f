"""Stores a request's items in one transaction. A waiting add reads and embeds them first; a job leaves that to the worker."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing, closing
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import structs

from app.embed.scheduler import Scheduler
from app.inference.model import space_of
from app.ingest.accept import Accepted, RequestItem
from app.ingest.decoders import Decoders
from app.ingest.embed import PartEmbedder
from app.ingest.file_items import as_refused
from app.ingest.kept_metadata import KeptMetadata, with_former_edits
from app.ingest.read import ItemReader
from app.service import Service
from app.spool import Spool
from app.threads import DECODING, WRITES
from index import catalog, file_items, jobs, reuse
from index.errors import Conflict, InvalidInput, Stale, located
from index.jobs import Failure, Job, Member
from index.reading import items_by_id
from index.records import Item, Part, Settings
from index.writing import ItemWriter, Outcome

_ATTEMPTS = 8
_QUICKLY_READ = 16_384  # Characters.


@dataclass(frozen=True)
class Added:
    ids: list[str]
    outcomes: Counter[Outcome]
    failed: list[Failure] = field(default_factory=list)
    job: Job | None = None


async def add(service: Service, name: str, accepted: Accepted, *, wait: bool, creates: bool = True) -> Added:
    """Unless it `creates` one, the collection must be there when the items are stored."""
    scheduler = await service.model.ready()
    for attempt in range(_ATTEMPTS):
        # If others keep changing these items, rely on nothing that is stored.
        attempt_to_add = _Attempt(
            service, scheduler, name, accepted, wait=wait, read_all=attempt > 1, creates=creates
        )
        try:
            return await attempt_to_add.run()
        except Stale:
            continue
    raise Conflict(f"The settings of {name!r} kept changing during this add. Send it again.")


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
        self._member_faults: dict[str, str] = {}  # By id. Such a member is stored, as one that has failed.
        self._items = Spool[RequestItem](accepted.staging)

    async def run(self) -> Added:
        batches = self._read_batches()
        while (batch := await DECODING.run(next, batches, None, on_cancel=self._stop.set)) is not None:
            if self._wait:
                batch = await self._embed(batch)
            await DECODING.run(self._items.append, batch)
        return await WRITES.run(self._commit)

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
        for batch in self._accepted:
            with database.read() as db:
                stored = items_by_id(db, collection.key, [item.id for _, item in batch]) if collection else {}
                former_ids = self._accepted.former_ids
                batch = [
                    RequestItem(index, with_former_edits(db, collection.key, item, former_ids[index]))
                    if collection and index in former_ids
                    else RequestItem(index, item)
                    for index, item in batch
                ]
            sound = []
            for index, item in batch:
                try:
                    before = stored[item.id][1] if item.id in stored else None
                    sound.append(RequestItem(index, self._read(reader, item, before)))
                except InvalidInput as error:
                    if item.source.inside and item.source.media:
                        sound.append(RequestItem(index, as_refused(item, error.message)))
                    else:
                        self._refuse(RequestItem(index, item), error)
            yield sound

    def _read(self, reader: ItemReader, item: Item, before: Item | None) -> Item:
        """The item, read if it has to be by now."""
        if item.source.name_only:
            return item
        if item.parts:
            if (size := len(item.parts[0].vector)) != self._info.width:  # type: ignore[arg-type]
                raise InvalidInput(
                    f"The vector has {size} values, but the full width is {self._info.width}.", "vector"
                )
            return item
        if item.source.media:
            is_kept = self._settings.keep_originals and not item.source.has_secret
            item = replace(item, source=structs.replace(item.source, kept=is_kept))
        is_stored = before is not None and before.digest == item.digest
        is_stored &= before is not None and before.source.has_secret == item.source.has_secret
        if before and is_stored and not self._read_all and (before.status == "ready" or not self._wait):
            return item
        for medium in item.source.media:
            with located(medium.field):
                self._info.check_modality(medium.modality)
        # An item gives way only to one that has proved readable, and has taken the vectors that they share.
        replaces = before is not None and not is_stored
        self._has_replacements |= replaces
        with self._service.store.database.read() as db:
            alike = reuse.same_content(db, self._space, self._settings, item)
            # Perhaps of an item that is about to be deleted.
            is_copy = alike is not None or reuse.has_original(db, item)
        is_quick = not item.source.media and (len(item.text or "") <= _QUICKLY_READ or self._has_replacements)
        if self._wait or self._read_all or replaces or is_copy or is_quick:
            return reader.read(item, alike, verify=replaces and not self._wait)
        return item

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
            embedder = PartEmbedder(self._service, self._scheduler, self._settings, decoders, DECODING)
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
                index, as_refused(item, cause) if (cause := self._member_faults.get(item.id)) else item
            )
            for index, item in batch
            if item.id not in self._failed_ids
        ]

    def _refuse(self, each: RequestItem, error: BaseException) -> None:
        if isinstance(error, InvalidInput) and each.item.source.inside and each.item.source.media:
            self._member_faults.setdefault(each.item.id, error.message)
            return
        if not self._accepted.skip or not isinstance(error, InvalidInput):
            with located(f"items[{each.request_index}]"):
                raise error
        if each.item.id not in self._failed_ids:
            self._failed_ids.add(each.item.id)
            self._failed.append(Failure(each.request_index, each.item.id, error.message))

    def _former_insides(self, writer: ItemWriter) -> set[int]:
        """The members and rows that the request's files had. Those that are not written again have gone."""
        file_ids, db, collection = self._accepted.file_ids, writer.db, writer.view.collection.key
        stored = (
            {index: item for batch in self._items for index, item in batch if index in file_ids}
            if file_ids
            else {}
        )
        former = {key for index in stored for key in file_items.inside(db, collection, file_ids[index])}
        # A table or an archive that is read now has no item under the id that it had while it was withheld.
        named = items_by_id(db, collection, [file_ids[index] for index in stored]).values()
        former |= {key for key, item in named if item.source.withheld}
        for about in (stored[index].about for index in self._accepted.tables & stored.keys()):
            former |= file_items.uploaded_rows(db, collection, about["name"], about.get("folder"))
        return former

    def _commit(self) -> Added:
        outcomes, job = Counter[Outcome](), None
        with self._service.store.change(self._accepted.staging.files) as change:
            if not self._creates:
                catalog.get(change.db, self._name)
            if not self._wait:
                job = change.start_job("add", self._name, text_only=self._info.text_only)
                jobs.add_failures(change.db, job, self._failed)
            if len(self._items):
                writer = change.items(change.ensure_like(self._name, self._space, self._settings))
                kept = KeptMetadata(writer.view, self._accepted.former_ids, self._items)
                outcomes, position = writer.outcomes, 0
                lost = self._former_insides(writer)
                for batch in self._items:
                    written = writer.put([kept.applied(item) for _, item in batch], job.key if job else None)
                    lost -= {key for key, _ in written.values()}
                    if job:
                        members = (
                            Member(
                                at, index, item.id, written[item.id].key, written[item.id].outcome == "added"
                            )
                            for at, (index, item) in enumerate(batch, position)
                        )
                        jobs.add_members(change.db, job, members)
                        position += len(batch)
                writer.remove(list(lost), replaced=True)
        if self._wait:
            refused = (each for batch in self._items for each in batch if each.item.source.refusal)
            self._failed += [Failure(index, item.id, item.source.refusal or "") for index, item in refused]
        ids = [item_id for item_id in self._accepted.ids if item_id not in self._failed_ids]
        outcomes["unchanged"] += len(ids) - len(self._items)
        return Added(ids, outcomes, sorted(self._failed, key=lambda failure: failure.index), job)
