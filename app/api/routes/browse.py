"""Browsing files without a query: by folder, by date, and by the values of their fields."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from litestar import post
from litestar.params import JSONBody
from msgspec import Meta, Struct

from app.api import presenters, queries
from app.api.access import FILTERS, NARROWS, Caller
from app.api.dependencies import Injected
from app.api.links import Links
from app.api.request import OptionalBody
from app.api.schemas import Count, Filter, ItemInfo, PartNumber, Strict
from app.api.search_schemas import FacetValue, FieldName
from app.service import Service
from index.filters import facets
from index.ranking.timeline import Timeline
from index.records import catalog, file_list
from index.records.item_selection import unaccented
from index.records.snapshot import View, read_items, read_parts
from index.records.types import Item

_DEFAULT_PAGE, _SHOWN_CHARACTERS = 100, 400


class BrowseRequest(Strict):
    folder: str | None = None
    name: Annotated[str, Meta(max_length=1024)] | None = None
    filter: Filter = None
    order: file_list.Order | None = None
    offset: PartNumber | None = None
    limit: Count | None = None


class AmongFiles(Strict):
    collections: Annotated[list[str], Meta(max_length=1000)] | None = None
    filter: Filter = None


class TimelineRequest(AmongFiles):
    offset: PartNumber | None = None
    limit: Count | None = None


class FacetsRequest(AmongFiles, kw_only=True):
    fields: Annotated[list[FieldName], Meta(min_length=1, max_length=20)]
    text: Annotated[str, Meta(max_length=1024)] | None = None


class BrowsedFile(Struct):
    collection: str
    item: ItemInfo
    rows: int | None
    selection: dict[str, Any]
    watched: bool


class BrowseReply(Struct):
    folders: list[str]
    files: list[BrowsedFile]
    total: int


class Period(Struct):
    date: str | None
    count: int


class TimelineReply(Struct):
    periods: list[Period]
    files: list[BrowsedFile]
    total: int
    version: str


class FacetsReply(Struct):
    facets: dict[str, list[FacetValue]]
    total: int


def _file(view: View, links: Links, found: file_list.ListedFile, item: Item) -> BrowsedFile:
    first = read_parts(view.db, view.collection.key, found.key, 0, 0, vectors=False)
    item.text = (first[0].text or "")[:_SHOWN_CHARACTERS] or None if first else None
    selection: dict[str, Any] = {"ids": [item.id]}
    if found.rows is not None:
        selection = {"files": [item.source_id]}
        selection |= {"filter": {"_file.member": "#".join(item.origin.inside)}} if item.origin.inside else {}
    return BrowsedFile(
        view.collection.name, presenters.item(links, item), found.rows, selection, item.origin.in_place
    )


@post("/collections/{name:str}/browse", status_code=200, opt=FILTERS)
async def browse(
    collection: Injected[str],
    data: OptionalBody[BrowseRequest],
    service: Injected[Service],
    links: Injected[Links],
) -> BrowseReply:
    """List the subfolders and files of a folder. Send a file's `selection` to /get or /delete to reach all its items, such as a table's rows."""

    def read() -> BrowseReply:
        limit = queries.result_limit(data.limit, _DEFAULT_PAGE, service.limits)
        with service.view(collection) as view:
            keys = view.matching_items(queries.parse_filter(data.filter, service.limits))
            wanted = (
                data.folder or "",
                (data.name or "").strip(),
                data.order or "newest",
                data.offset or 0,
                limit,
            )
            found = file_list.listing(view, keys, *wanted)
            items = read_items(view.db, [each.key for each in found.files], text=False)
            return BrowseReply(
                found.folders,
                [_file(view, links, each, items[each.key]) for each in found.files],
                found.total,
            )

    return await service.pools.transfers.run(read)


@contextmanager
def _timeline(
    service: Service, names: list[str] | None, data: AmongFiles
) -> Iterator[tuple[list[View], Timeline]]:
    store, condition = service.store, queries.parse_filter(data.filter, service.limits)
    with store.database.read() as db:
        chosen = (
            catalog.every(db) if names is None else [catalog.get(db, name) for name in dict.fromkeys(names)]
        )
        views = [store.view_in(db, each, service.reach) for each in chosen]
        yield views, service.timelines.of(views, service.facts, condition)


@post("/timeline", status_code=200, opt=NARROWS | FILTERS)
async def timeline(
    data: OptionalBody[TimelineRequest],
    service: Injected[Service],
    links: Injected[Links],
    caller: Injected[Caller],
) -> TimelineReply:
    """List files by date, newest first, and count them by month. A table counts as one file. Companion files, such as sidecars, are left out."""
    names = await caller.searched(service, data.collections)
    limit = queries.result_limit(data.limit, _DEFAULT_PAGE, service.limits)

    def read() -> TimelineReply:
        with _timeline(service, names, data) as (views, found):
            page = found.page(data.offset or 0, limit)
            items = read_items(views[0].db, [each.key for _, each in page], text=False) if page else {}
            files = [_file(views[view], links, each, items[each.key]) for view, each in page]
        return TimelineReply([Period(*each) for each in found.periods], files, len(found.keys), found.version)

    return await service.pools.transfers.run(read)


@post("/facets", status_code=200, opt=NARROWS | FILTERS)
async def count_values(
    data: JSONBody[FacetsRequest], service: Injected[Service], caller: Injected[Caller]
) -> FacetsReply:
    """Count the commonest values of metadata fields, among the files that /timeline lists. With `text`, count only values that contain its words."""
    names, words = await caller.searched(service, data.collections), unaccented(data.text or "").split()
    # Spaced scripts match at the start of a word, so that "ann" finds Anna and not Joanna.
    starts = [re.compile(f"(?<![a-z0-9\u0370-\u052f]){re.escape(word)}") for word in dict.fromkeys(words)]

    def has_words(value: str) -> bool:
        plain = unaccented(value)
        return all(start.search(plain) for start in starts)

    def read() -> FacetsReply:
        with _timeline(service, names, data) as (views, found):
            test = has_words if words else None
            counted = {
                field: [FacetValue(*each) for each in facets.commonest(found.counts(views, field), test)]
                for field in dict.fromkeys(data.fields)
            }
        return FacetsReply(counted, len(found.keys))

    return await service.pools.transfers.run(read)


ROUTES = (browse, timeline, count_values)
