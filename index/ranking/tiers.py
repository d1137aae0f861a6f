"""One long ranking, computed on demand. Its order does not depend on how far it is read, so pages are consistent."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from index.hnsw.nearest import Plan
from index.ranking.modes import Ranking
from index.ranking.query import Candidate, Query
from index.ranking.scope import Scope

Rank = Callable[[Sequence[Scope], int], Ranking]  # Ranks the best parts of each scope, to the given depth.

_GROWTH = 4


class Tiers:
    """Each tier ranks four times as deep as the last, and adds the candidates that are new."""

    def __init__(self, scopes: Sequence[Scope], rank: Rank, query: Query, first_depth: int) -> None:
        self._scopes, self._rank, self._query, self._first_depth = scopes, rank, query, first_depth
        self._plans: list[Plan] = []

    @property
    def plan(self) -> Plan:
        return next((plan for plan in self._plans if plan != "scan"), "scan")

    def runs(
        self, is_full: Callable[[int | None], bool] = lambda _: False, growth: int = _GROWTH
    ) -> Iterator[list[Candidate]]:
        """Yields runs of candidates, best first. After each run, it asks `is_full` whether a modality needs any more."""
        seen: set[tuple[int, int]] = set()
        last: Candidate | None = None
        depth, is_cut = self._first_depth, True
        while is_cut and (scopes := [scope for scope in self._scopes if not is_full(scope.modality)]):
            ranking, is_cut = self._rank(scopes, depth), False
            self._plans += ranking.plans
            for run, modality, has_more in self._split(ranking.candidates, depth):
                fresh = [each for each in run if (id(each.view), each.row) not in seen]
                seen.update((id(each.view), each.row) for each in fresh)
                for candidate in fresh:
                    last = following(last, candidate)
                yield fresh
                if is_cut := has_more and not is_full(modality):
                    break
            depth *= growth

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
