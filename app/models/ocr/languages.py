"""Finds the script and the language of some lines, by comparing Tesseract's confidence in each."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from app.models.ocr.lines import Line
from app.models.ocr.tesseract import LANGUAGES, Tesseract, Word

# Confidences, from 0 to 100: to need no kindred language, to try no other script, to take a language at all, and to keep a line.
CERTAIN, TRUSTED, PLAUSIBLE, LEGIBLE = 88, 78, 60, 35

# Each script's own letters. For Vietnamese, those that other languages in Latin letters lack.
_LETTERS = {
    "Cyrillic": "[\u0400-\u04ff]",
    "Arabic": "[\u0620-\u065f\u066e-\u06d3]",
    "Hebrew": "[\u05d0-\u05ea]",
    "Hangul": "[\uac00-\ud7a3]",
    "Thai": "[\u0e01-\u0e4e]",
    "Devanagari": "[\u0900-\u0963]",
    "Greek": "[\u0386-\u03ce]",
    "Vietnamese": "[\u1ea0-\u1ef9ươƯƠ]",
}
# These scripts' models are fairly confident of anything, so their doubt is multiplied.
_DOUBT = {"Thai": 2.5, "Hangul": 1.8}
# A kindred language's model may misread these letters and words without losing confidence, so each earns its language a bonus.
_TELLING_LETTERS = {
    "rus": "[ыэё]",
    "ukr": "[їєґ]|[а-я]і|і[а-я]",
    "bul": "ъ[^еёюя]",
    "srp": "[ђћљњџј]",
    "bel": "ў",
    "mkd": "[ѓќѕљњџј]",
    "kaz": "[әғқңөұү]",
    "ara": "[ةأإ]",
    "fas": "[پچژگ]",
    "urd": "[ٹڈڑںے]",
    "hin": "^(है|हैं|के|की|में|और|से)$",
    "nep": "छन्|छ$|हर[ूु]|नुहोस्|न्छ",
    "mar": "ळ|आहे|च्या",
}
_BONUS, _MOST_BONUSES, _HINT_BONUS, _TOLD_APART = 5, 3, 15, 97
_DIGITS_ALLOWANCE = 15
_FEWEST_LETTERS = {"Vietnamese": 1, "Hangul": 2}
_SCRIPT_SAMPLES, _LANGUAGE_SAMPLES = 2, 4
_LONGEST_SAMPLE = 20  # In heights of the line.


class Choice(NamedTuple):
    confidence: float
    script: str = ""
    language: str = ""
    is_turned: bool = False


def choose(tesseract: Tesseract, lines: Sequence[Line], hint: str | None) -> Choice:
    """Reads the first lines in each script, both ways up, and then in each language of the likeliest scripts."""
    samples = [
        line.picture(turned, _LONGEST_SAMPLE) for turned in (False, True) for line in lines[:_SCRIPT_SAMPLES]
    ]
    found: list[Choice] = []
    for script in sorted(LANGUAGES, key=lambda script: script != hint):
        if languages := _installed(tesseract, script):
            read, half = _sampled(tesseract, samples, script, languages[0]), len(samples) // 2
            confidence, is_upright = max(
                (_confidence(read[:half], script), True), (_confidence(read[half:], script), False)
            )
            found.append(
                Choice(confidence + _HINT_BONUS * (script == hint), script, languages[0], not is_upright)
            )
            if found[-1].confidence >= TRUSTED:
                return _best_language(tesseract, lines, found[-1])
    likeliest = [each for each in sorted(found)[-3:] if each.confidence >= LEGIBLE]
    return max((_best_language(tesseract, lines, each) for each in likeliest), default=Choice(0))


def read_with_care(
    tesseract: Tesseract, pictures: Sequence[Image.Image], script: str, language: str
) -> list[list[Word]]:
    """Tesseract now and then fails to find the line in its picture, so a line that reads poorly is read again whole."""
    read = tesseract.read(pictures, language)
    poor = [n for n, words in enumerate(read) if calibrated(mean_confidence(words), script) < PLAUSIBLE]
    for n, words in zip(
        poor, tesseract.read([pictures[n] for n in poor], language, is_raw=True), strict=True
    ):
        read[n] = max(read[n], words, key=mean_confidence)
    return read


def _sampled(
    tesseract: Tesseract, samples: Sequence[Image.Image], script: str, language: str
) -> list[list[Word]]:
    """In a wrong script every sample reads poorly, so only Arabic, whose dots often hide the line, gets a second try."""
    if script == "Arabic":
        return read_with_care(tesseract, samples, script, language)
    return tesseract.read(samples, language)


def _installed(tesseract: Tesseract, script: str) -> list[str]:
    return [each for each in LANGUAGES[script] if each in tesseract.languages]


def _best_language(tesseract: Tesseract, lines: Sequence[Line], first: Choice) -> Choice:
    if len(languages := _installed(tesseract, first.script)) == 1:
        return first
    samples = [line.picture(first.is_turned) for line in lines[:_LANGUAGE_SAMPLES]]
    tried: list[Choice] = []
    for language in languages:
        read = _sampled(tesseract, samples, first.script, language)
        sure = [word.text.lower() for words in read for word in words if word.confidence >= PLAUSIBLE]
        telling = (
            sum(bool(re.search(_TELLING_LETTERS[language], text)) for text in sure)
            if language in _TELLING_LETTERS
            else 0
        )
        confidence = _confidence(read, first.script) + _BONUS * min(telling, _MOST_BONUSES)
        tried.append(first._replace(confidence=confidence, language=language))
        # Only a bonus lifts a language this high, and so shows that no kindred language would do better.
        if len(tried) > 1 and max(tried).confidence >= _TOLD_APART:
            break
    return max(tried)


def mean_confidence(words: Sequence[Word]) -> float:
    return sum(word.confidence * len(word.text) for word in words) / max(
        1, sum(len(word.text) for word in words)
    )


def calibrated(confidence: float, script: str) -> float:
    return 100 - _DOUBT.get(script, 1) * (100 - confidence)


def letter_count(words: Sequence[Word], script: str) -> int:
    return len(re.findall(_LETTERS[script], "".join(word.text for word in words)))


def _confidence(lines: Sequence[Sequence[Word]], script: str) -> float:
    """How well the lines read in a script. Every language reads numbers, so words with letters count most."""
    every = [word for line in lines for word in line]
    words = [word for word in every if any(map(str.isalpha, word.text))]
    # What a model cannot read, it often takes for doubtful digits, with a confident short word among them.
    confidence = min(mean_confidence(words), mean_confidence(every) + _DIGITS_ALLOWANCE)
    has_letters = letter_count(words, script) >= _FEWEST_LETTERS.get(script, 3)
    return calibrated(confidence, script) if has_letters else 0
