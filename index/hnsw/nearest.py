"""The planner: finds the parts nearest to a vector, by walking a graph or by scanning."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from index.hnsw.codes import Codes
from index.hnsw.graph import Graph
from index.hnsw.graphs import ALWAYS_SCANNED, SMALL_LAG, Graphs, lag
from index.ranking.scope import Scope
from index.records.snapshot import View
from index.vectors import Floats, Ints, unit

Plan = Literal["funnel", "graph", "scan", "keyword"]

_SHORTLIST = 100  # On real vectors at 256 dimensions, a shortlist this long holds the full-width top ten.
_AT_SIZE = 100_000
_QUICKLY_SCANNED = 4000
# For each shift of the query: the cosine that the wanted modality gains on the other modality.
_TURNS = (0.12, 0.12, 0.24)
_SAMPLE = 64
_CODES_PER_CANDIDATE = 24
_SCANNED_WHOLE = 2000  # Up to this many codes are compared at full width.
# With codes a candidate costs little, so the shortlist may be this many times its usual length.
_LONG_SHORTLIST = 3
# A walk can miss a few documents that are unlike all the others, such as long texts among short ones. Comparing the query
# with all the codes finds those, and up to this size it takes only a little longer.
_SMALL_GRAPH = 20_000


@dataclass(frozen=True)
class Nearest:
    rows: Ints  # In the part table, nearest first.
    similarities: Floats
    plan: Plan


def similarities(view: View, rows: Ints, query: Floats) -> Floats:
    """Exact cosines, at the query's width."""
    width = len(query)
    # Not a matrix product, in which a vector's cosine may depend on its position, so that equal vectors would not tie.
    blocks = [
        np.vecdot(block if block.shape[1] == width else unit(block, width), query)
        for block in view.vector_blocks(rows)
    ]
    cosines: Floats = np.concatenate(blocks) if blocks else np.empty(0, np.float32)
    return np.minimum(np.maximum(cosines, -1), 1)


def nearest(
    scope: Scope, graphs: Graphs | None, query: Floats, count: int, *, own_graph: bool, steers: bool = False
) -> Nearest:
    """Returns the `count` nearest parts, or all the allowed parts if there are fewer. With no `graphs`, the result is exact."""
    rows, plan = shortlist(scope, graphs, query, count, own_graph=own_graph, steers=steers)
    scores = similarities(scope.view, rows, query)
    best = (-scores).argsort(kind="stable")[:count]
    return Nearest(rows[best], scores[best], plan)


def shortlist(
    scope: Scope, graphs: Graphs | None, query: Floats, count: int, *, own_graph: bool, steers: bool = False
) -> tuple[Ints, Plan]:
    """Returns ascending rows among which the `count` nearest parts are. With codes, it returns few others.

    With `steers`, the query may be shifted towards the scope's modality. That loses a little recall, but avoids scanning a
    large modality whose vectors lie far from the query.
    """
    view, matches = scope.view, scope.vector_count()
    graph = None
    if graphs and (own_graph or view.collection.vector_count > ALWAYS_SCANNED):
        size = len(query) if own_graph else view.collection.space.funnel
        # A scan of a few vectors is not worth loading a graph for, but it uses the codes of a loaded graph.
        is_needed = own_graph or matches > ALWAYS_SCANNED
        graph = _choose_graph(view, graphs, size) if is_needed else graphs.loaded(view.collection, size)
    if graph is None:
        return scope.rows_with_vectors(), "scan"
    codes, rescored = _usable_codes(view, graph, query), graph.dimensions != len(query)
    wanted = max(_shortlist_size(len(graph), matches), 4 * count) if rescored else count
    plan: Plan = "funnel" if rescored else "graph"
    rows, longest = None, None
    if matches > ALWAYS_SCANNED:
        if codes and len(graph) <= _SMALL_GRAPH:
            rows, longest = scope.rows_with_vectors(), _LONG_SHORTLIST * wanted
        else:
            rows = _walked(scope, graph, query, matches, count, wanted, has_codes=bool(codes), steers=steers)
    if rows is None:
        rows = scope.rows_with_vectors()
        if codes and len(rows) > max(_SCANNED_WHOLE, _LONG_SHORTLIST * wanted):
            longest, plan = _LONG_SHORTLIST * wanted, "funnel"
        else:
            plan = "scan"
    return codes.contenders(view.parts, rows, query, count, longest) if codes else rows, plan


