"""Turns an input into the model's token sequence, and checks it against the limits."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image

from app.models.embedder.gemma import mel, patches, spec
from app.models.embedder.gemma.tokenizer import open_tokenizer
from app.models.embedder.inputs import (
    SAMPLE_RATE,
    TOKEN_PIXELS,
    Input,
    Picture,
    Segment,
    Sound,
    Truncation,
    Video,
)
from app.models.embedder.interface import ModelInfo, Prepared
from index.errors import InvalidInput, TooLong, shown
from index.vectors import Floats, Ints

# No token of the vocabulary is longer, so a text with more characters than this for each allowed token
# cannot fit, and need not be tokenised to be refused.
_LONGEST_TOKEN = 31


@dataclass(frozen=True)
class SoftTokens:
    """A picture or a sound, and the positions in the sequence that its tower's output fills."""

    start: int
    count: int
    pixels: patches.Pixels | None = None
    mel: Floats | None = None


@dataclass(frozen=True)
class TokenSequence:
    ids: Ints
    media: tuple[SoftTokens, ...]


@dataclass(frozen=True)
class Layout:
    """A sequence that is within the limits, before any work on its media."""

    ids: list[int]
    media: list[tuple[int, int, Picture | Sound]]  # Each with the start and count of its soft tokens.


class Sequencer:
    def __init__(self, tokenizer_file: Path, info: ModelInfo, max_frames: int | None = None) -> None:
        self._tokenizer = open_tokenizer(tokenizer_file)
        self._control_token = re.compile("|".join(map(re.escape, self._tokenizer.controls)))
        self._info = info
        self._max_frames = max_frames

    def token_ids(self, text: str) -> list[int]:
        return self._tokenizer.ids(text)

    def token_starts(self, text: str) -> list[int]:
        return self._tokenizer.starts(text)

    def control_token_surplus(self, text: str) -> int:
        """Returns how many more tokens `text` has here than in a tokenizer that reads each control token as one token."""
        between = self._control_token.split(text)
        if len(between) == 1:
            return 0
        return len(self.token_ids(text)) - sum(len(self.token_ids(run)) + 1 for run in between) + 1

    def text_of(self, ids: list[int]) -> str:
        return self._tokenizer.text(ids)

    def text_from_ids(self, ids: list[int]) -> str:
        if len(ids) > spec.MAX_TOKENS * _LONGEST_TOKEN:
            raise self._info.too_long(str(len(ids)))
        if (stray := next((token for token in ids if not 0 <= token < spec.VOCABULARY), None)) is not None:
            raise InvalidInput(f"{shown(stray)} is not a token id of {self._info.name}.")
        inner = ids[ids[0] == spec.BOS : len(ids) - (ids[-1] == spec.EOS)]
        text = self.text_of(inner)
        if self.token_ids(text) != inner:
            raise InvalidInput(
                f"{self._info.name} gives these token ids for no text. They may be of another vocabulary, "
                "hold padding or control tokens, or end inside a character."
            )
        return text

    def fit(self, budget: int | None, *, is_frame: bool) -> Callable[[Image.Image], Image.Image] | None:
        self._info.check_image_budget(budget)
        return partial(
            patches.resized, budget=budget or (spec.FRAME_BUDGET if is_frame else spec.IMAGE_BUDGET)
        )

    def prepare(self, item: Input) -> Prepared:
        layout = self.layout(item)
        sequence = TokenSequence(
            np.array(layout.ids), tuple(_soft_tokens(*medium) for medium in layout.media)
        )
        digest = hashlib.sha256(sequence.ids.data)
        for medium in sequence.media:
            features = np.ascontiguousarray(medium.pixels if medium.mel is None else medium.mel)
            digest.update(repr(features.shape).encode())
            digest.update(features.data)
        return Prepared(digest.digest(), len(layout.ids), bool(layout.media), sequence)

    def layout(self, item: Input) -> Layout:
        ids, placed = [spec.BOS], []
        for segment in _flattened(item):
            if isinstance(segment, str):
                ids += self._text_ids(segment, item.truncation)
            else:
                count = self._soft_token_count(segment)
                opening, closing = spec.AUDIO_MARKS if isinstance(segment, Sound) else spec.IMAGE_MARKS
                placed.append((len(ids) + 1, count, segment))
                ids += [opening, *[spec.PAD] * count, closing]
        ids.append(spec.EOS)
        if item.truncation and len(ids) > item.truncation.tokens:
            if placed:
                raise TooLong(
                    f"The input has {len(ids)} tokens, over the {item.truncation.tokens} asked for, "
                    "and an input with media cannot be truncated."
                )
            keep = item.truncation.tokens - 2
            kept = ids[1 : 1 + keep] if item.truncation.side == "right" else ids[len(ids) - 1 - keep : -1]
            ids = [spec.BOS, *kept, spec.EOS]
        if len(ids) > self._info.max_tokens:
            raise self._info.too_long(str(len(ids)))
        return Layout(ids, placed)

    def _text_ids(self, text: str, truncation: Truncation | None) -> list[int]:
        enough = spec.MAX_TOKENS * _LONGEST_TOKEN
        if len(text) > enough:
            if not truncation:
                raise self._info.too_long(f"at least {len(text) // _LONGEST_TOKEN + 2}")
            text = text[:enough] if truncation.side == "right" else text[-enough:]
        return self.token_ids(text)

    def _soft_token_count(self, medium: Picture | Sound) -> int:
        if isinstance(medium, Picture):
            self._info.check_modality("image")
            self._info.check_image_budget(medium.budget)
            if medium.is_fitted:
                return medium.pixels.width * medium.pixels.height // TOKEN_PIXELS
            columns, rows = patches.token_grid(medium.pixels.size, medium.budget or spec.IMAGE_BUDGET)
            return columns * rows
        self._info.check_modality("audio")
        frames = mel.frame_count(len(medium.samples))
        seconds = len(medium.samples) / SAMPLE_RATE
        if not frames:
            raise InvalidInput(f"The sound lasts {seconds * 1000:.1f} ms; the model needs more than 10 ms.")
        if self._max_frames and frames > self._max_frames:
            limit = self._max_frames / mel.FRAMES_PER_SECOND
            raise TooLong(f"The sound lasts {seconds:.1f} s, over this device's limit of {limit:g} s.")
        return mel.token_count(frames)


def _flattened(item: Input) -> Iterator[str | Picture | Sound]:
    """Yields the input's segments, with neighbouring texts joined, as tokens can span them, and each video as its frames."""
    segments: tuple[Segment, ...] = (item.prefix, *item.segments)
    for is_text, run in groupby(segments, key=lambda segment: isinstance(segment, str)):
        if is_text:
            yield "".join(map(str, run))
            continue
        for medium in run:
            if isinstance(medium, Video):
                budget = medium.budget or spec.FRAME_BUDGET
                yield from (Picture(frame, budget, is_fitted=medium.is_fitted) for frame in medium.frames)
            else:
                yield medium


def _soft_tokens(start: int, count: int, medium: Picture | Sound) -> SoftTokens:
    if isinstance(medium, Sound):
        return SoftTokens(start, count, mel=mel.log_mel(medium.samples))
    if medium.is_fitted:
        return SoftTokens(start, count, pixels=np.asarray(medium.pixels))
    return SoftTokens(start, count, pixels=patches.fitted(medium.pixels, medium.budget or spec.IMAGE_BUDGET))
