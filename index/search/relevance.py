"""How likely a hit is to be what was asked for, from 0 to 1. docs/search.md says how the weights were set."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from index.keywords.scoring import Scores
from index.keywords.words import UNSPACED_RUN
from index.search.query import Candidate
from index.vectors import Mask

DEFAULT_FLOOR = 0.5
WHOLE = 0.999  # A share of the words above this is all of them.

# All are in cosine, with the floor at 0.
_BROAD, _SHARE = 0.018, 0.08
_ALL_WORDS, _EXACT, _LACKING = 0.005, 0.08, -0.02  # The least or the most that such a part has.
_SOFTNESS = 0.022
_BROAD_WORDS, _SPECIFIC_WORDS, _MOST_WORDS = 2, 6, 20


class Evidence(NamedTuple):
    meaning: Scores
    standing_out: Scores
    shares: Scores  # Of the query's words.
    is_exact: Mask
    is_picture: bool


def of(evidence: Evidence, query: str, is_calibrated: bool, needs_exact: bool) -> Scores:
    margins = evidence.meaning + _SHARE * evidence.shares**2
    if is_calibrated:
        # A short query may have any number of answers. A long one has few, which stand out from the rest.
        length = min(max(_length(query), _BROAD_WORDS), _MOST_WORDS)
        specificity = min(1, (length - _BROAD_WORDS) / (_SPECIFIC_WORDS - _BROAD_WORDS))
        margins = (1 - specificity) * (margins + _BROAD) + specificity * _specific(evidence, length)
    margins = np.where(evidence.shares > WHOLE, np.maximum(margins, _ALL_WORDS), margins)
    inexact = np.minimum(margins, _LACKING) if needs_exact else margins
    margins = np.where(evidence.is_exact, np.maximum(margins, _EXACT), inexact)
    return np.asarray((1 + np.tanh(margins / _SOFTNESS / 2)) / 2)


def _specific(evidence: Evidence, length: float) -> Scores:
    """A logistic regression's weights."""
    offset = 0.018 * evidence.is_picture - 0.029 * math.log(length / _SPECIFIC_WORDS) - 0.003
    return 0.55 * evidence.meaning + 0.12 * evidence.shares**2 + 0.0215 * evidence.standing_out + offset


def _length(query: str) -> float:
    """In words, of which two unspaced characters make about one."""
    return len(UNSPACED_RUN.sub(" ", query).split()) + sum(map(len, UNSPACED_RUN.findall(query))) / 2


def make_falling(ranked: Sequence[Candidate]) -> None:
    """A hit is at least as relevant as any that it beats, so that a floor only ever cuts the end of the list."""
    best = 0.0
    for candidate in reversed(ranked):
        best = candidate.relevance = max(best, candidate.relevance or 0)
