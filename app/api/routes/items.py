"""Reading, changing and deleting items."""

from dataclasses import replace

from litestar import delete, get, patch, post
from litestar.params import JSONBody
from msgspec import UNSET

from app.api import presenters, queries
from app.api.access import FILTERS, may_write
from app.api.dependencies import Injected
from app.api.links import Links
from app.api.request import ApiRequest, OptionalBody
from app.api.schemas import (
    DeleteReply,
    DeleteRequest,
    ForgetReply,
    GetReply,
    GetRequest,
    ItemInfo,
    PatchRequest,
    RetryReply,
    UpdateReply,
    UpdateRequest,
)
from app.ingest import item_patch
from app.ingest.corrections import Correction
from app.runtime.limits import Limits
from app.search import items
from app.service import Service
from index.errors import InvalidInput, NotFound, shown
from index.records import removal
from index.records.item_selection import Selection

_DEFAULT_PAGE = 100
_ITEM = "/collections/{name:str}/items/{id:str}"


def selection_of(data: GetRequest | DeleteRequest, limits: Limits) -> Selection:
    ids, files = queries.id_list(data.ids, limits, "ids"), queries.id_list(data.files, limits, "files")
    return Selection(ids, queries.parse_filter(data.filter, limits), files=files)


def _selects_all(data: DeleteRequest) -> bool:
    return data.filter == {} or (data.filter is None and data.ids is None and data.files is None)


def _versions(header: str | None) -> list[str] | None:
    """Returns the versions that an If-Match header lists, quoted or not. Returns None if any version is acceptable."""
    if header is None or header.strip() == "*":
        return None
    return [tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")]


@post("/collections/{name:str}/get", status_code=200, opt=FILTERS)
async def get_items(
    collection: Injected[str],
    data: OptionalBody[GetRequest],
    service: Injected[Service],
    links: Injected[Links],
) -> GetReply:
    """Get items by id, or list those that match a filter. `parts` chooses a range of each item's parts, as [first, last]. `page` chooses a document's page or slide."""
    if data.parts and data.parts[0] > data.parts[1]:
        raise InvalidInput("parts is [first, last], with first no greater than last.", "parts")
    if data.page and data.parts:
        raise InvalidInput("page and parts both choose parts. Give one of them.", "page")
    parts = data.parts and (max(0, data.parts[0]), data.parts[1])

    def read() -> GetReply:
        wanted = items.PageRequest(
            replace(selection_of(data, service.limits), status=data.status, name=data.name),
            data.order or "oldest",
            None if data.cursor is None else int(data.cursor),
            queries.result_limit(data.limit, _DEFAULT_PAGE, service.limits),
            parts,
            with_text=data.include_text is not False,
            page=data.page,
        )
        page = items.page(service, collection, wanted)
        shown_items = [
            presenters.item(links, *each) for each in zip(page.items, page.part_numbers, strict=True)
        ]
        return GetReply(shown_items, page.total, None if page.next_cursor is None else str(page.next_cursor))

    return await service.pools.transfers.run(read)


@post("/collections/{name:str}/delete", status_code=200, guards=[may_write], opt=FILTERS)
async def delete_items(
    collection: Injected[str], data: JSONBody[DeleteRequest], service: Injected[Service]
) -> DeleteReply:
    """Delete items by id, by file or by filter. Deleting an e-mail message also deletes its attachments."""
    if _selects_all(data):
        raise InvalidInput(
            "Give ids, files, or a filter that is not empty. To delete all, DELETE the collection.", "filter"
        )
    selection = await service.pools.transfers.run(selection_of, data, service.limits)
    return DeleteReply(await service.pools.writes.run(items.delete, service, collection, selection))


@post("/collections/{name:str}/update", status_code=200, guards=[may_write], opt=FILTERS)
async def update_items(
    collection: Injected[str], data: JSONBody[UpdateRequest], service: Injected[Service]
) -> UpdateReply:
    """Merge into the metadata of many items, add or remove their tags, or correct their date. Choose the items by id, by file or by filter."""
    if _selects_all(data):
        raise InvalidInput("Give ids, files, or a filter that is not empty.", "filter")
    date = None if data.date is UNSET else data.date or ""
    tags = item_patch.TagChange(data.add_tags or [], data.remove_tags or [])
    if data.metadata is None and date is None and not any(tags):
        raise InvalidInput("Give metadata, add_tags, remove_tags or date.", "metadata")
    if any(tags) and "tags" in (data.metadata or {}):
        raise InvalidInput(
            "metadata.tags replaces all the tags, so it cannot go with add_tags or remove_tags.",
            "metadata.tags",
        )
    selection = await service.pools.transfers.run(selection_of, data, service.limits)
    return UpdateReply(
        await service.pools.writes.run(
            item_patch.patch_many, service, collection, selection, data.metadata, tags, date
        )
    )


@get(_ITEM, opt=FILTERS)
async def get_item(
    collection: Injected[str], item_id: Injected[str], service: Injected[Service], links: Injected[Links]
) -> ItemInfo:
    """Get one item."""
    return presenters.item(links, await service.pools.transfers.run(items.one, service, collection, item_id))


@patch(_ITEM, guards=[may_write], opt=FILTERS)
async def patch_item(
    request: ApiRequest,
    collection: Injected[str],
    item_id: Injected[str],
    data: JSONBody[PatchRequest],
    service: Injected[Service],
    links: Injected[Links],
) -> ItemInfo:
    """Change an item's metadata, or correct its title, text, transcript or date.

    Metadata are merged, and a null removes a field. If you send the item's `version` in the header If-Match, the
    reply is 412 when the item has changed since then.
    """
    correction = Correction(data.title, data.text, data.page, data.segments)
    date = None if data.date is UNSET else data.date or ""
    if data.metadata is None and correction == Correction() and date is None:
        raise InvalidInput("Give metadata, title, text, segments or date.", "metadata")
    versions = _versions(request.headers.get("if-match"))
    return presenters.item(
        links, await item_patch.patch(service, collection, item_id, data.metadata, correction, versions, date)
    )


@delete(_ITEM, status_code=200, guards=[may_write], opt=FILTERS)
async def delete_item(
    collection: Injected[str], item_id: Injected[str], service: Injected[Service]
) -> DeleteReply:
    """Delete one item."""
    if deleted := await service.pools.writes.run(items.delete, service, collection, Selection([item_id])):
        return DeleteReply(deleted)
    raise NotFound(f"{collection!r} has no item {shown(item_id)}.", "id")


@post("/collections/{name:str}/retry", status_code=200, guards=[may_write])
async def retry(collection: Injected[str], service: Injected[Service]) -> RetryReply:
    """Try again to index the collection's failed items."""
    return RetryReply(await service.pools.writes.run(items.retry, service, collection))


@post("/collections/{name:str}/forget", status_code=200, guards=[may_write])
async def forget(collection: Injected[str], service: Injected[Service]) -> ForgetReply:
    """Erase the titles, tags and corrections that the server keeps in case a missing file or table row comes back."""
    return ForgetReply(await service.pools.writes.run(removal.forget, service.store, collection))


ROUTES = (get_items, delete_items, update_items, get_item, patch_item, delete_item, retry, forget)
