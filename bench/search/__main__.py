"""Times search over synthetic vectors, and prints Markdown. Needs `pip install -e ".[bench]"`, and Linux."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import mean, median
from typing import Any

from bench import hardware
from bench.search import data
from bench.search.data import BUCKETS, Dataset
from bench.search.stores import Chroma, Crossfind, Hnswlib, Lance, Store
from bench.table import markdown, megabytes, milliseconds, timed

WANTED_RECALL = 0.99
FILTERS = (500, 100, 10, 1)
_TURN = 50  # Queries.
_SETTLE_SECONDS = 0.3  # Thread pools spin for a while after their work, which would slow the next turn.

Result = tuple[float, float]  # Median seconds, and recall@10.


def race(stores: Sequence[Store], dataset: Dataset, below: int | None, count: int) -> list[Result]:
    """The stores take turns, so that a noisy machine slows them alike."""
    queries = dataset.queries[:count]
    truth, taken = dataset.truth(queries, below), [[] for _ in stores]
    for store in stores:
        store.search(dataset.vectors[0], below)
    for start in range(0, count, _TURN):
        for store, results in zip(stores, taken, strict=True):
            time.sleep(_SETTLE_SECONDS)
            for n in range(start, start + _TURN):
                began = time.perf_counter()
                found = store.search(queries[n], below)
                results.append((time.perf_counter() - began, len(set(found) & set(truth[n].tolist())) / 10))
    return [(median(s for s, _ in results), mean(r for _, r in results)) for results in taken]


def _cell(result: Result) -> str:
    return f"{milliseconds(result[0])} ms ({result[1]:.3f})"


def _sweep(store: Store, dataset: Dataset) -> dict[Any, Result]:
    curve = {}
    for effort in store.efforts:
        store.use(effort)
        (curve[effort],) = race([store], dataset, None, len(dataset.queries))
        print(f"{store.name} at {effort}: {_cell(curve[effort])}", file=sys.stderr)
    return curve


def beside_peers(opener: Callable[[Any], Any], arguments: argparse.Namespace) -> None:
    dataset = data.grown(arguments.data, arguments.count)
    stores = ours, chroma, *peers = [opener(kind) for kind in (Crossfind, Chroma, Lance, Hnswlib)]
    adding = [timed(store.add, dataset.vectors) for store in stores]
    curves, chosen = {}, {}
    for store in (chroma, *peers):
        curve = curves[store.name] = _sweep(store, dataset)
        chosen[store.name] = next((e for e in curve if curve[e][1] >= WANTED_RECALL), store.efforts[-1])
        store.use(chosen[store.name])
    ours.start()
    ours.read_through()
    results = {"No filter": race(stores, dataset, None, len(dataset.queries))}
    memory = ours.memory(), chroma.memory()
    results |= {
        f"Filter matching {100 * below / BUCKETS:g}%": race(stores, dataset, below, 100) for below in FILTERS
    }
    rows = [[label, *map(_cell, row), f"{row[1][0] / row[0][0]:.1f}x"] for label, row in results.items()]
    rows.append(["Bulk add", *(f"{seconds:.0f} s" for seconds in adding), f"{adding[1] / adding[0]:.1f}x"])
    rows.append(
        ["Memory for the index", *map(megabytes, memory), "", "", f"{memory[0] / memory[1]:.2f} of it"]
    )
    print(
        ", ".join(f"{name} {version(name)}" for name in ("chromadb", "lancedb", "hnswlib")),
        f"at ef {chosen}.\n",
    )
    print(
        markdown([f"{arguments.count:,} vectors", *(store.name for store in stores), "Against Chroma"], rows)
    )
    if arguments.plot:
        _plot({ours.name: _sweep(ours, dataset)} | curves, arguments.plot)


def _plot(curves: dict[str, dict[Any, Result]], path: Path) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for name, curve in curves.items():
        points = {effort: (1000 * seconds, recall) for effort, (seconds, recall) in curve.items()}
        axes.plot(*zip(*points.values(), strict=True), "o" if name == Crossfind.name else ".-", label=name)
        for effort, point in points.items() if name == Crossfind.name else ():
            axes.annotate(effort, point, xytext=(0, 6), textcoords="offset points", ha="center", fontsize=8)
    axes.set(xlabel="Median time of a search, ms", ylabel="Recall@10 against exact search at 768", xlim=0)
    axes.legend(loc="lower right")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def at_scale(opener: Callable[[Any], Any], arguments: argparse.Namespace) -> None:
    rows = []
    for count in (10 * arguments.count, arguments.count):
        dataset, store = data.grown(arguments.data, count), opener(Crossfind)
        building = timed(store.add, dataset.vectors)
        store.stop()
        restarting = timed(store.start) + timed(store.search, dataset.vectors[0], None)
        store.read_through()
        (result,) = race([store], dataset, None, 200)
        rows.append(
            [
                f"{count:,}",
                _cell(result),
                megabytes(store.memory()),
                f"{building:.0f} s",
                f"{restarting:.1f} s",
            ]
        )
        store.stop()
    print(
        markdown(
            ["Vectors", "Search (recall)", "Memory for the index", "Build", "Restart to first hit"], rows
        )
    )


def by_keyword(opener: Callable[[Any], Any], arguments: argparse.Namespace) -> None:
    dataset, store = data.grown(arguments.data, arguments.count), opener(Crossfind)
    texts, queries = data.passages(arguments.data, arguments.count)
    store.add(dataset.vectors, texts)
    search, rows = partial(timed, store.client.call, "/collections/c/search"), []
    for label, asked in {
        "Cranfield's questions": queries,
        "Their two longest words": [" ".join(sorted(q.split(), key=len)[-2:]) for q in queries],
    }.items():
        keyword = [search({"query": query, "mode": "keyword"}) for query in asked]
        hybrid = [
            search({"query": q, "vector": v.tobytes(), "mode": "hybrid"})
            for q, v in zip(asked, dataset.queries, strict=False)
        ]
        rows.append([label, *(f"{milliseconds(median(times))} ms" for times in (keyword, hybrid))])
    print(markdown([f"{arguments.count:,} passages", "Keyword", "Hybrid, given the vector"], rows))


TRIALS = {"peers": beside_peers, "keywords": by_keyword, "scale": at_scale}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.search", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER", help="see docs/figures.md")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument(
        "--count", type=int, default=100_000, help="vectors; `scale` also runs ten times that"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw recall against latency")
    arguments = parser.parse_args()
    print(f"{hardware.describe()}.")
    for name in arguments.only:
        print()
        with ExitStack() as stack:

            def opener(kind: Any, stack: ExitStack = stack) -> Any:
                return kind(Path(stack.enter_context(tempfile.TemporaryDirectory())), stack)

            TRIALS[name](opener, arguments)


if __name__ == "__main__":
    main()
