"""What watching a tree of small files costs, at two sizes. Linux only.

The server has the tests' fake model, which leaves out the model's own memory and time.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from app.models.embedder.card.survey import described_machine
from bench.ingest.servers import Rows, Server, serving
from bench.server import memory_of
from bench.table import markdown, megabytes, timed

_FILES_IN_A_FOLDER = 50
_FOLDERS = "/collections/c/folders"


def _write_tree(root: Path, count: int) -> None:
    chance = random.Random(0)
    words = [f"word{number}" for number in range(5000)]
    for number in range(count):
        folder = number // _FILES_IN_A_FOLDER
        path = root / f"shelf{folder // 40}" / f"box{folder}" / f"note{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(" ".join(chance.choices(words, k=20)))
    # A file counts as settled without a wait only if another is clearly newer, as in any real folder.
    time.sleep(3)
    (root / "shelf0" / "box0" / "note0.txt").touch()
    time.sleep(3)


def _wait(condition: Callable[[], Any], pause: float) -> None:
    while not condition():
        time.sleep(pause)


def _is_ready(server: Server) -> bool:
    return server.ok("GET", _FOLDERS)["folders"][0]["status"] == "ready"


def _rescan(server: Server, route: str) -> None:
    server.ok("POST", f"{route}/scan")
    _wait(lambda: _is_ready(server), 0.05)


def _find(root: Path) -> None:
    subprocess.run(["find", root, "-printf", "%s %T@\n"], stdout=subprocess.DEVNULL, check=True)


def _files_opened(server: Server, route: str) -> str:
    if not shutil.which("strace"):
        return "Needs strace"
    command = ["strace", "-f", "-e", "trace=open,openat", "-p", str(server.pid)]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as tracer:
        time.sleep(1)
        _rescan(server, route)
        tracer.terminate()
        tracer.wait()
        log.seek(0)
        calls = log.readlines()
    if not any('"box0"' in call for call in calls):
        raise RuntimeError("strace did not see the scan")
    return str(sum('.txt"' in call for call in calls))


def _seconds_to_follow(server: Server, root: Path) -> str:
    def hits() -> list[str]:
        return [Path(hit["id"]).name for hit in server.search("c", "walrus", mode="keyword")]

    seconds = []
    for change, wanted in (
        (lambda: (root / "new.txt").write_text("walrus"), ["new.txt"]),
        (lambda: (root / "new.txt").rename(root / "shelf0" / "moved.txt"), ["moved.txt"]),
        (lambda: (root / "shelf0" / "moved.txt").unlink(), []),
    ):
        change()
        seconds.append(timed(_wait, lambda wanted=wanted: hits() == wanted, 0.1))
    return "; ".join(f"{each:.1f} s" for each in seconds)


def _idle_share(server: Server, seconds: float) -> float:
    process = psutil.Process(server.pid)
    before = sum(process.cpu_times()[:2])
    time.sleep(seconds)
    return (sum(process.cpu_times()[:2]) - before) / seconds


def measure(count: int, idle_seconds: float) -> Rows:
    with tempfile.TemporaryDirectory() as name, serving("--allow-local-files", name) as server:
        _write_tree(root := Path(name), count)
        before, start = server.memory(), time.perf_counter()
        route = f"{_FOLDERS}/{server.ok('POST', _FOLDERS, {'path': name})['id']}"
        _wait(lambda: server.get("/collections/c").json().get("count") == count, 0.5)
        if not server.search("c", f"note{count - 1}", mode="keyword"):
            raise RuntimeError("The last name is not found")
        yield "Until every name is found", f"{time.perf_counter() - start:.1f} s"
        yield "Memory added by then, at its peak", megabytes(memory_of(server.pid, "VmHWM") - before)
        _wait(lambda: _is_ready(server), 1)
        yield "Until every file is read", f"{time.perf_counter() - start:.0f} s"
        _wait(lambda: not server.pending("c")["embed"], 1)
        _wait(lambda: _idle_share(server, 3) < 0.05, 0)  # Graphs are built and saved.
        graphs = sum(each["bytes"] for each in server.ok("GET", "/collections/c")["indexes"])
        yield "Memory added once all is embedded", megabytes(server.memory() - before)
        yield "Of that, the graph", megabytes(graphs)
        rounds = [(timed(_rescan, server, route), timed(_find, root)) for _ in range(5)]
        ours, theirs = map(median, zip(*rounds, strict=True))
        yield "A rescan; `find` with a stat of each", f"{ours:.2f} s; {theirs:.2f} s ({ours / theirs:.1f}x)"
        yield "Files that a rescan opens", _files_opened(server, route)
        yield "Idle, as a share of one core", f"{_idle_share(server, idle_seconds):.2%}"
        yield "Until a search shows a new file; its move; its removal", _seconds_to_follow(server, root)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.folders", description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--idle", type=float, default=60, metavar="SECONDS", help="default: 60")
    arguments = parser.parse_args()
    columns: list[dict[str, str]] = []
    for count in arguments.files:
        columns.append({})
        for row, figure in measure(count, arguments.idle):
            print(row, figure, sep=": ", file=sys.stderr)
            columns[-1][row] = figure
    header = ["Measure", *(f"{count:,} files" for count in arguments.files)]
    print(f"{described_machine()}.\n")
    print(markdown(header, [[row, *(column[row] for column in columns)] for row in columns[0]]))


if __name__ == "__main__":
    main()
