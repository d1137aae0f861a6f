"""A deleted vector leaves the data folder, however few others are deleted."""

import shutil
import time
from contextlib import closing

import pytest

from index.store import Store
from index.vectors import unit
from tests.index.support import clustered, find, graph_of, numbered, put, remove
from tests.servers import eventually

VECTORS = clustered(1500)
DAY = 24 * 3600


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    """Three shards, which count as a large graph."""
    for module in ("graph", "graphs"):
        monkeypatch.setattr(f"index.hnsw.{module}.SHARD_SIZE", 600)
    monkeypatch.setattr("index.hnsw.graphs._LARGE", 1000)
    monkeypatch.setattr("index.hnsw.graphs._LOOK_SECONDS", 0.05)


@pytest.fixture
def folder(tmp_path):
    with closing(Store(tmp_path)) as store:
        put(store, numbered(VECTORS))
        for size in (128, 256):
            graph_of(store, size)
    return tmp_path


@pytest.fixture
def let_a_day_pass(monkeypatch):
    now = time.time
    return lambda: monkeypatch.setattr("time.time", lambda: now() + DAY)


def is_stored(folder, number):
    forms = [
        VECTORS[number][:8].tobytes(),
        *(unit(VECTORS[[number]], size).tobytes()[:32] for size in (128, 256)),
    ]
    try:
        contents = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    except FileNotFoundError:  # A save is under way.
        return True
    return any(form in content for form in forms for content in contents)


def assert_sound(store, deleted):
    assert len(graph_of(store)) == len(VECTORS) - len(deleted)
    for number in sorted({0, 599, 601, 1199, 1200, 1498} - set(deleted)):
        hits, plan = find(store, VECTORS[number])
        assert (hits[0].item.id, plan) == (str(number), "funnel")


@pytest.mark.parametrize("deleted", [[7], [600], [1499], [7, 600, 1499]], ids=str)
def test_an_idle_server_rebuilds_only_the_shards_that_need_it(folder, let_a_day_pass, deleted):
    with closing(Store(folder)) as store:
        before = graph_of(store).shards
        remove(store, deleted)
        assert graph_of(store).shards == before
        assert all(is_stored(folder / "graphs", number) for number in deleted)
        let_a_day_pass()
        eventually(lambda: not any(is_stored(folder, number) for number in deleted))
        assert len(set(before) - set(graph_of(store).shards)) == len(deleted)
        assert_sound(store, deleted)
    with closing(Store(folder)) as store:
        assert graph_of(store).saved_count == len(VECTORS) - len(deleted)
        put(store, numbered(VECTORS[deleted[0] : deleted[0] + 1], deleted[0]))
        assert_sound(store, deleted[1:])


@pytest.mark.parametrize("index_memory", [0, 1 << 30])
def test_a_restart_does_not_forget_a_graph_that_nobody_loads(folder, let_a_day_pass, index_memory):
    with closing(Store(folder)) as store:
        remove(store, [7])
    assert is_stored(folder, 7)
    let_a_day_pass()
    with closing(Store(folder, index_memory)):
        eventually(lambda: not is_stored(folder, 7))
        assert is_stored(folder, 8)


def test_a_shard_that_a_crash_left_behind_goes_too(folder):
    (graph, *_) = folder.glob("graphs/*-256.*.hnsw")
    stray = shutil.copy(graph, graph.with_name(graph.name.split(".")[0] + ".00000000.hnsw"))
    with closing(Store(folder)):
        eventually(lambda: not stray.exists())
    assert graph.exists()


def test_a_small_collection_leaves_none_behind_when_the_server_stops(tmp_path):
    with closing(Store(tmp_path)) as store:
        put(store, numbered(VECTORS[:50]))
    with closing(Store(tmp_path)) as store:
        assert is_stored(tmp_path / "graphs", 7)
        remove(store, [7])
    assert not is_stored(tmp_path, 7)
