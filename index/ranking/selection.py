"""Turns candidates into hits: reads them, applies the caps, and merges duplicates and overlapping windows."""

from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import filterfalse, islice

import msgspec

from index.ranking.query import Candidate, Hit, Query
from index.records.annotations import position
from index.records.snapshot import read_items
from index.records.types import MODALITIES, Part, Span

# A window next to a better hit widens that hit only if it scores about as well: within `_AS_SIMILAR` of its cosine, or at
# least `_AS_WORDY` times its BM25 score.
_AS_SIMILAR, _AS_WORDY = 0.015, 0.8
_LONGER_THAN_A_NAME = 100  # Characters. Shorter texts, such as a shop's name in a statement, are often equal.
_MOST_COPIES_NAMED = 20


class Selection:
    def __init__(self, query: Query) -> None:
        self.hits: list[Hit] = []
        self.copies: list[Candidate] = []  # Candidates that were skipped as copies of a better hit.
        self._query = query
        self._by_item: dict[int, list[Hit]] = {}
        self._by_modality: Counter[int] = Counter()
        self._by_content: dict[Hashable, Hit] = {}

    def is_full(self, modality: int | None) -> bool:
        return modality is not None and self._by_modality[modality] == self._query.per_modality

    def extend(self, candidates: Iterable[Candidate], wanted: int, *, keeps_copies: bool) -> None:
        """Adds hits until there are `wanted`. Candidates that a cap rules out are not read from the database."""
        waiting = filterfalse(self._is_capped, candidates)
        while page := list(islice(waiting, max(0, wanted - len(self.hits)))):
            for hit in read_hits(page, vectors=self._query.with_vectors):
                siblings = self._by_item.setdefault(hit.candidate.item, [])
                if _merged_into(siblings, hit) or self._is_capped(hit.candidate):
                    continue
                if keeps_copies or not self._is_copy(hit):
                    self.hits.append(hit)
                    siblings.append(hit)
                    self._by_modality[MODALITIES.index(hit.part.modality)] += 1

    def _is_capped(self, candidate: Candidate) -> bool:
        if self._query.per_item is None and self._query.per_modality is None:
            return False
        is_item_full = len(self._by_item.get(candidate.item, ())) == self._query.per_item
        return is_item_full or self.is_full(int(candidate.view.parts.modalities[candidate.row]))

    def _is_copy(self, hit: Hit) -> bool:
        content = _content(hit)
        first = self._by_content.setdefault(content, hit)
        if first.candidate.item == hit.candidate.item:
            return False
        if (copy := (hit.collection, hit.item.id)) not in first.copies and len(
            first.copies
        ) < _MOST_COPIES_NAMED:
            first.copies.append(copy)
        self.copies.append(hit.candidate)
        return True


def _content(hit: Hit) -> Hashable:
    """Returns a key for detecting copies. It is equal for all parts of two copies of a file, so only one copy gets hits."""
    item, text = hit.item, hit.part.text or ""
    if item.origin.media:
        return tuple(medium.sha256 for medium in item.origin.media), item.has_own_text and item.digest
    if not text or item.origin.name_only:
        return hit.candidate.item
    own = {name: value for name, value in item.metadata.items() if name != "_file" or item.row_number is None}
    is_telling = len(text) > _LONGER_THAN_A_NAME or item.part_count > 1
    return item.digest, is_telling or (item.row_number, msgspec.json.encode(own, order="sorted"))


def read_hits(candidates: list[Candidate], *, vectors: bool = True) -> list[Hit]:
    hits = {}
    for view in {candidate.view for candidate in candidates}:
        own = [candidate for candidate in candidates if candidate.view is view]
        items = read_items(view.db, [candidate.item for candidate in own], text=False)
        parts = view.parts_at([candidate.row for candidate in own], vectors=vectors)
        for candidate, (number, part) in zip(own, parts, strict=True):
            hits[id(candidate)] = Hit(candidate, items[candidate.item], number, part)
    return [hits[id(candidate)] for candidate in candidates]


def repeats(one: Part, other: Part) -> bool:
    """Whether one of the two parts is a derived passage that repeats the other part's words."""
    if (
        one.is_repeat == other.is_repeat
        or not (one.text_source and other.text_source)
        or one.medium != other.medium
    ):
        return False
    a, b = one.span or {}, other.span or {}
    if "start_s" in a and "start_s" in b:
        return a["start_s"] < b["end_s"] and b["start_s"] < a["end_s"]
    return "start_s" in a or "start_s" in b or position(one) == position(other)


def _merged_into(siblings: list[Hit], hit: Hit) -> bool:
    """Whether the hit is absorbed by a better hit of the same item, whose span may be widened to cover it.

    That happens if one repeats the other's words, or if they are touching windows of the same recording.
    """
    span = hit.part.span
    if any(repeats(better.part, hit.part) for better in siblings):
        return True
    if not span or "start_s" not in span or hit.part.modality == "text":
        return False
    for better in siblings:
        held: Span = better.part.span or {}
        same_track = (better.part.medium, better.part.modality) == (hit.part.medium, hit.part.modality)
        if not same_track or "start_s" not in held:
            continue
        if span["start_s"] > held["end_s"] or span["end_s"] < held["start_s"]:
            continue
        if hit.similarity is None or better.similarity is None:
            as_good = hit.score >= _AS_WORDY * better.score
        else:
            as_good = hit.similarity >= better.similarity - _AS_SIMILAR
        if as_good:
            better.part.span = {
                "start_s": min(span["start_s"], held["start_s"]),
                "end_s": max(span["end_s"], held["end_s"]),
            }
            return True
        # Sound windows overlap, so a weaker one is dropped. Video frames are distinct scenes, so a weaker one stays a
        # separate hit.
        if hit.part.modality != "video":
            return True
    return False
