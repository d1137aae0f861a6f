"""Decodes the pictures, sounds and videos of one input, in child processes. The size of each result is limited."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from app.media.formats.isolated import CPU_SECONDS, MEMORY_BYTES, blaming_the_file
from app.media.isolation import ChildPool
from app.media.reader import SAMPLE_RATE
from app.runtime.blobs import Blob
from app.runtime.limits import Limits

if TYPE_CHECKING:
    from PIL import Image

    from index.vectors import Floats

    Fit = Callable[[Image.Image], Image.Image]  # It runs in the child, so it must pickle.

# One child is kept alive, because a request waits for each call, and starting a child can take longer than decoding.
_children = ChildPool(children=8, memory_bytes=MEMORY_BYTES, cpu_seconds=CPU_SECONDS, keeps_one=True)


class Overlong(Exception):
    """A sound or a video is longer than was allowed."""

    def __init__(self, length: float) -> None:
        super().__init__(length)
        self.length = length  # A lower bound, in seconds of sound or frames of video.


def picture(blob: Blob, limits: Limits, pixels: int, fit: Fit | None) -> Image.Image:
    """The first frame, shrunk to at most `pixels` and then passed through `fit`."""
    with blaming_the_file():
        return _children.run(_picture, _portable(blob), limits, pixels, fit)


def sound(blob: Blob, limits: Limits, most_samples: int) -> Floats:
    with blaming_the_file():
        return _children.run(_sound, _portable(blob), limits, most_samples)


def frames(blob: Blob, limits: Limits, most_frames: int, fit: Fit | None) -> tuple[Image.Image, ...]:
    with blaming_the_file():
        return tuple(_children.stream(_frames, _portable(blob), limits, most_frames, fit))


def _portable(blob: Blob) -> Blob:
    return blob.absolute() if isinstance(blob, Path) else blob


def _picture(blob: Blob, limits: Limits, pixels: int, fit: Fit | None) -> Image.Image:
    from app.media.formats import image

    decoded = image.decode(blob, limits, pixels)
    return fit(decoded) if fit else decoded


def _sound(blob: Blob, limits: Limits, most_samples: int) -> Floats:
    import numpy as np

    from app.media.formats import audio

    blocks, count = [], 0
    with closing(audio.samples(blob, SAMPLE_RATE, limits)) as stream:
        for block in stream:
            blocks.append(block)
            count += len(block)
            if count > most_samples:
                raise Overlong(max(count / SAMPLE_RATE, audio.declared_seconds(blob) or 0))
    return np.concatenate(blocks)


def _frames(blob: Blob, limits: Limits, most_frames: int, fit: Fit | None) -> Iterator[Image.Image]:
    from app.media.formats import video

    stamps = video.even_stamps(blob, limits)
    if len(stamps) > most_frames:
        raise Overlong(len(stamps))
    for frame in video.frames_at(blob, limits, stamps):
        yield fit(frame) if fit else frame
