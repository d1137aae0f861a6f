"""Searching."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from litestar import get, post
from litestar.params import FromPath

from app.api import bodies, inputs, parsing, presenting, selecting
from app.api.context import Call, context
from app.api.schemas import SampleReply, SampleRequest, SearchReply, SearchRequest, WideSearchRequest
from app.inference.content import Content
from app.retrieval import sampling
from app.retrieval.searching import find
from app.threads import TRANSFERS
from index.catalog import check_name
from index.errors import InvalidInput, located
from index.search import Query

_DEFAULT_LIMIT, _DEFAULT_SAMPLE = 10, 100
_LONGEST_KEYWORD_QUERY = 1 << 16
_WORDS = ("query", "like", "mode", "modality")


def _check_combination(given: SearchRequest, content: Content | None, words: str) -> None:
    mode = given.mode or "vector"
    sources = [name for name in ("query", "vector", "like") if getattr(given, name) is not None]
    has_media = any(not isinstance(piece, str) for piece in content or ())
    # A hybrid search may bring the vector of its own words.
    if len(sources) != 1 and not (mode == "hybrid" and sources == ["query", "vector"] and not has_media):
        raise InvalidInput("Give exactly one of query, vector and like.", sources[-1] if sources else "query")
    if content is not None and not has_media and not words.strip():
        raise InvalidInput("The query is empty.", "query")
    if mode == "keyword" and (has_media or sources != ["query"]):
        raise InvalidInput("A keyword search takes a query of text alone.", "mode")
    if mode == "keyword" and given.min_similarity is not None:
        raise InvalidInput(
            "A keyword search has no similarity to put a floor on. Use hybrid mode.", "min_similarity"
        )
    if mode != "vector" and len(words) > _LONGEST_KEYWORD_QUERY:
        raise InvalidInput(
            f"A keyword query may have {_LONGEST_KEYWORD_QUERY} characters, not {len(words)}.", "query"
        )


async def _search(request: Call, names: Sequence[str] | None, given: SearchRequest) -> SearchReply:
    shared = context(request)
    limits = shared.settings.limits
    content: Content | None = None
    if isinstance(given.query, str):
        content = (given.query,)
    elif given.query is not None:
        with located("query"):
            content = await TRANSFERS.run(inputs.object_content, given.query, shared.settings.local_files)
    words = " ".join(piece for piece in content or () if isinstance(piece, str))
    _check_combination(given, content, words)
    query = Query(
        vector=None if given.vector is None else inputs.unit_vector(given.vector),
        text=words,
        mode=given.mode or "vector",
        limit=selecting.limit(given.limit, _DEFAULT_LIMIT, limits),
        filter=selecting.condition(given.filter, limits),
        modalities=selecting.modalities(given.modality),
        dimensions=given.dimensions,
        exact=bool(given.exact),
        min_similarity=given.min_similarity,
        per_item=given.per_item,
        per_modality=given.per_modality,
    )
    work = find(shared.service, names, query, content, None if given.like is None else str(given.like))
    found = await (work if content is None else bodies.unless_hung_up(request, work))
    timings = {"embed_ms": round(found.embed_ms, 2), "search_ms": round(found.search_ms, 2)}
    hits = [presenting.hit(shared.links, hit, with_vector=bool(given.include_vectors)) for hit in found.hits]
    vector = found.vector.tolist() if given.include_vectors and found.vector is not None else msgspec.UNSET
    return SearchReply(hits, found.plan, timings, vector)


@post("/collections/{name:str}/search", status_code=200, opt={"body": SearchRequest, "reply": SearchReply})
async def search(request: Call, name: FromPath[str]) -> SearchReply:
    """Search one collection."""
    return await _search(request, [check_name(name)], await bodies.read(request, SearchRequest))


@get(
    "/collections/{name:str}/search",
    opt={"reply": SearchReply, "query": {"q": {"type": "string"}, "limit": {"type": "integer"}}},
)
async def search_by_url(request: Call, name: FromPath[str]) -> SearchReply:
    """Search one collection. Other fields of a search may be parameters too."""
    fields: dict[str, Any] = {
        "query" if key == "q" else key: value for key, value in request.query_params.items()
    }
    for key, value in fields.items():
        if key not in _WORDS:
            with suppress(ValueError, RecursionError):  # Then it stays a string, and is refused as one.
                fields[key] = msgspec.json.decode(value)
    return await _search(request, [check_name(name)], parsing.convert(fields, SearchRequest))


@post("/search", status_code=200, opt={"body": WideSearchRequest, "reply": SearchReply})
async def search_widely(request: Call) -> SearchReply:
    """Search the collections named, or all."""
    given = await bodies.read(request, WideSearchRequest)
    return await _search(request, given.collections and list(map(check_name, given.collections)), given)


@post("/collections/{name:str}/sample", status_code=200, opt={"body": SampleRequest, "reply": SampleReply})
async def sample(request: Call, name: FromPath[str]) -> SampleReply:
    """A random sample of a collection's parts, with their vectors."""
    shared, given = context(request), await bodies.read(request, SampleRequest, optional=True)
    limits = shared.settings.limits
    limit, condition = (
        selecting.limit(given.limit, _DEFAULT_SAMPLE, limits),
        selecting.condition(given.filter, limits),
    )

    def draw() -> SampleReply:
        hits = sampling.sample(
            shared.service, check_name(name), limit, condition, selecting.modalities(given.modality)
        )
        return SampleReply([presenting.hit(shared.links, hit, with_vector=True) for hit in hits])

    return await TRANSFERS.run(draw)


ROUTES = (search, search_by_url, search_widely, sample)
