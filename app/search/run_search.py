"""Searches collections by a query, by a vector, or by similarity to a stored item."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakValueDictionary

import numpy as np

from app.models.inference.content import Content
from app.models.inference.model import space_of
from app.models.inference.pipeline import Recipe, embed
from app.search.calibration import calibration_of
from app.search.reranking import reranked
from app.search.understanding import Understanding
from app.service import Service
from index.errors import Conflict, InvalidInput, NotFound, shown
from index.ranking import surroundings
from index.ranking.index_search import search
from index.ranking.query import Page, Query
from index.records import catalog
from index.records.inputs import PICTURE_TOKENS
from index.records.snapshot import View
from index.records.types import Collection, Space
from index.storage.database import Connection
from index.vectors import Floats, unit

_TURNS = WeakValueDictionary[object, asyncio.Semaphore]()


@dataclass(frozen=True)
class Liked:
    id: str
    part: int | None = None
    collection: str | None = None  # Must be one of the collections searched.


@dataclass(frozen=True)
class Found:
    page: Page
    vector: Floats | None  # The query vector that was used.
    embed_ms: float
    search_ms: float


async def find(
    service: Service,
    names: Sequence[str] | None,
    query: Query,
    content: Content | None,
    like: Liked | None,
    space: Space | None = None,
) -> Found:
    """Searches the collections in `names`, or all of them if it is None. The vector comes from `query`, `content` or `like`.

    `space` is the embedding space of the query's vector, if the server computed that vector.
    """
    started = time.perf_counter()
    embeds = content is not None and query.vector is None and query.mode != "keyword"
    scheduler = await service.model.ready() if embeds else None
    space = space_of(scheduler.embedder.info) if scheduler else space
    understanding, avoided = None, None
    if scheduler or (query.mode == "auto" and query.text):
        collections, understanding = await service.pools.reads.run(_look, service, names, space, query)
    if scheduler and content and understanding:
        info = scheduler.embedder.info
        # Use the same token budget as for stored pictures, so that a picture matches its stored copy exactly.
        budgets = [collection.settings.image_tokens or PICTURE_TOKENS for collection in collections]
        budget = info.nearest_image_budget(max(budgets, default=PICTURE_TOKENS))
        inputs = {
            "query": (understanding.to_embed,)
            if query.is_of_words and understanding.to_embed != query.text
            else content
        }
        inputs |= {"query.exclude": (understanding.avoided,)} if understanding.avoided else {}
        recipe = Recipe(info.prompt("query"), budget, is_query=True)
        (vector, *others), _ = await embed(scheduler, service.pools, service.limits, inputs, recipe)
        query, avoided = replace(query, vector=vector), next(iter(others), None)
    run = partial(_search, service, names, query, space, like, understanding, avoided)
    embedded = time.perf_counter()
    if query.rerank:
        # Load the reranker before a snapshot is held.
        await service.pools.reranking.run(service.reranker.scores, query.text, [])
        page, vector = await service.pools.reranking.run(run)
    else:
        async with _turns(service, names, query):
            page, vector = await service.pools.reads.run(run)
    return Found(page, vector, 1000 * (embedded - started), 1000 * (time.perf_counter() - embedded))


def _turns(service: Service, names: Sequence[str] | None, query: Query) -> asyncio.Semaphore:
    """Returns the semaphore for searches of the same collections.

    They may all be waiting for one graph to load, so the semaphore leaves one thread free for other requests.
    """
    alike = service.store, tuple(names or ()), query.mode == "keyword"
    return _TURNS.setdefault(alike, asyncio.Semaphore(service.pools.reads.workers - 1))


def _collections(
    db: Connection, names: Sequence[str] | None, space: Space | None, query: Query
) -> list[Collection]:
    collections = (
        catalog.every(db) if names is None else [catalog.get(db, name) for name in dict.fromkeys(names)]
    )
    filled = [collection for collection in collections if collection.item_count]
    for collection in collections if query.mode != "keyword" else ():
        if space:
            catalog.check_space(collection, space)
        elif collection.item_count and collection.space != filled[0].space:
            raise Conflict(
                f"{filled[0].name!r} and {collection.name!r} were built with different models. "
                "Search them separately, or reindex one of them.",
                code="model_mismatch",
            )
        sizes = (space or collection.space).dimensions
        if query.dimensions not in (None, *sizes):
            listed = ", ".join(map(str, reversed(sizes)))
            raise InvalidInput(
                f"{collection.name!r} has the sizes {listed}, not {query.dimensions}.", "dimensions"
            )
        if query.vector is not None and len(query.vector) not in (sizes[-1], query.dimensions):
            raise InvalidInput(
                f"The vector has {len(query.vector)} values, but {collection.name!r} has {sizes[-1]}. "
                "A shorter one needs `dimensions` set to its length.",
                "vector",
            )
    return filled


def _look(
    service: Service, names: Sequence[str] | None, space: Space | None, query: Query
) -> tuple[list[Collection], Understanding]:
    """Validates the request before the query is embedded. Returns the collections that have items, and the query's phrases."""
    with service.store.database.read() as db:
        collections = _collections(db, names, space, query)
    return collections, Understanding(
        query, next(filter(None, (each.settings.language for each in collections)), None)
    )


def _search(
    service: Service,
    names: Sequence[str] | None,
    query: Query,
    space: Space | None,
    like: Liked | None,
    understanding: Understanding | None,
    avoided: Floats | None,
) -> tuple[Page, Floats | None]:
    store = service.store
    with store.database.read() as db:
        views = [store.view_in(db, each, service.reach) for each in _collections(db, names, space, query)]
        service.facts.refresh(db)
        query = replace(query if like is None else _like(views, query, like), facts=service.facts)
        query, understood = (
            understanding.apply(query, views, service.facts, avoided) if understanding else (query, [])
        )
        if query.mode == "auto" and views:
            query = replace(query, calibration=calibration_of(views[0].collection.space))
        rerank = partial(reranked, service.reranker, query) if query.rerank else None
        page = search(views, store.graphs, query, rerank)
        page.understood = understood
        surroundings.highlight(page.hits, query)
        surroundings.surround(page.hits, query)
        return page, query.vector


def _like(views: Sequence[View], query: Query, like: Liked) -> Query:
    item_id, views = like.id, [view for view in views if like.collection in (None, view.collection.name)]
    holders = [(view, keys[item_id]) for view in views if (keys := view.keys([item_id]))]
    if not holders:
        raise NotFound(f"There is no item {shown(item_id)} in the collections searched.", "like")
    if like.part is None:
        parts = [[part for part in view.parts_of(key) if not part.is_repeat] for view, key in holders]
    elif not all(parts := [view.parts_of(key, like.part, like.part) for view, key in holders]):
        raise NotFound(f"The item {shown(item_id)} has no part {like.part}.", "like.part")
    vectors = [[part.vector for part in own if part.vector is not None] for own in parts]
    if not all(vectors):
        raise Conflict(
            f"The item {shown(item_id)} has no vector yet. Wait until its status is ready.", "like"
        )
    if len({own[0].tobytes() for own in vectors}) > 1:
        owners = " and ".join(repr(view.collection.name) for view, _ in holders)
        raise InvalidInput(f"{owners} each have an item {shown(item_id)}. Search one of them.", "like")
    is_of_picture = [part.modality for part in parts[0]] == ["image"]
    return replace(
        query, vector=unit(np.mean(vectors[0], axis=0)), liked=holders[0][1], is_of_picture=is_of_picture
    )
