"""Measures OCR and transcription with the real models, and prints Markdown.

The data folder holds photos/ and speech/, as for bench.quality, and sounds/: recordings in which nobody speaks.
The pages are drawn in the Liberation and DejaVu fonts (Debian: fonts-liberation, fonts-dejavu-core).
"""

import argparse
import io
import json
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
import soundfile
from PIL import Image

from app.models.embedder.card.survey import described_machine
from app.models.embedder.options import SPEECH_MODEL
from bench import pages
from bench.server import Client, Server, serving
from bench.table import markdown, megabytes, timed

Row = list[str]

_PHONE = (4032, 3024)
_SPELT_OUT = {r"\bmr\b": "mister", r"\bmrs\b": "missus", r"\bdr\b": "doctor"}
_CONTRACTIONS = {"n't": " not", "'ve": " have", "'m": " am", "'ll": " will", "'re": " are"}


def edit_distance(wanted: Sequence[str], found: Sequence[str], *, joins: bool = False) -> int:
    """With `joins`, two words may be written as one, or one as two, at no cost."""
    table = np.add.outer(np.arange(len(wanted) + 1), np.arange(len(found) + 1)).tolist()
    for i, one in enumerate(wanted, 1):
        for j, other in enumerate(found, 1):
            least = min(table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + (one != other))
            if joins and i > 1 and wanted[i - 2] + one == other:
                least = min(least, table[i - 2][j - 1])
            if joins and j > 1 and found[j - 2] + other == one:
                least = min(least, table[i - 1][j - 2])
            table[i][j] = least
    return int(table[-1][-1])


def _words(text: str, *, expands: bool) -> list[str]:
    text = text.lower()
    for written, spoken in (_SPELT_OUT | _CONTRACTIONS if expands else _SPELT_OUT).items():
        text = re.sub(written, spoken, text)
    return re.findall(r"[\w']+", text)


def word_errors(wanted: Sequence[str], found: Sequence[str], *, is_lenient: bool) -> float:
    """Ignores case and punctuation. If lenient, contractions and compounds may be written either way."""
    pairs = [[_words(text, expands=is_lenient) for text in pair] for pair in zip(wanted, found, strict=True)]
    return sum(edit_distance(*pair, joins=is_lenient) for pair in pairs) / sum(len(one) for one, _ in pairs)


def _saved(picture: Image.Image, kind: str = "JPEG") -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, quality=92)
    return file.getvalue()


def _annotated(
    client: Client, name: str, files: Sequence[bytes]
) -> tuple[list[dict[str, Any]], float, float]:
    """The items, and the seconds that embedding them and then annotating them took."""
    path = f"/collections/{name}"
    client.call(path, {"ocr": False, "transcribe": False}, "PUT")
    items = [{"id": f"{n:04}", "file": content, "filename": "a"} for n, content in enumerate(files)]
    embedding = timed(client.call, f"{path}/add", {"items": items})
    started = time.perf_counter()
    client.call(path, {"ocr": True, "transcribe": True}, "PUT")
    while any((pending := client.call(path)["pending"])[verb] for verb in ("annotate", "embed")):
        assert not pending["paused"], pending["paused"]
        time.sleep(0.05 if pending["annotate"] < 3 else 0.3)
    seconds = time.perf_counter() - started
    return client.call(f"{path}/get", {"limit": 1000, "parts": [0, 0]})["items"], embedding, seconds


def printed(client: Client, _: Path) -> Iterator[Row]:
    for number, (condition, degrade) in enumerate(pages.CONDITIONS.items()):
        made = [pages.rendered(3 * number + n, columns=1 + n % 2, lines=16) for n in range(3)]
        items, embedding, reading = _annotated(
            client, f"p{number}", [_saved(degrade(page)) for page, _ in made]
        )
        pairs = [(text, item["parts"][0]["text"] or "") for (_, text), item in zip(made, items, strict=True)]
        rate = sum(edit_distance(*pair) for pair in pairs) / sum(len(text) for text, _ in pairs)
        yield [f"{condition}: character errors", f"{rate:.2%}", *_times(embedding, reading, len(made))]


