"""The stores that are timed. The servers are called through the same thin client."""

import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import psutil

from bench.search.data import BUCKETS, rank
from bench.server import Client, free_port, memory_of, running, serving
from index.vectors import Floats

BATCH = 5000  # About the most that Chroma takes at once.
os.environ["ANONYMIZED_TELEMETRY"] = "False"  # For Chroma.


class Store(Protocol):
    name: str
    efforts: tuple[Any, ...]  # Settings to try, quickest first.

    def add(self, vectors: Floats) -> None: ...

    def use(self, effort: Any) -> None: ...

    def search(self, query: Floats, below: int | None) -> list[int]: ...


class _Server:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self._running = folder, stack.enter_context(ExitStack())
        self.start()
        self._empty = memory_of(self._pid)

    def _launch(self) -> tuple[int, int]:
        raise NotImplementedError

    def request(self, query: Floats, below: int | None) -> tuple[str, object]:
        """The path and the body of a search."""
        raise NotImplementedError

    def start(self) -> None:
        self.stop()
        self._pid, self.port = self._launch()
        self.client = Client(self.port)

    def stop(self) -> None:
        self._running.close()

    def await_idle(self) -> None:
        """Waits until its background work has ended, and opens a new connection."""
        server = psutil.Process(self._pid)
        while server.cpu_percent(0.3) > 10:
            pass
        self.client.connect()

    def memory(self) -> int:
        """What it holds beyond what it did when empty."""
        return memory_of(self._pid) - self._empty


class Crossfind(_Server):
    name = "crossfind"
    checkout: Path | None = None  # The code to run, if not this.
    efforts = ("default", 128, 256, 768)

    def _launch(self) -> tuple[int, int]:
        server = self._running.enter_context(serving(data=self.folder, checkout=self.checkout))
        self._dimensions = None
        return server.process.pid, server.port

    def add(self, vectors: Floats, texts: list[str] | None = None) -> None:
        self.client.connect()
        for start in range(0, len(vectors), BATCH):
            self.send(vectors[start : start + BATCH], texts and texts[start : start + BATCH], first=start)
        self.await_graphs()
        self.await_idle()

    def send(
        self, vectors: Floats, texts: list[str] | None = None, first: int = 0, collection: str = "c"
    ) -> None:
        """One request, with ids that count up from `first`."""
        items = [
            {
                "id": n,
                "vector": vector.tobytes(),
                "metadata": {"bucket": n % BUCKETS} if texts else {"rank": rank(n)},
                "text": texts and texts[n - first],
            }
            for n, vector in enumerate(vectors, first)
        ]
        self.client.call(f"/collections/{collection}/add", {"items": items})

    def use(self, effort: Any) -> None:
        self._dimensions = None if effort == "default" else effort
        self.client.connect()
        self.search(np.ones(768, np.float32), None)
        self.await_graphs()

    def read_through(self) -> None:
        """Puts its database in the system's cache, as their trials of each setting do for the peers."""
        self.client.call("/collections/c/search", {"vector": [1] * 768, "exact": True})

    def await_graphs(self) -> None:
        self.client.wait_until(
            "/collections/c", lambda c: all(i["status"] != "building" for i in c["indexes"])
        )

    def request(self, query: Floats, below: int | None) -> tuple[str, object]:
        where = below and {"rank": {"$lt": below}}
        return "/collections/c/search", {
            "vector": query.tolist(),
            "filter": where,
            "dimensions": self._dimensions,
        }

    def search(self, query: Floats, below: int | None) -> list[int]:
        return [int(hit["id"]) for hit in self.client.call(*self.request(query, below))["results"]]


class Chroma(_Server):
    name = "Chroma"
    efforts = (50, 100, 150, 250, 400)  # ef_search.
    _HOME = "/api/v2/tenants/default_tenant/databases/default_database/collections"

    def _launch(self) -> tuple[int, int]:
        port = free_port()
        program = shutil.which("chroma") or Path(sys.executable).with_name("chroma")
        command = [program, "run", "--path", self.folder, "--host", "127.0.0.1", "--port", port]
        return self._running.enter_context(running(command, port, "/api/v2/heartbeat")).pid, port

    def add(self, vectors: Floats) -> None:
        self.client.connect()
        made = self.client.call(self._HOME, {"name": "bench", "configuration": {"hnsw": {"space": "cosine"}}})
        self._path = f"{self._HOME}/{made['id']}"
        for start in range(0, len(vectors), BATCH):
            numbers = range(start, min(start + BATCH, len(vectors)))
            body = {
                "ids": list(map(str, numbers)),
                "embeddings": [vectors[n].tobytes() for n in numbers],
                "metadatas": [{"rank": rank(n)} for n in numbers],
            }
            self.client.call(f"{self._path}/add", body)
        self.await_idle()

    def use(self, effort: Any) -> None:
        self.client.connect()
        self.client.call(self._path, {"new_configuration": {"hnsw": {"ef_search": effort}}}, "PUT")
        self.start()  # A loaded index keeps its old setting.

    def request(self, query: Floats, below: int | None) -> tuple[str, object]:
        body = {"query_embeddings": [query.tolist()], "n_results": 10, "include": ["metadatas", "distances"]}
        return f"{self._path}/query", body | {"where": below and {"rank": {"$lt": below}}}

    def search(self, query: Floats, below: int | None) -> list[int]:
        return list(map(int, self.client.call(*self.request(query, below))["ids"][0]))


