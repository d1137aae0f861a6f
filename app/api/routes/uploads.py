"""Uploading a large file in pieces. An add then names the upload in place of the file."""

import asyncio
from typing import Annotated, Any

from litestar import delete, get, patch
from litestar.params import FromPath, QueryParameter
from msgspec import Struct

from app.api.access import FILTERS, Caller, may_write
from app.api.dependencies import Injected
from app.api.openapi import BINARY, Reads
from app.api.request import ApiRequest
from app.api.schemas import DeleteReply
from app.service import Service

_UPLOAD = "/collections/{name:str}/uploads/{upload:str}"
_LARGEST_PIECE = 16 << 20
_SECONDS_BETWEEN_CLEARINGS = 3600
_ACCESS: dict[str, Any] = {"guards": [may_write], "opt": FILTERS}


class UploadInfo(Struct):
    size: int


def sender(caller: Caller, collection: str) -> str:
    """Each key has its own uploads in each collection."""
    return f"{caller.key.id if caller.key else ''}/{collection}"


async def keep_clearing(service: Service) -> None:
    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_CLEARINGS)
        await service.pools.transfers.run(service.uploads.discard_abandoned)


@get(_UPLOAD, response_headers={"cache-control": "no-store"}, **_ACCESS)
async def describe_upload(
    collection: Injected[str], upload: FromPath[str], service: Injected[Service], caller: Injected[Caller]
) -> UploadInfo:
    """Get how many bytes of a resumable upload have arrived. An id that has not been used yet gives 0."""
    return UploadInfo(
        await service.pools.transfers.run(service.uploads.size, sender(caller, collection), upload)
    )


@patch(_UPLOAD, request_max_body_size=_LARGEST_PIECE, **_ACCESS)
async def continue_upload(
    request: Annotated[ApiRequest, Reads(None, {"application/octet-stream": BINARY})],
    collection: Injected[str],
    upload: FromPath[str],
    service: Injected[Service],
    caller: Injected[Caller],
    offset: Annotated[int, QueryParameter(ge=0)] = 0,
) -> UploadInfo:
    """Send the next piece of a resumable upload, of up to 16 MiB. You choose the upload's id. `offset` is the number of bytes sent so far."""
    piece = await request.receive_body()
    return UploadInfo(
        await service.pools.transfers.run(
            service.uploads.append, sender(caller, collection), upload, offset, piece
        )
    )


@delete(_UPLOAD, status_code=200, **_ACCESS)
async def discard_upload(
    collection: Injected[str], upload: FromPath[str], service: Injected[Service], caller: Injected[Caller]
) -> DeleteReply:
    """Cancel a resumable upload, and discard the bytes that have arrived."""
    return DeleteReply(
        int(await service.pools.transfers.run(service.uploads.discard, sender(caller, collection), upload))
    )


ROUTES = (describe_upload, continue_upload, discard_upload)
