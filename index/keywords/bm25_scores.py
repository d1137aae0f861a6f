"""BM25 as FTS5 defines it, summed in NumPy. FTS5's own function is slower, taking microseconds for each matching part."""

import math
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.keywords import forms, fts
from index.keywords.words import alternatives
from index.records.types import Collection
from index.storage.database import Connection
from index.vectors import Ints

Scores = NDArray[np.float64]

_K1, _B, _LEAST_IDF = 1.2, 0.75, 1e-6
_OTHER_FORM = 0.6  # The weight of another form of a word, relative to the word itself.
_MOST_EXPANDED = 32  # Only this many words of a query are expanded. A longer query is pasted text.
_REMEMBERED_BYTES = 32 << 20
_BYTES_BESIDE_SCORES = 600


class Term(NamedTuple):
    """A word or phrase of a query, with its matches and scores in one collection."""

    phrase: str
    tokens: frozenset[bytes]  # The tokens that count as matches. Empty for a phrase.
    keys: Ints  # The keys of the matching parts, ascending.
    scores: Scores
    is_corrected: bool = False


def ranked(terms: Sequence[Term], first: int) -> Iterator[tuple[Ints, Scores]]:
    """Yields the keys and scores of the parts that have any term, best first, in growing pages that start at about `first`."""
    if not (found := [term for term in terms if len(term.keys)]):
        return
    lowest = min(term.keys[0] for term in found)
    sums = np.zeros(max(term.keys[-1] for term in found) - lowest + 1)
    for term in found:
        np.add.at(sums, term.keys - lowest, term.scores)
    left = np.flatnonzero(sums > 0)
    while len(left):
        scores = sums[left]
        is_next = scores >= (np.partition(scores, -first)[-first] if first < len(left) else 0)
        page = left[is_next]
        page = page[np.argsort(-sums[page], kind="stable")]
        yield page + lowest, sums[page]
        left, first = left[~is_next], 8 * first


def at(term: Term, keys: Ints) -> Scores:
    """Returns the term's score in each of these parts, or 0 where a part lacks the term."""
    if not len(term.keys):
        return np.zeros(len(keys))
    places = np.minimum(term.keys.searchsorted(keys), len(term.keys) - 1)
    return np.where(term.keys[places] == keys, term.scores[places], 0)


def idf(parts: int, holders: int) -> float:
    return max(math.log((parts - holders + 0.5) / (holders + 0.5)), 0) or _LEAST_IDF


