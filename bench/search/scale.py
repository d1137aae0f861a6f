"""A large collection: its searches, its restart, and how long others wait while its graph is loaded and saved."""

import argparse
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bench.search import data
from bench.search.data import Dataset
from bench.search.race_stores import cell, race
from bench.search.stores import BATCH, Crossfind
from bench.server import Client
from bench.table import markdown, megabytes, milliseconds, timed

_OTHER = 2000  # Vectors in a second collection.


def at_scale(opener: Callable[[Any], Any], arguments: argparse.Namespace) -> None:
    dataset, store = data.grown(arguments.data, 10 * arguments.count), opener(Crossfind)
    building = _fill(store, dataset, arguments.keep)
    query = {"vector": dataset.queries[0].tolist()}
    calls = {"/health": None, "/collections/other/search": query}
    restarting = timed(store.start)
    with _longest_waits(store, calls) as loading:
        restarting += timed(store.search, dataset.vectors[0], None)
    store.read_through()
    store.await_idle()
    (result,) = race([store], dataset, None, len(dataset.queries))
    filtered = [race([store], dataset, share, 100)[0] for share in (0.5, 0.1, 0.01)]
    memory = store.memory()
    with _longest_waits(store, calls | {"/collections/c/search": query}) as saving:
        _force_whole_save(store, dataset)
    rows = [
        ["Search (recall)", cell(result)],
        ["Filters matching 50%; 10%; 1%", "; ".join(map(cell, filtered))],
        ["Memory for the index", megabytes(memory)],
        ["Build", building],
        ["Restart to first hit", f"{restarting:.1f} s"],
        ["Longest wait during the load: /health; another collection", _waits(loading)],
        ["During adds and a save of every shard: the same; this collection", _waits(saving)],
    ]
    print(markdown([f"{len(dataset.vectors):,} vectors", "crossfind"], rows))


def _fill(store: Crossfind, dataset: Dataset, kept: Path | None) -> str:
    """Leaves the server stopped. Returns the build's time."""
    is_kept = bool(kept and kept.exists())
    if is_kept:
        store.stop()
        shutil.rmtree(store.folder)
        shutil.copytree(kept, store.folder)
        store.start()
        if (count := store.client.call("/collections/c")["count"]) != len(dataset.vectors):
            raise SystemExit(f"{kept} holds {count:,} vectors, not {len(dataset.vectors):,}.")
        building = "kept from an earlier run"
    else:
        building = f"{timed(store.add, dataset.vectors):.0f} s"
    store.send(dataset.vectors[:_OTHER], collection="other")
    store.stop()
    if kept and not is_kept:
        shutil.copytree(store.folder, kept)
    os.sync()  # Otherwise the copy would be written to the disk during the timings.
    return building


def _force_whole_save(store: Crossfind, dataset: Dataset) -> None:
    """A save comes once enough is new, and writes every shard whose file is missing."""
    graphs = store.folder / "graphs"
    header = max(graphs.glob("*.graph"), key=lambda path: path.stat().st_size)
    for path in graphs.glob(f"{header.stem}.*"):
        path.unlink()
    added = 0
    while not header.exists():
        if not any(graphs.glob(f"{header.stem}.*")):
            store.send(-dataset.vectors[added : added + BATCH], first=len(dataset.vectors) + added)
            store.await_graphs()
            added += BATCH
        time.sleep(0.3)


@contextmanager
def _longest_waits(store: Crossfind, calls: dict[str, object]) -> Iterator[list[float]]:
    """Repeats each call meanwhile, from a client of its own. The list is filled at the end."""
    done, longest = threading.Event(), list[float]()

    def repeat(path: str, body: object) -> float:
        with closing(Client(store.port)) as client:
            times = [timed(client.call, path, body)]
            while not done.wait(0.02):
                times.append(timed(client.call, path, body))
        return max(times)

    with ThreadPoolExecutor(len(calls)) as pool:
        waits = pool.map(repeat, calls, calls.values())
        try:
            yield longest
        finally:
            done.set()
        longest += waits


def _waits(seconds: list[float]) -> str:
    return f"{'; '.join(map(milliseconds, seconds))} ms"
