"""Frames of a video, upright."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from app.media.child import allow_memory, note_progress
from app.media.formats import audio, containers
from app.media.formats.containers import Cursor
from app.media.formats.frame_picker import FramePicker, ListedFrame, list_frames
from app.media.pixels import fitted_size
from app.media.reader import WINDOW_STEP_SECONDS, Decoder, Facts, Reader, Section, time_span
from app.runtime.blobs import Blob
from app.runtime.limits import Limits
from index.errors import InvalidInput, TooLarge
from index.records.types import Span

_FRAME_PIXELS = 1920 * 1088
_MOST_EVEN_FRAMES = 32
_BYTES_A_PIXEL = 64  # The memory allowed for each pixel of a frame. A decoder holds many frames.
_LONGEST_GROUP_SECONDS = 12  # Between key frames.
_USUAL_FRAME_SECONDS = 0.04
_SMOOTH_RATE = 20  # From this many frames a second, sampling can skip the frames on which no other depends.

# Changes of scene are detected once a second, on a 32 x 32 copy of the frame.
_CUT = 28  # A mean difference above this, out of 255, starts a new scene at once.
# A frame is a near-duplicate unless more than this share of its cells differ by more than this value.
_CHANGED_CELL, _CHANGED_SHARE = 12, 0.02
_DRIFT_SECONDS = 4  # A picture that changes gradually starts a new scene after this long.


class VideoReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        tracks = containers.tracks(path)
        seconds = tracks.seconds or 0
        containers.check_length(seconds, limits)
        parts = math.ceil(seconds / WINDOW_STEP_SECONDS + seconds / _DRIFT_SECONDS)
        about = tracks.about | ({"duration_s": round(seconds, 3)} if seconds else {})
        return Facts(media_type, tracks.taken_at, "video", max(1, parts), about)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        yield from _scenes(path, limits)
        if containers.tracks(path).has_sound:
            yield from audio.READER.sections(path, limits)

    def decoder(self, path: Path, limits: Limits) -> Decoder:
        return _VideoDecoder(path, limits)

    def preview(self, path: Path, limits: Limits, pixels: int, page: int, seconds: float) -> Image.Image:
        with containers.container(path) as source:
            stream = _stream(source, limits)
            return _seek(source, stream, int((seconds + (source.start_time or 0) / 1e6) / stream.time_base))


class _VideoDecoder(audio.AudioDecoder):
    """Decodes frames and sound. It never seeks, since a file with a poor index gives a different frame after a seek."""

    def __init__(self, path: Path, limits: Limits) -> None:
        super().__init__(path, limits)
        self._asked_s = 0.0
        self._frames = Cursor(
            lambda: (
                (_as_in_a_span(each.start_s), each) for each in _seconds(path, limits, lambda: self._asked_s)
            )
        )

    def picture(self, span: Span | None) -> Image.Image:
        self._asked_s = span["start_s"] if span else 0
        found = self._frames.at(self._asked_s)
        if found is None or found.frame is None:
            raise InvalidInput("The video has no frame at that time.")
        return found.picture()

    def close(self) -> None:
        self._frames.close()
        super().close()


def _stream(source: Any, limits: Limits) -> Any:
    stream = containers.video_stream(source)
    if stream is None or stream.codec_context is None:
        raise InvalidInput("The file has no video track that can be decoded.")
    containers.check_length(containers.declared_seconds(source), limits)
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > limits.image_pixels:
        raise TooLarge(f"Its frames have {width} x {height} pixels, {limits.over('image_pixels')}.")
    allow_memory(_BYTES_A_PIXEL * width * height)
    stream.codec_context.options = {"max_pixels": str(min(limits.image_pixels, 2**31 - 1))}
    return stream


def _picture(frame: Any, stream: Any) -> Image.Image:
    shown_width = round(frame.width * (stream.sample_aspect_ratio or 1))
    width, height = fitted_size((max(1, shown_width), frame.height), _FRAME_PIXELS)
    picture: Image.Image = frame.to_image(width=width, height=height, interpolation="BICUBIC")
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


def _decoded(source: Any, stream: Any) -> Iterator[Any]:
    import av

    for packet in source.demux(stream):
        note_progress()
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if source.format.name not in containers.STREAMS:
                raise


def _every_frame(source: Any, stream: Any) -> Iterator[tuple[float, float, Any]]:
    """(time, the video's length so far, frame)."""
    origin = (source.start_time or 0) / 1e6
    end = 0.0
    for frame in _decoded(source, stream):
        time = end if frame.time is None else max(0.0, frame.time - origin)
        if source.format.name in containers.STREAMS and end and abs(time - end) > _LONGEST_GROUP_SECONDS:
            origin, time = frame.time - end, end  # Recordings that were joined each have their own clock.
        end = max(
            end, time + float(frame.duration * frame.time_base if frame.duration else _USUAL_FRAME_SECONDS)
        )
        yield time, end, frame


class Sample(NamedTuple):
    """A frame, and the time for which it is shown."""

    start_s: float
    end_s: float
    frame: Any
    stream: Any

    def grey(self, width: int, height: int) -> Any:
        return self.frame.to_ndarray(width=width, height=height, format="gray", interpolation="AREA")

    def picture(self) -> Image.Image:
        return _picture(self.frame, self.stream)


def samples(path: Path, limits: Limits, step_s: float) -> Iterator[Sample]:
    """Yields the first frame of each step, the last frame, and any that is shown for a whole step, as in a screen recording."""
    with containers.container(path) as source:
        stream = _stream(source, limits)
        if (stream.average_rate or 0) >= _SMOOTH_RATE:
            stream.codec_context.skip_frame = "NONREF"
        due, last = 0.0, None
        for time, end, frame in _every_frame(source, stream):
            containers.check_length(time, limits)
            if last and (last.start_s >= due or time - last.start_s >= step_s):
                due = (last.start_s // step_s + 1) * step_s
                yield last._replace(end_s=time)
            last = Sample(time, end, frame, stream)
        if last:
            yield last


def _seconds(
    path: Path, limits: Limits, from_s: Callable[[], float] = float
) -> Generator[Sample, None, None]:
    """Yields the first frame of each second, and last a sample without a frame, whose time is the video's length.

    The seconds that end by `from_s()` may be left out. Every frame is decoded only if the picker cannot be used.
    """
    due = 0.0
    with containers.container(path) as source:
        stream = _stream(source, limits)
        firsts, length = _firsts(source, stream, limits)
    if firsts:
        with containers.container(path) as source:
            stream = _stream(source, limits)
            picker = FramePicker(source, stream, {listed.stamp for _, listed in firsts})
            for time, listed in firsts:
                if from_s() < math.floor(time) + 1 or from_s() <= _as_in_a_span(time):
                    if (frame := picker.frame(listed)) is None:
                        break
                    yield Sample(time, time, frame, stream)
                due = math.floor(time) + 1
            else:
                yield Sample(length, length, None, stream)
                return
    with containers.container(path) as source:
        stream, length = _stream(source, limits), 0.0
        for time, end, frame in _every_frame(source, stream):
            length = end
            if time >= due:
                containers.check_length(time, limits)
                due = math.floor(time) + 1
                yield Sample(time, time, frame, stream)
        yield Sample(length, length, None, stream)


def _firsts(source: Any, stream: Any, limits: Limits) -> tuple[list[tuple[float, ListedFrame]], float]:
    """Returns the first frame of each second with its time, and the video's length, if the packets alone tell them."""
    firsts, end, origin, tick = (
        list[tuple[float, ListedFrame]](),
        0.0,
        (source.start_time or 0) / 1e6,
        stream.time_base,
    )
    for listed in list_frames(source, stream):
        time = max(0.0, listed.stamp * tick.numerator / tick.denominator - origin)
        end = max(end, time + (float(listed.duration * tick) if listed.duration else _USUAL_FRAME_SECONDS))
        if not firsts or time >= math.floor(firsts[-1][0]) + 1:
            containers.check_length(time, limits)
            firsts.append((time, listed))
    return firsts, end


def _as_in_a_span(seconds: float) -> float:
    return time_span(seconds, seconds)["start_s"]


def _scenes(path: Path, limits: Limits) -> Iterator[Section]:
    """Yields a section for each scene.

    A scene begins at a sampled frame that is no near-duplicate, and lasts until the next.
    """
    containers.check_whole(path)
    start, time, first = 0.0, 0.0, None
    for time, _, frame, _ in _seconds(path, limits):
        if frame is None:
            continue
        small = frame.to_ndarray(width=32, height=32, format="rgb24", interpolation="AREA").astype(np.int16)
        if first is not None:
            if not _differs(small, first, time - start):
                continue
            yield Section("video", span=time_span(start, time))
        start, first = time, small
    if first is None:
        raise InvalidInput("The video has no frames.")
    yield Section("video", span=time_span(start, time))


def _differs(small: Any, before: Any, seconds_since: float) -> bool:
    difference = np.abs(small - before)
    changed = (difference.max(axis=2) > _CHANGED_CELL).mean() > _CHANGED_SHARE
    return bool(difference.mean() > _CUT or (changed and seconds_since >= _DRIFT_SECONDS))


def even_stamps(blob: Blob, limits: Limits) -> list[int]:
    """Returns timestamps as the model's reference code samples a clip: one frame a second, thinned evenly to at most 32."""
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
        return [stamps[min(len(stamps) - 1, int(moment * rate))] for moment in moments]


def frames_at(blob: Blob, limits: Limits, stamps: Iterable[int]) -> Iterator[Image.Image]:
    with containers.container(blob) as source:
        stream = _stream(source, limits)
        for stamp in stamps:
            yield _seek(source, stream, stamp)


def _seek(source: Any, stream: Any, stamp: int) -> Image.Image:
    # A broadcast stream has no index, so a seek lands on any frame. Seeking earlier makes sure of a key frame to decode from.
    lead = int(_LONGEST_GROUP_SECONDS / stream.time_base) if source.format.name in containers.STREAMS else 0
    source.seek(max(0, stamp - lead), stream=stream)
    frame = None
    for frame in _decoded(source, stream):
        if frame.pts is None or frame.pts >= stamp:
            break
    if frame is None:
        raise InvalidInput("The video has no frame at that time.")
    return _picture(frame, stream)


READER = VideoReader()
