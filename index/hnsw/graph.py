"""One HNSW graph: a cache of a collection's vectors, cut to one Matryoshka size.

It only grows, in the order of the vectors' keys. Whoever searches it drops the vectors that have since been deleted, and scans
those that it does not hold yet.
"""

import hashlib
import threading

import hnswlib
import numpy as np

from index.errors import SetupError
from index.part_table import PartTable
from index.vectors import Floats, Ints, unit

_LINKS = 16
_BUILD_EFFORT = 100
_BYTES_BESIDE_VECTOR = 260  # Links, locks, hnswlib's map of nodes, and our two arrays.
_BYTES_OF_LOCKS = 65_536 * 40  # hnswlib makes these for any graph, however small.


def check_library() -> None:
    """Chroma's old fork installs over hnswlib under the same name. It would search, but no graph could be saved."""
    if not hasattr(hnswlib.Index, "index_file_size"):
        raise SetupError(
            "hnswlib has been overwritten by a fork, such as chroma-hnswlib. Give crossfind its own environment, "
            "or run: pip uninstall chroma-hnswlib && pip install --force-reinstall --no-deps hnswlib"
        )


def fingerprints(vectors: Floats) -> Ints:
    hashes = b"".join(
        hashlib.sha1(vector.tobytes(), usedforsecurity=False).digest()[:8] for vector in vectors
    )
    return np.asarray(np.frombuffer(hashes, "<i8") & (2**63 - 1), np.int64)


def memory_needed(vectors: int, dimensions: int) -> int:
    return vectors and _BYTES_OF_LOCKS + vectors * (4 * dimensions + _BYTES_BESIDE_VECTOR)


class Graph:
    """Nodes are named by their vector's fingerprint, so that equal vectors share one.

    Many equal nodes would link only to each other, and cut other parts of the graph off.
    """

    def __init__(self, dimensions: int, version: int) -> None:
        self.dimensions = dimensions
        self.version = version  # Of the newest snapshot it took parts from.
        self.index = hnswlib.Index("ip", dimensions)
        self.nodes: Ints = np.empty(0, np.int64)  # Sorted.
        self.keys: Ints = np.empty(0, np.int64)  # The key of the vector that each of `nodes` stands for.
        self.last_key = 0
        self.saved_count = 0
        self.changing = threading.Lock()  # Held to extend or save.
        self._walking = threading.Lock()  # hnswlib cannot add while it searches.

    def __len__(self) -> int:
        return len(self.keys)

    def extend(self, keys: Ints, vectors: Floats, version: int) -> None:
        """`keys` ascend from past `last_key`, and `vectors` are full width."""
        nodes = fingerprints(vectors)
        distinct, first = np.unique(nodes, return_index=True)
        is_new = np.searchsorted(self.nodes, distinct, "left") == np.searchsorted(
            self.nodes, distinct, "right"
        )
        new = np.sort(first[is_new])
        order = np.argsort(nodes, kind="stable")
        at = np.searchsorted(self.nodes, nodes[order], "right")
        grown = np.insert(self.nodes, at, nodes[order]), np.insert(self.keys, at, keys[order])
        cut = unit(vectors[new], self.dimensions)
        with self._walking:
            if not len(self):
                self.index.init_index(len(new), M=_LINKS, ef_construction=_BUILD_EFFORT)
            if (needed := self.index.element_count + len(new)) > self.index.max_elements:
                self.index.resize_index(needed + needed // 4)
            if len(new):
                self.index.add_items(cut, nodes[new])
            self.nodes, self.keys = grown
            self.last_key, self.version = int(keys[-1]), max(version, self.version)

    def lacking(self, parts: PartTable, version: int) -> Ints:
        """The rows of the parts that it does not hold, in a part table of that version."""
        with self._walking:
            keys, last_key, newest = self.keys, self.last_key, self.version
        if version >= newest:
            return np.arange(parts.count_through(last_key), len(parts))
        # An older snapshot may have parts that were deleted before the graph came to them.
        return np.flatnonzero(~np.isin(parts.vectors, keys) & (parts.vectors > 0))

    def walk(self, query: Floats, count: int) -> Ints | None:
        """The keys of the vectors at the `count` nearest nodes, nearest first."""
        with self._walking:
            try:
                found = self.index.knn_query(query, min(count, self.index.element_count), num_threads=1)[0][0]
            except RuntimeError:  # Fewer than `count` are within reach.
                return None
            nodes, keys = self.nodes, self.keys
        wanted = found.astype(np.int64)
        starts = np.searchsorted(nodes, wanted, "left")
        sizes = np.searchsorted(nodes, wanted, "right") - starts
        positions = np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        return np.asarray(keys[positions], np.int64)
