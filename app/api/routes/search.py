"""Searching."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from litestar import get, post
from litestar.params import FromQuery, JSONBody

from app.api import inputs, parsing, presenting, selecting
from app.api.dependencies import Injected
from app.api.links import Links
from app.api.request import ApiRequest, OptionalBody
from app.api.schemas import SampleReply, SampleRequest, SearchReply, SearchRequest, WideSearchRequest
from app.inference.content import Content
from app.limits import Limits
from app.retrieval import sampling
from app.retrieval.searching import find
from app.service import Service
from app.settings import ServerSettings
from app.threads import TRANSFERS
from index.catalog import check_name
from index.errors import InvalidInput, located
from index.keywords.words import check_query
from index.search import Query

_DEFAULT_LIMIT, _DEFAULT_SAMPLE = 10, 100
_LONGEST_KEYWORD_QUERY = 1 << 16
_WORDS = ("query", "like", "mode", "modality")


def _check_combination(data: SearchRequest, content: Content | None, words: str) -> None:
    mode = data.mode or "vector"
    sources = [name for name in ("query", "vector", "like") if getattr(data, name) is not None]
    has_media = any(not isinstance(segment, str) for segment in content or ())
    # A hybrid search may bring the vector of its own words.
    if len(sources) != 1 and not (mode == "hybrid" and sources == ["query", "vector"] and not has_media):
        raise InvalidInput("Give exactly one of query, vector and like.", sources[-1] if sources else "query")
    if content is not None and not has_media and not words.strip():
        raise InvalidInput("The query is empty.", "query")
    if mode == "keyword" and (has_media or sources != ["query"]):
        raise InvalidInput("A keyword search takes a query of text alone.", "mode")
    if mode == "keyword" and data.min_similarity is not None:
        raise InvalidInput(
            "A keyword search has no similarity to put a floor on. Use hybrid mode.", "min_similarity"
        )
    if mode != "vector" and len(words) > _LONGEST_KEYWORD_QUERY:
        raise InvalidInput(
            f"A keyword query may have {_LONGEST_KEYWORD_QUERY} characters, not {len(words)}.", "query"
        )


def _query(data: SearchRequest, content: Content | None, limits: Limits) -> Query:
    words = " ".join(segment for segment in content or () if isinstance(segment, str))
    _check_combination(data, content, words)
    if data.mode in ("keyword", "hybrid"):
        check_query(words)  # Before the model is troubled.
    return Query(
        vector=None if data.vector is None else inputs.unit_vector(data.vector),
        text=words,
        mode=data.mode or "vector",
        limit=selecting.limit(data.limit, _DEFAULT_LIMIT, limits),
        filter=selecting.condition(data.filter, limits),
        modalities=selecting.modalities(data.modality),
        dimensions=data.dimensions,
        exact=bool(data.exact),
        min_similarity=data.min_similarity,
        per_item=data.per_item,
        per_modality=data.per_modality,
        with_vectors=bool(data.include_vectors),
    )


async def _search(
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
            content = await TRANSFERS.run(inputs.object_content, data.query, settings.local_files)
    query = await request.run_on_body(partial(_query, data, content, settings.limits))
    work = find(service, names, query, content, None if data.like is None else str(data.like))
    found = await (work if content is None else request.unless_hung_up(work))
    timings = {"embed_ms": round(found.embed_ms, 2), "search_ms": round(found.search_ms, 2)}
    hits = [presenting.hit(links, hit, with_vector=bool(data.include_vectors)) for hit in found.hits]
    vector = found.vector.tolist() if data.include_vectors and found.vector is not None else msgspec.UNSET
    return SearchReply(hits, found.plan, timings, vector)


@post("/collections/{name:str}/search", status_code=200)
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


@get("/collections/{name:str}/search")
async def search_by_url(
    request: ApiRequest,
    collection: Injected[str],
    service: Injected[Service],
    settings: Injected[ServerSettings],
    links: Injected[Links],
    q: FromQuery[str | None] = None,
    limit: FromQuery[int | None] = None,
) -> SearchReply:
    """Search one collection. Other fields of a search may be parameters too."""
    fields: dict[str, Any] = {"query": q, "limit": limit}
    for name, value in request.query_params.items():
        if name not in ("q", "limit"):
            fields[name] = value if name in _WORDS else _json_or_text(value)
    return await _search(
        request, [collection], parsing.convert(fields, SearchRequest), service, settings, links
    )


def _json_or_text(value: str) -> Any:
    with suppress(ValueError, RecursionError):  # Then it stays a string, and is refused as one.
        return msgspec.json.decode(value)
    return value


@post("/search", status_code=200)
async def search_widely(
    request: ApiRequest,
    data: JSONBody[WideSearchRequest],
    service: Injected[Service],
    settings: Injected[ServerSettings],
    links: Injected[Links],
) -> SearchReply:
    """Search the collections named, or all."""
    names = data.collections and list(map(check_name, data.collections))
    return await _search(request, names, data, service, settings, links)


@post("/collections/{name:str}/sample", status_code=200)
async def sample(
    collection: Injected[str],
    data: OptionalBody[SampleRequest],
    service: Injected[Service],
    links: Injected[Links],
) -> SampleReply:
    """A random sample of a collection's parts, with their vectors."""

    def draw() -> SampleReply:
        limit = selecting.limit(data.limit, _DEFAULT_SAMPLE, service.limits)
        condition = selecting.condition(data.filter, service.limits)
        hits = sampling.sample(service, collection, limit, condition, selecting.modalities(data.modality))
        return SampleReply([presenting.hit(links, hit, with_vector=True) for hit in hits])

    return await TRANSFERS.run(draw)


ROUTES = (search, search_by_url, search_widely, sample)
