"""Times crossfind with its own bundle beside the published bundle's eg2_server.py, and prints Markdown.

This is a simulation: both servers are real, but the card only sleeps for its published times.

The data folder holds:
  cranfield/corpus.jsonl   the Cranfield collection, with "text" on each line
  photos/*.jpg             photographs, such as COCO's
  speech/*.flac            speech, such as LibriSpeech's
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import soundfile
from tokenizers import Tokenizer

from app.models.embedder.card import bundle
from app.models.embedder.card.survey import described_machine
from bench.card_bundle import SIMULATED, simulated_bundle
from bench.server import Client, free_port, running, serving
from bench.table import markdown

HEADER = ("Simulated stream", "Script, ms", "On its card", "crossfind, ms", "On its card", "Ratio", "Wanted")
SHORT_TOKENS = 15
# More can overflow the script's queue of five connections, and these already keep its card busy.
_SCRIPT_CLIENTS = 4


@dataclass(frozen=True)
class Stream:
    name: str
    source: str
    count: int  # Of inputs in a round.
    size: int = 1  # Of a request.
    clients: int = 1
    wanted: int = 1
    fields: Mapping[str, object] = field(default_factory=dict)


STREAMS = (
    Stream("15-token texts, 32 a request", "short", 192, size=32, wanted=5),
    Stream("15-token texts, from 64 clients", "short", 384, clients=64, wanted=5),
    Stream("Lone queries", "short", 50, fields={"input_type": "query"}),
    Stream("Abstracts, 32 a request", "abstracts", 32, size=32),
    Stream("Abstracts, 1 a request", "abstracts", 12),
    Stream("Pictures at 140 tokens, 1 a request", "pictures", 1, fields={"image_tokens": 140}),
    Stream("Pictures at 280 tokens, 3 a request", "pictures", 3, size=3),
    Stream("Pictures at 280 tokens, 1 a request", "pictures", 1),
    Stream("Sounds, 6 a request", "sounds", 6, size=6),
    Stream("Sounds, 1 a request", "sounds", 4),
)


def read_sources(data: Path, tokenizer: Tokenizer) -> dict[str, Iterator[object]]:
    """No input comes twice, as crossfind remembers recent vectors."""
    lines = (data / "cranfield" / "corpus.jsonl").read_bytes().splitlines()
    abstracts = list(dict.fromkeys(json.loads(line)["text"] for line in lines))

    def short_texts() -> Iterator[str]:
        for words in map(str.split, abstracts):
            for start in range(0, len(words), 12):
                text = " ".join(words[start : start + 12])
                if len(tokenizer.encode(text, add_special_tokens=False)) + 2 == SHORT_TOKENS:
                    yield text

    sounds = (path for path in sorted(data.glob("speech/*.flac")) if soundfile.info(path).duration <= 11)
    return {
        "short": iter(dict.fromkeys(short_texts())),
        # A longer abstract might overflow to the CPU, which is not what is measured.
        "abstracts": (text for text in abstracts if 0 < len(text) <= 3000),
        "pictures": ({"image": path.read_bytes()} for path in sorted(data.glob("photos/*.jpg"))),
        "sounds": ({"audio": path.read_bytes()} for path in sounds),
    }


def take(sources: Mapping[str, Iterator[object]], source: str, count: int) -> list[object]:
    inputs = list(islice(sources[source], count))
    if len(inputs) < count:
        sys.exit(f"The data folder has too few inputs of the kind {source!r}. See --help for its layout.")
    return inputs


@contextmanager
def serving_script(script: Path, folder: Path) -> Iterator[int]:
    """A copy runs, as the script would import a real eg2_host that lay beside it."""
    home, port = folder / "script", free_port()
    home.mkdir()
    shutil.copyfile(SIMULATED / "timed_host.py", home / "eg2_host.py")
    command = [sys.executable, shutil.copy(script, home), "--port", port, "--assets", folder]
    with running(command, port, "/health"):
        yield port


def measure(port: int, folder: Path, stream: Stream, inputs: list[object]) -> tuple[float, float]:
    """The seconds for one input: in all, and on the card."""
    requests = [inputs[start : start + stream.size] for start in range(0, len(inputs), stream.size)]

    def send(number: int) -> None:
        with closing(Client(port)) as client:
            for request in requests[number :: stream.clients]:
                # As the OpenAI client asks for them.
                client.call(
                    "/v1/embeddings", {"input": request, "encoding_format": "base64", **stream.fields}
                )

    os.truncate(folder / "calls", 0)
    started = time.perf_counter()
    with ThreadPoolExecutor(stream.clients) as pool:
        list(pool.map(send, range(stream.clients)))
    seconds = time.perf_counter() - started
    return seconds / len(inputs), sum(map(float, (folder / "calls").read_text().split())) / len(inputs)


def row(stream: Stream, rounds: list[tuple[float, ...]]) -> list[str]:
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    ratio = statistics.median(script / ours for script, _, ours, _ in rounds)
    times = (f"{seconds * 1000:,.1f}" for seconds in medians)
    return [stream.name, *times, f"{ratio:.2f}x", f"{stream.wanted}x"]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m bench.card", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("script", type=Path, help="the path of eg2_server.py, which is executed")
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for path in (arguments.script, arguments.data / "cranfield" / "corpus.jsonl"):
        if not path.is_file():
            parser.error(f"{path} is missing")
    rounds: list[list[tuple[float, ...]]] = [[] for _ in STREAMS]
    with (
        simulated_bundle() as folder,
        serving_script(arguments.script, folder) as script_port,
        serving("--device", "axcl", "--assets", str(folder)) as server,
    ):
        sources = read_sources(arguments.data, Tokenizer.from_file(str(folder / bundle.TOKENIZER)))

        def measure_both(stream: Stream) -> tuple[float, ...]:
            inputs = take(sources, stream.source, stream.count)
            for_script = replace(stream, clients=min(stream.clients, _SCRIPT_CLIENTS))
            return *measure(script_port, folder, for_script, inputs), *measure(
                server.port, folder, stream, inputs
            )

        for source in sources:
            measure_both(Stream("Warm-up", source, 1))
        for _ in range(arguments.rounds):
            for stream, measured in zip(STREAMS, rounds, strict=True):
                measured.append(measure_both(stream))
    print(f"{described_machine()}.")
    print("Every figure is simulated: the card sleeps for its published times, and PCIe transfers take none.")
    print(
        "Two times are estimates: a packed pass takes a lone one's, and the 140-token graph half the 280's."
    )
    print(
        f"The script embeds every picture at 280, and has at most {_SCRIPT_CLIENTS} clients, as it drops connections."
    )
    print(f"Times are for one input, and are medians of {arguments.rounds} rounds.\n")
    print(markdown(HEADER, list(map(row, STREAMS, rounds))))


if __name__ == "__main__":
    main()
