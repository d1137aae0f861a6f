"""Times the first indexing of a watched folder with the real models at the defaults, and prints Markdown.

It fills FOLDER from the data folder's photos/, speech/ and cranfield/, which needs `pip install pillow-heif` and the fonts of
bench.annotation. Without --data, it indexes whatever FOLDER holds.
"""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from app.models.embedder.card.survey import described_machine
from bench.indexing.processes import ROLES, Usage
from bench.server import Client, serving
from bench.table import markdown, megabytes, timed
from index.resources import bundled

Column = dict[str, str]

_COLLECTION = "/collections/c"
_SAMPLES = bundled("app", "assets") / "samples"
_SECONDS_BETWEEN_POLLS = 0.25


@contextmanager
def _server(folder: Path, checkout: Path | None, flags: Sequence[str]) -> Iterator[tuple[Client, int]]:
    with (
        serving("--allow-local-files", str(folder), *flags, checkout=checkout) as server,
        closing(Client(server.port)) as client,
    ):
        yield client, server.process.pid


def _watch(client: Client, folder: Path) -> Iterator[dict[str, int]]:
    """Has the folder watched, and yields the work that is pending until there is none."""
    client.call(f"{_COLLECTION}/folders", {"path": str(folder)})
    while True:
        is_scanning = any(
            each["status"] != "ready" for each in client.call(f"{_COLLECTION}/folders")["folders"]
        )
        collection = client.call(_COLLECTION)
        if collection["failed"] or collection["pending"]["paused"]:
            sys.exit(f"The indexing went wrong: {collection}")
        pending = {verb: collection["pending"][verb] for verb in ("read", "embed", "annotate")}
        if not is_scanning and not any(pending.values()):
            return
        yield pending | {"read": pending["read"] + is_scanning}
        time.sleep(_SECONDS_BETWEEN_POLLS)


def _rerank(client: Client) -> None:
    client.call("/v1/rerank", {"query": "boiler", "documents": ["The boiler's pressure is low. " * 60] * 2})


def _add_and_annotate(client: Client, sample: str) -> None:
    client.call(
        f"{_COLLECTION}/add", {"items": [{"file": (_SAMPLES / sample).read_bytes(), "filename": sample}]}
    )
    client.wait_until(_COLLECTION, lambda collection: not collection["pending"]["annotate"])


def _warm_up(folder: Path, checkout: Path | None, flags: Sequence[str]) -> None:
    """Downloads the models and builds their graphs, so that no trial measures that."""
    with _server(folder, checkout, flags) as (client, _):
        for sample in ("cat.jpg", "dentist.flac"):
            _add_and_annotate(client, sample)
        _rerank(client)


def timing(client: Client, pid: int, folder: Path) -> Column:
    started = time.perf_counter()
    embedded = None
    with Usage(pid, with_memory=False).sampled() as usage:
        for pending in _watch(client, folder):
            if embedded is None and not pending["read"] and not pending["embed"]:
                embedded = time.perf_counter() - started
        seconds = time.perf_counter() - started
    cpu = usage.cpu_seconds()
    parts = [
        part
        for item in client.call(f"{_COLLECTION}/get", {"limit": 1000, "parts": [0, 1000]})["items"]
        for part in item["parts"]
    ]
    words = sum(len(part["text"].split()) for part in parts if part["text"] and part["modality"] != "text")
    return {
        "Until nothing is pending": f"{seconds:.1f} s",
        "Until every file has its vectors": f"{embedded or seconds:.1f} s",
        **{f"CPU time of {role}": f"{cpu[role]:.1f} s" for role in ROLES[:-1]},
        "Cores kept busy": f"{cpu.total() / seconds:.2f}",
        "Parts; recognised words": f"{len(parts):,}; {words:,}",
    }


def kinds(client: Client, _: int, folder: Path) -> Column:
    """Indexes one subfolder after another. A model's loading counts for the first subfolder that needs the model."""
    column = {}
    for subfolder in sorted(path for path in folder.iterdir() if path.is_dir()):
        files, seconds = (
            sum(path.is_file() for path in subfolder.rglob("*")),
            timed(list, _watch(client, subfolder)),
        )
        column[f"Alone: {subfolder.name}, {files} files"] = f"{seconds:.1f} s"
    return column


def memory(client: Client, pid: int, folder: Path) -> Column:
    """Indexes the folder while someone searches, so that the reranker stays loaded."""
    with Usage(pid, with_memory=True).sampled() as usage:
        for poll, _ in enumerate(_watch(client, folder)):
            if not poll % 20:
                _rerank(client)
    return _peaks("Indexing", usage) | _peaks("Every model at once", _all_at_once(client, pid))


def _all_at_once(client: Client, pid: int) -> Usage:
    """Keeps all three towers and the reranker busy, while the speech model is still loaded."""
    media = {
        "image": (_SAMPLES / "coffee.jpg").read_bytes(),
        "audio": (_SAMPLES / "forecast.flac").read_bytes(),
    }
    with Usage(pid, with_memory=True).sampled() as usage:
        for name in ("cat.jpg", "dentist.flac"):
            _add_and_annotate(client, name)
        client.call("/v1/embeddings", {"input": [media]})
        _rerank(client)
    return usage


def _peaks(name: str, usage: Usage) -> Column:
    at_peak = usage.rss_at_peak()
    return {
        f"{name}: peak of the summed RSS": megabytes(usage.peak_rss),
        f"{name}: of that, {'; '.join(ROLES)}": "; ".join(megabytes(at_peak[role]) for role in ROLES),
        f"{name}: peak of the summed PSS": megabytes(usage.peak_pss),
        f"{name}: peak without mapped files": megabytes(usage.peak_anonymous),
    }


TRIALS = {trial.__name__: trial for trial in (timing, kinds, memory)}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m bench.indexing", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument(
        "--size", type=int, default=2, help="Each unit is 10 JPEGs, 5 HEICs, a PDF, 2 scans and a video."
    )
    parser.add_argument("--only", nargs="*", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT", help="Also run the code in this folder.")
    parser.add_argument(
        "--baseline-cache", type=Path, metavar="DIR", help="Its graphs. Default: CHECKOUT/.graphs"
    )
    parser.add_argument("--warm", action="store_true", help="The models are downloaded and built already.")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    if arguments.data:
        from bench.indexing import library

        library.make(arguments.data, folder, arguments.size)
    contenders: dict[str, tuple[Path | None, list[str]]] = {}
    if baseline := arguments.baseline:
        contenders["Baseline"] = (
            baseline,
            ["--cache", str((arguments.baseline_cache or baseline / ".graphs").resolve())],
        )
    contenders["crossfind"] = None, []
    columns: dict[str, Column] = {name: {} for name in contenders}
    for name, (checkout, flags) in contenders.items():
        if not arguments.warm:
            _warm_up(folder, checkout, flags)
        for trial in arguments.only:
            with _server(folder, checkout, flags) as (client, pid):
                columns[name] |= TRIALS[trial](client, pid, folder)
    rows = [[measure, *(column[measure] for column in columns.values())] for measure in columns["crossfind"]]
    print(f"{described_machine()}.\n\n{markdown(['Measure', *columns], rows)}")


if __name__ == "__main__":
    main()
