"""Times stores side by side."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import mean, median

from bench.search.data import Dataset, bounds
from bench.search.stores import Chroma, Crossfind, Store
from bench.server import Client
from bench.table import milliseconds

_TURN = 50  # Queries.
_CLIENTS, _THROUGHPUT_SECONDS = 8, 3
_SETTLE_SECONDS = 0.3  # Thread pools spin for a while after their work, which would slow the next turn.

Result = tuple[float, float]  # Median seconds, and recall@10.


def race(
    stores: Sequence[Store],
    dataset: Dataset,
    share: float | None,
    count: int,
    before_each: Callable[[], object] = lambda: None,
) -> list[Result]:
    """The stores take turns, so that a noisy machine slows them alike. No two queries have the same filter."""
    *belows, unused = bounds(share, count + 1)
    truth, taken = [dataset.truth(n, below) for n, below in enumerate(belows)], [[] for _ in stores]
    for store in stores:
        store.search(dataset.vectors[0], unused)
    for start in range(0, count, _TURN):
        for store, results in zip(stores, taken, strict=True):
            time.sleep(_SETTLE_SECONDS)
            for n in range(start, start + _TURN):
                before_each()
                began = time.perf_counter()
                found = store.search(dataset.queries[n], belows[n])
                results.append((time.perf_counter() - began, len(truth[n].intersection(found)) / 10))
    return [(median(s for s, _ in results), mean(r for _, r in results)) for results in taken]


def throughput(server: Crossfind | Chroma, dataset: Dataset, share: float | None) -> float:
    """Searches a second, from eight clients that each wait for their replies."""
    requests = list(map(server.request, dataset.queries, bounds(share, len(dataset.queries))))
    began = time.perf_counter()

    def ask(first: int) -> int:
        done = 0
        with closing(Client(server.port)) as client:
            while time.perf_counter() - began < _THROUGHPUT_SECONDS:
                client.call(*requests[(first + done * _CLIENTS) % len(requests)])
                done += 1
        return done

    with ThreadPoolExecutor(_CLIENTS) as pool:
        return sum(pool.map(ask, range(_CLIENTS))) / (time.perf_counter() - began)


def cell(result: Result) -> str:
    return f"{milliseconds(result[0])} ms ({result[1]:.3f})"