def photos(client: Client, data: Path) -> Iterator[Row]:
    files = [path.read_bytes() for path in sorted((data / "photos").glob("*.jpg"))]
    items, embedding, reading = _annotated(client, "all", files)
    blank = [
        Image.open(io.BytesIO(f))
        for f, item in zip(files, items, strict=True)
        if not item["parts"][0]["text"]
    ]
    yield [
        "All photos: those in which words are found",
        f"{len(files) - len(blank)} of {len(files)}",
        *_times(embedding, reading, len(files)),
    ]
    # Saved anew, so that nothing is known of them.
    for name, some in (
        ("as they are", blank[:30]),
        ("enlarged to 12 megapixels", [p.resize(_PHONE) for p in blank[:12]]),
    ):
        _, embedding, reading = _annotated(client, name[:2], list(map(_saved, some)))
        yield [
            f"Photos with no text, {name}: time added",
            f"{reading / embedding:.0%}",
            *_times(embedding, reading, len(some)),
        ]


def speech(client: Client, data: Path) -> Iterator[Row]:
    clips = [json.loads(line) for line in (data / "speech" / "transcripts.jsonl").read_bytes().splitlines()]
    items, embedding, hearing = _annotated(
        client, "speech", [(data / "speech" / c["file"]).read_bytes() for c in clips]
    )
    said = [" ".join(segment["text"] for segment in item.get("segments", ())) for item in items]
    for name, is_lenient in (
        ("without case and punctuation", False),
        ("and with contractions and compounds either way", True),
    ):
        rate = word_errors([clip["text"] for clip in clips], said, is_lenient=is_lenient)
        yield [f"Speech: word errors, {name}", f"{rate:.1%}", "", ""]
    speed = sum(clip["seconds"] for clip in clips) / hearing
    yield [
        f"Clips of {median(c['seconds'] for c in clips):.0f} s: times real time",
        f"{speed:.1f}x",
        *_times(embedding, hearing, len(clips)),
    ]


def sounds(client: Client, data: Path) -> Iterator[Row]:
    files = [path.read_bytes() for path in sorted((data / "sounds").glob("*.ogg"))]
    items, embedding, hearing = _annotated(client, "sounds", files)
    invented = sum("segments" in item for item in items)
    yield [
        "Other sounds: those that get words",
        f"{invented} of {len(files)}",
        *_times(embedding, hearing, len(files)),
    ]


def _times(embedding: float, annotating: float, count: int) -> Row:
    return [f"{seconds / count:.2f} s" for seconds in (embedding, annotating)]


@contextmanager
def _peak_memory(server: Server) -> Iterator[list[int]]:
    """Of the server and its children together, with shared pages counted in each."""
    peak, done, main = [0], threading.Event(), psutil.Process(server.process.pid)

    def watch() -> None:
        while not done.wait(0.2):
            with suppress(psutil.Error):
                peak[0] = max(
                    peak[0], sum(p.memory_info().rss for p in (main, *main.children(recursive=True)))
                )

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    done.set()


def _as_wav(path: Path) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, *soundfile.read(path), format="WAV")
    return file.getvalue()


def _everything_at_once(client: Client, data: Path) -> None:
    """For the peak of memory. It also builds every graph, so that no trial times that."""
    clips = sorted((data / "speech").glob("*.flac"))[:2]
    scans = [_saved(pages.scanned(pages.rendered(seed, lines=8)[0]), "PDF") for seed in (98, 99)]
    _annotated(client, "mixed", [*scans, *(_as_wav(path) for path in clips)])


TRIALS = {function.__name__: function for function in (printed, photos, speech, sounds)}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m bench.annotation",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--speech-model", default=SPEECH_MODEL)
    arguments = parser.parse_args()
    with serving("--speech-model", arguments.speech_model) as server, _peak_memory(server) as peak:
        client = Client(server.port)
        _everything_at_once(client, arguments.data)
        rows = [row for name in arguments.only for row in TRIALS[name](client, arguments.data)]
    print(f"{described_machine()}.\n")
    print(markdown(["Trial", "Result", "Embedding each", "Annotating each"], rows))
    print(f"\nPeak memory, with every model in use: {megabytes(peak[0])}.")


if __name__ == "__main__":
    main()
