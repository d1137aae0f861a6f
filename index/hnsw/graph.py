"""One HNSW graph: a cache of a collection's vectors, cut to one Matryoshka size.

It only grows, in label order. Whoever searches it drops the parts that have since been deleted, and scans
those that it does not hold yet.
"""

import hashlib
import threading

import hnswlib
import numpy as np

from index.errors import SetupError
from index.roster import Roster
from index.vectors import Floats, Ints, unit

_LINKS = 16
_BUILD_EFFORT = 100
_BYTES_BESIDE_VECTOR = 260  # Links, locks, hnswlib's label map, and our two arrays.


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


def memory_needed(parts: int, dimensions: int) -> int:
    return parts * (4 * dimensions + _BYTES_BESIDE_VECTOR)


class Graph:
    """Nodes are named by their vector's fingerprint, so that equal vectors share one.

    Many equal nodes would link only to each other, and cut other parts of the graph off.
    """

    def __init__(self, dimensions: int, version: int) -> None:
        self.dimensions = dimensions
        self.version = version  # Of the newest snapshot it took parts from.
        self.index = hnswlib.Index("ip", dimensions)
        self.nodes: Ints = np.empty(0, np.int64)  # Sorted.
        self.labels: Ints = np.empty(0, np.int64)  # The part that each entry of `nodes` stands for.
        self.last_label = 0
        self.saved_parts = 0
        self.changing = threading.Lock()  # Held to extend or save.
        self._walking = threading.Lock()  # hnswlib cannot add while it searches.

    def __len__(self) -> int:
        return len(self.labels)

    def extend(self, labels: Ints, vectors: Floats, version: int) -> None:
        """`labels` ascend from past `last_label`, and `vectors` are full width."""
        nodes = fingerprints(vectors)
        distinct, first = np.unique(nodes, return_index=True)
        is_new = np.searchsorted(self.nodes, distinct, "left") == np.searchsorted(
            self.nodes, distinct, "right"
        )
        new = np.sort(first[is_new])
        order = np.argsort(nodes, kind="stable")
        places = np.searchsorted(self.nodes, nodes[order], "right")
        grown = np.insert(self.nodes, places, nodes[order]), np.insert(self.labels, places, labels[order])
        cut = unit(vectors[new], self.dimensions)
        with self._walking:
            if not len(self):
                self.index.init_index(len(new), M=_LINKS, ef_construction=_BUILD_EFFORT)
            if (needed := self.index.element_count + len(new)) > self.index.max_elements:
                self.index.resize_index(needed + needed // 4)
            if len(new):
                self.index.add_items(cut, nodes[new])
            self.nodes, self.labels = grown
            self.last_label, self.version = int(labels[-1]), max(version, self.version)

    def lacking(self, roster: Roster, version: int) -> Ints:
        """The places of the parts that it does not hold, in a roster of that version."""
        with self._walking:
            labels, last_label, newest = self.labels, self.last_label, self.version
        if version >= newest:
            return np.arange(roster.count_through(last_label), len(roster))
        # An older snapshot may have parts that were deleted before the graph came to them.
        return np.flatnonzero(~np.isin(roster.labels, labels))

    def walk(self, query: Floats, count: int) -> Ints | None:
        """Labels of the `count` nearest nodes, nearest first."""
        with self._walking:
            try:
                found = self.index.knn_query(query, min(count, self.index.element_count), num_threads=1)[0][0]
            except RuntimeError:  # Fewer than `count` are within reach.
                return None
            nodes, labels = self.nodes, self.labels
        wanted = found.astype(np.int64)
        starts = np.searchsorted(nodes, wanted, "left")
        sizes = np.searchsorted(nodes, wanted, "right") - starts
        entries = np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        return np.asarray(labels[entries], np.int64)
