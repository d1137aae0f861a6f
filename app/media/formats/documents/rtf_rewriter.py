"""Rewrites RTF to what a reader sees, in the terms that anydoc knows."""

import re
import struct
from dataclasses import dataclass, field, replace
from functools import cache, partial

from app.media.formats.documents import blocks, symbols

_MARGINS = tuple(kind + pages for kind in (b"header", b"footer") for pages in (b"", b"l", b"r", b"f"))
_BOXES = (b"shptxt", b"dptxbxtext")
_COPIES = (b"nonshppict", b"shprslt")  # A picture or a shape once more, for older programs.
_LEFT_OUT = (b"pict", b"objdata", b"sp", *_COPIES)
_VERBATIM = (b"fonttbl", b"stylesheet", b"listtable", b"listtext", b"pntext")
_GROUPS = (
    *_MARGINS,
    *_BOXES,
    *_LEFT_OUT,
    *_VERBATIM,
    b"annotation",
    b"field",
    b"fldinst",
    b"fldrslt",
    b"upr",
    b"ud",
)
# Only these tokens are looked at. Most of a file is formatting, which passes through in the text between them.
_TOKEN = re.compile(
    rb"\\[\\{}*]|\}|\{[\r\n]*(?:\\\*[\r\n ]*)?(?:\\(?P<group>%s)(?![a-z]) ?)?" % b"|".join(_GROUPS)
    + rb"|\\(?P<word>f|v|deleted|plain|bin|uc|zwn?j)(?![a-zA-Z])(?P<number>-?\d{1,10})? ?"
)
_STRUCTURE = re.compile(rb"(?s)(\\(?!e[mn]dash|[lr](?:dbl)?quote|bullet|u-?\d)[a-zA-Z]+(?:-?\d+)?)|\\.")
_FORMATTING = re.compile(rb"(\\[\\{}]|\\u-?\d+ ?)|\\[a-zA-Z]+-?\d* ?|\\\*|[{}\r\n]")
_FONT = re.compile(rb"\\f(\d{1,10})(?>(?:\\[a-z]+-?\d* ?|\{[^{}]*\}|\s)*)([^;\\{}]*)")
_WORD_ART = re.compile(rb"\s*\{\\sn gtextUNICODE\}\s*\{\\sv ([^{}]*)")
_OLD_CHARSET = re.compile(rb"\\(mac|pca?)(?![a-z])")
_OLD_CHARSETS = {b"mac": "mac_roman", b"pc": "cp437", b"pca": "cp850"}
_LONGEST_FIELD = 1 << 14  # No more of a field is looked at, as fields may be nested to any depth.
_LONGEST_EMPTY_RESULT = 2048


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
    has_no_pictures: bool = False  # A picture in it is a copy or a bullet.
    is_instruction: bool = False
    fallback_length: int = 1  # How many characters follow each Unicode character, for older programs.
    # The enclosing field's instruction, until that field turns out to have a result.
    instruction: list[bytes] = field(default_factory=list)


class Rewriter:
    """Moves text boxes, comments, headers and footers to the end, and writes out symbols and forms.

    Hidden and deleted text is dropped. Pictures and objects are taken out, and listed by their places in `content`.
    """

    def __init__(self, content: bytes) -> None:
        self.content = content = content[content.index(b"{\\rtf") :]
        self.pictures: list[slice] = []
        self.objects: list[slice] = []
        self._body: list[bytes] = []
        self._boxes: list[bytes] = []
        self._comments: list[bytes] = []
        self._margins: list[bytes] = []
        self._symbol_fonts: dict[int, str] = {}
        self._groups = [_Group(self._body)]
        old = _OLD_CHARSET.search(content, 0, 40) if b"\\ansicpg" not in content[:400] else None
        self._charset = _OLD_CHARSETS[old[1]] if old else None
        self._scan()

    def rewritten(self) -> bytes:
        separator = b"\\pard\\plain %s\\par " % _escaped(blocks.SEPARATOR)
        return b"".join(
            [*self._body, b"\\par ", *self._boxes, separator, *self._comments, *self._margins, b"}"]
        )

    def _scan(self) -> None:
        content, position = self.content, 0
        while token := _TOKEN.search(content, position):
            if token.start() > position:
                self._write(content[position : token.start()])
            position, first = token.end(), token[0][:1]
            if first == b"{":
                self._open(token)
            elif first == b"}" and len(self._groups) > 2:
                self._close(token.start())
            elif first == b"}":
                # Some programs close the document's group too early, and others leave debris after it.
                if content.find(b"\\par", position, position + 4096) < 0:
                    return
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
        if name in _MARGINS or name in _BOXES or name == b"annotation":
            group.output = self._output_for(name, outer)
            group.is_hidden = group.is_hidden and name != b"annotation"  # Word hides a comment's mark.
            # anydoc reads a group with this name even inside a group that it skips, such as a header's shape.
            opening = b"{\\shptxt\\par\\pard\\uc%d\\f%d " % (group.fallback_length, group.font or 0)
        elif name in _LEFT_OUT or name in _VERBATIM:
            group.output, group.is_verbatim = [] if name in _LEFT_OUT else group.output, True
            group.has_no_pictures |= name != b"sp"
        elif name == b"field":
            group.instruction = []
        elif name == b"fldinst":
            group.is_instruction = True
        elif name == b"upr":  # The text in the old code page comes first, and then the same in Unicode.
            group.output = []
        elif name == b"ud" and outer.name == b"upr":
            group.output, opening = self._groups[-3].output, b"{"
        group.output.append(opening)

    def _output_for(self, name: bytes, outer: _Group) -> list[bytes]:
        if outer.is_verbatim:
            return []
        if name in _BOXES:
            return self._boxes if outer.output is self._body else outer.output
        return self._comments if name == b"annotation" else self._margins

    def _close(self, position: int) -> None:
        group, outer = self._groups.pop(), self._groups[-1]
        name, where = group.name, slice(group.start, position)
        if name in _MARGINS or name in _BOXES or name == b"annotation":
            group.output.append(b"\\par\\pard\\par ")
        elif name == b"pict" and not group.is_deleted and not outer.has_no_pictures:
            self.pictures.append(where)
        elif name == b"objdata" and not outer.is_verbatim:
            self.objects.append(where)
        elif name == b"fonttbl" and not outer.is_verbatim:
            fonts = (
                (int(n), font.decode("latin-1").strip()) for n, font in _FONT.findall(self.content[where])
            )
            self._symbol_fonts = {number: font for number, font in fonts if symbols.is_symbolic(font)}
        elif name == b"sp" and (art := _WORD_ART.match(self.content, group.start)):
            self._output_for(_BOXES[0], outer).append(
                b"{\\shptxt\\pard %s\\par}" % art[1].replace(b"\\'0a", b"\\line ")
            )
        elif name in (b"field", b"fldinst", b"fldrslt") and not outer.is_instruction:
            _close_field_part(group, self.content[group.start : min(position, group.start + _LONGEST_FIELD)])
        group.output.append(b"}")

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
        if group.is_verbatim or group.is_instruction:
            pass
        elif group.is_hidden or group.is_deleted:
            run = b"".join(word + b" " for word in _STRUCTURE.findall(run) if word)
        elif group.font in self._symbol_fonts:
            run = _characters(group.fallback_length).sub(
                partial(_symbol, self._symbol_fonts[group.font]), run
            )
        elif self._charset:
            run = _characters(group.fallback_length).sub(partial(_in_charset, self._charset), run)
        group.output.append(run)


