"""The calls that the reader makes in a child process, one at a time. Only they and their imports use PDFium."""

import ctypes
import math
import pickle
import re
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from app.media.child import allow_memory
from app.runtime.blobs import _CheckedFile, checked
from index.errors import InvalidInput

if TYPE_CHECKING:
    from app.media.formats.pdf.drawing import Shape

PAGE_PIXELS, GLANCE_PIXELS = 1_500_000, 100_000
Box = tuple[float, ...]  # Left, top, right and bottom, as fractions of a page.
WHOLE: Box = (0, 0, 1, 1)

# In characters. A page with less text may be a scan that has only a header or a stamp as text.
_LITTLE_TEXT = 200
_DRAWING = 20  # In paths. Fewer paths are only ruled lines and frames, and not a drawing.
# The largest ordinary scan is A3 at 600 dpi. PDFium holds a lossless scan twice, and a progressive JPEG at up to 6 bytes a
# pixel.
_SCAN_PIXELS, _SCAN_BYTES_PER_PIXEL, _SCAN_OBJECTS = 75_000_000, 4, 20_000
_OPEN_DOCUMENTS = 8
_GRID = 100_000  # PDFium gives positions on a shown page only as whole numbers.

# Open documents, by path and version. Opening takes time in proportion to the number of pages, so it is not repeated for each
# page.
_documents: dict[tuple[Path, int, int, int], tuple[Any, _CheckedFile]] = {}


class Survey(NamedTuple):
    text: str
    is_pictorial: bool  # Whether the page as a whole shows something that its text would not tell.
    figures: list[tuple[Any, ...]]  # A box and a fingerprint.
    # What the next page needs to know of the pages so far. It is pickled, so that the server need not import PDFium.
    earlier: bytes


def page_count(path: Path) -> int:
    with _document(path) as document:
        return len(document)


