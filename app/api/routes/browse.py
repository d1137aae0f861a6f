"""Browsing a collection by its folders and files."""

from typing import Annotated, Any

from litestar import post
from msgspec import Meta, Struct

from app.api import presenters, queries
from app.api.access import FILTERS
from app.api.dependencies import Injected
from app.api.links import Links
from app.api.request import OptionalBody
from app.api.schemas import Count, Filter, ItemInfo, PartNumber, Strict
from app.service import Service
from index.records import file_list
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


class BrowsedFile(Struct):
    item: ItemInfo
    rows: int | None
    selection: dict[str, Any]
    watched: bool


class BrowseReply(Struct):
    folders: list[str]
    files: list[BrowsedFile]
    total: int


def _file(view: View, links: Links, found: file_list.ListedFile, item: Item) -> BrowsedFile:
    first = read_parts(view.db, view.collection.key, found.key, 0, 0, vectors=False)
    item.text = (first[0].text or "")[:_SHOWN_CHARACTERS] or None if first else None
    selection: dict[str, Any] = {"ids": [item.id]}
    if found.rows is not None:
        selection = {"files": [item.source_id]}
        selection |= {"filter": {"_file.member": "#".join(item.origin.inside)}} if item.origin.inside else {}
    return BrowsedFile(presenters.item(links, item), found.rows, selection, item.origin.in_place)


@post("/collections/{name:str}/browse", status_code=200, opt=FILTERS)
async def browse(
    collection: Injected[str],
    data: OptionalBody[BrowseRequest],
    service: Injected[Service],
    links: Injected[Links],
) -> BrowseReply:
    """List a folder's folders and files. A table is one file, and `selection` gets or deletes all of it."""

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


ROUTES = (browse,)
