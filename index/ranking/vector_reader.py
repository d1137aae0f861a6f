"""Reads vectors for one search, which scores a candidate's vector twice and ranks it again in each deeper tier."""

import numpy as np

from index.hnsw.codes import Codes
from index.hnsw.nearest import similarities
from index.records.snapshot import View
from index.vectors import Floats, Ints, unit

_MOST_KEPT = 4096  # Vectors, which take 12 MB.


class VectorReader:
    def __init__(self, view: View, width: int, codes: Codes | None = None) -> None:
        """With `codes`, vectors come from memory. Their cosines are then off by about 0.0002."""
        self._view, self._width = view, width
        self._codes = codes if codes and codes.width == width else None
        self._kept: dict[int, Floats] = {}  # By row.

    def at(self, rows: Ints) -> Floats:
        """Returns the vectors of these rows, cut to the search's width."""
        if not len(rows):
            return np.zeros((0, self._width), np.float32)
        if self._codes and (decoded := self._codes.decoded(self._view.parts.vectors[rows])) is not None:
            return decoded
        wanted = rows.tolist()
        kept = self._kept if len(self._kept) + len(wanted) <= _MOST_KEPT else dict(self._kept)
        unread = [row for row in wanted if row not in kept]
        blocks = self._view.vector_blocks(np.array(unread, np.int64))
        cut = (block if block.shape[1] == self._width else unit(block, self._width) for block in blocks)
        kept.update(zip(unread, (vector for block in cut for vector in block), strict=True))
        return np.concatenate([kept[row] for row in wanted]).reshape(len(rows), -1)

    def nearest(self, rows: Ints, query: Floats, count: int) -> Ints:
        """Returns the `count` of these rows that are nearest to the query, nearest first."""
        if len(rows) > min(2 * count, _MOST_KEPT):  # Most of these will not be needed again.
            cosines = similarities(self._view, rows, query)
        else:
            cosines = np.vecdot(self.at(rows), query).clip(-1, 1)
        return rows[(-cosines).argsort(kind="stable")[:count]]
