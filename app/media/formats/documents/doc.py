"""Word's binary files, from Word 6 to Word 2003.

anydoc reads only the body and the notes of such a file, with hidden and deleted text. So it is given a copy whose body is
all that a reader sees. A file's text is a list of pieces, and the copy only needs another list.
"""

import struct
from collections.abc import Iterable, Iterator
from functools import cached_property, partial

from app.media.formats import packages
from app.media.formats.documents import blocks, doc_file, doc_word6, embedded, office, office_art, ole
from app.media.formats.documents.doc_file import Piece, WordFile
from app.media.formats.documents.doc_text import Run, Story
from app.media.formats.documents.office_art import Record

_MAIN, _ASIDES, _NOTES = ("body", "boxes"), ("comments", "margins", "margin_boxes"), ("footnotes", "endnotes")
_DRAWING, _DRAWING_WITH_NAME = 0x64, 0x66  # Kinds of picture. The others are metafiles and bitmaps.
_BODY_LENGTH = 0x4C  # Its offset in the header. The other stories' lengths follow.
_SHAPE_PLACES, _SHAPE_ID = 40, 0xF00A


class DocDocument(office.Document):
    @cached_property
    def _word(self) -> WordFile:
        return WordFile(packages.open_ole(self.file))

    @cached_property
    def _stories(self) -> dict[str, Story]:
        stories = {"body": Story(self._word, "body")}
        for name in (*_MAIN[1:], *_ASIDES, *_NOTES):
            with packages.optional():
                stories[name] = Story(self._word, name)
        return stories

    def _shown(self, names: Iterable[str]) -> list[Run | str]:
        return [
            part for name in names if name in self._stories for part in [*self._stories[name].shown, "\r"]
        ]

    def texts(self) -> list[str]:
        main, asides, notes = map(self._shown, (_MAIN, _ASIDES, _NOTES))
        if self._word.is_old:
            paragraphs = doc_word6.Word6Text(self._word).paragraphs
            unique = blocks.unseen((each.text for each in paragraphs(asides)), set())
            return [
                blocks.joined(
                    [doc_word6.text_of(paragraphs(main)), *unique, doc_word6.text_of(paragraphs(notes))]
                )
            ]
        with packages.optional():
            main += [f"{text}\r" for text in blocks.unseen(map(office_art.word_art, self._shapes), set())]
        shown = [*main, f"{blocks.SEPARATOR}\r", *asides, f"{blocks.SEPARATOR}\r", *notes]
        return [blocks.with_asides(blocks.converted(_copy(self._word, shown), "doc"))]

    def pictures(self) -> Iterator[office.Picture]:
        data = memoryview(self._word.data)
        for location in (location for story in self._stories.values() for location in story.pictures):
            with packages.optional():
                yield self._picture_in_text(data, location)
        stored = [
            each for drawing in self._drawings[:1] for each in drawing.descendants(office_art.STORED_PICTURE)
        ]
        sizes = self._shape_sizes() if stored else {}
        for shape in self._shapes:
            if (place := office_art.picture_number(shape)) is not None and place < len(stored):
                size = next((sizes.get(bytes(each.content[:4])) for each in shape.children(_SHAPE_ID)), None)
                yield office.Picture(("stored", place), partial(self._stored_picture, stored[place]), size)

    def objects(self) -> Iterator[embedded.Object]:
        compound = self._word.ole
        for pool in (entry for entry in compound.root.kids if entry.name.lower() == "objectpool"):
            for storage in pool.kids:
                yield embedded.of_storage(
                    f"object{storage.name}", compound, storage, (pool.name, storage.name)
                )

    @cached_property
    def _drawings(self) -> list[Record]:
        """The record with the stored pictures, and then the drawings of the body and of the headers, each after a byte."""
        table, at, found = (
            memoryview(b"" if self._word.is_old else self._word.table(doc_file.DRAWINGS)),
            0,
            [],
        )
        while at + 8 <= len(table):
            found.append(record := next(office_art.records(table[at:])))
            at += 9 + len(record.content)
        return found

    @cached_property
    def _shapes(self) -> list[Record]:
        return [shape for drawing in self._drawings[1:] for shape in drawing.descendants(office_art.SHAPE)]

    def _shape_sizes(self) -> dict[bytes, office.Size]:
        """Returns the size of each floating shape of the body and the headers, by its id."""
        tables = (self._word.table(_SHAPE_PLACES + number) for number in (0, 1))
        places = (table[4 + 4 * (count := len(table) // 30) :][: 26 * count] for table in tables)
        return {
            shape: ((right - left) / office.TWIPS_A_POINT, (bottom - top) / office.TWIPS_A_POINT)
            for packed in places
            for shape, left, top, right, bottom in struct.iter_unpack("<4s4i6x", packed)
        }

    def _picture_in_text(self, data: memoryview, location: int) -> office.Picture:
        size, header_bytes, kind, width, height, across, down = struct.unpack_from(
            "<IHH20x4H", data, location
        )
        content = data[location + header_bytes : location + size]

        def file() -> bytes:
            if kind not in (_DRAWING, _DRAWING_WITH_NAME):
                return bytes(content)
            records = office_art.records(content[1 + content[0] :] if kind == _DRAWING_WITH_NAME else content)
            return self._stored_picture(
                next(each for each in records if each.kind == office_art.STORED_PICTURE)
            )

        scale = 1000 * office.TWIPS_A_POINT
        return office.Picture(location, file, (width * across / scale, height * down / scale))

    def _stored_picture(self, stored: Record) -> bytes:
        return office_art.picture_content(stored, memoryview(self._word.main), self.limits)


def _copy(word: WordFile, shown: Iterable[Run | str]) -> bytes:
    """Returns a file whose body is `shown`. It has no other stories, and its paragraphs keep their formatting."""
    main, bounds, entries = bytearray(word.main), [0], bytearray()
    following = None  # The piece that would continue the last entry.
    for part in filter(None, shown):
        if isinstance(part, str):
            added = part.encode("utf-16-le", "replace")
            piece = Piece(0, len(added) // 2, len(main), 2)
            main += added
        else:
            piece = part.piece
        length = piece.end - piece.start
        if piece[2:] != following:
            offset = piece.offset if piece.width == 2 else 2 * piece.offset | doc_file.IS_NARROW
            entries += struct.pack("<2xIH", offset, piece.changes)
            bounds.append(bounds[-1])
        bounds[-1] += length
        following = piece.cut(piece.end, piece.end)[2:]
    listing = struct.pack(f"<{len(bounds)}I", *bounds) + entries
    changes = b"".join(struct.pack("<BH", 1, len(each)) + each for each in word.piece_table[0])
    table = changes + struct.pack("<BI", 2, len(listing)) + listing
    struct.pack_into("<8I", main, _BODY_LENGTH, bounds[-1], *[0] * 7)
    struct.pack_into("<II", main, word.entry_offset(doc_file.PIECES), len(word.tables), len(table))
    for notes in (doc_file.FOOTNOTES, doc_file.ENDNOTES):
        struct.pack_into("<II", main, word.entry_offset(notes), 0, 0)
    return ole.written({"WordDocument": bytes(main), "1Table": word.tables + table, "Data": word.data})


READER = office.OfficeReader(DocDocument)
