"""Caches which parts have a word, and how often. After a write, a word's list is brought up to date instead of being read again."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.keywords import fts
from index.recent import Recent
from index.vectors import Ints

if TYPE_CHECKING:
    from index.records.snapshot import View

_CACHED_BYTES = 24 << 20
_BYTES_BESIDE_ARRAYS = 600
_SHORT_LIST = 500  # Parts. A shorter list is as quickly read again as brought up to date.
# Counting a word in one new part costs as much as reading one occurrence for each of the part's tokens, and this many more.
_COST_OF_A_PART = 40


class Postings(NamedTuple):
    """The arrays have the smallest types that hold their values, so that a large collection's common words all fit in the cache."""

    keys: NDArray[Any]  # The keys of the parts that have the token, ascending.
    counts: NDArray[Any]
    totals: fts.Totals  # Of the keyword table that they were read from.
    version: int  # The collection's version at that time.

    @property
    def size(self) -> int:
        return _BYTES_BESIDE_ARRAYS + self.keys.nbytes + self.counts.nbytes


def is_near(old: fts.Totals, new: fts.Totals, share: float = 1) -> bool:
    """Whether so few parts were added that looking through them for a word takes under `share` of reading its whole list."""
    return (new.last_key - old.last_key) * (
        new.tokens / max(new.parts, 1) + _COST_OF_A_PART
    ) < share * new.parts


class PostingsCache:
    def __init__(self) -> None:
        self.lists = Recent[Postings](_CACHED_BYTES, lambda postings: postings.size)

    def of(self, view: "View", totals: fts.Totals, token: bytes, word: str | None) -> Postings:
        """`word` is a word that the tokenizer turns into that one token, if such a word is known."""
        collection = view.collection
        known = self.lists.get(name := (collection.generation, token))
        if known and known.totals == totals:
            return known
        is_older = bool(known and known.version > collection.version)
        if (
            known
            and word
            and not is_older
            and len(known.keys) > _SHORT_LIST
            and is_near(known.totals, totals)
        ):
            # A part's words never change and keys only ascend, so the known parts are right unless they have been deleted.
            kept = view.parts.rows_of_parts(known.keys.astype(np.int64)) >= 0
            keys, counts = fts.counts_after(view.db, collection.key, word, known.totals.last_key)
            keys, counts = np.append(known.keys[kept], keys), np.append(known.counts[kept], counts)
        else:
            keys, counts = fts.counts(view.db, collection.key, token)
        found = Postings(_compact(keys), _compact(counts), totals, collection.version)
        return found if is_older else self.lists.put(name, found)


def _compact(numbers: Ints) -> NDArray[Any]:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))
