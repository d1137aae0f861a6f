"""OCR and speech recognition as one object, for the annotator."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from PIL import Image

from app.models.cluster_engines import ClusterOcr, ClusterSpeech, FindCluster
from app.models.embedder.options import ModelOptions, SpeechOptions
from app.models.ocr.local import LocalOcr
from app.models.ocr.reader import OcrEngine, PictureReader, Screens
from app.models.ocr.tesseract import Reading
from app.models.speech.engine import SpeechEngine
from app.models.speech.local import LocalSpeech
from app.models.speech.transcriber import Transcriber, Transcription
from app.runtime.limits import Limits
from index.records.types import Stage


class Recogniser(Protocol):
    """OCR and speech recognition. Raises SetupError while a model is unavailable."""

    def workers(self, stage: Stage) -> int:
        """Returns how many items of this stage are worth working on at once. The number may grow once a cluster is up."""

    def read(self, picture: Callable[[int], Image.Image], *, is_page: bool) -> Reading:
        """Returns the text in a picture. `picture(n)` must return the picture, shrunk to at most n pixels."""

    def watch(self, path: Path, limits: Limits, from_s: float) -> Screens: ...

    def lack(self) -> str:
        """Returns the obstacle that a reading would have if it needed more than is installed now."""

    def transcribe(
        self, path: Path, limits: Limits, from_s: float, language: str | None
    ) -> Transcription: ...

    def close(self) -> None: ...


class ModelRecogniser:
    def __init__(self, pictures: PictureReader, speech: Transcriber) -> None:
        self._pictures, self._speech = pictures, speech

    def workers(self, stage: Stage) -> int:
        return (self._pictures if stage is Stage.OCR else self._speech).engine.workers

    def read(self, picture: Callable[[int], Image.Image], *, is_page: bool) -> Reading:
        return self._pictures.read(picture, is_page=is_page)

    def watch(self, path: Path, limits: Limits, from_s: float) -> Screens:
        return self._pictures.watch(path, limits, from_s)

    def lack(self) -> str:
        return self._pictures.engine.lack()

    def transcribe(self, path: Path, limits: Limits, from_s: float, language: str | None) -> Transcription:
        return self._speech.transcribe(path, limits, from_s, language)

    def close(self) -> None:
        self._pictures.close()
        self._speech.close()


def open_recogniser(
    speech: SpeechOptions, options: ModelOptions, find_cluster: FindCluster = lambda: None
) -> Recogniser:
    ocr: OcrEngine = ClusterOcr(find_cluster) if options.ray_address else LocalOcr(options.threads)
    engine: SpeechEngine
    if speech.url:
        from app.models.speech.remote import RemoteSpeech

        engine = RemoteSpeech(speech.url, speech.model, speech.key)
    else:
        engine = ClusterSpeech(find_cluster, speech) if options.ray_address else LocalSpeech(speech, options)
    return ModelRecogniser(PictureReader(ocr), Transcriber(engine))
