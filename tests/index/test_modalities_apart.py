"""A graph holds all modalities, and each lies in a region of its own."""

import numpy as np
import pytest

from index.hnsw import nearest
from index.ranking.scope import Scope
from index.records.types import Part
from index.vectors import unit
from tests.index.support import NAME, clustered, graph_of, item, put

GAP = unit(np.random.default_rng(0).normal(size=(3, 768)).astype(np.float32))
TEXTS, PICTURES, SOUNDS = (unit(clustered(n, seed) + GAP[seed]) for seed, n in enumerate((2000, 2000, 5)))
QUERIES = unit(clustered(10, 9) + GAP[0])


@pytest.fixture(scope="module")
def filled(module_store):
    kinds = {"audio": SOUNDS, "text": TEXTS, "image": PICTURES}
    put(
        module_store,
        [item(f"{k}{n}", v, parts=[Part(k, v)]) for k, own in kinds.items() for n, v in enumerate(own)],
    )
    graph_of(module_store)
    return module_store


def test_a_walk_is_steered_to_a_large_modality_instead_of_scanning_it(filled, monkeypatch):
    monkeypatch.setattr(nearest, "_QUICKLY_SCANNED", 1500)
    monkeypatch.setattr(nearest, "_CODES_PER_CANDIDATE", 0)  # As if the collection were too large to scan.
    graph, walks = graph_of(filled), []
    walk = graph.walk
    monkeypatch.setattr(graph, "walk", lambda query, count: walks.append(count) or walk(query, count))
    with filled.view(NAME) as view:
        pictures, shared = Scope(view, None, None).by_modality()[1], 0
        for query in QUERIES:
            steered = nearest.nearest(pictures, filled.graphs, query, 10, own_graph=False, steers=True)
            scanned = nearest.nearest(pictures, None, query, 10, own_graph=False)
            assert (steered.plan, scanned.plan) == ("funnel", "scan")
            shared += len(np.intersect1d(steered.rows, scanned.rows))
        assert len(walks) > len(QUERIES)
        steered_nodes = sum(walks)
        for query in QUERIES:
            nearest.nearest(pictures, filled.graphs, query, 10, own_graph=False)
    assert shared >= 95
    assert steered_nodes < (sum(walks) - steered_nodes) / 2


def test_a_modality_with_few_parts_is_found_even_where_no_walk_reaches_it(filled, monkeypatch):
    graph = graph_of(filled)
    walk = graph.walk
    monkeypatch.setattr(graph, "walk", lambda _, count: walk(unit(TEXTS[0], 256), count))
    with filled.view(NAME) as view:
        found = nearest.nearest(Scope(view, None, None), filled.graphs, SOUNDS[0], 1, own_graph=False)
    assert (found.plan, found.similarities[0]) == ("funnel", pytest.approx(1))
