"""One HNSW graph: a cache of a collection's vectors, cut to one Matryoshka size.

Vectors are added in the order of their keys, and removed only when a shard is rebuilt. So the caller of a search must drop
the vectors that have since been deleted, and scan those that the graph does not hold yet.
"""

import hashlib
import math
import threading
import time

import numpy as np

import index.hnsw.hnswlib as hnswlib  # Compiled by the install, from inner_product.cpp.
from index.hnsw.codes import Codes
from index.ranking.part_table import PartTable
from index.vectors import Floats, Ints, unit

_LINKS = 16
_BUILD_EFFORT = 80  # With less, a search must walk further for the same recall.
_ADDED_AT_ONCE = 256  # Searches can run between two such steps.
_GROUP = 32  # The usual number of similar vectors that are added one after another.
_LEAST_WALK = 140  # In nodes. A smaller search misses some of the very nearest vectors.
_WALK_MARGIN = 40  # Added to the wanted count, because a search's last results are the least reliable.
_LEAST_SHARD_WALK = 70  # For one shard of many, which has only a few of the nearest vectors.

# hnswlib holds the GIL while it copies an index in or out, so this bounds how long every request may stall.
SHARD_SIZE = 1 << 16
_BYTES_BESIDE_VECTOR = 260  # Links, locks, hnswlib's map of nodes, and our two arrays.
_BYTES_OF_LOCKS = 65_536 * 40  # hnswlib allocates these locks for any index, however small.


def fingerprints(vectors: Floats) -> Ints:
    hashes = b"".join(
        hashlib.sha1(vector.tobytes(), usedforsecurity=False).digest()[:8] for vector in vectors
    )
    return np.asarray(np.frombuffer(hashes, "<i8") & (2**63 - 1), np.int64)


