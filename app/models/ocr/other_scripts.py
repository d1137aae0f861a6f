"""Picks out the lines that PP-OCR cannot read, and reads them with Tesseract."""

import re
import unicodedata
from collections.abc import Container, Iterable, Sequence

import numpy as np

from app.models.ocr.languages import (
    CERTAIN,
    LEGIBLE,
    PLAUSIBLE,
    TRUSTED,
    Choice,
    calibrated,
    choose,
    letter_count,
    mean_confidence,
    read_with_care,
)
from app.models.ocr.latin_words import with_latin_words
from app.models.ocr.lines import Line, LineRecogniser
from app.models.ocr.tesseract import LANGUAGES, Tesseract, TesseractFailed, Word

_RIGHT_TO_LEFT = ("Arabic", "Hebrew")
# PP-OCR confidently reads these capitals of Cyrillic and Greek as Latin.
_LOOKALIKE_CAPITALS = re.compile(r"(?=.*[A-Z]{4})[ABCEHIKMNOPTXYZ\W\d]+")
_MOST_SCRIPTS = 3  # In one picture.
_SHORTEST_LINE, _LONG_LINE = 1.3, 6  # In heights of the line.
_DOUBTFUL_SCORE, _SURE_SCORE = 0.8, 0.95
_DOUBTFUL_UNREAD, _SURE_UNREAD = 0.25, 0.03
_POOR_SCORE, _POOR_UNREAD = 0.88, 0.12  # A line is also doubtful if it is poor by both measures.
_LEAST_DOUBTFUL_SHARE = (
    0.3  # Of a picture's text. Less, with no long line in it, is taken for a logo or a smudge.
)


class OtherScripts:
    """One picture's lines in other scripts. `read` fills in the attributes."""

    def __init__(self, recogniser: LineRecogniser, tesseract: Tesseract, lines: Sequence[Line]) -> None:
        self._recogniser, self._tesseract = recogniser, tesseract
        self.lines = list(lines)  # PP-OCR's. They are read again if the picture proves to be upside down.
        self.texts: dict[int, str] = {}  # Tesseract's, by the line's number.
        self.foreign: set[int] = set()  # The lines for which PP-OCR's words are wrong.
        self.obstacle = ""
        self.is_upside_down = self.is_right_to_left = False

    def read(self) -> None:
        hint = _hinted_script(self.lines)
        for _ in range(_MOST_SCRIPTS):
            if not (doubtful := doubtful_lines(self.lines, hint, done=self.texts)):
                return
            try:
                if not self._read_one_script(doubtful, hint):
                    break
            except TesseractFailed as failure:
                self.obstacle = f"Some lines were left unread, because Tesseract failed. {failure}"
                break
            hint = None
        if self.obstacle:
            # Where most lines are PP-OCR's own, a line that it is a little unsure of is more likely faint than foreign.
            is_mostly = _share(doubtful, self.lines) > 0.5
            self.foreign |= {
                n
                for n, line in enumerate(self.lines)
                if line in doubtful or (is_mostly and _may_be(hint, line))
            }

    def _read_one_script(self, doubtful: Sequence[Line], hint: str | None) -> bool:
        """Returns whether any line was read."""
        choice, tesseract = choose(self._tesseract, doubtful, hint), self._tesseract
        if choice.confidence < PLAUSIBLE:
            # Once a script has been read, what is left is more likely its own poor lines than a script that is not installed.
            self.obstacle = self.obstacle if self.texts else tesseract.lack
            return False
        lacks_kindred = not tesseract.languages.issuperset(LANGUAGES[choice.script])
        if lacks_kindred and choice.confidence < TRUSTED:
            self.obstacle = tesseract.lack
            return False
        if choice.is_turned and not self.texts and _share(doubtful, self.lines) > 0.5:
            self.lines = [self._recogniser.line(np.rot90(line.crop, 2)) for line in self.lines]
            self.is_upside_down, choice = True, choice._replace(is_turned=False)
        read = self._words_by_line(choice)
        for number, words in read.items():
            text = "".join(" " * (not word.is_joined) + word.text for word in words).strip()
            self.texts[number] = as_typed(text)
        if _share((self.lines[n] for n in read), self.lines) > 0.5:
            self.is_right_to_left = choice.script in _RIGHT_TO_LEFT
        if lacks_kindred and mean_confidence([word for words in read.values() for word in words]) < CERTAIN:
            self.obstacle = tesseract.lack
        return bool(read)

    def _words_by_line(self, choice: Choice) -> dict[int, list[Word]]:
        numbers = [
            n for n, line in enumerate(self.lines) if n not in self.texts and _may_be(choice.script, line)
        ]
        pictures = [self.lines[n].picture(choice.is_turned) for n in numbers]
        read = read_with_care(self._tesseract, pictures, choice.script, choice.language)
        found = {}
        for number, picture, words in zip(numbers, pictures, read, strict=True):
            if is_doubtful := _is_doubtful(self.lines[number], choice.script):
                self.foreign.add(number)
            if choice.script != "Vietnamese":
                is_right_to_left = choice.script in _RIGHT_TO_LEFT
                words = with_latin_words(self._recogniser, picture, words, is_right_to_left=is_right_to_left)
            least = LEGIBLE if is_doubtful else PLAUSIBLE
            if (
                letter_count(words, choice.script)
                and calibrated(mean_confidence(words), choice.script) >= least
            ):
                found[number] = words
        return found


