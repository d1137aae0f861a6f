"""Frames of a video, upright."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from app.limits import Limits
from app.media import containers
from app.media.images import fitted_size
from app.media.kinds import Blob
from index.errors import InvalidInput, TooLarge

_FRAME_PIXELS = 1920 * 1088
_MOST_EVEN_FRAMES = 32

# Scenes are judged once a second, on a 32 x 32 copy.
_CUT = 28  # A mean difference, of 255, that is a new picture at once.
_CHANGED_CELL, _CHANGED_SHARE = 12, 0.02  # Less than this is a near-duplicate.
DRIFT_SECONDS = 4  # A picture that changes gradually is taken again after this long.


@dataclass(frozen=True)
class Scene:
    start_s: float
    end_s: float
    picture: Image.Image


def _stream(source: Any, limits: Limits) -> Any:
    stream = containers.video_stream(source)
    if stream is None or stream.codec_context is None:
        raise InvalidInput("The file has no video track that can be decoded.")
    containers.check_length(containers.declared_seconds(source), limits)
    if stream.width * stream.height > limits.image_pixels:
        raise TooLarge(
            f"Its frames have {stream.width} x {stream.height} pixels, {limits.over('image_pixels')}."
        )
    stream.codec_context.options = {"max_pixels": str(min(limits.image_pixels, 2**31 - 1))}
    return stream


def _picture(frame: Any, stream: Any) -> Image.Image:
    shown_width = round(frame.width * (stream.sample_aspect_ratio or 1))
    width, height = fitted_size((max(1, shown_width), frame.height), _FRAME_PIXELS)
    picture: Image.Image = frame.to_image(width=width, height=height, interpolation="BICUBIC")
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


def scenes(blob: Blob, limits: Limits) -> Iterator[Scene]:
    """Sampled frames without near-duplicates. Each lasts until the next."""
    containers.check_whole(blob)
    with containers.container(blob) as source:
        stream = _stream(source, limits)
        origin = (source.start_time or 0) / 1e6
        held: tuple[float, Image.Image, Any] | None = None
        due = end = 0.0
        for frame in source.decode(stream):
            time = end if frame.time is None else max(0.0, frame.time - origin)
            end = max(end, time + float(frame.duration * frame.time_base if frame.duration else 0.04))
            if time < due:
                continue
            containers.check_length(time, limits)
            due = math.floor(time) + 1
            small = frame.to_ndarray(width=32, height=32, format="rgb24", interpolation="AREA").astype(
                np.int16
            )
            if held and not _differs(small, held[2], time - held[0]):
                continue
            if held:
                yield Scene(held[0], time, held[1])
            held = time, _picture(frame, stream), small
        if held is None:
            raise InvalidInput("The video has no frames.")
        yield Scene(held[0], end, held[1])


def _differs(small: Any, before: Any, seconds_since: float) -> bool:
    difference = np.abs(small - before)
    changed = (difference.max(axis=2) > _CHANGED_CELL).mean() > _CHANGED_SHARE
    return bool(difference.mean() > _CUT or (changed and seconds_since >= DRIFT_SECONDS))


def even_frames(blob: Blob, limits: Limits) -> tuple[Image.Image, ...]:
    """As the model's reference samples a clip: one frame a second, thinned evenly to 32."""
    containers.check_whole(blob)
    with containers.container(blob) as source:
        stream = _stream(source, limits)
        stamps = sorted(p.pts for p in source.demux(stream) if p.pts is not None and not p.is_discard)
        if not stamps:
            raise InvalidInput("The video has no frames.")
        length = float((stamps[-1] - stamps[0]) * stream.time_base)
        containers.check_length(length, limits)
        rate = float(stream.average_rate or 0) or ((len(stamps) - 1) / length if length else 1)
        seconds = max(1, int(len(stamps) / rate))
        moments = np.linspace(0, seconds - 1, min(seconds, _MOST_EVEN_FRAMES), dtype=int)
        return tuple(_seek(source, stream, stamps[min(len(stamps) - 1, int(m * rate))]) for m in moments)


def frame_at(blob: Blob, seconds: float, limits: Limits) -> Image.Image:
    with containers.container(blob) as source:
        stream = _stream(source, limits)
        return _seek(source, stream, int((seconds + (source.start_time or 0) / 1e6) / stream.time_base))


def _seek(source: Any, stream: Any, stamp: int) -> Image.Image:
    source.seek(stamp, stream=stream)
    frame = None
    for frame in source.decode(stream):
        if frame.pts is None or frame.pts >= stamp:
            break
    if frame is None:
        raise InvalidInput("The video has no frame there.")
    return _picture(frame, stream)