def properties(path: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    with _document(path) as document:
        for name in ("Title", "Author", "Keywords", "CreationDate"):
            with suppress(UnicodeError):
                found[name] = document.get_metadata_value(name)
    return found


def survey(path: Path, number: int, is_thinned: bool, may_render: bool, earlier: bytes = b"") -> Survey:
    """`earlier` is from the survey of the page before."""
    from app.media.formats.pdf.drawing import shapes_of
    from app.media.formats.pdf.figures import figures
    from app.media.formats.pdf.layout import text_of

    with _page(path, number, is_thinned) as page:
        shapes = shapes_of(page)
        read = text_of(page, number, shapes, pickle.loads(earlier) if earlier else None)
        text, later = read.text, pickle.dumps(read.earlier)
        if not may_render or not (read.is_gibberish or _is_pictorial(read.printed, shapes)):
            found = figures(page, shapes) if may_render and read.printed else []
            return Survey(text, False, [tuple(each) for each in found], later)
        # A faint mark can vanish at the small size, so a page that looks blank is checked at full size too.
        is_blank = all(_is_blank(*_rendered(page, pixels)) for pixels in (GLANCE_PIXELS, PAGE_PIXELS))
        return Survey(text, not is_blank, [], later)


def attachment_names(path: Path, number: int) -> list[str]:
    """Returns the names of the files that are attached to a page, or with 0, to the whole document."""
    from pypdfium2 import raw

    from app.media.formats.pdf.forms import string

    return [string(raw.FPDFAttachment_GetName, each) for each in _attachments(path, number)]


def attachment(path: Path, number: int, index: int) -> bytes:
    from pypdfium2 import raw

    # The file is held packed, unpacked, in the buffer and in the reply.
    allow_memory(4 * path.stat().st_size)
    with closing(_attachments(path, number)) as attachments:
        found, size = next(islice(attachments, index, None)), ctypes.c_ulong()
        if not raw.FPDFAttachment_GetFile(found, None, 0, size):
            raise InvalidInput("The PDF lists this attachment, but does not hold its contents.")
        raw.FPDFAttachment_GetFile(
            found, content := ctypes.create_string_buffer(size.value), size.value, size
        )
        return content.raw


def may_have_attachments(path: Path) -> bool:
    """Searches the file's bytes, which takes far less time than loading each page to see its annotations.

    The dictionary of an embedded file's stream is never compressed or encrypted, and has its type or its parameters.
    """
    with _document(path) as document, checked(path) as file:
        if document.count_attachments():
            return True
        held = b""
        while block := file.read(1 << 20):
            held = held[-20:] + block
            if any(key in held for key in (b"/EmbeddedFile", b"/Params", b"/FileAttachment")):
                return True
    return False


def render(path: Path, number: int, is_thinned: bool, pixels: int, box: Box) -> tuple[tuple[int, int], bytes]:
    """Renders the part of a page inside `box`, and returns the picture's size and RGB bytes."""
    with _page(path, number, is_thinned) as page:
        return _rendered(page, pixels, box)


def word_boxes(path: Path, number: int, pattern: str, most: int) -> list[Box]:
    """Returns where the pattern's matches stand on the page as it is shown, which may be turned or cropped."""
    from pypdfium2 import raw

    with _page(path, number, False) as page, closing(page.get_textpage()) as characters:
        # Reading the characters one by one keeps each position in the text equal to PDFium's own.
        codes = (raw.FPDFText_GetUnicode(characters, index) for index in range(characters.count_chars()))
        text = "".join(chr(min(code, sys.maxunicode)) for code in codes)

        def shown(x: float, y: float) -> tuple[float, float]:
            across, down = ctypes.c_int(), ctypes.c_int()
            raw.FPDF_PageToDevice(page, 0, 0, _GRID, _GRID, 0, x, y, across, down)
            return across.value / _GRID, down.value / _GRID

        boxes: list[Box] = []
        for found in islice(re.finditer(pattern, text), most):
            for index in range(characters.count_rects(found.start(), len(found[0]))):
                left, bottom, right, top = characters.get_rect(index)
                xs, ys = zip(shown(left, top), shown(right, bottom), strict=True)
                boxes.append((min(xs), min(ys), max(xs), max(ys)))
        return boxes


@contextmanager
def _document(path: Path) -> Iterator[Any]:
    import pypdfium2

    status = path.stat()
    key = path, status.st_ino, status.st_size, status.st_ctime_ns
    document, file = _documents.pop(key, None) or (None, _CheckedFile(path))
    for old in list(_documents):
        if len(_documents) >= _OPEN_DOCUMENTS or not old[0].exists():
            for held in _documents.pop(old):
                held.close()
    with ExitStack() as on_failure:
        on_failure.callback(file.close)
        try:
            if document is None:
                document = pypdfium2.PdfDocument(file)
                if document.get_formtype() == pypdfium2.raw.FORMTYPE_ACRO_FORM:
                    document.init_forms()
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


def _attachments(path: Path, number: int) -> Generator[Any, None, None]:
    from pypdfium2 import raw

    from app.media.formats.pdf.forms import annotations

    if number:
        with _page(path, number, False) as page:
            yield from filter(None, map(raw.FPDFAnnot_GetFileAttachment, annotations(page)))
    else:
        with _document(path) as document:
            indices = range(raw.FPDFDoc_GetAttachmentCount(document))
            yield from filter(None, (raw.FPDFDoc_GetAttachment(document, index) for index in indices))


@contextmanager
def _page(path: Path, number: int, is_thinned: bool) -> Iterator[Any]:
    from app.media.formats.pdf.thinning import thinned

    with _document(path) as document, ExitStack() as stack:
        page = stack.enter_context(thinned(document, number))[0] if is_thinned else document[number - 1]
        with closing(page):
            yield page


def _is_pictorial(text: str, shapes: "list[Shape]") -> bool:
    letters = sum(map(str.isalnum, text))
    if letters >= _LITTLE_TEXT:
        return False
    if letters < len("".join(text.split())) / 4 or not letters:
        return True
    return len(shapes) > _DRAWING or any(shape.is_image for shape in shapes)


def _is_blank(size: tuple[int, int], rgb: bytes) -> bool:
    return rgb == rgb[:3] * (size[0] * size[1])


def _scanned_pixels(page: Any) -> int:
    """Returns the total pixels of the page's images, or 0 if it has more pixels or objects than an ordinary scan."""
    from pypdfium2 import raw

    pixels = 0
    for count, item in enumerate(page.get_objects()):
        pixels += math.prod(item.get_px_size()) if item.type == raw.FPDF_PAGEOBJ_IMAGE else 0
        if count > _SCAN_OBJECTS or pixels > _SCAN_PIXELS:
            return 0
    return pixels


def _rendered(page: Any, pixels: int, box: Box = WHOLE) -> tuple[tuple[int, int], bytes]:
    allow_memory(_SCAN_BYTES_PER_PIXEL * _scanned_pixels(page))
    width, height = page.get_size()
    left, top, right, bottom = box
    margins = left * width, (1 - bottom) * height, (1 - right) * width, top * height
    width, height = (right - left) * width, (bottom - top) * height
    scale = min(math.sqrt(pixels / max(1, width * height)), 8192 / max(1, width, height))
    with closing(page.render(scale=scale, crop=margins)) as bitmap:
        picture = bitmap.to_pil().convert("RGB")
    return picture.size, picture.tobytes()
