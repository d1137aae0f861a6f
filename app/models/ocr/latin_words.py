"""Mends the Latin words and the numbers in a line that Tesseract has read in another script.

Tesseract can be given English as a second language, but then takes many of the line's own words for English.
"""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np
from PIL import Image

from app.models.ocr.lines import Character, Line, LineRecogniser
from app.models.ocr.tesseract import Word

_CERTAIN = 88  # Tesseract's confidence in a word that needs no second look.
_SURE_SCORE, _LEAST_SCORE = 0.93, 0.5  # PP-OCR's mean and least score for the characters of a word.
# In heights of the line: the narrowest space between words, half a letter, and the widest step from one letter to the next.
_SPACE, _HALF_LETTER, _WIDEST_STEP = 0.11, 0.2, 0.8
_LEAST_COVER = 0.6
_LATIN = re.compile("[!-~À-ž€£]+")


def with_latin_words(
    recogniser: LineRecogniser, picture: Image.Image, words: list[Word], *, is_right_to_left: bool
) -> list[Word]:
    """Has PP-OCR read each doubtful word again, and takes its reading where it is sure of one."""
    line, mended = Line(np.asarray(picture.convert("RGB")), []), words
    for pieces in _doubtful_runs(line, words):
        # A word may have been cut at a wide gap between its letters, so the pieces are first read together.
        # But a foreign word among them can make PP-OCR give up, so those that remain are then read alone.
        found = list(_sure_words(recogniser, line, pieces[0].left, pieces[-1].right))
        for piece in pieces if len(pieces) > 1 else ():
            if not any(_overlap(piece, latin) for latin in found):
                found += _sure_words(recogniser, line, piece.left, piece.right)
        for latin in found:
            mended = _with_word(mended, latin, is_right_to_left)
    return _right_to_left(mended) if is_right_to_left and mended != words else mended


def _with_word(words: list[Word], latin: Word, is_right_to_left: bool) -> list[Word]:
    """Puts `latin` in place of the words that it covers, unless it is only a part of a longer word."""
    covered = [word for word in words if _overlap(word, latin) > _LEAST_COVER * word.width]
    others = [word for word in words if word not in covered]
    if sum(_overlap(word, latin) for word in others) > _LEAST_COVER * latin.width:
        return words
    if not covered:
        at = sum((word.left < latin.left) != is_right_to_left for word in words)
        return [*words[:at], latin, *words[at:]]
    if all(map(_is_certain, covered)) and latin.text.isalpha():
        return words
    at = words.index(covered[0])
    return [*others[:at], latin._replace(is_joined=covered[0].is_joined), *others[at:]]


def _is_certain(word: Word) -> bool:
    """A model that lacks Latin letters reads them as digits, and may be confident of that."""
    return word.confidence >= _CERTAIN and not any(map(str.isdigit, word.text))


def _doubtful_runs(line: Line, words: list[Word]) -> list[list[Word]]:
    """Cuts the line at its spaces, and returns each run of pieces that Tesseract is not certain of."""
    inked, space = np.flatnonzero(line.ink.any(axis=0)), _SPACE * len(line.ink)
    columns = np.split(inked, np.flatnonzero(np.diff(inked) > space) + 1) if len(inked) else []
    pieces = [Word("", 0, each[0], each[-1] + 1) for each in columns]

    def is_doubtful(piece: Word) -> bool:
        inside = [word for word in words if _overlap(word, piece) > min(word.width, piece.width) / 2]
        return not inside or not all(map(_is_certain, inside))

    return [list(run) for is_wanted, run in groupby(pieces, is_doubtful) if is_wanted]


def _sure_words(recogniser: LineRecogniser, line: Line, left: float, right: float) -> Iterator[Word]:
    """Yields the Latin words and numbers that PP-OCR is sure of between `left` and `right`."""
    height = len(line.crop)
    margin, start = height // 4, max(0, int(left) - 2)
    crop = line.crop[:, start : int(right) + 2]
    crop = np.pad(crop, ((0, 0), (margin, margin), (0, 0)), constant_values=line.crop[0, 0, 0])
    runs: list[list[Character]] = [[]]
    for character in recogniser.line(crop, least_width=height).characters:
        if character.text == " " or (runs[-1] and character.x - runs[-1][-1].x > _WIDEST_STEP * height):
            runs.append([])
        runs[-1] += [character] * (character.text != " ")
    for run in runs:
        text, scores = "".join(each.text for each in run), [each.score for each in run]
        is_latin = sum(map(str.isalnum, text)) > 1 and _LATIN.fullmatch(text)
        if is_latin and np.mean(scores) >= _SURE_SCORE and min(scores) >= _LEAST_SCORE:
            offset, reach = start - margin, _HALF_LETTER * height
            yield Word(
                text, 100 * float(np.mean(scores)), offset + run[0].x - reach, offset + run[-1].x + reach
            )


def _overlap(one: Word, other: Word) -> float:
    return max(0, min(one.right, other.right) - max(one.left, other.left))


def _right_to_left(words: list[Word]) -> list[Word]:
    """Orders the words from the right, but a run of Latin words from its left."""
    ordered = sorted(words, key=lambda word: -word.left - word.right)
    runs = [
        (is_latin, list(run))
        for is_latin, run in groupby(ordered, lambda word: bool(re.search("[A-Za-z]", word.text)))
    ]
    return [word for is_latin, run in runs for word in (run[::-1] if is_latin else run)]
