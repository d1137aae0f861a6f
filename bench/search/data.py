"""A synthetic set, grown from real vectors, and its true neighbours."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from index.vectors import Floats, Ints, unit

BUCKETS = 1000  # Item n is in bucket n % BUCKETS, and a filter takes the buckets below a bound.
_BLOCK = 20_000


@dataclass(frozen=True)
class Dataset:
    vectors: Floats
    queries: Floats

    def truth(self, queries: Floats, below: int | None) -> Ints:
        scores = queries @ self.vectors.T
        scores[:, np.arange(len(self.vectors)) % BUCKETS >= (below or BUCKETS)] = -2
        return np.stack([np.argpartition(-row, 10)[:10] for row in scores])


def grown(data: Path, count: int) -> Dataset:
    """Each is 0.6a + 0.4n + 0.35(b - c), for random rows a, b and c, and n among a's 50 nearest."""
    real, queries = (
        unit(np.load(data / "vectors" / f"{n}.npy").astype(np.float32)) for n in ("documents", "queries")
    )
    near = np.concatenate([np.argsort(-(rows @ real.T))[:, 1:51] for rows in np.array_split(real, 12)])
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
