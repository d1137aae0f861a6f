"""Comparing a client's files with a collection."""

from typing import Annotated

from litestar import post
from litestar.params import FromQuery

from app.api import json_body
from app.api.access import FILTERS, may_write
from app.api.dependencies import Injected, only_declared_query, switches_in_any_case
from app.api.openapi import BINARY, Reads
from app.api.request import ApiRequest
from app.service import Service
from app.sync.comparison import Differences, LocalFiles, compare
from index.errors import TooLarge
from index.records.stored_files import StoredFiles

_PAGES = "application/x-ndjson"
_MOST_BYTES = 512 << 20  # The whole list is held in memory. This is about three million files.


async def _read_pages(request: ApiRequest) -> LocalFiles:
    """Joins the lists of a body that has one `LocalFiles` on each line."""
    whole, limits, unread, size = LocalFiles(), request.limits, bytearray(), 0

    def check(line: bytearray) -> bytearray:
        if len(line) > limits.json_bytes:
            raise TooLarge(f"A line is {limits.over('json_bytes')}.")
        return line

    def take(lines: bytearray) -> None:
        for line in filter(bytearray.strip, lines.split(b"\n")):
            page = json_body.convert(json_body.decode(check(line), limits), LocalFiles)
            for name in page.__struct_fields__:
                getattr(whole, name).extend(getattr(page, name))

    async for chunk in request.chunks():
        if (size := size + len(chunk)) > _MOST_BYTES:
            raise TooLarge(f"The list has over {_MOST_BYTES:,} bytes. Compare fewer folders at a time.")
        ended, newline, rest = chunk.rpartition(b"\n")
        if newline:
            await request.pools.transfers.run(take, unread + ended)
            unread.clear()
        unread += rest
        check(unread)
    await request.pools.transfers.run(take, unread)
    return whole


@post(
    "/collections/{name:str}/compare",
    status_code=200,
    guards=[may_write, only_declared_query, switches_in_any_case],
    opt=FILTERS,
)
async def compare_files(
    request: Annotated[ApiRequest, Reads(LocalFiles, {_PAGES: BINARY})],
    collection: Injected[str],
    service: Injected[Service],
    force: FromQuery[bool] = False,
    include_secrets: FromQuery[bool] = False,
) -> Differences:
    """Compare a client's list of files with the collection, to learn which files to upload, which have moved and which have gone. Nothing is changed."""
    local = await (_read_pages(request) if request.content_type[0] == _PAGES else request.read(LocalFiles))

    def read() -> Differences:
        with service.store.database.read() as db:
            return compare(
                local,
                StoredFiles(db, collection, service.reach),
                force=force,
                include_secrets=include_secrets,
            )

    return await service.pools.transfers.run(read)


ROUTES = (compare_files,)
