"""A search over one or more collections: what may match, how it is ranked, and which hits are kept."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice
from typing import Literal

import numpy as np

from index import ranking
from index.annotations import position
from index.filters import conditions
from index.hnsw.graphs import Graphs
from index.hnsw.nearest import Plan
from index.ranking import Candidate, Ranking
from index.reading import View, read_items
from index.records import MODALITIES, Item, Modality, Part, Span
from index.scope import Matches, Scope
from index.vectors import Floats, unit

Mode = Literal["vector", "keyword", "hybrid"]

# A window beside a better one widens the hit only if it matches about as well, in cosine or in share of BM25.
_AS_SIMILAR, _AS_WORDY = 0.015, 0.8


@dataclass(frozen=True)
class Query:
    vector: Floats | None = None
    text: str = ""
    mode: Mode = "vector"
    limit: int = 10
    filter: conditions.Filter | None = None
    modalities: Sequence[Modality] | None = None
    dimensions: int | None = None
    exact: bool = False
    min_similarity: float | None = None
    per_item: int | None = None
    per_modality: int | None = None
    left_out: int | None = None  # An item's key.
    with_vectors: bool = True  # Whether the hits' parts bring theirs.


@dataclass
class Hit:
    collection: str
    item: Item  # Without its text.
    number: int
    part: Part
    score: float
    similarity: float | None


def search(views: Sequence[View], graphs: Graphs, query: Query) -> tuple[list[Hit], Plan]:
    scopes = [scope for view in views for scope in scopes_of(view, query)]
    depth = query.limit
    while True:
        ranked = _rank(scopes, None if query.exact else graphs, query, depth)
        hits = _select(ranked.candidates, query)
        if ranked.complete or _nothing_deeper(ranked, hits, query, depth):
            return hits, next((plan for plan in ranked.plans if plan != "scan"), "scan")
        depth *= 4


def scopes_of(view: View, query: Query) -> Iterator[Scope]:
    parts = view.parts
    others = [] if query.left_out is None else [parts.items != query.left_out]
    matches = None if query.filter is None else Matches(view, query.filter)
    codes = {MODALITIES.index(modality) for modality in query.modalities or MODALITIES}
    # With a cap, each modality is ranked on its own: one may be far behind the others.
    for group in [{code} for code in sorted(codes)] if query.per_modality else [codes]:
        masks = others + ([np.isin(parts.modalities, list(group))] if len(group) < len(MODALITIES) else [])
        scope = Scope(view, np.logical_and.reduce(masks) if masks else None, matches)
        if not scope.is_empty:
            yield scope


def _rank(scopes: Sequence[Scope], graphs: Graphs | None, query: Query, depth: int) -> Ranking:
    if query.mode == "keyword" or query.vector is None:
        return ranking.by_keyword(scopes, query.text, depth)
    vector, own_graph = unit(query.vector, query.dimensions), query.dimensions is not None
    if query.mode == "hybrid":
        return ranking.by_both(scopes, graphs, vector, query.text, depth, own_graph)
    return ranking.by_vector(scopes, graphs, vector, depth, own_graph)


def _nothing_deeper(ranked: Ranking, hits: list[Hit], query: Query, depth: int) -> bool:
    """Whether every scope has run out, fallen below the floor, or fallen below the hits that it must beat.

    Full hits alone prove nothing: where caps thin one scope out, weaker ones fill the gap.
    """
    by_scope: dict[tuple[View, Modality | None], list[Candidate]] = {}
    for candidate in ranked.candidates:
        view = candidate.view
        modality = MODALITIES[view.parts.modalities[candidate.row]] if query.per_modality else None
        by_scope.setdefault((view, modality), []).append(candidate)
    for (_, modality), own in by_scope.items():
        if sum(each.similarity is None or _similar_enough(each, query) for each in own) < depth:
            continue
        rivals = [hit for hit in hits if hit.part.modality == modality]
        full = rivals if len(rivals) == query.per_modality else hits if len(hits) == query.limit else None
        if not full or own[-1].score > full[-1].score:
            return False
    return True


def _similar_enough(candidate: Candidate, query: Query) -> bool:
    floor, similarity = query.min_similarity, candidate.similarity
    return floor is None or (similarity is not None and similarity >= floor)


def _select(candidates: list[Candidate], query: Query) -> list[Hit]:
    hits: list[Hit] = []
    by_item: dict[int, list[Hit]] = {}
    by_modality: Counter[int] = Counter()
    waiting = (candidate for candidate in candidates if _similar_enough(candidate, query))
    while len(hits) < query.limit:
        # Rows are read a page at a time, and not at all for candidates that a cap rules out.
        def is_capped(candidate: Candidate) -> bool:
            if query.per_item is None and query.per_modality is None:
                return False
            parts = candidate.view.parts
            same_item = len(by_item.get(int(parts.items[candidate.row]), ()))
            same_modality = by_modality[int(parts.modalities[candidate.row])]
            return same_item == query.per_item or same_modality == query.per_modality

        page = list(islice(filterfalse(is_capped, waiting), query.limit - len(hits)))
        if not page:
            break
        for candidate, hit in zip(page, read_hits(page, vectors=query.with_vectors), strict=True):
            siblings = by_item.setdefault(int(candidate.view.parts.items[candidate.row]), [])
            if not _merged_into(siblings, hit) and not is_capped(candidate):
                hits.append(hit)
                siblings.append(hit)
                by_modality[MODALITIES.index(hit.part.modality)] += 1
    return hits


def read_hits(candidates: list[Candidate], *, vectors: bool = True) -> list[Hit]:
    hits = {}
    for view in {candidate.view for candidate in candidates}:
        own = [candidate for candidate in candidates if candidate.view is view]
        keys = [int(view.parts.items[candidate.row]) for candidate in own]
        items = read_items(view.db, keys, text=False)
        parts = view.parts_at([candidate.row for candidate in own], vectors=vectors)
        for candidate, key, (number, part) in zip(own, keys, parts, strict=True):
            hits[id(candidate)] = Hit(
                view.collection.name, items[key], number, part, candidate.score, candidate.similarity
            )
    return [hits[id(candidate)] for candidate in candidates]


def _repeats(one: Part, other: Part) -> bool:
    """Whether one of them is a passage of the other's own words."""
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
    """A window that touches a better hit of the same recording is part of that hit."""
    span = hit.part.span
    if any(_repeats(better.part, hit.part) for better in siblings):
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
        # Frames are distinct scenes, so a weaker one beside a hit stands on its own; windows overlap.
        if hit.part.modality != "video":
            return True
    return False
