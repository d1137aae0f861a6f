"""Samples a collection's parts, for drawing a map of the collection."""

from collections.abc import Sequence

import numpy as np

from app.service import Service
from index.filters.conditions import Filter
from index.ranking.index_search import scopes_of
from index.ranking.query import Candidate, Hit, Query
from index.ranking.selection import read_hits
from index.records.types import Modality


def sample(
    service: Service, name: str, limit: int, condition: Filter | None, modalities: Sequence[Modality] | None
) -> list[Hit]:
    """Returns a random sample of parts. The seed is fixed, so the sample stays the same until the collection changes."""
    with service.store.view(name) as view:
        scope = next(scopes_of(view, Query(filter=condition, modalities=modalities)), None)
        if scope is None:
            return []
        rows = scope.rows_with_vectors()
        drawn = np.random.default_rng(0).choice(rows, min(limit, len(rows)), replace=False)
        return read_hits([Candidate(view, row, 0) for row in np.sort(drawn).tolist()])
