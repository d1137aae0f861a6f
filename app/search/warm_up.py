"""Fills the caches that the searches of a large collection need, after a start and after many writes, so that no user waits for that."""

import asyncio
import logging
import time
from contextlib import suppress

import numpy as np

from app.search.query_reader import load_words
from app.search.run_search import find
from app.service import Service
from index.errors import CrossfindError, NotReady
from index.filters import facets
from index.ranking.query import Query
from index.records import catalog
from index.records.types import Collection
from index.vectors import unit

log = logging.getLogger(__name__)

# The facets that the page asks for with every search, as assets/web/facets.js lists them.
PAGE_FACETS = ("_file.kind", "_file.people", *facets.VIRTUAL_FIELDS)
_LARGE = 10_000  # Vectors. A smaller collection's caches fill in a few hundredths of a second.
_MOST_COLLECTIONS = 4
_FIRST_REQUESTS_SECONDS = 0.5  # Requests that waited for the model have the cores to themselves this long.
_LOOK_SECONDS = 2.0
_LONGEST_WAIT_SECONDS = 60  # While writes go on without a break.
_REST = 10  # The pause after warming, as a multiple of the time that it took.


async def keep_warm(service: Service) -> None:
    with suppress(NotReady):  # The model has failed to load, and the server is stopping.
        await service.model.ready(patience=None)
    await asyncio.sleep(_FIRST_REQUESTS_SECONDS)
    await service.pools.decoding.run(load_words)
    seen: list[Collection] = []
    warmed: list[Collection] = []
    warmed_at = -np.inf
    while True:
        started = time.monotonic()
        try:
            before, seen = seen, await service.pools.decoding.run(_largest, service)
            if seen != warmed and (seen == before or started > warmed_at + _LONGEST_WAIT_SECONDS):
                is_first, warmed, warmed_at = not warmed, seen, started
                await _warm(service, seen, is_first)
        except Exception as error:
            log.warning("Preparing for searches failed: %s", error)
        await asyncio.sleep(max(_LOOK_SECONDS, _REST * (time.monotonic() - started)))


def _largest(service: Service) -> list[Collection]:
    with service.store.database.read() as db:
        large = [each for each in catalog.every(db) if each.vector_count >= _LARGE]
    return sorted(large, key=lambda each: -each.vector_count)[:_MOST_COLLECTIONS]


async def _warm(service: Service, collections: list[Collection], is_first: bool) -> None:
    # The largest comes last, because the caches keep what was used last.
    for collection in reversed(collections):
        with suppress(CrossfindError):  # It has been deleted meanwhile.
            await service.pools.decoding.run(_preload, service, collection.name)
    if is_first:
        # One search loads the graph and all else that a search needs. The other collections' graphs may not fit beside it.
        vector = unit(np.ones(collections[0].space.width, np.float32))
        with suppress(CrossfindError):
            await find(service, [collections[0].name], Query(vector, "photos of a café", "auto"), None, None)


def _preload(service: Service, name: str) -> None:
    with service.store.view(name) as view:
        service.facts.refresh(view.db)
        view.scorer.preload(view)
        for field in PAGE_FACETS:
            facets.values_of(view, field, view.parts.items)