class Qdrant:
    """Qdrant's own engine as a library, with its vectors also held as bytes, which is its quickest setting."""

    name, package = "Qdrant Edge, in process", "qdrant-edge-py"
    efforts = (50, 100, 150, 250, 400)  # hnsw_ef, with the best 30 rescored.

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        import qdrant_edge as edge

        config = edge.EdgeConfig(
            vectors=edge.EdgeVectorParams(768, edge.Distance.Cosine),
            on_disk_payload=False,
            quantization_config=edge.ScalarQuantizationConfig(edge.ScalarType.Int8, always_ram=True),
            optimizers=edge.EdgeOptimizersConfig(default_segment_number=1, indexing_threshold=1000),
        )
        self._edge, self._shard = edge, edge.EdgeShard.create(str(folder), config)
        stack.callback(self._shard.close)

    def add(self, vectors: Floats) -> None:
        edge, shard = self._edge, self._shard
        shard.update(edge.UpdateOperation.create_field_index("rank", edge.PayloadSchemaType.Integer))
        for start in range(0, len(vectors), BATCH):
            rows = enumerate(vectors[start : start + BATCH].tolist(), start)
            shard.update(
                edge.UpdateOperation.upsert_points([edge.Point(n, v, {"rank": rank(n)}) for n, v in rows])
            )
        shard.flush()
        while shard.optimize():
            pass

    def use(self, effort: Any) -> None:
        rescoring = self._edge.QuantizationSearchParams(rescore=True, oversampling=3)
        self._settings = self._edge.SearchParams(hnsw_ef=effort, quantization=rescoring)

    def search(self, query: Floats, below: int | None) -> list[int]:
        edge = self._edge
        where = below and edge.Filter(must=[edge.FieldCondition("rank", range=edge.RangeFloat(lt=below))])
        request = edge.SearchRequest(
            edge.Query.Nearest(query.tolist()), 10, filter=where, params=self._settings, with_payload=True
        )
        return [point.id for point in self._shard.search(request)]


class Lance:
    name, package = "LanceDB, in process", "lancedb"
    efforts = (50, 100, 200, 400, 800)  # ef, with the best 30 rescored.

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        import lancedb

        self._database = lancedb.connect(folder)

    def add(self, vectors: Floats) -> None:
        import pyarrow

        numbers, column = (
            np.arange(len(vectors)),
            pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), 768),
        )
        rows = pyarrow.table({"id": numbers, "rank": rank(numbers), "vector": column})
        self._table = self._database.create_table("bench", rows)
        self._table.create_index(metric="cosine", index_type="IVF_HNSW_SQ")
        self._table.create_scalar_index("rank")

    def use(self, effort: Any) -> None:
        self._effort = effort

    def search(self, query: Floats, below: int | None) -> list[int]:
        search = self._table.search(query).distance_type("cosine").ef(self._effort).refine_factor(3).limit(10)
        search = search.where(f"rank < {below}", prefilter=True) if below else search
        return search.select(["id", "rank", "_distance"]).to_arrow()["id"].to_pylist()


class Hnswlib:
    name, package = "hnswlib, in process", "hnswlib"
    efforts = (50, 100, 150, 250, 400)  # ef.

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        import hnswlib

        self._index = hnswlib.Index("ip", 768)

    def add(self, vectors: Floats) -> None:
        self._index.init_index(len(vectors), M=16, ef_construction=100)
        self._index.add_items(vectors)

    def use(self, effort: Any) -> None:
        self._index.set_ef(effort)

    def search(self, query: Floats, below: int | None) -> list[int]:
        allowed = (lambda n: rank(n) < below) if below else None
        return self._index.knn_query(query, 10, num_threads=1, filter=allowed)[0][0].tolist()
