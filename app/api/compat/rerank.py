"""Cohere's and Jina's rerank API."""

import secrets
from typing import Annotated, Any

from litestar import post
from litestar.params import JSONBody
from msgspec import UNSET, Meta, Struct, UnsetType

from app.api.access import NO_COLLECTIONS
from app.api.dependencies import Injected
from app.api.request import ApiRequest
from app.api.schemas import Count, Usage
from app.service import Service
from app.settings import ServerSettings
from index.errors import InvalidInput, TooLarge, shown
from index.ranking.relevance import probability

_MOST_CHARACTERS = 2_000_000
# Documents per batch. Between batches, other requests are served and a disconnected client's work is cancelled.
_AT_ONCE = 8


class RerankRequest(Struct):
    query: str
    documents: list[str | dict[str, Any]]
    model: str | None = None
    top_n: Count | None = None
    return_documents: bool | None = None
    rank_fields: Annotated[list[str], Meta(max_length=100)] | None = None
    relevant_spans: Any = None


class Reranked(Struct):
    index: int
    relevance_score: float
    document: dict[str, Any] | UnsetType = UNSET


class RerankReply(Struct):
    id: str
    model: str
    results: list[Reranked]
    meta: dict[str, Any]
    usage: Usage


def _text(document: str | dict[str, Any], fields: list[str], param: str) -> str:
    if isinstance(document, str):
        return document
    if missing := [field for field in fields if not isinstance(document.get(field), str)]:
        raise InvalidInput(
            f"Only text is reranked, and this document has no text in {shown(missing[0])}.", param
        )
    return "\n".join(document[field] for field in fields)


@post(["/v1/rerank", "/v2/rerank", "/rerank"], status_code=200, opt=NO_COLLECTIONS)
async def rerank(
    request: ApiRequest,
    data: JSONBody[RerankRequest],
    service: Injected[Service],
    settings: Injected[ServerSettings],
) -> RerankReply:
    """Order documents by how well they answer a query. A long document gets the score of its best passage."""
    if not data.query.strip():
        raise InvalidInput("The query is empty.", "query")
    if data.relevant_spans:
        raise InvalidInput("relevant_spans is not supported. Leave it out.", "relevant_spans")
    if len(data.documents) > service.limits.inputs:
        raise InvalidInput(
            f"There are {len(data.documents)} documents, {service.limits.over('inputs')}.", "documents"
        )
    fields = list(dict.fromkeys(data.rank_fields or ["text"]))
    texts = [_text(document, fields, f"documents[{n}]") for n, document in enumerate(data.documents)]
    if (size := sum(map(len, texts))) > _MOST_CHARACTERS:
        raise TooLarge(
            f"The documents may have {_MOST_CHARACTERS:,} characters in all, not {size:,}.", "documents"
        )

    async def scored() -> list[tuple[float, int]]:
        return [
            score
            for start in range(0, len(texts), _AT_ONCE)
            for score in await service.pools.reranking.run(
                service.reranker.scores, data.query, texts[start : start + _AT_ONCE]
            )
        ]

    scores, results = await request.unless_hung_up(scored()), []
    is_v2 = request.url.path.startswith("/v2")  # Only Cohere has that route, and it returns no documents.
    with_documents = not is_v2 if data.return_documents is None else data.return_documents
    for index in sorted(range(len(texts)), key=lambda index: -scores[index][0])[: data.top_n]:
        document = own if isinstance(own := data.documents[index], dict) else {"text": own}
        results.append(
            Reranked(index, float(probability(scores[index][0])), document if with_documents else UNSET)
        )
    meta, tokens = {"api_version": {"version": "2" if is_v2 else "1"}}, sum(tokens for _, tokens in scores)
    model = data.model or settings.rerank_model
    return RerankReply(secrets.token_hex(16), model, results, meta, Usage(tokens, tokens))


ROUTES = (rerank,)
