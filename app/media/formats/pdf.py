"""The pages of a PDF, as text or as pictures."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from app.limits import Limits
from app.media.reader import Decoder, EmptyDecoder, Facts, Reader, Section
from index.errors import InvalidInput, TooLarge
from index.records import Span

_LITTLE_TEXT = 200  # Characters. A scan may carry a header or a stamp as text.
_DRAWING = 20  # Paths. Fewer are rules and frames.
_PAGE_PIXELS = 1_500_000
_pdfium = threading.RLock()  # It is not thread-safe, even across documents.


@dataclass(frozen=True)
class Page:
    number: int
    text: str
    picture: Image.Image | None  # Where the text alone would not tell what the page shows.


@contextmanager
def _document(path: Path) -> Iterator[Any]:
    import pypdfium2

    path.stat()
    try:
        with _pdfium:
            document = pypdfium2.PdfDocument(path)
        try:
            yield document
        finally:
            with _pdfium:
                document.close()
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise InvalidInput("The PDF is encrypted. Save a copy with no password.") from error
        raise InvalidInput(f"The PDF is damaged or cut off: {error}") from error


def page_count(path: Path, limits: Limits) -> int:
    with _document(path) as document, _pdfium:
        count = len(document)
    if count > limits.pdf_pages:
        raise TooLarge(f"The PDF has {count} pages, {limits.over('pdf_pages')}.")
    return count


def pages(path: Path, limits: Limits) -> Iterator[Page]:
    """Blank pages are left out."""
    count, found = page_count(path, limits), False
    with _document(path) as document:
        for number in range(1, count + 1):
            with _pdfium, closing(document[number - 1]) as page:
                text = _text(page)
                picture = _rendered(page, _PAGE_PIXELS) if _is_pictorial(page, text) else None
            if picture and picture.getcolors(1):
                picture = None
            if text or picture:
                found = True
                yield Page(number, text, picture)
    if not found:
        raise InvalidInput("Every page of the PDF is blank.")


def page_picture(path: Path, number: int, pixels: int) -> Image.Image:
    with _document(path) as document, _pdfium, closing(document[number - 1]) as page:
        return _rendered(page, pixels)


def _text(page: Any) -> str:
    with closing(page.get_textpage()) as text_page:
        text: str = text_page.get_text_range()
    # PDFium marks a word that was hyphenated across lines.
    return text.replace("\r\n", "\n").replace("\ufffe", "").replace("\x02", "").replace("\0", "").strip()


def _is_pictorial(page: Any, text: str) -> bool:
    from pypdfium2 import raw

    letters = sum(map(str.isalnum, text))
    if letters < len("".join(text.split())) / 4 or not letters:  # A font with no map to Unicode gives noise.
        return letters < _LITTLE_TEXT
    if letters >= _LITTLE_TEXT:
        return False
    kinds = [item.type for item in page.get_objects()]
    return raw.FPDF_PAGEOBJ_IMAGE in kinds or kinds.count(raw.FPDF_PAGEOBJ_PATH) > _DRAWING


def _rendered(page: Any, pixels: int) -> Image.Image:
    width, height = page.get_size()
    scale = min(math.sqrt(pixels / max(1, width * height)), 8192 / max(1, width, height))
    with closing(page.render(scale=scale)) as bitmap:
        picture: Image.Image = bitmap.to_pil().convert("RGB")
    return picture


class PdfReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        return Facts(media_type, None, "text", max(1, page_count(path, limits)))

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        for page in pages(path, limits):
            yield Section("image" if page.picture else "text", page.text or None, {"page": page.number})

    def decoder(self, path: Path, limits: Limits) -> Decoder:
        return _PdfDecoder(path)

    def preview(self, path: Path, limits: Limits, pixels: int, page: int, seconds: float) -> Image.Image:
        return page_picture(path, page, pixels)


class _PdfDecoder(EmptyDecoder):
    def __init__(self, path: Path) -> None:
        self._path = path

    def picture(self, span: Span | None) -> Image.Image:
        return page_picture(self._path, int(span["page"]) if span else 1, _PAGE_PIXELS)


READER = PdfReader()
