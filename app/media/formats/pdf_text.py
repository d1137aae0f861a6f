"""A PDF page's words, as a reader sees them. It runs in PDFium's process."""

import ctypes
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from pypdfium2 import raw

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
