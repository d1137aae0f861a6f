"""Measures how fast this machine runs each model, on the bundled samples."""

import json
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image, ImageDraw, ImageFont

from app.media import thumbnails
from app.media.formats import audio
from app.models.embedder.inputs import SAMPLE_RATE, Input, Picture, Segment, Sound
from app.models.embedder.scheduler import Priority, Scheduler
from app.models.inference.model import probe
from app.models.recogniser import Recogniser
from app.runtime.limits import Limits
from index.records.inputs import PAGE_TOKENS, PICTURE_TOKENS
from index.resources import bundled

# Each rate is measured again and again for this long, and at least once. There are eight rates.
_SECONDS_EACH = 2.5
_SOUND_SECONDS = 10
_PAGE_LINES, _WORDS_A_LINE = 36, 11


@dataclass
class Rates:
    """Each is the seconds that one unit of work takes, or None if that work was not measured."""

    query: float | None = None
    text_token: float | None = None
    photo: float | None = None
    page_picture: float | None = None
    sound_second: float | None = None
    ocr_photo: float | None = None  # A photo with no text.
    ocr_page: float | None = None
    speech_second: float | None = None


Measured = Iterator[tuple[str, float]]  # Fields of `Rates`, as they become known.


class Samples:
    """Makes inputs that differ from each other, so that no vector comes from a cache."""

    def __init__(self) -> None:
        self._folder = bundled("app", "assets") / "samples"
        notes = json.loads((self._folder / "samples.json").read_bytes())
        self._words = (
            " ".join(note.get("text", "") for note in notes).encode("ascii", "ignore").decode().split()
        )
        self._random, self._serial = random.Random(0), count()
        with Image.open(self._folder / "coffee.jpg") as photo:
            self._photo = photo.convert("RGB").resize((1024, 768))
        clips = sorted(self._folder.glob("*.flac"))
        self.speech = np.concatenate(
            [b for clip in clips for b in audio.samples(clip, SAMPLE_RATE, Limits())]
        )

    def text(self, words: int) -> str:
        return " ".join(self._random.choices(self._words, k=words))

    def photo(self) -> Image.Image:
        return self._photo.rotate(next(self._serial) / 10)

    def page(self) -> Image.Image:
        """Returns a full A4 page of print, at 200 dots an inch."""
        page = Image.new("RGB", (1654, 2339), "white")
        lines = "\n".join(self.text(_WORDS_A_LINE) for _ in range(_PAGE_LINES))
        ImageDraw.Draw(page).text((150, 150), lines, "black", ImageFont.load_default(32), spacing=24)
        return page

    def sound(self) -> Sound:
        return Sound(np.roll(self.speech, next(self._serial))[: _SOUND_SECONDS * SAMPLE_RATE])


def _median(trial: Callable[[], float]) -> float:
    """`trial` returns the seconds that one unit took. A trial is not repeated if the repeat would overrun the time."""
    started, results = time.monotonic(), [trial()]
    while (time.monotonic() - started) * (1 + 1 / len(results)) < _SECONDS_EACH:
        results.append(trial())
    return statistics.median(results)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def embedding(scheduler: Scheduler, samples: Samples) -> Measured:
    embedder = scheduler.embedder

    def embed(segments: Sequence[Segment], priority: Priority = Priority.BULK) -> tuple[float, int]:
        """Returns the seconds and the tokens."""
        started = time.perf_counter()
        prepared = [embedder.preparer.prepare(Input((segment,))) for segment in segments]
        for result in scheduler.submit(prepared, priority):
            result.result()
        return time.perf_counter() - started, sum(each.tokens for each in prepared)

    def text_token() -> float:
        words = min(200, embedder.info.max_tokens // 3)
        seconds, tokens = embed([samples.text(words) for _ in range(embedder.bulk_workers)])
        return seconds / tokens

    def picture(tokens: int) -> float:
        return embed([Picture(samples.photo(), embedder.info.nearest_image_budget(tokens))])[0]

    probe(scheduler).result()  # Each probe loads a tower, so that the rates leave its loading out.
    yield "query", _median(lambda: embed([samples.text(10)], Priority.QUERY)[0])
    yield "text_token", _median(text_token)
    if "image" in embedder.info.modalities:
        probe(scheduler, "image").result()
        yield "photo", _median(partial(picture, PICTURE_TOKENS))
        yield "page_picture", _median(partial(picture, PAGE_TOKENS))
    if "audio" in embedder.info.modalities:
        probe(scheduler, "audio").result()
        yield "sound_second", _median(lambda: embed([samples.sound()])[0]) / _SOUND_SECONDS


def ocr(recogniser: Recogniser, samples: Samples) -> Measured:
    def read(picture: Image.Image, *, is_page: bool) -> float:
        return _seconds(partial(recogniser.read, partial(thumbnails.shrunk, picture), is_page=is_page))

    read(samples.page().crop((100, 100, 700, 260)), is_page=True)  # Loads the models.
    yield "ocr_photo", _median(lambda: read(samples.photo(), is_page=False))
    yield "ocr_page", _median(lambda: read(samples.page(), is_page=True))


def speech(recogniser: Recogniser, samples: Samples, folder: Path) -> Measured:
    def transcribe(seconds: float) -> float:
        path, sound = folder / "speech.wav", samples.speech[: round(seconds * SAMPLE_RATE)]
        soundfile.write(path, sound, SAMPLE_RATE)
        return (
            _seconds(lambda: list(recogniser.transcribe(path, Limits(), 0, None))) * SAMPLE_RATE / len(sound)
        )

    transcribe(3)  # Downloads and loads the model.
    yield "speech_second", _median(partial(transcribe, 30))
