"""BM25 as FTS5 defines it, summed in NumPy. FTS5's own function is slower, taking microseconds for each matching part."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.keywords import forms, fts, vocabulary
from index.keywords.postings import PostingsCache, is_near
from index.keywords.words import alternatives, has_content_word
from index.recent import Recent
from index.storage.database import Connection
from index.vectors import Ints, distinct

if TYPE_CHECKING:
    from index.records.snapshot import View

Scores = NDArray[np.float64]

_K1, _B, _LEAST_IDF = 1.2, 0.75, 1e-6
_OTHER_FORM = 0.6  # The weight of another form of a word, relative to the word itself.
_MOST_EXPANDED = 32  # Only this many words of a query are expanded. A longer query is pasted text.
_REMEMBERED_BYTES = 8 << 20
_BYTES_BESIDE_SCORES = 600
_COMMON = 1000  # Parts. A rarer word's list takes a tenth of a millisecond to read.
_COLLECTIONS_KEPT = 64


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
        self._forms = forms.Forms()
        # Parts' lengths in tokens, by key. A length is negated if the part is not plainly English, and is 0 until it has been
        # read.
        self._lengths = np.zeros(0, np.int32)
        self._postings = PostingsCache()
        self._recent = Recent[Term](_REMEMBERED_BYTES, _size)
        self._preloaded = Recent[fts.Totals](_COLLECTIONS_KEPT)

    def close(self) -> None:
        self.stemmer.close()

    def preload(self, view: "View") -> None:
        """Reads the lists of the collection's common words, which take most of the time of a search that has to read them."""
        collection, totals = view.collection, fts.totals(view.db, view.collection.key)
        if (before := self._preloaded.get(collection.generation)) and is_near(before, totals, share=0.5):
            return
        words = list(filter(has_content_word, vocabulary.commonest(view.db, collection.key, _COMMON)))
        room = self._postings.lists.capacity * 3 // 4
        for token, word in self._tokens_of(words).items():
            postings = self._postings.of(view, totals, token, word)
            self._lengths_of(view.db, totals, postings.keys.astype(np.int64))
            if (room := room - postings.size) < 0:
                break
        self._preloaded.put(collection.generation, totals)

    def terms(self, view: "View", phrases: Sequence[str], *, corrects: bool = False) -> list[Term]:
        """Returns the scored terms of the phrases. With `corrects`, a word that no part has is treated as a typo."""
        spellings = {phrase: alternatives(phrase) for phrase in phrases}
        each_once = list(dict.fromkeys(each for own in spellings.values() for each in own))
        totals = fts.totals(view.db, view.collection.key)
        found = {term.phrase: term for term in self._terms(view, totals, each_once, corrects)}
        return [
            _best_of(phrase, own, totals.parts)
            for phrase in phrases
            if (own := [found[each] for each in spellings[phrase] if each in found])
        ]

    def _terms(self, view: "View", totals: fts.Totals, phrases: Sequence[str], corrects: bool) -> list[Term]:
        terms = []
        for number, (phrase, tokens) in enumerate(zip(phrases, self.stemmer.tokens(phrases), strict=True)):
            if not tokens or not totals.parts:
                continue
            expands = number < _MOST_EXPANDED
            is_code_start = phrase.endswith("*") and not (phrase[1:-2].isalpha() and len(phrase) > 5)
            if len(tokens) > 1 or is_code_start:
                make = partial(_of_phrase, view, phrase)
            else:
                make = partial(self._of_word, view, totals, phrase, tokens[0], expands, corrects)
            name = totals, phrase, view.collection.settings.language, expands, corrects
            terms.append(self._recent.made(name, make))
        return terms

    def _tokens_of(self, words: Sequence[str]) -> dict[bytes, str | None]:
        """Returns the words' tokens, each with a word that has only that token, if there is one."""
        pairs = zip(words, self.stemmer.tokens(words), strict=True)
        return {token: None if tokens[1:] else word for word, tokens in pairs for token in tokens}

    def _of_word(
        self, view: "View", totals: fts.Totals, phrase: str, token: bytes, expands: bool, corrects: bool
    ) -> Term:
        db, collection = view.db, view.collection
        word, tokens = phrase.strip('"*'), {token}
        own = self._postings.of(view, totals, token, word)
        lists = [(own.keys.astype(np.int64), own.counts.astype(np.float64))]

        def include(words: list[str], weight: float, *, only_foreign: bool = False) -> None:
            for other, spelt in sorted(self._tokens_of(words).items()):
                if other in tokens:
                    continue
                found = self._postings.of(view, totals, other, spelt)
                keys = found.keys.astype(np.int64)
                wanted = self._lengths_of(db, totals, keys) < 0 if only_foreign else slice(None)
                if len(keys := keys[wanted]):
                    tokens.add(other)
                    lists.append((keys, found.counts[wanted] * np.float64(weight)))

        if phrase.endswith("*"):
            include(forms.completions(db, collection.key, word), 1)
        elif expands:
            others = self._forms.foreign(db, collection, word, is_known=bool(len(own.keys)))
            include(others, _OTHER_FORM, only_foreign=True)
        if is_corrected := expands and corrects and not any(len(keys) for keys, _ in lists):
            include(forms.corrections(db, collection.key, word), 1)
        keys, counts = _summed(lists)
        relative = np.abs(self._lengths_of(db, totals, keys)) / (totals.tokens / totals.parts or 1)
        saturated = counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * relative))
        return Term(phrase, frozenset(tokens), keys, idf(totals.parts, len(keys)) * saturated, is_corrected)

    def lengths(self, view: "View", keys: Ints) -> Ints:
        """Returns the number of tokens in each of these parts, which is 0 for a part that has no keywords."""
        if not len(keys):
            return keys
        totals, found = fts.totals(view.db, view.collection.key), np.zeros(len(keys), np.int64)
        indexed = keys <= totals.last_key
        found[indexed] = np.abs(self._lengths_of(view.db, totals, keys[indexed]))
        return found

    def _lengths_of(self, db: Connection, totals: fts.Totals, keys: Ints) -> NDArray[np.int32]:
        lengths = self._lengths
        # Allocate a new array instead of copying, because zeros take no memory until they are written.
        if len(lengths) <= totals.last_key:
            lengths = self._lengths = np.zeros(2 * totals.last_key, np.int32)
        if not (found := lengths[keys]).all():
            unread = keys[found == 0]
            lengths[unread] = found[found == 0] = fts.signed_lengths(db, totals.collection, unread)
        return found


