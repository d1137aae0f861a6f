"""How likely a hit is to be what was asked for, from 0 to 1. docs/search.md says how the weights were set."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from index.keywords.bm25_scores import Scores
from index.keywords.words import UNSPACED_RUN
from index.ranking.query import Candidate
from index.records.types import Modality
from index.vectors import Mask

DEFAULT_FLOOR = 0.5
WHOLE = 0.999  # A share of the words above this is all of them.

# All are in cosine, with the floor at 0.
_BROAD, _SHARE = 0.018, 0.08
_ALL_WORDS, _EXACT, _LACKING = 0.005, 0.08, -0.02  # The least or the most that such a part has.
_SOFTNESS = 0.022
_BROAD_WORDS, _SPECIFIC_WORDS, _MOST_WORDS = 2, 6, 20


class Evidence(NamedTuple):
    """Of some parts of one modality."""

    meaning: Scores
    shares: Scores  # Of the query's words.
    is_exact: Mask
    modality: Modality
    unknown: float  # The share of the query's words that no part has.

    @property
    def is_picture(self) -> bool:
        return self.modality in ("image", "video")


def margins(evidence: Evidence, query: str, is_calibrated: bool) -> Scores:
    """How far above the floor each part lies, taken as the answer."""
    if not is_calibrated:
        return _fit(evidence)
    # A short query may have any number of answers. A long one has few, which lie nearer and have more of its words.
    length = min(max(_length(query), _BROAD_WORDS), _MOST_WORDS)
    specificity = min(1, (length - _BROAD_WORDS) / (_SPECIFIC_WORDS - _BROAD_WORDS))
    return (1 - specificity) * (_fit(evidence) + _BROAD) + specificity * _specific(evidence, length)


def of(evidence: Evidence, own: Scores, best: float, needs_exact: bool) -> Scores:
    """`own` are its margins. Once the `best` part of all has shown that there is an answer, others need only fit."""
    margin = np.maximum(own, np.minimum(_fit(evidence), best))
    margin = np.where(evidence.shares > WHOLE, np.maximum(margin, _ALL_WORDS), margin)
    inexact = np.minimum(margin, _LACKING) if needs_exact else margin
    margin = np.where(evidence.is_exact, np.maximum(margin, _EXACT), inexact)
    return np.asarray((1 + np.tanh(margin / _SOFTNESS / 2)) / 2)


def _fit(evidence: Evidence) -> Scores:
    return evidence.meaning + _SHARE * evidence.shares**2


def _specific(evidence: Evidence, length: float) -> Scores:
    """A logistic regression's weights."""
    # A picture has no words to share, and nor has a text with a query in another language.
    foreignness = max(0, evidence.unknown - 0.4) / 0.6 * (evidence.modality == "text")
    wordless = 0.02 * evidence.is_picture + 0.043 * foreignness
    offset = wordless - 0.044 * math.log(length / _SPECIFIC_WORDS) - 0.005
    return 0.94 * evidence.meaning + 0.095 * evidence.shares**2 + offset


def _length(query: str) -> float:
    """In words, of which two unspaced characters make about one."""
    return len(UNSPACED_RUN.sub(" ", query).split()) + sum(map(len, UNSPACED_RUN.findall(query))) / 2


def make_falling(ranked: Sequence[Candidate]) -> None:
    """A hit is at least as relevant as any that it beats, so that a floor only ever cuts the end of the list."""
    best = 0.0
    for candidate in reversed(ranked):
        best = candidate.relevance = max(best, candidate.relevance or 0)
