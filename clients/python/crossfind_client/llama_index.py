"""A LlamaIndex retriever."""

import asyncio
from collections.abc import Sequence
from typing import Any, Unpack

from crossfind_client import Client, Hit, SearchOptions

try:
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import (
        NodeRelationship,
        NodeWithScore,
        QueryBundle,
        RelatedNodeInfo,
        TextNode,
    )
    from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'{error.name} is missing. In a clone of crossfind, run: pip install "./clients/python[llama-index]"'
    ) from error

_STRONG = 0.5  # The relevance under which a hit is weak.
_OPERATORS = {
    **{"==": "$eq", "!=": "$ne", ">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"},
    **{"in": "$in", "nin": "$nin", "any": "$in", "contains": "$contains", "text_match": "$contains"},
}
# `_file` has hashes and paths, which a model has no use for. Its name and date are repeated beside it.
_NOT_FOR_MODELS = ("_file", "collection", "span")


def _condition(given: MetadataFilter | MetadataFilters) -> dict[str, Any]:
    if isinstance(given, MetadataFilters):
        members = [condition for each in given.filters if (condition := _condition(each))]
        logic = given.condition.value if given.condition else "and"
        return {} if not members else {"$not": {"$or": members}} if logic == "not" else {f"${logic}": members}
    operator, values = given.operator.value, given.value if isinstance(given.value, list) else [given.value]
    if operator == "is_empty":
        return {given.key: {"$in": [None, ""]}}
    if operator == "all":
        return {"$and": [{given.key: value} for value in values]}
    if operator not in _OPERATORS:
        raise ValueError(f"crossfind's filters have no operator like {operator}.")
    return {given.key: {_OPERATORS[operator]: values if operator in ("in", "nin", "any") else given.value}}


def _node(hit: Hit) -> NodeWithScore:
    about = found if isinstance(found := hit.metadata.get("_file"), dict) else {}
    cited = {"collection": hit.collection, "title": hit.title, "span": hit.span}
    cited |= {"file_name": about.get("name"), "date": about.get("date"), "heading": " > ".join(hit.heading)}
    cited |= {"page": (hit.span or {}).get("page")}
    node = TextNode(
        id_=f"{hit.collection}/{hit.id}/{hit.part}",
        text=hit.context or hit.text or "",
        metadata={name: value for name, value in cited.items() if value} | hit.metadata,
        excluded_llm_metadata_keys=list(_NOT_FOR_MODELS),
        excluded_embed_metadata_keys=list(_NOT_FOR_MODELS),
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=hit.id)},
    )
    return NodeWithScore(node=node, score=hit.score if hit.relevance is None else hit.relevance)


class CrossfindRetriever(BaseRetriever):
    """Finds passages in one collection, in several, or in all if `collections` is None. `options` are passed to each search."""

    def __init__(
        self,
        collections: str | Sequence[str] | None = None,
        url: str | None = None,
        key: str | None = None,
        *,
        similarity_top_k: int = 4,
        filters: MetadataFilters | None = None,
        **options: Unpack[SearchOptions],
    ) -> None:
        super().__init__()
        self._collections, self._client = collections, Client(url, key)
        self._options: SearchOptions = {"limit": similarity_top_k, "modality": "text", **options}
        if filters and (condition := _condition(filters)):
            own = options.get("filter")
            self._options["filter"] = {"$and": [own, condition]} if own else condition
        if options.get("mode", "auto") == "auto":
            self._options.setdefault("min_relevance", _STRONG)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(
            map(_node, self._client.search(self._collections, query_bundle.query_str, **self._options))
        )

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)
