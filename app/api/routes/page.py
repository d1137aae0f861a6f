"""The files of the web page."""

import hashlib
from functools import cache
from typing import NamedTuple

from litestar import Response, get
from litestar.params import FromPath

from app.api.request import ApiRequest
from index.errors import NotFound
from index.resources import bundled

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".webmanifest": "application/manifest+json",
}
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob: data:; media-src 'self' blob:; manifest-src 'self'; worker-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
    "service-worker-allowed": "/",  # The worker lies in /static, but must see the files that are shared to the page.
}


class _File(NamedTuple):
    content: bytes
    media_type: str
    etag: str


@cache
def _files() -> dict[str, _File]:
    folder, found = bundled("app", "assets") / "web", {}
    for path in folder.rglob("*"):
        if path.suffix in _TYPES:
            content = path.read_bytes()
            etag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
            found[path.relative_to(folder).as_posix()] = _File(content, _TYPES[path.suffix], etag)
    return found


def _reply(request: ApiRequest, name: str) -> Response[bytes]:
    if not (file := _files().get(name)):
        raise NotFound("There is no such file.")
    headers = _HEADERS | {"etag": file.etag}
    if request.headers.get("if-none-match") == file.etag:
        return Response(b"", status_code=304, headers=headers)
    return Response(file.content, media_type=file.media_type, headers=headers)


@get("/", include_in_schema=False)
async def page(request: ApiRequest) -> Response[bytes]:
    return _reply(request, "index.html")


@get("/schema", include_in_schema=False)
async def schema_viewer(request: ApiRequest) -> Response[bytes]:
    return _reply(request, "schema.html")


@get("/static/{name:path}", include_in_schema=False)
async def static(request: ApiRequest, name: FromPath[str]) -> Response[bytes]:
    return _reply(request, name.removeprefix("/"))


ROUTES = (page, schema_viewer, static)
