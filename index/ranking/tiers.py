"""One long ranking, computed on demand. Its order does not depend on how far it is read, so pages are consistent."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from index.hnsw.nearest import Plan
from index.ranking.modes import Ranking
from index.ranking.query import Candidate, Query
from index.ranking.scope import Scope

Rank = Callable[[Sequence[Scope], int], Ranking]  # Ranks the best parts of each scope, to the given depth.

_GROWTH = 4


class Caps(Protocol):
    """What the hits so far have ruled out."""

    def is_full(self, modality: int | None) -> bool: ...

    def is_of_full_group(self, candidate: Candidate) -> bool: ...

    def narrowed(self, scope: Scope) -> Scope | None: ...


class Tiers:
    """Each tier ranks four times as deep as the last, and adds the candidates that are new."""

    def __init__(self, scopes: Sequence[Scope], rank: Rank, query: Query, first_depth: int) -> None:
        self._scopes, self._rank, self._query, self._first_depth = scopes, rank, query, first_depth
        self._plans: list[Plan] = []
        self._first: Ranking | None = None

    @property
    def plan(self) -> Plan:
        return next((plan for plan in self._plans if plan != "scan"), "scan")

    def runs(
        self, caps: Caps | None = None, growths: Iterable[int] = (), rank_deeper: Rank | None = None
    ) -> Iterator[list[Candidate]]:
        """Yields runs of candidates, best first. A deeper tier leaves out the parts that `caps` have since ruled out.

        `growths` say how much deeper each next tier goes, and `rank_deeper` ranks all tiers but the first.
        """
        seen: set[tuple[int, int]] = set()
        last: Candidate | None = None
        depth, scopes, growths = self._first_depth, list(self._scopes), iter(growths)
        while scopes:
            ranking = self._ranking(scopes, depth, rank_deeper)
            for run, modality, has_more in self._split(ranking.candidates, ranking.depth or depth):
                fresh = [each for each in run if (id(each.view), each.row) not in seen]
                seen.update((id(each.view), each.row) for each in fresh)
                for candidate in fresh:
                    last = following(last, candidate)
                yield fresh
                if has_more and not (caps and caps.is_full(modality)):
                    break
            else:
                return
            if caps:
                scopes = list(filter(None, map(caps.narrowed, self._scopes)))
            # If a long file or a large group filled most of this tier and is now left out, the same depth is enough for the rest.
            if not (caps and 2 * sum(map(caps.is_of_full_group, fresh)) > depth):
                depth *= next(growths, _GROWTH)

    def _ranking(self, scopes: Sequence[Scope], depth: int, rank_deeper: Rank | None) -> Ranking:
        """Keeps the first tier's ranking, because that tier is read again once a table's rows have waited."""
        is_first = depth == self._first_depth and list(scopes) == list(self._scopes)
        if is_first and self._first:
            return self._first
        ranking = (self._rank if is_first else rank_deeper or self._rank)(scopes, depth)
        self._plans += ranking.plans
        if is_first:
            self._first = ranking
        return ranking

    def _split(
        self, candidates: list[Candidate], depth: int
    ) -> Iterator[tuple[list[Candidate], int | None, bool]]:
        """Splits candidates into runs, and yields (run, modality, whether that scope may have more).

        A run ends when a scope has supplied `depth` candidates, because that scope's next best may outrank what follows.
        """
        floor, is_by_modality = self._query.min_similarity, self._query.per_modality is not None
        counts: Counter[tuple[int, int | None]] = Counter()
        run: list[Candidate] = []
        for candidate in candidates:
            if floor is not None and (candidate.similarity is None or candidate.similarity < floor):
                continue
            run.append(candidate)
            modality = int(candidate.view.parts.modalities[candidate.row]) if is_by_modality else None
            counts[scope := (id(candidate.view), modality)] += 1
            if counts[scope] == depth:
                yield run, modality, True
                run = []
        yield run, None, False


def following(last: Candidate | None, candidate: Candidate) -> Candidate:
    """Caps the candidate's score at that of the candidate before it, so that scores never rise down the list."""
    if last and candidate.score > last.score:
        candidate.rescore("position", last.score)
        candidate.relevance = last.relevance
    return candidate
