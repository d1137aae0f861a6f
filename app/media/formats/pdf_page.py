"""A PDF page's words as a reader sees them, and its pictures and drawings. It runs in PDFium's process."""

import ctypes
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from pypdfium2 import PdfMatrix, raw

# TeX draws accents as separate characters. This maps each to its combining form.
_ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_LAM, _ALEFS = "\u0644", "\u0622\u0623\u0625\u0627"
_SUSPECT = re.compile(f"[{re.escape(''.join(_ACCENTS))}]|[{_ALEFS}]{_LAM}")
_BROKEN_WORD = re.compile("(\\w{0,40})[\ufffe\x02](\\w{0,40})")  # PDFium's mark for a hyphen at a line's end.
_SILENT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
_BUTTONS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)

Box = tuple[float, float, float, float]

_MOST_OBJECTS, _MOST_GROUPS, _MOST_FIGURES = 20_000, 200, 12
_GAP = 6  # In points. Shapes that are closer than this belong to one figure.
_SMALLEST_SIDE, _SMALLEST_SHARE = 48, 0.015  # Anything smaller is an icon.
# Anything that covers more of the page is a background, or the scan that the text was read from.
_WHOLE_PAGE = 0.8
_SHAPES = 8  # Fewer shapes are only ruled lines and frames.
# In square points. A region with denser text is a table or a box of prose, and not a figure.
_POINTS_A_CHARACTER = 250
_GRID = 1000


def text_of(page: Any) -> str:
    with closing(page.get_textpage()) as text_page:
        text: str = text_page.get_text_range()
        if _SUSPECT.search(text):
            text = _by_position(text_page)
    text = "\n".join([_rejoined(text), *dict.fromkeys(_typed_on(page))])
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", text).replace("\0", "")).strip()


def _rejoined(text: str) -> str:
    """Rejoins words that were hyphenated at a line's end.

    The hyphen stays if the page spells the word with one elsewhere, or if a capital or digit follows.
    """
    if "\ufffe" not in text and "\x02" not in text:
        return text
    compounds = set(re.findall(r"\b(?=(\w+-\w+))", text.lower()))

    def word(broken: re.Match[str]) -> str:
        first, second = broken.groups()
        is_new_word = second[:1].isdigit() or (second[:1].isupper() and not first.isupper())
        return first + "-" * (is_new_word or f"{first}-{second}".lower() in compounds) + second

    return re.sub("[\ufffe\x02]", "", _BROKEN_WORD.sub(word, text))


def _by_position(text_page: Any) -> str:
    """Returns the page's text, corrected by the positions of its characters.

    Each accent is put on the letter that it is drawn over, and an Arabic lam is put before the alef that shares its glyph.
    """
    codes = (raw.FPDFText_GetUnicode(text_page, i) for i in range(text_page.count_chars()))
    characters = [chr(code) if code < 0x110000 else "" for code in codes]
    for i, character in enumerate(characters):
        if character in _ACCENTS:
            _place_accent(text_page, characters, i)
        follows_alef = character == _LAM and i and characters[i - 1] in set(_ALEFS)
        if follows_alef and text_page.get_charbox(i) == text_page.get_charbox(i - 1):
            characters[i - 1], characters[i] = _LAM + characters[i - 1], ""
    return "".join(characters).encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def _place_accent(text_page: Any, characters: list[str], at: int) -> None:
    left, bottom, right, top = text_page.get_charbox(at)
    for i in (at + 1, at - 1, at + 2, at - 2, at + 3, at - 3):
        if not 0 <= i < len(characters) or not characters[i].isalpha() or characters[i] in _ACCENTS:
            continue
        box = text_page.get_charbox(i)
        is_near = max(bottom - box[3], box[1] - top) < box[3] - box[1]
        if box[0] <= (left + right) / 2 <= box[2] and is_near:
            characters[i] = characters[i].replace("\u0131", "i") + _ACCENTS[characters[at]]
            characters[at] = ""
            # PDFium takes the step back to the letter for a gap, and generates white space, which is removed here.
            for between in range(min(i, at) + 1, max(i, at)):
                if raw.FPDFText_IsGenerated(text_page, between):
                    characters[between] = ""
            return


