"""How much of a query's words each part has, in its text, its names or its item's metadata."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from index.keywords import bm25_scores, fts, metadata_words, words
from index.keywords.bm25_scores import Scores, Term
from index.records.snapshot import View
from index.vectors import Ints, Mask, distinct

# The least collection size used for rarity. With fewer parts, every word would look common.
_FEWEST_PARTS = 50
_MOST_DESCRIBED = 32  # Words of a query that are looked for in metadata.
_STOP_WORDS_SHARE = 0.5  # A part never covers a query of stop words alone, since nearly any text has them.
# The correction of a word shorter than this gets less weight, because a short word is often one typo from an unrelated word.
_SURELY_SLIPPED, _DOUBTFUL_SHARE = 7, 0.75


class Fitted(NamedTuple):
    """Words of a query that a part also covers if its file fits them, as a photo's date fits "last summer"."""

    text: str
    masks: Mapping[View, Mask]
    mention: float  # How much of the words a part covers by having them, although its file does not fit.


class _Concept(NamedTuple):
    """One word of the query, or the words of one hint."""

    phrases: Sequence[str]
    fitted: Fitted | None = None


class Wording:
    """Scores parts by the query's words. Each word is weighted by its rarity in all the collections searched.

    The weights add up to 1. So a part with the rare words scores highly, and if no part has them, keywords count for little.
    """

    def __init__(self, views: Sequence[View], text: str, fitted: Sequence[Fitted] = ()) -> None:
        plain = words.ranking_phrases(text)
        is_vague = not words.has_content_word(text)
        self._is_vague, plain = is_vague and not fitted, [] if is_vague and fitted else plain
        self._concepts = [_Concept([p]) for p in plain] + [
            _Concept(words.terms(each.text), each) for each in fitted
        ]
        phrases = list(dict.fromkeys(phrase for concept in self._concepts for phrase in concept.phrases))
        sizes = {view: fts.totals(view.db, view.collection.key).parts if phrases else 0 for view in views}
        self._found = found = {view: _terms(view, phrases, sizes[view]) for view in views}
        holders = np.array(list(map(self._holders, self._concepts)))
        size = max(sum(len(view.parts) for view in views), _FEWEST_PARTS)
        rarities = np.log1p((size - holders + 0.5) / (holders + 0.5))
        self._weights: list[float] = (rarities / rarities.sum()).tolist()
        known = {
            p for own in found.values() for p, term in own.items() if len(term.keys) and not term.is_corrected
        }
        # The share of the query's words that no part has.
        self.unknown = (
            sum(p not in known for p in plain) / len(holders) if plain and any(sizes.values()) else 0.0
        )

    def _holders(self, concept: _Concept) -> int:
        if concept.fitted:
            return sum(map(np.count_nonzero, concept.fitted.masks.values()))
        return sum(len(own[p].keys) for own in self._found.values() for p in concept.phrases if p in own)

    def _weighted(self, view: View, concept: _Concept, weight: float) -> Iterator[tuple[Term, float]]:
        for term in filter(None, map(self._found[view].get, concept.phrases)):
            is_doubtful = term.is_corrected and len(term.phrase.strip('"')) < _SURELY_SLIPPED
            yield term, weight * (_DOUBTFUL_SHARE if is_doubtful else 1) / len(concept.phrases)

    def terms(self, view: View) -> list[Term]:
        """Returns the terms with BM25's scores, but with each word's weight in place of its idf."""
        return [
            term._replace(scores=share * term.scores)
            for concept, weight in zip(self._concepts, self._weights, strict=True)
            for term, share in self._weighted(view, concept, weight)
        ]

    def at(self, view: View, rows: Ints) -> tuple[Scores, Scores]:
        """Each part's score, and the share of the query that it has, from 0 to 1."""
        totals, keys = np.zeros((2, len(rows))), view.parts.keys[rows]
        for concept, weight in zip(self._concepts, self._weights, strict=True):
            own = np.zeros_like(totals)
            for term, share in self._weighted(view, concept, weight):
                scores = bm25_scores.at(term, keys)
                own += share * scores, share * (scores > 0)
            if fitted := concept.fitted:
                own = np.where(fitted.masks[view][rows], weight, fitted.mention * np.minimum(own, weight))
            totals += own
        return totals[0], totals[1] * (_STOP_WORDS_SHARE if self._is_vague else 1)


def _terms(view: View, phrases: Sequence[str], size: int) -> dict[str, Term]:
    """Returns the terms by phrase, scaled so that a part of average length that has a term once scores 1."""
    terms = {
        term.phrase: term._replace(scores=term.scores / bm25_scores.idf(size, len(term.keys)))
        for term in view.scorer.terms(view, phrases, corrects=True)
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
    keys = distinct(term.keys, described)
    scores = bm25_scores.at(term, keys)
    places = keys.searchsorted(described)
    scores[places] = np.maximum(scores[places], 1)
    return term._replace(keys=keys, scores=scores)
