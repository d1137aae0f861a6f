"""The text of a Word 6 or Word 95 file, which anydoc does not read. Each character is in the code page of its font."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from app.media.formats import packages
from app.media.formats.documents import blocks, grids
from app.media.formats.documents.doc_file import OLD_CELL_EDGES, STYLES, Properties, WordFile
from app.media.formats.documents.doc_text import Run
from app.media.formats.documents.properties import code_page

_IN_TABLE, _ENDS_ROW, _IS_HEADER_ROW, _FONT, _LANGUAGE = 24, 25, 186, 93, 97
_HEADING_STYLES = range(1, 10)
_BY_CHARSET = {
    77: "mac_roman", 128: "cp932", 129: "cp949", 134: "cp936", 136: "cp950", 161: "cp1253", 162: "cp1254",
    163: "cp1258", 177: "cp1255", 178: "cp1256", 186: "cp1257", 204: "cp1251", 222: "cp874", 238: "cp1250",
}  # fmt: skip
# Windows 3.1 told a font's character set by its name.
_BY_FONT_NAME = {"cyr": "cp1251", "ce": "cp1250", "greek": "cp1253", "tur": "cp1254", "baltic": "cp1257"}
# By the low ten bits of a Windows language id.
_BY_LANGUAGE = {
    language: encoding
    for encoding, languages in {
        "cp1250": b"\x05\x0e\x15\x18\x1a\x1b\x1c\x24",
        "cp1251": b"\x02\x19\x22\x23\x2f",
        "cp1253": b"\x08",
        "cp1254": b"\x1f",
        "cp1255": b"\x0d",
        "cp1256": b"\x01\x20\x29",
        "cp1257": b"\x25\x26\x27",
        "cp874": b"\x1e",
        "cp932": b"\x11",
        "cp949": b"\x12",
    }.items()
    for language in languages
}
# Tabs, breaks and non-breaking spaces and hyphens are kept. Other control characters stand for notes and drawings.
_CONTROLS = dict.fromkeys(range(0x20), "") | {
    0x09: " ",
    0x0B: "\n",
    0x0C: "\n",
    0x0E: "\n",
    0x1E: "-",
    0xA0: " ",
}


class Paragraph(NamedTuple):
    text: str
    style: int = 0
    properties: Properties = {}  # noqa: RUF012
    ends_cell: bool = False


class Word6Text:
    def __init__(self, file: WordFile) -> None:
        self._file = file
        self._styles = dict(_styles(file))
        self._default = _default_encoding(file, self._style_setting(0, _LANGUAGE))

    def paragraphs(self, shown: Iterable[Run | str]) -> Iterator[Paragraph]:
        parts: list[Run | str] = []
        for part in shown:
            mark = b"" if isinstance(part, str) else self._file.content(part.piece).rstrip(b"\0")
            if isinstance(part, Run) and mark in (b"\r", b"\7"):
                style, properties = self._file.paragraph(part.piece)
                yield Paragraph(self._text(parts, style), style, properties, mark == b"\7")
                parts = []
            else:
                parts.append(part)
        yield Paragraph(self._text(parts, 0))

    def _text(self, parts: list[Run | str], style: int) -> str:
        texts = (part if isinstance(part, str) else self._decoded(part, style) for part in parts)
        return "".join(texts).translate(_CONTROLS).strip()

    def _decoded(self, run: Run, style: int) -> str:
        content, fonts = self._file.content(run.piece), self._file.fonts
        number = self._style_setting(style, _FONT) if run.font is None else run.font
        name, charset = fonts[number] if number < len(fonts) else ("", 0)
        encoding = (
            _BY_CHARSET.get(charset) or _BY_FONT_NAME.get(name.lower().rpartition(" ")[2]) or self._default
        )
        if run.piece.width == 1:
            return content.decode(encoding, "replace")
        # Far Eastern versions give each character two bytes, with its last byte first. A Western character has no lead byte.
        return "".join(
            bytes([lead, last]).decode(encoding, "replace")
            if lead > 0x80
            else bytes([last]).decode("cp932" if encoding == "cp932" and not lead else "cp1252", "replace")
            for last, lead in struct.iter_unpack("BB", content)
        )

    def _style_setting(self, style: int, number: int) -> int:
        for _ in range(12):  # A style is based on at most nine others, unless the file is damaged.
            style, properties = self._styles.get(style, (-1, {}))
            if number in properties:
                return int.from_bytes(properties[number], "little")
        return 0


def text_of(paragraphs: Iterable[Paragraph]) -> str:
    texts: list[str] = []
    table = _Table()
    for paragraph in paragraphs:
        if paragraph.ends_cell or paragraph.properties.get(_IN_TABLE) == b"\1":
            table.add(paragraph)
            continue
        level = paragraph.style if paragraph.style in _HEADING_STYLES and paragraph.text else 0
        texts += [table.take(), f"{'#' * level} {paragraph.text}".lstrip()]
    return blocks.joined([*texts, table.take()])


class _Table:
    def __init__(self) -> None:
        self._boxes: list[tuple[tuple[int, int, int, int], str]] = []
        self._row: list[str] = []
        self._cell: list[str] = []
        self._rows = self._header_rows = 0

    def add(self, paragraph: Paragraph) -> None:
        if paragraph.properties.get(_ENDS_ROW) == b"\1":
            self._end_row(paragraph.properties)
            return
        self._cell.append(paragraph.text)
        if paragraph.ends_cell:
            self._row.append(blocks.joined(self._cell))
            self._cell = []

    def take(self) -> str:
        """Returns the table's text, and empties the table."""
        self._row += filter(None, self._cell)
        if not self._boxes and not self._row:
            return ""
        self._end_row({})
        text = grids.text_of(grids.of_boxes(self._boxes), self._header_rows or None)
        self._boxes, self._cell, self._rows, self._header_rows = [], [], 0, 0
        return text

    def _end_row(self, properties: Properties) -> None:
        packed, count = properties.get(OLD_CELL_EDGES, b""), len(self._row)
        has_edges = len(packed) >= 3 + 2 * count and packed[0] >= count
        edges = struct.unpack_from(f"<{count + 1}h", packed, 1) if has_edges else range(count + 1)
        # Rows that are indented differently still begin in the same column.
        lefts = [-(1 << 15), *edges[1:]]
        self._boxes += [
            ((lefts[n], self._rows, edges[n + 1], self._rows + 1), self._row[n]) for n in range(count)
        ]
        self._header_rows += self._header_rows == self._rows and properties.get(_IS_HEADER_ROW) == b"\1"
        self._row, self._rows = [], self._rows + 1


