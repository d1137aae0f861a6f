"""Adds items while the client waits: all of them in one transaction, or none."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from app.inference.model import space_of
from app.ingest.building import Builder
from app.ingest.drafts import Draft, Submitted, drafts_of, without_repeats
from app.service import Service
from app.staging import Staging
from app.threads import TRANSFERS, WRITES
from index import catalog
from index.errors import Conflict, InvalidInput, located
from index.jobs import Failure
from index.reading import stored_digests
from index.records import Item, Settings, Space
from index.storage.database import Connection
from index.store import Change
from index.writing import Outcome, Stale

_ATTEMPTS = 8


@dataclass
class Checked:
    """A request's items, after everything that can be told without the model."""

    drafts: list[Draft] = field(default_factory=list)  # One for each id.
    ids: list[str] = field(default_factory=list)  # In the request's order.
    failed: list[Failure] = field(default_factory=list)


@dataclass(frozen=True)
class Added:
    ids: list[str]
    outcomes: Counter[Outcome]
    failed: list[Failure]


def check_items(
    service: Service,
    items: Sequence[tuple[str | None, Callable[[], Submitted]]],
    staging: Staging,
    *,
    skip: bool,
) -> Checked:
    """Each item is its id, if known, and a function that reads it, so that its faults can be skipped too."""
    checked, named = Checked(), set()
    for index, (item_id, read) in enumerate(items):
        try:
            with located(f"items[{index}]"):
                given = read()
                checked.drafts += drafts_of(given, index, staging, service.limits)
            named |= {index} if given.id is not None or given.id_field else set()
        except InvalidInput as error:
            if not skip:
                raise
            checked.failed.append(Failure(index, item_id, error.message))
    checked.ids = [draft.id for draft in checked.drafts]
    checked.drafts = without_repeats(checked.drafts, named)
    return checked


def compare(
    db: Connection, name: str, space: Space, drafts: Sequence[Draft]
) -> tuple[Settings, list[tuple[Draft, bool]]]:
    """The collection's settings, and each draft with whether its content is stored already."""
    collection = catalog.find(db, name)
    if collection is None:
        return Settings(), [(draft, False) for draft in drafts]
    catalog.check_space(collection, space)
    digests = stored_digests(db, collection.key, [draft.id for draft in drafts])
    return collection.settings, [(draft, digests.get(draft.id) == draft.digest) for draft in drafts]


def put(
    change: Change, name: str, space: Space, settings: Settings, items: Sequence[Item]
) -> Counter[Outcome]:
    """Raises Stale if the collection no longer embeds by `settings`."""
    collection = change.ensure(name, space)
    if not collection.settings.embeds_like(settings):
        raise Stale
    edit = change.edit(collection)
    edit.put(items)
    return edit.outcomes


async def add(service: Service, name: str, checked: Checked, staging: Staging, *, skip: bool) -> Added:
    scheduler = await service.model.ready()
    space = space_of(scheduler.embedder.info)

    def look() -> tuple[Settings, list[tuple[Draft, bool]]]:
        with service.store.database.read() as db:
            return compare(db, name, space, checked.drafts)

    def commit(settings: Settings, items: list[Item]) -> Counter[Outcome]:
        with service.store.change(staging.files) as change:
            change.supersede_jobs(name, [item.id for item in items])
            return put(change, name, space, settings, items)

    for attempt in range(_ATTEMPTS):
        settings, drafts = await TRANSFERS.run(look)
        if attempt > 1:  # Others keep changing these items, so rely on nothing that is stored.
            drafts = [(draft, False) for draft, _ in drafts]
        builder = Builder(scheduler, settings, service.limits, partial(service.locate, staging=staging))
        items, failed = await _build(builder, drafts, skip=skip)
        try:
            outcomes = await WRITES.run(commit, settings, items) if items else Counter[Outcome]()
        except Stale:
            continue
        stored = {item.id for item in items}
        ids = [item_id for item_id in checked.ids if item_id in stored]
        outcomes["unchanged"] += len(ids) - len(items)
        return Added(ids, outcomes, sorted(checked.failed + failed, key=lambda failure: failure.index))
    raise Conflict(f"The settings of {name!r} kept changing during this add. Send it again.")


async def _build(
    builder: Builder, drafts: list[tuple[Draft, bool]], *, skip: bool
) -> tuple[list[Item], list[Failure]]:
    items, failed = [], []
    async with aclosing(builder.build(drafts)) as building:
        async for progress in building:
            for built in progress.finished:
                if isinstance(built.outcome, Item):
                    items.append(built.outcome)
                elif skip:
                    failed.append(Failure(built.draft.index, built.draft.id, built.outcome.message))
                else:
                    with located(f"items[{built.draft.index}]"):
                        raise built.outcome
    return items, failed
