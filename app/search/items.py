"""Reads, changes and deletes stored items. These calls block."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.runtime import spans
from app.runtime.limits import Limits
from app.runtime.validation import check_metadata
from app.service import Service
from index.change import Change
from index.contract import Modality
from index.filters import metadata
from index.filters.conditions import Filter
from index.queue import work_queue
from index.ranking.index_search import scopes_of
from index.ranking.query import Candidate, Hit, Query
from index.ranking.selection import read_hits, repeats
from index.ranking.surroundings import add_lines, joined, overlap
from index.records import catalog, item_selection, removal, watched_files
from index.records.item_selection import Order, Selection
from index.records.snapshot import View, read_items, read_parts
from index.records.types import Collection, Item, Metadata, Part


@dataclass(frozen=True)
class PageRequest:
    selection: Selection
    order: Order
    cursor: int | None
    limit: int
    parts: tuple[int, int] | None
    with_text: bool
    page: int | None = None  # Of a document, or a slide.


@dataclass(frozen=True)
class Page:
    items: list[Item]
    part_numbers: list[Sequence[int]]  # For each item, the numbers of the parts that it has been given.
    total: int
    next_cursor: int | None


def page(service: Service, name: str, wanted: PageRequest) -> Page:
    """Returns one page of a collection's items. Items asked for by id come all on one page, in the order asked for."""
    with service.view(name) as view:
        own = wanted.selection.filter
        if (where := view.limited(own)) and wanted.selection == Selection(filter=own):
            matching = service.store.recent_matches.of(
                view.db, view.collection, view.parts.visible_items, where
            )
        else:
            matching = wanted.selection.keys(view)
        if wanted.selection.ids is None:
            keys, cursor = item_selection.page(view, matching, wanted.order, wanted.cursor, wanted.limit)
        else:
            keys, cursor = matching.tolist(), None
        items = read_items(view.db, keys, text=wanted.with_text)
        numbers = [_load_parts(view, key, items[key], wanted) for key in keys]
        return Page([items[key] for key in keys], numbers, len(matching), cursor)


def _load_parts(view: View, key: int, item: Item, wanted: PageRequest) -> Sequence[int]:
    """Gives the item the parts that were asked for, and returns their numbers."""
    numbers: Sequence[int] = ()
    if wanted.parts:
        item.parts = view.parts_of(key, *wanted.parts)
        numbers = range(wanted.parts[0], wanted.parts[0] + len(item.parts))
    elif wanted.page:
        whole = whole_text(view, key)
        numbers = [number for number, part in enumerate(whole.parts) if page_of(part) == wanted.page]
        item.parts = [whole.parts[number] for number in numbers]
        if wanted.with_text:
            item.text = _page_text(whole.item, item.parts)
    for part in item.parts or ():
        add_lines(view, key, item, part)
    return numbers


def page_of(part: Part) -> int:
    """Returns the number of the part's page or slide. An item that has neither is all on page 1."""
    span = part.span or {}
    return int(span.get("page") or span.get("slide") or 1)


def _page_text(item: Item, parts: list[Part]) -> str | None:
    own = [part for part in parts if part.text and not part.is_repeat]
    if own and item.text and all("start" in (part.span or ()) for part in own):
        return item.text[int((own[0].span or {})["start"]) : int((own[-1].span or {})["end"])]
    return joined([part.text or "" for part in own]) if own else None


def one(service: Service, name: str, item_id: str) -> Item:
    with service.view(name) as view:
        key = view.key(item_id)
        return read_items(view.db, [key])[key]


def patch_metadata(
    change: Change, collection: Collection, key: int, values: Metadata, limits: Limits
) -> None:
    check_metadata(values, limits)
    item = read_items(change.db, [key], text=False)[key]
    change.items(collection).set_metadata(key, check_metadata(metadata.merged(item.metadata, values), limits))


def delete(service: Service, name: str, selection: Selection) -> int:
    return removal.delete(service.store, name, selection, service.reach)


def retry(service: Service, name: str) -> int:
    """Queues the failed items again, and counts them."""
    with service.store.change() as change:
        watched_files.reopen_failed(change.db, name)
        return work_queue.retry(change.db, catalog.get(change.db, name).key)


@dataclass(frozen=True)
class WholeText:
    item: Item
    parts: list[Part]
    text: str  # Has a marker such as [page 3] wherever the page, slide or time range changes.
    starts: list[int]  # The offset of each part in `text`.


def whole_text(view: View, key: int) -> WholeText:
    """Joins all of an item's words into one readable text."""
    item, parts = (
        read_items(view.db, [key])[key],
        read_parts(view.db, view.collection.key, key, vectors=False),
    )
    return WholeText(item, parts, *_joined(item, parts))


def _joined(item: Item, parts: list[Part]) -> tuple[str, list[int]]:
    texts, starts, length = [], [], 0
    place, last_text, last_end = "", "", 0
    for part in parts:
        starts.append(length)
        if part.is_repeat:
            origins = (n for n, other in enumerate(parts) if not other.is_repeat and repeats(other, part))
            starts[-1] = starts[next(origins, 0)]
        elif part.text:
            span = part.span or {}
            if "start" in span and item.text:
                text, last_end = item.text[last_end : int(span["end"])], int(span["end"])
            else:
                shared = overlap(last_text, part.text)
                text = part.text[shared:] if shared else f"\n\n{part.text}"
            if place != (place := spans.described(span, characters=False)):
                text = f"\n\n[{place}]\n{text.lstrip()}"
            texts.append(text := text if length else text.lstrip())
            length, last_text = length + len(text), part.text
    return "".join(texts) or item.text or "", starts


def sample(
    service: Service, name: str, limit: int, condition: Filter | None, modalities: Sequence[Modality] | None
) -> list[Hit]:
    """Returns a random sample of parts, for a map. The seed is fixed, so the sample stays the same until the collection changes."""
    with service.view(name) as view:
        scope = next(scopes_of(view, Query(filter=condition, modalities=modalities)), None)
        if scope is None:
            return []
        rows = scope.rows_with_vectors()
        drawn = np.random.default_rng(0).choice(rows, min(limit, len(rows)), replace=False)
        return read_hits([Candidate(view, row, 0) for row in np.sort(drawn).tolist()])
