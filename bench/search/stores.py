"""The stores that are timed. Both servers are called through the same thin client."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

import hnswlib
import numpy as np

from bench.search.data import BUCKETS
from bench.server import Client, free_port, memory_of, running, serving
from index.vectors import Floats

BATCH = 5000  # About the most that Chroma takes at once.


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

    def start(self) -> None:
        self.stop()
        self._pid, self.port = self._launch()
        self.client = Client(self.port)

    def stop(self) -> None:
        self._running.close()

    def memory(self) -> int:
        """What it holds beyond what it did when empty."""
        return memory_of(self._pid) - self._empty


class Crossfind(_Server):
    name = "crossfind"
    efforts = ("default", 128, 256, 768)

    def _launch(self) -> tuple[int, int]:
        server = self._running.enter_context(serving(data=self.folder))
        self._dimensions = None
        return server.process.pid, server.port

    def add(self, vectors: Floats, texts: list[str] | None = None) -> None:
        self.client.connect()
        for start in range(0, len(vectors), BATCH):
            self.send(vectors[start : start + BATCH], texts and texts[start : start + BATCH], first=start)
        self.await_graphs()

    def send(
        self, vectors: Floats, texts: list[str] | None = None, first: int = 0, collection: str = "c"
    ) -> None:
        """One request, with ids that count up from `first`."""
        items = [
            {
                "id": n,
                "vector": vector.tobytes(),
                "metadata": {"bucket": n % BUCKETS},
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

    def search(self, query: Floats, below: int | None) -> list[int]:
        body = {
            "vector": query.tolist(),
            "filter": below and {"bucket": {"$lt": below}},
            "dimensions": self._dimensions,
        }
        return [int(hit["id"]) for hit in self.client.call("/collections/c/search", body)["results"]]


class Chroma(_Server):
    name = "Chroma"
    efforts = (50, 100, 150, 250, 400)  # ef_search.
    _HOME = "/api/v2/tenants/default_tenant/databases/default_database/collections"

    def _launch(self) -> tuple[int, int]:
        port = free_port()
        command = [
            Path(sys.executable).with_name("chroma"),
            "run",
            "--path",
            self.folder,
            "--host",
            "127.0.0.1",
            "--port",
            port,
        ]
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
                "metadatas": [{"bucket": n % BUCKETS} for n in numbers],
            }
            self.client.call(f"{self._path}/add", body)

    def use(self, effort: Any) -> None:
        self.client.connect()
        self.client.call(self._path, {"new_configuration": {"hnsw": {"ef_search": effort}}}, "PUT")
        self.start()  # A loaded index keeps its old setting.

    def search(self, query: Floats, below: int | None) -> list[int]:
        body = {"query_embeddings": [query.tolist()], "n_results": 10, "include": ["metadatas", "distances"]}
        reply = self.client.call(
            f"{self._path}/query", body | {"where": below and {"bucket": {"$lt": below}}}
        )
        return list(map(int, reply["ids"][0]))


class Lance:
    name = "LanceDB, in process"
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
        rows = pyarrow.table({"id": numbers, "bucket": numbers % BUCKETS, "vector": column})
        self._table = self._database.create_table("bench", rows)
        self._table.create_index(metric="cosine", index_type="IVF_HNSW_SQ")
        self._table.create_scalar_index("bucket")

    def use(self, effort: Any) -> None:
        self._effort = effort

    def search(self, query: Floats, below: int | None) -> list[int]:
        search = self._table.search(query).distance_type("cosine").ef(self._effort).refine_factor(3).limit(10)
        search = search.where(f"bucket < {below}", prefilter=True) if below else search
        return search.select(["id", "bucket", "_distance"]).to_arrow()["id"].to_pylist()


class Hnswlib:
    name = "hnswlib, in process"
    efforts = (50, 100, 150, 250, 400)  # ef.

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._index = hnswlib.Index("ip", 768)

    def add(self, vectors: Floats) -> None:
        self._index.init_index(len(vectors), M=16, ef_construction=100)
        self._index.add_items(vectors)

    def use(self, effort: Any) -> None:
        self._index.set_ef(effort)

    def search(self, query: Floats, below: int | None) -> list[int]:
        allowed = (lambda n: n % BUCKETS < below) if below else None
        return self._index.knn_query(query, 10, num_threads=1, filter=allowed)[0][0].tolist()
