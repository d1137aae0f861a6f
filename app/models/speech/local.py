"""Transcribes on this machine, in a process of its own that ends when it is idle."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from app.media.isolation import ChildPool
from app.models.embedder.download_progress import NotDownloaded, Steps, follow
from app.models.embedder.options import ModelOptions
from app.runtime.child_process import give_way
from app.runtime.limits import Limits
from index.records.types import TimedText

if TYPE_CHECKING:
    from app.models.speech.whisper import Whisper

# Yields the seconds of the recording that are done, and the new phrases.
Transcription = Generator[tuple[float, list[TimedText]], None, None]

_IDLE_SECONDS = 30


class LocalSpeech:
    def __init__(self, speech_model: str, options: ModelOptions) -> None:
        self._speech_model, self._options = speech_model, options
        self._children = ChildPool(1, 4 << 30, 1800, _IDLE_SECONDS, downloads=True)

    def transcribe(self, path: Path, limits: Limits, from_s: float, language: str | None) -> Transcription:
        model = self._speech_model, self._options.cache, self._options.threads
        hear = partial(self._children.stream, _transcription, model, path.absolute(), limits)
        try:
            with closing(hear(from_s, language)) as transcription:
                for heard_s, phrases in transcription:
                    yield heard_s, phrases
                    from_s = heard_s
        except NotDownloaded:  # The model is downloaded when the first sound that may be speech is met.
            follow(self._children.stream(_download, self._speech_model))
            yield from hear(from_s, language)

    def close(self) -> None:
        self._children.close()


# The functions below run in the child process.


@cache
def _whisper(model: str, cache_folder: Path, threads: int) -> Whisper:
    from app.models.speech.whisper import Whisper, folders

    return Whisper(*folders(model, cache_folder), threads)


def _download(speech_model: str) -> Steps:
    from app.models.speech.whisper import WHISPER

    return WHISPER.download(speech_model)


def _transcription(
    model: tuple[str, Path, int], path: Path, limits: Limits, from_s: float, language: str | None
) -> Iterator[tuple[float, list[TimedText]]]:
    give_way()
    from app.media import formats
    from app.models.speech import transcriber, whisper

    # This process may hold the model hub's token, so a child of its own decodes the file.
    with closing(formats.samples(path, whisper.RATE, limits)) as blocks:
        yield from transcriber.transcribe(lambda: _whisper(*model), blocks, from_s, language)
