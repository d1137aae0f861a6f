"""The planner: finds the parts nearest to a vector, by walking a graph or by scanning."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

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
_WALK_COST = 1.0  # The cost of one candidate from a graph, in scanned vectors.


@dataclass(frozen=True)
class Nearest:
    rows: Ints  # In the part table, nearest first.
    similarities: Floats
    plan: Plan


def similarities(view: View, rows: Ints, query: Floats) -> Floats:
    """Exact cosines, at the query's width."""
    width = len(query)
    # einsum, as a matrix product would wake BLAS threads, which cost more than they save here.
    blocks = [
        np.einsum("ij,j->i", block if block.shape[1] == width else unit(block, width), query)
        for block in view.vector_blocks(rows)
    ]
    return np.concatenate(blocks).clip(-1, 1) if blocks else np.empty(0, np.float32)


def nearest(
    scope: Scope, graphs: Graphs | None, query: Floats, count: int, *, own_graph: bool, steers: bool = False
) -> Nearest:
    """Returns the `count` nearest parts, or all the allowed parts if there are fewer. With no `graphs`, the result is exact.

    With `steers`, the query may be shifted towards the scope's modality. That loses a little recall, but avoids scanning a
    large modality whose vectors lie far from the query.
    """
    view, matches = scope.view, scope.vector_count()
    rows: Ints | None = None
    plan: Plan = "scan"
    if graphs and (own_graph or matches > ALWAYS_SCANNED):
        graph = _choose_graph(view, graphs, len(query) if own_graph else view.collection.space.funnel)
        if graph is not None and matches > ALWAYS_SCANNED:
            rescored = graph.dimensions != len(query)
            rows = _shortlist(scope, graph, query, matches, count, rescored=rescored, steers=steers)
            plan = "scan" if rows is None else "funnel" if rescored else "graph"
    if rows is None:
        rows = scope.rows_with_vectors()
    scores = similarities(view, rows, query)
    best = np.argsort(-scores, kind="stable")[:count]
    return Nearest(rows[best], scores[best], plan)


def _choose_graph(view: View, graphs: Graphs, dimensions: int) -> Graph | None:
    graph = graphs.get(view, dimensions)
    funnel = view.collection.space.funnel
    if (graph is None or lag(graph, view) > SMALL_LAG) and dimensions > funnel:
        graph = graphs.get(view, funnel)
    return graph if graph is not None and len(graph) else None


def _shortlist_size(vectors: int, share: float) -> int:
    """Returns the shortlist's size. It grows with the graph: ten times as many vectors need about twice the shortlist."""
    return round(_SHORTLIST * math.pow(max(1, vectors / _AT_SIZE), 0.3) * max(0.8, math.pow(share, 0.1)))


def _shortlist(
    scope: Scope, graph: Graph, query: Floats, matches: int, count: int, *, rescored: bool, steers: bool
) -> Ints | None:
    """Returns candidate rows from the graph.

    None if a scan is cheaper, or if the scope allows too few of the graph's results.
    """
    parts, version = scope.view.parts, scope.view.collection.version
    share = matches / max(len(graph), matches)
    wanted = max(_shortlist_size(len(graph), share), 4 * count) if rescored else count
    # Deleted and filtered parts take up room among the nearest, so ask for more in proportion.
    asked = math.ceil(wanted / share)
    # Read this before the search, so that a vector added in between is not missed. A graph never loses a live vector.
    lacking = graph.lacking(parts, version)
    # A modality with few parts forms a separate cluster that an HNSW search often misses, so its parts are always scanned.
    islands = np.concatenate(
        [lacking[:0], *(rows for rows in parts.embedded_rows if len(rows) <= ALWAYS_SCANNED)]
    )
    turns = list(_TURNS) if steers and matches > _QUICKLY_SCANNED else []
    asked = min(asked, 2 * wanted) if turns else asked
    while asked * _WALK_COST + wanted < matches:
        walked = graph.walk(unit(query, graph.dimensions), asked)
        if walked is None:
            break
        rows = parts.rows_of_vectors(walked)
        found = scope.among(rows)
        if len(found) >= max(count, 0.8 * wanted):
            return np.unique(
                np.concatenate([found[:wanted], scope.among(lacking), scope.among(islands, are_few=True)])
            )
        if turns and len(others := _of_other_modalities(scope, rows)) > len(rows) / 2:
            query = _steered(scope, query, others, turns.pop(0))
        else:
            asked = math.ceil(max(asked, len(walked)) * min(8, 1.5 * wanted / max(1, len(found))))
    return None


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
