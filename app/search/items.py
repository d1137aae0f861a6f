"""Reads, changes and deletes stored items. These calls block."""

from dataclasses import dataclass

from app.runtime.limits import Limits
from app.runtime.validation import check_metadata
from app.service import Service
from index.change import Change
from index.filters import metadata
from index.queue import work_queue
from index.records import catalog, item_selection, removal, watched_files
from index.records.item_selection import Order, Selection
from index.records.snapshot import read_items
from index.records.types import Collection, Item, Metadata


@dataclass(frozen=True)
class PageRequest:
    selection: Selection
    order: Order
    cursor: int | None
    limit: int
    parts: tuple[int, int] | None
    with_text: bool


@dataclass(frozen=True)
class Page:
    items: list[Item]
    total: int
    next_cursor: int | None


def page(service: Service, name: str, wanted: PageRequest) -> Page:
    """Returns one page of a collection's items. Items asked for by id come all on one page, in the order asked for."""
    with service.store.view(name) as view:
        if (where := wanted.selection.filter) and wanted.selection == Selection(filter=where):
            matching = service.store.recent_matches.of(view.db, view.collection, view.parts.items, where)
        else:
            matching = wanted.selection.keys(view)
        if wanted.selection.ids is None:
            keys, cursor = item_selection.page(view, matching, wanted.order, wanted.cursor, wanted.limit)
        else:
            keys, cursor = matching.tolist(), None
        items = read_items(view.db, keys, text=wanted.with_text)
        for key, item in items.items() if wanted.parts else ():
            item.parts = view.parts_of(key, *wanted.parts or ())
        return Page([items[key] for key in keys], len(matching), cursor)


def one(service: Service, name: str, item_id: str) -> Item:
    with service.store.view(name) as view:
        key = view.key(item_id)
        return read_items(view.db, [key])[key]


def patch_metadata(
    change: Change, collection: Collection, key: int, values: Metadata, limits: Limits
) -> None:
    check_metadata(values, limits)
    item = read_items(change.db, [key], text=False)[key]
    change.items(collection).set_metadata(key, check_metadata(metadata.merged(item.metadata, values), limits))


def delete(service: Service, name: str, selection: Selection) -> int:
    return removal.delete(service.store, name, selection)


def retry(service: Service, name: str) -> int:
    """Queues the failed items again, and counts them."""
    with service.store.change() as change:
        watched_files.reopen_failed(change.db, name)
        return work_queue.retry(change.db, catalog.get(change.db, name).key)
