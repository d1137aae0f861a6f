"""The speech models of one process."""

from app.models.embedder.options import ModelOptions, SpeechOptions
from app.models.speech import whisper_walk
from app.models.speech.files import WHISPER
from app.models.speech.stretches import Stretch
from app.models.speech.whisper import Whisper
from index.records.types import TimedText


class SpeechModels:
    def __init__(self, speech: SpeechOptions, options: ModelOptions) -> None:
        self._whisper = Whisper(WHISPER.folder(speech.model), options.cache, options.threads)

    def transcribe(self, stretch: Stretch, language: str | None) -> list[TimedText]:
        return whisper_walk.transcribe(self._whisper, stretch, language)
