"""A quick, predictable Embedder. Texts that share words, and pictures or sounds that are alike, are near."""

import hashlib
import re
import threading
import zlib
from functools import lru_cache

import numpy as np

from app.models.embedder.gemma import spec
from app.models.embedder.inputs import IMAGE_BUDGETS, SAMPLE_RATE, Picture, Sound, Video
from app.models.embedder.interface import ModelInfo, Prepared
from app.models.ocr.tesseract import PlacedLine, Reading
from index.errors import TooLong

_TOKEN = re.compile(r"\w{1,8}|[^\w\s]")
_PROJECTION = np.random.default_rng(0).standard_normal((2, 192, 768)).astype(np.float32)


@lru_cache(maxsize=8192)
def _word(word):
    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(768).astype(np.float32)


def _projected(features, kind):
    return (
        np.einsum("i,ij->j", features / (np.linalg.norm(features) or 1), _PROJECTION[kind])
        + _word(str(kind)) / 20
    )


def _picture(image):
    return _projected(np.asarray(image.resize((8, 8)), np.float32).ravel() - 127, 0)


def _sound(samples):
    power = np.abs(np.fft.rfft(samples, max(len(samples), 1024))) ** 2
    return _projected(np.array([band.sum() for band in np.array_split(power, 192)], np.float32), 1)


class FakeRecogniser:
    """Finds the words that a test has set: `printed` in every picture, `shown` in every video, and `spoken` in every recording."""

    def __init__(self):
        self.printed, self.shown, self.spoken = "", [], []
        self.obstacle = ""
        self.calls = []
        self.failure = None

    def workers(self, stage):
        return 1

    def read(self, picture, *, is_page):
        self._called(picture(10_000).size)
        return Reading(self.printed, self.obstacle, (PlacedLine(self.printed, (0.1, 0.1, 0.9, 0.2), 0),))

    def watch(self, path, limits, from_s):
        for screen in self.shown:
            if screen.start_s >= from_s:
                self._called(screen.start_s)
                yield screen.start_s, screen.end_s, Reading(screen.text, self.obstacle)

    def lack(self):
        return self.obstacle

    def transcribe(self, path, limits, from_s, language):
        self._called((from_s, language))
        yield from ((phrase.end_s, [phrase]) for phrase in self.spoken if phrase.start_s >= from_s)

    def _called(self, call):
        if self.failure:
            raise self.failure
        self.calls.append(call)

    def close(self):
        pass


class FakeEmbedder:
    """Records its inputs and batches. Clear `gate` to hold bulk work; set `failure` to raise or return it."""

    bulk_workers = 2
    batch_tokens = 256

    def __init__(self, name="fake-model", modalities=("text", "image", "video", "audio")):
        self.info = ModelInfo(name, "1", spec.PROMPTS, spec.DIMENSIONS, modalities, 8192, IMAGE_BUDGETS)
        self.inputs = []
        self.batches = []
        self.gate = threading.Event()
        self.gate.set()
        self.failure = None

    @property
    def embedded(self):
        return sum(map(len, self.batches))

    @property
    def preparer(self):
        return self

    def token_ids(self, text):
        return [zlib.crc32(word.encode()) >> 8 for word in _TOKEN.findall(text)]

    def token_starts(self, text):
        return [token.start() for token in _TOKEN.finditer(text)]

    def prepare(self, item):
        self.inputs = [*self.inputs[-999:], item]
        tokens, vector = 2 + len(self.token_starts(item.prefix)), _word(item.prefix) / 100
        for segment in item.segments:
            if isinstance(segment, Picture):
                tokens, vector = tokens + (segment.budget or 280), vector + _picture(segment.pixels)
            elif isinstance(segment, Sound):
                tokens += len(segment.samples) * 25 // SAMPLE_RATE
                vector = vector + _sound(segment.samples)
            elif isinstance(segment, Video):
                tokens += len(segment.frames) * (segment.budget or 140)
                vector = vector + sum(map(_picture, segment.frames))
            else:
                words = _TOKEN.findall(segment.lower())
                words = words[: item.truncation.tokens - tokens] if item.truncation else words
                tokens += len(words)
                vector = vector + sum(map(_word, words[:8192])) / max(1, len(words)) ** 0.5
        if tokens > self.info.max_tokens:
            raise TooLong(f"The input has {tokens} tokens, over the limit of {self.info.max_tokens}.")
        has_media = not all(isinstance(segment, str) for segment in item.segments)
        return Prepared(hashlib.sha256(vector.tobytes()).digest(), tokens, has_media, vector)

    def embed(self, batch, lane):
        while not lane.urgent and not self.gate.wait(0.01):
            lane.check()
        if isinstance(self.failure, Exception):
            raise self.failure
        self.batches.append([prepared.key for prepared in batch])
        return np.stack([prepared.payload for prepared in batch]) * (
            1 if self.failure is None else self.failure
        )

    def status(self):
        return {"device": "fake", "towers": {}}

    def close(self):
        pass
