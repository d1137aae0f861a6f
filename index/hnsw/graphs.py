"""Keeps graphs loaded, caught up, free of deleted vectors and saved, within a memory budget."""

import logging
import math
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from index.background import BackgroundTask
from index.hnsw import codes
from index.hnsw.codes import Codes
from index.hnsw.graph import SHARD_SIZE, Graph, Shard, memory_needed
from index.hnsw.graph_files import GraphFiles, Untrusted
from index.records.snapshot import View, read_vectors
from index.records.types import Collection
from index.vectors import Ints

log = logging.getLogger(__name__)

# A graph that lacks this many vectors is still quick to catch up, or to search along with a scan of the missing vectors.
SMALL_LAG = 1024
ALWAYS_SCANNED = 1024  # Scanning this few vectors is quicker than searching a graph.
_EVERYTHING = 2**62
_BATCH = 2500  # Vectors read and added at a time.
# Building a graph takes every core. At a lower priority, it leaves one to the request that brings the next vectors.
_NICENESS = 5
_DEAD_SHARE = 0.2
_UNSAVED_SHARE = 0.2  # A share of one shard, because a save writes only the shards that have changed.
_LARGE = 10_000  # Vectors.
_MOST_SMALL_GRAPHS = 8  # Each costs megabytes, and is useful only once its collection has grown.
# A graph used within this time is not evicted for another, because the two would keep evicting each other.
_IDLE_SECONDS = 600
# A vector reveals much of its content, so a deleted vector must be erased from the graph's file. That means rebuilding its
# shard, so a larger graph collects deletions for longer: five minutes for a thousand vectors, and at most twelve hours.
_ERASURE_SECONDS_PER_VECTOR = 0.3
_SOONEST_ERASURE, _LATEST_ERASURE = 60, 12 * 3600
_LOOK_SECONDS = 30

OpenView = Callable[[str], AbstractContextManager[View | None]]


@dataclass(frozen=True)
class GraphStatus:
    dimensions: int
    count: int
    bytes: int
    status: str


@dataclass
class _Held:
    collection: Collection
    graph: Graph
    used_at: float = field(default_factory=time.monotonic)

    @property
    def bytes(self) -> int:
        return memory_needed(max(len(self.graph), self.collection.vector_count), self.graph.dimensions)

    @property
    def code_bytes(self) -> int:
        held = self.graph.codes
        return codes.memory_needed(max(len(held), self.collection.vector_count), held.width) if held else 0


def lag(graph: Graph | Codes, view: View) -> int:
    return len(view.parts) - view.parts.count_through(graph.last_key)


def _next_keys(view: View, last_key: int) -> Ints:
    start = view.parts.count_through(last_key)
    return np.array(view.parts.vectors[start : start + _BATCH])


