"""A collection's vectors rounded to bytes, in memory, so that a search reads only its very best candidates from the database."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.ranking.part_table import PartTable
from index.vectors import Floats, Ints

_BYTES_BESIDE_CODE = 12  # Its key and its step.
_BLOCK = 1 << 17  # Values converted to floats at a time. More would not fit in the CPU's cache.
_MOST_PICKED = 0.7  # For a larger share of the codes, comparing all is quicker than picking those out.
# Rounding errors are spread evenly over one step, so a cosine's error has a standard deviation of a step over the root of 12.
# The margin is five times that.
_MARGIN_IN_STEPS = 5 / math.sqrt(12)
_LIKELY_GAIN = 2.5  # In standard deviations of what the shortlist gains from its other dimensions.


class _Columns(NamedTuple):
    keys: Ints  # Ascending.
    steps: Floats  # What a difference of one in a vector's code stands for.
    # The first dimensions are kept apart from the others, so that a scan of those alone reads less memory.
    heads: NDArray[np.int8]
    tails: NDArray[np.int8]

    def first(self, count: int) -> "_Columns":
        return _Columns(self.keys[:count], self.steps[:count], self.heads[:count], self.tails[:count])

    def put(self, start: int, new: "_Columns") -> None:
        rows = slice(start, start + len(new.keys))
        self.keys[rows], self.steps[rows], self.heads[rows], self.tails[rows] = new


def memory_needed(vectors: int, width: int) -> int:
    return vectors * (width + _BYTES_BESIDE_CODE)


class Codes:
    """One thread may extend the codes while others search them. Like a graph, they may hold deleted vectors and lack new ones."""

    def __init__(self, width: int, head: int) -> None:
        self.width, self._head = width, head
        self.last_key = 0
        # A model's vectors have much in common. With the mean of the first ones subtracted, less is lost in rounding.
        self._centre = np.zeros(width, np.float32)
        self._held = self._room = self._allocated(0)  # `_held` is the filled start of `_room`.

    def __len__(self) -> int:
        return len(self._held.keys)

    def _allocated(self, count: int) -> _Columns:
        heads, tails = (np.empty((count, size), np.int8) for size in (self._head, self.width - self._head))
        return _Columns(np.empty(count, np.int64), np.empty(count, np.float32), heads, tails)

    def extend(self, keys: Ints, vectors: Floats, expected: int) -> None:
        """Adds vectors, whose `keys` must ascend from `last_key`. `expected` is the number of the collection's vectors."""
        start, end = len(self), len(self) + len(keys)
        if not start:
            self._centre = vectors.mean(axis=0)
        if end > len(self._room.keys):
            self._room = self._allocated(2 * max(end, expected))  # Unwritten pages take no memory.
            self._room.put(0, self._held)
        centred = vectors - self._centre
        steps = np.maximum(np.abs(centred).max(axis=1) / 127, np.float32(1e-6))
        centred /= steps[:, None]
        np.rint(centred, out=centred)
        codes = centred.astype(np.int8)
        self._room.put(start, _Columns(keys, steps, codes[:, : self._head], codes[:, self._head :]))
        self._held = self._room.first(end)
        self.last_key = int(keys[-1])

    def decoded(self, keys: Ints) -> Floats | None:
        """Returns the vectors with these keys as their codes give them, or None if any has no code."""
        held = self._held
        slots = held.keys.searchsorted(keys)
        if not len(held.keys) or (held.keys.take(slots, mode="clip") != keys).any():
            return None
        vectors: Floats = np.concatenate([held.heads[slots], held.tails[slots]], axis=1).astype(np.float32)
        vectors *= held.steps[slots, None]
        vectors += self._centre
        return vectors

    def contenders(
        self, parts: PartTable, rows: Ints, query: Floats, count: int, shortlist: int | None
    ) -> Ints:
        """Returns those of the rows that may be among the `count` nearest to the query, in the same order.

        With `shortlist`, it tries to compare only that many at full width.
        """
        held, keys = self._held, parts.vectors[rows]
        slots = rows - parts.first_embedded  # This is right as far as the first deleted vector.
        is_kept = held.keys.take(slots, mode="clip") != keys
        if len(moved := is_kept.nonzero()[0]):
            slots[moved] = held.keys.searchsorted(keys[moved])
            # A vector that has no code cannot be ruled out.
            is_kept = held.keys.take(slots, mode="clip") != keys
        coded = (~is_kept).nonzero()[0]
        if len(coded) <= count:
            return rows
        slots = slots[coded]
        steps = held.steps.take(slots, mode="clip")
        heads = _products(held.heads, slots, query[: self._head]) * steps

        def tails(some: Ints | slice) -> Floats:
            gains: Floats = _products(held.tails, slots[some], query[self._head :]) * steps[some]
            return gains

        every = slice(None)
        best, cosines = _by_heads(heads, tails, count, shortlist) or (every, heads + tails(every))
        coded, margins = coded[best], _MARGIN_IN_STEPS * steps[best]
        # These cosines lack the centre's share, which is the same for all.
        is_kept[coded] = cosines + margins >= np.partition(cosines - margins, -count)[-count]
        return rows.compress(is_kept)


def _by_heads(
    heads: Floats, tails: Callable[[Ints], Floats], count: int, shortlist: int | None
) -> tuple[Ints, Floats] | None:
    """Returns the positions of the vectors that are nearest in their first dimensions, and their cosines at full width.

    None if a vector beyond that shortlist could well be among the `count` nearest, as when many are about equally near.
    """
    if not shortlist or shortlist >= len(heads):
        return None
    best = heads.argpartition(-shortlist)[-shortlist:]  # The first is the farthest.
    cosines = heads[best] + (gains := tails(best))
    reach = heads[best[0]] + gains.mean() + _LIKELY_GAIN * gains.std()
    return (best, cosines) if np.count_nonzero(cosines > reach) >= count else None


def _products(codes: NDArray[np.int8], slots: Ints, query: Floats) -> Floats:
    takes_all = len(slots) > _MOST_PICKED * len(codes)
    products = np.empty(len(codes if takes_all else slots), np.float32)
    for start in range(0, len(products), size := _BLOCK // max(1, len(query))):
        some = slice(start, start + size)
        block = codes[some] if takes_all else codes.take(slots[some], axis=0, mode="clip")
        np.matmul(block.astype(np.float32), query, out=products[some])
    return products.take(slots) if takes_all else products
