"""Rich Text Format. What anydoc would leave out or misread is first rewritten as ordinary text."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from app.media.formats import blocks, embedded, office, symbols

# Only these tokens are looked at. Most of a file is formatting, which passes through in the text between them.
_TOKEN = re.compile(
    rb"\\[\\{}]|\{[\r\n]*(?:\\\*[\r\n ]*)?(?:\\(?P<group>header[lrf]?|footer[lrf]?|annotation|pict|objdata"
    rb"|fonttbl|stylesheet|listtable|listtext|pntext|field|fldinst|fldrslt|nonshppict|shptxt|shprslt|dptxbxtext|upr|ud|sp)(?![a-z]) ?)?"
    rb"|\}|\\\*|\\(?P<word>f|v|deleted|plain|bin|uc|zwn?j)(?![a-zA-Z])(?P<number>-?\d{1,10})? ?"
)
_WORD_OR_CHARACTER = re.compile(
    rb"(?s)\\u(?P<code>-?\d{1,5}) ?(?:\\'..|[^\\])?|(?P<word>\\[a-zA-Z]+(?:-?\d+)? ?|[\r\n])|\\'(?P<hex>[0-9a-fA-F]{2})|\\.|."
)
_TYPOGRAPHY = re.compile(rb"\\(?:e[mn]dash|[lr](?:dbl)?quote|bullet)\b")
_FONT = re.compile(rb"\\f(\d+)(?:\\[a-z]+-?\d* ?|\{[^{}]*\}|\s)*+([^;\\{}]*)")
_OLD_CHARSET = re.compile(rb"\\(mac|pca?)(?![a-z])")
_OLD_CHARSETS = {b"mac": "mac_roman", b"pc": "cp437", b"pca": "cp850"}
_COPIES = (b"nonshppict", b"shprslt")  # A picture or a shape once more, for older programs.
_TWIPS_A_POINT = 20
_UNSET = 25  # A form field's result, if the field still has its default.


@dataclass
class _Group:
    """The state inside a pair of braces."""

    output: list[bytes]
    name: bytes | None = None
    start: int = 0
    font: int | None = None
    is_hidden: bool = False
    is_deleted: bool = False
    is_verbatim: bool = False  # Its content is not the document's text.
    fallback_length: int = 1  # How many characters follow each Unicode character, for older programs.
    # The enclosing field's instruction, until that field turns out to have a result.
    instruction: list[bytes] = field(default_factory=list)


class _Rewriter:
    """Moves comments, headers and footers to the end, takes pictures and objects out, and writes out symbols and forms."""

    def __init__(self, content: bytes) -> None:
        self._content = content = content[content.index(b"{\\rtf") :]
        self.pictures: list[slice] = []
        self.objects: list[slice] = []
        self._body: list[bytes] = []
        self._comments: list[bytes] = []
        self._margins: list[bytes] = []
        self._fonts: dict[int, str] = {}  # The symbol fonts.
        self._groups = [_Group(self._body)]
        old = _OLD_CHARSET.search(content, 0, 40) if b"\\ansicpg" not in content[:400] else None
        self._charset = _OLD_CHARSETS[old[1]] if old else None
        self._scan()

    def content(self, where: slice) -> bytes:
        return self._content[where]

    def rewritten(self) -> bytes:
        separator = b"\\par\\pard\\plain %s\\par " % _escaped(blocks.SEPARATOR)
        return b"".join([*self._body, separator, *self._comments, *self._margins, b"}"])

    def _scan(self) -> None:
        content, position = self._content, 0
        while token := _TOKEN.search(content, position):
            if token.start() > position:
                self._write(content[position : token.start()])
            position, first = token.end(), token[0][:1]
            if first == b"{":
                self._open(token)
            elif first == b"}":
                if len(self._groups) == 2 and b"\\par" not in content[position : position + 4096]:
                    return
                self._close(token.start())
            elif token["word"] == b"bin":
                position += max(0, int(token["number"] or 0))
            elif token["word"]:
                self._set(token)
            elif (
                token[0] != b"\\*"
            ):  # This mark means nothing unless it begins a group, but anydoc would obey it.
                self._write(token[0])
        self._write(content[position:])
        while len(self._groups) > 2:
            self._close(len(content))

    def _open(self, token: re.Match[bytes]) -> None:
        outer, name, opening = self._groups[-1], token["group"], token[0]
        self._groups.append(group := replace(outer, name=name, start=token.end()))
        if name is None:
            pass
        elif name.startswith((b"header", b"footer", b"annotation")):
            group.output = self._comments if name == b"annotation" else self._margins
            opening = b"{\\pard\\uc%d\\f%d " % (group.fallback_length, group.font or 0)
        elif name in (b"pict", b"objdata", b"sp", *_COPIES):
            group.output, group.is_verbatim = [], True
        elif name in (b"fonttbl", b"stylesheet", b"listtable", b"listtext", b"pntext"):
            group.is_verbatim = True
        elif name == b"field":
            group.instruction = []
        elif name in (b"shptxt", b"dptxbxtext"):
            opening = b"{\\shptxt\\par "
        elif name == b"upr":  # The text in the old code page comes first, and then the same in Unicode.
            group.output = []
        elif name == b"ud" and outer.name == b"upr":
            group.output, opening = self._groups[-3].output, b"{"
        group.output.append(opening)

    def _close(self, position: int) -> None:
        if len(self._groups) == 2:  # Some programs close the document's group too early.
            return
        group = self._groups.pop()
        name, where = group.name, slice(group.start, position)
        if name is None:
            pass
        elif name.startswith((b"header", b"footer", b"annotation")):
            group.output.append(b"\\par\\pard\\par ")
        elif name == b"pict" and not group.is_deleted and not self._is_inside(*_COPIES, b"listtable"):
            self.pictures.append(where)
        elif name == b"objdata":
            self.objects.append(where)
        elif name == b"fonttbl":
            fonts = (
                (int(number), name.decode("latin-1").strip())
                for number, name in _FONT.findall(self._content[where])
            )
            self._fonts = {number: name for number, name in fonts if symbols.is_symbolic(name)}
        elif name == b"sp" and (
            art := re.match(
                rb"\s*\{\\sn gtextUNICODE\}\s*\{\\sv ([^{}]*)",
                self._content[group.start : group.start + 4096],
            )
        ):
            self._groups[-1].output.append(b"{\\shptxt\\par %s\\par}" % art[1].replace(b"\\'0a", b"\\line "))
        elif name == b"fldinst" and not self._is_inside(b"fldinst"):
            group.instruction.append(self._content[where])
        elif (
            name == b"fldrslt"
            and _plain(self._content[group.start : min(position, group.start + 4096)]).strip()
        ):
            group.instruction.clear()
        elif name == b"field" and group.instruction and not group.is_hidden and not group.is_deleted:
            group.output.append(_field_text(group.instruction[0]))
        group.output.append(b"}")

    def _is_inside(self, *names: bytes) -> bool:
        return any(group.name in names for group in self._groups[-12:])

    def _set(self, token: re.Match[bytes]) -> None:
        group, word, number = self._groups[-1], token["word"], int(token["number"] or 1)
        if word == b"f":
            group.font = number
        elif word == b"plain":
            group.font, group.is_hidden, group.is_deleted = None, False, False
        elif word == b"v":
            group.is_hidden = number != 0
        elif word == b"deleted":
            group.is_deleted = number != 0
        elif word == b"uc":
            group.fallback_length = number
        else:
            group.output.append(_escaped("\u200c" if word == b"zwnj" else "\u200d"))
        # The space ends the word, as what followed it may be left out.
        group.output.append(token[0].rstrip() + b" ")

    def _write(self, run: bytes) -> None:
        group = self._groups[-1]
        if not group.is_verbatim:
            if group.is_hidden or group.is_deleted:
                words = (each["word"] for each in _WORD_OR_CHARACTER.finditer(run))
                run = b"".join(
                    word.rstrip() + b" "
                    for word in words
                    if word and word[:1] == b"\\" and not _TYPOGRAPHY.match(word)
                )
            elif group.font in self._fonts:
                run = _WORD_OR_CHARACTER.sub(
                    partial(_symbol, self._fonts[group.font], group.fallback_length), run
                )
            elif self._charset:
                run = _WORD_OR_CHARACTER.sub(partial(_in_charset, self._charset), run)
        group.output.append(run)


class RtfDocument(office.Document):
    @cached_property
    def _content(self) -> bytes:
        return self.file.read()

    @cached_property
    def _rewriter(self) -> _Rewriter:
        return _Rewriter(self._content)

    def texts(self) -> list[str]:
        return [_text_of(self._rewriter)]

    def pictures(self) -> Iterator[office.Picture]:
        for where in self._rewriter.pictures:
            size = _shown_size(
                self._rewriter.content(slice(where.start, min(where.stop, where.start + 8192)))
            )
            yield office.Picture(where.start, partial(self._data, where), size)

    def objects(self) -> Iterator[embedded.Object]:
        for where in self._rewriter.objects if b"\\objdata" in self._content else ():
            yield embedded.of_bytes("object", partial(self._object, where))

    def _data(self, where: slice) -> bytes:
        """Returns the bytes in a picture's or an object's group, which follow its properties in hexadecimal or as they are."""
        group = self._rewriter.content(where)
        if binary := re.search(rb"\\bin(\d+) ?", group):
            return group[binary.end() : binary.end() + int(binary[1])]
        digits = re.sub(rb"\\[a-z]+-?\d* ?", b"", group[group.rfind(b"}") + 1 :]).translate(None, b" \t\r\n")
        return bytes.fromhex(digits[: len(digits) & ~1].decode())

    def _object(self, where: slice) -> bytes:
        """An embedded object has the format 2, three strings, and then its data. See [MS-OLEDS], section 2.2."""
        data, offset = self._data(where), 8
        if data[4:8] != b"\2\0\0\0":
            return b""
        for _ in range(3):
            offset += 4 + struct.unpack_from("<I", data, offset)[0]
        return data[offset + 4 : offset + 4 + struct.unpack_from("<I", data, offset)[0]]


def text_of(content: bytes) -> str:
    return _text_of(_Rewriter(content))


def _text_of(rewriter: _Rewriter) -> str:
    return blocks.with_asides(blocks.converted(rewriter.rewritten(), "rtf"))


def _escaped(text: str) -> bytes:
    units = struct.iter_unpack("<h", text.encode("utf-16-le"))
    return b"{\\uc0%s}" % b"".join(b"\\u%d " % unit for (unit,) in units)


def _code(found: re.Match[bytes]) -> int:
    return (
        int(found["code"]) & 0xFFFF
        if found["code"]
        else int(found["hex"], 16)
        if found["hex"]
        else found[0][-1]
    )


def _symbol(font: str, fallback_length: int, found: re.Match[bytes]) -> bytes:
    code = _code(found)
    if found["word"] or (code > 0xFF and code >> 8 != 0xF0) or (found[0][:1] == b"\\" and len(found[0]) == 2):
        return found[0]
    return _escaped(symbols.of_code(code, font))


def _in_charset(charset: str, found: re.Match[bytes]) -> bytes:
    if found["word"] or found["code"] or _code(found) < 0x80:
        return found[0]
    return _escaped(bytes([_code(found)]).decode(charset))


def _plain(source: bytes) -> bytes:
    """Removes the formatting from a piece of RTF. Its characters stay escaped."""
    return re.sub(rb"(\\[\\{}]|\\u-?\d+ ?)|\\[a-zA-Z]+-?\d* ?|\\\*|[{}\r\n]", rb"\1", source)


def _field_text(instruction: bytes) -> bytes:
    """Returns, as RTF, what a field with no result shows."""

    def number(word: bytes, default: int) -> int:
        found = re.search(rb"\\%s(\d{1,5})" % word, instruction)
        return int(found[1]) if found else default

    result = number(b"ffdefres", 0) if number(b"ffres", _UNSET) == _UNSET else number(b"ffres", 0)
    if b"FORMCHECKBOX" in instruction:
        return _escaped(symbols.box(result == 1))
    if b"FORMDROPDOWN" in instruction:
        choices = re.findall(rb"\\ffl(?![a-z]) ?([^{}]*)", instruction)
        return b"{%s}" % choices[result] if result < len(choices) else b""
    words = _plain(instruction).replace(b"\\\\", b"\\").decode("latin-1")
    shown = symbols.of_field(words)
    # The words of a button are a piece of the instruction, so they are RTF already.
    return (
        b"{%s\n}" % shown.encode("latin-1").rstrip(b"\\")
        if shown in words and "\\" in shown
        else _escaped(shown)
    )


def _shown_size(start: bytes) -> office.Size | None:
    settings = {
        name: int(value) for name, value in re.findall(rb"\\pic(wgoal|hgoal|scalex|scaley)(\d{1,9})", start)
    }
    if not settings.get(b"wgoal") or not settings.get(b"hgoal"):
        return None
    width, height = (
        settings[goal] * settings.get(scale, 100) / 100 / _TWIPS_A_POINT
        for goal, scale in ((b"wgoal", b"scalex"), (b"hgoal", b"scaley"))
    )
    return width, height


READER = office.OfficeReader(RtfDocument)
