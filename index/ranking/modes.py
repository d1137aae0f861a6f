"""Scores the candidates of a search: by vector, by keyword, or by both."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from index.hnsw.graphs import Graphs
from index.hnsw.nearest import Plan, nearest, similarities
from index.keywords import bm25_scores, fts, words
from index.ranking.query import Candidate
from index.ranking.scope import Scope
from index.records.snapshot import View
from index.vectors import Floats, Ints

# Where keywords are weak, equal weights and rank fusion both do worse than vectors alone.
_KEYWORD_WEIGHT = 0.2
# A phrase in more parts than this is a topic, not a name.
_RARE = 5


@dataclass
class Ranking:
    candidates: list[Candidate] = field(default_factory=list)
    plans: list[Plan] = field(default_factory=list)
    depth: int | None = None  # How deep the scopes were ranked, if that is less than was asked for.

    def sorted(self) -> "Ranking":
        self.candidates.sort(key=lambda candidate: -candidate.score)
        return self


def by_vector(
    scopes: Sequence[Scope], graphs: Graphs | None, query: Floats, depth: int, own_graph: bool
) -> Ranking:
    ranking = Ranking()
    for scope in scopes:
        found = nearest(scope, graphs, query, depth, own_graph=own_graph)
        pairs = zip(found.rows.tolist(), found.similarities.tolist(), strict=True)
        ranking.candidates += [Candidate(scope.view, row, c, c, {"meaning": c}) for row, c in pairs]
        ranking.plans.append(found.plan)
    return ranking.sorted()


def by_keyword(scopes: Sequence[Scope], text: str, depth: int) -> Ranking:
    ranking, literal = _bm25(scopes, text, depth), literal_matches(scopes, text, depth)
    beyond = literal - {(candidate.view, candidate.row) for candidate in ranking.candidates}
    for view in dict.fromkeys(scope.view for scope in scopes) if beyond else ():
        rows = sorted(row for owner, row in beyond if owner is view)
        scores = sum(
            (bm25_scores.at(term, view.parts.keys[rows]) for term in _terms(view, text)), np.zeros(len(rows))
        )
        pairs = zip(rows, scores.tolist(), strict=True)
        ranking.candidates += [Candidate(view, row, score, None, {"words": score}) for row, score in pairs]
    _lift(ranking, literal)
    return ranking.sorted()


def keyword_rows(view: View, text: str) -> Ints:
    """Returns the rows of all the parts that contain any word of `text`."""
    keys = np.concatenate([np.zeros(0, np.int64), *(term.keys for term in _terms(view, text))])
    return np.flatnonzero(np.isin(view.parts.keys, keys))


def _terms(view: View, text: str) -> list[bm25_scores.Term]:
    return view.scorer.terms(view, words.ranking_phrases(text))


def by_both(
    scopes: Sequence[Scope], graphs: Graphs | None, query: Floats, text: str, depth: int, own_graph: bool
) -> Ranking:
    """Ranks the vector and keyword candidates together, by a weighted sum of their standardised scores."""
    ranking = by_vector(scopes, graphs, query, depth, own_graph)
    bm25 = {(hit.view, hit.row): hit.score for hit in _bm25(scopes, text, depth).candidates}
    literal = literal_matches(scopes, text, depth)
    unscored = (set(bm25) | literal) - {(hit.view, hit.row) for hit in ranking.candidates}
    for view in dict.fromkeys(scope.view for scope in scopes):
        rows = sorted(row for owner, row in unscored if owner is view)
        unembedded = bisect_left(rows, view.parts.first_embedded)
        ranking.candidates += [Candidate(view, row, 0) for row in rows[:unembedded]]
        rows = rows[unembedded:]
        cosines = similarities(view, np.array(rows, np.int64), query).tolist()
        ranking.candidates += [Candidate(view, row, c, c) for row, c in zip(rows, cosines, strict=True)]
    if ranking.candidates:
        by_meaning = iter(
            _standardised([hit.score for hit in ranking.candidates if hit.similarity is not None])
        )
        # A candidate that is not in the keyword list scores at most what the list's last entry does.
        floor = min(bm25.values()) if len(bm25) >= depth * len(scopes) else 0.0
        by_words = _standardised([bm25.get((hit.view, hit.row), floor) for hit in ranking.candidates])
        for hit, wording in zip(ranking.candidates, by_words, strict=True):
            # Until a part has a vector, its keyword score is also used as its meaning score.
            meaning = wording if hit.similarity is None else next(by_meaning)
            hit.signals = {"meaning": (1 - _KEYWORD_WEIGHT) * meaning, "words": _KEYWORD_WEIGHT * wording}
            hit.score = sum(hit.signals.values())
    _lift(ranking, literal)
    return ranking.sorted()


def _standardised(scores: list[float]) -> list[float]:
    values = np.array(scores)
    return list(map(float, (values - values.mean()) / (values.std() or 1))) if scores else []


def _bm25(scopes: Sequence[Scope], text: str, depth: int) -> Ranking:
    ranking = Ranking(plans=["keyword"])
    for scope in scopes:
        view, found = scope.view, list[Candidate]()
        for keys, scores in bm25_scores.ranked(_terms(view, text), depth):
            rows = view.parts.rows_of_parts(keys)
            best = np.flatnonzero(scope.allows(rows))[:depth]
            pairs = zip(rows[best].tolist(), scores[best].tolist(), strict=True)
            found += [Candidate(view, row, score, None, {"words": score}) for row, score in pairs]
            if len(found) >= depth:
                break
        ranking.candidates += found[:depth]
    return ranking


def literal_matches(scopes: Sequence[Scope], text: str, depth: int) -> set[tuple[View, int]]:
    """Returns the parts that contain a code, a name or a quoted phrase of the query exactly."""
    matches: set[tuple[View, int]] = set()
    for phrase, certain in words.literal_phrases(text).items():
        views = dict.fromkeys(scope.view for scope in scopes)
        keys = {view: fts.containing(view.db, view.collection.key, phrase) for view in views}
        if certain or sum(map(len, keys.values())) <= _RARE:
            for scope in scopes:
                rows = scope.among(scope.view.parts.rows_of_parts(keys[scope.view]))
                matches.update((scope.view, row) for row in rows[: 10 * depth].tolist())
    return matches


def _lift(ranking: Ranking, literal: set[tuple[View, int]]) -> None:
    if literal and ranking.candidates:
        scores = [hit.score for hit in ranking.candidates]
        lift = max(scores) - min(scores) + 1
        for hit in ranking.candidates:
            if (hit.view, hit.row) in literal:
                hit.rescore("exact", hit.score + lift)