def _default_encoding(file: WordFile, language: int) -> str:
    """Returns the code page for fonts that declare none: that of the file's properties, or else that of its language."""
    if file.is_from_mac:
        return "mac_roman"
    with packages.optional():
        if (encoding := code_page(file.ole)) in _BY_CHARSET.values():
            return encoding
    chinese = {0x404: "cp950", 0x804: "cp936"}
    found = (chinese.get(each) or _BY_LANGUAGE.get(each & 0x3FF) for each in (language, file.language))
    return next(filter(None, found), "cp1252")


def _styles(file: WordFile) -> Iterator[tuple[int, tuple[int, Properties]]]:
    """Yields each paragraph style's number, with the style that it is based on and its characters' properties."""
    table = file.table(STYLES)
    with suppress(struct.error, IndexError):
        header_bytes, count, fixed_bytes = struct.unpack_from("<3H", table)
        at = 2 + header_bytes
        for number in range(count):
            style = table[at + 2 : (at := at + 2 + struct.unpack_from("<H", table, at)[0])]
            if style and style[2] & 15 == 1:
                # The name comes first, and then the paragraph's properties. Each begins at an even offset.
                start = fixed_bytes + style[fixed_bytes] + 3 & ~1
                start += struct.unpack_from("<H", style, start)[0] + 3 & ~1
                packed = style[start + 2 :][: struct.unpack_from("<H", style, start)[0]]
                yield number, (struct.unpack_from("<H", style, 2)[0] >> 4, file.properties(packed))
