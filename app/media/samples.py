"""Mixes a stream of sound to mono, resamples it, and cuts it into windows."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from index.vectors import Floats


class Mixer:
    """Mixes to mono. If two channels have been opposites so far, they are subtracted, as one is wired the wrong way round."""

    def __init__(self) -> None:
        self._together = self._apart = 0.0

    def mono(self, channels: Any) -> Floats:
        mean: Floats = np.asarray(channels.mean(axis=0), np.float32)
        if len(channels) != 2:
            return mean
        difference: Floats = channels[0] - mean
        self._together += float(np.square(mean).sum())
        self._apart += float(np.square(difference).sum())
        return difference if self._apart > 10 * self._together else mean


def windows(blocks: Iterable[Floats], size: int, step: int) -> Iterator[tuple[int, Floats]]:
    """Yields overlapping windows as (index of first sample, samples).

    The last may be shorter, but is longer than the overlap.
    """
    held, start = np.empty(0, np.float32), 0
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > size:
            yield start, held[:size]
            held, start = held[step:], start + step
    yield start, held


def resampled(blocks: Iterable[Floats], source_rate: int, rate: int) -> Iterator[Floats]:
    """Resamples block by block, and gives the same samples as resampling the whole recording at once."""
    if source_rate == rate:
        yield from blocks
        return
    from scipy.signal import resample_poly

    common = math.gcd(source_rate, rate)
    up, down = rate // common, source_rate // common
    # The filter's reach in input samples, in whole periods, so that every chunk starts on an output sample.
    margin = down * math.ceil((10 * max(up, down) / up + 1) / down)
    chunk = down * math.ceil(4 * source_rate / down)
    waiting, count = [np.zeros(margin, np.float32)], margin
    for block in blocks:
        waiting.append(block)
        count += len(block)
        if count >= chunk + 2 * margin:
            held = np.concatenate(waiting)
            while len(held) >= chunk + 2 * margin:
                converted = resample_poly(held[: chunk + 2 * margin], up, down)
                yield converted[margin * up // down : (margin + chunk) * up // down]
                held = held[chunk:]
            waiting, count = [held], len(held)
    yield resample_poly(np.concatenate(waiting), up, down)[margin * up // down :]
