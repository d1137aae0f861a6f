"""Pages, screenshots and signs of known text in many scripts.

The sentences are the translated messages of programs on this machine, from /usr/share/locale. The fonts are those of Debian's
fonts-noto-core, fonts-noto-cjk, fonts-nanum, fonts-tlwg-garuda-ttf, fonts-freefont-ttf, fonts-liberation and fonts-dejavu-core.
"""

import gettext
import random
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFilter, ImageFont

from bench import pages

_EUROPEAN = ("LiberationSerif-Regular.ttf", "DejaVuSans.ttf", "NotoSans-Regular.ttf", "FreeSerif.ttf")
_ARABIC = ("NotoNaskhArabic-Regular.ttf", "DejaVuSans.ttf", "NotoSansArabic-Regular.ttf", "FreeSerif.ttf")
_DEVANAGARI = (
    "NotoSansDevanagari-Regular.ttf",
    "FreeSerif.ttf",
    "NotoSerifDevanagari-Regular.ttf",
    "FreeSans.ttf",
)
_EAST_ASIAN = ("NotoSansCJK-Regular.ttc", "NotoSerifCJK-Regular.ttc")
FONTS = {
    **dict.fromkeys(("ru", "uk", "bg", "sr", "el"), _EUROPEAN),
    "vi": ("NotoSerif-Regular.ttf", *_EUROPEAN[1:]),
    **dict.fromkeys(("ar", "fa"), _ARABIC),
    "he": ("NotoSansHebrew-Regular.ttf", "DejaVuSans.ttf", "NotoSerifHebrew-Regular.ttf", "FreeSerif.ttf"),
    "ko": ("NanumGothic.ttf", "NanumMyeongjo.ttf", *_EAST_ASIAN),
    "th": ("NotoSansThai-Regular.ttf", "FreeSerif.ttf", "NotoSerifThai-Regular.ttf", "Garuda.ttf"),
    **dict.fromkeys(("hi", "mr", "ne"), _DEVANAGARI),
    **dict.fromkeys(("de", "pl", "tr", "hr"), _EUROPEAN),
    **dict.fromkeys(("zh_CN", "ja"), _EAST_ASIAN),
}
# The recogniser's thresholds were chosen on the first catalogues, so figures come from the others.
TUNING, MEASURING = ("gtk20", "gtk20-properties"), ("glib20", "gdk-pixbuf", "Linux-PAM", "PackageKit", "apt")
_LATIN = ("vi", "de", "pl", "tr", "hr")
_UNSPACED = ("zh_CN", "ja")
_RIGHT_TO_LEFT = ("ar", "fa", "he")
_INSERTS = ("Microsoft", "PDF", "INV-20417", "2024", "148.50", "Samsung Galaxy", "Berlin", "email")


@cache
def _sentences(language: str, catalogues: Sequence[str]) -> list[str]:
    found = set()
    for name in catalogues:
        if (path := Path(f"/usr/share/locale/{language}/LC_MESSAGES/{name}.mo")).exists():
            with path.open("rb") as file:
                found |= set(vars(gettext.GNUTranslations(file))["_catalog"].values())
    plain = (
        text for text in found if all(unicodedata.category(c)[0] in "LM" or c in " .,،\u200c" for c in text)
    )
    is_latin = language in _LATIN
    return sorted(
        unicodedata.normalize("NFC", text)
        for text in plain
        if len(text) > 12 and (is_latin or not re.search("[A-Za-z]", text))
    )


def _lines(
    language: str, catalogues: Sequence[str], rng: random.Random, length: int, mixed: bool
) -> Iterator[str]:
    line: list[str] = []
    length //= 2 if language in ("ko", "ja", "zh_CN") else 1
    while True:
        words = rng.choice(_sentences(language, catalogues)).split()
        if mixed and rng.random() < 0.5:
            words.insert(rng.randrange(1, len(words) + 1), rng.choice(_INSERTS))
        for word in (word[:length] if language in _UNSPACED else word for word in words):
            if len(word) > length:
                continue
            if len(" ".join([*line, word])) > length:
                yield " ".join(line)
                line = []
            line.append(word)


def _draw(
    picture: Image.Image, top: int, line: str, font: ImageFont.FreeTypeFont, colour: str, language: str
) -> None:
    """Draws a line. Latin letters, digits and stops come from a second font, as some fonts have only their own script."""
    is_backwards = language in _RIGHT_TO_LEFT
    runs = (
        re.split(r"([!-~]+(?: [!-~]+)*| )", line)
        if "Noto" in str(font.path) and language not in _LATIN
        else [line]
    )
    latin, at = ImageFont.truetype("NotoSans-Regular.ttf", font.size), 60.0
    for run in filter(None, runs):
        own = latin if run.isascii() else font
        direction = "rtl" if is_backwards and not run.isascii() else "ltr"
        place = (picture.width - at if is_backwards else at), top
        ImageDraw.Draw(picture).text(
            place, run, colour, own, "rs" if is_backwards else "ls", direction=direction
        )
        at += own.getlength(run, direction=direction)


# Each kind's size, letter size, lines, characters in a line, and colours.
_LAYOUTS = {
    "page": ((1654, 800), 30, 8, 70, "white", "black"),
    "screenshot": ((1280, 720), 16, 6, 50, "#20242b", "#e8e8e8"),
    "sign": ((1200, 800), 72, 1, 22, "#1d5c3a", "white"),
}
KINDS = ("page", "mixed", "scan", "screenshot", "sign")


def made(
    language: str, kind: str, number: int, catalogues: Sequence[str] = MEASURING
) -> tuple[Image.Image, str]:
    """Returns a picture and its text. `number` chooses the font. A mixed page has Latin words and numbers in its lines."""
    size, points, count, length, ground, colour = _LAYOUTS.get(kind, _LAYOUTS["page"])
    source = _lines(language, catalogues, random.Random(f"{language}{kind}{number}"), length, kind == "mixed")
    lines = [next(source) for _ in range(count)]
    picture = Image.new("RGB", size, ground)
    font = ImageFont.truetype(FONTS[language][number % len(FONTS[language])], points)
    for row, line in enumerate(lines):
        _draw(picture, 200 + round(1.7 * points * row), line, font, colour, language)
    if kind == "scan":
        picture = pages.scanned(picture, (1240, 600))
    elif kind == "sign":
        picture = picture.rotate(3, Image.Resampling.BICUBIC, fillcolor="gray").filter(
            ImageFilter.GaussianBlur(1.2)
        )
    return picture, "\n".join(lines)
