"""The server itself: its health, its pause, and its metrics and schema."""

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from typing import Any

from litestar import Response, get, post
from litestar.params import FromQuery
from litestar.response import Stream
from msgspec import UNSET, Struct

from app.api import errors, openapi
from app.api.access import NO_COLLECTIONS, Caller, Keyring, only_owner
from app.api.dependencies import Injected, only_declared_query, switches_in_any_case
from app.api.metrics import Metrics
from app.api.problems import Problems
from app.api.request import ApiRequest
from app.api.schemas import Access
from app.api.streams import streamed
from app.runtime.pause import Pause, Paused
from app.service import Service
from app.sync.watchers import Watchers
from index.storage.backups import backup_blocks

_VERSION = version("crossfind")


class Indexing(Struct):
    """Whether background work is paused by the owner or by the clock, and the server's --index-hours."""

    paused: Paused | None
    hours: str | None


def _indexing(pause: Pause) -> Indexing:
    return Indexing(pause.state, str(pause.hours) if pause.hours else None)


@get("/health", security=[{}])
async def health(
    request: ApiRequest,
    service: Injected[Service],
    problems: Injected[Problems],
    keyring: Injected[Keyring],
    watchers: Injected[Watchers],
) -> Response[dict[str, Any]]:
    """Report the model, its devices, the limits and any problems. The reply is 503 until the model has loaded and run, and while its device is failing."""
    caller = None
    with suppress(errors.Unauthorized):  # The route is open to all, but a key shows more.
        caller = keyring.identify(request.headers.get("authorization", ""))
    found = await service.pools.health.run(problems.shown_to, caller)
    model, limits = service.model, asdict(service.limits)
    if model.scheduler:
        limits["tokens"] = min(limits["tokens"], model.scheduler.embedder.info.max_tokens)
    report: dict[str, Any] = model.status() | {"version": _VERSION, "limits": limits, "problems": found}
    report["indexing"] = _indexing(service.pause)
    if report["status"] == "ok":
        await service.pools.health.run(watchers.make_collections)
        return Response(report)
    message, code = (
        (report["fault"], "device_fault") if model.scheduler else ("The model is loading.", "model_loading")
    )
    return Response(
        report | errors.envelope(503, message, None, code), status_code=503, headers={"Retry-After": "5"}
    )


@post("/pause", status_code=200, guards=[only_owner])
async def pause(service: Injected[Service]) -> Indexing:
    """Pause all indexing until POST /resume, even if the server restarts. Search keeps working. Needs the main key."""
    await service.pools.health.run(service.pause.pause)
    return _indexing(service.pause)


@post("/resume", status_code=200, guards=[only_owner, switches_in_any_case, only_declared_query])
async def resume(service: Injected[Service], keep_hours: FromQuery[bool] = False) -> Indexing:
    """Start indexing again, even outside --index-hours unless keep_hours=true. Needs the main key."""
    await service.pools.health.run(partial(service.pause.resume, keep_hours=keep_hours))
    return _indexing(service.pause)


@get("/access", opt=NO_COLLECTIONS)
async def access(caller: Injected[Caller], keyring: Injected[Keyring]) -> Access:
    """Describe the caller's key: whether it may write, whether it is the main key, and a scoped key's collections and filter."""
    collections, where = (list(caller.key.collections), caller.key.filter) if caller.key else (UNSET, None)
    return Access(caller.may_write, caller.is_owner, keyring.is_locked, collections, where or UNSET)


@get("/metrics", media_type="text/plain")
async def metrics_text(metrics: Injected[Metrics], service: Injected[Service]) -> Response[bytes]:
    """Get the server's metrics, in Prometheus's text format."""
    return Response(await service.pools.transfers.run(metrics.text), media_type="text/plain; version=0.0.4")


@get("/backup", guards=[only_owner], media_type="application/x-tar")
async def backup(service: Injected[Service]) -> Stream:
    """Download a consistent backup of the server's data, which `crossfind restore` can restore. Needs the main key."""
    headers = {"content-disposition": 'attachment; filename="crossfind-backup.tar"'}
    return await streamed(service.pools.transfers, backup_blocks(service.store), "application/x-tar", headers)


@get("/schema/openapi.json", opt=NO_COLLECTIONS)
async def schema(request: ApiRequest) -> dict[str, Any]:
    """Get the OpenAPI document that describes these routes."""
    return openapi.document(request.app, _VERSION)


ROUTES = (health, pause, resume, access, metrics_text, backup, schema)
