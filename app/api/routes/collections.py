"""Collections as a whole."""

from typing import Any

import msgspec
from litestar import delete, get, post, put
from litestar.params import FromPath
from litestar.response import Stream

from app.api import bodies, presenting, schemas
from app.api.context import Call, context, may_write
from app.api.schemas import CollectionInfo, CollectionSettings
from app.api.streams import streamed
from app.inference.model import space_of
from app.threads import READS, WRITES
from app.upkeep.transfer import export_lines
from index import catalog
from index.catalog import check_name
from index.store import Store


def _described(store: Store, name: str | None) -> list[CollectionInfo]:
    with store.database.read() as db:
        collections = catalog.every(db) if name is None else [catalog.get(db, name)]
        return [presenting.collection(store, store.view_in(db, collection)) for collection in collections]


async def _changes(request: Call) -> dict[str, Any]:
    given = await bodies.read(request, CollectionSettings, optional=True)
    info = (await context(request).service.model.ready()).embedder.info
    changes = {name: value for name, value in msgspec.structs.asdict(given).items() if value is not None}
    info.check_image_budget(given.image_tokens)
    if given.dimensions is not None:
        for size in given.dimensions:
            info.check_dimensions(size)
        changes["dimensions"] = tuple(sorted(set(given.dimensions)))
    return changes


@get("/collections", opt={"reply": schemas.CollectionList})
async def list_collections(request: Call) -> schemas.CollectionList:
    """List the collections."""
    return schemas.CollectionList(await READS.run(_described, context(request).service.store, None))


@get("/collections/{name:str}", opt={"reply": CollectionInfo})
async def describe_collection(request: Call, name: FromPath[str]) -> CollectionInfo:
    """Describe a collection and its indexes."""
    return (await READS.run(_described, context(request).service.store, check_name(name)))[0]


@put("/collections/{name:str}", guards=[may_write], opt={"body": CollectionSettings, "reply": CollectionInfo})
async def configure_collection(request: Call, name: FromPath[str]) -> CollectionInfo:
    """Create a collection, or change the settings that are given."""
    service = context(request).service
    changes = await _changes(request)
    space = space_of((await service.model.ready()).embedder.info)
    await WRITES.run(service.store.configure, check_name(name), space, changes)
    return (await READS.run(_described, service.store, name))[0]


@delete("/collections/{name:str}", status_code=200, guards=[may_write], opt={"reply": schemas.DeleteReply})
async def delete_collection(request: Call, name: FromPath[str]) -> schemas.DeleteReply:
    """Remove a collection with its files, and cancel its jobs."""
    dropped = await WRITES.run(context(request).service.store.drop, check_name(name))
    context(request).jobs.interrupt(collection=name)
    return schemas.DeleteReply(dropped.item_count)


@post(
    "/collections/{name:str}/reindex",
    status_code=202,
    guards=[may_write],
    opt={"body": CollectionSettings, "reply": schemas.JobStarted},
)
async def reindex(request: Call, name: FromPath[str]) -> schemas.JobStarted:
    """Embed the stored content again, with the loaded model and new settings."""
    job = await context(request).jobs.submit_reindex(check_name(name), await _changes(request))
    return schemas.JobStarted(job.id)


@get("/collections/{name:str}/export", opt={"media_type": "application/x-ndjson"})
async def export(request: Call, name: FromPath[str]) -> Stream:
    """Export a collection with its vectors and media. `add` takes it back as application/x-ndjson."""
    lines = export_lines(context(request).service, check_name(name))
    return await streamed(
        lines, "application/x-ndjson", {"content-disposition": f'attachment; filename="{name}.ndjson"'}
    )


ROUTES = (list_collections, describe_collection, configure_collection, delete_collection, reindex, export)
