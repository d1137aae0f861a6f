"""Finds each vector's near neighbours among many vectors, in time that grows as n log n.

The vectors are split in half again and again, by random planes, and only those that end up together are compared. A plane
seldom parts two near vectors, and several rounds with other planes make up for when it does. An HNSW search for each vector
would take many times as long, and a collection's graph may not be loaded.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from index.vectors import Ints

Halves = NDArray[np.float16]

_BLOCK = 512  # The most vectors that are all compared with each other.
_ROUNDS = 8
_NEIGHBOURS = 8  # The most that are kept for each vector.
_CONVERTED = 8192  # The most vectors that are held in float32 at a time.


def near_pairs(vectors: Halves, least: float) -> Ints:
    """Returns the sorted pairs of positions whose unit vectors have a cosine of `least` or more. Each pair is there both ways."""
    neighbours = np.full((len(vectors), _NEIGHBOURS), -1)
    cosines = np.full(neighbours.shape, -1, np.float32)
    random = np.random.default_rng(0)
    for _ in range(_ROUNDS if len(vectors) > _BLOCK else 1):
        for block in _blocks(vectors, np.arange(len(vectors)), random):
            own = vectors[block].astype(np.float32)
            products = own @ own.T
            np.fill_diagonal(products, -1)
            if not len(near := np.flatnonzero(products.max(axis=1, initial=-1) >= least)):
                continue
            rows, products = block[near], products[near]
            # An earlier round's neighbours are not counted again.
            known = np.minimum(block.searchsorted(neighbours[rows]), len(block) - 1)
            row, column = np.nonzero(block[known] == neighbours[rows])
            products[row, known[row, column]] = -1
            scores = np.hstack([cosines[rows], products])
            others = np.hstack([neighbours[rows], np.broadcast_to(block, products.shape)])
            best = np.argpartition(-scores, _NEIGHBOURS)[:, :_NEIGHBOURS]
            cosines[rows] = np.take_along_axis(scores, best, axis=1)
            neighbours[rows] = np.where(cosines[rows] >= least, np.take_along_axis(others, best, axis=1), -1)
    firsts, seconds = np.nonzero(neighbours >= 0)[0], neighbours[neighbours >= 0]
    codes = np.union1d(firsts * len(vectors) + seconds, seconds * len(vectors) + firsts)
    return np.column_stack(np.divmod(codes, max(1, len(vectors))))


def _blocks(vectors: Halves, positions: Ints, random: np.random.Generator) -> Iterator[Ints]:
    if len(positions) <= _BLOCK:
        yield np.sort(positions)
        return
    # The line between two of the vectors runs along a direction in which the vectors really vary.
    one, other = vectors[random.choice(positions, 2, replace=False)].astype(np.float32)
    pieces = np.array_split(positions, len(positions) // _CONVERTED + 1)
    along = np.concatenate(
        [np.einsum("ij,j->i", vectors[each].astype(np.float32), one - other) for each in pieces]
    )
    for half in np.array_split(positions[np.argpartition(along, len(along) // 2)], 2):
        yield from _blocks(vectors, half, random)
