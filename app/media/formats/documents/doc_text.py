"""What a reader sees of a DOC file's text: no hidden or deleted text, no fields' instructions, and forms and symbols written out."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from app.media.formats.documents import symbols
from app.media.formats.documents.doc_file import Piece, Properties, WordFile

_BEGIN, _SEPARATE, _END, _ANCHOR, _CELL_END, _PARAGRAPH_END = 0x13, 0x14, 0x15, 0x01, 0x07, 0x0D
# The characters that mark a field, a picture, or the end of a paragraph or a cell. Two-byte text is searched at even offsets only.
_NEXT_MARK = {
    1: re.compile(rb"[^\x01\x07\r\x13-\x15]*+(.)", re.S),
    2: re.compile(rb"(?>(?:[^\x01\x07\r\x13-\x15].|.[^\0])*)(.)\0", re.S),
}


class Numbers(NamedTuple):
    """The numbers of the properties of characters."""

    deleted: int
    hidden: int
    font: int
    symbol: int
    location: int  # Of a picture or a form field, in the data stream.
    is_form: int


_OLD, _NEW = Numbers(65, 92, 93, 74, 68, 71), Numbers(0x0800, 0x083C, 0x4A4F, 0x6A09, 0x6A03, 0x0806)


class Run(NamedTuple):
    piece: Piece
    font: int | None


@dataclass
class _Field:
    instruction: list[str] = field(default_factory=list)
    has_result: bool = False
    form: int | None = None  # The location of a form field's settings.


class Story:
    """`shown` is the story in order: stretches of the file's text, and strings that take the place of others."""

    def __init__(self, file: WordFile, name: str) -> None:
        self._file, self._numbers = file, _OLD if file.is_old else _NEW
        self.shown: list[Run | str] = []
        self.pictures: list[int] = []  # Their locations.
        self._fields: list[_Field] = []
        self._in_instructions = 0  # How many of the open fields have not reached their result.
        for piece, properties in file.runs(name):
            for part, mark in self._split(piece):
                self._add(part, mark, properties)
        # The text after a field that never ends is not an instruction.
        self.shown += [text for each in self._fields if not each.has_result for text in each.instruction]

    def _split(self, piece: Piece) -> Iterator[tuple[Piece, int | None]]:
        content, at, width = self._file.content(piece), 0, piece.width
        while found := _NEXT_MARK[width].match(content, at):
            position = piece.start + found.start(1) // width
            if found.start(1) > at:
                yield piece.cut(piece.start + at // width, position), None
            yield piece.cut(position, position + 1), found[1][0]
            at = found.end()
        if at < len(content):
            yield piece.cut(piece.start + at // width, piece.end), None

    def _add(self, piece: Piece, mark: int | None, properties: Properties) -> None:
        numbers = self._numbers
        is_seen = not (_is_on(properties, numbers.deleted) or _is_on(properties, numbers.hidden))
        if mark in (_BEGIN, _SEPARATE, _END):
            self._mark_field(mark, is_seen)
        elif mark == _CELL_END or (mark == _PARAGRAPH_END and not self._in_instructions):
            self.shown.append(Run(piece, None))
        elif mark == _ANCHOR:
            location = _number(properties, numbers.location)
            if _is_on(properties, numbers.is_form) and self._fields:
                self._fields[-1].form = location
            elif is_seen and location is not None:
                self.pictures.append(location)
        elif self._in_instructions:
            self._fields[-1].instruction.append(self._text(piece))
        elif is_seen:
            self.shown.append(self._characters(piece, properties))

    def _mark_field(self, mark: int, is_seen: bool) -> None:
        if mark == _BEGIN:
            self._fields.append(_Field())
            self._in_instructions += 1
        elif self._fields:
            last = self._fields[-1]
            self._in_instructions -= not last.has_result
            if not last.has_result and is_seen and not self._in_instructions:
                instruction = "".join(last.instruction)
                self.shown.append(
                    self._form_value(last, instruction) or symbols.of_field(instruction) * (mark == _END)
                )
            last.has_result = True
            if mark == _END:
                self._fields.pop()

    def _text(self, piece: Piece) -> str:
        return self._file.content(piece).decode("cp1252" if piece.width == 1 else "utf-16-le", "replace")

    def _font_name(self, number: int | None) -> str | None:
        return self._file.fonts[number][0] if number is not None and number < len(self._file.fonts) else None

    def _characters(self, piece: Piece, properties: Properties) -> Run | str:
        font = _number(properties, self._numbers.font)
        if len(symbol := properties.get(self._numbers.symbol, b"")) >= 3 and set(self._text(piece)) == {"("}:
            font, code = int.from_bytes(symbol[:2], "little"), int.from_bytes(symbol[2:4], "little")
            return symbols.of_code(code, self._font_name(font)) * (piece.end - piece.start)
        if symbols.is_symbolic(name := self._font_name(font)):
            text = self._file.content(piece).decode("latin-1" if piece.width == 1 else "utf-16-le", "replace")
            return symbols.shown(text, name)
        return Run(piece, font)

    def _form_value(self, form: _Field, instruction: str) -> str:
        """Returns a box, or the chosen entry of a list. See FFData in [MS-DOC]."""
        kind = instruction.strip().upper()
        if form.form is None or kind not in ("FORMCHECKBOX", "FORMDROPDOWN"):
            return ""
        data, is_old = self._file.data, self._file.is_old
        with suppress(struct.error, IndexError):
            at = form.form + struct.unpack_from("<H", data, form.form + 4)[0] + (0 if is_old else 4)
            result = struct.unpack_from("<H", data, at)[0] >> 2 & 31
            at = self._string(at + 6)[1]  # The field's name.
            result = struct.unpack_from("<H", data, at)[0] if result == symbols.UNSET else result
            if kind == "FORMCHECKBOX":
                return symbols.box(result == 1)
            at += 2
            for _ in range(5):  # A format, two help texts and two macros.
                at = self._string(at)[1]
            marker, count = struct.unpack_from("<HH", data, at)
            at += 6
            for number in range(count if marker == 0xFFFF else 0):
                entry, end = self._string(at)
                if number == result:
                    return entry
                at = end - 2  # An entry has no closing zero.
        return ""

    def _string(self, at: int) -> tuple[str, int]:
        """Returns a string that has its length before it and a zero after it, and the offset that follows."""
        data = self._file.data
        if self._file.is_old:
            return "", at + data[at] + 2
        end = at + 2 + 2 * struct.unpack_from("<H", data, at)[0]
        return data[at + 2 : end].decode("utf-16-le", "replace"), end + 2


def _is_on(properties: Properties, number: int) -> bool:
    """0x81 means the opposite of the style's value, which is taken to be off."""
    return properties.get(number) in (b"\1", b"\x81")


def _number(properties: Properties, number: int) -> int | None:
    return int.from_bytes(properties[number], "little") if number in properties else None
