"""Reads, changes and deletes stored items. These calls block."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.ingest.drafts import check_metadata
from app.service import Service
from index import catalog, jobs
from index.filters import metadata
from index.filters.conditions import Filter
from index.reading import View, read_items
from index.records import Item, Metadata
from index.storage.database import LISTED, listed


@dataclass(frozen=True)
class Selection:
    """Items by id, by filter, by both or, with neither, all."""

    ids: Sequence[str] | None = None
    filter: Filter | None = None

    def keys(self, view: View) -> list[int]:
        if self.ids is None:
            return list(view.matching_items(self.filter).tolist())
        found = view.keys(self.ids)
        keys = [found[item_id] for item_id in dict.fromkeys(self.ids) if item_id in found]
        if self.filter is None:
            return keys
        return list(np.array(keys, np.int64)[np.isin(keys, view.matching_items(self.filter))].tolist())


@dataclass(frozen=True)
class Page:
    items: list[Item]
    total: int
    last_key: int | None  # Where the next page resumes; None at the end.


def page(
    service: Service,
    name: str,
    selection: Selection,
    limit: int,
    after: int,
    parts: tuple[int, int] | None,
    text: bool,
) -> Page:
    """Items asked for by id come all at once, in that order."""
    with service.store.view(name) as view:
        if selection.ids is None:
            matching = view.matching_items(selection.filter)
            start = int(np.searchsorted(matching, after, "right"))
            keys, total = matching[start : start + limit].tolist(), len(matching)
            last_key = keys[-1] if start + limit < total else None
        else:
            keys = selection.keys(view)
            total, last_key = len(keys), None
        items = read_items(view.db, keys, text=text)
        for key, item in items.items() if parts else ():
            item.parts = view.parts_of(key, *parts or ())
        return Page([items[key] for key in keys], total, last_key)


def one(service: Service, name: str, item_id: str) -> Item:
    with service.store.view(name) as view:
        key = view.key(item_id)
        return read_items(view.db, [key])[key]


def patch(service: Service, name: str, item_id: str, values: Metadata) -> Item:
    check_metadata(values, service.limits)
    with service.store.change() as change:
        edit = change.edit(catalog.get(change.db, name))
        key = edit.view.key(item_id)
        item = read_items(change.db, [key])[key]
        item.metadata = check_metadata(metadata.merged(item.metadata, values), service.limits)
        edit.set_metadata(key, item.metadata)
        jobs.patch_pending(change.db, name, item_id, values)
        return item


def delete(service: Service, name: str, selection: Selection) -> int:
    with service.store.change() as change:
        edit = change.edit(catalog.get(change.db, name))
        keys = selection.keys(edit.view)
        if selection.filter is None and selection.ids is not None:
            ids = list(selection.ids)  # Also those that only a job holds so far.
        else:
            ids = [
                row[0]
                for row in change.db.execute(f"SELECT id FROM items WHERE key IN {LISTED}", (listed(keys),))
            ]
        change.supersede_jobs(name, ids)
        edit.remove(keys)
        return len(keys)
