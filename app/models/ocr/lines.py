"""Reads one line of Latin, Chinese or Japanese with PP-OCR's recogniser, and tells when the line is in another script."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

_HEIGHT, _LEAST_WIDTH = 48, 320  # Of the model's input.
_MARGIN = 8
# Distances are in heights of the line. Ink that is further than this from every confident character was not read.
_REACH = 0.6
_CONFIDENT = 0.75
# Longer lines are most of the work, and are read in integers. Rounding would sway the reading of a blurred sign.
_PROSE_LENGTH = 15
_SHORTEST_STROKE = 0.2  # Lower ink is a rule or a row of dots.
# In print, the split into ink and ground explains at least this share of the variance in brightness.
_LEAST_SEPARATION, _LEAST_CONTRAST = 0.7, 40
_SHORT_LINE, _LEAST_SEPARATION_IF_SHORT = 4, 0.79  # A short line is more easily mimicked.

_GREEK = re.compile("[\u0391-\u03c9]")
# A word in capitals, of which those that look like Latin ones are read as Latin.
_GREEK_CAPITALS = re.compile(r"\b(?=[A-Z]*[\u0391-\u03a9])[ABEHIKMNOPTXYZ\u0391-\u03a9]{5,}\b")
# The model leaves out most of Vietnamese's vowels, and is confident all the same. These are the traces that remain.
_VIETNAMESE = re.compile(
    r"[ươƯƠẠồ]|\b(?:đ(?:[cnt]|ng|nh|[âêôăáàóúã]\w*)?|(?:kh|nh|ng|th|tr|ph|ch|[bcdghlmnstv])(?:ng|nh)|không|và|ngày|nhà)\b",
    re.IGNORECASE,
)


class Character(NamedTuple):
    text: str
    score: float
    x: float  # In the crop's pixels.


@dataclass(eq=False)
class Line:
    crop: Any
    characters: list[Character]

    @cached_property
    def text(self) -> str:
        return "".join(each.text for each in self.characters).strip()

    @cached_property
    def score(self) -> float:
        """The mean score of its characters. The model is sure of the spaces even in a script that it cannot read."""
        return float(np.mean([each.score for each in self.characters])) if self.text else 0

    @property
    def length(self) -> float:
        return float(self.crop.shape[1] / self.crop.shape[0])

    @cached_property
    def grey(self) -> Any:
        """The crop as dark ink on a light ground."""
        grey = cv2.cvtColor(np.ascontiguousarray(self.crop), cv2.COLOR_BGR2GRAY)
        edge = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
        return 255 - grey if np.median(edge) < grey.mean() else grey

    def picture(self, is_turned: bool, longest: float = math.inf) -> Image.Image:
        """The line as Tesseract is given it, cut to a length of `longest` heights."""
        grey = np.rot90(self.grey, 2 * is_turned)
        picture = Image.fromarray(grey[:, : math.ceil(min(self.length, longest) * len(grey))])
        size = max(1, round(picture.width * _HEIGHT / picture.height)), _HEIGHT
        return ImageOps.expand(picture.resize(size, Image.Resampling.LANCZOS), _MARGIN, int(np.median(grey)))

    @cached_property
    def ink(self) -> Any:
        return cv2.threshold(self.grey, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1].astype(bool)

    @property
    def is_like_print(self) -> bool:
        """Whether the crop is clear strokes on an even ground, unlike the fences and foliage that the detector also finds."""
        share = self.ink.mean()
        if not 0.03 < share < 0.42:
            return False
        contrast = self.grey[~self.ink].mean() - self.grey[self.ink].mean()
        separation = share * (1 - share) * contrast**2 / self.grey.var()
        least = _LEAST_SEPARATION_IF_SHORT if self.length < _SHORT_LINE else _LEAST_SEPARATION
        return bool(contrast >= _LEAST_CONTRAST and separation >= least)

    @cached_property
    def unread_share(self) -> float:
        """The share of the line's strokes that lie far from any character that was read with confidence."""
        height = len(self.ink)
        strokes = np.flatnonzero(self.ink.sum(axis=0) > _SHORTEST_STROKE * height)
        read = [each.x for each in self.characters if each.score >= _CONFIDENT and each.text.strip()]
        if not len(strokes) or not read:
            return float(bool(len(strokes)))
        return float((np.abs(strokes[:, None] - np.array(read)).min(axis=1) > _REACH * height).mean())

    @property
    def greek_letters(self) -> int:
        return len(_GREEK.findall(self.text))

    @property
    def is_greek(self) -> bool:
        """Whether it has more Greek than a formula has."""
        return self.greek_letters >= max(4, len(self.text) / 3) or bool(_GREEK_CAPITALS.search(self.text))

    @property
    def vietnamese_traces(self) -> int:
        return len(_VIETNAMESE.findall(self.text))


class LineRecogniser:
    def __init__(self, session: Any, quick_session: Any) -> None:
        self._session, self._quick_session, self._input = session, quick_session, session.get_inputs()[0].name
        self._alphabet = ["", *session.get_modelmeta().custom_metadata_map["character"].splitlines(), " "]

    def line(self, crop: Any, least_width: int = _LEAST_WIDTH) -> Line:
        width = math.ceil(_HEIGHT * crop.shape[1] / crop.shape[0])
        pixels = np.zeros((1, 3, _HEIGHT, max(width, least_width)), np.float32)
        resized = cv2.resize(np.ascontiguousarray(crop), (width, _HEIGHT))
        pixels[0, :, :, :width] = resized.transpose(2, 0, 1) / 127.5 - 1
        session = self._quick_session if width >= _PROSE_LENGTH * _HEIGHT else self._session
        scores = session.run(None, {self._input: pixels})[0][0]  # [steps, alphabet]
        best = scores.argmax(axis=1)
        # A character may last for several steps, and the code 0 stands between characters.
        starts = np.flatnonzero((best > 0) & (np.diff(best, prepend=0) != 0))
        step = pixels.shape[3] / len(best) * crop.shape[1] / width
        return Line(
            crop,
            [Character(self._alphabet[best[n]], float(scores[n, best[n]]), (n + 0.5) * step) for n in starts],
        )
