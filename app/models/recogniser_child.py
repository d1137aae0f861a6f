"""The functions that run in the recogniser's processes. Each process loads its model at the first call that needs it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from app.runtime.limits import Limits

if TYPE_CHECKING:
    from PIL import Image

    from app.media.screens import Still
    from app.models.embedder.download_progress import Steps
    from app.models.ocr.pictures import Ocr
    from app.models.ocr.tesseract import Reading, Tesseract
    from app.models.speech.whisper import Whisper
    from index.records.types import TimedText


@cache
def _give_way() -> None:
    """Gives this process the lowest CPU priority. Where Linux shares the CPU out by session, the session's is lowered too."""
    os.nice(19)
    with suppress(OSError, AttributeError):
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text("19")


@cache
def _ocr(threads: int) -> Ocr:
    _give_way()
    from app.models.ocr.pictures import Ocr

    return Ocr(threads)


@cache
def _whisper(model: str, cache_folder: Path, threads: int) -> Whisper:
    from app.models.speech.whisper import Whisper, folders

    return Whisper(*folders(model, cache_folder), threads)


def sees_text(threads: int, glance: Image.Image) -> bool:
    return _ocr(threads).sees_text(glance)


def text(threads: int, picture: Image.Image, tesseract: Tesseract) -> Reading:
    return _ocr(threads).text(picture, tesseract)


def stills(path: Path, limits: Limits, from_s: float) -> Iterator[Still]:
    _give_way()
    from app.media import screens

    return screens.stills(path, limits, from_s)


def download(speech_model: str) -> Steps:
    from app.models.speech.whisper import WHISPER

    return WHISPER.download(speech_model)


def transcription(
    model: tuple[str, Path, int], path: Path, limits: Limits, from_s: float, language: str | None
) -> Iterator[tuple[float, list[TimedText]]]:
    _give_way()
    from app.media import formats
    from app.models.speech import transcriber, whisper

    # This process may hold the model hub's token, so a child of its own decodes the file.
    with closing(formats.samples(path, whisper.RATE, limits)) as blocks:
        yield from transcriber.transcribe(lambda: _whisper(*model), blocks, from_s, language)
