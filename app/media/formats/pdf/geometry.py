"""The pieces of text on a page, and the lines that they form.

Positions are in points, on a page that is turned so that the text is upright. x grows in the direction of reading, and y
grows downwards.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

Box = tuple[float, float, float, float]  # The least x, the least y, the greatest x and the greatest y.
Word = tuple[float, float, str]  # Its left, its right, and its text with the space before it.

WIDE_GAP = 0.75  # As a multiple of the type size. A wider gap between two words is no ordinary space.
RIGHT_TO_LEFT = re.compile("[\u05d0-\u05f2\u0620-\u064a\u066e-\u06d3\u0710-\u07b1\ufb1d-\ufdff\ufe70-\ufefc]")
CJK = re.compile("[\u2e80-\u9fff\uf900-\ufaff\ufe10-\ufe4f\uff00-\uffef]")
# A list's bullet, or its number or letter.
BULLET = re.compile(r"[^\w\s$€£¥(\[\"“'‘]|o|\(?(?:\d{1,3}|[a-zA-Z]|[ivx]{1,4})[.)]|\[\w{1,8}\]")
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₪₽₩]|[A-Z]{3}|kr\.?|zł|Kč)"
_AMOUNT = re.compile(
    rf"[-+−–(<>~]? ?{_CURRENCY}? ?[-+−–(]?[.,]?\d[\d.,'’ \xa0\u202f]*(?:%|[-+)*]|{_CURRENCY}| ?[CD][Rr]?|[SH]| )*"
)
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff]")
_WORD = re.compile(r"(?<!\S)\S?[^\W\d_]")


class Frame(NamedTuple):
    """How a page is turned to be read."""

    turns: int  # The quarter turns by which the text is rotated anticlockwise.
    is_mirrored: bool = False  # For text that is read from the right.

    def box(self, box: Box) -> Box:
        """Converts a box from PDF's own coordinates."""
        x0, y0, x1, y1 = box
        if self.turns == 1:
            left, top, right, bottom = y0, x0, y1, x1
        elif self.turns == 2:
            left, top, right, bottom = -x1, y0, -x0, y1
        elif self.turns == 3:
            left, top, right, bottom = -y1, -x1, -y0, -x0
        else:
            left, top, right, bottom = x0, -y1, x1, -y0
        return (-right, top, -left, bottom) if self.is_mirrored else (left, top, right, bottom)


@dataclass(slots=True, eq=False)
class Run:
    """Words that stand side by side with no wide gap between them, such as one line of a column or of a cell."""

    words: list[Word]  # In the order of reading.
    baseline: float
    size: float
    order: int  # Its place in the order of drawing.
    is_bold: bool = False
    left: float = field(init=False)
    right: float = field(init=False)
    text: str = field(init=False)
    _is_long: bool | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        lefts, rights, texts = zip(*self.words, strict=True)
        self.left, self.right, self.text = min(lefts), max(rights), "".join(texts).strip()

    @property
    def middle(self) -> float:
        return self.baseline - 0.3 * self.size

    @property
    def is_long(self) -> bool:
        """Whether it has enough words to be a line of prose."""
        if self._is_long is None:
            text = self.text
            self._is_long = (
                len(text) >= 18 and len(_WORD.findall(text, 0, 120)) >= 3 + (len(text) < 24)
            ) or (len(text) >= 10 and not text.isascii() and len(_UNSPACED.findall(text)) >= 10)
        return self._is_long

    def mirrored(self) -> "Run":
        return replace(self, words=[(-right, -left, text) for left, right, text in self.words])

    def cut(self, *places: float) -> list["Run"]:
        """Returns the runs between the given places, from the left. No word is cut."""
        pieces: dict[int, list[Word]] = {}
        for word in self.words if places else ():
            pieces.setdefault(sum(word[0] + word[1] >= 2 * x for x in places), []).append(word)
        return [replace(self, words=pieces[at]) for at in sorted(pieces)] if len(pieces) > 1 else [self]

    def joined(self, other: "Run") -> "Run":
        left, right, text = other.words[0]
        longer = max(self, other, key=lambda run: len(run.text))
        return replace(longer, words=[*self.words, (left, right, " " + text.lstrip()), *other.words[1:]])


class Line:
    """Runs at the same height, in the order of reading."""

    __slots__ = ("baseline", "middle", "runs", "size")

    def __init__(self, runs: list[Run]) -> None:
        main = runs[0] if len(runs) == 1 else max(runs, key=lambda run: len(run.text))
        self.runs = runs
        self.baseline, self.size, self.middle = main.baseline, main.size, main.middle

    @property
    def text(self) -> str:
        return " ".join(run.text for run in self.runs)

    @property
    def wide_gaps(self) -> int:
        return sum(after.left - before.right > WIDE_GAP * after.size for before, after in pairwise(self.runs))

    @property
    def is_bold(self) -> bool:
        return all(run.is_bold for run in self.runs)


class Rule(NamedTuple):
    """A straight line that is drawn across or down the page."""

    at: float
    start: float
    end: float


class Rules(NamedTuple):
    """Each list is sorted."""

    across: Sequence[Rule] = ()
    down: Sequence[Rule] = ()


def lines_of(runs: Iterable[Run]) -> list[Line]:
    groups: list[list[Run]] = []
    for run in sorted(runs, key=attrgetter("middle")):
        if groups and are_level(groups[-1][0], run):
            groups[-1].append(run)
        else:
            groups.append([run])
    return [Line(group if len(group) == 1 else _in_order(group)) for group in groups]


def _in_order(runs: list[Run]) -> list[Run]:
    """Sorts a line's runs. Text that is printed twice, to look bold or to cast a shadow, is kept once."""
    runs.sort(key=attrgetter("left"))
    pairs = pairwise(runs)
    return runs[:1] + [
        run for last, run in pairs if run.left - last.left > 0.2 * run.size or run.text != last.text
    ]


def are_level(one: Run, other: Run) -> bool:
    size = min(one.size, other.size)
    return abs(one.middle - other.middle) < 0.45 * size or abs(one.baseline - other.baseline) < 0.2 * size


def runs_of(lines: Iterable[Line]) -> list[Run]:
    return [run for line in lines for run in line.runs]


def gap(upper: Line | Run, lower: Line | Run) -> float:
    """The white space between two lines, as a multiple of the smaller one's type size. In a paragraph it is near 0.2."""
    space = lower.baseline - 0.8 * lower.size - upper.baseline - 0.2 * upper.size
    return space / min(upper.size, lower.size)


def is_amount(text: str) -> bool:
    """Whether the text is a number, with at most its sign, its currency, or a mark for credit or debit."""
    return len(text) < 30 and bool(_AMOUNT.fullmatch(text))
