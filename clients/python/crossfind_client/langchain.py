"""A collection as a LangChain VectorStore."""

import uuid
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Self

from crossfind_client import Client, Hit, Hits, NewItem, NotFound

try:
    import numpy as np
    from langchain_core.documents import Document
    from langchain_core.embeddings import Embeddings
    from langchain_core.vectorstores import VectorStore
    from langchain_core.vectorstores.utils import maximal_marginal_relevance
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'{error.name} is missing. In a clone of crossfind, run: pip install "./clients/python[langchain]"'
    ) from error

_AT_ONCE = 256


def _document(hit: Hit) -> Document:
    """An item's first passage has the item's id. Later passages need ids of their own, as LangChain merges equal ids."""
    place = {"item_id": hit.span and hit.id, "span": hit.span, "heading": hit.heading}
    metadata = {name: value for name, value in place.items() if value} | hit.metadata
    return Document(
        hit.context or hit.text or "", id=f"{hit.id}@{hit.part}" if hit.part else hit.id, metadata=metadata
    )


class CrossfindVectorStore(VectorStore):
    """A vector store whose server splits and embeds the texts.

    Searches return passages, and pass extra keyword arguments on to the server.
    """

    def __init__(
        self,
        collection: str,
        url: str | None = None,
        key: str | None = None,
        *,
        embedding: Embeddings | None = None,
    ) -> None:
        if embedding is not None:
            warnings.warn("crossfind embeds on the server, so `embedding` is not used.", stacklevel=2)
        self.collection, self.client = collection, Client(url, key)

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings | None = None,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> Self:
        store = cls(**{"collection": "langchain", **kwargs}, embedding=embedding)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        batch_size: int = _AT_ONCE,
        **kwargs: Any,
    ) -> list[str]:
        texts = list(texts)
        ids = [each or str(uuid.uuid4()) for each in ids or [""] * len(texts)]
        rows = zip(ids, texts, metadatas or [{}] * len(texts), strict=True)
        items = list({each: NewItem(id=each, text=text, metadata=own) for each, text, own in rows}.values())
        for start in range(0, len(items), batch_size):
            self.client.add(self.collection, items[start : start + batch_size])
        return ids

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        """Deletes by `ids` or by a `filter`. With neither, it raises an error rather than deleting everything."""
        with suppress(NotFound):
            self.client.delete(self.collection, ids=ids, **kwargs)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        with suppress(NotFound):
            items = self.client.get(self.collection, list(ids))
            return [Document(item.text or "", id=item.id, metadata=item.metadata) for item in items]
        return []

    def _hits(self, query: str | None, k: int, **options: Any) -> Hits:
        request: Any = {"limit": k, "modality": "text", **options}
        with suppress(NotFound):  # The collection is made by the first add.
            return self.client.search(self.collection, query, **request)
        return Hits([])

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return list(map(_document, self._hits(query, k, **kwargs)))

    def similarity_search_with_score(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        hits = self._hits(query, k, **kwargs)
        return [(_document(hit), hit.score if hit.relevance is None else hit.relevance) for hit in hits]

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, **kwargs: Any
    ) -> list[Document]:
        return list(map(_document, self._hits(None, k, **{"mode": "vector", **kwargs}, vector=embedding)))

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        found = self._hits(query, fetch_k, **kwargs, include_vectors=True)
        hits = [hit for hit in found if hit.vector]
        chosen = maximal_marginal_relevance(
            np.array(found.vector), [hit.vector or [] for hit in hits], lambda_mult, k
        )
        return [_document(hits[number]) for number in chosen]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return float
