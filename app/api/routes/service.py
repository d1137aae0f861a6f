"""The server itself: its health, metrics, schema and page."""

from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

from litestar import Response, get
from litestar.params import FromPath
from litestar.response import Stream

from app.api import errors, openapi
from app.api.context import Call, context, may_write
from app.api.schemas import Access
from app.api.streams import streamed
from app.threads import TRANSFERS
from index.errors import NotFound
from index.resources import bundled
from index.storage.backups import backup_blocks

_VERSION = version("crossfind")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob: data:; media-src 'self' blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


@cache
def _web_files() -> dict[str, tuple[bytes, str]]:
    folder = bundled("app", "assets") / "web"
    return {
        path.name: (path.read_bytes(), _TYPES[path.suffix])
        for path in folder.iterdir()
        if path.suffix in _TYPES
    }


def _web_file(name: str) -> Response[bytes]:
    if name not in _web_files():
        raise NotFound("There is no such file.")
    content, media_type = _web_files()[name]
    return Response(content, media_type=media_type, headers=_PAGE_HEADERS)


@get("/health", opt={"open": True})
async def health(request: Call) -> Response[dict[str, Any]]:
    """Each tower's device and the limits in force. 503 until a forward pass has run, and while the device fails."""
    shared = context(request)
    model, limits = shared.service.model, asdict(shared.settings.limits)
    if model.scheduler:
        limits["tokens"] = min(limits["tokens"], model.scheduler.embedder.info.max_tokens)
    report: dict[str, Any] = model.status() | {"version": _VERSION, "limits": limits}
    if report["status"] == "ok":
        return Response(report)
    message, code = (
        (report["fault"], "device_fault") if model.scheduler else ("The model is loading.", "model_loading")
    )
    return Response(
        report | errors.envelope(503, message, None, code), status_code=503, headers={"Retry-After": "5"}
    )


@get("/access", opt={"reply": Access})
async def access(request: Call) -> Access:
    """Whether this request's key may write."""
    return Access(request.scope["state"]["may_write"])


@get("/metrics", opt={"media_type": "text/plain"})
async def metrics(request: Call) -> Response[bytes]:
    """Prometheus metrics."""
    return Response(
        await TRANSFERS.run(context(request).metrics.text), media_type="text/plain; version=0.0.4"
    )


@get("/backup", guards=[may_write], opt={"media_type": "application/x-tar"})
async def backup(request: Call) -> Stream:
    """One consistent snapshot of all that is stored, for `crossfind restore`. Needs the key that can write."""
    headers = {"content-disposition": 'attachment; filename="crossfind-backup.tar"'}
    return await streamed(backup_blocks(context(request).service.store), "application/x-tar", headers)


@get("/schema/openapi.json")
async def schema(request: Call) -> dict[str, Any]:
    """This schema."""
    return openapi.document(request.app, _VERSION)


@get("/schema", include_in_schema=False)
async def schema_viewer() -> Response[bytes]:
    return _web_file("schema.html")


@get("/", include_in_schema=False)
async def page() -> Response[bytes]:
    return _web_file("index.html")


@get("/static/{name:str}", include_in_schema=False)
async def static(name: FromPath[str]) -> Response[bytes]:
    return _web_file(name)


ROUTES = (health, access, metrics, backup, schema, schema_viewer, page, static)
