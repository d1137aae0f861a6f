"""Graphs as caches: upkeep, the memory budget, restarts, and writes during searches."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from index.hnsw.graph import memory_needed
from index.hnsw.graph_files import Untrusted
from index.ranking.index_search import search
from index.ranking.query import Query
from index.store import DATABASE_NAME, Store
from tests.index.support import (
    NAME,
    SPACE,
    clustered,
    find,
    graph_of,
    ids,
    item,
    numbered,
    put,
    remove,
    statuses,
)

COUNT = 1200  # Enough for the planner to prefer a graph.
VECTORS = clustered(COUNT)
OTHERS = clustered(100, seed=2)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved")
    with closing(Store(path)) as store:
        put(store, numbered(VECTORS))
    return path


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "data")


@pytest.fixture
def filled(folder):
    with closing(Store(folder)) as store:
        yield store


def best(store, vector, **options):
    hits, plan = find(store, vector, **options)
    return hits[0].item.id, plan


def test_tombstones_past_a_share_trigger_a_rebuild(filled):
    remove(filled, range(100))
    assert len(graph_of(filled)) == COUNT
    assert min(map(int, ids(filled, VECTORS[0]))) >= 100
    remove(filled, range(100, 400))
    assert len(graph_of(filled)) == COUNT - 400


def test_an_emptied_collection_fills_again(filled):
    remove(filled, range(COUNT))
    assert len(graph_of(filled)) == 0
    put(filled, numbered(VECTORS))
    assert best(filled, VECTORS[7]) == ("7", "funnel")


def test_with_no_room_for_a_graph_a_scan_answers(folder):
    with closing(Store(folder, memory_needed(COUNT, 256) - 1)) as store:
        assert best(store, VECTORS[7]) == ("7", "scan")
        assert statuses(store) == {256: "over_budget"}


def test_with_no_room_for_a_wider_graph_the_funnel_answers(folder):
    with closing(Store(folder, memory_needed(COUNT, 768))) as store:
        assert best(store, VECTORS[7], dimensions=768) == ("7", "funnel")
        assert statuses(store) == {256: "ready"}


def test_a_graph_in_use_stays_and_the_one_over_the_budget_is_scanned(folder, monkeypatch):
    with closing(Store(folder, memory_needed(COUNT + 50, 256))) as store:
        first = graph_of(store)
        put(store, numbered(VECTORS), "other")
        for _ in range(3):
            assert best(store, VECTORS[7], names=["other"]) == ("7", "scan")
            assert best(store, VECTORS[7]) == ("7", "funnel")
        assert graph_of(store) is first
        assert (statuses(store), statuses(store, "other")) == ({256: "ready"}, {256: "over_budget"})
        monkeypatch.setattr("index.hnsw.graphs._IDLE_SECONDS", 0)
        assert len(graph_of(store, name="other")) == COUNT
        assert (statuses(store), statuses(store, "other")) == ({256: "unloaded"}, {256: "ready"})


def test_many_small_collections_hold_few_graphs(store):
    for number in range(40):
        put(store, numbered(OTHERS[:3]), f"c{number}")
        assert best(store, OTHERS[1], names=[f"c{number}"], dimensions=128) == ("1", "scan")
    assert store.graphs.memory_by_dimensions().total() <= 8 * memory_needed(3, 256)
    put(store, numbered(VECTORS), "c39")
    assert best(store, VECTORS[7], names=["c39"]) == ("7", "funnel")


def test_another_size_does_not_push_out_its_own_funnel(folder, monkeypatch):
    monkeypatch.setattr("index.hnsw.graphs._IDLE_SECONDS", 0)
    with closing(Store(folder, memory_needed(COUNT, 256) + memory_needed(COUNT, 128))) as store:
        graph_of(store)
        put(store, numbered(OTHERS), "other")
        graph_of(store, 128)
        assert statuses(store) == {128: "ready", 256: "ready"}


def test_configured_sizes_come_and_go(store):
    put(store, numbered(OTHERS))
    store.configure(NAME, SPACE, {"dimensions": (512,)})
    assert statuses(store) == {256: "ready", 512: "ready"}
    store.configure(NAME, SPACE, {"dimensions": ()})
    assert statuses(store) == {256: "ready"}


def test_a_saved_graph_serves_the_first_search(filled):
    with filled.view(NAME) as view:
        assert len(filled.graphs.files.load(view, 256)) == COUNT
    assert best(filled, VECTORS[7]) == ("7", "funnel")


@pytest.mark.parametrize("ending", ["graph", "hnsw"])
@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "flipped"])
def test_a_damaged_graph_is_rebuilt(folder, caplog, ending, damage):
    (path,) = folder.glob(f"graphs/*.{ending}")
    content = path.read_bytes()
    flipped = content[:99] + bytes([content[99] ^ 1]) + content[100:]
    path.unlink()
    if damage != "missing":
        path.write_bytes({"empty": b"", "cut": content[:-100], "flipped": flipped}[damage])
    with closing(Store(folder)) as store:
        assert ids(store, VECTORS[7])[0] == "7"
        assert len(graph_of(store)) == COUNT
        assert best(store, VECTORS[7]) == ("7", "funnel")
    assert ("Rebuilding" in caplog.text) == ((ending, damage) != ("graph", "missing"))


def test_a_graph_behind_the_database_is_caught_up(saved, folder, caplog):
    with closing(Store(folder)) as store:
        put(store, numbered(OTHERS[:50]))
    shutil.rmtree(folder / "graphs")
    shutil.copytree(saved / "graphs", folder / "graphs")
    with closing(Store(folder)) as store:
        assert best(store, OTHERS[7]) == ("7", "funnel")
        assert find(store, VECTORS[7])[0][0].similarity < 0.99
        assert len(graph_of(store)) == COUNT + 50
    assert "Rebuilding" not in caplog.text


@pytest.mark.parametrize("written_since", [0, 50])
def test_a_graph_ahead_of_a_restored_database_is_not_trusted(saved, folder, written_since):
    with closing(Store(folder)) as store:
        put(store, numbered(OTHERS[:50], COUNT))
    shutil.copy(saved / DATABASE_NAME, folder)
    with closing(Store(folder, index_memory=0)) as store:
        put(store, numbered(OTHERS[50 : 50 + written_since], COUNT))
        with store.view(NAME) as view, pytest.raises(Untrusted):
            store.graphs.files.load(view, 256)


def test_a_snapshot_finds_a_part_that_the_graph_never_took_in(filled, monkeypatch):
    graph_of(filled)
    with monkeypatch.context() as patch:
        patch.setattr(filled.graphs, "follow", lambda *_: None)  # As if the next write came first.
        patch.setattr(filled.graphs, "_catch_up", lambda *_: False)
        put(filled, [item("a", OTHERS[0])])
        with filled.view(NAME) as view:
            put(filled, [item("a", OTHERS[1])])
            patch.undo()
            assert len(graph_of(filled)) == COUNT + 1
            page = search([view], filled.graphs, Query(OTHERS[0]))
            hits, plan = page.hits, page.plan
    assert (hits[0].item.id, plan) == ("a", "funnel")
    assert hits[0].similarity == pytest.approx(1, abs=1e-5)


def test_searches_during_replacements_never_miss_an_item(filled):
    done = threading.Event()

    def replace(first):
        for turn in range(12):
            put(filled, [item(n, VECTORS[n], f"turn {turn}") for n in range(first, first + 20)])

    def look():
        plans = set()
        while not done.is_set():
            for n in range(0, 40, 5):
                hits, plan = find(filled, VECTORS[n])
                found = [hit.item.id for hit in hits]
                assert (found[0], len(set(found))) == (str(n), 10)
                plans.add(plan)
        return plans

    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(look) for _ in range(2)]
        try:
            list(pool.map(replace, [0, 20]))
            filled.graphs.tend()
        finally:
            done.set()
        assert all("funnel" in reader.result() for reader in readers)


def test_a_bulk_load_is_searchable_before_its_graph_has_caught_up(store, monkeypatch):
    monkeypatch.setattr("index.hnsw.graphs._LARGE", 1100)
    vectors = clustered(1800)
    put(store, numbered(vectors[:1200]))
    with store.graphs._tending:
        put(store, numbered(vectors[1200:], 1200))
        assert statuses(store) == {256: "building"}
        assert ids(store, vectors[-1], limit=1) == ["1799"]
    assert len(graph_of(store)) == 1800
