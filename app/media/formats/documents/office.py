"""What the readers of word processors' files, presentations and books share."""

import hashlib
import math
import re
import zipfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, NamedTuple

from app.media.child import allow_memory, note_progress
from app.media.formats import packages
from app.media.formats.documents import embedded, metafiles, properties, symbols
from app.media.formats.plain import spaced
from app.media.reader import Decoder, EmptyDecoder, Facts, Member, Reader, Section
from app.runtime.blobs import checked, raise_read_fault, size_of
from app.runtime.limits import Limits
from index.errors import InvalidInput
from index.records.types import Span

if TYPE_CHECKING:
    from PIL import Image

_BYTES_A_PART = 8192  # Only for estimating the number of parts.
# In points as it is shown, or in pixels. A smaller picture is an icon, a bullet or a rule.
_SMALLEST_AREA, _SMALLEST_SIDE = 7500, 12
_GLANCE_PIXELS = 1 << 16
TWIPS_A_POINT = 20
_POINTS = {"pt": 1, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4}

Size = tuple[float, float]


class Picture(NamedTuple):
    place: (
        Hashable  # Where the file stores the picture. A picture that is shown twice has the same place twice.
    )
    content: Callable[[], bytes]
    size: Size | None = None  # As it is shown, in points.
    number: int | None = None  # Of its slide or chapter.


class Document:
    """An open file. Each format's module subclasses it."""

    noun: ClassVar[str] = "document"  # For error messages.
    unit: ClassVar[str | None] = None  # The span's name for a slide or a chapter.

    def __init__(self, file: BinaryIO, limits: Limits) -> None:
        self.file, self.limits = file, limits

    def texts(self) -> list[str]:
        """Returns the text of each slide or chapter, or else the whole text."""
        raise NotImplementedError

    def title(self) -> str | None:
        return None

    def pictures(self) -> Iterator[Picture]:
        raise NotImplementedError

    def objects(self) -> Iterator[embedded.Object]:
        return iter(())


class ZipDocument(Document):
    @cached_property
    def zipped(self) -> zipfile.ZipFile:
        zipped = packages.open_zip(self.package())
        packages.check_markup(zipped, self.limits)
        return zipped

    def package(self) -> BinaryIO:
        return self.file

    def tree(self, name: str) -> Any:
        return packages.parsed(self.zipped.read(name))

    def content(self, name: str) -> Callable[[], bytes]:
        return partial(packages.content_of, self.zipped, name, self.limits)


class OfficeReader(Reader):
    def __init__(self, document: type[Document]) -> None:
        self._document = document

    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        parts, has_attachments = min(100, math.ceil(size_of(path) / _BYTES_A_PART)), False
        with suppress(InvalidInput):  # Reading the text reports the fault.
            has_attachments = any(self.members(path, "", limits))
        return Facts(media_type, None, "text", parts, properties.of(path), has_attachments)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        allow_memory(4 * size_of(path))
        with checked(path) as file, packages.reading(self._document.noun):
            document = self._document(file, limits)
            title = document.title()
            sections = [
                Section("text", text, {document.unit: number} if document.unit else None, title)
                for number, text in enumerate(
                    (spaced(symbols.boxes_apart(text)) for text in document.texts()), 1
                )
                if text
            ]
            sections += _picture_sections(document, keeps_icons=False)
            sections = sections or list(_picture_sections(document, keeps_icons=True))
            sections = sections or [Section("text", name) for name in embedded.names(document.objects())]
        if not sections:
            raise InvalidInput(f"The {document.noun} has no text, and no picture that can be read.")
        yield from sorted(sections, key=lambda section: (section.span or {}).get(document.unit or "", 0))

    def decoder(self, path: Path, limits: Limits) -> Decoder:
        return _PictureDecoder(self._document, path, limits)

    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        allow_memory(4 * size_of(path))
        with checked(path) as file, packages.reading(self._document.noun):
            yield from embedded.members(self._document(file, limits).objects())


class _PictureDecoder(EmptyDecoder):
    """Lists the file's pictures once, on first use."""

    def __init__(self, document: type[Document], path: Path, limits: Limits) -> None:
        self._document, self._path, self._limits = document, path, limits
        self._stack = ExitStack()
        self._opened: tuple[BinaryIO, list[Picture]] | None = None

    def picture(self, span: Span | None) -> "Image.Image":
        from app.media.formats import image

        allow_memory(4 * size_of(self._path))
        if not self._opened:
            file = self._stack.enter_context(checked(self._path))
            with packages.reading(self._document.noun):
                self._opened = file, _listed(self._document(file, self._limits))
        (file, pictures), number = self._opened, int((span or {}).get("picture", 1))
        try:
            if not 1 <= number <= len(pictures):
                raise InvalidInput(f"The {self._document.noun} has no picture {number}.")
            return image.decode(_content(pictures[number - 1], self._limits), self._limits)
        finally:
            raise_read_fault(file)

    def close(self) -> None:
        self._stack.close()


def _listed(document: Document) -> list[Picture]:
    """Returns the pictures in the order of their numbers, each once. Those that are shown as icons come last."""
    found: list[Picture] = []
    with packages.optional():  # The pictures before a fault are kept.
        found.extend(document.pictures())
    pictures: dict[Hashable, Picture] = {}
    for picture in sorted(found, key=lambda picture: is_icon(picture.size)):
        pictures.setdefault(picture.place, picture)
    return list(pictures.values())


def _picture_sections(document: Document, *, keeps_icons: bool) -> Iterator[Section]:
    """Each picture is decoded here, so that a damaged one is left out and does not fail the document when it is embedded."""
    seen = set()
    for number, picture in enumerate(_listed(document), 1):
        if is_icon(picture.size) and not keeps_icons:
            return
        note_progress()
        with suppress(InvalidInput):
            content = _content(picture, document.limits)
            if (digest := hashlib.sha256(content).digest()) in seen:
                continue
            seen.add(digest)
            if (size := _size_unless_blank(content, document.limits)) and (keeps_icons or not is_icon(size)):
                place = {document.unit: picture.number} if document.unit and picture.number else {}
                yield Section("image", span={"picture": number, **place})


def _size_unless_blank(content: bytes, limits: Limits) -> Size | None:
    from app.media.formats import image

    glance = image.decode(content, limits, _GLANCE_PIXELS)
    return None if glance.getcolors(1) else glance.size


def is_icon(size: Size | None) -> bool:
    return size is not None and (size[0] * size[1] < _SMALLEST_AREA or min(size) < _SMALLEST_SIDE)


def _content(picture: Picture, limits: Limits) -> bytes:
    with packages.reading("picture"):
        return metafiles.unwrapped(picture.content(), limits)


def size_of_lengths(width: str | None, height: str | None) -> Size | None:
    """Converts two lengths with units, such as "2.5cm"."""
    across, down = (
        re.fullmatch(r"\s*(\d*\.?\d+)(pt|in|cm|mm)\w*\s*", each or "") for each in (width, height)
    )
    if not across or not down:
        return None
    return float(across[1]) * _POINTS[across[2]], float(down[1]) * _POINTS[down[2]]
