"""Keeps graphs loaded, caught up, compact and saved, within a memory budget."""

import logging
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from index.chore import Chore
from index.hnsw.graph import Graph, memory_needed
from index.hnsw.graph_files import GraphFiles, Untrusted
from index.reading import View, read_vectors
from index.records import Collection

log = logging.getLogger(__name__)

# A graph this far behind is still quick to catch up, or to search together with a scan of the rest.
SMALL_LAG = 1024
_EVERYTHING = 2**62
_STEP = 256  # Searches get a turn between steps.
_DEAD_SHARE = 0.2
_UNSAVED_SHARE = 0.2
_LARGE = 10_000  # Parts.

OpenView = Callable[[int], AbstractContextManager[View | None]]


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

    @property
    def bytes(self) -> int:
        return memory_needed(max(len(self.graph), self.collection.part_count), self.graph.dimensions)


def lag(graph: Graph, view: View) -> int:
    return len(view.roster) - view.roster.count_through(graph.last_label)


class Graphs:
    def __init__(self, folder: Path, budget: int, open_view: OpenView) -> None:
        self.files = GraphFiles(folder)
        self._budget = budget
        self._open_view = open_view
        self._lock = threading.Lock()
        self._loading = threading.Lock()
        self._tending = threading.Lock()
        self._saving = threading.Lock()  # A graph and its rebuilt successor share their file names.
        self._held: OrderedDict[tuple[int, int], _Held] = OrderedDict()  # Least recently used first.
        self._chore = Chore("Graph upkeep", self.tend)

    def get(self, view: View, dimensions: int) -> Graph | None:
        """The graph, which may be behind; None if it does not fit the budget."""
        graph = self._touch(view.collection, dimensions)
        if graph is None and self._fits(view.collection, dimensions):
            with self._loading:
                graph = self._touch(view.collection, dimensions)
                if graph is None:
                    graph = self._load(view, dimensions)
        if graph is not None and lag(graph, view):
            self._chore.poke()
        return graph

    def follow(self, key: int, added_parts: int = 0) -> None:
        """After a write: take the new parts in now, unless that means building from far behind."""
        with self._open_view(key) as view:
            if view is None:
                return
            sizes = view.collection.graph_dimensions | {
                size for held, size in list(self._held) if held == key
            }
            graphs = [graph for size in sorted(sizes) if (graph := self.get(view, size)) is not None]
            close_behind = [graph for graph in graphs if lag(graph, view) <= added_parts + SMALL_LAG]
            last_label = _EVERYTHING
            if SMALL_LAG // 2 < added_parts <= len(view.roster) - _LARGE:
                # In a bulk load, upkeep takes this batch in while the next one is read and stored.
                last_label = int(view.roster.labels[-added_parts - 1])
                close_behind = [g for g in graphs if lag(g, view) <= 2 * added_parts + SMALL_LAG]
        for graph in close_behind:
            self._catch_up(key, graph, last_label)
        self._chore.poke()

    def memory_by_dimensions(self) -> Counter[int]:
        sizes: Counter[int] = Counter()
        for (_, dimensions), held in list(self._held.items()):
            sizes[dimensions] += memory_needed(len(held.graph), dimensions)
        return sizes

    def status(self, view: View) -> list[GraphStatus]:
        """`count` is the parts that a search through each graph would get from it."""
        collection = view.collection
        held = {size: entry.graph for (key, size), entry in list(self._held.items()) if key == collection.key}
        saved = self.files.saved_dimensions(collection)
        statuses = []
        for size in sorted(collection.graph_dimensions | saved | set(held)):
            if size in held:
                behind = lag(held[size], view)
                count, status = collection.part_count - behind, "building" if behind else "ready"
            elif not self._fits(collection, size):
                count, status = 0, "over_budget"
            else:
                count, status = collection.part_count, "unloaded"
            statuses.append(GraphStatus(size, count, memory_needed(count, size), status))
        return statuses

    def discard(self, collection: Collection, sizes: set[int] | None = None) -> None:
        for size in collection.space.dimensions if sizes is None else sizes:
            with self._lock:
                self._held.pop((collection.key, size), None)
            self.files.remove(collection, size)

    def tend(self) -> float:
        with self._tending:
            for place, held in list(self._held.items()):
                self._catch_up(held.collection.key, held.graph)
                with self._open_view(held.collection.key) as view:
                    alive = view.roster.count_through(held.graph.last_label) if view else 0
                if view is None:
                    self.discard(held.collection)
                elif len(held.graph) - alive > _DEAD_SHARE * len(held.graph):
                    fresh = Graph(held.graph.dimensions, view.collection.version)
                    if self._catch_up(held.collection.key, fresh):
                        held.graph = fresh
                        self._save(place, held)
                elif len(held.graph) - held.graph.saved_parts > max(SMALL_LAG, _UNSAVED_SHARE * alive):
                    self._save(place, held)
        return 0.1

    def close(self) -> None:
        self._chore.stop()
        for place, held in list(self._held.items()):
            self._save_if_possible(place, held)

    def _fits(self, collection: Collection, dimensions: int) -> bool:
        """Another size never pushes out the collection's own funnel."""
        sizes = {collection.space.funnel, dimensions}
        return sum(memory_needed(collection.part_count, size) for size in sizes) <= self._budget

    def _touch(self, collection: Collection, dimensions: int) -> Graph | None:
        with self._lock:
            held = self._held.get((collection.key, dimensions))
            if held is None:
                return None
            self._held.move_to_end((collection.key, dimensions))
            grown = collection.part_count > held.collection.part_count
            if collection.version >= held.collection.version:
                held.collection = collection
        if grown:
            self._make_room(0)
        return held.graph if (collection.key, dimensions) in self._held else None

    def _load(self, view: View, dimensions: int) -> Graph:
        collection = view.collection
        self._touch(collection, collection.space.funnel)  # So that it is the last to make room.
        self._make_room(memory_needed(collection.part_count, dimensions))
        try:
            graph = self.files.load(view, dimensions)
        except Untrusted as reason:
            log.warning("Rebuilding the %d-wide graph of %s: %s", dimensions, collection.name, reason)
            graph = None
        if graph is None:
            graph = Graph(dimensions, collection.version)
        if lag(graph, view) <= SMALL_LAG:
            self._catch_up(collection.key, graph)
        with self._lock:
            self._held[collection.key, dimensions] = _Held(collection, graph)
        return graph

    def _make_room(self, needed: int) -> None:
        while True:
            with self._lock:
                if not self._held or needed + sum(held.bytes for held in self._held.values()) <= self._budget:
                    return
                place, held = next(iter(self._held.items()))
            self._save_if_possible(place, held)
            with self._lock:
                self._held.pop(place, None)

    def _catch_up(self, key: int, graph: Graph, last_label: int = _EVERYTHING) -> bool:
        """A fresh snapshot for each step, so that a long build does not pin the write-ahead log."""
        while not self._chore.stopping.is_set():
            if graph.last_label >= last_label:
                return True
            with graph.changing:
                with self._open_view(key) as view:
                    if view is None:
                        return False
                    start = view.roster.count_through(graph.last_label)
                    labels = np.array(view.roster.labels[start : start + _STEP])
                    if not len(labels):
                        return True
                    vectors = read_vectors(view.db, labels)
                graph.extend(labels, vectors, view.collection.version)
        return False

    def _save(self, place: tuple[int, int], held: _Held) -> None:
        graph = held.graph  # Upkeep may swap it meanwhile.
        with graph.changing, self._saving:
            self.files.save(held.collection, graph)
        if place not in self._held and not self._exists(held.collection):
            self.discard(held.collection)

    def _exists(self, collection: Collection) -> bool:
        with self._open_view(collection.key) as view:
            return view is not None

    def _save_if_possible(self, place: tuple[int, int], held: _Held) -> None:
        if len(held.graph) != held.graph.saved_parts:
            try:
                self._save(place, held)
            except OSError as error:
                log.warning(
                    "A graph of %s was not saved, and will be caught up: %s", held.collection.name, error
                )
