"""What is embedded. No input comes twice, because the server remembers results by content."""

import base64
import csv
import io
import json
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import soundfile

# Text, or {"image": base64} or {"audio": base64}. Every contender decodes the file in its own time.
Input = str | dict[str, str]

_SPEECH_SECONDS = 5


@dataclass(frozen=True)
class Workload:
    label: str
    source: Callable[[Path], list[Input]]
    size: int = 1
    prompt_name: str | None = None
    client_each: bool = False  # A server gets one request an input, all at once; a library gets one batch.
    from_launch: bool = False  # The clock starts before the process does.

    def batches(self, data: Path, count: int) -> list[list[Input]]:
        """The same on every run, so that runs can be compared."""
        inputs = self.source(data)
        if len(inputs) < count * self.size:
            raise ValueError(f"{data} has inputs for only {len(inputs) // self.size} of {count} turns")
        random.Random(0).shuffle(inputs)
        return [inputs[turn * self.size : (turn + 1) * self.size] for turn in range(count)]


def _distinct(texts: Iterable[str]) -> list[Input]:
    return [text for text in dict.fromkeys(texts) if text]


def _texts(path: Path) -> list[Input]:
    return _distinct(json.loads(line)["text"] for line in path.read_bytes().splitlines())


def _short_queries(data: Path) -> list[Input]:
    return [text for text in _texts(data / "cranfield" / "queries.jsonl") if len(str(text).split()) <= 10]


def _abstracts(data: Path) -> list[Input]:
    return _texts(data / "cranfield" / "corpus.jsonl")


def _sentences(data: Path) -> list[Input]:
    with (data / "stsb" / "test.csv").open(newline="", encoding="utf-8") as file:
        return _distinct(row[0] for row in csv.reader(file))


def _photos(data: Path) -> list[Input]:
    paths = sorted((data / "photos").glob("*.jpg"))
    return [{"image": base64.b64encode(path.read_bytes()).decode()} for path in paths]


def _speech(data: Path) -> list[Input]:
    clips: list[Input] = []
    for path in sorted((data / "speech").glob("*.flac")):
        samples, rate = soundfile.read(path, dtype="int16")
        if len(samples) >= _SPEECH_SECONDS * rate:
            wav = io.BytesIO()  # The one format that all of them read.
            soundfile.write(wav, samples[: _SPEECH_SECONDS * rate], rate, format="WAV")
            clips.append({"audio": base64.b64encode(wav.getvalue()).decode()})
    return clips


WORKLOADS = {
    "query": Workload("One short query", _short_queries, prompt_name="SearchQuery"),
    "abstracts": Workload("16 abstracts", _abstracts, 16, prompt_name="Document"),
    "sentences": Workload("64 sentences from 64 clients", _sentences, 64, client_each=True),
    "image": Workload("One image, 280 tokens", _photos),  # The model's default budget.
    "speech": Workload(f"{_SPEECH_SECONDS} s of speech", _speech),
    "start": Workload(
        "Warm start to first vector", _short_queries, prompt_name="SearchQuery", from_launch=True
    ),
}
