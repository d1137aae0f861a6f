"""PowerPoint 97 to 2003, as [MS-PPT] describes it. anydoc reads it too, but does not tell the slides apart."""

import struct
import zlib
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

from app.media.formats import packages
from app.media.formats.documents import blocks, embedded, grids, office, office_art
from app.media.formats.documents.office_art import GROUP, SHAPE, Record, record_at, records
from index.errors import InvalidInput, Unsupported

_SLIDE_ATOM, _NOTES_ATOM, _SLIDE_PERSIST, _SLIDE_LIST = 1007, 1009, 1011, 4080
_WIDE_TEXT, _NARROW_TEXT, _STRING, _MARGINS, _PLACEHOLDER = 4000, 4008, 4026, 4057, 3011
_TAG_DATA, _COMMENT, _EMBEDDED, _OBJECT_ATOM = 5003, 12000, 4044, 4035
_TEXT_HEADER, _ANCHOR, _CHILD_ANCHOR = 3999, 0xF010, 0xF00F
_SHAPE_DATA, _NEWER_PLACEHOLDER = 0xF011, 1056
_SLIDES, _MASTERS, _NOTES = 0, 1, 2  # The record instances of the lists of pages.
_IS_TABLE = 0x39F  # An option of a group's first shape.
_MARGIN_PLACEHOLDERS = (7, 9, 10)  # A date, a footer and a header.
_ENCRYPTED = 0xF3D1C4DF
_NEWER = "PP97_DUALSTORAGE"
_UNITS_A_POINT = 8


class _Page(NamedTuple):
    record: Record
    outline: list[str]  # The text of its placeholders, which PowerPoint keeps apart from the page.


class PptDocument(office.Document):
    noun, unit = "presentation", "slide"

    @cached_property
    def _ole(self) -> Any:
        return packages.open_ole(self.file)

    def _stream(self, name: str) -> memoryview:
        # A file that was saved for both PowerPoint 95 and 97 has the newer streams in a storage.
        path = f"{_NEWER}/{name}" if self._ole.exists(_NEWER) else name
        return memoryview(self._ole.openstream(path).read() if self._ole.exists(path) else b"")

    @cached_property
    def _main(self) -> memoryview:
        return self._stream("PowerPoint Document")

    @cached_property
    def _pictures(self) -> memoryview:
        return self._stream("Pictures")

    @cached_property
    def _directory(self) -> tuple[dict[int, int], Record]:
        """The offset of each object's latest version, and the document's record. Each save may append to the file."""
        if self._ole.exists("PersistentStorage Directory") and not self._ole.exists(_NEWER):
            raise Unsupported(
                "It is a PowerPoint 95 presentation, which crossfind does not read. Save it as PPTX or PDF."
            )
        token, edit = struct.unpack_from("<II", self._stream("Current User"), 12)
        if token == _ENCRYPTED:
            raise InvalidInput("The presentation is encrypted. Save a copy with no password.")
        offsets: dict[int, int] = {}
        (document,) = struct.unpack_from("<I", record_at(self._main, edit).content, 16)
        while True:
            earlier, directory = struct.unpack_from("<II", record_at(self._main, edit).content, 8)
            numbers = (
                number for (number,) in struct.iter_unpack("<I", record_at(self._main, directory).content)
            )
            for run in numbers:
                references = range(run & 0xFFFFF, (run & 0xFFFFF) + (run >> 20))
                for reference, offset in zip(references, numbers, strict=False):
                    offsets.setdefault(reference, offset)
            if not 0 < earlier < edit:
                return offsets, record_at(self._main, offsets[document])
            edit = earlier

    def _pages(self, instance: int) -> dict[int, _Page]:
        """Returns the slides, the masters or the notes, by their ids."""
        (offsets, document), pages, read = self._directory, {}, set()
        page = _Page(document, [])
        for listed in (each for each in document.children(_SLIDE_LIST) if each.instance == instance):
            for record in listed.children():
                if record.kind == _SLIDE_PERSIST:
                    reference, page_id = struct.unpack_from("<I8xI", record.content)
                    # Some programs leave a page in the list that they have removed from the file.
                    has_record = reference in offsets and offsets[reference] not in read
                    read.add(offsets.get(reference))
                    page = pages[page_id] = _Page(
                        record_at(self._main, offsets[reference]) if has_record else _NO_PAGE, []
                    )
                page.outline.extend(_texts(record))
        return pages

    def texts(self) -> list[str]:
        pages = self._pages(_SLIDES)
        slides = {number: page.outline + _texts(page.record) for number, page in pages.items()}
        notes_margins = {}
        with packages.optional():
            for notes in self._pages(_NOTES).values():
                for atom in notes.record.children(_NOTES_ATOM):
                    (number,) = struct.unpack_from("<I", atom.content)
                    slides.get(number, []).extend(notes.outline + _texts(notes.record))
                    notes_margins[number] = _margins(notes.record)
        with packages.optional():
            seen, masters = set[str](), self._pages(_MASTERS)
            shared = _margins(self._directory[1])
            for number, page in pages.items():
                running = [*_margins(page.record), *shared, *_master_text(page.record, masters)]
                running += notes_margins.get(number, [])
                slides[number] += [*blocks.unseen(running, seen), *_comments(page.record)]
                shared = []
        # A star stands in for a field, such as the date.
        return [blocks.joined(text for text in texts if text.strip() != "*") for texts in slides.values()]

    def pictures(self) -> Iterator[office.Picture]:
        stored = list(self._directory[1].descendants(office_art.STORED_PICTURE))
        for number, page in enumerate(self._pages(_SLIDES).values() if stored else (), 1):
            for shape in page.record.descendants(SHAPE):
                if (place := office_art.picture_number(shape)) is not None and place < len(stored):
                    yield office.Picture(
                        place, partial(self._picture, stored[place]), _shown_size(shape), number
                    )

    def objects(self) -> Iterator[embedded.Object]:
        offsets, document = self._directory
        for atom in (
            atom for each in document.descendants(_EMBEDDED) for atom in each.children(_OBJECT_ATOM)
        ):
            number, reference = struct.unpack_from("<I4xI", atom.content, 8)
            if reference in offsets:
                yield embedded.of_bytes(f"object{number}", partial(self._object, offsets[reference]))

    def _picture(self, stored: Record) -> bytes:
        return office_art.picture_content(stored, self._pictures, self.limits)

    def _object(self, offset: int) -> bytes:
        record = record_at(self._main, offset)
        if not record.instance:
            return bytes(record.content)
        return zlib.decompressobj().decompress(record.content[4:], self.limits.json_bytes)


