"""Runs the models that recognise words. Each has a process of its own, which ends when it is idle."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Protocol

from PIL import Image

from app.media.formats import isolated
from app.media.isolation import ChildPool
from app.media.thumbnails import shrunk
from app.models import recogniser_child
from app.models.embedder.download_progress import NotDownloaded, follow
from app.models.embedder.options import ModelOptions
from app.models.ocr import tesseract
from app.models.ocr.tesseract import Reading
from app.runtime.limits import Limits
from index.records.types import TimedText

# Yields the seconds of the recording that are done, and the new phrases.
Transcription = Generator[tuple[float, list[TimedText]], None, None]
# Yields each stretch of a video, as its start and end in seconds, and what was read in it.
Screens = Generator[tuple[float, float, Reading], None, None]

GLANCE_PIXELS, _READING_PIXELS = 400_000, 6_000_000
# A longer picture skips the quick test for text, as a long screenshot would shrink to nothing.
_LONGEST_GLANCED_ASPECT = 3
_IDLE_SECONDS = 30


class Recogniser(Protocol):
    """OCR and speech recognition. Raises SetupError while a model is unavailable."""

    def read(self, picture: Callable[[int], Image.Image], *, is_page: bool) -> Reading:
        """Returns the text in a picture. `picture(n)` must return the picture, shrunk to at most n pixels."""

    def watch(self, path: Path, limits: Limits, from_s: float) -> Screens: ...

    def lack(self) -> str:
        """Returns the obstacle that a reading would have if it needed more than is installed now."""

    def transcribe(
        self, path: Path, limits: Limits, from_s: float, language: str | None
    ) -> Transcription: ...

    def close(self) -> None: ...


class LocalRecogniser:
    def __init__(self, speech_model: str, options: ModelOptions) -> None:
        self._speech_model, self._options = speech_model, options
        self._ocr = ChildPool(1, 4 << 30, 1800, _IDLE_SECONDS)
        self._frames = ChildPool(1, isolated.MEMORY_BYTES, 1800)
        self._speech = ChildPool(1, 4 << 30, 1800, _IDLE_SECONDS, downloads=True)

    def read(self, picture: Callable[[int], Image.Image], *, is_page: bool) -> Reading:
        threads = self._options.threads
        if not is_page:
            glance = picture(GLANCE_PIXELS)
            is_long = max(glance.size) > _LONGEST_GLANCED_ASPECT * min(glance.size)
            if not is_long and not self._ocr.run(recogniser_child.sees_text, threads, glance):
                return Reading("")
        return self._ocr.run(recogniser_child.text, threads, picture(_READING_PIXELS), tesseract.installed())

    def watch(self, path: Path, limits: Limits, from_s: float) -> Screens:
        start_s, reading = from_s, Reading("")
        stills = self._frames.stream(recogniser_child.stills, path.absolute(), limits, from_s)
        with isolated.blaming_the_file(), closing(stills):
            for still in stills:
                yield start_s, max(start_s, still.start_s), reading
                start_s, reading = max(start_s, still.start_s), Reading("")
                if still.picture:
                    reading = self.read(partial(shrunk, still.picture), is_page=False)

    def lack(self) -> str:
        return tesseract.installed().lack

    def transcribe(self, path: Path, limits: Limits, from_s: float, language: str | None) -> Transcription:
        model = self._speech_model, self._options.cache, self._options.threads
        hear = partial(self._speech.stream, recogniser_child.transcription, model, path.absolute(), limits)
        try:
            with closing(hear(from_s, language)) as transcription:
                for heard_s, phrases in transcription:
                    yield heard_s, phrases
                    from_s = heard_s
        except NotDownloaded:  # The model is downloaded when the first sound that may be speech is met.
            follow(self._speech.stream(recogniser_child.download, self._speech_model))
            yield from hear(from_s, language)

    def close(self) -> None:
        self._ocr.close()
        self._frames.close()
        self._speech.close()


def open_recogniser(speech_model: str, options: ModelOptions) -> Recogniser:
    return LocalRecogniser(speech_model, options)
