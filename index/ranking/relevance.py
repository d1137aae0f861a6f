"""How likely a hit is to be what was asked for, from 0 to 1. docs/search.md says how the weights were set."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from index.contract import Modality
from index.keywords import words
from index.keywords.bm25_scores import Scores
from index.keywords.words import UNSPACED_RUN
from index.ranking.query import Candidate
from index.vectors import Ints, Mask

WHOLE = 0.999  # A part with more than this share of the query's words has all of them.

# These are in units of cosine similarity, where a margin of 0 gives a relevance of `DEFAULT_FLOOR`.
_BROAD, _SHARE = 0.018, 0.08
# The least margin of a part with all the words, the least of an exact match, and the most of a part that lacks a required
# phrase.
_ALL_WORDS, _EXACT, _LACKING = 0.005, 0.08, -0.02
_SHORT_WITH_ALL, _SHORT_WITH_NONE, _PER_LENGTH, _USUAL_TOKENS = 0.1, 0.007, 0.012, 100
_LONG_SHARE, _FOREIGN, _LONG_BY_LENGTH = 0.085, 0.04, 0.7
_PER_FEWER, _FEWEST_PICTURES, _USUAL_PICTURES = 0.012, 5, 50
_SOFTNESS = 0.022
_BROAD_WORDS, _SPECIFIC_WORDS, _MOST_WORDS = 2, 6, 20


class Evidence(NamedTuple):
    """The signals from which relevance is estimated, for some parts of one modality."""

    meaning: Scores
    shares: Scores  # The share of the query's words that each part has.
    lengths: Ints  # In tokens, for the parts that have some of the query's words.
    is_exact: Mask
    modality: Modality
    shift: Scores  # What each part's margin gains or loses by fitting the query's hints or not.
    unknown: float  # The share of the query's words that no part has.
    pictures: int  # The number of pictures and video frames in the collections searched.

    @property
    def is_picture(self) -> bool:
        return self.modality in ("image", "video")


def margins(evidence: Evidence, query: str, is_calibrated: bool) -> Scores:
    """Returns how far each part is above the relevance floor, when judged alone as the answer to the query."""
    if not is_calibrated:
        return _fit(evidence)
    # A short query may have any number of answers. A long query has few, which have higher cosines and more of its words.
    length = min(max(length_in_words(query), _BROAD_WORDS), _MOST_WORDS)
    if length < _SPECIFIC_WORDS and len(words.terms(query)) <= _BROAD_WORDS:
        length = _BROAD_WORDS  # Its other words are stop words, as in "something to drink".
    specificity = min(1, (length - _BROAD_WORDS) / (_SPECIFIC_WORDS - _BROAD_WORDS))
    if evidence.modality == "text":
        short, long = _of_text(evidence)
    else:
        # Among few pictures, the nearest is less near by chance, so a lower cosine already tells a match.
        few = _PER_FEWER * math.log(max(1, _USUAL_PICTURES / max(evidence.pictures, _FEWEST_PICTURES)))
        short, long = _fit(evidence) + _BROAD + few * evidence.is_picture, _of_media(evidence, length)
    return (1 - specificity) * short + specificity * long


def of(evidence: Evidence, own: Scores, best: float, needs_exact: bool) -> Scores:
    """Returns each part's relevance from its margin in `own`. `best` is the highest margin of all the candidates.

    Once the best part shows that the query has an answer, the other parts are judged by the more lenient `_fit`.
    """
    margin = np.maximum(own, np.minimum(_fit(evidence), best))
    margin = np.where(evidence.shares > WHOLE, np.maximum(margin, _ALL_WORDS), margin)
    inexact = np.minimum(margin, _LACKING) if needs_exact else margin
    margin = np.where(evidence.is_exact, np.maximum(margin, _EXACT), inexact)
    return probability(margin / _SOFTNESS)


def probability(logits: Scores | float) -> Scores:
    """The logistic function, written with tanh so that a large logit cannot overflow."""
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def _fit(evidence: Evidence) -> Scores:
    return evidence.meaning + _SHARE * evidence.shares**2 + evidence.shift


def _of_text(evidence: Evidence) -> tuple[Scores, Scores]:
    """Returns the margins of passages, for a short query and for a long one."""
    own, shares = evidence.meaning + evidence.shift, evidence.shares
    # One word of a short query raises a short passage's cosine even if the passage is about another thing of that sort, as an
    # electricity bill is for "water bill". A long passage has a lower cosine, so that word does count for it.
    by_length = _PER_LENGTH * np.log(np.clip(evidence.lengths, 30, 500) / _USUAL_TOKENS)
    short = own + np.select([shares > WHOLE, shares > 0], [_SHORT_WITH_ALL, by_length], _SHORT_WITH_NONE)
    # A text in another language than the query cannot share the query's words.
    foreignness = max(0, evidence.unknown - 0.4) / 0.6
    return short, own + _LONG_SHARE * shares**2 + _FOREIGN * foreignness + _LONG_BY_LENGTH * np.maximum(
        by_length, 0
    )


def _of_media(evidence: Evidence, length: float) -> Scores:
    """Returns the margins of pictures and sounds for a long query. The longer a description, the nearer its match is."""
    offset = 0.02 * evidence.is_picture - 0.044 * math.log(length / _SPECIFIC_WORDS) - 0.005
    return 0.94 * evidence.meaning + 0.095 * evidence.shares**2 + offset + evidence.shift


def length_in_words(query: str) -> float:
    """Returns the query's length in words. In a script without spaces, two characters count as one word."""
    return len(UNSPACED_RUN.sub(" ", query).split()) + sum(map(len, UNSPACED_RUN.findall(query))) / 2


def make_falling(ranked: Sequence[Candidate]) -> None:
    """Raises each hit's relevance to the highest of those ranked below it, so that a floor only cuts off the end of the list."""
    best = 0.0
    for candidate in reversed(ranked):
        best = candidate.relevance = max(best, candidate.relevance or 0)
