"""Downloading many files as one ZIP. A browser cannot send a key with a download, so a request first gets a signed link."""

import secrets
from typing import Annotated, NamedTuple

import numpy as np
from litestar import get, post
from litestar.params import FromPath, JSONBody
from litestar.response import Stream
from msgspec import Meta, Struct

from app.api.access import FILTERS, NARROWS, Caller
from app.api.dependencies import Injected
from app.api.links import Links
from app.api.request import ApiRequest
from app.api.routes.items import selection_of
from app.api.schemas import DeleteRequest, Strict
from app.api.streams import streamed
from app.search.zip_download import zip_blocks
from app.service import Service
from index.contract import check_name
from index.errors import NotFound
from index.recent import Recent
from index.vectors import Ints

_KEPT_BYTES, _BYTES_OF_ONE = 32 << 20, 32 << 10


class ChosenFiles(DeleteRequest, kw_only=True):
    collection: str


class DownloadRequest(Strict):
    selections: Annotated[list[ChosenFiles], Meta(min_length=1, max_length=1000)]


class DownloadReply(Struct):
    url: str
    items: int


class _Download(NamedTuple):
    service: Service  # As the caller who asked for the link may use it.
    keys: dict[str, Ints]  # By collection.


class Downloads(Recent[_Download]):
    """The most recent downloads, by their ids."""

    def __init__(self) -> None:
        super().__init__(
            _KEPT_BYTES, lambda each: _BYTES_OF_ONE + sum(keys.nbytes for keys in each.keys.values())
        )


@post("/downloads", status_code=200, opt=NARROWS | FILTERS)
async def prepare_download(
    data: JSONBody[DownloadRequest],
    service: Injected[Service],
    caller: Injected[Caller],
    links: Injected[Links],
    downloads: Injected[Downloads],
) -> DownloadReply:
    """Get a link to a ZIP of some files. Each selection has a `collection`, and any of `ids`, `files` and `filter`."""

    def choose() -> dict[str, Ints]:
        keys: dict[str, Ints] = {}
        for each in data.selections:
            with service.view(name := caller.check(check_name(each.collection), "collection")) as view:
                own = selection_of(each, service.limits).keys(view)
            keys[name] = np.union1d(keys.get(name, own), own)
        return keys

    keys = await service.pools.transfers.run(choose)
    downloads.put(download_id := secrets.token_hex(16), _Download(service, keys))
    return DownloadReply(links.url(f"/downloads/{download_id}"), sum(map(len, keys.values())))


@get("/downloads/{download:str}", media_type="application/zip", security=[{}])
async def download_zip(
    request: ApiRequest, download: FromPath[str], links: Injected[Links], downloads: Injected[Downloads]
) -> Stream:
    """Download the ZIP file that POST /downloads prepared. Use the `url` from that reply."""
    links.verify(request.scope["path"], dict(request.query_params.items()))
    if not (found := downloads.get(download)):
        raise NotFound("This download link has expired. Choose the files again for a new link.")
    headers = {"content-disposition": 'attachment; filename="crossfind.zip"', "cache-control": "no-store"}
    return await streamed(found.service.pools.transfers, zip_blocks(*found), "application/zip", headers)


ROUTES = (prepare_download, download_zip)
