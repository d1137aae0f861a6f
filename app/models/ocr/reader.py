"""Reads the words in pictures and in a video's frames, with an OCR engine that may be on another machine."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from PIL import Image

from app.media.formats import isolated
from app.media.isolation import ChildPool
from app.media.thumbnails import GLANCE_PIXELS, shrunk
from app.models.ocr.tesseract import Reading
from app.runtime.child_process import give_way
from app.runtime.limits import Limits

if TYPE_CHECKING:
    from app.media.screens import Still

# Yields each stretch of a video, as its start and end in seconds, and what was read in it.
Screens = Generator[tuple[float, float, Reading], None, None]

_READING_PIXELS = 6_000_000
# A longer picture skips the quick test for text, as a long screenshot would shrink to nothing.
_LONGEST_GLANCED_ASPECT = 3


class OcrEngine(Protocol):
    """Raises SetupError while the model is unavailable."""

    @property
    def workers(self) -> int:
        """How many pictures are worth having under way at once."""

    def sees_text(self, glance: Image.Image) -> bool: ...

    def text(self, picture: Image.Image) -> Reading: ...

    def lack(self) -> str:
        """Returns the obstacle that a reading would have if it needed more than is installed now."""

    def close(self) -> None: ...


class PictureReader:
    def __init__(self, engine: OcrEngine) -> None:
        self.engine = engine
        self._frames = ChildPool(1, isolated.MEMORY_BYTES, 1800)

    def read(self, picture: Callable[[int], Image.Image], *, is_page: bool) -> Reading:
        if not is_page:
            glance = picture(GLANCE_PIXELS)
            is_long = max(glance.size) > _LONGEST_GLANCED_ASPECT * min(glance.size)
            if not is_long and not self.engine.sees_text(glance):
                return Reading("")
        return self.engine.text(picture(_READING_PIXELS))

    def watch(self, path: Path, limits: Limits, from_s: float) -> Screens:
        start_s, reading = from_s, Reading("")
        stills = self._frames.stream(_stills, path.absolute(), limits, from_s)
        with isolated.blaming_the_file(), closing(stills):
            for still in stills:
                yield start_s, max(start_s, still.start_s), reading
                start_s, reading = max(start_s, still.start_s), Reading("")
                if still.picture:
                    reading = self.read(partial(shrunk, still.picture), is_page=False)

    def close(self) -> None:
        self.engine.close()
        self._frames.close()


def _stills(path: Path, limits: Limits, from_s: float) -> Iterator["Still"]:
    """Runs in the child process."""
    give_way()
    from app.media import screens

    return screens.stills(path, limits, from_s)
