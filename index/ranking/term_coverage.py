"""How much of a query's words each part has, in its text, its names or its item's metadata."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from index.keywords import bm25_scores, fts, metadata_words, words
from index.keywords.bm25_scores import Scores, Term
from index.records.snapshot import View
from index.vectors import Ints

# The least collection size used for rarity. With fewer parts, every word would look common.
_FEWEST_PARTS = 50
_MOST_DESCRIBED = 32  # Words of a query that are looked for in metadata.
# The correction of a word shorter than this gets less weight, because a short word is often one typo from an unrelated word.
_SURELY_SLIPPED, _DOUBTFUL_SHARE = 7, 0.75


class Weighted(NamedTuple):
    term: Term  # Its scores are BM25's, with the weight in place of the idf.
    share: float  # The share of the query that a part covers by having this term.


class Wording:
    """Scores parts by the query's words. Each word is weighted by its rarity in all the collections searched.

    The weights add up to 1. So a part with the rare words scores highly, and if no part has them, keywords count for little.
    """

    def __init__(self, views: Sequence[View], text: str) -> None:
        phrases = words.ranking_phrases(text)
        sizes = {view: fts.totals(view.db, view.collection.key).parts if phrases else 0 for view in views}
        found = {view: _terms(view, phrases, sizes[view]) for view in views}
        holders = np.array([sum(len(own[p].keys) for own in found.values() if p in own) for p in phrases])
        size = max(sum(len(view.parts) for view in views), _FEWEST_PARTS)
        rarities = np.log1p((size - holders + 0.5) / (holders + 0.5))
        weights = dict(zip(phrases, (rarities / rarities.sum()).tolist(), strict=True))
        known = {
            p for own in found.values() for p, term in own.items() if len(term.keys) and not term.is_corrected
        }
        # The share of the query's words that no part has.
        self.unknown = 1 - len(known) / len(phrases) if phrases and any(sizes.values()) else 0.0
        self._weighted = {
            view: [_weighted(term, weights[phrase]) for phrase, term in own.items()]
            for view, own in found.items()
        }

    def terms(self, view: View) -> list[Term]:
        return [term for term, _ in self._weighted[view]]

    def at(self, view: View, rows: Ints) -> tuple[Scores, Scores]:
        """Each part's score, and the share of the query that it has, from 0 to 1."""
        scores, shares = np.zeros((2, len(rows)))
        for term, share in self._weighted[view]:
            own = bm25_scores.at(term, view.parts.keys[rows])
            scores, shares = scores + own, shares + share * (own > 0)
        return scores, shares


def _weighted(term: Term, weight: float) -> Weighted:
    if term.is_corrected and len(term.phrase.strip('"')) < _SURELY_SLIPPED:
        weight *= _DOUBTFUL_SHARE
    return Weighted(term._replace(scores=weight * term.scores), weight)


def _terms(view: View, phrases: Sequence[str], size: int) -> dict[str, Term]:
    """Returns the terms by phrase, scaled so that a part of average length that has a term once scores 1."""
    terms = {
        term.phrase: term._replace(scores=term.scores / bm25_scores.idf(size, len(term.keys)))
        for term in view.scorer.terms(view.db, view.collection, phrases, corrects=True)
    }
    some = phrases[:_MOST_DESCRIBED]
    for phrase, items in zip(
        some, metadata_words.containing(view.db, view.collection.key, some), strict=True
    ):
        if len(items):
            described = np.sort(view.parts.keys[view.parts.rows_of_items(items)], kind="stable")
            own = terms.get(phrase)
            # A word that occurs in metadata is not a typo, so its correction is dropped.
            terms[phrase] = _joined(phrase, None if own is None or own.is_corrected else own, described)
    return terms


def _joined(phrase: str, term: Term | None, described: Ints) -> Term:
    if term is None:
        return Term(phrase, frozenset(), described, np.ones(len(described)))
    keys = np.union1d(term.keys, described)
    scores = bm25_scores.at(term, keys)
    places = keys.searchsorted(described)
    scores[places] = np.maximum(scores[places], 1)
    return term._replace(keys=keys, scores=scores)
