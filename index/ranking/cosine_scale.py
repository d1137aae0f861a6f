"""Puts the cosines of all modalities on one scale, where 0 is about what a fair match has."""

import math
from collections.abc import Sequence

import numpy as np

from index.contract import MODALITIES
from index.hnsw.nearest import similarities
from index.ranking.query import Query
from index.records.snapshot import View
from index.vectors import Floats, unit

_SAMPLE = 256  # Vectors of one modality, over all the collections searched.
# The golden ratio. Its multiples spread a sample evenly, and align with no period in the data.
_GOLDEN = 0.6180339887
_USUAL_SPREAD = 0.03  # The usual standard deviation of unrelated parts' cosines.
_FEW = 50  # Added to part counts in `rarity`, because differences between smaller counts matter little.
_ENOUGH_TO_JUDGE, _BORROWED = 20, 5  # Vectors.


class Meaning:
    """Scores parts by meaning. The scale comes from the model's calibration, or else from a sample of the collections."""

    def __init__(self, views: Sequence[View], vector: Floats, query: Query) -> None:
        self.vector = unit(vector, query.dimensions)
        is_full_width = all(len(self.vector) == view.collection.space.width for view in views)
        self._calibration = query.calibration if query.is_of_words and is_full_width else None
        of_picture = query.calibration if query.is_of_picture and is_full_width else None
        self._fair_for_picture = of_picture.fair_for_picture if of_picture else None
        self.is_calibrated, self._is_of_words = self._calibration is not None, query.is_of_words
        codes = range(len(MODALITIES))
        # The number of vectors of each modality, ignoring any filter.
        self.counts = [sum(len(view.parts.embedded_rows[code]) for view in views) for code in codes]
        self._samples = (
            [] if self._calibration or of_picture else [self._sample(views, code) for code in codes]
        )

    def direction(self, modality: int) -> Floats:
        """Returns the vector whose dot product scores that modality's vectors. It is not of unit length."""
        if not self._calibration:
            return self.vector
        return (
            self.vector - np.float32(self._calibration.levels[modality].centring) * self._calibration.typical
        )

    def scores(self, modality: int, vectors: Floats) -> Floats:
        products: Floats = np.einsum("ij,j->i", vectors, self.direction(modality))
        if self._calibration:
            return products - np.float32(self._calibration.levels[modality].fair)
        if self._fair_for_picture is not None:
            return products - np.float32(self._fair_for_picture)
        own, pooled = self._samples[modality], np.concatenate(self._samples)
        # Parts similar to an example are of the example's own modality, so only a text query standardises each modality
        # separately.
        trust = len(own) / (len(own) + _BORROWED) if self._is_of_words else 0
        mean = trust * own.mean() + (1 - trust) * pooled.mean()
        spread = max(1e-3, trust * own.std() + (1 - trust) * pooled.std())
        # In standard deviations.
        fair = 1 + self._is_of_words - 5 * max(0, 1 - len(pooled) / _ENOUGH_TO_JUDGE)
        return np.asarray(_USUAL_SPREAD * ((products - mean) / spread - fair), np.float32)

    def rarity(self, modality: int) -> float:
        """Returns the log of the factor by which the commonest modality outnumbers this one.

        The more parts a modality has, the nearer its best part is by chance.
        """
        own = self.counts[modality]
        return math.log((max(self.counts) + _FEW) / (own + _FEW)) if own and self._is_of_words else 0

    def _sample(self, views: Sequence[View], modality: int) -> Floats:
        cosines = [np.zeros(0, np.float32)]
        for view in views:
            rows = view.parts.embedded_rows[modality]
            if (wanted := math.ceil(_SAMPLE * len(rows) / max(self.counts[modality], 1))) < len(rows):
                rows = rows[np.unique((np.arange(wanted) * _GOLDEN % 1 * len(rows)).astype(np.int64))]
            cosines.append(similarities(view, rows, self.vector))
        return np.concatenate(cosines)
