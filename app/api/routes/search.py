"""Searching."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from litestar import get, post
from litestar.params import FromQuery, JSONBody

from app.api import inputs, json_body, presenters, queries
from app.api.access import FILTERS, NARROWS, Caller
from app.api.dependencies import Injected
from app.api.links import Links
from app.api.request import ApiRequest, OptionalBody
from app.api.search_schemas import (
    BatchReply,
    BatchRequest,
    Like,
    SampleReply,
    SampleRequest,
    SearchReply,
    SearchRequest,
    WideSearchRequest,
)
from app.ingest.example import example
from app.models.inference.content import Content
from app.models.inference.model import space_of
from app.search import items
from app.search.run_search import Liked, find
from app.service import Service
from app.settings import ServerSettings
from index.errors import located

_DEFAULT_SAMPLE = 100
_WORDS = ("query", "like", "mode", "modality", "time_zone", "group_by")


async def _search(
    request: ApiRequest,
    names: Sequence[str] | None,
    data: SearchRequest,
    service: Service,
    settings: ServerSettings,
    links: Links,
) -> SearchReply:
    work = _run(request, names, data, service, settings, links)
    # Watching for a hang-up costs more than a search by vector could save.
    return await (work if data.query is None and data.file is None else request.unless_hung_up(work))


async def _run(
    request: ApiRequest,
    names: Sequence[str] | None,
    data: SearchRequest,
    service: Service,
    settings: ServerSettings,
    links: Links,
) -> SearchReply:
    content: Content | None = None
    if isinstance(data.query, str):
        content = (data.query,)
    elif data.query is not None:
        with located("query"):
            content = await service.pools.transfers.run(
                inputs.object_content, data.query, settings.local_files
            )
    parsed = await request.run_on_body(partial(queries.parse, data, content, settings.limits))
    query, content = parsed.query, parsed.content
    if data.file is not None:
        with located("file"):
            file = await service.pools.transfers.run(inputs.blob, data.file, settings.local_files)
        read = await example(service, file, data.filename or "")
        space = space_of((await service.model.ready()).embedder.info)
        found = await find(
            service,
            names,
            replace(query, vector=read.vector, is_of_picture=read.is_picture),
            None,
            None,
            space,
        )
        return msgspec.structs.replace(queries.reply(links, data, parsed, found), sampled=read.is_sampled)
    found = await find(service, names, query, content, _liked(data.like))
    return queries.reply(links, data, parsed, found)


def _liked(like: str | int | Like | None) -> Liked | None:
    if isinstance(like, Like):
        return Liked(str(like.id), like.part, like.collection)
    return None if like is None else Liked(str(like))


@post("/collections/{name:str}/search", status_code=200, opt=FILTERS)
async def search(
    request: ApiRequest,
    collection: Injected[str],
    data: JSONBody[SearchRequest],
    service: Injected[Service],
    settings: Injected[ServerSettings],
    links: Injected[Links],
) -> SearchReply:
    """Search one collection."""
    return await _search(request, [collection], data, service, settings, links)


@post("/collections/{name:str}/search/batch", status_code=200, opt=FILTERS)
async def search_batch(
    request: ApiRequest,
    collection: Injected[str],
    data: JSONBody[BatchRequest],
    service: Injected[Service],
    settings: Injected[ServerSettings],
    links: Injected[Links],
) -> BatchReply:
    """Run several searches of one collection, and embed their queries together. If one search fails, the request fails."""

    async def run_one(number: int, search: SearchRequest) -> SearchReply:
        with located(f"searches[{number}]"):
            return await _run(request, [collection], search, service, settings, links)

    async def run_all() -> BatchReply:
        # The model's scheduler packs the queries that wait for it at the same time.
        tasks = [asyncio.create_task(run_one(*each)) for each in enumerate(data.searches)]
        try:
            return BatchReply([await task for task in tasks])
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    return await request.unless_hung_up(run_all())


@get("/collections/{name:str}/search", opt=FILTERS)
async def search_by_url(
    request: ApiRequest,
    collection: Injected[str],
    service: Injected[Service],
    settings: Injected[ServerSettings],
    links: Injected[Links],
    q: FromQuery[str | None] = None,
    limit: FromQuery[int | None] = None,
) -> SearchReply:
    """Search one collection with a GET request. Other fields of the POST search can be given as query parameters too."""
    fields: dict[str, Any] = {"query": q, "limit": limit}
    for name, value in request.query_params.items():
        if name not in ("q", "limit"):
            fields[name] = value if name in _WORDS else _json_or_text(value)
    if len(kinds := request.query_params.getall("ignore", [])) > 1:
        fields["ignore"] = kinds
    return await _search(
        request, [collection], json_body.convert(fields, SearchRequest), service, settings, links
    )


def _json_or_text(value: str) -> Any:
    with suppress(ValueError, RecursionError):  # Invalid JSON stays a string, which validation then refuses.
        return msgspec.json.decode(value)
    return value


@post("/search", status_code=200, opt=NARROWS | FILTERS)
async def search_widely(
    request: ApiRequest,
    data: JSONBody[WideSearchRequest],
    caller: Injected[Caller],
    service: Injected[Service],
    settings: Injected[ServerSettings],
    links: Injected[Links],
) -> SearchReply:
    """Search several collections at once: those in `collections`, or else all of them."""
    return await _search(
        request, await caller.searched(service, data.collections), data, service, settings, links
    )


@post("/collections/{name:str}/sample", status_code=200, opt=FILTERS)
async def sample(
    collection: Injected[str],
    data: OptionalBody[SampleRequest],
    service: Injected[Service],
    links: Injected[Links],
) -> SampleReply:
    """Get a random sample of a collection's parts, with their vectors."""

    def draw() -> SampleReply:
        limit = queries.result_limit(data.limit, _DEFAULT_SAMPLE, service.limits)
        condition = queries.parse_filter(data.filter, service.limits)
        hits = items.sample(service, collection, limit, condition, queries.modality_list(data.modality))
        return SampleReply([presenters.hit(links, hit, with_vector=True) for hit in hits])

    return await service.pools.transfers.run(draw)


ROUTES = (search, search_batch, search_by_url, search_widely, sample)
