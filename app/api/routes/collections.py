"""Collections as a whole."""

from typing import Any

import msgspec
from litestar import delete, get, post, put
from litestar.response import Stream

from app.api import presenters
from app.api.access import FILTERS, NARROWS, Caller, Keyring, may_write
from app.api.dependencies import Injected
from app.api.request import OptionalBody
from app.api.schemas import CollectionInfo, CollectionList, CollectionSettings, DeleteReply, JobStarted
from app.api.streams import streamed
from app.ingest.progress import Progress
from app.maintenance.exporter import export_lines
from app.models.inference.model import space_of
from app.service import Service
from app.sync.watchers import Watchers
from index.queue import shadow_collection
from index.records import catalog

_NDJSON = "application/x-ndjson"


def _described(service: Service, progress: Progress, which: str | Caller) -> list[CollectionInfo]:
    """Describes one collection if `which` is a name, or all the collections that `which` may use if it is a caller."""
    store = service.store
    with store.database.read() as db:
        collections = [catalog.get(db, which)] if isinstance(which, str) else which.reached(db)
        outlook = progress.at(db)
        return [
            presenters.collection(store, outlook, store.view_in(db, collection, service.reach))
            for collection in collections
        ]


async def _changes(service: Service, settings: CollectionSettings) -> dict[str, Any]:
    info = (await service.model.ready()).embedder.info
    changes = {name: value for name, value in msgspec.structs.asdict(settings).items() if value is not None}
    if settings.language is not None:
        changes["language"] = settings.language or None
    info.check_image_budget(settings.image_tokens)
    if settings.dimensions is not None:
        for size in settings.dimensions:
            info.check_dimensions(size)
        changes["dimensions"] = tuple(sorted(set(settings.dimensions)))
    return changes


@get("/collections", opt=NARROWS | FILTERS)
async def list_collections(
    service: Injected[Service], progress: Injected[Progress], caller: Injected[Caller]
) -> CollectionList:
    """List the collections."""
    return CollectionList(await service.pools.reads.run(_described, service, progress, caller))


@get("/collections/{name:str}", opt=FILTERS)
async def describe_collection(
    collection: Injected[str], service: Injected[Service], progress: Injected[Progress]
) -> CollectionInfo:
    """Describe a collection and its indexes."""
    return (await service.pools.reads.run(_described, service, progress, collection))[0]


@put("/collections/{name:str}", guards=[may_write])
async def configure_collection(
    collection: Injected[str],
    data: OptionalBody[CollectionSettings],
    service: Injected[Service],
    progress: Injected[Progress],
) -> CollectionInfo:
    """Create a collection, or change the settings that are given."""
    changes = await _changes(service, data)
    space = space_of((await service.model.ready()).embedder.info)
    await service.pools.writes.run(service.store.configure, collection, space, changes)
    return (await service.pools.reads.run(_described, service, progress, collection))[0]


async def drop(service: Service, name: str, caller: Caller, watchers: Watchers, keyring: Keyring) -> int:
    """Deletes the collection, and returns the number of items that it had."""

    def write() -> int:
        count = watchers.drop(name, caller.key)
        keyring.reload()  # Dropping the collection has removed its name from scoped keys.
        return count

    return await service.pools.writes.run(write)


@delete("/collections/{name:str}", status_code=200, guards=[may_write])
async def delete_collection(
    collection: Injected[str],
    caller: Injected[Caller],
    watchers: Injected[Watchers],
    keyring: Injected[Keyring],
    service: Injected[Service],
) -> DeleteReply:
    """Delete a collection with its uploaded files and jobs. Its folders are no longer watched, and other scoped keys lose access to its name."""
    return DeleteReply(await drop(service, collection, caller, watchers, keyring))


@post("/collections/{name:str}/reindex", status_code=202, guards=[may_write])
async def reindex(
    collection: Injected[str],
    data: OptionalBody[CollectionSettings],
    service: Injected[Service],
) -> JobStarted:
    """Start a job that embeds a collection's content again, with the server's present model and any new settings."""
    changes, info = await _changes(service, data), (await service.model.ready()).embedder.info

    def start() -> str:
        with service.store.change() as change:
            return shadow_collection.start(
                change, collection, space_of(info), changes, text_only=info.text_only
            ).id

    return JobStarted(await service.pools.writes.run(start))


@get("/collections/{name:str}/export", media_type=_NDJSON, opt=FILTERS)
async def export(collection: Injected[str], service: Injected[Service]) -> Stream:
    """Export a collection with its vectors and media. To import the export, send it to /add as application/x-ndjson."""
    headers = {"content-disposition": f'attachment; filename="{collection}.ndjson"'}
    return await streamed(service.pools.transfers, export_lines(service, collection), _NDJSON, headers)


ROUTES = (list_collections, describe_collection, configure_collection, delete_collection, reindex, export)
