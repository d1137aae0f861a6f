"""Sets the time that reading a PDF takes against the time that embedding its text takes."""

import argparse
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import psutil

from app.ingest.passages import PART_TOKENS
from app.media import formats
from app.models.embedder.card.survey import described_machine
from app.runtime.limits import Limits
from app.runtime.threads import cores
from bench.server import Client, serving
from bench.table import markdown, milliseconds

_PASSAGE_CHARACTERS = PART_TOKENS  # No passage of this length has too many tokens.
_ROUNDS = 3


def _cpu_seconds(
    work: Callable[[], object], process: psutil.Process, apart: psutil.Process | None = None
) -> float:
    """The CPU time of `process` and its children, except `apart`. Unlike the clock, it leaves out a machine's other work."""

    def used() -> float:
        others = {apart, *apart.children(recursive=True)} if apart else set()
        return sum(
            sum(each.cpu_times()[:2]) for each in {process, *process.children(recursive=True)} - others
        )

    start = used()
    work()
    return used() - start


def measure(path: Path, pages: int, client: Client, server: psutil.Process) -> list[str]:
    def read() -> list[str]:
        sections = formats.sections(path, "application/pdf", Limits())
        return list(islice((section.text for section in sections if section.text), pages))

    texts, usage = read(), {}  # This also starts the reader's process.
    repeats = _ROUNDS * max(1, pages // len(texts))
    reading = _cpu_seconds(lambda: [read() for _ in range(repeats)], psutil.Process(), server) / repeats
    size = _PASSAGE_CHARACTERS
    passages = [text[start : start + size] for text in texts for start in range(0, len(text), size)]
    client.connect()
    start = time.perf_counter()
    embedding = _cpu_seconds(
        lambda: usage.update(client.call("/v1/embeddings", {"input": passages})["usage"]), server
    )
    embedding = min(embedding / cores(), time.perf_counter() - start)
    each = [
        f"{usage['total_tokens'] / len(texts):,.0f}",
        *(milliseconds(s / len(texts)) for s in (reading, embedding)),
    ]
    return [path.name, *each, f"1/{embedding / reading:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.pdf", description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", metavar="PDF")
    parser.add_argument("--pages", type=int, default=20, help="how many of each file's pages to take")
    arguments = parser.parse_args()
    with serving() as server:
        client, rows = Client(server.port), []
        client.call("/v1/embeddings", {"input": ["The first call loads the model."]})
        for path in arguments.files:
            rows.append(measure(path, arguments.pages, client, psutil.Process(server.process.pid)))
    print(f"{described_machine()}.\n")
    print(markdown(["File", "Tokens a page", "Reading, ms a page", "Embedding, ms a page", "Ratio"], rows))


if __name__ == "__main__":
    main()
