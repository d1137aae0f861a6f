"""Runs the speech models on this machine, in a process of its own that ends when it is idle."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from app.media.isolation import ChildPool
from app.media.room import MODEL_ROOM
from app.models.embedder.download_progress import NotDownloaded, Steps, follow
from app.models.embedder.options import ModelOptions, SpeechOptions
from app.runtime import memory
from app.runtime.child_process import give_way
from index.errors import SetupError
from index.records.types import TimedText

if TYPE_CHECKING:
    from app.models.speech.models import SpeechModels
    from app.models.speech.stretches import Stretch

_IDLE_SECONDS = 30
_SECOND_MODEL_ADVICE = "--second-speech-model a folder or the value none"


class LocalSpeech:
    workers = 1
    longest_seconds = 30

    def __init__(self, speech: SpeechOptions, options: ModelOptions) -> None:
        self._choice = speech, options
        self._children = ChildPool(
            self.workers, 4 << 30, 1800, _IDLE_SECONDS, downloads=True, room=MODEL_ROOM
        )

    def transcribe(self, stretch: Stretch, language: str | None) -> list[TimedText]:
        """Each model is downloaded when the first speech that needs it is met."""
        downloaded = set()
        while True:
            try:
                return self._children.run(_transcribe, *self._choice, stretch, language)
            except NotDownloaded as error:
                if (model := error.param) is None or model in downloaded:
                    raise
                self._download(model)
                downloaded.add(model)

    def close(self) -> None:
        self._children.close()

    def _download(self, model: str) -> None:
        try:
            follow(self._children.stream(_download, model))
        except SetupError as error:
            if model == self._choice[0].model:
                raise
            raise SetupError(error.message.replace("--speech-model a folder", _SECOND_MODEL_ADVICE)) from None


# The functions below run in the child process.


@cache
def _models(speech: SpeechOptions, options: ModelOptions) -> SpeechModels:
    give_way()
    from app.models.speech.models import SpeechModels

    return SpeechModels(speech, options)


def _transcribe(
    speech: SpeechOptions, options: ModelOptions, stretch: Stretch, language: str | None
) -> list[TimedText]:
    phrases = _models(speech, options).transcribe(stretch, language)
    memory.trim()
    return phrases


def _download(model: str) -> Steps:
    from app.models.speech.files import SPEECH

    return SPEECH.download(model)
