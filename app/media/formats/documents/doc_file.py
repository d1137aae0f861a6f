"""The structures of a Word 6, 95 or 97 to 2003 file, as [MS-DOC] describes the last of these.

A position counts characters of the text, and an offset counts bytes of a stream.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from app.media.formats.documents import blocks
from index.errors import InvalidInput, Unsupported

# The text of the whole file is these stories, one after the other.
STORIES = ("body", "footnotes", "margins", "macros", "comments", "endnotes", "boxes", "margin_boxes")
# The header lists where each table is. These are their places in that list.
STYLES, FOOTNOTES, CHARACTER_PAGES, PARAGRAPH_PAGES, FONTS, PIECES, ENDNOTES, DRAWINGS = (
    1,
    2,
    12,
    13,
    15,
    33,
    46,
    50,
)
_IS_FAST_SAVED, _IS_ENCRYPTED, _HAS_SECOND_TABLE, _IS_WIDE = 0x4, 0x100, 0x200, 0x1000
IS_NARROW = 0x40000000  # In a piece's offset.
_PAGE = 512
# Word 6 does not show the length of a property's value in the property's number. The others begin with their length.
_OLD_LENGTHS = {
    number: length
    for length, runs in {
        0: "0 52 83",
        1: "4-11 13 14 24 25 29 37 44 50 51 65-67 71 75 85-92 94 98 100 102 104 117-119 185 186",
        2: "2 16-19 21 22 26-28 30-36 38-43 45-49 69 72 80 93 96 97 99 101 107 109 110 121-124 182-184 189 195 197 198",
        3: "73 95",
        4: "20 70 192 194 196 200",
        5: "193 199",
        12: "187",
    }.items()
    for run in runs.split()
    for number in range(int(run.split("-")[0]), int(run.split("-")[-1]) + 1)
}
OLD_CELL_EDGES = 190  # The one property whose length takes two bytes.

Properties = dict[int, bytes]


class Piece(NamedTuple):
    """A stretch of the text that lies in one place in the file."""

    start: int
    end: int
    offset: int
    width: int  # Bytes for each position.
    changes: int = 0  # Refers to the formatting that a fast save has added.

    def cut(self, start: int, end: int) -> "Piece":
        return Piece(start, end, self.offset + (start - self.start) * self.width, self.width, self.changes)


class Formatting:
    """The properties of characters or of paragraphs, by the offsets of their text."""

    def __init__(self, runs: list[tuple[int, int, bytes]]) -> None:
        self._runs = sorted(runs)
        self._ends = [end for _, end, _ in self._runs]

    def at(self, offset: int) -> tuple[bytes, int | None]:
        """Returns the packed properties at `offset`, and the offset at which they end."""
        if (index := bisect_right(self._ends, offset)) == len(self._runs):
            return b"", None
        start, end, packed = self._runs[index]
        return (packed, end) if start <= offset else (b"", start)


class WordFile:
    def __init__(self, ole: Any) -> None:
        self.ole = ole
        self.main = self.stream("WordDocument")
        magic, version, self.language, self._flags = struct.unpack_from("<HH2xH2xH", self.main)
        if self._flags & _IS_ENCRYPTED:
            raise InvalidInput(blocks.ENCRYPTED)
        self.is_old = magic != 0xA5EC
        if self.is_old and not 100 < version < 106:
            raise Unsupported(
                "It is a Word file of a version that crossfind does not read. Save it as DOCX or PDF."
            )
        self.is_from_mac = self.is_old and self.main[0x14:0x16] == b"\0\1"
        self._is_far_eastern = 0xA697 <= magic <= 0xA699
        self._properties: dict[bytes, Properties] = {}

    def stream(self, name: str) -> bytes:
        return bytes(self.ole.openstream(name).read()) if self.ole.exists(name) else b""

    @cached_property
    def tables(self) -> bytes:
        names = ("1Table", "0Table") if self._flags & _HAS_SECOND_TABLE else ("0Table", "1Table")
        return self.main if self.is_old else self.stream(names[0]) or self.stream(names[1])

    @cached_property
    def data(self) -> bytes:
        """The stream that holds pictures and the settings of form fields."""
        return self.main if self.is_old else self.stream("Data")

    def entry_offset(self, table: int) -> int:
        return (0x58 if self.is_old else 0x9A) + 8 * table

    def table(self, table: int) -> bytes:
        offset, size = struct.unpack_from("<II", self.main, self.entry_offset(table))
        return self.tables[offset : offset + size]

    @cached_property
    def stories(self) -> dict[str, range]:
        found, start = {}, 0
        for name, length in zip(
            STORIES, struct.unpack_from("<8i", self.main, 0x34 if self.is_old else 0x4C), strict=True
        ):
            found[name] = range(start, start := start + max(0, length))
        return found

    @cached_property
    def piece_table(self) -> tuple[list[bytes], list[Piece]]:
        """The lists of properties that fast saves have added, and the pieces."""
        old_width = 2 if self._flags & _IS_WIDE else 1
        table, changes, at = self.table(PIECES), [], 0
        if not table or (self.is_old and not self._flags & _IS_FAST_SAVED):
            start, end = struct.unpack_from("<II", self.main, 0x18)
            width = old_width if self.is_old else 1
            return [], [Piece(0, max(0, min(end, len(self.main)) - start) // width, start, width)]
        while table[at] == 1:
            changes.append(table[at + 3 : (at := at + 3 + struct.unpack_from("<H", table, at + 1)[0])])
        count = (struct.unpack_from("<I", table, at + 1)[0] - 4) // 12
        bounds, pieces = struct.unpack_from(f"<{count + 1}I", table, at + 5), []
        for number, (offset, change) in enumerate(
            struct.iter_unpack("<2xIH", table[at + 9 + 4 * count :][: 8 * count])
        ):
            width = old_width if self.is_old else 1 if offset & IS_NARROW else 2
            offset = (offset & ~IS_NARROW) // 2 if offset & IS_NARROW else offset
            pieces.append(Piece(bounds[number], bounds[number + 1], offset, width, change))
        if sum(abs(piece.end - piece.start) for piece in pieces) > 2 * len(self.main):
            raise ValueError("its text is longer than the file")
        return changes, pieces

    def pieces(self, story: str) -> Iterator[Piece]:
        positions = self.stories[story]
        for piece in self.piece_table[1]:
            if (start := max(piece.start, positions.start)) < (end := min(piece.end, positions.stop)):
                yield piece.cut(start, end)

    def content(self, piece: Piece) -> bytes:
        content = self.main[piece.offset : piece.offset + (size := (piece.end - piece.start) * piece.width)]
        if len(content) < size:
            raise ValueError("its text runs past the end of the file")
        return content

    def runs(self, story: str) -> Iterator[tuple[Piece, Properties]]:
        """Yields a story in stretches whose characters have the same properties."""
        for piece in self.pieces(story):
            while piece.start < piece.end:
                packed, end_offset = self._characters.at(piece.offset)
                length = piece.end if end_offset is None else -((piece.offset - end_offset) // piece.width)
                end = min(piece.end, piece.start + max(1, length))
                yield piece.cut(piece.start, end), self.properties(packed + self._changes(piece))
                piece = piece.cut(end, piece.end)

    def paragraph(self, mark: Piece) -> tuple[int, Properties]:
        """Returns the style and the properties of the paragraph that ends with `mark`. It is for Word 6 and 95."""
        packed = self._paragraphs.at(mark.offset)[0]
        return int.from_bytes(packed[:2], "little"), self.properties(packed[2:]) | self.properties(
            self._changes(mark)
        )

    def properties(self, packed: bytes) -> Properties:
        if packed not in self._properties:
            self._properties[packed] = dict(
                self._old_properties(packed) if self.is_old else _properties(packed)
            )
        return self._properties[packed]

    @cached_property
    def fonts(self) -> list[tuple[str, int]]:
        """Each font's name and Windows character set."""
        table, at, fonts = self.table(FONTS), 2 if self.is_old else 4, []
        while at + 6 < len(table):
            entry = table[at : (at := at + 1 + table[at])].ljust(6, b"\0")
            name = entry[6:].decode("latin-1") if self.is_old else entry[40:].decode("utf-16-le", "replace")
            fonts.append((name.partition("\0")[0], entry[4]))
        return fonts

    def _changes(self, piece: Piece) -> bytes:
        if piece.changes & 1:
            return b"".join(self.piece_table[0][piece.changes >> 1 :][:1])
        # A single property is stored in place, under Word 6's number. Deleted and hidden text are the ones that matter.
        number, value = piece.changes >> 1 & 0x7F, bytes([piece.changes >> 8])
        if self.is_old:
            return bytes([number]) + value if _OLD_LENGTHS.get(number) == 1 else b""
        return {65: b"\0\x08" + value, 92: b"\x3c\x08" + value}.get(number, b"")

    @cached_property
    def _characters(self) -> Formatting:
        runs = []
        for page in self._pages(CHARACTER_PAGES):
            runs += [
                (start, end, page[at + 1 : at + 1 + page[at]] if at else b"")
                for start, end, at in _entries(page, 1)
            ]
        return Formatting(runs)

    @cached_property
    def _paragraphs(self) -> Formatting:
        runs = []
        for page in self._pages(PARAGRAPH_PAGES):
            runs += [
                (start, end, page[at + 1 : at + 1 + 2 * page[at]] if at else b"")
                for start, end, at in _entries(page, 7)
            ]
        return Formatting(runs)

    def _pages(self, table: int) -> Iterator[bytes]:
        listing, size = self.table(table), 2 if self.is_old else 4
        count = max(0, len(listing) - 4) // (4 + size)
        numbers = (
            list(struct.unpack_from(f"<{count}{'H' if self.is_old else 'I'}", listing, 4 * count + 4))
            if count
            else []
        )
        if self.is_old:  # Word 6 may list only the first pages. The others follow them.
            first, total = struct.unpack_from("<H2xH", self.main, 0x18A + 2 * (table == PARAGRAPH_PAGES))
            following = numbers[-1] + 1 if numbers else first
            numbers += range(following, following + total - count)
        pages = (self.main[number * _PAGE : (number + 1) * _PAGE] for number in dict.fromkeys(numbers))
        return (page for page in pages if len(page) == _PAGE)

    def _old_properties(self, packed: bytes) -> Iterator[tuple[int, bytes]]:
        at = 0
        while at + 1 < len(packed):
            number, at = packed[at], at + 1
            length = 2 if self._is_far_eastern and 111 <= number <= 113 else _OLD_LENGTHS.get(number)
            if number == OLD_CELL_EDGES:
                length, at = max(0, int.from_bytes(packed[at : at + 2], "little") - 1), at + 2
            elif length is None:
                length, at = packed[at], at + 1
            yield number, packed[at : (at := at + length)]


def _properties(packed: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + 2 < len(packed):
        number, at = packed[at] | packed[at + 1] << 8, at + 2
        if not (length := (1, 1, 2, 4, 2, 2, 0, 3)[number >> 13]):
            length, at = packed[at], at + 1
        yield number, packed[at : (at := at + length)]


def _entries(page: bytes, entry_bytes: int) -> Iterator[tuple[int, int, int]]:
    """Yields each run of a page of formatting: its text's offsets, and where the page has its properties."""
    count = min(page[-1], (_PAGE - 5) // (4 + entry_bytes))
    bounds = struct.unpack_from(f"<{count + 1}I", page)
    return ((bounds[n], bounds[n + 1], 2 * page[4 * count + 4 + n * entry_bytes]) for n in range(count))
