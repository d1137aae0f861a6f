"""A large graph is several hnswlib indexes, so that none holds the GIL for long."""

import shutil
from contextlib import closing

import msgspec
import numpy as np
import pytest

from index.hnsw import graph_files
from index.hnsw.graph import Graph
from index.hnsw.graph_files import read_header, write_header
from index.storage.format_1 import convert_graphs
from index.store import Store
from index.vectors import unit
from tests.index.support import NAME, clustered, find, graph_of, ids, numbered, put, remove

SIZE = 500
VECTORS = clustered(1800)
QUERIES = clustered(20, seed=1)


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr("index.hnsw.graph.SHARD_SIZE", SIZE)


@pytest.fixture
def transfers(monkeypatch):
    """The nodes that hnswlib saves or loads, in each call."""
    sizes = {"saved": [], "loaded": []}
    write, read = graph_files._write_index, graph_files._read_index

    def saving(index, path):
        sizes["saved"].append(index.element_count)
        write(index, path)

    def loading(path, dimensions):
        sizes["loaded"].append((index := read(path, dimensions)).element_count)
        return index

    monkeypatch.setattr(graph_files, "_write_index", saving)
    monkeypatch.setattr(graph_files, "_read_index", loading)
    return sizes


@pytest.fixture
def folder(tmp_path):
    with closing(Store(tmp_path / "data")) as store:
        put(store, numbered(VECTORS))
    return tmp_path / "data"


def recall(store, alive):
    shared = 0
    for query in QUERIES:
        hits, plan = find(store, query)
        assert plan == "funnel"
        wanted = alive[np.argsort(-np.einsum("ij,j->i", VECTORS[alive], query))[:10]]
        shared += len({int(hit.item.id) for hit in hits} & set(wanted.tolist()))
    return shared / (10 * len(QUERIES))


@pytest.mark.parametrize("order", ["mixed", "nearest together"])
@pytest.mark.parametrize("count", [1, 100, 700, 1800])
def test_a_walk_finds_the_nearest_of_all_shards(order, count):
    query = unit(QUERIES[0], 256)
    nearness = np.einsum("ij,j->i", unit(VECTORS, 256), query)
    rows = np.arange(len(VECTORS)) if order == "mixed" else np.argsort(-nearness)
    graph = Graph(256, 0)
    for batch in np.array_split(np.arange(len(rows)), 7):
        graph.extend(batch + 1, VECTORS[rows[batch]], 0)
    assert [len(shard) for shard in graph.shards] == [500, 500, 500, 300]
    found = rows[graph.walk(query, count) - 1]
    assert len(set(found)) == len(found) >= count
    assert (np.diff(nearness[found]) < 1e-5).all()
    assert np.isin(np.argsort(-nearness)[:count], found).mean() >= 0.99


def test_deletions_and_copies_hold_across_shards(folder):
    with closing(Store(folder)) as store:
        remove(store, range(0, 1800, 7))
        assert recall(store, np.flatnonzero(np.arange(1800) % 7)) >= 0.99
        put(store, numbered(VECTORS[1:2], 1800))
        assert sorted(ids(store, VECTORS[1], limit=2)) == ["1", "1800"]


def test_no_call_moves_more_than_a_shard_and_full_ones_are_saved_once(transfers, folder):
    assert transfers["saved"] == [500, 500, 500, 300]
    with closing(Store(folder)) as store:
        put(store, numbered(clustered(250, seed=2), 1800))
    assert transfers == {"loaded": [500, 500, 500, 300], "saved": [500, 500, 500, 300, 500, 50]}
    assert len(list(folder.glob("graphs/*.hnsw"))) == 5


def test_a_shards_lost_file_is_written_by_the_next_save(folder):
    with closing(Store(folder)) as store:
        graph_of(store)
        shutil.rmtree(folder / "graphs")
        put(store, numbered(QUERIES, 1800))
    with closing(Store(folder)) as store, store.view(NAME) as view:
        assert len(store.graphs.files.load(view, 256)) == 1820


def test_a_save_that_is_cut_short_leaves_the_graph_before_it(folder, monkeypatch):
    def fail(_):
        raise OSError("No header is written")

    with monkeypatch.context() as patch, closing(Store(folder)) as store:
        put(store, numbered(clustered(250, seed=2), 1800))
        patch.setattr(msgspec.msgpack, "encode", fail)
    with closing(Store(folder)) as store:
        with store.view(NAME) as view:
            assert len(store.graphs.files.load(view, 256)) == 1800
        assert len(graph_of(store)) == 2050


@pytest.mark.parametrize("number", range(4))
def test_any_damaged_shard_is_noticed(folder, caplog, number):
    path = sorted(folder.glob("graphs/*.hnsw"))[number]
    path.write_bytes(path.read_bytes()[:-1] + b"\xff")
    with closing(Store(folder)) as store:
        assert len(graph_of(store)) == 1800
    assert "Rebuilding" in caplog.text


def test_large_shards_in_hnswlibs_format_answer_until_they_are_cut_anew(tmp_path, monkeypatch, transfers):
    with monkeypatch.context() as patch:
        patch.setattr("index.hnsw.graph.SHARD_SIZE", 2 * SIZE)
        patch.setattr(graph_files, "_write_index", lambda index, path: index.save_index(str(path)))
        with closing(Store(tmp_path)) as store:
            put(store, numbered(VECTORS))
    with closing(Store(tmp_path)) as store:
        with store.graphs._tending:
            assert recall(store, np.arange(1800)) >= 0.99
        assert [len(shard) for shard in graph_of(store).shards] == [500, 500, 500, 300]
        assert recall(store, np.arange(1800)) >= 0.99
    assert transfers == {"loaded": [1000, 800], "saved": [500, 500, 500, 300]}


def in_old_layout(folder):
    """Rewrites the header as formats 1 and 2 did: the last shard's fields are the header's own."""
    (path,) = folder.glob("*.graph")
    header = msgspec.msgpack.decode(read_header(path))
    *earlier, last = [
        {"checksum": shard["checksum"], "nodes": shard["nodes"], "labels": shard["keys"]}
        for shard in header.pop("shards")
    ]
    last_label = header.pop("last_key")
    write_header(path, header | last | {"earlier": earlier, "last_label": last_label})


def test_an_old_graph_of_many_shards_is_converted(folder, transfers):
    in_old_layout(folder / "graphs")
    for _ in range(2):  # An upgrade may be interrupted, and run again.
        convert_graphs(folder / "graphs")
    with closing(Store(folder)) as store:
        assert recall(store, np.arange(1800)) >= 0.99
    assert transfers["loaded"] == [500, 500, 500, 300]


def test_an_old_graph_in_one_large_piece_is_rebuilt(tmp_path, monkeypatch, transfers):
    with monkeypatch.context() as patch:
        patch.setattr("index.hnsw.graph.SHARD_SIZE", 10_000)
        with closing(Store(tmp_path)) as store:
            put(store, numbered(VECTORS))
    in_old_layout(tmp_path / "graphs")
    convert_graphs(tmp_path / "graphs")
    with closing(Store(tmp_path)) as store:
        assert [len(shard) for shard in graph_of(store).shards] == [500, 500, 500, 300]
        assert recall(store, np.arange(1800)) >= 0.99
    assert transfers["loaded"] == []
