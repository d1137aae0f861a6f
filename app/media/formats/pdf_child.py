"""All calls to PDFium. They run in a child process, one at a time."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from app.media.child import allow_memory
from app.media.kinds import WatchedFile
from index.errors import InvalidInput

PAGE_PIXELS, GLANCE_PIXELS = 1_500_000, 100_000

_LITTLE_TEXT = 200  # Characters. A scan may carry a header or a stamp as text.
_DRAWING = 20  # Paths. Fewer are rules and frames.
# A3 at 600 dpi. PDFium holds a lossless scan twice, and a progressive JPEG at up to 6 bytes a pixel.
_SCAN_PIXELS, _SCAN_BYTES_PER_PIXEL, _SCAN_OBJECTS = 75_000_000, 4, 20_000
_OPEN_DOCUMENTS = 8

# Opening takes time in proportion to the pages, so it is not done for each. Keyed by path and version.
_documents: dict[tuple[Path, int, int, int], tuple[Any, WatchedFile]] = {}


def page_count(path: Path) -> int:
    with _document(path) as document:
        return len(document)


def survey(path: Path, number: int, is_thinned: bool, may_render: bool) -> tuple[str, bool]:
    """A page's text, and whether it shows something that the text would not tell."""
    with _page(path, number, is_thinned) as page:
        text = _text(page)
        if not may_render or not _is_pictorial(page, text):
            return text, False
        # A faint mark can vanish at the small size.
        return text, not all(_is_blank(*_rendered(page, pixels)) for pixels in (GLANCE_PIXELS, PAGE_PIXELS))


def render(path: Path, number: int, is_thinned: bool, pixels: int) -> tuple[tuple[int, int], bytes]:
    """Its size, and its RGB bytes."""
    with _page(path, number, is_thinned) as page:
        return _rendered(page, pixels)


@contextmanager
def _document(path: Path) -> Iterator[Any]:
    import pypdfium2

    status = path.stat()
    key = path, status.st_ino, status.st_size, status.st_ctime_ns
    document, file = _documents.pop(key, None) or (None, WatchedFile(path))
    for old in list(_documents):
        if len(_documents) >= _OPEN_DOCUMENTS or not old[0].exists():
            for held in _documents.pop(old):
                held.close()
    with ExitStack() as on_failure:
        on_failure.callback(file.close)
        try:
            document = pypdfium2.PdfDocument(file) if document is None else document
            on_failure.callback(document.close)
            yield document
        except pypdfium2.PdfiumError as error:
            if "password" in str(error).lower():
                raise InvalidInput("The PDF is encrypted. Save a copy with no password.") from error
            raise InvalidInput(f"The PDF is damaged or cut off: {error}") from error
        finally:
            file.raise_fault()
        on_failure.pop_all()
    _documents[key] = document, file


@contextmanager
def _page(path: Path, number: int, is_thinned: bool) -> Iterator[Any]:
    from app.media.formats.pdf_thinning import thinned

    with _document(path) as document, ExitStack() as stack:
        page = stack.enter_context(thinned(document, number))[0] if is_thinned else document[number - 1]
        with closing(page):
            yield page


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
    paths = 0
    for item in page.get_objects():
        paths += item.type == raw.FPDF_PAGEOBJ_PATH
        if item.type == raw.FPDF_PAGEOBJ_IMAGE or paths > _DRAWING:
            return True
    return False


def _is_blank(size: tuple[int, int], rgb: bytes) -> bool:
    return rgb == rgb[:3] * (size[0] * size[1])


def _scanned_pixels(page: Any) -> int:
    """Of a page that is an ordinary scan, or else 0."""
    from pypdfium2 import raw

    pixels = 0
    for count, item in enumerate(page.get_objects()):
        pixels += math.prod(item.get_px_size()) if item.type == raw.FPDF_PAGEOBJ_IMAGE else 0
        if count > _SCAN_OBJECTS or pixels > _SCAN_PIXELS:
            return 0
    return pixels


def _rendered(page: Any, pixels: int) -> tuple[tuple[int, int], bytes]:
    allow_memory(_SCAN_BYTES_PER_PIXEL * _scanned_pixels(page))
    width, height = page.get_size()
    scale = min(math.sqrt(pixels / max(1, width * height)), 8192 / max(1, width, height))
    with closing(page.render(scale=scale)) as bitmap:
        picture = bitmap.to_pil().convert("RGB")
    return picture.size, picture.tobytes()
