"""A LlamaIndex retriever."""

import asyncio
from collections.abc import Sequence
from typing import Unpack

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
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'{error.name} is missing. In a clone of crossfind, run: pip install "./clients/python[llama-index]"'
    ) from error

_STRONG = 0.5  # The relevance under which a hit is weak.


def _node(hit: Hit) -> NodeWithScore:
    cited = {"collection": hit.collection, "title": hit.title, "span": hit.span}
    node = TextNode(
        id_=f"{hit.collection}/{hit.id}/{hit.part}",
        text=hit.context or hit.text or "",
        metadata={name: value for name, value in cited.items() if value} | hit.metadata,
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
        **options: Unpack[SearchOptions],
    ) -> None:
        super().__init__()
        self._collections, self._client = collections, Client(url, key)
        self._options: SearchOptions = {"limit": similarity_top_k, "modality": "text", **options}
        if options.get("mode", "auto") == "auto":
            self._options.setdefault("min_relevance", _STRONG)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(
            map(_node, self._client.search(self._collections, query_bundle.query_str, **self._options))
        )

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)