class Scorer:
    """Scores query terms. It caches parts' lengths, which never change, and recent words' scores until their table changes."""

    def __init__(self) -> None:
        self.stemmer = fts.Stemmer()
        self._lock = threading.Lock()
        self._forms = forms.Forms()
        # Parts' lengths in tokens, by key. A length is negated if the part is not plainly English, and is 0 until it has been
        # read.
        self._lengths = np.zeros(0, np.int32)
        self._recent: OrderedDict[tuple[object, ...], Term] = OrderedDict()
        self._bytes = 0

    def close(self) -> None:
        self.stemmer.close()

    def terms(
        self, db: Connection, collection: Collection, phrases: Sequence[str], *, corrects: bool = False
    ) -> list[Term]:
        """Returns the scored terms of the phrases. With `corrects`, a word that no part has is treated as a typo."""
        spellings = {phrase: alternatives(phrase) for phrase in phrases}
        each_once = list(dict.fromkeys(each for own in spellings.values() for each in own))
        totals = fts.totals(db, collection.key)
        found = {term.phrase: term for term in self._terms(db, collection, totals, each_once, corrects)}
        return [
            _best_of(phrase, own, totals.parts)
            for phrase in phrases
            if (own := [found[each] for each in spellings[phrase] if each in found])
        ]

    def _terms(
        self,
        db: Connection,
        collection: Collection,
        totals: fts.Totals,
        phrases: Sequence[str],
        corrects: bool,
    ) -> list[Term]:
        terms = []
        for number, (phrase, tokens) in enumerate(zip(phrases, self.stemmer.tokens(phrases), strict=True)):
            if not tokens or not totals.parts:
                continue
            is_code_start = phrase.endswith("*") and not (phrase[1:-2].isalpha() and len(phrase) > 5)
            if len(tokens) > 1 or is_code_start:
                terms.append(Term(phrase, frozenset(), *fts.scored(db, collection.key, phrase)))
                continue
            expands = number < _MOST_EXPANDED
            name = totals, phrase, collection.settings.language, expands, corrects
            if (term := self._recalled(name)) is None:
                term = self._of_word(db, collection, totals, phrase, tokens[0], expands, corrects)
                self._remember(name, term)
            terms.append(term)
        return terms

    def _of_word(
        self,
        db: Connection,
        collection: Collection,
        totals: fts.Totals,
        phrase: str,
        token: bytes,
        expands: bool,
        corrects: bool,
    ) -> Term:
        word, tokens = phrase.strip('"*'), {token}
        places = [fts.occurrences(db, collection.key, token)]
        weights, is_known = [1.0], bool(len(places[0]))

        def include(words: list[str], weight: float, *, only_foreign: bool = False) -> None:
            for other in sorted({t for stems in self.stemmer.tokens(words) for t in stems} - tokens):
                found = fts.occurrences(db, collection.key, other)
                if len(found := found[self._lengths_of(db, totals, found) < 0] if only_foreign else found):
                    tokens.add(other)
                    places.append(found)
                    weights.append(weight)

        if phrase.endswith("*"):
            include(forms.completions(db, collection.key, word), 1)
        elif expands:
            include(
                self._forms.foreign(db, collection, word, is_known=is_known), _OTHER_FORM, only_foreign=True
            )
        if is_corrected := expands and corrects and not any(map(len, places)):
            include(forms.corrections(db, collection.key, word), 1)
        keys, counts = _counted(places, weights)
        relative = np.abs(self._lengths_of(db, totals, keys)) / (totals.tokens / totals.parts or 1)
        saturated = counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * relative))
        return Term(phrase, frozenset(tokens), keys, idf(totals.parts, len(keys)) * saturated, is_corrected)

    def _recalled(self, name: tuple[object, ...]) -> Term | None:
        with self._lock:
            if known := self._recent.get(name):
                self._recent.move_to_end(name)
            return known

    def _remember(self, name: tuple[object, ...], term: Term) -> None:
        with self._lock:
            if self._recent.setdefault(name, term) is term:
                self._bytes += _size(term)
            while self._bytes > _REMEMBERED_BYTES:
                self._bytes -= _size(self._recent.popitem(last=False)[1])

    def lengths(self, db: Connection, collection: Collection, keys: Ints) -> Ints:
        """Returns the number of tokens in each of these parts, which is 0 for a part that has no keywords."""
        if not len(keys):
            return keys
        totals, found = fts.totals(db, collection.key), np.zeros(len(keys), np.int64)
        indexed = keys <= totals.last_key
        found[indexed] = np.abs(self._lengths_of(db, totals, keys[indexed]))
        return found

    def _lengths_of(self, db: Connection, totals: fts.Totals, keys: Ints) -> NDArray[np.int32]:
        lengths = self._lengths
        # Allocate a new array instead of copying, because zeros take no memory until they are written.
        if len(lengths) <= totals.last_key:
            lengths = self._lengths = np.zeros(2 * totals.last_key, np.int32)
        if len(unread := keys[lengths[keys] == 0]):
            lengths[unread] = fts.signed_lengths(db, totals.collection, unread)
        return lengths[keys]


def _best_of(phrase: str, spellings: Sequence[Term], parts: int) -> Term:
    """Makes one term of several spellings. A part that has more than one of them scores by its best."""
    if len(spellings) == 1:
        return spellings[0]._replace(phrase=phrase)
    keys = np.unique(np.concatenate([term.keys for term in spellings]))
    best = np.max([at(term, keys) / idf(parts, len(term.keys)) for term in spellings], axis=0)
    tokens = frozenset(token for term in spellings for token in term.tokens)
    return Term(phrase, tokens, keys, best * idf(parts, len(keys)))


def _counted(places: list[Ints], weights: list[float]) -> tuple[Ints, Scores]:
    if len(places) > 1:
        keys, which = np.unique(np.concatenate(places), return_inverse=True)
        return keys, np.bincount(which, np.repeat(weights, list(map(len, places)))).astype(np.float64)
    starts = np.flatnonzero(np.diff(places[0], prepend=0))
    return places[0][starts], np.diff(starts, append=len(places[0])).astype(np.float64)


def _size(term: Term) -> int:
    return (
        _BYTES_BESIDE_SCORES
        + len(term.phrase)
        + 64 * len(term.tokens)
        + term.keys.nbytes
        + term.scores.nbytes
    )