_NO_PAGE = Record(0, 0, True, memoryview(b""))


def _text(record: Record) -> str:
    text = str(record.content, "latin-1" if record.kind == _NARROW_TEXT else "utf-16-le", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\x0b", "\n").replace("\xad", "")


def _texts(record: Record) -> list[str]:
    if not record.is_container:
        return [_text(record)] if record.kind in (_WIDE_TEXT, _NARROW_TEXT) else []
    if record.kind == GROUP and (table := _table(record)):
        return [table]
    if record.kind == SHAPE and _placeholder(record) in _MARGIN_PLACEHOLDERS:
        return []
    texts = [text for inner in record.children() for text in _texts(inner)]
    return texts or ([office_art.word_art(record)] if record.kind == SHAPE else [])


def _placeholder(shape: Record) -> int | None:
    """Returns the kind of placeholder that a shape is. PowerPoint 2007 marks its headers and footers with another record."""
    kinds = (
        atom.content[4:5] if atom.kind == _PLACEHOLDER else atom.content[:1]
        for data in shape.children(_SHAPE_DATA)
        for atom in data.children()
        if atom.kind in (_PLACEHOLDER, _NEWER_PLACEHOLDER)
    )
    return next((kind[0] for kind in kinds if kind), None)


def _table(group: Record) -> str | None:
    """A table is a group of rectangles, one for each cell, and of lines. The rectangles' edges give the rows and columns."""
    first, *shapes = list(group.children(SHAPE)) or [_NO_PAGE]
    if not office_art.options(first).get(_IS_TABLE):
        return None
    boxes = [
        (struct.unpack_from("<4i", anchor.content), "\n".join(_texts(shape)).strip())
        for shape in shapes
        for anchor in shape.children(_CHILD_ANCHOR)
    ]
    cells = [(box, text) for box, text in boxes if text or (box[0] < box[2] and box[1] < box[3])]
    return grids.text_of(grids.of_boxes(cells), None)


def _margins(record: Record) -> list[str]:
    """Returns the header, the footer and the fixed date of a page, or of all pages."""
    settings = [_text(each) for margins in record.children(_MARGINS) for each in margins.children(_STRING)]
    shapes = (shape for shape in record.descendants(SHAPE) if _placeholder(shape) in _MARGIN_PLACEHOLDERS)
    return settings + [text for shape in shapes for inner in shape.children() for text in _texts(inner)]


def _master_text(page: Record, masters: dict[int, _Page]) -> list[str]:
    """Returns the text that a page's master puts on it, without the placeholders' prompts. Each master is read once."""
    ids = (struct.unpack_from("<I", atom.content, 12)[0] for atom in page.children(_SLIDE_ATOM))
    if not (master := masters.pop(next(ids, 0), None)):
        return []
    shapes = (
        shape
        for shape in master.record.descendants(SHAPE)
        if _placeholder(shape) is None and not _is_prompt(shape)
    )
    return [*(text for shape in shapes for text in _texts(shape)), *_margins(master.record)]


def _is_prompt(shape: Record) -> bool:
    """Whether a shape's text is of the kind of a title or a body. Newer versions mark a layout's prompts in no other way."""
    return any(bytes(header.content[:1]) != b"\4" for header in shape.descendants(_TEXT_HEADER))


def _comments(page: Record) -> list[str]:
    comments = (
        each
        for data in page.descendants(_TAG_DATA)
        for each in records(data.content)
        if each.kind == _COMMENT
    )
    return [_text(each) for comment in comments for each in comment.children(_STRING) if each.instance == 1]


def _shown_size(shape: Record) -> office.Size | None:
    for anchor in shape.children(_ANCHOR):
        if len(anchor.content) == 8:
            top, left, right, bottom = struct.unpack("<4h", anchor.content)
            return (right - left) / _UNITS_A_POINT, (bottom - top) / _UNITS_A_POINT
    return None


READER = office.OfficeReader(PptDocument)
