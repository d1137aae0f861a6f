"""Times stores side by side."""

import time
from collections.abc import Sequence
from statistics import mean, median

from bench.search.data import Dataset
from bench.search.stores import Store
from bench.table import milliseconds

_TURN = 50  # Queries.
_SETTLE_SECONDS = 0.3  # Thread pools spin for a while after their work, which would slow the next turn.

Result = tuple[float, float]  # Median seconds, and recall@10.


def race(stores: Sequence[Store], dataset: Dataset, below: int | None, count: int) -> list[Result]:
    """The stores take turns, so that a noisy machine slows them alike."""
    queries = dataset.queries[:count]
    truth, taken = dataset.truth(queries, below), [[] for _ in stores]
    for store in stores:
        store.search(dataset.vectors[0], below)
    for start in range(0, count, _TURN):
        for store, results in zip(stores, taken, strict=True):
            time.sleep(_SETTLE_SECONDS)
            for n in range(start, start + _TURN):
                began = time.perf_counter()
                found = store.search(queries[n], below)
                results.append((time.perf_counter() - began, len(set(found) & set(truth[n].tolist())) / 10))
    return [(median(s for s, _ in results), mean(r for _, r in results)) for results in taken]


def cell(result: Result) -> str:
    return f"{milliseconds(result[0])} ms ({result[1]:.3f})"
