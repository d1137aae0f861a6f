"""Searching a store."""

from typing import Any

from litestar import post
from litestar.params import JSONBody

from app.api import queries
from app.api.compat.vector_stores.schemas import (
    RankingOptions,
    StoreHit,
    StoreHits,
    StoreSearch,
    TextContent,
    unsupported,
)
from app.api.compat.vector_stores.stores import STORE
from app.api.dependencies import Injected
from app.api.request import ApiRequest
from app.api.schemas import SearchRequest
from app.search.run_search import find
from app.service import Service
from index.errors import InvalidInput, located, shown
from index.filters.metadata import check_nesting
from index.ranking.query import Hit
from index.storage.database import Connection
from index.vector_stores import stores

_COMPARISONS = ("eq", "ne", "gt", "gte", "lt", "lte", "in", "nin")
_DEFAULT_RESULTS = 10


def _filter(node: Any) -> dict[str, Any]:
    kind = node.get("type") if isinstance(node, dict) else None
    if kind in ("and", "or"):
        if node.keys() != {"type", "filters"} or not isinstance(node["filters"], list) or not node["filters"]:
            raise InvalidInput(f'"{kind}" takes `filters`, a list that is not empty, and nothing else.')
        return {f"${kind}": list(map(_filter, node["filters"]))}
    if kind not in _COMPARISONS:
        raise InvalidInput(
            f"The type {shown(kind)} is not supported. Use and, or, {', '.join(_COMPARISONS)}."
        )
    if (
        node.keys() != {"type", "key", "value"}
        or not isinstance(node["key"], str)
        or node["key"].startswith("$")
    ):
        raise InvalidInput(f'"{kind}" takes an attribute\'s `key` and a `value`, and nothing else.')
    return {node["key"]: {f"${kind}": node["value"]}}


def _shown(db: Connection, hit: Hit) -> StoreHit:
    item, file_id = hit.item, hit.item.id.partition("#")[0]
    if (
        attributes := stores.file_attributes(db, hit.collection, file_id)
    ) is None:  # The item was not added through this API.
        file_id = item.id
        attributes = {
            name: value for name, value in item.metadata.items() if isinstance(value, str | int | float)
        }
    filename = str(item.about.get("archive") or item.about.get("name") or item.title or item.id)
    content = [TextContent(hit.part.text)] if hit.part.text else []
    return StoreHit(file_id, filename, hit.candidate.relevance or 0, attributes, content)


@post(STORE + "/search", status_code=200)
async def search_store(
    request: ApiRequest, collection: Injected[str], data: JSONBody[StoreSearch], service: Injected[Service]
) -> StoreHits:
    """Search a store in auto mode. A score is the hit's relevance. Of several queries, each hit has its best."""
    if data.rewrite_query:
        raise unsupported("rewrite_query", "crossfind has no language model to rewrite with.")
    with located("filters"):
        check_nesting(data.filters, service.limits.nesting)
        condition = None if data.filters is None else _filter(data.filters)
    texts, options = (
        [data.query] if isinstance(data.query, str) else data.query,
        data.ranking_options or RankingOptions(),
    )
    limit = min(data.max_num_results or _DEFAULT_RESULTS, service.limits.results)
    hits: list[Hit] = []
    for text in texts:
        search = SearchRequest(
            text,
            mode="auto",
            limit=limit,
            filter=condition,
            min_relevance=options.score_threshold or 0,
            rerank=options.ranker not in (None, "none", "auto"),
        )
        query, content = await service.pools.reads.run(queries.parse, search, (text,), service.limits)
        hits += (await request.unless_hung_up(find(service, [collection], query, content, None))).page.hits
    best: dict[tuple[str, int], Hit] = {}
    for hit in sorted(hits, key=lambda hit: -(hit.candidate.relevance or 0)):
        best.setdefault((hit.item.id, hit.number), hit)

    def present() -> StoreHits:
        with service.store.database.read() as db:
            return StoreHits(texts, [_shown(db, hit) for hit in list(best.values())[:limit]])

    return await service.pools.reads.run(present)


ROUTES = (search_store,)