def _typed_on(page: Any) -> Iterator[str]:
    """Yields the values of the page's form fields, and the text of its notes."""
    form = page.formenv.raw if page.formenv else None
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(note)
        if kind != raw.FPDF_ANNOT_WIDGET:
            text = "" if kind in _SILENT else _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
        elif not form:
            text = _string(raw.FPDFAnnot_GetStringValue, note, b"V")
        else:
            text = _string(raw.FPDFAnnot_GetFormFieldValue, form, note)
            if raw.FPDFAnnot_GetFormFieldType(form, note) in _BUTTONS:
                name = _string(raw.FPDFAnnot_GetFormFieldName, form, note)
                text = f"{name}: {text}" if raw.FPDFAnnot_IsChecked(form, note) else ""
        raw.FPDFPage_CloseAnnot(note)
        if text.strip():
            yield text


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(size := max(2, getter(*arguments, None, 0)))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "ignore")


class Figure(NamedTuple):
    box: Box  # Left, top, right and bottom, as fractions of the page as it is shown.
    fingerprint: int  # Equal for a figure that repeats on several pages, such as a letterhead.


@dataclass
class _Group:
    box: Box  # Left, bottom, right and top, in points.
    images: int
    shapes: int
    fingerprint: int


def figures(page: Any) -> list[Figure]:
    width, height = page.get_size()
    groups: list[_Group] = []
    for group in _objects(page, width * height):
        while touched := [other for other in groups if _touch(group.box, other.box)]:
            groups = [other for other in groups if not any(other is each for each in touched)]
            group = _joined([group, *touched])
        groups = [*groups[-_MOST_GROUPS:], group]
    large = [
        group
        for group in groups
        if _SMALLEST_SHARE < _area(group.box) / (width * height or 1) < _WHOLE_PAGE
        and min(group.box[2] - group.box[0], group.box[3] - group.box[1]) >= _SMALLEST_SIDE
    ]
    found = [
        group
        for group in large
        if group.images or (group.shapes >= _SHAPES and not _is_wordy(page, group.box))
    ]
    largest = sorted(found, key=lambda group: -_area(group.box))[:_MOST_FIGURES]
    shown = (Figure(_as_shown(page, group.box), group.fingerprint) for group in largest)
    return sorted(
        (f for f in shown if f.box[0] < f.box[2] and f.box[1] < f.box[3]), key=lambda f: f.box[1::-1]
    )


def _objects(page: Any, page_area: float) -> Iterator[_Group]:
    # For each nesting level, the transform from that form's coordinates to the page's.
    matrices = [PdfMatrix()]
    for item in islice(page.get_objects(), _MOST_OBJECTS):
        del matrices[item.level + 1 :]
        if item.type == raw.FPDF_PAGEOBJ_FORM:
            matrices.append(item.get_matrix().multiply(matrices[-1]))
        elif item.type in (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH):
            box = matrices[-1].on_rect(*item.get_bounds())
            if _area(box) > _WHOLE_PAGE * page_area:
                continue
            if item.type == raw.FPDF_PAGEOBJ_IMAGE:
                yield _Group(box, 1, 0, zlib.crc32(item.get_data(decode_simple=False)))
            elif min(box[2] - box[0], box[3] - box[1]) > 2.5:
                # Thin lines are skipped, as they would join everything that they touch into one figure.
                yield _Group(box, 0, 1, hash(tuple(map(round, box))))


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _touch(one: Box, other: Box) -> bool:
    return max(one[0] - other[2], other[0] - one[2], one[1] - other[3], other[1] - one[3]) < _GAP


def _joined(groups: list[_Group]) -> _Group:
    lefts, bottoms, rights, tops = zip(*(group.box for group in groups), strict=True)
    totals = (sum(getattr(group, name) for group in groups) for name in ("images", "shapes", "fingerprint"))
    return _Group((min(lefts), min(bottoms), max(rights), max(tops)), *totals)


def _is_wordy(page: Any, box: Box) -> bool:
    with closing(page.get_textpage()) as text_page:
        return len(text_page.get_text_bounded(*box)) * _POINTS_A_CHARACTER > _area(box)


def _as_shown(page: Any, box: Box) -> Box:
    xs, ys = [], []
    for corner in (box[:2], box[2:]):
        x, y = ctypes.c_int(), ctypes.c_int()
        raw.FPDF_PageToDevice(page, 0, 0, _GRID, _GRID, 0, *corner, x, y)
        xs.append(min(max(x.value / _GRID, 0), 1))
        ys.append(min(max(y.value / _GRID, 0), 1))
    return min(xs), min(ys), max(xs), max(ys)
