"""Runs OCR on this machine, in a process of its own that ends when it is idle."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from app.media.isolation import ChildPool
from app.media.room import MODEL_ROOM
from app.models.ocr import tesseract
from app.runtime import memory
from app.runtime.child_process import give_way

if TYPE_CHECKING:
    from PIL import Image

    from app.models.ocr.pictures import Ocr
    from app.models.ocr.tesseract import Reading, Tesseract

_IDLE_SECONDS = 30


class LocalOcr:
    workers = 2  # One picture is decoded while the model reads another.

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._children = ChildPool(1, 4 << 30, 1800, _IDLE_SECONDS, room=MODEL_ROOM)

    def sees_text(self, glance: Image.Image) -> bool:
        return self._children.run(_sees_text, self._threads, glance)

    def text(self, picture: Image.Image) -> Reading:
        return self._children.run(_text, self._threads, picture, tesseract.installed())

    def lack(self) -> str:
        return tesseract.installed().lack

    def close(self) -> None:
        self._children.close()


# The functions below run in the child process.


@cache
def _model(threads: int) -> Ocr:
    give_way()
    from app.models.ocr.pictures import Ocr

    model = Ocr(threads)
    memory.trim()
    return model


def _sees_text(threads: int, glance: Image.Image) -> bool:
    return _model(threads).sees_text(glance)


def _text(threads: int, picture: Image.Image, installed: Tesseract) -> Reading:
    return _model(threads).text(picture, installed)
