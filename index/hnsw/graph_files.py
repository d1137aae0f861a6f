"""Saves and loads graphs. hnswlib trusts its file, so nothing reaches it unchecked.

A graph is hnswlib's own file, named by its checksum, and a `.graph` file that names it and commits the pair.
"""

import errno
import zlib
from pathlib import Path

import msgspec
import numpy as np

from index.hnsw.graph import Graph, fingerprints
from index.part_writer import next_key
from index.reading import View, read_vectors
from index.records import Collection
from index.storage import durable


class Untrusted(Exception):
    """The file is torn, or is not this collection's."""


class _Header(msgspec.Struct, kw_only=True):
    generation: str
    dimensions: int
    last_key: int = msgspec.field(name="last_label")
    checksum: int
    nodes: bytes
    keys: bytes = msgspec.field(name="labels")


def _checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
    return value


class GraphFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, collection: Collection, dimensions: int, ending: str) -> Path:
        return self.folder / f"{collection.generation}-{dimensions}.{ending}"

    def saved_dimensions(self, collection: Collection) -> set[int]:
        return {
            size for size in collection.space.dimensions if self._path(collection, size, "graph").exists()
        }

    def save(self, collection: Collection, graph: Graph) -> None:
        """The caller holds `graph.changing`."""
        size = graph.dimensions
        if not len(graph):
            self.remove(collection, size)
            return
        durable.make_folder(self.folder)
        unfinished = self._path(collection, size, "unfinished")
        try:
            graph.index.save_index(str(unfinished))
            if unfinished.stat().st_size != graph.index.index_file_size():  # hnswlib ignores write errors.
                raise OSError(errno.ENOSPC, "The graph was not written whole")
            checksum = _checksum(unfinished)
            hnsw_file = self._path(collection, size, f"{checksum:08x}.hnsw")
            durable.publish(unfinished, hnsw_file)
            nodes, keys = (array.astype("<i8").tobytes() for array in (graph.nodes, graph.keys))
            header = msgspec.msgpack.encode(
                _Header(
                    generation=collection.generation,
                    dimensions=size,
                    last_key=graph.last_key,
                    checksum=checksum,
                    nodes=nodes,
                    keys=keys,
                )
            )
            unfinished.write_bytes(zlib.crc32(header).to_bytes(4, "little") + header)
            durable.publish(unfinished, self._path(collection, size, "graph"))
        finally:
            unfinished.unlink(missing_ok=True)
        graph.saved_count = len(graph)
        for older in set(self.folder.glob(self._path(collection, size, "*.hnsw").name)) - {hnsw_file}:
            older.unlink(missing_ok=True)

    def load(self, view: View, dimensions: int) -> Graph | None:
        """None where there is no file."""
        collection = view.collection
        path = self._path(collection, dimensions, "graph")
        if not path.exists():
            return None
        try:
            content = path.read_bytes()
            if zlib.crc32(content[4:]).to_bytes(4, "little") != content[:4]:
                raise Untrusted("its header is torn")
            header = msgspec.msgpack.decode(content[4:], type=_Header)
            if (header.generation, header.dimensions) != (collection.generation, dimensions):
                raise Untrusted("it belongs to another collection or size")
            hnsw_file = self._path(collection, dimensions, f"{header.checksum:08x}.hnsw")
            if _checksum(hnsw_file) != header.checksum:
                raise Untrusted("its checksum is wrong")
            graph = Graph(dimensions, collection.version)
            graph.nodes, graph.keys = (
                np.frombuffer(header.nodes, "<i8"),
                np.frombuffer(header.keys, "<i8"),
            )
            graph.last_key, graph.saved_count = header.last_key, len(graph)
            _check_agreement(graph, view)
            graph.index.load_index(str(hnsw_file))
        except (OSError, RuntimeError, msgspec.DecodeError) as error:
            raise Untrusted(f"it cannot be read ({error})") from error
        return graph

    def remove(self, collection: Collection, dimensions: int) -> None:
        for path in self.folder.glob(self._path(collection, dimensions, "*").name):
            path.unlink(missing_ok=True)

    def remove_others(self, collections: list[Collection]) -> None:
        """Clears what a crash left behind. Only while nothing is being saved."""
        generations = {collection.generation for collection in collections}
        for path in self.folder.glob("*"):
            if path.name.partition("-")[0] not in generations or path.suffix == ".unfinished":
                path.unlink()


def _check_agreement(graph: Graph, view: View) -> None:
    """A database put back from an older copy hands out keys that this graph has seen on other vectors."""
    held = view.parts.vectors[view.parts.first_embedded : view.parts.count_through(graph.last_key)]
    if graph.last_key >= next_key(view.db, "parts") or not np.isin(held, graph.keys).all():
        raise Untrusted("it does not hold the database's parts")
    if len(held) and graph.nodes[graph.keys == held[-1]] != fingerprints(read_vectors(view.db, held[-1:])):
        raise Untrusted("it holds other vectors than the database")
