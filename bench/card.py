"""Times the host's share of embedding on a card, over HTTP, and prints Markdown.

This is a simulation: the server is real, but the card only sleeps for its published times.

The data folder holds:
  stsb/test.csv            the STS benchmark, with a sentence in the first column
  cranfield/corpus.jsonl   the Cranfield collection, with "text" on each line
  photos/*.jpg             photographs, such as COCO's
"""

import argparse
import base64
import csv
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
import psutil
from huggingface_hub import hf_hub_download

from app.embed.card import bundle, export
from app.embed.gemma import mel, patches, spec, vision
from bench import hardware
from bench.server import Client, serving
from bench.table import markdown

STAND_IN = Path(__file__).parents[1] / "tests" / "simulated" / "timed.py"
TEXT_SECONDS = {128: 0.0154, 512: 0.0784, 1024: 0.2467}
VISION_SECONDS, AUDIO_SECONDS = 1.34, 0.062
HEADER = ("Stream", "Inputs", "Card, ms", "Host adds, ms", "Share of card", "Host CPU, ms")

Shapes = dict[str, list[int]]


@dataclass(frozen=True)
class Stream:
    name: str
    warm_up: object
    requests: list[Sequence[object]]


def read_streams(data: Path) -> list[Stream]:
    with (data / "stsb" / "test.csv").open(newline="", encoding="utf-8") as file:
        sentences = [row[0] for row in csv.reader(file)]
    with (data / "cranfield" / "corpus.jsonl").open(encoding="utf-8") as file:
        abstracts = [json.loads(line)["text"] for line in file]
    # No input comes twice, as the server remembers recent vectors.
    short_texts = iter(dict.fromkeys(sentences))
    # A longer abstract might overflow to the CPU, which is not what is measured.
    long_texts = (text for text in dict.fromkeys(abstracts) if 0 < len(text) <= 3000)
    images = (
        {"image": base64.b64encode(path.read_bytes()).decode()}
        for path in sorted((data / "photos").glob("*.jpg"))
    )
    streams = []
    for name, source, count, size in (
        ("Short texts", short_texts, 320, 32),
        ("Abstracts", long_texts, 96, 32),
        ("Images", images, 8, 4),
        ("Short texts", short_texts, 200, 1),
        ("Abstracts", long_texts, 40, 1),
        ("Images", images, 4, 1),
    ):
        inputs: list[object] = list(islice(source, count + 1))
        if len(inputs) <= count:
            raise ValueError(f"{data} has too few {name.lower()}")
        warm_up = inputs.pop()
        requests: list[Sequence[object]] = [inputs[start : start + size] for start in range(0, count, size)]
        streams.append(Stream(f"{name}, {size} a request", warm_up, requests))
    return streams


def write_bundle(folder: Path) -> None:
    """The layout of export-axcl, with the stand-in's graphs and with tables of zeros."""

    def graph(name: str, seconds: float, inputs: Shapes, outputs: Shapes) -> None:
        content = {"seconds": seconds, "inputs": inputs, "outputs": outputs}
        (folder / f"{name}.axmodel").write_text(json.dumps(content))

    for length, name in export.TEXT_GRAPHS.items():
        rows = {"inputs_embeds": [1, length, spec.WIDTH], "valid": [1, length]}
        graph(name, TEXT_SECONDS[length], rows, {"embedding": [1, spec.DIMENSIONS[-1]]})

    positions = np.zeros((2, spec.IMAGE_BUDGET * patches.POOL, vision.WIDTH), np.float32)
    picture = patches.feed(np.zeros((48, 48, 3), np.uint8), positions, export.PATCHES)
    first = {name: list(array.shape) for name, array in picture.items()}
    shared = {"cos": first.pop("cos"), "sin": first.pop("sin"), "valid": [1, export.PATCHES]}
    hidden = [1, export.PATCHES, vision.WIDTH]
    for name, layers in export.VISION_STAGES.items():
        inputs = first if layers.start == 0 else {"hidden": hidden}
        last = layers.stop == vision.LAYERS
        outputs = {"soft_tokens": [1, spec.IMAGE_BUDGET, spec.WIDTH]} if last else {"encoded": hidden}
        graph(name, VISION_SECONDS / len(export.VISION_STAGES), inputs | shared, outputs)

    sound = {"mel": [1, export.FRAMES, mel.BINS], "valid": [1, export.FRAMES // 2]}
    heard = {"soft_tokens": [1, mel.token_count(export.FRAMES), spec.WIDTH]}
    graph(export.AUDIO_GRAPH, AUDIO_SECONDS, sound, heard)

    np.save(folder / bundle.POSITION_TABLE, positions)
    with (folder / bundle.TOKEN_TABLE).open("wb") as table:
        table.truncate(spec.VOCABULARY * spec.WIDTH * 2)
    tokenizer = hf_hub_download(spec.MODEL, bundle.TOKENIZER, revision=spec.REVISION)
    shutil.copyfile(tokenizer, folder / bundle.TOKENIZER)
    manifest = bundle.Manifest(
        bundle.FORMAT_VERSION,
        spec.MODEL,
        spec.REVISION,
        spec.PROMPTS,
        list(export.TEXT_GRAPHS.values()),
        list(export.VISION_STAGES),
        export.AUDIO_GRAPH,
    )
    (folder / bundle.MANIFEST).write_bytes(msgspec.json.encode(manifest))


@contextmanager
def simulated_bundle() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        write_bundle(Path(name))
        # The server finds the stand-in ahead of any real axengine.
        shutil.copyfile(STAND_IN, Path(name) / "axengine.py")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [name, os.environ.get("PYTHONPATH")]))
        yield Path(name)


def measure(client: Client, folder: Path, stream: Stream) -> list[str]:
    server = psutil.Process(int((folder / "pid").read_text()))
    client.call("/v1/embeddings", {"input": [stream.warm_up]})
    os.truncate(folder / "calls", 0)
    cpu_before, started = sum(server.cpu_times()[:2]), time.perf_counter()
    for inputs in stream.requests:
        # As the OpenAI client asks for them.
        client.call("/v1/embeddings", {"input": inputs, "encoding_format": "base64"})
    wall, cpu = time.perf_counter() - started, sum(server.cpu_times()[:2]) - cpu_before
    card = sum(map(float, (folder / "calls").read_text().split()))
    count = sum(map(len, stream.requests))
    card_ms, added_ms, cpu_ms = (f"{seconds / count * 1000:,.1f}" for seconds in (card, wall - card, cpu))
    return [stream.name, str(count), card_ms, added_ms, f"{(wall - card) / card:.1%}", cpu_ms]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m bench.card", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    try:
        streams = read_streams(parser.parse_args().data)
    except (OSError, ValueError) as error:
        sys.exit(f"{error}. See --help for the folder's layout.")
    with simulated_bundle() as folder, serving("--device", "axcl", "--assets", str(folder)) as server:
        rows = [measure(Client(server.port), folder, stream) for stream in streams]
    print(f"{hardware.describe()}.")
    print("A simulation: the card sleeps for its published times, and PCIe transfers take none.")
    print("Times are for one input. The host adds the time that the card is idle; the target is under 10%.\n")
    print(markdown(HEADER, rows))


if __name__ == "__main__":
    main()
