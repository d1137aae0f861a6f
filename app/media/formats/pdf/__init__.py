"""The pages of a PDF, as text or as pictures. PDFium itself runs in child processes.

Those import this module too, so it imports Pillow and NumPy only where they are used.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from app.media import tags
from app.media.formats.pdf import child
from app.media.isolation import ChildPool, OutOfMemory, Stopped
from app.media.reader import Decoder, EmptyDecoder, Facts, Member, Reader, Section
from app.runtime.limits import Limits
from index.errors import InvalidInput, TooLarge

if TYPE_CHECKING:
    from PIL import Image

    from index.records.types import Span

T = TypeVar("T")
log = logging.getLogger(__name__)

_MEMORY_MEGABYTES = 256
_children = ChildPool(children=8, memory_bytes=_MEMORY_MEGABYTES << 20, cpu_seconds=120)
_DATE = re.compile(r"(?:D:)?(\d{4})(\d\d)?(\d\d)?(\d\d)?(\d\d)?(\d\d)?(?:([Z+-])(\d\d)?[':]?(\d\d)?'?)?")


class PdfReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        count, found = _page_count(path, limits), _of_document(child.properties, path)
        has_attachments = _of_document(child.may_have_attachments, path)
        keywords = tags.split_tags(found.get("Keywords"))
        created = _as_iso(found.get("CreationDate", ""))
        about = tags.cleaned(
            title=found.get("Title"), author=found.get("Author"), tags=keywords, created_at=created
        )
        return Facts(media_type, None, "text", max(1, count), about, has_attachments=has_attachments)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        """Blank pages are left out, and so is a figure that an earlier page has."""
        from index.records.types import BOX

        found, seen, earlier = False, set(), b""
        for number in range(1, _page_count(path, limits) + 1):
            text, is_pictorial, figures, earlier = _survey(path, number, earlier)
            if text or is_pictorial:
                found = True
                yield Section("image" if is_pictorial else "text", text or None, {"page": number})
            for box, fingerprint in figures:
                if fingerprint not in seen:
                    seen.add(fingerprint)
                    yield Section("image", span={"page": number, **dict(zip(BOX, box, strict=True))})
        if not found:
            raise InvalidInput("Every page of the PDF is blank.")

    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        """Yields the attached files. A file that is attached both to the document and to a page is yielded once."""
        firsts: dict[str, Member] = {}
        for number in range(_page_count(path, limits) + 1):
            try:
                names = _children.run(child.attachment_names, path.absolute(), number)
            except (Stopped, InvalidInput) as error:
                log.warning("The files attached to a PDF cannot all be listed: %s", error)
                continue
            for index, name in enumerate(names):
                member = Member(name or "attachment", partial(_attachment, path, number, index))
                if (first := firsts.setdefault(name, member)) is member or not _are_equal(first, member):
                    yield member

    def decoder(self, path: Path, limits: Limits) -> Decoder:
        return _PdfDecoder(path)

    def preview(self, path: Path, limits: Limits, pixels: int, page: int, seconds: float) -> Image.Image:
        return _picture(path, page, pixels)


class _PdfDecoder(EmptyDecoder):
    def __init__(self, path: Path) -> None:
        self._path = path

    def picture(self, span: Span | None) -> Image.Image:
        from index.records.types import box_of

        page = int(span["page"]) if span else 1
        return _picture(self._path, page, child.PAGE_PIXELS, box_of(span) or child.WHOLE)


def word_boxes(path: Path, page: int, pattern: str, most: int) -> list[child.Box]:
    return _of_document(partial(child.word_boxes, number=page, pattern=pattern, most=most), path)


def _of_document(function: Callable[[Path], T], path: Path) -> T:
    try:
        return _children.run(function, path.absolute())
    except Stopped as error:
        raise InvalidInput(f"The PDF cannot be opened: the reader {error}.") from error


def _attachment(path: Path, number: int, index: int) -> Iterator[bytes]:
    try:
        yield _children.run(child.attachment, path.absolute(), number, index)
    except Stopped as error:
        raise InvalidInput(f"The attached file cannot be unpacked: the reader {error}.") from error


def _are_equal(one: Member, other: Member) -> bool:
    try:
        return list(one.blocks()) == list(other.blocks())
    except InvalidInput:
        return False


def _as_iso(date: str) -> str | None:
    """Converts a PDF's date, such as D:20230301120000+01'00', in which everything after the year is optional."""
    if not (found := _DATE.fullmatch(date.strip())):
        return tags.moment(date)
    year, month, day, hour, minute, second, sign, hours, minutes = found.groups()
    zone = f"{sign}{hours or '00'}:{minutes or '00'}".replace("Z", "+") if sign else ""
    time = f"T{hour}:{minute or '00'}:{second or '00'}{zone}" if hour else ""
    return tags.moment("-".join(filter(None, (year, month, day))) + time)


def _page_count(path: Path, limits: Limits) -> int:
    if (count := _of_document(child.page_count, path)) > limits.pdf_pages:
        raise TooLarge(f"The PDF has {count} pages, {limits.over('pdf_pages')}.")
    return count


def _survey(path: Path, number: int, earlier: bytes) -> child.Survey:
    survey, was_rendered = _first_that_fits(partial(child.survey, earlier=earlier), path, number, True, False)
    if not survey.text and not was_rendered:
        raise _too_heavy(number)
    return survey


def _picture(path: Path, number: int, pixels: int, box: child.Box = child.WHOLE) -> Image.Image:
    from PIL import Image

    (size, rgb), _ = _first_that_fits(
        partial(child.render, box=box), path, number, pixels, child.GLANCE_PIXELS
    )
    return Image.frombytes("RGB", size, rgb)


def _first_that_fits(
    function: Callable[..., T], path: Path, number: int, wanted: int, least: int
) -> tuple[T, int]:
    """Tries the full page, then the page with fewer shapes, then also the option `least`, until one fits in memory.

    Returns the result and the option that was used.
    """
    for is_thinned, option in ((False, wanted), (True, wanted), (True, least)):
        try:
            result = _children.run(function, path.absolute(), number, is_thinned, option)
        except OutOfMemory:
            continue
        except Stopped as error:
            raise InvalidInput(f"Page {number} of the PDF cannot be read: the reader {error}.") from error
        if is_thinned:
            log.warning("Page %d of a PDF is too heavy to draw in full, so it is simplified", number)
        return result, option
    raise _too_heavy(number)


def _too_heavy(number: int) -> InvalidInput:
    return InvalidInput(
        f"Page {number} of the PDF needs more than {_MEMORY_MEGABYTES} MB of memory, for its images or its "
        "many shapes. Save a copy with smaller images, or with that page as a picture."
    )


READER = PdfReader()
