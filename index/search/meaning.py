"""Puts the cosines of all modalities on one scale, where 0 is about what a fair match has."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from index.hnsw.nearest import similarities
from index.keywords.scoring import Scores
from index.reading import View
from index.records import MODALITIES
from index.search.query import Query
from index.vectors import Floats, unit

_SAMPLE = 256  # Vectors of one modality, over all the collections searched.
_GOLDEN = 0.6180339887  # Its multiples are even, and in step with no period of the data.
_USUAL_SPREAD = 0.03  # Of unrelated cosines.
# A collection that is all about the query is no sign that the query has no answer.
_HIGHEST_MEAN, _LEAST_SPREAD, _MOST_SPREAD = -0.07, 0.025, 0.045
_USUAL_BEST, _USUAL_COUNT, _MOST_COUNTED, _BEST_PER_LOG = 3.5, 100, 300, 1.2  # In spreads above the mean.
_ENOUGH_TO_JUDGE, _BORROWED = 20, 5  # Vectors.


class Background(NamedTuple):
    """A query's scores over all of one modality, filter or no filter."""

    mean: float
    spread: float
    size: int


class Meaning:
    """With a calibration, the scale is the model's own. Without one, the collections' scores set it."""

    def __init__(self, views: Sequence[View], vector: Floats, query: Query) -> None:
        self.vector = unit(vector, query.dimensions)
        is_full_width = all(len(self.vector) == view.collection.space.width for view in views)
        self._calibration = query.calibration if query.is_of_words and is_full_width else None
        self._is_of_words = query.is_of_words
        samples = {code: self._sample(views, code) for code in range(len(MODALITIES))}
        self._backgrounds = {
            code: Background(float(scores.mean()), float(scores.std()), count)
            for code, (scores, count) in samples.items()
            if count
        }
        pooled = np.concatenate([scores for scores, _ in samples.values()])
        self._pooled = (
            Background(float(pooled.mean()), float(pooled.std()), len(pooled)) if len(pooled) else None
        )

    def direction(self, modality: int) -> Floats:
        """What that modality's vectors are multiplied by. It is not of unit length."""
        if not self._calibration:
            return self.vector
        return (
            self.vector - np.float32(self._calibration.levels[modality].centring) * self._calibration.typical
        )

    def scores(self, modality: int, vectors: Floats) -> Floats:
        products: Floats = np.einsum("ij,j->i", vectors, self.direction(modality))
        if self._calibration:
            return products - np.float32(self._calibration.levels[modality].fair)
        own, pooled = self._backgrounds[modality], self._pooled
        assert pooled
        # An example's likes are of its own kind, so only words have each modality judged by itself.
        trust = own.size / (own.size + _BORROWED) if self._is_of_words else 0
        mean = trust * own.mean + (1 - trust) * pooled.mean
        spread = max(1e-3, trust * own.spread + (1 - trust) * pooled.spread)
        fair = 1 + self._is_of_words - 5 * max(0, 1 - pooled.size / _ENOUGH_TO_JUDGE)
        return np.float32(_USUAL_SPREAD) * (
            (products - np.float32(mean)) / np.float32(spread) - np.float32(fair)
        )

    def standing_out(self, modality: int, scores: Scores) -> Scores:
        """How many spreads each lies beyond where the best would be by chance."""
        if not self._calibration:
            return np.zeros_like(scores)  # The scores say that already.
        own = self._backgrounds[modality]
        mean = min(own.mean - self._calibration.levels[modality].fair, _HIGHEST_MEAN)
        spread = min(max(own.spread, _LEAST_SPREAD), _MOST_SPREAD)
        count = min(max(own.size, _ENOUGH_TO_JUDGE), _MOST_COUNTED)
        chance = _USUAL_BEST + _BEST_PER_LOG * math.log(count / _USUAL_COUNT)
        return (scores - mean) / spread - chance

    def rarity(self, modality: int) -> float:
        """The log of how many times the commonest modality outnumbers it. The more, the nearer its best lies by chance."""
        if not self._is_of_words or modality not in self._backgrounds:
            return 0
        return math.log(
            max(each.size for each in self._backgrounds.values()) / self._backgrounds[modality].size
        )

    @property
    def is_calibrated(self) -> bool:
        return self._calibration is not None

    def _sample(self, views: Sequence[View], modality: int) -> tuple[Floats, int]:
        rows = [view.parts.embedded_rows[modality] for view in views]
        count = sum(map(len, rows))
        scores = [np.zeros(0, np.float32)]
        for view, own in zip(views, rows, strict=True):
            if (wanted := math.ceil(_SAMPLE * len(own) / max(count, 1))) < len(own):
                own = own[np.unique((np.arange(wanted) * _GOLDEN % 1 * len(own)).astype(np.int64))]
            scores.append(similarities(view, own, self.direction(modality)))
        return np.concatenate(scores), count