class Graphs:
    def __init__(self, folder: Path, budget: int, open_view: OpenView, *, inspects: bool) -> None:
        """With `inspects`, it also looks for deleted vectors in the saved graphs that are not loaded."""
        self.files = GraphFiles(folder)
        self._budget = budget
        self._open_view = open_view
        self._lock = threading.Lock()
        self._loading = threading.Lock()
        self._is_loading_large = False
        self._tending = threading.Lock()
        self._saving = threading.Lock()  # A graph and its rebuilt replacement use the same file names.
        self._held: OrderedDict[tuple[str, int], _Held] = OrderedDict()  # Least recently used first.
        # The collection's version when each unloaded graph was last found to hold no deleted vectors.
        self._inspected: dict[tuple[str, int], int] = {}
        self._next_inspection = time.monotonic() + _LOOK_SECONDS if inspects else math.inf
        self._upkeep = BackgroundTask("Graph upkeep", self.tend, _LOOK_SECONDS, niceness=_NICENESS)

    def get(self, view: View, dimensions: int) -> Graph | None:
        """Returns the graph, which may lack the newest vectors.

        None if it does not fit, or if a scan is quicker than waiting.
        """
        graph, is_large = self.loaded(view.collection, dimensions), view.collection.vector_count > _LARGE
        if graph is None and self._is_worth_loading(view.collection, dimensions):
            if self._is_loading_large and not is_large:
                return None
            with self._loading:
                graph = self.loaded(view.collection, dimensions)
                if graph is None and self._fits(view.collection, dimensions):
                    self._is_loading_large = is_large
                    try:
                        graph = self._load(view, dimensions)
                    finally:
                        self._is_loading_large = False
        if graph is not None and lag(graph, view):
            self._upkeep.poke()
        return graph

    def follow(self, generation: str, added: int = 0) -> None:
        """Adds new vectors to the graphs after a write. A graph that is far behind is left to the background upkeep."""
        with self._open_view(generation) as view:
            if view is None:
                return
            sizes = view.collection.graph_dimensions | {
                size for held, size in list(self._held) if held == generation
            }
            graphs = [graph for size in sorted(sizes) if (graph := self.get(view, size)) is not None]
            close_behind = [graph for graph in graphs if lag(graph, view) <= added + SMALL_LAG]
            last_key = _EVERYTHING
            if SMALL_LAG // 2 < added <= view.collection.vector_count - _LARGE:
                # In a bulk load, leave this batch to the background upkeep, which adds it while the next batch is read and
                # stored.
                last_key = int(view.parts.vectors[-added - 1])
                close_behind = [g for g in graphs if lag(g, view) <= 2 * added + SMALL_LAG]
        for graph in close_behind:
            self._catch_up(generation, graph, last_key)
        self._upkeep.poke()

    def memory_by_dimensions(self) -> Counter[int]:
        sizes: Counter[int] = Counter()
        for (_, dimensions), held in list(self._held.items()):
            sizes[dimensions] += memory_needed(len(held.graph), dimensions) + held.code_bytes
        return sizes

    def status(self, view: View) -> list[GraphStatus]:
        """Returns each graph's status, in which `count` is the number of vectors that a search could get from the graph."""
        collection = view.collection
        held = {
            size: each
            for (generation, size), each in list(self._held.items())
            if generation == collection.generation
        }
        saved = self.files.saved_dimensions(collection)
        statuses = []
        for size in sorted(collection.graph_dimensions | saved | set(held)):
            if size in held:
                behind = lag(held[size].graph, view)
                count, status = collection.vector_count - behind, "building" if behind else "ready"
            elif not self._fits(collection, size):
                count, status = 0, "over_budget"
            else:
                count, status = collection.vector_count, "unloaded"
            needed = memory_needed(count, size) + (held[size].code_bytes if size in held else 0)
            statuses.append(GraphStatus(size, count, needed, status))
        return statuses

    def discard(self, collection: Collection, sizes: set[int] | None = None) -> None:
        for size in collection.space.dimensions if sizes is None else sizes:
            with self._lock:
                self._held.pop((collection.generation, size), None)
            self.files.remove(collection, size)

    def tend(self) -> float:
        with self._tending:
            if time.monotonic() >= self._next_inspection:
                self._inspect_unloaded()
                self._next_inspection = time.monotonic() + _LOOK_SECONDS
            for name, held in list(self._held.items()):
                self._tend(name, held)
                self._tend_codes(held)
        return 0.1

    def close(self) -> None:
        self._upkeep.stop()
        for name, held in list(self._held.items()):
            # Remove a small graph that holds deleted vectors: the server may stay off for a long time, and rebuilding is
            # quick.
            if len(held.graph) <= _LARGE and self._deleted_count(held):
                self.files.remove(held.collection, held.graph.dimensions)
            else:
                self._save_if_possible(name, held)

    def _tend(self, name: tuple[str, int], held: _Held) -> None:
        graph, generation = held.graph, held.collection.generation
        self._catch_up(generation, graph)
        now, deleted = time.time(), self._deleted_count(held)
        if deleted is None:
            self.discard(held.collection)
            return
        if not deleted:
            graph.clean_at = now
        patience = min(_LATEST_ERASURE, max(_SOONEST_ERASURE, _ERASURE_SECONDS_PER_VECTOR * len(graph)))
        if deleted > _DEAD_SHARE * len(graph) or graph.is_badly_cut:
            if self._used() + held.bytes > self._budget:  # Both graphs are in memory until the swap.
                graph.codes = None
            fresh = Graph(graph.dimensions, held.collection.version)
            if self._catch_up(generation, fresh):
                held.graph = fresh
                self._save_rebuilt(name, held)
        elif abs(now - graph.clean_at) > patience:  # The clock may have been set back.
            if all(self._rebuild_shard(generation, graph, shard) for shard in graph.shards):
                graph.clean_at, graph.codes = now, None  # The codes have the deleted vectors too.
                self._save_rebuilt(name, held)
        elif len(graph) - graph.saved_count > max(
            SMALL_LAG, _UNSAVED_SHARE * min(len(graph) - deleted, SHARD_SIZE)
        ):
            self._save(name, held)

    def _tend_codes(self, held: _Held) -> None:
        """Brings a funnel's codes up to date, if the graphs leave room for them."""
        graph, space = held.graph, held.collection.space
        if graph.dimensions != space.funnel or held.collection.vector_count <= ALWAYS_SCANNED:
            return
        own = graph.codes or Codes(space.width, space.funnel)
        while not self._upkeep.stopping.is_set():
            with self._open_view(held.collection.generation) as view:
                if view is None:
                    return
                count = view.collection.vector_count
                needed = codes.memory_needed(max(len(own), count), space.width)
                if self._used() - held.code_bytes + needed > self._budget:
                    graph.codes = None
                    return
                if not len(keys := _next_keys(view, own.last_key)):
                    return
                vectors = read_vectors(view.db, keys)
            own.extend(keys, vectors, count)
            graph.codes = own

    def _used(self) -> int:
        return sum(held.bytes + held.code_bytes for held in list(self._held.values()))

    def _deleted_count(self, held: _Held) -> int | None:
        """Counts the deleted vectors that the graph still holds. Returns None if its collection has gone."""
        with held.graph.changing, self._open_view(held.collection.generation) as view:
            return len(held.graph) - (view.collection.vector_count - lag(held.graph, view)) if view else None

    def _rebuild_shard(self, generation: str, graph: Graph, shard: Shard) -> bool:
        """Rebuilds a shard without its deleted vectors, if it has any. Returns False if the rebuild was interrupted."""
        rebuilt, last_key = Shard(graph.dimensions), 0
        while not self._upkeep.stopping.is_set():
            # The last shard may grow during the rebuild, so the lock is held from the check for remaining vectors until the
            # swap.
            with graph.changing, self._open_view(generation) as view:
                if view is None:
                    return False
                if not last_key and (view.parts.rows_of_vectors(shard.keys) >= 0).all():
                    return True
                start = view.parts.count_through(max(last_key, int(shard.keys.min()) - 1))
                keys = np.array(
                    view.parts.vectors[start : view.parts.count_through(int(shard.keys.max()))][:_BATCH]
                )
                if not len(keys):
                    graph.replace(shard, rebuilt, view.collection.version)
                    return True
                vectors = read_vectors(view.db, keys)
            rebuilt.extend(keys, vectors, SHARD_SIZE)
            last_key = int(keys[-1])
        return False

    def _inspect_unloaded(self) -> None:
        """Loads each saved graph that has deleted vectors, so that upkeep erases them.

        If it cannot, it removes the graph's files.
        """
        for name in self.files.stored() - set(self._held):
            with self._open_view(name[0]) as view:
                if view is None or self._inspected.get(name) == view.collection.version:
                    continue
                with self._saving:
                    has_deleted = self.files.has_deleted_vectors(view, name[1])
                if not has_deleted:
                    self._inspected[name] = view.collection.version
                elif self.get(view, name[1]) is None:
                    self.files.remove(view.collection, name[1])

    def _save_rebuilt(self, name: tuple[str, int], held: _Held) -> None:
        try:
            self._save(name, held)
        except OSError:  # On a full disk, remove the old files, because they still hold deleted vectors.
            self.files.remove(held.collection, held.graph.dimensions)
            held.graph.saved_count = 0
            raise

    def _fits(self, collection: Collection, dimensions: int) -> bool:
        """Whether the graph fits in the memory budget, along with the collection's funnel graph and the other graphs in use."""
        sizes = {collection.space.funnel, dimensions}
        own = {(collection.generation, size) for size in sizes}
        idle_since = time.monotonic() - _IDLE_SECONDS
        in_use = [
            held for name, held in list(self._held.items()) if name not in own and held.used_at > idle_since
        ]
        needed = sum(memory_needed(collection.vector_count, size) for size in sizes)
        return needed + sum(held.bytes for held in in_use) <= self._budget

    def _is_worth_loading(self, collection: Collection, dimensions: int) -> bool:
        small = sum(held.collection.vector_count <= ALWAYS_SCANNED for held in list(self._held.values()))
        is_of_use = collection.vector_count > ALWAYS_SCANNED or small < _MOST_SMALL_GRAPHS
        return is_of_use and self._fits(collection, dimensions)

    def loaded(self, collection: Collection, dimensions: int) -> Graph | None:
        """Returns the graph if it is in memory, and marks it as used."""
        with self._lock:
            held = self._held.get((collection.generation, dimensions))
            if held is None:
                return None
            self._held.move_to_end((collection.generation, dimensions))
            held.used_at = time.monotonic()
            grown = collection.vector_count > held.collection.vector_count
            if collection.version >= held.collection.version:
                held.collection = collection
        if grown:
            self._make_room(0)
        return held.graph if (collection.generation, dimensions) in self._held else None

    def _load(self, view: View, dimensions: int) -> Graph:
        collection = view.collection
        # Mark the collection's funnel graph as used, so that it is the last to be evicted.
        self.loaded(collection, collection.space.funnel)
        self._make_room(memory_needed(collection.vector_count, dimensions))
        try:
            graph = self.files.load(view, dimensions)
        except Untrusted as reason:
            log.warning("Rebuilding the %d-wide graph of %s: %s", dimensions, collection.name, reason)
            self.files.remove(collection, dimensions)
            graph = None
        if graph is None:
            graph = Graph(dimensions, collection.version)
        if lag(graph, view) <= SMALL_LAG:
            self._catch_up(collection.generation, graph)
        with self._lock:
            self._held[collection.generation, dimensions] = _Held(collection, graph)
        self._upkeep.poke()
        return graph

    def _make_room(self, needed: int) -> None:
        while True:
            with self._lock:
                if not self._held or needed + self._used() <= self._budget:
                    return
                # A search gains less from codes than from a graph, so all codes go before any graph.
                if coded := next((held for held in self._held.values() if held.graph.codes), None):
                    coded.graph.codes = None
                    continue
                name, held = next(iter(self._held.items()))
            self._save_if_possible(name, held)
            with self._lock:
                self._held.pop(name, None)

    def _catch_up(self, generation: str, graph: Graph, last_key: int = _EVERYTHING) -> bool:
        """Adds the missing vectors to the graph. Returns False if it was interrupted.

        Each batch uses a new snapshot, so that a long build does not block checkpoints of the write-ahead log.
        """
        while not self._upkeep.stopping.is_set():
            if graph.last_key >= last_key:
                return True
            # While this thread waits, another may add the vectors that it needs, and go on to later ones.
            if not graph.changing.acquire(timeout=0.01):
                continue
            try:
                with self._open_view(generation) as view:
                    if view is None:
                        return False
                    if graph.last_key >= last_key or not len(keys := _next_keys(view, graph.last_key)):
                        return True
                    vectors = read_vectors(view.db, keys)
                graph.extend(keys, vectors, view.collection.version)
            finally:
                graph.changing.release()
        return False

    def _save(self, name: tuple[str, int], held: _Held) -> None:
        graph = held.graph  # Upkeep may swap it meanwhile.
        with graph.changing, self._saving:
            self.files.save(held.collection, graph)
        if name not in self._held and not self._exists(held.collection):
            self.discard(held.collection)

    def _exists(self, collection: Collection) -> bool:
        with self._open_view(collection.generation) as view:
            return view is not None

    def _save_if_possible(self, name: tuple[str, int], held: _Held) -> None:
        if len(held.graph) != held.graph.saved_count:
            try:
                self._save(name, held)
            except OSError as error:
                log.warning(
                    "A graph of %s was not saved, and will be caught up: %s", held.collection.name, error
                )
