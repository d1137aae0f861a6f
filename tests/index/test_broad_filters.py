"""A broad filter is tested on a search's candidates. The hits must be those that listing its matches gives."""

import numpy as np
import pytest

from index.ranking import scope
from index.records.snapshot import View
from index.records.types import Part
from tests.index.support import clustered, find, item, put, remove

COUNT = 4000
VECTORS = clustered(COUNT)
QUERIES = clustered(10, seed=1)
NEARNESS = np.einsum("ij,j->i", VECTORS, QUERIES[0])
NUMBERS = np.arange(COUNT)
ALIVE = NUMBERS % 11 > 0
IS_IMAGE = NUMBERS % 5 == 0
FILTERS = [
    ({"n": {"$gte": 1000}}, NUMBERS >= 1000),
    ({"tags": {"$ne": "t0"}}, NUMBERS % 3 > 0),
    ({"$or": [{"tags": "t1"}, {"n": {"$lt": 2000}}]}, (NUMBERS % 3 == 1) | (NUMBERS < 2000)),
]


@pytest.fixture(scope="module")
def filled(module_store):
    def one(n):
        text = f"walrus {'ice ' * (n % 13)}"
        values = {"n": n, "tags": [f"t{n % 3}", "all"], "near": float(NEARNESS[n])}
        return item(n, metadata=values, parts=[Part("image" if IS_IMAGE[n] else "text", VECTORS[n], text)])

    put(module_store, list(map(one, range(COUNT))))
    remove(module_store, NUMBERS[~ALIVE])
    return module_store


@pytest.fixture(autouse=True)
def listings(monkeypatch):
    """Lets so small a collection be sampled and walked, and notes each listing of a filter's matches."""
    monkeypatch.setattr(scope, "_LEAST_SAMPLED", 1000)
    monkeypatch.setattr("index.hnsw.nearest._CODES_PER_CANDIDATE", 0)
    monkeypatch.setattr(View, "lists_quickly", lambda *_: False)
    made, matching = [], View.matching
    monkeypatch.setattr(View, "matching", lambda *arguments: made.append(1) or matching(*arguments))
    return made


def numbers(hits):
    return [int(hit.item.id) for hit in hits]


def nearest(query, allowed):
    cosines = np.where(allowed & ALIVE, np.einsum("ij,j->i", VECTORS, query), -2)
    return np.argsort(-cosines)[:10].tolist()


@pytest.mark.parametrize(("where", "matches"), FILTERS)
@pytest.mark.parametrize("modalities", [None, ["text"]])
def test_the_nearest_matches_are_found_without_listing(filled, listings, where, matches, modalities):
    allowed, shared = matches & ALIVE & ~(IS_IMAGE & bool(modalities)), 0
    for query in QUERIES:
        hits, plan = find(filled, query, where=where, modalities=modalities)
        assert (plan, len(hits)) == ("funnel", 10)
        assert allowed[numbers(hits)].all()
        shared += len(set(numbers(hits)) & set(nearest(query, allowed)))
    assert shared >= 98
    assert not listings


@pytest.mark.parametrize(("where", "matches"), FILTERS)
def test_exact_search_lists_them(filled, listings, where, matches):
    assert numbers(find(filled, QUERIES[0], where=where, exact=True)[0]) == nearest(QUERIES[0], matches)
    assert len(listings) == 1


def test_a_broad_filter_that_excludes_the_querys_neighbours(filled):
    bound = float(np.quantile(NEARNESS, 0.55))
    hits, _ = find(filled, QUERIES[0], where={"near": {"$lt": bound}})
    assert len(set(numbers(hits)) & set(nearest(QUERIES[0], NEARNESS.astype(float) < bound))) >= 9


def test_a_misleading_sample_loses_no_match(filled, monkeypatch):
    monkeypatch.setattr(scope, "_SPREAD", np.zeros(8))
    hits, plan = find(filled, QUERIES[0], where={"n": {"$lt": 6}})
    assert (sorted(numbers(hits)), plan) == ([1, 2, 3, 4, 5], "scan")


@pytest.mark.parametrize("where", [where for where, _ in FILTERS])
@pytest.mark.parametrize("options", [{}, {"per_modality": 3}, {"limit": 500}])
def test_keywords_find_the_same_either_way(filled, monkeypatch, where, options):
    sampled, _ = find(filled, text="walrus ice", mode="keyword", where=where, **options)
    monkeypatch.setattr(scope, "_LEAST_SAMPLED", COUNT + 1)
    listed, _ = find(filled, text="walrus ice", mode="keyword", where=where, **options)
    assert numbers(sampled) == numbers(listed) != []
