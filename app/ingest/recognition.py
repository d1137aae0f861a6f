"""Has the models read one item's pictures, frames and sound, unless a copy of the item has been read already."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from msgspec import structs
from PIL import Image

from app.ingest.screen_words import ScreenWords
from app.media import formats, thumbnails
from app.media.reader import Decoder
from app.models.ocr.tesseract import Reading
from app.models.recogniser import Recogniser
from app.service import Service
from index.records.annotations import OCR_REVISION, SCREENS, is_read, ocr_place
from index.records.types import Annotations, Item, Medium, Part, TimedText, is_figure

# A function that adds one result of a model to an item's annotations.
Finding = Callable[[Annotations], Annotations]


@dataclass
class Recognition:
    service: Service
    recogniser: Recogniser
    item: Item
    copies: Sequence[Annotations]  # Those of the items that have the same bytes.
    # A document is opened once for all its figures.
    _decoder: Decoder | None = field(default=None, init=False)

    def of_speech(self, window: Part, language: str | None) -> Iterator[Finding]:
        if heard := next((copy for copy in self.copies if copy.is_heard), None):
            yield lambda found: structs.replace(found, speech=heard.speech, heard_s=0, is_heard=True)
            return
        path, from_s = self._path(window), self.item.annotations.heard_s
        with closing(
            self.recogniser.transcribe(path, self.service.limits, from_s, language)
        ) as transcription:
            for heard_s, phrases in transcription:
                yield partial(_with_speech, heard_s, tuple(phrases))
        yield lambda found: structs.replace(found, heard_s=0, is_heard=True)

    def of_pictures(self, parts: Sequence[Part]) -> Iterator[Finding]:
        own = self.item.annotations
        # What was left unread for lack of Tesseract is not read again until more is installed.
        lack = self.recogniser.lack() if own.obstacles else ""
        for place, part in {ocr_place(part): part for part in parts}.items():
            if is_read(own, place, despite=lack):
                continue
            copy = next((copy for copy in self.copies if is_read(copy, place)), None)
            if place != SCREENS:
                yield partial(
                    _with_picture, place, Reading(copy.pictures.get(place, "")) if copy else self._read(part)
                )
            elif copy:
                yield partial(_with_all_screens, copy.screens, "")
            else:
                yield from self._watch(part)

    def close(self) -> None:
        if self._decoder:
            self._decoder.close()

    def _medium(self, part: Part) -> Medium:
        return self.item.origin.media[part.medium or 0]

    def _path(self, part: Part) -> Path:
        return self.service.locate(self._medium(part).sha256)

    def _read(self, part: Part) -> Reading:
        """Runs OCR on a picture or a page. The result includes any lines of the page's own text that OCR did not find."""
        is_page = not is_figure(part.span) and (
            self._medium(part).modality == "text" or "page" in (part.span or ())
        )
        text, obstacle, _ = self.recogniser.read(self._picture(part), is_page=is_page)
        if part.text_source:
            own = (
                self._page_texts.get((part.span or {}).get("page", 1))
                if is_page and self.item.origin.is_file
                else None
            )
        else:
            own = part.text if text else None
        found = "".join(text.split())
        lines = [line for line in (own or "").splitlines() if "".join(line.split()) not in found]
        return Reading("\n".join([*lines, text]).rstrip("\n"), obstacle)

    @cached_property
    def _page_texts(self) -> dict[float, str | None]:
        """The file's own text on each of its pictured pages. In the parts, an earlier reading has taken its place."""
        medium = self.item.origin.media[0]
        sections = formats.sections(self.service.locate(medium.sha256), medium.type, self.service.limits)
        pages = (each for each in sections if each.modality == "image" and not is_figure(each.span))
        return {(page.span or {}).get("page", 1): page.text for page in pages}

    def _picture(self, part: Part) -> Callable[[int], Image.Image]:
        """Returns a function that gives the part's picture in at most so many pixels."""
        path, limits = self._path(part), self.service.limits
        if not is_figure(part.span):
            return partial(self._preview, part, path)
        self._decoder = self._decoder or formats.decoder(path, self._medium(part).type, limits)
        return partial(thumbnails.shrunk, self._decoder.picture(part.span))

    def _preview(self, part: Part, path: Path, pixels: int) -> Image.Image:
        if pixels <= thumbnails.GLANCE_PIXELS:
            kept = self.service.store.thumbnails.get(self._medium(part).sha256, thumbnails.GLANCE_VARIANT)
            if glance := thumbnails.opened_glance(kept):
                return thumbnails.shrunk(glance, pixels)
        return thumbnails.preview(path, self.service.limits, pixels, int((part.span or {}).get("page", 1)))

    def _watch(self, scene: Part) -> Iterator[Finding]:
        own = self.item.annotations
        words = ScreenWords(screen for screen in own.screens if screen.start_s < own.watched_s)
        obstacle = own.obstacles.get(SCREENS, "") if own.watched_s else ""
        with closing(self.recogniser.watch(self._path(scene), self.service.limits, own.watched_s)) as screens:
            for start_s, end_s, reading in screens:
                words.add(TimedText(round(start_s, 3), round(end_s, 3), reading.text))
                obstacle = reading.obstacle or obstacle
                yield partial(_with_screens, tuple(words.screens), obstacle, round(end_s, 3))
        yield partial(_with_all_screens, tuple(words.screens), obstacle)


def _noted(found: Annotations, place: str, revision: int, obstacle: str) -> Annotations:
    obstacles = {key: value for key, value in (found.obstacles | {place: obstacle}).items() if value}
    return structs.replace(found, ocr_revisions=found.ocr_revisions | {place: revision}, obstacles=obstacles)


def _with_picture(place: str, reading: Reading, found: Annotations) -> Annotations:
    found = structs.replace(found, pictures=found.pictures | {place: reading.text})
    return _noted(found, place, OCR_REVISION, reading.obstacle)


def _with_screens(
    screens: tuple[TimedText, ...], obstacle: str, watched_s: float, found: Annotations
) -> Annotations:
    """Stores the screens up to `watched_s`. Those of an earlier reading stay for the rest of the video."""
    later = tuple(
        screen for screen in found.screens if screen.start_s >= watched_s and screen not in screens[-1:]
    )
    return _noted(structs.replace(found, screens=screens + later, watched_s=watched_s), SCREENS, 0, obstacle)


def _with_all_screens(screens: tuple[TimedText, ...], obstacle: str, found: Annotations) -> Annotations:
    return _noted(structs.replace(found, screens=screens, watched_s=0), SCREENS, OCR_REVISION, obstacle)


def _with_speech(heard_s: float, phrases: tuple[TimedText, ...], found: Annotations) -> Annotations:
    return structs.replace(found, speech=found.speech + phrases, heard_s=heard_s)
