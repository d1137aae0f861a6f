"""Rich Text Format."""

import re
import struct
from collections.abc import Iterator
from functools import cached_property, partial

from app.media.formats.documents import blocks, embedded, office
from app.media.formats.documents.rtf_rewriter import Rewriter


class RtfDocument(office.Document):
    @cached_property
    def _content(self) -> bytes:
        return self.file.read()

    @cached_property
    def _rewriter(self) -> Rewriter:
        return Rewriter(self._content)

    def texts(self) -> list[str]:
        return [_text_of(self._rewriter)]

    def pictures(self) -> Iterator[office.Picture]:
        for where in self._rewriter.pictures:
            size = _shown_size(self._rewriter.content[where.start : min(where.stop, where.start + 8192)])
            yield office.Picture(where.start, partial(self._data, where), size)

    def objects(self) -> Iterator[embedded.Object]:
        for where in self._rewriter.objects if b"\\objdata" in self._content else ():
            yield embedded.of_bytes("object", partial(self._object, where))

    def _data(self, where: slice) -> bytes:
        """Returns the bytes in a picture's or an object's group, which follow its properties in hexadecimal or as they are."""
        group = self._rewriter.content[where]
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
    return _text_of(Rewriter(content))


def _text_of(rewriter: Rewriter) -> str:
    return blocks.with_asides(blocks.converted(rewriter.rewritten(), "rtf"))


def _shown_size(start: bytes) -> office.Size | None:
    settings = {
        name: int(value) for name, value in re.findall(rb"\\pic(wgoal|hgoal|scalex|scaley)(\d{1,9})", start)
    }
    if not settings.get(b"wgoal") or not settings.get(b"hgoal"):
        return None
    width, height = (
        settings[goal] * settings.get(scale, 100) / 100 / office.TWIPS_A_POINT
        for goal, scale in ((b"wgoal", b"scalex"), (b"hgoal", b"scaley"))
    )
    return width, height


READER = office.OfficeReader(RtfDocument)
