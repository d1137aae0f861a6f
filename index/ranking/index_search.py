"""A search over one or more collections: what may match, how it is ranked, and which hits make the page."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, takewhile

import numpy as np

from index.contract import DEFAULT_FLOOR, MODALITIES
from index.filters import conditions, facets
from index.hnsw.graphs import Graphs
from index.keywords import fts, metadata_words
from index.ranking import modes
from index.ranking.auto import Auto
from index.ranking.query import Candidate, Hit, Page, Query, Sort
from index.ranking.scope import Matches, Scope
from index.ranking.selection import Selection
from index.ranking.tiers import Rank, Tiers
from index.records.snapshot import View
from index.vectors import Ints, Mask, distinct, unit

RERANKED = 30  # The first hits, which a reranker may reorder.
_FUSION_DEPTH = 100
# The most matches of a search by meaning that are sorted or counted. It needs a limit because every part matches a little.
_MOST_MATCHES = 1000


def search(
    views: Sequence[View],
    graphs: Graphs,
    query: Query,
    rerank: Callable[[list[Hit]], list[Hit]] | None = None,
) -> Page:
    scopes = [scope for view in views for scope in scopes_of(view, query)]
    usable = None if query.exact else graphs
    auto = Auto(views, usable, query) if query.mode == "auto" else None
    rank = auto.rank if auto else _ranker(usable, query)
    least = max(query.limit, RERANKED if rerank else 0)
    tiers = Tiers(scopes, rank, query, least if query.mode == "vector" else _FUSION_DEPTH)
    end = query.offset + query.limit
    page = Page([], "scan")
    is_floored = query.mode == "keyword" or query.min_similarity is not None or query.min_match_relevance > 0
    matches: list[Candidate] = []
    if query.sort or (query.facets and is_floored and query.mode != "keyword"):
        to_count = partial(auto.rank, only_counts=True) if auto and not query.sort else None
        matches = _matches(tiers, scopes, query, page, to_count)
    if query.sort:
        selection = Selection(query)
        selection.extend(_sorted(matches, query.sort), end)
        page.hits = selection.hits
    else:
        page.hits = _best(tiers, query, max(end, least), page)
    if rerank and query.offset < RERANKED:
        page.hits[:RERANKED] = rerank(page.hits[:RERANKED])
    page.left_out &= len(page.hits) <= end
    page.hits, page.plan = page.hits[query.offset : end], tiers.plan
    if query.facets:
        items = {
            view: _matching_items(view, scopes, query, matches if is_floored else None) for view in views
        }
        for field in query.facets:
            counts = (facets.count(view, field, keys) for view, keys in items.items())
            page.facets[field] = facets.commonest(counts)
    page.absent_fields = _absent_fields(views, query)
    return page


def _absent_fields(views: Sequence[View], query: Query) -> list[str]:
    named = [leaf.path for leaf in conditions.leaves(query.filter)] if query.filter else []
    named += [query.group_by] if query.group_by and query.group_by not in facets.VIRTUAL_FIELDS else []
    return [
        path for path in dict.fromkeys(named) if views and not any(view.has_field(path) for view in views)
    ]


def scopes_of(view: View, query: Query) -> Iterator[Scope]:
    parts = view.parts
    others = [] if parts.visible is None else [parts.visible]
    others += [mask] if query.facts and (mask := query.facts.searchable(parts)) is not None else []
    others += [] if query.liked is None else [parts.items != query.liked]
    others += [~_having(view, query.excluded)] if query.excluded else []
    others += [] if query.ids is None else [np.isin(parts.items, list(view.keys(query.ids).values()))]
    matches = None if (condition := view.limited(query.filter)) is None else Matches(view, condition)
    codes = {MODALITIES.index(modality) for modality in query.modalities or MODALITIES}
    # With a `per_modality` cap, each modality is ranked separately, because one may score far below the others.
    for group in [{code} for code in sorted(codes)] if query.per_modality else [codes]:
        masks = others + ([np.isin(parts.modalities, list(group))] if len(group) < len(MODALITIES) else [])
        within = np.logical_and.reduce(masks) if masks else None
        scope = Scope(view, within, matches, min(group) if query.per_modality else None)
        if not scope.is_empty:
            yield scope


def _having(view: View, phrases: Sequence[str]) -> Mask:
    """Returns a mask of all the parts of the items that contain any of the phrases."""
    either, parts = " OR ".join(phrases), view.parts
    rows = parts.rows_of_parts(fts.containing(view.db, view.collection.key, either))
    (described,) = metadata_words.containing(view.db, view.collection.key, [either])
    return np.isin(parts.items, np.concatenate([parts.items[rows[rows >= 0]], described]))


def _ranker(graphs: Graphs | None, query: Query) -> Rank:
    if query.mode == "keyword" or query.vector is None:
        return lambda some, depth: modes.by_keyword(some, query.text, depth)
    vector, own_graph = unit(query.vector, query.dimensions), query.dimensions is not None
    if query.mode == "hybrid":
        return lambda some, depth: modes.by_both(some, graphs, vector, query.text, depth, own_graph)
    return lambda some, depth: modes.by_vector(some, graphs, vector, depth, own_graph)


def _is_strong(candidate: Candidate, floor: float) -> bool:
    return candidate.relevance is None or candidate.relevance >= floor


def _best(tiers: Tiers, query: Query, wanted: int, page: Page) -> list[Hit]:
    selection = Selection(query)
    wanted += (
        query.mode == "auto"
    )  # Fetch one extra hit, to learn whether the next hit is below `min_relevance`.
    runs = tiers.runs(selection)
    # A table's rows wait only for strong hits. If any may be waiting after those, the ranking is read again from its start.
    rest = _select(selection, runs, max(query.min_relevance, DEFAULT_FLOOR), wanted)
    runs = tiers.runs(selection) if selection.files.has_waiting_rows else chain([rest], runs)
    selection.files.release_rows()
    if len(selection.hits) < wanted:
        page.left_out = bool(_select(selection, runs, query.min_relevance, wanted))
    return selection.hits


def _select(
    selection: Selection, runs: Iterator[list[Candidate]], floor: float, wanted: int
) -> list[Candidate]:
    """Adds hits until there are `wanted`. If a candidate below the floor ends that first, it returns the rest of that run."""
    for run in runs:
        strong = list(takewhile(lambda candidate: _is_strong(candidate, floor), run))
        selection.extend(run, wanted, len(strong))
        if len(selection.hits) == wanted:
            break
        if len(strong) < len(run):
            return run[len(strong) :]
    return []


def _matches(
    tiers: Tiers, scopes: Sequence[Scope], query: Query, page: Page, rank: Rank | None
) -> list[Candidate]:
    if query.mode == "keyword":
        return modes.by_keyword(scopes, query.text, sum(len(s.view.parts) for s in scopes) + 1).candidates
    # The second tier is deep enough, unless the query has hints, for which `auto` ranks only half as deep.
    runs = tiers.runs(growths=(_MOST_MATCHES // _FUSION_DEPTH + 1, 2), rank_deeper=rank)
    best = list(islice(chain.from_iterable(_until_weak(runs, query, page)), _MOST_MATCHES + 1))
    page.truncated = len(best) > _MOST_MATCHES
    return best[:_MOST_MATCHES]


def _until_weak(runs: Iterator[list[Candidate]], query: Query, page: Page) -> Iterator[list[Candidate]]:
    for run in runs:
        yield (strong := list(takewhile(lambda each: _is_strong(each, query.min_match_relevance), run)))
        if len(strong) < len(run):
            page.left_out = bool(query.sort)
            return


def _sorted(matches: list[Candidate], sort: Sort) -> list[Candidate]:
    """Sorts matches by a metadata field. Ties keep their ranking order, and items without the field come last."""
    keys: dict[int, facets.SortKey] = {}
    for view in {match.view for match in matches}:
        items = _items_of(view, matches)
        keys |= facets.sort_keys(view.db, view.collection.key, sort.field, items, largest=sort.is_descending)
    valued = [match for match in matches if match.item in keys]
    valued.sort(key=lambda match: keys[match.item], reverse=sort.is_descending)
    return valued + [match for match in matches if match.item not in keys]


def _items_of(view: View, matches: list[Candidate]) -> Ints:
    return distinct(view.parts.items[[match.row for match in matches if match.view is view]])


def _matching_items(
    view: View, scopes: Sequence[Scope], query: Query, matches: list[Candidate] | None
) -> Ints:
    """Returns the keys of the items that the facets should count."""
    if matches is not None and query.mode != "keyword":
        return _items_of(view, matches)
    is_matched = np.zeros(len(view.parts.part_counts), bool)
    for scope in (each for each in scopes if each.view is view):
        if query.mode == "keyword":
            is_matched[view.parts.items[scope.among(modes.keyword_rows(view, query.text))]] = True
        else:
            is_matched[view.parts.items[slice(None) if scope.mask is None else scope.mask]] = True
    return np.flatnonzero(is_matched)
