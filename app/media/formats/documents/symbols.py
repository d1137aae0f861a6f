"""Characters that a word processor stores as something else: a symbol font's letters, a form's boxes and some fields."""

import re

# The Symbol font, from its code 0x20 and from its code 0xA1.
_SYMBOL = dict(
    enumerate(
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
        0x20,
    )
) | dict(enumerate("ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…|—↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑", 0xA1))
# A crossed box counts as ticked, since that is how Word marks its own boxes.
_FONTS = {
    "symbol": _SYMBOL,
    "wingdings": dict(
        zip(
            b"opqr\xa8x\xfd\xfe\xfb\xfcJKL()*\xdf\xe0\xe7\xe8l\xa1n\xa7\x9f",
            "☐☐☐☐☐☑☑☑✗✓☺😐☹☎✆✉←→←→●○■▪•",
            strict=True,
        )
    ),
    "wingdings 2": dict(zip(b")*05\xa3\xa4QRSTOP", "☐☐☐☐☐☐☑☑☑☑✗✓", strict=True)),
}
UNSET = 25  # A form field's result in DOC and RTF, if the field still has its default.
_PRIVATE = range(0xF020, 0xF100)  # Windows gives a symbol font's characters these codes.
_SYMBOL_FIELD = re.compile(r'(?i)\s*SYMBOL\s+(0x[\da-f]{1,4}|\d{1,5})\b(?:.*\\f\s*"([^"]*)")?')
_BUTTON_FIELD = re.compile(r"(?is)\s*(?:MACRO|GOTO)BUTTON\s+\S+\s+(.*)")
_RUBY_FIELD = re.compile(r"(?i)\s*EQ\s[^(]*\\o[^(]*\(\\s\\(?:up|do)[^(]*\([^)]*\)[,;]([^)]*)\)")


def is_symbolic(font: str | None) -> bool:
    return font is not None and font.lower() in _FONTS


def box(is_ticked: bool) -> str:
    return "☑" if is_ticked else "☐"


def boxes_apart(text: str) -> str:
    """Puts a space between a box and a label that touches it."""
    return re.sub(r"(?<=\w)(?=[☑☐])|(?<=[☑☐])(?=\w)", " ", text) if "☑" in text or "☐" in text else text


def shown(text: str, font: str | None, *, only_private: bool = False) -> str:
    """Returns the characters that `text` shows in `font`. A pictograph with no counterpart here becomes a space.

    With `only_private`, the font applies only to the codes that Windows keeps for symbols.
    """
    if only_private:
        return "".join(shown(each, font) if ord(each) in _PRIVATE else each for each in text)
    table = _FONTS.get((font or "").lower())
    # Nobody writes words in pictographs, so such a text has the font by mistake.
    if not table or (table is not _SYMBOL and re.search("[A-Za-z][a-z]{2}", text) and len(set(text)) > 3):
        return text
    codes = (ord(each) & 0xFF if ord(each) in _PRIVATE else ord(each) for each in text)
    return "".join(table.get(code, " ") if 0x20 < code <= 0xFF else chr(code) for code in codes)


def of_code(code: int, font: str | None) -> str:
    """Returns a character that was inserted as a symbol, or a space if it is a pictograph of a font that is not known."""
    character = shown(chr(code), font)
    return character if character.isprintable() else " "


def of_field(instruction: str) -> str:
    """Returns what Word shows for a field that has no stored result."""
    if found := _SYMBOL_FIELD.match(instruction):
        return of_code(int(found[1], 16 if "x" in found[1].lower() else 10), found[2])
    found = _BUTTON_FIELD.match(instruction) or _RUBY_FIELD.match(instruction)
    return found[1].strip() if found else ""
