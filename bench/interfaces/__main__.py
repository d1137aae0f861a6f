"""Times every route, command, MCP tool and page view, on a small and a large library, and prints Markdown.

The server has the tests' fake model, which leaves out the model's own time. The views need `chromium` on the PATH.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from app.models.embedder.card.survey import described_machine
from bench.interfaces import commands, routes
from bench.interfaces.library import NAME, WATCHED, Libraries, wait_until_idle
from bench.interfaces.session import Session, Times
from bench.table import markdown, milliseconds

_TRIALS: dict[str, Callable[[Session], None]] = {
    "changing": routes.changing,
    "searching": routes.searching,
    "listing": routes.listing,
    "monitoring": routes.monitoring,
    "embedding": routes.embedding,
    "stores": routes.vector_stores,
    "tools": routes.tools,
    "commands": commands.commands,
}
_KINDS = [*_TRIALS, "views", "whole"]


def _measure(libraries: Libraries, count: int, arguments: argparse.Namespace) -> Session:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=libraries.folder)))
        data, started = shutil.copytree(libraries.data(count), scratch / "data"), time.perf_counter()
        s = Session(libraries, stack.enter_context(libraries.serving(data)), data, scratch)
        s.times["starting", "crossfind serve, until it is healthy"] = [time.perf_counter() - started]
        s.used.add("command serve")
        time.sleep(arguments.settle)
        s.kind = "starting"
        s.home("The first search", "search", {"query": s.description()})
        wait_until_idle(s.client)
        trials = {kind: trial for kind, trial in _TRIALS.items() if kind in arguments.only}
        if "views" in arguments.only:
            from bench.interfaces.views import browsing

            trials["views"] = stack.enter_context(browsing())
        for s.kind, trial in trials.items():
            print(f"{count:,} files: {s.kind}", file=sys.stderr)
            for _ in range(arguments.rounds):
                # No round finds the collection as the last one left it.
                s.client.add(NAME, {"text": s.words(30)})
                trial(s)
        if "whole" in arguments.only:
            s.kind = "whole"
            commands.whole_collection(s)
        return s


def _rows(columns: list[Times]) -> list[list[str]]:
    def cell(seconds: list[float]) -> str:
        return "; ".join(map(milliseconds, [median(seconds), max(seconds)][: len(seconds)]))

    return [[": ".join(name), *(cell(times[name]) for times in columns)] for name in columns[0]]


def _summary(columns: list[Times]) -> list[list[str]]:
    def cell(times: Times, kind: str) -> str:
        medians = [median(seconds) for name, seconds in times.items() if name[0] == kind]
        return f"{milliseconds(median(medians))}; {milliseconds(max(medians))}"

    kinds = [kind for kind, _ in columns[0]]
    return [
        [f"{kind}, {kinds.count(kind)}", *(cell(each, kind) for each in columns)]
        for kind in dict.fromkeys(kinds)
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.interfaces", description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="where the libraries are built, or found from an earlier run"
    )
    parser.add_argument(
        "--files", type=int, nargs="+", default=[WATCHED, 100_000], help=f"at least {WATCHED}"
    )
    parser.add_argument("--only", nargs="+", choices=_KINDS, default=_KINDS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--settle", type=float, default=5, metavar="SECONDS", help="before the first search")
    parser.add_argument("--checkout", type=Path, metavar="FOLDER", help="time the code in that folder")
    arguments = parser.parse_args()
    if min(arguments.files) < WATCHED:
        parser.error(f"A library has at least {WATCHED} files.")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    libraries = Libraries(arguments.folder.resolve(), arguments.checkout)
    sessions = [_measure(libraries, count, arguments) for count in arguments.files]
    columns, sizes = [each.times for each in sessions], [f"{count:,} files" for count in arguments.files]
    print(f"{described_machine()}.\n")
    print(markdown(["Milliseconds: the median; the slowest", *sizes], _rows(columns)), end="\n\n")
    print(
        markdown(
            ["Kind, and its calls: the middle call's median; the slowest call's", *sizes], _summary(columns)
        )
    )
    if set(arguments.only) == set(_KINDS) and not arguments.checkout:
        from bench.interfaces.coverage import untimed

        if missed := untimed(sessions[0].used):
            sys.exit(f"No trial times these: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
