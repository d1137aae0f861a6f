"""Finds, among a search's candidates, the pictures that may duplicate a hit."""

from collections.abc import Sequence

import numpy as np

from index.contract import MODALITIES
from index.ranking.near_duplicates import BURST_SECONDS, LEAST_COSINE
from index.ranking.query import Candidate
from index.records.snapshot import View, read_vectors
from index.records.types import FILE_KINDS
from index.storage.database import LISTED, listed
from index.vectors import Ints, Mask

_IMAGE = MODALITIES.index("image")
# When each photo was taken, in seconds. A date without a time of day says too little.
_MOMENTS = f"""SELECT item, first_day * 86400 + second FROM facts
    WHERE item IN {LISTED} AND date_source = 'metadata' AND second > 0 AND kind = {FILE_KINDS.index("photo")}"""


class PicturePool:
    """Most photos were taken far apart, so their times are compared first. A vector is read only once it is needed."""

    def __init__(self, width: int) -> None:
        self._candidates: list[Candidate] = []
        self._positions: dict[tuple[View, int], int] = {}
        self._moments = np.zeros(0)  # NaN where it is not known.
        self._keys: Ints = np.zeros(0, np.int64)
        self._vectors = np.zeros((0, width), np.float32)
        self._is_read: Mask = np.zeros(0, bool)

    def add(self, candidates: Sequence[Candidate]) -> None:
        """Adds those of the candidates that are embedded pictures."""
        for view in dict.fromkeys(candidate.view for candidate in candidates):
            new = [
                each for each in candidates if each.view is view and (view, each.row) not in self._positions
            ]
            rows, parts = np.array([each.row for each in new], np.int64), view.parts
            wanted = np.flatnonzero((parts.modalities[rows] == _IMAGE) & (rows >= parts.first_embedded))
            if not len(rows := rows[wanted]):
                continue
            self._positions |= {
                (view, row): at for at, row in enumerate(rows.tolist(), len(self._candidates))
            }
            self._candidates += [new[at] for at in wanted.tolist()]
            items = parts.items[rows].tolist()
            moments = dict(view.db.execute(_MOMENTS, (listed(parts.items[rows]),)))
            self._moments = np.append(self._moments, [moments.get(item, np.nan) for item in items])
            self._keys = np.append(self._keys, parts.vectors[rows])
            self._is_read = np.append(self._is_read, np.zeros(len(rows), bool))
            grown = np.empty((len(self._keys), self._vectors.shape[1]), np.float32)
            grown[: len(self._vectors)] = self._vectors
            self._vectors = grown

    def near(self, picture: Candidate) -> list[Candidate]:
        """Returns the other pictures that lie near enough to be duplicates of this one, nearest first."""
        if (own := self._positions.get((picture.view, picture.row))) is None:
            return []
        (possible,) = (~(np.abs(self._moments - self._moments[own]) > BURST_SECONDS)).nonzero()
        if len(possible) == 1:
            return []
        if len(unread := possible[~self._is_read[possible]]):
            self._vectors[unread] = read_vectors(picture.view.db, self._keys[unread])
            self._is_read[unread] = True
        vectors = self._vectors if len(possible) == len(self._vectors) else self._vectors[possible]
        cosines = np.einsum("ij,j->i", vectors, self._vectors[own])
        (near,) = (cosines >= LEAST_COSINE).nonzero()
        nearest_first = possible[near[(-cosines[near]).argsort(kind="stable")]].tolist()
        return [self._candidates[at] for at in nearest_first if at != own]
