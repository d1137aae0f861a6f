"""PowerPoint 97 to 2003, as [MS-PPT] describes it. anydoc reads it too, but does not tell the slides apart."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from app.media.child import allow_memory
from app.media.formats import office, packages
from app.media.formats.plain import numbered
from app.media.reader import Section
from app.runtime.blobs import checked, size_of
from app.runtime.limits import Limits
from index.errors import InvalidInput

_NOTES_ATOM, _SLIDE_PERSIST, _SLIDE_LIST, _WIDE_TEXT, _NARROW_TEXT = 1009, 1011, 4080, 4000, 4008
_NOTES = 2  # The record instance of the list of notes. The list of slides has instance 0.
_ENCRYPTED = 0xF3D1C4DF


class _Record(NamedTuple):
    kind: int
    instance: int
    is_container: bool
    content: memoryview


class PptReader(office.OfficeReader):
    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        allow_memory(3 * size_of(path))
        with checked(path) as file, packages.reading("presentation"):
            ole = packages.open_ole(file)
            token, last_edit = struct.unpack_from("<II", ole.openstream("Current User").read(), 12)
            if token == _ENCRYPTED:
                raise InvalidInput("The presentation is encrypted. Save a copy with no password.")
            slides = slide_texts(ole.openstream("PowerPoint Document").read(), last_edit)
        return numbered("slide", slides)


def slide_texts(content: bytes, last_edit: int) -> list[str]:
    stream = memoryview(content)
    offsets, document = _directory(stream, last_edit)
    pages: dict[int, dict[int, tuple[_Record, list[str]]]] = {0: {}, _NOTES: {}}  # By instance, and id.
    for listed in _records(_record(stream, offsets[document]).content):
        texts: list[str] = []
        for record in (
            _records(listed.content) if listed.kind == _SLIDE_LIST and listed.instance in pages else ()
        ):
            if record.kind == _SLIDE_PERSIST:
                reference, page_id = struct.unpack_from("<I8xI", record.content)
                texts = []
                pages[listed.instance][page_id] = _record(stream, offsets.pop(reference)), texts
            texts += _texts(record)
    slides = {slide_id: texts + _texts(slide) for slide_id, (slide, texts) in pages[0].items()}
    for notes, texts in pages[_NOTES].values():
        for atom in (record for record in _records(notes.content) if record.kind == _NOTES_ATOM):
            slides.get(struct.unpack_from("<I", atom.content)[0], []).extend(texts + _texts(notes))
            break
    # A star stands in for a field, such as the date.
    return ["\n\n".join(text for text in texts if text.strip() != "*") for texts in slides.values()]


def _directory(stream: memoryview, edit: int) -> tuple[dict[int, int], int]:
    """Returns the offset of each object's latest version, and the document object's id. Each save may append to the file."""
    offsets: dict[int, int] = {}
    (document,) = struct.unpack_from("<I", _record(stream, edit).content, 16)
    while True:
        earlier, directory = struct.unpack_from("<II", _record(stream, edit).content, 8)
        numbers = (number for (number,) in struct.iter_unpack("<I", _record(stream, directory).content))
        for run in numbers:
            for reference, offset in zip(
                range(run & 0xFFFFF, (run & 0xFFFFF) + (run >> 20)), numbers, strict=False
            ):
                offsets.setdefault(reference, offset)
        if not 0 < earlier < edit:
            return offsets, document
        edit = earlier


def _record(stream: memoryview, offset: int) -> _Record:
    flags, kind, size = struct.unpack_from("<HHI", stream, offset)
    if offset + 8 + size > len(stream):
        raise ValueError("a record runs past its end")
    return _Record(kind, flags >> 4, flags & 15 == 15, stream[offset + 8 : offset + 8 + size])


def _records(stream: memoryview) -> Iterator[_Record]:
    offset = 0
    while offset + 8 <= len(stream):
        yield (record := _record(stream, offset))
        offset += 8 + len(record.content)


def _texts(record: _Record) -> list[str]:
    if record.is_container:
        return [text for inner in _records(record.content) for text in _texts(inner)]
    if record.kind not in (_WIDE_TEXT, _NARROW_TEXT):
        return []
    text = str(record.content, "utf-16-le" if record.kind == _WIDE_TEXT else "latin-1", "replace")
    return [text.replace("\r", "\n").replace("\x0b", "\n")]


READER = PptReader()