def _usable_codes(view: View, graph: Graph, query: Floats) -> Codes | None:
    codes = graph.codes
    return codes if codes and codes.width == len(query) and lag(codes, view) <= SMALL_LAG else None


def _choose_graph(view: View, graphs: Graphs, dimensions: int) -> Graph | None:
    graph = graphs.get(view, dimensions)
    funnel = view.collection.space.funnel
    if (graph is None or lag(graph, view) > SMALL_LAG) and dimensions > funnel:
        graph = graphs.get(view, funnel)
    return graph if graph is not None and len(graph) else None


def _shortlist_size(vectors: int, matches: int) -> int:
    """Returns the shortlist's size. It grows with the graph: ten times as many vectors need about twice the shortlist."""
    share = matches / max(vectors, matches, 1)
    return round(_SHORTLIST * math.pow(max(1, vectors / _AT_SIZE), 0.3) * max(0.8, math.pow(share, 0.1)))


def _walked(
    scope: Scope,
    graph: Graph,
    query: Floats,
    matches: int,
    count: int,
    wanted: int,
    *,
    has_codes: bool,
    steers: bool,
) -> Ints | None:
    """Returns about `wanted` candidate rows from the graph, and at least `count`.

    None if a scan is cheaper, or if the scope allows too few of the graph's results.
    """
    parts, version = scope.view.parts, scope.view.collection.version
    share = matches / max(len(graph), matches)
    # Deleted and filtered parts take up room among the nearest, so ask for more in proportion.
    asked = math.ceil(wanted / share)
    # Read this before the search, so that a vector added in between is not missed. A graph never loses a live vector.
    lacking = graph.lacking(parts, version)
    # A modality with few parts forms a separate cluster that an HNSW search often misses, so its parts are always scanned.
    islands = [rows for rows in parts.embedded_rows if 0 < len(rows) <= ALWAYS_SCANNED]
    turns = list(_TURNS) if steers and matches > _QUICKLY_SCANNED else []
    asked = min(asked, 2 * wanted) if turns else asked
    longest = _LONG_SHORTLIST * wanted
    while _is_walk_cheaper(asked, matches - wanted, has_codes=has_codes):
        walked = graph.walk(unit(query, graph.dimensions), asked)
        if walked is None:
            break
        rows = parts.rows_of_vectors(walked)
        found = scope.among(rows)
        if len(found) >= max(count, 0.8 * wanted):
            found = found[: longest if has_codes else wanted]
            if not (islands or len(lacking)):
                return np.sort(found)
            others = [scope.among(lacking), *(scope.among(each, are_few=True) for each in islands)]
            return np.unique(np.concatenate([found, *others]))
        if turns and len(foreign := _of_other_modalities(scope, rows)) > len(rows) / 2:
            query = _steered(scope, query, foreign, turns.pop(0))
        else:
            # If the scope rules out the query's neighbours, many matches are about equally near, and a short list would miss some.
            wanted = longest if len(found) < wanted / 8 and scope.modality is None else wanted
            asked = math.ceil(max(asked, len(walked)) * min(8, 1.5 * wanted / max(1, len(found))))
    return None


def _is_walk_cheaper(candidates: int, scanned: int, *, has_codes: bool) -> bool:
    """A candidate from a graph costs about as much as a vector from the database, and as many codes."""
    is_long = has_codes and candidates > _SHORTLIST
    return candidates + is_long * (candidates - _SHORTLIST) * _CODES_PER_CANDIDATE < scanned


def _of_other_modalities(scope: Scope, rows: Ints) -> Ints:
    alive: Ints = rows[rows >= 0]
    return np.asarray(alive[scope.view.parts.modalities[alive] != scope.modality], np.int64)


def _steered(scope: Scope, query: Floats, others: Ints, gain: float) -> Floats:
    """Shifts the query vector towards the scope's modality, so that the HNSW search reaches that modality's vectors.

    A text query is nearer to every text than to any picture, so an unshifted search would find no pictures.
    """
    assert scope.modality is not None
    view = scope.view
    theirs = np.bincount(view.parts.modalities[others]).argmax()
    own, other = (
        np.concatenate(list(view.vector_blocks(rows[:: len(rows) // _SAMPLE + 1]))).mean(axis=0)
        for rows in (view.parts.embedded_rows[scope.modality], view.parts.embedded_rows[theirs])
    )
    gap = (own - other)[: len(query)]
    return np.asarray(query + gap * gain / max(float(np.einsum("i,i", gap, gap)), gain), np.float32)