def _of_phrase(view: "View", phrase: str) -> Term:
    return Term(phrase, frozenset(), *fts.scored(view.db, view.collection.key, phrase))


def _best_of(phrase: str, spellings: Sequence[Term], parts: int) -> Term:
    """Makes one term of several spellings. A part that has more than one of them scores by its best."""
    if len(spellings) == 1:
        return spellings[0]._replace(phrase=phrase)
    keys = distinct(*(term.keys for term in spellings))
    best = np.max([at(term, keys) / idf(parts, len(term.keys)) for term in spellings], axis=0)
    tokens = frozenset(token for term in spellings for token in term.tokens)
    return Term(phrase, tokens, keys, best * idf(parts, len(keys)))


def _summed(lists: list[tuple[Ints, Scores]]) -> tuple[Ints, Scores]:
    """Merges lists of ascending keys, and adds up the values of each key."""
    if len(lists) == 1:
        return lists[0]
    keys, values = map(np.concatenate, zip(*lists, strict=True))
    order = keys.argsort(kind="stable")  # Quick, as it merges the runs that are already in order.
    starts = np.flatnonzero(np.diff(keys := keys[order], prepend=0))
    return keys[starts], np.add.reduceat(values[order], starts)


def _size(term: Term) -> int:
    return (
        _BYTES_BESIDE_SCORES
        + len(term.phrase)
        + 64 * len(term.tokens)
        + term.keys.nbytes
        + term.scores.nbytes
    )
