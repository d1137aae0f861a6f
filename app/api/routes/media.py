"""Stored and watched media, behind signed URLs, and the places of words on their pictures."""

import re
from functools import partial
from typing import Annotated, Any

from litestar import Response, post, route
from litestar.di import Provide
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter
from msgspec import Meta, Struct

from app.api.access import FILTERS, Keyring
from app.api.dependencies import Injected
from app.api.errors import RangeNotSatisfiable, describe
from app.api.links import Links
from app.api.request import ApiRequest
from app.api.schemas import Count, Id, Strict
from app.api.streams import streamed
from app.media import formats, thumbnails
from app.search import media
from app.search.word_boxes import WordFinder
from app.service import Service
from index.records.types import BOX, Span

# These headers stop an uploaded file from running scripts with this server's origin.
UNTRUSTED_HEADERS = {
    "content-security-policy": "sandbox; default-src 'none'; img-src 'self'; media-src 'self'",
    "cache-control": "private, max-age=3600",
    "referrer-policy": "no-referrer",
}
_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})", re.ASCII)


async def _signed_hash(
    request: ApiRequest,
    sha256: FromPath[str],
    links: Injected[Links],
    keyring: Injected[Keyring],
    service: Injected[Service],
) -> str:
    links.verify(request.scope["path"], signed := dict(request.query_params.items()))
    if "item" in signed:
        await service.pools.reads.run(
            media.check_reach, service, keyring.reach_of(signed["key"]), int(signed["item"])
        )
    return sha256


# These routes need a valid signature instead of an API key.
_signed_route = partial(
    route, http_method=["GET", "HEAD"], dependencies={"signed": Provide(_signed_hash)}, security=[{}]
)


def _range(header: str, size: int) -> tuple[int, int] | None:
    """Returns the (start, end) of a Range header. None means the whole file: the header is malformed, or has several ranges."""
    asked = _RANGE.fullmatch(header)
    if not asked or not any(asked.groups()) or (all(asked.groups()) and int(asked[1]) > int(asked[2])):
        return None
    if not asked[1]:
        return max(0, size - int(asked[2])), size
    return int(asked[1]), min(size, int(asked[2] or size) + 1)


@_signed_route("/media/{sha256:str}", media_type="*/*")
async def original(
    request: ApiRequest,
    signed: Injected[str],
    service: Injected[Service],
    stored_type: Annotated[str, QueryParameter(name="type")] = "",
) -> Response[Any]:
    """Download the file that a `media_url` points to. Range requests are supported."""
    path, size = await service.pools.media.run(media.original, service, signed)
    media_type = stored_type if formats.is_inert(stored_type) else "text/plain"
    headers = UNTRUSTED_HEADERS | {"accept-ranges": "bytes"}
    asked = _range(request.headers.get("range", ""), size)
    start, end = asked or (0, size)
    if asked and start >= end:
        status, body, _ = describe(RangeNotSatisfiable(f"The file has {size} bytes."))
        return Response(
            body,
            status_code=status,
            headers={"content-range": f"bytes */{size}"},
            media_type="application/json",
        )
    if asked:
        headers["content-range"] = f"bytes {start}-{end - 1}/{size}"
    headers["content-length"] = str(end - start)
    blocks = media.file_blocks(path, start, start if request.method == "HEAD" else end)
    return await streamed(service.pools.media, blocks, media_type, headers, 206 if asked else 200)


@_signed_route("/media/{sha256:str}/thumbnail", media_type="image/jpeg")
async def thumbnail(
    signed: Injected[str],
    service: Injected[Service],
    page: FromQuery[float] = 1,
    start_s: FromQuery[float] = 0,
    size: FromQuery[str | None] = None,
    box: FromQuery[str] = "",
    picture: FromQuery[int] = 0,
    stored_type: Annotated[str, QueryParameter(name="type")] = "",
) -> Response[bytes]:
    """Get the picture that a `thumbnail_url` points to. Append size=large for a readable page, or size=tile for a small square."""
    if size == "tile" and (page, start_s, box, picture) == (1, 0, "", 0):
        # A stored tile does not wait behind those that are being made.
        tile = await service.pools.reads.run(media.stored_tile, service, signed)
        tile = tile or await service.pools.thumbnails.run(media.tile, service, signed)
        return Response(tile, media_type="image/webp", headers=UNTRUSTED_HEADERS)
    pixels = thumbnails.LARGE if size == "large" else thumbnails.SMALL
    span: Span = {"picture": picture} if picture else {"page": int(page), "start_s": start_s}
    if box:
        span.update(zip(BOX, map(float, box.split(",")), strict=True))
    jpeg = await service.pools.thumbnails.run(media.thumbnail, service, signed, stored_type, pixels, span)
    return Response(jpeg, media_type="image/jpeg", headers=UNTRUSTED_HEADERS)


class BoxesRequest(Strict):
    id: Id
    words: Annotated[
        list[Annotated[str, Meta(min_length=1, max_length=200)]], Meta(min_length=1, max_length=100)
    ]
    page: Count | None = None


class BoxesReply(Struct):
    boxes: list[list[float]]


@post("/collections/{name:str}/boxes", status_code=200, opt=FILTERS)
async def find_boxes(
    collection: Injected[str],
    data: JSONBody[BoxesRequest],
    service: Injected[Service],
    word_finder: Injected[WordFinder],
) -> BoxesReply:
    """Find where `words` appear on a PDF's page or in a scan. Each box is [left, top, right, bottom], as fractions of the width and height."""
    boxes = await service.pools.word_boxes.run(
        word_finder.boxes, service, collection, str(data.id), data.page or 1, data.words
    )
    return BoxesReply([[round(side, 4) for side in box] for box in boxes])


ROUTES = (original, thumbnail, find_boxes)
