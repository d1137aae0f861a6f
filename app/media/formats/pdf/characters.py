"""Reads a page's characters from PDFium, and gathers them into runs by their positions."""

import ctypes
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from pypdfium2 import raw

from app.media.formats.pdf.geometry import CJK, RIGHT_TO_LEFT, WIDE_GAP, Box, Frame, Run, Word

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
_WORD = re.compile("([ \t\xa0\r\n]*+)([^ \t\xa0\r\n\ufffe]+\ufffe?|\ufffe)")
_RIGHT_TO_LEFT_LETTERS = re.compile(f"{RIGHT_TO_LEFT.pattern}{{2,}}")
_SHAPED = re.compile("[\u0900-\u109f\u1780-\u17ff]")
_BOLD = re.compile("bold|black|heavy|demi|medi$|bx", re.IGNORECASE)
_FRAMES = [Frame(turns) for turns in (0, 1, 2, 3, 0)]
_STRETCHED_SPACE = 3.5  # The widest space in a justified line, as a multiple of the type size.


class Found(NamedTuple):
    run: Run
    turns: int
    font: int
    is_unmapped: bool  # Whether PDFium gave a glyph's number, for want of its character.


class _Drawn(NamedTuple):
    """A word, as PDFium gives it."""

    box: Box
    text: str
    space: str  # The white space before it.
    start: int
    end: int


@dataclass(slots=True)
class _Chain:
    """Words that were drawn one after another on one line."""

    turns: int
    is_vertical: bool  # Upright characters that are written downwards, as in Japanese books.
    drawn: list[_Drawn]
    boxes: list[Box]