def _similar_together(vectors: Floats) -> Ints:
    """Returns an order in which similar vectors follow each other. Adding them then finds many nodes in the CPU's cache."""
    if len(vectors) <= _ADDED_AT_ONCE:
        return np.arange(len(vectors))
    centred = vectors - vectors.mean(axis=0)
    groups: Ints = (centred @ unit(centred[::_GROUP]).T).argmax(axis=1)
    return groups.argsort(kind="stable")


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
        cut = unit(vectors[new, : self.index.dim])
        with self._walking:
            self.checksum = None
            if not len(self):
                self.index.init_index(len(new), M=_LINKS, ef_construction=_BUILD_EFFORT)
            if (needed := self.index.element_count + len(new)) > self.index.max_elements:
                self.index.resize_index(min(most, needed + needed // 4))
            before = self.nodes, self.keys
            self.nodes, self.keys = grown  # First, so that a search knows each node that it meets.
        order = _similar_together(cut)
        try:
            for start in range(0, len(order), _ADDED_AT_ONCE):
                some = order[start : start + _ADDED_AT_ONCE]
                labels, points = nodes[new[some]], cut[some]
                with self._walking:
                    self.index.add_items(points, labels)
                time.sleep(0)  # Lets a waiting search take the lock.
        except BaseException:
            self.nodes, self.keys = before  # So that the next try adds all of these vectors.
            raise

    def walk(self, query: Floats, count: int) -> tuple[Ints, Floats] | None:
        """The `count` nearest nodes and their distances, nearest first. None if the search cannot reach that many."""
        with self._walking:
            self.index.set_ef(count)
            try:
                nodes, distances = self.index.knn_query(query, min(count, self.index.element_count), 1)
            except RuntimeError:
                return None
        return nodes[0].view(np.int64), distances[0]

    def vectors_at(self, wanted: Ints, distances: Floats) -> tuple[Ints, Floats]:
        """The keys of the vectors that these nodes stand for, each with its node's distance."""
        with self._walking:
            nodes, keys, has_copies = self.nodes, self.keys, len(self) > self.index.element_count
        starts = nodes.searchsorted(wanted, "left")
        if not has_copies:
            return keys[starts], distances
        sizes = nodes.searchsorted(wanted, "right") - starts
        positions = (starts - sizes.cumsum() + sizes).repeat(sizes) + np.arange(sizes.sum())
        return keys[positions], distances.repeat(sizes)


def memory_needed(vectors: int, dimensions: int) -> int:
    shards = math.ceil(vectors / SHARD_SIZE)
    return shards * _BYTES_OF_LOCKS + vectors * (4 * dimensions + _BYTES_BESIDE_VECTOR)


class Graph:
    """A sequence of shards. New vectors go only into the last shard."""

    def __init__(self, dimensions: int, version: int) -> None:
        self.dimensions = dimensions
        self.version = version  # The collection's version in the newest snapshot that supplied vectors.
        self.shards: tuple[Shard, ...] = ()
        self.codes: Codes | None = None  # Only a funnel's graph has them, and only while there is room.
        self.last_key = 0
        self.saved_count = 0
        self.clean_at = time.time()  # When it was last known to hold no deleted vector.
        self.changing = threading.Lock()  # Held to extend or save.

    def __len__(self) -> int:
        return sum(map(len, self.shards))

    @property
    def is_badly_cut(self) -> bool:
        """Rebuilding single shards leaves too many small shards, and earlier releases saved larger shards."""
        has_too_many = len(self.shards) > math.ceil(len(self) / SHARD_SIZE) + 1
        return has_too_many or any(len(shard) > SHARD_SIZE for shard in self.shards)

    def keys(self) -> Ints:
        return np.concatenate([np.empty(0, np.int64), *(shard.keys for shard in self.shards)])

    def extend(self, keys: Ints, vectors: Floats, version: int) -> None:
        """Adds vectors at full width. `keys` must be ascending, and greater than `last_key`."""
        self.version = max(version, self.version)
        while len(keys):
            has_room = self.shards and len(self.shards[-1]) < SHARD_SIZE
            shard = self.shards[-1] if has_room else Shard(self.dimensions)
            room = SHARD_SIZE - len(shard)
            shard.extend(keys[:room], vectors[:room], SHARD_SIZE)
            if not has_room:
                self.shards += (shard,)
            self.last_key = int(keys[:room][-1])
            keys, vectors = keys[room:], vectors[room:]

    def replace(self, shard: Shard, rebuilt: Shard, version: int) -> None:
        """Replaces `shard` with `rebuilt`, which has those of its vectors that exist in `version`.

        The caller holds `changing`.
        """
        self.version = max(version, self.version)
        self.shards = tuple(filter(len, (rebuilt if each is shard else each for each in self.shards)))

    def lacking(self, parts: PartTable, version: int) -> Ints:
        """Returns the rows of the parts whose vectors the graph does not hold, in a part table of that version."""
        last_key = self.last_key  # Read first, as `extend` sets it last.
        if version >= self.version:
            return np.arange(parts.count_through(last_key), len(parts))
        # An older snapshot may have parts that were deleted before the graph could add them.
        return np.flatnonzero(~np.isin(parts.vectors, self.keys()) & (parts.vectors > 0))

    def walk(self, query: Floats, count: int) -> Ints | None:
        """Returns the keys of at least the `count` nearest vectors, nearest first. None if the search cannot reach that many."""
        if not (shards := self.shards):
            return None
        depth, size = max(_LEAST_WALK, count + _WALK_MARGIN), sum(map(len, shards))
        # Each shard is asked for more than its proportional share. If even its farthest result is among the `count` nearest,
        # it may have more, so it is asked again for the full depth.
        shares = [len(shard) / size for shard in shards]
        asked = [
            min(depth, math.ceil(1.1 * share * depth + (1 - share) * _LEAST_SHARD_WALK)) for share in shares
        ]
        walks = [shard.walk(query, some) for shard, some in zip(shards, asked, strict=True)]
        while len(found := list(filter(None, walks))) == len(shards):
            ordered = np.concatenate([distances for _, distances in found])
            ordered.sort()
            bound = ordered[:count][-1]
            short = [
                n
                for n, (nodes, own) in enumerate(found)
                if len(nodes) == asked[n] < depth and own[-1] <= bound
            ]
            if not short:
                return _merged(shards, found, ordered[:depth][-1])
            for n in short:
                asked[n], walks[n] = depth, shards[n].walk(query, depth)
        return None


def _merged(shards: tuple[Shard, ...], found: list[tuple[Ints, Floats]], bound: float) -> Ints:
    """Returns the keys of the vectors that the shards' walks found within the distance `bound`, nearest first."""
    near = []
    for shard, (nodes, distances) in zip(shards, found, strict=True):
        end = distances.searchsorted(bound, "right")
        near.append(shard.vectors_at(nodes[:end], distances[:end]))
    keys, distances = map(np.concatenate, zip(*near, strict=True))
    return np.asarray(keys[distances.argsort(kind="stable")], np.int64)
