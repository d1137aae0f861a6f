"""Requests are answered while a large graph is loaded or saved."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from index.hnsw import graph_files
from tests.index.support import clustered
from tests.servers import encoded, eventually

VECTORS = clustered(2400)


def add(server, name, numbers):
    server.add(
        name, *({"id": n, "text": f"walrus {n}", "vector": encoded(VECTORS[n].tobytes())} for n in numbers)
    )


def best(server, name, **query):
    query = query or {"vector": VECTORS[7].tolist()}
    return server.ok("POST", f"/collections/{name}/search", query, timeout=20)["results"][0]["id"]


@pytest.fixture
def restarted(start_server, monkeypatch, walking):
    monkeypatch.setattr("index.hnsw.graph.SHARD_SIZE", 500)
    monkeypatch.setattr("index.hnsw.graphs._LARGE", 1150)
    server = start_server()
    add(server, "large", range(1200))
    add(server, "small", range(1100))
    server.stop()
    return start_server()


@pytest.fixture
def between_shards(restarted, monkeypatch):
    """Holds loads and saves at their second shard. The events say that one is held, and let it go on."""
    is_held, may_go_on, seen, checksum = threading.Event(), threading.Event(), [], graph_files._checksum

    def held(path):
        seen.append(path)
        if len(seen) == 2:
            is_held.set()
            may_go_on.wait(60)
        return checksum(path)

    yield lambda: monkeypatch.setattr(graph_files, "_checksum", held), is_held, may_go_on
    may_go_on.set()


def test_during_a_load(restarted, between_shards):
    hold, is_held, may_go_on = between_shards
    hold()
    searches = 2 * restarted.service.pools.reads.workers
    with ThreadPoolExecutor(searches) as pool:
        try:
            waiting = [pool.submit(best, restarted, "large") for _ in range(searches)]
            eventually(is_held.is_set)
            for _ in range(5):
                assert restarted.ok("GET", "/health", timeout=20)["status"] == "ok"
                assert best(restarted, "small") == "7"
                assert best(restarted, "large", query="7", mode="keyword") == "7"
            assert not any(search.done() for search in waiting)
        finally:
            may_go_on.set()
        assert {search.result() for search in waiting} == {"7"}


def test_during_a_save(restarted, between_shards):
    hold, is_held, may_go_on = between_shards
    assert best(restarted, "large") == "7"
    hold()
    add(restarted, "large", range(1200, 2400))
    eventually(is_held.is_set)
    assert restarted.ok("GET", "/health", timeout=20)["status"] == "ok"
    assert best(restarted, "large") == "7"
    assert best(restarted, "large", vector=VECTORS[-1].tolist()) == "2399"
    may_go_on.set()
