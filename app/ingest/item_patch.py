"""Changes stored items' metadata and words, in one transaction."""

import asyncio
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from app.ingest.corrections import Correction, correct
from app.models.inference.model import space_of
from app.search import items
from app.service import Service
from index.change import Change
from index.contract import about_of
from index.errors import Changed, InvalidInput, NotFound, shown
from index.facts.moments import parsed
from index.records import catalog, edits
from index.records.confinement import confined
from index.records.item_selection import Selection
from index.records.snapshot import View, read_items
from index.records.types import USER_DATE, Corrections, Item, Metadata

_PATIENCE_SECONDS = 3


class TagChange(NamedTuple):
    added: list[str]
    removed: list[str]

    def as_patch(self, item: Item) -> Metadata:
        """Returns the patch that makes this change to the item's metadata field `tags`, or {} if it changes nothing."""
        stored = item.metadata.get("tags")
        before = stored if isinstance(stored, list) else [] if stored is None else [stored]
        after = [tag for tag in before if tag not in self.removed]
        after += [tag for tag in dict.fromkeys(self.added) if tag not in after]
        return {} if after == before else {"tags": after or None}


async def patch(
    service: Service,
    name: str,
    item_id: str,
    values: Metadata | None,
    correction: Correction,
    versions: Container[str] | None,
    date: str | None = None,
) -> Item:
    """Applies new metadata and a correction to an item, and returns it. If `versions` is given, its version must be among
    them. `date` corrects its date, and "" takes that correction back.

    Waits briefly for new text to be embedded, so that the next search usually finds it.
    """
    _check_date(date)
    embedder = None if correction == Correction() else (await service.model.ready()).embedder

    def commit() -> Item:
        with _changing(service, name) as (change, view):
            key = view.key(item_id)
            before = read_items(change.db, [key])[key]
            if versions is not None and before.version not in versions:
                raise Changed("The item has changed since it was read. Get it again, and repeat your change.")
            edit = edits.current(change.db, before)
            if (changes := _as_stored(before, values, date)) is not None:
                items.patch_metadata(change, view.collection, key, changes, service.limits)
            if embedder:
                catalog.check_space(view.collection, space_of(embedder.info))
                item = read_items(change.db, [key])[key]
                correct(change, embedder, service.limits, view.collection, key, item, correction)
            change.items(view.collection).facts.settle()
            after = read_items(change.db, [key])[key]
            if edit:
                words = Corrections(text=correction.text) if edit.row else after.annotations.edits
                edits.record(change.db, before, edit, correction.title, changes or {}, words)
            return after

    item = await service.pools.writes.run(commit)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while embedder and item.status == "pending" and time.monotonic() < deadline:
        await asyncio.sleep(0.03)
        try:
            item = await service.pools.transfers.run(items.one, service, name, item_id)
        except NotFound:
            break
    return item


def patch_many(
    service: Service,
    name: str,
    selection: Selection,
    values: Metadata | None,
    tags: TagChange,
    date: str | None,
) -> int:
    """Applies new metadata, tags and a date to all the selected items, or to none. Returns the number of items. It blocks."""
    _check_date(date)
    with _changing(service, name) as (change, view):
        keys = selection.keys(view).tolist()
        for key in keys:
            before = read_items(change.db, [key])[key]
            edit = edits.current(change.db, before)
            own = (values or {}) | tagged if (tagged := tags.as_patch(before)) else values
            if (changes := _as_stored(before, own, date)) is None:
                continue
            items.patch_metadata(change, view.collection, key, changes, service.limits)
            if edit:
                edits.record(change.db, before, edit, None, changes, Corrections())
        return len(keys)


@contextmanager
def _changing(service: Service, name: str) -> Iterator[tuple[Change, View]]:
    store = service.store
    with store.change() as change, confined(store.database, change, name, service.reach):
        yield change, change.view(name, service.reach)


def _check_date(date: str | None) -> None:
    if date and not parsed(date):
        raise InvalidInput(
            f"{shown(date)} is not a date. Write it as 1974, 1974-08, 1974-08-17 or 1974-08-17T15:30.", "date"
        )


def _as_stored(item: Item, values: Metadata | None, date: str | None) -> Metadata | None:
    """Turns a patch of the metadata that is shown into a patch of the metadata that is stored."""
    about = about_of(values or {})
    # A client may send back all that it has read. The derived facts among that must stay free to change.
    changed = {name: value for name, value in about.items() if (name, value) not in item.facts.items()}
    if date is None and item.facts and parsed(changed.get("date")):
        date = changed.pop("date")
    if date or (date == "" and USER_DATE in item.about):
        changed[USER_DATE] = date or None
    if changed == about:
        return values
    # A note has `_file` only for the sake of its date.
    is_emptied = changed == {USER_DATE: None} and len(item.about) == 1
    return (values or {}) | {"_file": None if is_emptied else changed}
