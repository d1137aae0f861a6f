"""Decodes recordings into a stream of mono samples at one rate. Memory use does not grow with a recording's length."""

import math
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile

from app.media.child import note_progress
from app.media.formats import containers
from app.media.formats.containers import Cursor
from app.media.formats.detection import expect
from app.media.reader import (
    SAMPLE_RATE,
    WINDOW_SECONDS,
    WINDOW_STEP_SECONDS,
    Decoder,
    EmptyDecoder,
    Facts,
    Reader,
    Section,
    time_span,
)
from app.runtime.blobs import Blob, checked, size_of
from app.runtime.limits import Limits
from index.errors import InvalidInput
from index.records.types import Span
from index.vectors import Floats

_BLOCK_VALUES = 1 << 18
_RATES = range(1000, 768_001)
# MP3 is left to FFmpeg, because libsndfile guesses the length of an MP3 without an index, and stops at its guess.
_FOR_SOUNDFILE = ("wav", "aiff", "flac", "ogg")
_DATED = ("mov", "matroska", "avi")  # Cameras write these containers, so their creation date is used.
_UNSURE_OF_LENGTH = ("ogg", "asf", "amr", *containers.STREAMS)
_GAP_SECONDS = 0.25
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
# A declared size from here up means unknown: programs that write to a pipe declare about the largest size that they can.
_UNKNOWN_SIZE = 0x7FFF0000


class AudioReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        taken_at, about = None, {}
        with suppress(InvalidInput):  # libsndfile reads some files that FFmpeg does not.
            tracks = containers.tracks(path)
            taken_at, about = (
                tracks.taken_at if expect(path, "audio").demuxer in _DATED else None,
                tracks.about,
            )
        # ASF declares a length only for the whole file, and not for its sound track.
        if expect(path, "audio").demuxer == "asf":
            containers.check_whole(path)
        seconds = declared_seconds(path) or 0
        containers.check_length(seconds, limits)
        return Facts(media_type, taken_at, "audio", max(1, math.ceil(seconds / WINDOW_STEP_SECONDS)), about)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        with closing(_timed_windows(path, limits)) as stream:
            for start_s, window in stream:
                yield Section(
                    "audio", span=time_span(start_s, (start_s * SAMPLE_RATE + len(window)) / SAMPLE_RATE)
                )

    def decoder(self, path: Path, limits: Limits) -> Decoder:
        return AudioDecoder(path, limits)


