"""Times keyword, hybrid and `auto` search over many passages, given each query's vector, and prints Markdown."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from app.models.embedder.card.survey import described_machine
from bench.search import data
from bench.search.stores import Crossfind
from bench.table import markdown, milliseconds, timed

_SEARCHES: dict[str, dict[str, object]] = {
    "Auto": {"mode": "auto"},
    "Auto with a facet": {"mode": "auto", "facets": ["bucket"]},
    "Hybrid": {"mode": "hybrid"},
    "Keyword": {"mode": "keyword", "vector": None},
}
_SETTLING_SECONDS = 3  # After a start, the server fills its caches unasked.


def _built(arguments: argparse.Namespace, texts: list[str]) -> Path:
    """Returns the data folder, which is built if no earlier run has left it."""
    if not (folder := arguments.folder / f"passages-{arguments.count}").exists():
        shutil.rmtree(unfinished := folder.with_suffix(".unfinished"), ignore_errors=True)
        with ExitStack() as stack:
            Crossfind(unfinished, stack).add(data.grown(arguments.data, arguments.count).vectors, texts)
        unfinished.rename(folder)
    return Path(folder)


def _column(store: Crossfind, arguments: argparse.Namespace, texts: list[str], questions: list[str]) -> Any:
    dataset, new_ids = data.grown(arguments.data, 1), count(len(texts))
    asked = list(zip(questions, dataset.queries, strict=False))[: arguments.queries]

    def write() -> None:
        store.send(dataset.vectors, texts[:1], first=next(new_ids))

    def cell(fields: dict[str, object], words: Callable[[str], str], *, writes: bool = False) -> str:
        write()  # No search finds what the last pass has left in the caches of results.
        times = []
        for question, vector in asked:
            if writes:
                write()
            body = {"query": words(question), "vector": vector.tobytes(), **fields}
            times.append(timed(store.client.call, "/collections/c/search", body))
        return f"{milliseconds(median(times))}; {milliseconds(quantiles(times, n=20)[-1])}"

    def longest(question: str) -> str:
        return " ".join(sorted(question.split(), key=len)[-2:])

    time.sleep(_SETTLING_SECONDS)
    store.await_idle()
    cells = {label: cell(fields, str) for label, fields in _SEARCHES.items()}
    cells["Auto, each after a write"] = cell(_SEARCHES["Auto"], str, writes=True)
    for label in ("Auto", "Auto with a facet"):
        cells[f"{label}, two words"] = cell(_SEARCHES[label], longest)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.search.passages", description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="where the collection is built, or found from an earlier run"
    )
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER", help="see docs/figures.md")
    parser.add_argument("--count", type=int, default=100_000, help="passages")
    parser.add_argument("--queries", type=int, default=225, help="how many of Cranfield's questions")
    parser.add_argument("--before", type=Path, metavar="FOLDER", help="an earlier checkout, to time as well")
    arguments = parser.parse_args()
    texts, questions = data.passages(arguments.data, arguments.count)
    built, columns = _built(arguments, texts), {}
    for name, checkout in [("Now", None), *[("Earlier", arguments.before)] * bool(arguments.before)]:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=arguments.folder)))
            kind = type(name, (Crossfind,), {"checkout": checkout})
            store = kind(shutil.copytree(built, scratch / "data").resolve(), stack)
            columns[name] = _column(store, arguments, texts, questions)
    rows = [[label, *(column[label] for column in columns.values())] for label in columns["Now"]]
    print(f"{described_machine()}.\n")
    print(markdown([f"{arguments.count:,} passages, in ms: the median; p95", *columns], rows))


if __name__ == "__main__":
    main()
