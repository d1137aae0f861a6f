"""Times search over synthetic vectors, and prints Markdown. Needs `pip install -e ".[bench]"`, and Linux."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from bench import hardware
from bench.search import data
from bench.search.data import BUCKETS, Dataset
from bench.search.race_stores import Result, cell, race
from bench.search.scale import at_scale
from bench.search.stores import Chroma, Crossfind, Hnswlib, Lance, Store
from bench.search.understanding import understanding
from bench.table import markdown, megabytes, milliseconds, timed

WANTED_RECALL = 0.99
FILTERS = (500, 100, 10, 1)
PEERS = {"lance": Lance, "hnswlib": Hnswlib}  # Besides Chroma.


def _sweep(store: Store, dataset: Dataset, *, whole: bool) -> dict[Any, Result]:
    """Unless `whole`, it ends at the first effort that reaches the wanted recall."""
    curve = {}
    for effort in store.efforts:
        store.use(effort)
        (curve[effort],) = race([store], dataset, None, len(dataset.queries))
        print(f"{store.name} at {effort}: {cell(curve[effort])}", file=sys.stderr)
        if curve[effort][1] >= WANTED_RECALL and not whole:
            break
    return curve


def beside_peers(opener: Callable[[Any], Any], arguments: argparse.Namespace) -> None:
    dataset = data.grown(arguments.data, arguments.count)
    stores = ours, chroma, *peers = [
        opener(kind) for kind in (Crossfind, Chroma, *map(PEERS.get, arguments.peers))
    ]
    adding = [timed(store.add, dataset.vectors) for store in stores]
    curves, chosen = {}, {}
    for store in (chroma, *peers):
        curve = curves[store.name] = _sweep(store, dataset, whole=bool(arguments.plot))
        chosen[store.name] = next((e for e in curve if curve[e][1] >= WANTED_RECALL), store.efforts[-1])
        store.use(chosen[store.name])
    ours.start()
    ours.read_through()
    results = {"No filter": race(stores, dataset, None, len(dataset.queries))}
    memory = ours.memory(), chroma.memory()
    results |= {
        f"Filter matching {100 * below / BUCKETS:g}%": race(stores, dataset, below, 100) for below in FILTERS
    }
    rows = [[label, *map(cell, row), f"{row[1][0] / row[0][0]:.1f}x"] for label, row in results.items()]
    rows.append(["Bulk add", *(f"{seconds:.0f} s" for seconds in adding), f"{adding[1] / adding[0]:.1f}x"])
    rows.append(
        [
            "Memory for the index",
            *map(megabytes, memory),
            *[""] * len(peers),
            f"{memory[0] / memory[1]:.2f} of it",
        ]
    )
    print(
        ", ".join(f"{name} {version(name)}" for name in ("chromadb", "lancedb", "hnswlib")),
        f"at ef {chosen}.\n",
    )
    print(
        markdown([f"{arguments.count:,} vectors", *(store.name for store in stores), "Against Chroma"], rows)
    )
    if arguments.plot:
        _plot({ours.name: _sweep(ours, dataset, whole=True)} | curves, arguments.plot)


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


def by_keyword(opener: Callable[[Any], Any], arguments: argparse.Namespace) -> None:
    dataset, store = data.grown(arguments.data, arguments.count), opener(Crossfind)
    texts, queries = data.passages(arguments.data, arguments.count)
    store.add(dataset.vectors, texts)
    search, rows = partial(timed, store.client.call, "/collections/c/search"), []
    new_ids = count(arguments.count)

    def write() -> None:
        """After which the server remembers no word's scores."""
        store.send(dataset.vectors[:1], texts[:1], first=next(new_ids))

    for label, asked in {
        "Cranfield's questions": queries,
        "Their two longest words": [" ".join(sorted(q.split(), key=len)[-2:]) for q in queries],
    }.items():
        write()
        keyword = [search({"query": query, "mode": "keyword"}) for query in asked]
        times = [keyword]
        for fields in ({"mode": "hybrid"}, {"mode": "auto"}, {"mode": "auto", "facets": ["bucket"]}):
            write()
            pairs = zip(asked, dataset.queries, strict=False)
            times.append([search({"query": q, "vector": v.tobytes(), **fields}) for q, v in pairs])
        after_writes = []
        for query in asked:
            write()
            after_writes.append(search({"query": query, "mode": "keyword"}))
        figures = [*map(median, (after_writes, *times)), *(quantiles(each, n=20)[-1] for each in times[-2:])]
        rows.append([label, *(f"{milliseconds(each)} ms" for each in figures)])
    header = [
        f"{arguments.count:,} passages",
        "Keyword, each after a write",
        "Keyword",
        "Hybrid",
        "Auto",
        "Auto with a facet",
        "Auto, p95",
        "With a facet, p95",
    ]
    print(markdown(header, rows))


TRIALS = {"peers": beside_peers, "keywords": by_keyword, "scale": at_scale, "understanding": understanding}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.search", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER", help="see docs/figures.md")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--count", type=int, default=100_000, help="vectors; `scale` runs ten times that")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="besides Chroma")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="where `scale` keeps its build, or finds it"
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