def _close_field_part(group: _Group, source: bytes) -> None:
    if group.name == b"fldinst":
        group.instruction.append(_FORMATTING.sub(rb"\1", source))
    elif group.name == b"fldrslt" and (
        len(source) > _LONGEST_EMPTY_RESULT or _FORMATTING.sub(rb"\1", source).strip()
    ):
        group.instruction.clear()
    elif group.name == b"field" and group.instruction and not group.is_hidden and not group.is_deleted:
        group.output.append(_field_text(group.instruction[0], source))


def _field_text(instruction: bytes, source: bytes) -> bytes:
    """Returns, as RTF, what a field with no result shows."""
    settings = dict(re.findall(rb"\\ff(res|defres)(\d{1,5})", source))
    result = int(settings.get(b"res", symbols.UNSET))
    result = int(settings.get(b"defres", 0)) if result == symbols.UNSET else result
    if b"FORMCHECKBOX" in instruction:
        return _escaped(symbols.box(result == 1))
    if b"FORMDROPDOWN" in instruction:
        return b"{%s\n}" % b"".join(re.findall(rb"\\ffl(?![a-z]) ?([^{}]*)", source)[result : result + 1])
    words = instruction.replace(b"\\\\", b"\\").decode("latin-1")
    shown = symbols.of_field(words)
    # The words of a button are a piece of the instruction, so they are RTF already.
    return (
        b"{%s\n}" % shown.encode("latin-1").rstrip(b"\\")
        if "\\" in shown and shown in words
        else _escaped(shown)
    )


@cache
def _characters(fallback_length: int) -> re.Pattern[bytes]:
    """A pattern that matches one character, in any of its three forms, or else one control word."""
    return re.compile(
        rb"(?s)\\u(?P<code>-?\d{1,5}) ?(?:\\'..|[^\\]){0,%d}|\\'(?P<hex>[0-9a-fA-F]{2})"
        % min(max(fallback_length, 0), 4)
        + rb"|\\?(?P<byte>(?<=\\)[\\{}]|(?<!\\)[^\\\r\n])|\\[a-zA-Z]+(?:-?\d+)? ?|\\."
    )


def _code(found: re.Match[bytes]) -> int | None:
    if found["code"]:
        return int(found["code"]) & 0xFFFF
    return int(found["hex"], 16) if found["hex"] else found["byte"][0] if found["byte"] else None


def _symbol(font: str, found: re.Match[bytes]) -> bytes:
    code = _code(found)
    return found[0] if code is None or code >> 8 not in (0, 0xF0) else _escaped(symbols.of_code(code, font))


def _in_charset(charset: str, found: re.Match[bytes]) -> bytes:
    code = None if found["code"] else _code(found)
    return found[0] if code is None or code < 0x80 else _escaped(bytes([code]).decode(charset))


def _escaped(text: str) -> bytes:
    units = struct.iter_unpack("<h", text.encode("utf-16-le"))
    return b"{\\uc0%s}" % b"".join(b"\\u%d " % unit for (unit,) in units)
