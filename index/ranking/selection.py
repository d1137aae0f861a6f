"""Turns candidates into hits: reads them, applies the caps, and merges duplicates and overlapping windows."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice

from index.contract import MODALITIES
from index.ranking.file_caps import FileCaps
from index.ranking.folds import Folds, name_companions
from index.ranking.group_caps import GroupCaps
from index.ranking.query import Candidate, Hit, Query
from index.ranking.scope import Scope
from index.ranking.tiers import following
from index.records.annotations import position
from index.records.snapshot import View, read_items
from index.records.types import Part, Span

# A window next to a better hit widens that hit only if it scores about as well: within `_AS_SIMILAR` of its cosine, or at
# least `_AS_WORDY` times its BM25 score.
_AS_SIMILAR, _AS_WORDY = 0.015, 0.8
# This many candidates after the last hit are read too, in case they are copies of a document among the hits.
_LOOKAHEAD = 3


class Selection:
    def __init__(self, query: Query) -> None:
        self.hits: list[Hit] = []
        self.files = FileCaps(query)
        self._groups = GroupCaps(query.group_by, query.per_group) if query.group_by else None
        self._query = query
        self._folds = Folds(self._read, picks_best=not query.sort) if query.mode == "auto" else None
        self._by_item: dict[int, list[Hit]] = {}
        self._by_modality: Counter[int] = Counter()
        # The parts that have been made hits or merged into hits. A table's rows are offered again after they have waited.
        self._taken: set[tuple[View, int]] = set()

    def is_full(self, modality: int | None) -> bool:
        return modality is not None and self._by_modality[modality] == self._query.per_modality

    def is_of_full_group(self, candidate: Candidate) -> bool:
        """Whether its file, or its value of `group_by`, has all the hits that it may have."""
        return self.files.is_full(candidate) or bool(self._groups and self._groups.is_full(candidate))

    def narrowed(self, scope: Scope) -> Scope | None:
        """Returns the scope without the parts that a cap rules out, or None if it has no others."""
        if self.is_full(scope.modality):
            return None
        for caps in (self.files, self._groups):
            room = caps.room(scope.view) if caps else None
            if room is not None and (scope := scope.narrowed(room)).is_empty:
                return None
        return scope

    def extend(self, run: Sequence[Candidate], wanted: int, eligible: int | None = None) -> None:
        """Adds hits until there are `wanted`. Candidates that a cap rules out are not read from the database.

        Only the first `eligible` candidates may become hits. The others may still be folded into hits.
        """
        folds, first_new = self._folds, len(self.hits)
        self.files.begin(run)
        if self._groups:
            self._groups.begin(run)
        if folds:
            folds.begin(run)
        waiting = (each for each in run[:eligible] if not (self._is_spent(each) or self._is_capped(each)))
        while page := list(islice(waiting, max(0, wanted - len(self.hits)))):
            for hit in self._read(page):
                if not self._is_spent(hit.candidate):
                    self._take(hit)
        if folds:
            ahead = chain(waiting, run[eligible:] if eligible else ()) if folds.has_documents else ()
            for hit in self._read(list(islice(ahead, _LOOKAHEAD))):
                folds.look_ahead(hit)
            name_companions(
                [hit for hit in self.hits[first_new:] if self._by_item[hit.candidate.item][0] is hit]
            )

    def _read(self, candidates: list[Candidate]) -> list[Hit]:
        return read_hits(candidates, vectors=self._query.with_vectors)

    def _take(self, hit: Hit) -> None:
        is_merged = _merged_into(self._by_item.get(hit.candidate.item, []), hit)
        if not is_merged and self._is_capped(hit.candidate):
            return
        self._taken.add((hit.candidate.view, hit.candidate.row))
        if is_merged:
            return
        if self._folds:
            if (admitted := self._folds.admit(hit, self._is_capped)) is None:
                return
            hit = admitted
            self._taken.add((hit.candidate.view, hit.candidate.row))
        if self.hits and not self._query.sort:
            following(self.hits[-1].candidate, hit.candidate)
        self.hits.append(hit)
        self._by_item.setdefault(hit.candidate.item, []).append(hit)
        self._by_modality[MODALITIES.index(hit.part.modality)] += 1
        self.files.count(hit)
        if self._groups:
            self._groups.count(hit.candidate)

    def _is_spent(self, candidate: Candidate) -> bool:
        if (candidate.view, candidate.row) in self._taken:
            return True
        return bool(self._folds and self._folds.folded and candidate.item in self._folds.folded)

    def _is_capped(self, candidate: Candidate) -> bool:
        if self.is_of_full_group(candidate):
            return True
        if self._query.per_item is None and self._query.per_modality is None:
            return False
        is_item_full = len(self._by_item.get(candidate.item, ())) == self._query.per_item
        return is_item_full or self.is_full(int(candidate.view.parts.modalities[candidate.row]))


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
        or not one.text_source
        or one.text_source != other.text_source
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
