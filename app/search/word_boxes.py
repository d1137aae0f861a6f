"""Finds where words stand on the picture of a page or a scan, so that the page can mark them. These calls block."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from unicodedata import east_asian_width

from app.media import formats, thumbnails
from app.models.ocr.tesseract import PlacedLine
from app.models.recogniser import Recogniser
from app.search import items, media
from app.service import Service
from index.recent import Recent
from index.records.snapshot import read_items, read_parts
from index.records.types import is_figure

Box = tuple[float, ...]  # Left, top, right and bottom, as fractions of the picture.

_MOST_BOXES = 500
_KEPT_PAGES = 32
_NARROW, _MARGIN = " fijlrtI.,:;'!|()-", 0.4
_SPACED = (
    "0-9A-Za-z\u00c0-\u024f\u0370-\u052f"  # In these scripts, a word does not match inside another word.
)


class WordFinder:
    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        # The positions of recognised words are not stored, so a scan is read again when it is opened.
        self._scans = Recent[tuple[PlacedLine, ...]](_KEPT_PAGES)

    def boxes(self, service: Service, name: str, item_id: str, page: int, words: Sequence[str]) -> list[Box]:
        with service.view(name) as view:
            key = view.key(item_id)
            item = read_items(view.db, [key], text=False)[key]
            parts = read_parts(view.db, view.collection.key, key, vectors=False)
        own = [part for part in parts if items.page_of(part) == page and not is_figure(part.span)]
        medium = next(iter(item.origin.media), None)
        if not (
            own and medium and item.origin.is_served and formats.family(medium.type) in ("image", "pages")
        ):
            return []
        path, _ = media.original(service, medium.sha256)
        pattern = "|".join(map(re.escape, sorted(set(words), key=len, reverse=True)))
        pattern = f"(?i)(?<![{_SPACED}])(?:{pattern})(?![{_SPACED}])"
        with media.explained():
            if any(part.text_source in ("ocr", "user") for part in own) and view.collection.settings.ocr:
                picture = partial(thumbnails.preview, path, service.limits, page=page)
                lines = self._scans.made(
                    (medium.sha256, page), lambda: self._recogniser.read(picture, is_page=True).lines
                )
                return [box for line in lines for box in _in_line(line, pattern)][:_MOST_BOXES]
            if medium.type == "application/pdf":
                from app.media.formats import pdf

                return pdf.word_boxes(path, page, pattern, _MOST_BOXES)
        return []


def _width(text: str) -> float:
    """In widths of an ordinary small letter."""
    return sum(
        0.5
        if letter in _NARROW
        else 2
        if east_asian_width(letter) in "WF"
        else 1.3
        if letter.isupper() or letter in "mw"
        else 1
        for letter in text
    )


def _in_line(line: PlacedLine, pattern: str) -> Iterator[Box]:
    """OCR gives only the line's box, so a word's place in the line is estimated from the usual widths of letters."""
    axis = line.quarter_turns % 2
    start, end = line.box[axis], line.box[axis + 2]
    start, end = (end, start) if line.quarter_turns > 1 else (start, end)
    for found in re.finditer(pattern, line.text):
        box = list(line.box)
        before, through, whole = (_width(line.text[:last]) for last in (found.start(), found.end(), None))
        shares = (max(0, before - _MARGIN) / whole, min(whole, through + _MARGIN) / whole)
        box[axis], box[axis + 2] = sorted(start + (end - start) * share for share in shares)
        yield tuple(box)
