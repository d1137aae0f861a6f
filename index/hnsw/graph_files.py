"""Saves and loads graphs. hnswlib does not validate its files, so each is checked before hnswlib reads it.

Each shard is a file, named by its checksum. A `.graph` file lists the shards, and writing it commits them.
"""

import re
import zlib
from pathlib import Path

import msgspec
import numpy as np

import index.hnsw.hnswlib as hnswlib
from index.hnsw.graph import Graph, Shard, fingerprints
from index.records.part_writer import next_key
from index.records.snapshot import View, read_vectors
from index.records.types import Collection
from index.storage import durable

_MAGIC = b"shard 1\n"


class Untrusted(Exception):
    """The file is incomplete or damaged, or does not belong to this collection."""


class _SavedShard(msgspec.Struct):
    checksum: int
    nodes: bytes
    keys: bytes


class _Header(msgspec.Struct):
    """The content of a `.graph` file."""

    generation: str
    dimensions: int
    last_key: int
    clean_at: float
    shards: list[_SavedShard]


def read_header(path: Path) -> memoryview:
    content = memoryview(path.read_bytes())
    if zlib.crc32(content[4:]).to_bytes(4, "little") != content[:4]:
        raise Untrusted("its header is torn")
    return content[4:]


def write_header(path: Path, header: object) -> None:
    content, unfinished = msgspec.msgpack.encode(header), path.with_suffix(".unfinished")
    unfinished.write_bytes(zlib.crc32(content).to_bytes(4, "little") + content)
    durable.publish(unfinished, path)


def _checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
    return value


def _write_index(index: hnswlib.Index, path: Path) -> None:
    """Writes the state by which hnswlib pickles an index: its plain values as MessagePack, and then its arrays.

    hnswlib's own `save_index` and `load_index` hold the GIL two or three times as long, and also while they wait for the disk.
    """
    (state,) = index.__getstate__()
    arrays = {name: state.pop(name) for name, value in list(state.items()) if isinstance(value, np.ndarray)}
    del state["num_threads"]  # The file may move to another machine.
    layout = [(name, array.dtype.str, array.nbytes) for name, array in arrays.items()]
    head = msgspec.msgpack.encode((state, layout))
    with path.open("wb") as file:
        file.writelines(
            [_MAGIC, len(head).to_bytes(4, "little"), head, *(each.data for each in arrays.values())]
        )


def _read_index(path: Path, dimensions: int) -> hnswlib.Index:
    index = hnswlib.Index("ip", dimensions)
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:  # Earlier releases saved shards in hnswlib's own format.
            index.load_index(str(path))
            return index
        state, layout = msgspec.msgpack.decode(file.read(int.from_bytes(file.read(4), "little")))
        state |= {name: np.frombuffer(file.read(size), dtype) for name, dtype, size in layout}
    return hnswlib.Index(state | {"num_threads": index.num_threads})


class GraphFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, collection: Collection, dimensions: int, ending: str) -> Path:
        return self.folder / f"{collection.generation}-{dimensions}.{ending}"

    def _shard_path(self, collection: Collection, dimensions: int, checksum: int) -> Path:
        return self._path(collection, dimensions, f"{checksum:08x}.hnsw")

    def saved_dimensions(self, collection: Collection) -> set[int]:
        return {
            size for size in collection.space.dimensions if self._path(collection, size, "graph").exists()
        }

    def save(self, collection: Collection, graph: Graph) -> None:
        """Writes the shards that have changed. The caller holds `graph.changing`."""
        size = graph.dimensions
        if not len(graph):
            self.remove(collection, size)
            return
        durable.make_folder(self.folder)
        unfinished = self._path(collection, size, "unfinished")
        try:
            shards = [self._save_shard(collection, each, unfinished) for each in graph.shards]
            header = _Header(collection.generation, size, graph.last_key, graph.clean_at, shards)
            write_header(self._path(collection, size, "graph"), header)
        finally:
            unfinished.unlink(missing_ok=True)
        graph.saved_count = len(graph)
        self._remove_other_shards(collection, size, shards)

    def _remove_other_shards(self, collection: Collection, size: int, shards: list[_SavedShard]) -> None:
        named = {self._shard_path(collection, size, shard.checksum) for shard in shards}
        for older in set(self.folder.glob(self._path(collection, size, "*.hnsw").name)) - named:
            older.unlink(missing_ok=True)

    def _save_shard(self, collection: Collection, shard: Shard, unfinished: Path) -> _SavedShard:
        size, checksum = shard.index.dim, shard.checksum
        if checksum is None or not self._shard_path(collection, size, checksum).exists():
            _write_index(shard.index, unfinished)
            checksum = _checksum(unfinished)
            durable.publish(unfinished, self._shard_path(collection, size, checksum))
            shard.checksum = checksum
        nodes, keys = (array.astype("<i8").tobytes() for array in (shard.nodes, shard.keys))
        return _SavedShard(checksum=checksum, nodes=nodes, keys=keys)

    def _header(self, collection: Collection, dimensions: int) -> _Header:
        content = read_header(self._path(collection, dimensions, "graph"))
        header = msgspec.msgpack.decode(content, type=_Header)
        if (header.generation, header.dimensions) != (collection.generation, dimensions):
            raise Untrusted("it belongs to another collection or size")
        return header

    def has_deleted_vectors(self, view: View, dimensions: int) -> bool:
        """Whether the saved graph holds deleted vectors, judged from its header alone.

        If the header cannot be read, the graph's files are removed. Call this only while no graph is being saved.
        """
        try:
            shards = self._header(view.collection, dimensions).shards
        except (OSError, Untrusted, msgspec.DecodeError):
            self.remove(view.collection, dimensions)
            return False
        # A crash during a save leaves unlisted shard files behind.
        self._remove_other_shards(view.collection, dimensions, shards)
        return any((view.parts.rows_of_vectors(np.frombuffer(each.keys, "<i8")) < 0).any() for each in shards)

    def stored(self) -> set[tuple[str, int]]:
        """The generation and size of each graph that has any file."""
        names = (re.match(r"(\w+)-(\d+)\.", path.name) for path in self.folder.glob("*"))
        return {(name[1], int(name[2])) for name in names if name}

    def load(self, view: View, dimensions: int) -> Graph | None:
        """Loads and checks a saved graph. Returns None if there is no file."""
        collection = view.collection
        if not self._path(collection, dimensions, "graph").exists():
            return None
        try:
            header = self._header(collection, dimensions)
            graph = Graph(dimensions, collection.version)
            graph.shards = tuple(self._load_shard(collection, dimensions, saved) for saved in header.shards)
            graph.last_key, graph.saved_count = header.last_key, len(graph)
            graph.clean_at = header.clean_at
            _check_agreement(graph, view)
        except (OSError, RuntimeError, msgspec.DecodeError) as error:
            raise Untrusted(f"it cannot be read ({error})") from error
        return graph

    def _load_shard(self, collection: Collection, dimensions: int, saved: _SavedShard) -> Shard:
        path = self._shard_path(collection, dimensions, saved.checksum)
        if _checksum(path) != saved.checksum:
            raise Untrusted("its checksum is wrong")
        shard = Shard(dimensions)
        shard.nodes, shard.keys = np.frombuffer(saved.nodes, "<i8"), np.frombuffer(saved.keys, "<i8")
        shard.checksum = saved.checksum
        shard.index = _read_index(path, dimensions)
        return shard

    def remove(self, collection: Collection, dimensions: int) -> None:
        for path in self.folder.glob(self._path(collection, dimensions, "*").name):
            path.unlink(missing_ok=True)

    def remove_others(self, collections: list[Collection]) -> None:
        """Removes the files that a crash left behind. Call this only while no graph is being saved."""
        generations = {collection.generation for collection in collections}
        for path in self.folder.glob("*"):
            if path.name.partition("-")[0] not in generations or path.suffix == ".unfinished":
                path.unlink()


def _check_agreement(graph: Graph, view: View) -> None:
    """Raises Untrusted if the graph does not match the database.

    A database restored from an older copy reuses keys that the graph holds for other vectors.
    """
    held = view.parts.vectors[view.parts.first_embedded : view.parts.count_through(graph.last_key)]
    keys, nodes = graph.keys(), np.concatenate([shard.nodes for shard in graph.shards])
    if graph.last_key >= next_key(view.db, "parts") or not np.isin(held, keys).all():
        raise Untrusted("it does not hold the database's parts")
    if len(held) and nodes[keys == held[-1]] != fingerprints(read_vectors(view.db, held[-1:])):
        raise Untrusted("it holds other vectors than the database")