class AudioDecoder(EmptyDecoder):
    """Decodes windows of sound. It never seeks, since a codec gives slightly different samples after a seek."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self._windows = Cursor(lambda: _timed_windows(path, limits))

    def sound(self, span: Span | None) -> Floats:
        window = self._windows.at(span["start_s"] if span else 0)
        if window is None:
            raise InvalidInput("The recording has no sound at that time.")
        return window

    def close(self) -> None:
        self._windows.close()


def _timed_windows(path: Path, limits: Limits) -> Generator[tuple[float, Floats], None, None]:
    size, step = round(WINDOW_SECONDS * SAMPLE_RATE), round(WINDOW_STEP_SECONDS * SAMPLE_RATE)
    with closing(samples(path, SAMPLE_RATE, limits)) as blocks:
        for start, window in windows(blocks, size, step):
            yield start / SAMPLE_RATE, window


def declared_seconds(blob: Blob) -> float | None:
    with checked(blob) as file:
        if reader := _soundfile(blob, file):
            with reader:
                return float(reader.frames / reader.samplerate)
    return containers.tracks(blob).seconds


def samples(blob: Blob, rate: int, limits: Limits) -> Generator[Floats, None, None]:
    """Yields the sound in blocks. Tracks that belong together are added up."""
    count = 1
    if expect(blob, "audio").demuxer in containers.WITH_TRACKS:
        with containers.container(blob) as source:
            count = len(containers.sound_streams(source))
    with ExitStack() as stack:
        first, *others = (
            stack.enter_context(closing(_track_samples(blob, track, rate, limits)))
            for track in range(count or 1)
        )
        yield from _added([first, *map(_until_damaged, others)]) if others else first


def _until_damaged(blocks: Iterator[Floats]) -> Iterator[Floats]:
    """A further track that is empty or damaged must not cost the first one."""
    with suppress(InvalidInput):
        yield from blocks


def _added(tracks: list[Iterator[Floats]]) -> Iterator[Floats]:
    """Yields the sum of streams whose blocks and lengths differ."""
    held = {track: np.empty(0, np.float32) for track in tracks}
    while True:
        for track in list(held):
            while track in held and not len(held[track]):
                if (block := next(track, None)) is None:
                    del held[track]
                else:
                    held[track] = block
        if not held:
            return
        size = min(map(len, held.values()))
        yield np.clip(np.sum([block[:size] for block in held.values()], axis=0), -1, 1)
        held = {track: block[size:] for track, block in held.items()}


def _track_samples(blob: Blob, track: int, rate: int, limits: Limits) -> Generator[Floats, None, None]:
    total = 0
    with closing(_mono_blocks(blob, track, limits)) as blocks:
        for source_rate, run in groupby(blocks, key=lambda block: block[0]):
            if source_rate not in _RATES:
                raise InvalidInput(f"The sample rate, {source_rate} Hz, is outside 1 to 768 kHz.")
            for block in resampled((block for _, block in run), source_rate, rate):
                total += len(block)
                note_progress()
                containers.check_length(total / rate, limits)
                if not np.isfinite(block).all():
                    raise InvalidInput("The sound is damaged: some of its samples are not numbers.")
                yield block
    if not total:
        raise InvalidInput("The recording is empty.")


def _soundfile(blob: Blob, file: BinaryIO) -> soundfile.SoundFile | None:
    demuxer = expect(blob, "audio").demuxer
    if demuxer not in _FOR_SOUNDFILE or (demuxer == "ogg" and _is_chained(file, size_of(blob))):
        return None
    try:
        reader = soundfile.SoundFile(file)
    except soundfile.SoundFileError:
        return None  # libsndfile may lack the codec, so FFmpeg gets to try.
    if not 0 < reader.frames < 2**40:  # The file declares no length, as when it was written to a pipe.
        reader.close()
        return None
    return reader


def _mono_blocks(blob: Blob, track: int, limits: Limits) -> Generator[tuple[int, Floats], None, None]:
    """Yields (sample rate, mono samples), from libsndfile if it can read the file, and otherwise from FFmpeg."""
    kind = expect(blob, "audio")
    with checked(blob) as file:
        if kind.demuxer == "ogg":
            _check_last_ogg_page(file, size_of(blob))
        reader = _soundfile(blob, file)
        if reader is None:
            yield from _ffmpeg_blocks(blob, track, limits)
            return
        with reader:
            declared, frames, mixer = reader.frames / reader.samplerate, 0, Mixer()
            containers.check_length(declared, limits)
            sizes = _SHORT_CHUNK.search(reader.extra_info)
            if sizes and int(sizes[2]) + 64 < int(sizes[1]) < _UNKNOWN_SIZE:
                raise InvalidInput(
                    f"The file is cut off: it declares {sizes[1]} bytes of sound and holds {sizes[2]}."
                )
            try:
                while len(block := reader.read(_BLOCK_VALUES // reader.channels, "float32", always_2d=True)):
                    frames += len(block)
                    yield reader.samplerate, mixer.mono(block.T)
            except soundfile.SoundFileError as error:
                raise InvalidInput(f"The {kind.type} file is damaged or cut off: {error}") from error
            containers.check_complete(frames / reader.samplerate, declared)


def _last_ogg_page(file: BinaryIO, size: int) -> bytes:
    file.seek(max(0, size - 65536))
    tail = file.read()
    file.seek(0)
    return tail[tail.rfind(b"OggS\0") :]


def _is_chained(file: BinaryIO, size: int) -> bool:
    """Whether an Ogg file ends in another stream than it began with. libsndfile would stop after the first stream."""
    file.seek(0)
    return file.read(18)[14:] != _last_ogg_page(file, size)[14:18]


def _check_last_ogg_page(file: BinaryIO, size: int) -> None:
    """Raises if the last page is cut off. An Ogg file does not declare its length, but each page does."""
    page = _last_ogg_page(file, size)
    if len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
        raise InvalidInput("The Ogg file is cut off in the middle of a page.")


def _ffmpeg_blocks(blob: Blob, track: int, limits: Limits) -> Iterator[tuple[int, Floats]]:
    import av

    with containers.container(blob) as source:
        if not source.streams.audio:
            raise InvalidInput("The file has no sound track.")
        stream = containers.sound_streams(source)[track]
        declared = containers.declared_seconds(source, stream)
        # These lengths are unreliable. Without an index, FFmpeg guesses the length from the first frame's bit rate.
        name = source.format.name
        if (name in ("mp3", "aac", "wav") and not stream.start_time) or name in _UNSURE_OF_LENGTH:
            declared = None
        containers.check_length(declared, limits)
        to_floats, layout, seconds, skipped = None, None, 0.0, None
        mixer, origin = Mixer(), (source.start_time or 0) / 1e6
        for packet in source.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError as error:
                skipped = skipped or (seconds, error)
                continue
            for frame in frames:
                if (
                    layout != (layout := (frame.format.name, frame.layout.name, frame.sample_rate))
                    or not to_floats
                ):
                    to_floats = av.AudioResampler("fltp", frame.layout, frame.sample_rate)
                # A track may start late or pause, and the gap is filled with silence. In a broadcast stream, a jump after the
                # start is a cut, and is not filled.
                gap = (frame.time or 0) - origin - seconds
                if (
                    gap > _GAP_SECONDS
                    and len(source.streams) > 1
                    and not (seconds and name in containers.STREAMS)
                ):
                    containers.check_length(seconds := seconds + gap, limits)
                    yield from _silence(gap, frame.sample_rate)
                seconds += frame.samples / frame.sample_rate
                for converted in to_floats.resample(frame):
                    yield frame.sample_rate, mixer.mono(converted.to_ndarray())
        # Bad packets are tolerated in broadcast streams, and in an MP3, where they can be stray tags that hold no sound.
        if skipped and name not in ("mp3", *containers.STREAMS):
            raise InvalidInput(f"The sound is damaged or cut off at {skipped[0]:.1f} s.") from skipped[1]
        containers.check_complete(seconds, declared)


def _silence(seconds: float, rate: int) -> Iterator[tuple[int, Floats]]:
    for left in range(round(seconds * rate), 0, -_BLOCK_VALUES):
        yield rate, np.zeros(min(left, _BLOCK_VALUES), np.float32)


READER = AudioReader()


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
    from scipy.signal import firwin, resample_poly

    common = math.gcd(source_rate, rate)
    up, down = rate // common, source_rate // common
    # This is the filter that resample_poly would otherwise design again for each chunk.
    low_pass = firwin(20 * max(up, down) + 1, 1 / max(up, down), window=("kaiser", 5.0)).astype(np.float32)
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
                converted = resample_poly(held[: chunk + 2 * margin], up, down, window=low_pass)
                yield converted[margin * up // down : (margin + chunk) * up // down]
                held = held[chunk:]
            waiting, count = [held], len(held)
    yield resample_poly(np.concatenate(waiting), up, down, window=low_pass)[margin * up // down :]