def as_typed(text: str) -> str:
    """Replaces the characters that Tesseract writes with those that people type."""
    # In Greek it sometimes writes ancient Greek's breathings, and the micro sign for mu.
    text = unicodedata.normalize("NFC", re.sub("[\u0313\u0314]", "", unicodedata.normalize("NFD", text)))
    text = re.sub("\u00b5(?![A-Za-z])", "\u03bc", text)
    text = text.replace("\u0e4d\u0e32", "\u0e33")  # It writes Thai's vowel "am" as its two strokes.
    return re.sub("(?<=[\u0620-\u06d3]),", "\u060c", text)  # The Arabic comma.


def doubtful_lines(lines: Sequence[Line], hint: str | None = None, done: Container[int] = ()) -> list[Line]:
    """Returns the lines that seem to be in another script, longest first, if they are enough to be worth trying."""
    found = [line for n, line in enumerate(lines) if n not in done and _is_doubtful(line, hint)]
    found.sort(key=lambda line: -line.length)
    is_enough = found and (_share(found, lines) >= _LEAST_DOUBTFUL_SHARE or found[0].length >= _LONG_LINE)
    return found if is_enough else []


def _share(some: Iterable[Line], lines: Sequence[Line]) -> float:
    return sum(line.length for line in some) / sum(line.length for line in lines)


def _hinted_script(lines: Sequence[Line]) -> str | None:
    """PP-OCR reads Greek and Vietnamese well enough to show which they are, but leaves out their accented letters."""
    if any(line.is_greek for line in lines):
        return "Greek"
    traced = [line for line in lines if line.vietnamese_traces]
    traces, words = (
        sum(line.vietnamese_traces for line in traced),
        sum(len(line.text.split()) for line in traced),
    )
    return (
        "Vietnamese"
        if traces >= max(1, words / 12)
        and re.search("[đĐươƯƠâêôăàáìòóùú]", "".join(line.text for line in traced))
        else None
    )


def _is_doubtful(line: Line, hint: str | None) -> bool:
    if (hint == "Greek" and line.greek_letters > 0) or (hint == "Vietnamese" and line.vietnamese_traces):
        return True
    if line.length < _SHORTEST_LINE:
        return False
    is_poor = line.score < _POOR_SCORE and line.unread_share > _POOR_UNREAD
    return (
        is_poor or line.score < _DOUBTFUL_SCORE or line.unread_share > _DOUBTFUL_UNREAD
    ) and line.is_like_print


def _may_be(script: str | None, line: Line) -> bool:
    """Whether a line may hold some of the script, in a picture that is known to have that script."""
    if script == "Vietnamese":
        return any(map(str.isalpha, line.text))
    if script in ("Cyrillic", "Greek") and _LOOKALIKE_CAPITALS.fullmatch(line.text):
        return True
    return line.score < _SURE_SCORE or line.unread_share > _SURE_UNREAD or line.greek_letters > 0
