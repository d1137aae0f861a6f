"""Stored media, behind signed URLs."""

import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

from litestar import Response, route
from litestar.params import FromPath

from app.api.context import Call, context
from app.api.errors import RangeNotSatisfiable, describe
from app.api.streams import streamed
from app.media import thumbnails
from app.threads import THUMBNAILS
from index.errors import NotFound

# Whatever a user uploaded, it must never run as this origin.
_HEADERS = {
    "content-security-policy": "sandbox; default-src 'none'; img-src 'self'; media-src 'self'",
    "cache-control": "private, max-age=3600",
    "referrer-policy": "no-referrer",
}
_INERT = re.compile(
    r"image/(jpeg|png|gif|webp|tiff|bmp|avif|heic)|(audio|video)/[\w-]+|application/(pdf|vnd\.[\w.-]+document)",
    re.ASCII,
)
_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})", re.ASCII)
_BLOCK = 1 << 18


def _original(request: Call, sha256: str, ending: str = "") -> Path:
    shared = context(request)
    shared.links.verify(f"/media/{sha256}{ending}", dict(request.query_params.items()))
    path = shared.service.store.originals.path(sha256)
    if not path.exists():
        raise NotFound("This file has been deleted.")
    return path


def _blocks(path: Path, start: int, end: int) -> Generator[bytes, None, None]:
    with path.open("rb") as file:
        file.seek(start)
        for place in range(start, end, _BLOCK):
            yield file.read(min(_BLOCK, end - place))


def _range(header: str, size: int) -> tuple[int, int] | None:
    """(start, end). A header that is malformed, or asks for several ranges, gets the whole file."""
    asked = _RANGE.fullmatch(header)
    if not asked or not any(asked.groups()) or (all(asked.groups()) and int(asked[1]) > int(asked[2])):
        return None
    if not asked[1]:
        return max(0, size - int(asked[2])), size
    return int(asked[1]), min(size, int(asked[2] or size) + 1)


@route("/media/{sha256:str}", http_method=["GET", "HEAD"], opt={"media_type": "*/*", "open": True})
async def original(request: Call, sha256: FromPath[str]) -> Response[Any]:
    """The file that a `media_url` names. Serves ranges."""
    path = _original(request, sha256)
    size, stored_type = path.stat().st_size, request.query_params["type"]
    media_type = stored_type if _INERT.fullmatch(stored_type) else "text/plain"
    headers = _HEADERS | {"accept-ranges": "bytes"}
    asked = _range(request.headers.get("range", ""), size)
    start, end = asked or (0, size)
    if asked and start >= end:
        status, body, _ = describe(RangeNotSatisfiable(f"The file has {size} bytes."))
        return Response(body, status_code=status, headers={"content-range": f"bytes */{size}"})
    if asked:
        headers["content-range"] = f"bytes {start}-{end - 1}/{size}"
    headers["content-length"] = str(end - start)
    blocks = _blocks(path, start, start if request.method == "HEAD" else end)
    return await streamed(blocks, media_type, headers, 206 if asked else 200)


@route(
    "/media/{sha256:str}/thumbnail",
    http_method=["GET", "HEAD"],
    opt={"media_type": "image/jpeg", "open": True},
)
async def thumbnail(request: Call, sha256: FromPath[str]) -> Response[bytes]:
    """The picture that a `thumbnail_url` names. Append size=large for a readable page."""
    path, given = _original(request, sha256, "/thumbnail"), request.query_params
    pixels = thumbnails.LARGE if given.get("size") == "large" else thumbnails.SMALL
    place = int(float(given.get("page", 1))), float(given.get("start_s", 0))
    picture = await THUMBNAILS.run(
        thumbnails.thumbnail, path, context(request).settings.limits, pixels, *place
    )
    return Response(picture, media_type="image/jpeg", headers=_HEADERS)


ROUTES = (original, thumbnail)
