"""The audio tower's front end: samples become log-mel frames."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from app.models.embedder.inputs import SAMPLE_RATE
from index.vectors import Floats, Ints

BINS = 128
FRAMES_PER_TOKEN = 4
FRAMES_PER_SECOND = 100
BLOCK = 12  # The tower attends in blocks of this many tokens.
_HOP = SAMPLE_RATE // FRAMES_PER_SECOND
_FRAME = 2 * _HOP
_FFT = 512
_FLOOR = 1e-3

# [query, key]: how far back a key lies, for a block of queries and the keys of that block and the one before.
DISTANCES = np.arange(BLOCK)[:, None] + BLOCK - np.arange(2 * BLOCK)


def frame_count(samples: int) -> int:
    return max(0, (samples - 1) // _HOP)


def token_count(frames: int) -> int:
    return math.ceil(frames / FRAMES_PER_TOKEN)


@cache
def _filters() -> tuple[Ints, NDArray[np.float64]]:
    """Returns triangular filters, evenly spaced on the HTK mel scale: each of the BINS filters' FFT bins, and their weights."""
    top = SAMPLE_RATE / 2
    corners = 700 * (np.geomspace(1, 1 + top / 700, BINS + 2) - 1)
    frequencies = np.linspace(0, top, _FFT // 2 + 1)
    weights = np.stack([np.interp(frequencies, corners[n : n + 3], [0, 1, 0]) for n in range(BINS)])
    covered = np.argsort(-weights)[:, : np.count_nonzero(weights, axis=1).max()]
    return covered, np.take_along_axis(weights, covered, axis=1)


def log_mel(samples: Floats) -> Floats:
    """[frames, BINS]. The first frame is centred on the first sample."""
    frames = sliding_window_view(np.pad(samples, (_HOP, 0)), _FRAME)[::_HOP][: frame_count(len(samples))]
    window = np.hanning(_FRAME + 1)[:-1].astype(np.float32)
    magnitudes = np.abs(np.fft.rfft(frames * window, _FFT))
    covered, weights = _filters()
    sums = sum(magnitudes[:, column] * weight for column, weight in zip(covered.T, weights.T, strict=True))
    return np.asarray(np.log(sums + _FLOOR), np.float32)


def feed(mel: Floats, frames: int | None = None) -> dict[str, Floats]:
    """The tower's inputs, padded to `frames` or else to whole blocks."""
    frames = frames or len(mel) + -len(mel) % (BLOCK * FRAMES_PER_TOKEN)
    valid = (np.arange(0, frames, 2) < len(mel)).astype(np.float32)
    return {"mel": np.pad(mel, ((0, frames - len(mel)), (0, 0)))[None], "valid": valid[None]}


def attention_mask(frames: int) -> Floats:
    """[blocks, query, key]: a token sees itself and the eleven before it."""
    blocks = frames // (BLOCK * FRAMES_PER_TOKEN)
    allowed = np.tile((DISTANCES >= 0) & (DISTANCES < BLOCK), (blocks, 1, 1)).astype(np.float32)
    allowed[0, :, :BLOCK] = 0
    return allowed
