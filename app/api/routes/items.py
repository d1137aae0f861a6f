"""Reading, changing and deleting items."""

from urllib.parse import unquote

from litestar import delete, get, patch, post
from litestar.params import FromPath

from app.api import bodies, presenting, selecting
from app.api.context import Call, context, may_write
from app.api.schemas import DeleteReply, DeleteRequest, GetReply, GetRequest, ItemInfo, PatchRequest
from app.limits import Limits
from app.retrieval import items
from app.threads import TRANSFERS, WRITES
from index.catalog import check_name
from index.errors import InvalidInput, NotFound, shown

_DEFAULT_PAGE = 100
_ITEM = "/collections/{name:str}/items/{id:str}"


def _id(from_path: str) -> str:
    """The gate passes it on as hex."""
    try:
        return unquote(bytes.fromhex(from_path))
    except ValueError:
        raise NotFound("There is no such route. /schema lists them.") from None


def _selection(given: GetRequest | DeleteRequest, limits: Limits) -> items.Selection:
    if given.ids and len(given.ids) > limits.items:
        raise InvalidInput(f"There are {len(given.ids)} ids, {limits.over('items')}.", "ids")
    return items.Selection(
        None if given.ids is None else list(map(str, given.ids)), selecting.condition(given.filter, limits)
    )


@post("/collections/{name:str}/get", status_code=200, opt={"body": GetRequest, "reply": GetReply})
async def get_items(request: Call, name: FromPath[str]) -> GetReply:
    """Get items by id, or a page of those that match a filter. `parts` is [first, last]."""
    shared = context(request)
    limits = shared.settings.limits
    given = await bodies.read(request, GetRequest, optional=True)
    if given.parts and given.parts[0] > given.parts[1]:
        raise InvalidInput("parts is [first, last], with first no greater than last.", "parts")
    selection, limit = _selection(given, limits), selecting.limit(given.limit, _DEFAULT_PAGE, limits)
    parts = given.parts and (max(0, given.parts[0]), given.parts[1])

    def read() -> GetReply:
        with_text = given.include_text is not False
        page = items.page(
            shared.service, check_name(name), selection, limit, int(given.cursor or 0), parts, with_text
        )
        shown_items = [presenting.item(shared.links, item, parts[0] if parts else 0) for item in page.items]
        return GetReply(shown_items, page.total, None if page.last_key is None else str(page.last_key))

    return await TRANSFERS.run(read)


@post(
    "/collections/{name:str}/delete",
    status_code=200,
    guards=[may_write],
    opt={"body": DeleteRequest, "reply": DeleteReply},
)
async def delete_items(request: Call, name: FromPath[str]) -> DeleteReply:
    """Delete items by id or by filter."""
    given = await bodies.read(request, DeleteRequest)
    if given.filter == {} or (given.filter is None and given.ids is None):
        raise InvalidInput(
            "Give ids, or a filter that is not empty. To delete all, DELETE the collection.", "filter"
        )
    selection = _selection(given, context(request).settings.limits)
    return DeleteReply(await WRITES.run(items.delete, context(request).service, check_name(name), selection))


@get(_ITEM, opt={"reply": ItemInfo})
async def get_item(request: Call, name: FromPath[str], id: FromPath[str]) -> ItemInfo:
    """Get one item."""
    shared = context(request)
    return presenting.item(
        shared.links, await TRANSFERS.run(items.one, shared.service, check_name(name), _id(id))
    )


@patch(_ITEM, guards=[may_write], opt={"body": PatchRequest, "reply": ItemInfo})
async def patch_item(request: Call, name: FromPath[str], id: FromPath[str]) -> ItemInfo:
    """Merge into an item's metadata; a null removes a field."""
    shared, given = context(request), await bodies.read(request, PatchRequest)
    patched = await WRITES.run(items.patch, shared.service, check_name(name), _id(id), given.metadata)
    return presenting.item(shared.links, patched)


@delete(_ITEM, status_code=200, guards=[may_write], opt={"reply": DeleteReply})
async def delete_item(request: Call, name: FromPath[str], id: FromPath[str]) -> DeleteReply:
    """Delete one item."""
    if await WRITES.run(items.delete, context(request).service, check_name(name), items.Selection([_id(id)])):
        return DeleteReply(1)
    raise NotFound(f"{name!r} has no item {shown(_id(id))}.", "id")


ROUTES = (get_items, delete_items, get_item, patch_item, delete_item)
