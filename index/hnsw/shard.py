"""One hnswlib index, over a consecutive range of a collection's vectors."""

import hashlib
import threading

import numpy as np

import index.hnsw.hnswlib as hnswlib  # Compiled by the install, from inner_product.cpp.
from index.vectors import Floats, Ints, unit

_LINKS = 16
_BUILD_EFFORT = 128  # With less, a small cluster of outlying vectors is often unreachable.
_LEAST_WALK = 180  # The lowest `ef`. A smaller search misses some of the very nearest vectors.
# Added to `ef` beyond the wanted count, because a search's last results are the least reliable.
_WALK_MARGIN = 80


def fingerprints(vectors: Floats) -> Ints:
    hashes = b"".join(
        hashlib.sha1(vector.tobytes(), usedforsecurity=False).digest()[:8] for vector in vectors
    )
    return np.asarray(np.frombuffer(hashes, "<i8") & (2**63 - 1), np.int64)


class Shard:
    """An hnswlib index whose nodes are labelled with their vector's fingerprint, so that equal vectors share one node.

    Many equal nodes would link only to each other, and make other parts of the graph unreachable.
    """

    def __init__(self, dimensions: int) -> None:
        self.index = hnswlib.Index("ip", dimensions)
        self.nodes: Ints = np.empty(0, np.int64)  # Sorted.
        self.keys: Ints = np.empty(0, np.int64)  # The key of the vector that each of `nodes` stands for.
        # The checksum of its file. None if it has changed since it was saved.
        self.checksum: int | None = None
        self._walking = threading.Lock()  # hnswlib cannot add while it searches.

    def __len__(self) -> int:
        return len(self.keys)

    def extend(self, keys: Ints, vectors: Floats, most: int) -> None:
        """Adds vectors, which are at full width. `most` is the largest size that the shard will ever have."""
        nodes = fingerprints(vectors)
        distinct, first = np.unique(nodes, return_index=True)
        is_new = np.searchsorted(self.nodes, distinct, "left") == np.searchsorted(
            self.nodes, distinct, "right"
        )
        new = np.sort(first[is_new])
        order = np.argsort(nodes, kind="stable")
        at = np.searchsorted(self.nodes, nodes[order], "right")
        grown = np.insert(self.nodes, at, nodes[order]), np.insert(self.keys, at, keys[order])
        cut = unit(vectors[new], self.index.dim)
        with self._walking:
            self.checksum = None
            if not len(self):
                self.index.init_index(len(new), M=_LINKS, ef_construction=_BUILD_EFFORT)
            if (needed := self.index.element_count + len(new)) > self.index.max_elements:
                self.index.resize_index(min(most, needed + needed // 4))
            if len(new):
                self.index.add_items(cut, nodes[new])
            self.nodes, self.keys = grown

    def walk(self, query: Floats, count: int) -> tuple[Ints, Floats] | None:
        """The keys of the vectors at the `count` nearest nodes, and their distances, nearest first."""
        with self._walking:
            self.index.set_ef(max(_LEAST_WALK, count + _WALK_MARGIN))
            try:
                found, distances = self.index.knn_query(
                    query, min(count, self.index.element_count), num_threads=1
                )
            except RuntimeError:  # The search reached fewer than `count` nodes.
                return None
            nodes, keys, has_copies = self.nodes, self.keys, len(self) > self.index.element_count
        wanted = found[0].astype(np.int64)
        starts = nodes.searchsorted(wanted, "left")
        if not has_copies:
            return keys[starts], distances[0]
        sizes = nodes.searchsorted(wanted, "right") - starts
        positions = (starts - sizes.cumsum() + sizes).repeat(sizes) + np.arange(sizes.sum())
        return keys[positions], distances[0].repeat(sizes)
