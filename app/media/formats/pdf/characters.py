"""A page's characters as PDFium gives them, with their faults corrected."""

import ctypes
import math
import re
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

from pypdfium2 import raw

from app.media.formats.pdf import quick_calls
from app.media.formats.pdf.geometry import Box

SLANTED = 4  # In place of a number of quarter turns, for text such as a watermark.

# TeX draws accents as separate characters. This maps each to its combining form.
_ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{re.escape(''.join(_ACCENTS))}]")
_ALEF_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")
_HYPHEN = re.compile("[\ufffe\x02]")  # PDFium's marks for a hyphen at a line's end.
# Word draws a form's boxes with these fonts, whose characters have no Unicode meaning.
_BOXES = {
    "wingdings": {"\uf0fe": "☑", "\uf0fd": "☑", "\uf078": "☑", "\uf0a8": "☐", "\uf06f": "☐"},
    "wingdings2": {"\uf052": "☑", "\uf053": "☑", "\uf054": "☑", "\uf0a3": "☐"},
}
_BOX = re.compile(f"[{''.join(code for boxes in _BOXES.values() for code in boxes)}]")
_BOLD = re.compile("bold|black|heavy|demi|medi$|bx", re.IGNORECASE)


class Style(NamedTuple):
    x: float  # The character's origin.
    y: float
    size: float
    font: int
    is_bold: bool
    is_unmapped: bool  # Whether PDFium gave the glyph's number, for want of its character.


class Characters:
    def __init__(self, text_page: Any) -> None:
        self._page = quick_calls.address(text_page.raw)
        self._matrix = raw.FS_MATRIX()
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._is_bold: dict[int, bool] = {}
        count, text = text_page.count_chars(), text_page.get_text_range()
        if len(text) != count:  # PDFium's text leaves out some control characters, which still have an index.
            codes = map(quick_calls.unicode, repeat(self._page), range(count))
            text = "".join([chr(code) if code < 0x110000 else "\0" for code in codes])
        # `indexed` has one character for each of PDFium's indices. `_changes` has what is written in place of some of them.
        self.indexed = _HYPHEN.sub(
            lambda mark: "\ufffe" if raw.FPDFText_IsHyphen(text_page, mark.start()) == 1 else "\0", text
        )
        self._changes: dict[int, str] = {}
        self._correct(text_page)

    @property
    def changed(self) -> bool:
        return bool(self._changes)

    @property
    def text(self) -> str:
        """The text in the order of drawing. A hyphen at a line's end is followed by a line break."""
        return self.written(0, len(self.indexed), "-\n")

    def _correct(self, text_page: Any) -> None:
        for accent in _ACCENT.finditer(self.indexed):
            self._place_accent(text_page, accent.start())
        for pair in _ALEF_LAM.finditer(
            self.indexed
        ):  # The two letters of this ligature come in the wrong order.
            if text_page.get_charbox(at := pair.start()) == text_page.get_charbox(at + 1):
                self._changes |= {at: pair[0][::-1], at + 1: ""}
        for box in _BOX.finditer(self.indexed):
            name = re.sub(r".*\+|regular|[^a-z2]", "", _font_name(self._font(box.start())).lower())
            self._changes[box.start()] = _BOXES.get(name, {}).get(box[0], box[0])
        if self._changes:
            # White space that was removed must no longer end a word.
            characters = list(self.indexed)
            for at in self._changes:
                characters[at] = "\0" if characters[at].isspace() else characters[at]
            self.indexed = "".join(characters)

    def _place_accent(self, text_page: Any, at: int) -> None:
        """Puts an accent on the letter that it is drawn over."""
        text, (left, bottom, right, top) = self.indexed, text_page.get_charbox(at)
        for i in (at + 1, at - 1, at + 2, at - 2, at + 3, at - 3):
            if not 0 <= i < len(text) or not text[i].isalpha() or text[i] in _ACCENTS:
                continue
            box = text_page.get_charbox(i)
            is_near = max(bottom - box[3], box[1] - top) < box[3] - box[1]
            if box[0] <= (left + right) / 2 <= box[2] and is_near:
                self._changes[i] = self._changes.get(i, text[i]).replace("\u0131", "i") + _ACCENTS[text[at]]
                self._changes[at] = ""
                # PDFium takes the step back to the letter for a gap, and generates white space, which is removed here.
                for between in range(min(i, at) + 1, max(i, at)):
                    if self.is_inferred(between):
                        self._changes[between] = ""
                return

    def written(self, start: int, end: int, hyphen: str = "-") -> str:
        text = self.indexed[start:end]
        if self._changes and not self._changes.keys().isdisjoint(range(start, end)):
            text = "".join(map(self._changes.get, range(start, end), text))
        return text.replace("\ufffe", hyphen)

    def boxes(self, indices: Sequence[int]) -> list[Box]:
        """Returns the characters' boxes. Each is as wide as the character's advance, and as high as its font."""
        edges = (ctypes.c_float * (4 * len(indices)))()
        start = ctypes.addressof(edges)
        list(
            map(
                quick_calls.loose_box,
                repeat(self._page),
                indices,
                range(start, start + ctypes.sizeof(edges), 16),
            )
        )
        values: list[Any] = edges[:]
        return list(zip(values[0::4], values[3::4], values[2::4], values[1::4], strict=True))

    def is_inferred(self, index: int) -> bool:
        """Whether a space is PDFium's own, for a gap between two characters."""
        return bool(quick_calls.is_generated(self._page, index) == 1)

    def turns(self, index: int) -> int:
        """Returns the quarter turns by which a character is rotated anticlockwise, or SLANTED."""
        quick_calls.matrix(self._page, index, ctypes.addressof(matrix := self._matrix))
        sign = -1 if quick_calls.font_size(self._page, index) < 0 else 1
        quarters = math.atan2(sign * matrix.b, sign * matrix.a) / (math.pi / 2)
        return round(quarters) % 4 if abs(quarters - round(quarters)) < 0.1 else SLANTED

    def style(self, index: int) -> Style:
        page, matrix, x, y, font = self._page, self._matrix, self._x, self._y, self._font(index)
        if font not in self._is_bold:
            self._is_bold[font] = bool(_BOLD.search(_font_name(font)))
        quick_calls.matrix(page, index, ctypes.addressof(matrix))
        quick_calls.origin(page, index, ctypes.addressof(x), ctypes.addressof(y))
        size = abs(quick_calls.font_size(page, index)) * math.hypot(matrix.c, matrix.d)
        return Style(
            x.value, y.value, size, font, self._is_bold[font], quick_calls.has_map_error(page, index) == 1
        )

    def _font(self, index: int) -> int:
        return quick_calls.object_font(quick_calls.text_object(self._page, index)) or 0


def _font_name(font: int) -> str:
    raw.FPDFFont_GetBaseFontName(
        ctypes.cast(font, raw.FPDF_FONT), name := ctypes.create_string_buffer(256), len(name)
    )
    return name.value.decode("latin-1")
