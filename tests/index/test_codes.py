"""Vectors rounded to bytes narrow a search's candidates, and must never change its hits."""

from contextlib import closing

import numpy as np
import pytest

from index.hnsw import codes, graph
from index.ranking.index_search import search
from index.ranking.query import Query
from index.records import snapshot
from index.store import Store
from index.vectors import unit
from tests.index.support import NAME, clustered, find, graph_of, item, numbered, put, remove, statuses

COUNT = 2400
# As with a real model, all the vectors have much in common.
VECTORS, QUERIES = (unit(clustered(count, seed) + clustered(1, 7)) for seed, count in enumerate((COUNT, 20)))
NARROW = {"n": {"$lt": 900}}


@pytest.fixture(scope="module")
def filled(module_store):
    put(module_store, numbered(VECTORS))
    assert len(graph_of(module_store).codes) == COUNT
    return module_store


@pytest.fixture
def reads(monkeypatch):
    """The number of vectors that each read takes from the database."""
    counts, read = [], snapshot.read_vectors
    monkeypatch.setattr(snapshot, "read_vectors", lambda db, keys: counts.append(len(keys)) or read(db, keys))
    return counts


def scored(hits):
    return [(hit.item.id, hit.similarity) for hit in hits]


@pytest.mark.parametrize(("where", "plan"), [(None, "funnel"), (NARROW, "scan")])
def test_few_vectors_are_read_for_the_same_hits(filled, reads, where, plan):
    found = [find(filled, query, where=where) for query in QUERIES]
    assert sum(reads) < 20 * len(QUERIES)
    for query, (hits, ran) in zip(QUERIES, found, strict=True):
        assert (scored(hits), ran) == (scored(find(filled, query, where=where, exact=True)[0]), plan)


def test_many_matches_are_shortlisted_by_their_first_dimensions_without_a_walk(filled, reads, monkeypatch):
    monkeypatch.setattr("index.hnsw.nearest._SCANNED_WHOLE", 500)
    monkeypatch.setattr(graph_of(filled), "walk", None)
    for query in QUERIES:
        hits, plan = find(filled, query, where={"n": {"$lt": 1100}})
        wanted = np.argsort(-(VECTORS[:1100] @ query))[:10].tolist()
        assert ([int(hit.item.id) for hit in hits], plan) == (wanted, "funnel")
    assert sum(reads) < 20 * len(QUERIES)


@pytest.mark.parametrize(("where", "first"), [(None, 0), ({"n": {"$gte": 400}}, 400)])
def test_a_small_collection_finds_what_no_walk_reaches(filled, monkeypatch, where, first):
    monkeypatch.undo()
    walk = graph_of(filled).walk
    monkeypatch.setattr(graph_of(filled), "walk", lambda query, count: walk(-query, count))
    for query in QUERIES:
        wanted = first + np.argsort(-(VECTORS[first:] @ query))[:10]
        assert [int(hit.item.id) for hit in find(filled, query, where=where)[0]] == wanted.tolist()


def test_matches_that_are_about_equally_near_are_all_compared_at_full_width(filled):
    own, rng = graph_of(filled).codes, np.random.default_rng(0)
    with filled.view(NAME) as view:
        for query in unit(QUERIES + 0.03 * rng.normal(size=QUERIES.shape).astype(np.float32)):
            far = np.argsort(VECTORS @ query)[: COUNT // 2]
            assert np.isin(far[-10:], own.contenders(view.parts, np.sort(far), query, 10, 100)).all()


def test_vectors_that_differ_by_less_than_rounding_keep_their_order(store):
    close = unit(VECTORS[0] + 2e-3 * clustered(200, seed=3))
    put(store, numbered(np.concatenate([close, VECTORS[1:1000]])))
    assert graph_of(store).codes
    for query in close[:5] + QUERIES[:5]:
        exact, _ = find(store, query, where=NARROW, exact=True)
        assert scored(find(store, query, where=NARROW)[0]) == scored(exact)


def test_hits_follow_each_kind_of_write(store):
    def check():
        for query in QUERIES[:4]:
            exact, _ = find(store, query, where=NARROW, exact=True)
            assert scored(find(store, query, where=NARROW)[0]) == scored(exact)

    put(store, numbered(VECTORS[:1200]))
    graph_of(store)
    writes = [
        lambda: put(store, [item("new", QUERIES[0], metadata={"n": 0})]),
        lambda: remove(store, [3, *(hit.item.id for hit in find(store, QUERIES[1], where=NARROW)[0])]),
        lambda: put(store, [item("new", QUERIES[2], metadata={"n": 0})]),
    ]
    for write in writes:
        with store.graphs._tending:  # The codes stay behind.
            write()
            check()
        assert graph_of(store).codes.last_key == graph_of(store).last_key
        check()


def test_a_snapshot_finds_a_vector_that_never_got_a_code(store):
    put(store, numbered(VECTORS[:1100]))
    with store.graphs._tending:
        put(store, [item("a", QUERIES[0])])
        older = store.view(NAME)
        view = older.__enter__()
        put(store, [item("a", QUERIES[1])])
    try:
        assert len(graph_of(store).codes) == 1101
        assert search([view], store.graphs, Query(QUERIES[0])).hits[0].item.id == "a"
    finally:
        older.__exit__(None, None, None)


def test_codes_make_way_for_a_graph(tmp_path):
    budget = graph.memory_needed(1100, 256) + graph.memory_needed(1100, 128)
    assert budget > graph.memory_needed(1100, 256) + codes.memory_needed(1100, 768)
    with closing(Store(tmp_path, budget)) as store:
        put(store, numbered(VECTORS[:1100]))
        assert graph_of(store).codes
        graph_of(store, 128)
        assert (graph_of(store).codes, statuses(store)) == (None, {128: "ready", 256: "ready"})
        assert store.graphs.memory_by_dimensions().total() == budget
        hits, plan = find(store, VECTORS[7])
        assert (hits[0].item.id, plan) == ("7", "funnel")
