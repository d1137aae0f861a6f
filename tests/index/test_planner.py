import numpy as np
import pytest

from index.vectors import unit
from tests.index.support import clustered, find, graph_of, ids, item, put, remove

VECTORS = clustered(3000)
QUERIES = clustered(20, seed=1)
NEARNESS = VECTORS @ QUERIES[0]


@pytest.fixture(scope="module")
def filled(module_store):
    items = [item(n, v, metadata={"n": n, "near": float(NEARNESS[n])}) for n, v in enumerate(VECTORS)]
    put(module_store, items)
    return module_store


def truth(query, among=range(3000), dimensions=None):
    cosines = np.einsum("ij,j->i", unit(VECTORS[among], dimensions), unit(query, dimensions))
    return [str(among[n]) for n in np.argsort(-cosines)[:10]]


def recall(store, plan, among=range(3000), **options):
    shared = 0
    for query in QUERIES:
        hits, ran = find(store, query, **options)
        assert (ran, len(hits)) == (plan, 10)
        shared += len({hit.item.id for hit in hits} & set(truth(query, among, options.get("dimensions"))))
    return shared / (10 * len(QUERIES))


def test_the_default_is_a_funnel_scored_at_full_width(filled):
    assert recall(filled, "funnel") >= 0.98
    for hit in find(filled, QUERIES[0])[0]:
        assert hit.similarity == pytest.approx(NEARNESS[int(hit.item.id)], abs=1e-5)


def test_exact_scans(filled):
    assert recall(filled, "scan", exact=True) == 1


@pytest.mark.parametrize("size", [128, 256, 512, 768])
def test_each_size_searches_and_scores_in_its_own_graph(filled, size):
    graph_of(filled, size)
    assert recall(filled, "graph", dimensions=size) >= 0.98
    best = find(filled, QUERIES[0], dimensions=size)[0][0]
    cosine = unit(VECTORS[int(best.item.id)], size) @ unit(QUERIES[0], size)
    assert best.similarity == pytest.approx(cosine, abs=1e-5)


def test_a_narrow_filter_is_scanned(filled):
    assert recall(filled, "scan", range(200), where={"n": {"$lt": 200}}) == 1


def test_a_broad_filter_walks_the_graph(filled):
    assert recall(filled, "funnel", range(1000, 3000), where={"n": {"$gte": 1000}}) >= 0.98


@pytest.mark.parametrize(("share", "plan"), [(0.9, "funnel"), (0.4, "scan")])
def test_a_filter_that_excludes_the_querys_neighbours(filled, share, plan):
    bound = float(np.quantile(NEARNESS, share))
    hits, ran = find(filled, QUERIES[0], where={"near": {"$lt": bound}})
    wanted = truth(QUERIES[0], np.flatnonzero(NEARNESS.astype(float) < bound))
    assert (ran, len(hits)) == (plan, 10)
    assert len({hit.item.id for hit in hits} & set(wanted)) >= 9


@pytest.mark.parametrize("matching", [0, 3, 1024, 1025, 3000])
@pytest.mark.parametrize("limit", [1, 100, 1000])
def test_limit_hits_whenever_that_many_match(filled, matching, limit):
    found = ids(filled, QUERIES[1], where={"n": {"$lt": matching}}, limit=limit)
    assert len(set(found)) == len(found) == min(limit, matching)
    assert all(int(n) < matching for n in found)


def test_every_item_finds_itself_among_thousands_of_duplicates(store):
    vectors = [VECTORS[n // 8 + 1] if n % 8 == 0 else VECTORS[0] for n in range(3200)]
    put(store, [item(n, vector) for n, vector in enumerate(vectors)])
    for n in range(0, 3200, 8):
        hits, plan = find(store, vectors[n], limit=1)
        assert (hits[0].item.id, plan) == (str(n), "funnel")
    remove(store, [1])
    copies = ids(store, VECTORS[0], limit=300)
    assert len(set(copies) - {"1"}) == 300 and all(int(n) % 8 for n in copies)