class Characters:
    def __init__(self, text_page: Any) -> None:
        self._page = text_page.raw
        self._rectangle, self._matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._is_bold: dict[int, bool] = {}
        count, text = text_page.count_chars(), text_page.get_text_range()
        if len(text) != count:  # PDFium's text leaves out some control characters, which still have an index.
            codes = (raw.FPDFText_GetUnicode(self._page, i) for i in range(count))
            text = "".join([chr(code) if code < 0x110000 else "\0" for code in codes])
        # `_text` has one character for each of PDFium's indices. `_changes` has what is written in place of some of them.
        self._text = _HYPHEN.sub(
            lambda mark: "\ufffe" if raw.FPDFText_IsHyphen(self._page, mark.start()) == 1 else "\0", text
        )
        self._changes: dict[int, str] = {}
        self._correct(text_page)

    @property
    def text(self) -> str:
        """The text in the order of drawing. A hyphen at a line's end is followed by a line break."""
        return self._written(0, len(self._text)).replace("\ufffe", "-\n")

    def runs(self) -> list[Found]:
        words = list(self._words())
        # Most programs draw their spaces. There, a space that PDFium has had to infer is a jump to another cell.
        spaces = [word.start - 1 for word in words if word.space == " "]
        sample = spaces[:: len(spaces) // 40 + 1]
        draws_spaces = sum(not raw.FPDFText_IsGenerated(self._page, i) for i in sample) > len(sample) / 8
        return [found for chain in self._chains(words) for found in self._runs(chain, draws_spaces)]

    def _correct(self, text_page: Any) -> None:
        for accent in _ACCENT.finditer(self._text):
            self._place_accent(text_page, accent.start())
        for pair in _ALEF_LAM.finditer(self._text):  # The two letters of this ligature come in the wrong order.
            if text_page.get_charbox(at := pair.start()) == text_page.get_charbox(at + 1):
                self._changes |= {at: pair[0][::-1], at + 1: ""}
        for box in _BOX.finditer(self._text):
            name = re.sub(r".*\+|regular|[^a-z2]", "", _font_name(self._font(box.start())).lower())
            self._changes[box.start()] = _BOXES.get(name, {}).get(box[0], box[0])
        if self._changes:
            # White space that was removed must no longer end a word.
            characters = list(self._text)
            for at in self._changes:
                characters[at] = "\0" if characters[at].isspace() else characters[at]
            self._text = "".join(characters)

    def _place_accent(self, text_page: Any, at: int) -> None:
        """Puts an accent on the letter that it is drawn over."""
        text, (left, bottom, right, top) = self._text, text_page.get_charbox(at)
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
                    if raw.FPDFText_IsGenerated(self._page, between):
                        self._changes[between] = ""
                return

    def _written(self, start: int, end: int) -> str:
        text = self._text[start:end]
        if self._changes:
            return "".join(map(self._changes.get, range(start, end), text))
        return text

    def _box(self, index: int) -> Box:
        raw.FPDFText_GetLooseCharBox(self._page, index, box := self._rectangle)
        return box.left, box.bottom, box.right, box.top

    def _font(self, index: int) -> Any:
        return raw.FPDFTextObj_GetFont(raw.FPDFText_GetTextObject(self._page, index))

    def _words(self) -> Iterator[_Drawn]:
        has_right_to_left, was_hyphen = bool(RIGHT_TO_LEFT.search(self._text)), False
        for found in _WORD.finditer(self._text):
            (start, end), (space, text) = found.span(2), found.groups()
            space, was_hyphen = "\n" if was_hyphen else space, text[-1] == "\ufffe"
            if self._changes or was_hyphen:
                text = self._written(start, end).replace("\ufffe", "-")
            if has_right_to_left and not (text.isascii() and text.isalnum()):
                yield self._right_to_left_word(text, space, start, end)
                continue
            x0, y0, x1, y1 = first = self._box(start)
            if end - start == 1:
                yield _Drawn(first, text, space, start, end)
                continue
            u0, v0, u1, v1 = self._box(end - 1)
            box = x0 if x0 < u0 else u0, y0 if y0 < v0 else v0, x1 if x1 > u1 else u1, y1 if y1 > v1 else v1
            width, height, unit = box[2] - box[0], box[3] - box[1], max(x1 - x0, y1 - y0, u1 - u0, v1 - v0)
            if width + height > unit * (end - start + 2) * 1.2 or min(width, height) > 2 * unit > 0:
                # PDFium has put no space between characters that lie far apart.
                for i in range(start, end):
                    if character := self._written(i, i + 1).replace("\ufffe", "-"):
                        yield _Drawn(self._box(i), character, space if i == start else "", i, i + 1)
            else:
                yield _Drawn(box, text, space, start, end)

    def _right_to_left_word(self, text: str, space: str, start: int, end: int) -> _Drawn:
        boxes = [self._box(i) for i in range(start, end)]
        x0, y0, x1, y1 = zip(*boxes, strict=True)
        # PDFium turns some words round twice, such as Chromium's Arabic. Their first letter is then the leftmost.
        letters = _RIGHT_TO_LEFT_LETTERS.search(self._text, start, end)
        if letters and self._turns(start) == 0:
            first, last = letters.span()
            if x0[first - start] < x0[last - 1 - start] and x1[first - start] < x1[last - 1 - start]:
                turned = (self._written(i, i + 1) for i in reversed(range(first, last)))
                text = self._written(start, first) + "".join(turned) + self._written(last, end)
        return _Drawn((min(x0), min(y0), max(x1), max(y1)), text.replace("\ufffe", "-"), space, start, end)

    def _turns(self, index: int) -> int:
        raw.FPDFText_GetMatrix(self._page, index, matrix := self._matrix)
        sign = -1 if raw.FPDFText_GetFontSize(self._page, index) < 0 else 1
        quarters = math.atan2(sign * matrix.b, sign * matrix.a) / (math.pi / 2)
        return round(quarters) % 4 if abs(quarters - round(quarters)) < 0.1 else SLANTED

    def _chains(self, words: list[_Drawn]) -> Iterator[_Chain]:
        chain, convert, top, bottom = None, _FRAMES[0].box, 0.0, 0.0
        for number, word in enumerate(words):
            if chain:
                box = convert(word.box)
                height = min(box[3] - box[1], bottom - top)
                is_level = min(bottom, box[3]) - max(top, box[1]) > 0.3 * height
                if word.space == " " and is_level and abs(box[0] - chain.boxes[-1][2]) < height:
                    continues = True
                elif chain.turns == SLANTED:
                    continues = self._turns(word.start) == SLANTED and "\n" not in word.space
                else:
                    is_next = "\n" not in word.space or abs(box[0] - chain.boxes[-1][2]) < 0.6 * height
                    continues = is_level and is_next
                    continues = continues and (chain.is_vertical or self._turns(word.start) == chain.turns)
                if continues:
                    chain.drawn.append(word)
                    chain.boxes.append(box)
                    top, bottom = box[1], box[3]
                    continue
                yield chain
            turns = self._turns(word.start)
            is_vertical = turns == 0 and _is_vertical(words[number : number + 3])
            chain = _Chain(3 if is_vertical else turns, is_vertical, [word], [])
            convert = _FRAMES[chain.turns].box
            chain.boxes.append(box := convert(word.box))
            top, bottom = box[1], box[3]
        if chain:
            yield chain

    def _runs(self, chain: _Chain, draws_spaces: bool) -> Iterator[Found]:
        pairs = list(zip(chain.boxes, chain.drawn, strict=True))
        is_two_way = bool(RIGHT_TO_LEFT.search(self._text, chain.drawn[0].start, chain.drawn[-1].end))
        if is_two_way and chain.turns != SLANTED:
            pairs.sort()
        size = self._baseline_and_size(chain, *max(pairs, key=_length))[1]
        gaps = [(after[0][0] - before[0][2]) / size for before, after in pairwise(pairs)]
        # A narrower gap than this is an ordinary space.
        narrow = WIDE_GAP
        if draws_spaces and gaps and not is_two_way:
            narrow = 0.2 if max(gaps) > WIDE_GAP else max(0.4, 1.5 * min(gaps)) if len(gaps) > 1 else 0.45
        words: list[Word] = []
        start = 0
        for number, (box, word) in enumerate(pairs):
            space = " " if word.space or chain.turns != SLANTED else ""
            if number and chain.turns != SLANTED:
                width = gaps[number - 1]
                if word.space != " " and not is_two_way and not word.space.strip("\r\n"):
                    is_tight = width < (0.5 if chain.is_vertical else 0.12)
                    space = "" if is_tight or (not word.space and width < WIDE_GAP) else " "
                if not -1.5 < width < narrow and self._is_apart(pairs, gaps, number, size):
                    yield self._found(chain, pairs[start:number], words, is_two_way)
                    words, start = [], number
            words.append((box[0], box[2], space + word.text))
        yield self._found(chain, pairs[start:], words, is_two_way)

    def _is_apart(self, pairs: list[tuple[Box, _Drawn]], gaps: list[float], at: int, size: float) -> bool:
        """Whether the unusual gap before a word ends a run."""
        (last_box, last), (box, word), width = pairs[at - 1], pairs[at], gaps[at - 1]
        if width < 0:
            return box[0] < last_box[0] + 0.2 * size
        is_inferred = raw.FPDFText_IsGenerated(self._page, word.start - 1) == 1
        others = gaps[max(0, at - 3) : at - 1] + gaps[at : at + 2]
        # In a justified line all the spaces are equally wide.
        is_even = sum(abs(other - width) < 0.04 for other in others) >= min(2, len(others))
        is_words = (last.text.islower() or word.text.islower()) and not any(map(str.isdigit, last.text + word.text))
        if width > WIDE_GAP:
            return not (is_even and is_words and width < _STRETCHED_SPACE and bool(others or not is_inferred))
        # The marks of Indian and Thai letters are drawn out of turn, and PDFium infers spaces between them.
        is_raised = abs(box[3] - box[1] - last_box[3] + last_box[1]) > 0.15 * size
        if word.space != " " or is_raised or _SHAPED.search(last.text + word.text):
            return False
        return is_inferred or (width > 0.5 and not is_even and last.text[-1:] not in ".:?!")

    def _found(self, chain: _Chain, pairs: list[tuple[Box, _Drawn]], words: list[Word], is_two_way: bool) -> Found:
        box, longest = max(pairs, key=_length)
        index = (longest.start + longest.end - 1) // 2
        font = self._font(index)
        address = ctypes.addressof(font.contents) if font else 0
        if address not in self._is_bold:
            self._is_bold[address] = bool(_BOLD.search(_font_name(font)))
        words = _in_reading_order(words) if is_two_way and chain.turns != SLANTED else words
        run = Run(words, *self._baseline_and_size(chain, box, longest), pairs[0][1].start, self._is_bold[address])
        return Found(run, chain.turns, address, raw.FPDFText_HasUnicodeMapError(self._page, index) == 1)

    def _baseline_and_size(self, chain: _Chain, box: Box, word: _Drawn) -> tuple[float, float]:
        index, height = (word.start + word.end - 1) // 2, max(box[3] - box[1], 0.1)
        raw.FPDFText_GetMatrix(self._page, index, matrix := self._matrix)
        size = abs(raw.FPDFText_GetFontSize(self._page, index)) * math.hypot(matrix.c, matrix.d)
        if not height / 4 < size < max(height * 4, 12) or size < 1:  # A Type 3 font has a scale of its own.
            size = max(height, 1)
        raw.FPDFText_GetCharOrigin(self._page, index, self._x, self._y)
        baseline = _FRAMES[chain.turns].box((self._x.value, self._y.value) * 2)[1]
        if chain.is_vertical or not box[1] - size < baseline < box[3] + size:
            baseline = (box[1] + box[3]) / 2 + 0.3 * size
        return baseline, size


def _length(pair: tuple[Box, _Drawn]) -> int:
    return len(pair[1].text)


def _font_name(font: Any) -> str:
    raw.FPDFFont_GetBaseFontName(font, name := ctypes.create_string_buffer(256), len(name))
    return name.value.decode("latin-1")


def _is_vertical(words: list[_Drawn]) -> bool:
    """Whether these words begin a line of Chinese or Japanese that is written downwards."""
    x0, y0, x1, y1 = words[0].box
    if not CJK.search(words[0].text):
        return False
    if len(words[0].text) > 1:
        return y1 - y0 > 1.7 * (x1 - x0)
    return len(words) == 3 and all(
        CJK.match(lower.text)
        and abs(lower.box[0] + lower.box[2] - x0 - x1) < x1 - x0
        and abs(upper.box[1] - lower.box[3]) < 0.4 * (x1 - x0)
        for upper, lower in pairwise(words)
    )


def _in_reading_order(words: list[Word]) -> list[Word]:
    """Orders the words of a run that has Hebrew or Arabic. They are given from left to right."""
    # 1 for a word that is read from the right, -1 for a word that is read from the left, and 0 for numbers and signs.
    ways = [1 if RIGHT_TO_LEFT.search(text) else -any(map(str.isalpha, text)) for _, _, text in words]
    if 1 not in ways:
        return words
    strong = [way for way in ways if way]
    main = strong[0] if strong[0] == strong[-1] == 1 else 1 if sum(strong) >= 0 else -1
    # A number or a sign goes against the run's direction only between two words that do.
    known = [(at, way) for at, way in enumerate(ways) if way]
    for (start, before), (end, after) in pairwise(known):
        if before == after:
            ways[start:end] = [before] * (end - start)
    stretches = [
        [word for _, word in stretch][:: -way]
        for way, stretch in groupby(zip(ways, words, strict=True), lambda pair: pair[0] or main)
    ]
    return [word for stretch in stretches[::-main] for word in stretch]
