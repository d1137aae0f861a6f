"""BM25 as FTS5 defines it, summed in NumPy. FTS5's own function takes microseconds for each part that has any word."""

import math
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from index.keywords import fts
from index.storage.database import Connection
from index.vectors import Ints

Scores = NDArray[np.float64]
_Scored = tuple[Ints, Scores]  # Parts' keys, ascending, and a score for each.

_K1, _B, _LEAST_IDF = 1.2, 0.75, 1e-6
_REMEMBERED_BYTES = 32 << 20
_BYTES_BESIDE_SCORES = 600


class Scorer:
    """Remembers each part's length, which never changes, and the scores of recent words while their table is the same."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stemmer = fts.Stemmer()
        self._lengths = np.zeros(0, np.int32)  # By the part's key, and 0 until it has been read.
        self._recent: OrderedDict[tuple[fts.Totals, bytes], _Scored] = OrderedDict()
        self._bytes = 0

    def close(self) -> None:
        self._stemmer.close()

    def ranked(
        self, db: Connection, collection: int, phrases: Sequence[str], first: int
    ) -> Iterator[_Scored]:
        """The parts that have any of the phrases, best first, in pages that grow from about `first`."""
        totals = fts.totals(db, collection)
        found = [
            self._of_word(db, totals, tokens[0]) if len(tokens) == 1 else fts.scored(db, collection, phrase)
            for phrase, tokens in zip(phrases, self._stemmer.tokens(phrases), strict=True)
            if tokens and totals.parts
        ]
        found = [(keys, scores) for keys, scores in found if len(keys)]
        if not found:
            return
        lowest = min(keys[0] for keys, _ in found)
        sums = np.zeros(max(keys[-1] for keys, _ in found) - lowest + 1)
        for keys, scores in found:
            np.add.at(sums, keys - lowest, scores)
        left = np.flatnonzero(sums > 0)
        while len(left):
            scores = sums[left]
            is_next = scores >= (np.partition(scores, -first)[-first] if first < len(left) else 0)
            page = left[is_next]
            page = page[np.argsort(-sums[page], kind="stable")]
            yield page + lowest, sums[page]
            left, first = left[~is_next], 8 * first

    def _of_word(self, db: Connection, totals: fts.Totals, token: bytes) -> _Scored:
        with self._lock:
            if known := self._recent.get((totals, token)):
                self._recent.move_to_end((totals, token))
                return known
        places = fts.occurrences(db, totals.collection, token)
        starts = np.flatnonzero(np.diff(places, prepend=0))
        keys, counts = places[starts], np.diff(starts, append=len(places))
        idf = math.log((totals.parts - len(keys) + 0.5) / (len(keys) + 0.5))
        relative = self._lengths_of(db, totals, keys) / (totals.tokens / totals.parts or 1)
        weights = counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * relative))
        scored = keys, (idf if idf > 0 else _LEAST_IDF) * weights
        with self._lock:
            if self._recent.setdefault((totals, token), scored) is scored:
                self._bytes += _size(token, scored)
            while self._bytes > _REMEMBERED_BYTES:
                (_, oldest), its_scores = self._recent.popitem(last=False)
                self._bytes -= _size(oldest, its_scores)
        return scored

    def _lengths_of(self, db: Connection, totals: fts.Totals, keys: Ints) -> NDArray[np.int32]:
        lengths = self._lengths
        if len(lengths) <= totals.last_key:  # Starting over, as zeros take no memory until they are written.
            lengths = self._lengths = np.zeros(2 * totals.last_key, np.int32)
        if len(unread := keys[lengths[keys] == 0]):
            lengths[unread] = fts.lengths(db, totals.collection, unread)
        return lengths[keys]


def _size(token: bytes, scored: _Scored) -> int:
    return _BYTES_BESIDE_SCORES + len(token) + sum(array.nbytes for array in scored)
