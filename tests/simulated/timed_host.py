"""Stands in for the published bundle's `eg2_host` in bench.card: one input at a time, in the published times.

Its host work is crossfind's own, so that neither server gains from a cheaper tokeniser or front end.
"""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from app.models.embedder.card import bundle
from app.models.embedder.card.towers import PASS_SECONDS, CardAudio, CardText, CardVision, TextGraph
from app.models.embedder.devices.runner import Feed
from app.models.embedder.gemma import patches, spec
from app.models.embedder.gemma.checkpoint import TokenTable
from app.models.embedder.gemma.embedder import Choice, GemmaEmbedder, Parts
from app.models.embedder.inputs import Input, Picture, Sound
from app.models.embedder.interface import Lane
from index.vectors import Floats, unit

VISION_SECONDS, AUDIO_SECONDS = 1.34, 0.062
_FRAMES = 1120

load_audio = None  # The server imports it, and calls it only for local files.


class _Graph:
    def __init__(self, folder: Path, seconds: float, output: str, *shape: int) -> None:
        self._calls = (folder / "calls").open("ab", buffering=0)
        self._seconds, self._output, self._shape = seconds, output, shape

    def run(self, feed: Feed, lane: Lane) -> Feed:
        time.sleep(self._seconds)
        self._calls.write(f"{self._seconds}\n".encode())
        return {self._output: np.ones(self._shape, np.float32)}


class Eg2:
    def __init__(self, assets: str, load: Sequence[str]) -> None:
        folder, soft_tokens = Path(assets), ("soft_tokens", 1, spec.IMAGE_BUDGET, spec.WIDTH)
        table = TokenTable(folder / bundle.TOKEN_TABLE)
        texts = {
            length: TextGraph(_Graph(folder, seconds, "embedding", 1, spec.DIMENSIONS[-1]), slots=1)
            for length, seconds in PASS_SECONDS.items()
        }
        vision = {
            spec.IMAGE_BUDGET * patches.PATCHES_PER_TOKEN: [_Graph(folder, VISION_SECONDS, *soft_tokens)]
        }
        parts = Parts(
            spec.MODEL,
            spec.REVISION,
            spec.PROMPTS,
            folder / bundle.TOKENIZER,
            table,
            Choice(CardText("axcl", texts, table)),
            Choice(CardVision("axcl", vision, np.load(folder / bundle.POSITION_TABLE))),
            Choice(CardAudio("axcl", _Graph(folder, AUDIO_SECONDS, *soft_tokens), _FRAMES)),
        )
        self._embedder = GemmaEmbedder(parts, bulk_workers=1, batch_tokens=1)
        self.last_tokens = 0

    def encode(
        self,
        text: str,
        images: Sequence[Image.Image] = (),
        audios: Sequence[Floats] = (),
        prompt: str | None = None,
        dim: int = 768,
    ) -> Floats:
        pictures = (Picture(image.convert("RGB"), spec.IMAGE_BUDGET) for image in images)
        item = Input((text, *pictures, *map(Sound, audios)), self._embedder.info.prompt(prompt))
        prepared = self._embedder.preparer.prepare(item)
        self.last_tokens = prepared.tokens
        return unit(self._embedder.embed([prepared], Lane())[0, :dim])

    def close(self) -> None:
        self._embedder.close()
