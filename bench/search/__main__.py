"""Times search over synthetic vectors, and prints Markdown. Needs `pip install -e ".[bench]"`, and Linux."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from app.models.embedder.card.survey import described_machine
from bench.search import data
from bench.search.data import Dataset
from bench.search.race_stores import Result, cell, race, throughput
from bench.search.scale import at_scale
from bench.search.stores import Chroma, Crossfind, Hnswlib, Lance, Qdrant, Store
from bench.search.understanding import understanding
from bench.table import markdown, megabytes, timed

WANTED_RECALL = 0.99
FILTERS = (0.5, 0.1, 0.01, 0.001)  # The share of the items that each matches.
PEERS = {"lance": Lance, "qdrant": Qdrant, "hnswlib": Hnswlib}  # Besides Chroma.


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
    kinds = [Crossfind, Chroma, *map(PEERS.get, arguments.peers)]
    if arguments.before:
        kinds.append(type("Earlier", (Crossfind,), {"name": "Earlier", "checkout": arguments.before}))
    stores = ours, chroma, *_ = list(map(opener, kinds))
    servers = [store for store in stores if isinstance(store, Crossfind | Chroma)]
    adding, curves, chosen = [], {}, {}
    for store in stores:
        for server in servers:
            server.await_idle()
        adding.append(timed(store.add, dataset.vectors))
        print(f"{store.name} took {adding[-1]:.1f} s to add.", file=sys.stderr)
    for store in stores:
        if isinstance(store, Crossfind):
            store.start()
            store.read_through()
            store.search(dataset.vectors[0], None)
            continue
        curve = curves[store.name] = _sweep(store, dataset, whole=bool(arguments.plot))
        chosen[store.name] = next((e for e in curve if curve[e][1] >= WANTED_RECALL), store.efforts[-1])
        store.use(chosen[store.name])
    for server in servers:
        server.await_idle()
    results = {"No filter": race(stores, dataset, None, len(dataset.queries))}
    memory = {server: server.memory() for server in servers}
    results |= {f"Filter matching {share:.1%}": race(stores, dataset, share, 100) for share in FILTERS}
    rows = [[label, *map(cell, row), f"{row[1][0] / row[0][0]:.1f}x"] for label, row in results.items()]
    for label, share in {"no filter": None, "10%": 0.1}.items():
        rates = {server: throughput(server, dataset, share) for server in servers}
        cells = (f"{rates[store]:,.0f}" if store in rates else "" for store in stores)
        rows.append([f"Searches a second, 8 clients, {label}", *cells, f"{rates[ours] / rates[chroma]:.1f}x"])
    rows.append(["Bulk add", *(f"{seconds:.1f} s" for seconds in adding), f"{adding[1] / adding[0]:.1f}x"])
    cells = (megabytes(memory[store]) if store in memory else "" for store in stores)
    rows.append(["Memory for the index", *cells, f"{memory[ours] / memory[chroma]:.2f} of it"])
    packages = ["chromadb", *(PEERS[name].package for name in arguments.peers)]
    print(", ".join(f"{name} {version(name)}" for name in packages), f"at ef {chosen}.\n")
    print(
        markdown([f"{arguments.count:,} vectors", *(store.name for store in stores), "Against Chroma"], rows)
    )
    print(f"\n{_after_writes(ours, dataset)}", flush=True)
    if arguments.plot:
        _plot({ours.name: _sweep(ours, dataset, whole=True)} | curves, arguments.plot)


def _after_writes(store: Crossfind, dataset: Dataset) -> str:
    """Times each search straight after a write, which outdates some of what the server holds in memory."""
    numbers = count(len(dataset.vectors))

    def add() -> None:
        number = next(numbers)
        far_from_queries = -dataset.vectors[[number % len(dataset.vectors)]]
        store.send(far_from_queries, first=number)

    def edit() -> None:
        store.client.call("/collections/c/items/0", {"metadata": {"tag": next(numbers)}}, "PATCH")

    store.await_idle()
    shares = (None, *FILTERS[:3])
    rows = [
        [label, *(cell(*race([store], dataset, share, 100, write)) for share in shares)]
        for label, write in {"After an add": add, "After an edit of metadata": edit}.items()
    ]
    return markdown([store.name, *(f"{share:.0%}" if share else "No filter" for share in shares)], rows)


def _plot(curves: dict[str, dict[Any, Result]], path: Path) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for name, curve in curves.items():
        points = {effort: (1000 * seconds, recall) for effort, (seconds, recall) in curve.items()}
        axes.plot(*zip(*points.values(), strict=True), "o" if name == Crossfind.name else ".-", label=name)
        for effort, point in points.items() if name == Crossfind.name else ():
            offset = (-14, -16) if effort == "default" else (-22, -3)  # The default lies beside 768.
            axes.annotate(effort, point, xytext=offset, textcoords="offset points", fontsize=8)
    axes.set(xlabel="Median time of a search, ms", ylabel="Recall@10 against exact search at 768", xlim=0)
    axes.legend(loc="lower right")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


TRIALS = {"peers": beside_peers, "scale": at_scale, "understanding": understanding}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.search", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER", help="see docs/figures.md")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--count", type=int, default=100_000, help="vectors; `scale` runs ten times that")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="besides Chroma")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="where `scale` keeps its build, or finds it"
    )
    parser.add_argument("--before", type=Path, metavar="FOLDER", help="an earlier checkout, as one more peer")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw recall against latency")
    arguments = parser.parse_args()
    print(f"{described_machine()}.")
    for name in arguments.only:
        print()
        with ExitStack() as stack:

            def opener(kind: Any, stack: ExitStack = stack) -> Any:
                return kind(Path(stack.enter_context(tempfile.TemporaryDirectory())), stack)

            TRIALS[name](opener, arguments)


if __name__ == "__main__":
    main()
