"""A synthetic set, grown from real vectors, and its true neighbours."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from index.vectors import Floats, Ints, unit

BUCKETS = 1000  # Item n is in bucket n % BUCKETS.
RANKS = 1_000_000  # Each item has a rank of its own, and a filter takes the ranks below a bound.
_BLOCK = 20_000


def rank(number: int | Ints) -> int | Ints:
    return number * 618_033 % RANKS  # The golden ratio spreads any number of items evenly.


def bounds(share: float | None, count: int) -> list[int | None]:
    """A different bound for each of `count` queries, each of which about that share of the items is below."""
    return [share and round(share * RANKS) - count // 2 + n for n in range(count)]


@dataclass(frozen=True)
class Dataset:
    vectors: Floats
    queries: Floats

    @cached_property
    def _scores(self) -> Floats:
        return self.queries @ self.vectors.T

    @cached_property
    def _ranks(self) -> Ints:
        return rank(np.arange(len(self.vectors)))

    def truth(self, query: int, below: int | None) -> set[int]:
        rows = np.flatnonzero(self._ranks < (below or RANKS))
        return set(rows[np.argpartition(-self._scores[query, rows], 9)[:10]].tolist())


def _neighbours(rows: Floats, real: Floats) -> Ints:
    distances = -(rows @ real.T)
    nearest = np.argpartition(distances, 51)[:, :51]
    return np.take_along_axis(nearest, np.argsort(np.take_along_axis(distances, nearest, 1))[:, 1:], 1)


def grown(data: Path, count: int) -> Dataset:
    """Each is 0.6a + 0.4n + 0.35(b - c), for random rows a, b and c, and n among a's 50 nearest."""
    real, queries = (
        unit(np.load(data / "vectors" / f"{n}.npy").astype(np.float32)) for n in ("documents", "queries")
    )
    near = np.concatenate([_neighbours(rows, real) for rows in np.array_split(real, 12)])
    random, vectors = np.random.default_rng(0), np.empty((count, real.shape[1]), np.float32)
    for start in range(0, count, _BLOCK):
        a, b, c = random.integers(len(real), size=(3, min(_BLOCK, count - start)))
        n = near[a, random.integers(50, size=len(a))]
        vectors[start : start + len(a)] = unit(0.6 * real[a] + 0.4 * real[n] + 0.35 * (real[b] - real[c]))
    return Dataset(vectors, queries)


def passages(data: Path, count: int) -> tuple[list[str], list[str]]:
    """Three random sentences of Cranfield each, and its queries. On one subject, so most words are common."""
    documents, queries = (
        [json.loads(line)["text"] for line in (data / "cranfield" / name).read_bytes().splitlines()]
        for name in ("corpus.jsonl", "queries.jsonl")
    )
    sentences = [sentence for text in documents for sentence in text.split(" . ")]
    drawn = np.random.default_rng(0).integers(len(sentences), size=(count, 3))
    return [". ".join(sentences[n] for n in row) for row in drawn], queries
