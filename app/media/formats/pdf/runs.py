"""Gathers a page's characters into words, and its words into runs, by their positions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from app.media.formats.pdf.characters import SLANTED, Characters, Style
from app.media.formats.pdf.geometry import CJK, RIGHT_TO_LEFT, WIDE_GAP, Box, Frame, Run, Word

_WORD = re.compile("([ \t\xa0\r\n]*+)([^ \t\xa0\r\n\ufffe]+\ufffe?|\ufffe)")
_RIGHT_TO_LEFT_LETTERS = re.compile(f"{RIGHT_TO_LEFT.pattern}{{2,}}")
_SHAPED = re.compile("[\u0900-\u109f\u1780-\u17ff]")
_FRAMES = [Frame(turns) for turns in (0, 1, 2, 3, 0)]
_STRETCHED_SPACE = 3.5  # The widest space in a justified line, as a multiple of the type size.


class Found(NamedTuple):
    run: Run
    turns: int
    style: Style


@dataclass(slots=True)
class _Phrase:
    """A word, or upright words with ordinary spaces between them. Most lines are one phrase."""

    box: Box
    space: str  # The white space that PDFium gives before it.
    words: list[Word]
    start: int
    main: int  # The index of the character that gives it its style: the middle of its longest word.
    longest: int  # That word's length.

    @property
    def text(self) -> str:
        return "".join([word[2] for word in self.words]).lstrip()


class _Chain(NamedTuple):
    """Phrases that were drawn one after another on one line. Their boxes are turned upright."""

    turns: int
    is_vertical: bool  # Upright characters that are written downwards, as in Japanese books.
    phrases: list[_Phrase]


def runs_in(characters: Characters) -> list[Found]:
    words = _WORD.findall(characters.indexed)
    # Most programs draw their spaces. There, a space that PDFium has had to infer is a jump to another cell.
    bounds = list(accumulate(len(part) for word in words for part in word))
    spaces = [start - 1 for start, word in zip(bounds[::2], words, strict=True) if word[0] == " "]
    sample = spaces[:: len(spaces) // 40 + 1]
    draws_spaces = sum(not characters.is_inferred(space) for space in sample) > len(sample) / 8
    phrases = _phrases(characters, _words(characters, words, bounds[::2], bounds[1::2]), draws_spaces)
    return [
        found for chain in _chains(characters, phrases) for found in _runs(characters, chain, draws_spaces)
    ]


def _words(
    characters: Characters, words: list[tuple[str, str]], starts: list[int], ends: list[int]
) -> Iterator[tuple[Box, str, str, int]]:
    """Yields each word's box, the white space before it, its text and its index."""
    firsts, lasts = characters.boxes(starts), characters.boxes([end - 1 for end in ends])
    has_right_to_left, is_changed, was_hyphen = (
        bool(RIGHT_TO_LEFT.search(characters.indexed)),
        characters.changed,
        False,
    )
    for (space, text), start, (x0, y0, x1, y1), (u0, v0, u1, v1) in zip(
        words, starts, firsts, lasts, strict=True
    ):
        length = len(text)
        space, was_hyphen = "\n" if was_hyphen else space, text[-1] == "\ufffe"
        if was_hyphen or is_changed:
            text = characters.written(start, start + length)
        if has_right_to_left and not (text.isascii() and text.isalnum()):
            box, text = _two_way_word(characters, start, start + length)
            yield box, space, text, start
            continue
        box = x0 if x0 < u0 else u0, y0 if y0 < v0 else v0, x1 if x1 > u1 else u1, y1 if y1 > v1 else v1
        width, height = box[2] - box[0], box[3] - box[1]
        if height > 2 * (y1 - y0) or width > (y1 - y0) * (length + 1):
            unit = max(x1 - x0, y1 - y0, u1 - u0, v1 - v0)
            if width + height > unit * (length + 2) * 1.2 or min(width, height) > 2 * unit > 0:
                # PDFium has put no space between characters that lie far apart.
                for at, own in enumerate(characters.boxes(range(start, start + length)), start):
                    yield own, space if at == start else "", characters.written(at, at + 1), at
                continue
        yield box, space, text, start


def _two_way_word(characters: Characters, start: int, end: int) -> tuple[Box, str]:
    """Returns the box and text of a word on a page with Hebrew or Arabic, where its first character may lie anywhere in it."""
    x0, y0, x1, y1 = zip(*characters.boxes(range(start, end)), strict=True)
    text = characters.written(start, end)
    # PDFium turns some words round twice, such as Chromium's Arabic. Their first letter is then the leftmost.
    if letters := _RIGHT_TO_LEFT_LETTERS.search(characters.indexed, start, end):
        first, last = letters.start() - start, letters.end() - 1 - start
        if x0[first] < x0[last] and x1[first] < x1[last] and characters.turns(start) == 0:
            turned = "".join(characters.written(i, i + 1) for i in reversed(range(*letters.span())))
            text = (
                characters.written(start, letters.start()) + turned + characters.written(letters.end(), end)
            )
    return (min(x0), min(y0), max(x1), max(y1)), text


def _phrases(
    characters: Characters, words: Iterator[tuple[Box, str, str, int]], draws_spaces: bool
) -> list[_Phrase]:
    phrases: list[_Phrase] = []
    may_join = not RIGHT_TO_LEFT.search(characters.indexed)
    for box, space, text, start in words:
        left, bottom, right, top = box
        if space == " " and may_join and phrases:
            last = phrases[-1]
            x0, y0, x1, y1 = last.box
            height = y1 - y0
            is_near = -0.1 * height < left - x1 < 0.4 * height and -0.2 * height < bottom - y0 < 0.2 * height
            if is_near and not (draws_spaces and characters.is_inferred(start - 1)):
                last.words.append((left, right, " " + text))
                if len(text) > last.longest:
                    last.main, last.longest, y0, y1 = start + len(text) // 2, len(text), bottom, top
                last.box = x0, y0, right, y1
                continue
        phrases.append(
            _Phrase(box, space, [(left, right, " " + text)], start, start + len(text) // 2, len(text))
        )
    return phrases


def _chains(characters: Characters, phrases: list[_Phrase]) -> Iterator[_Chain]:
    chain = None
    for number, phrase in enumerate(phrases):
        if chain and _continues(characters, chain, phrase):
            chain.phrases.append(phrase)
        else:
            if chain:
                yield chain
            turns = characters.turns(phrase.start)
            is_vertical = turns == 0 and _is_vertical(phrases[number : number + 3])
            chain = _Chain(3 if is_vertical else turns, is_vertical, [phrase])
        phrase.box = _FRAMES[chain.turns].box(phrase.box)
        if chain.turns:
            phrase.words = [(phrase.box[0], phrase.box[2], " " + phrase.text)]
    if chain:
        yield chain


def _continues(characters: Characters, chain: _Chain, phrase: _Phrase) -> bool:
    if chain.turns == SLANTED:
        return "\n" not in phrase.space and characters.turns(phrase.start) == SLANTED
    left, top, _, bottom = _FRAMES[chain.turns].box(phrase.box)
    _, last_top, last_right, last_bottom = chain.phrases[-1].box
    height = min(bottom - top, last_bottom - last_top)
    if min(bottom, last_bottom) - max(top, last_top) <= 0.3 * height:
        return False
    # PDFium starts a new line at each superscript, and at each character of some rotated text.
    if "\n" in phrase.space and abs(left - last_right) > 0.6 * height:
        return False
    return chain.is_vertical or characters.turns(phrase.start) == chain.turns


def _is_vertical(phrases: list[_Phrase]) -> bool:
    """Whether these phrases begin a line of Chinese or Japanese that is written downwards."""
    (x0, y0, x1, y1), text = phrases[0].box, phrases[0].words[0][2]
    if text.isascii() or not CJK.search(text):
        return False
    if phrases[0].longest > 1:
        return y1 - y0 > 1.7 * (x1 - x0)
    return len(phrases) == 3 and all(
        CJK.match(lower.text)
        and abs(lower.box[0] + lower.box[2] - x0 - x1) < x1 - x0
        and abs(upper.box[1] - lower.box[3]) < 0.4 * (x1 - x0)
        for upper, lower in pairwise(phrases)
    )


def _runs(characters: Characters, chain: _Chain, draws_spaces: bool) -> Iterator[Found]:
    """Cuts a chain at its wide gaps."""
    phrases = chain.phrases
    whole = len(phrases) > 1 and chain.turns != SLANTED
    is_two_way = whole and bool(
        RIGHT_TO_LEFT.search(characters.indexed, phrases[0].start, phrases[-1].main + 1)
    )
    if is_two_way:
        phrases.sort(key=lambda phrase: phrase.box)
    size = _baseline_and_size(chain, main := _main(phrases), characters.style(main.main))[1] if whole else 1
    gaps = [(after.box[0] - before.box[2]) / size for before, after in pairwise(phrases)]
    # A narrower gap than this is an ordinary space.
    narrow = WIDE_GAP if is_two_way else 0.2 if draws_spaces and max(gaps, default=0) > WIDE_GAP else 0.4
    start = 0
    for at, width in enumerate(gaps, 1):
        phrase = phrases[at]
        if (
            whole
            and not -1.5 < width < narrow
            and _is_apart(characters, phrases, gaps, at, size, draws_spaces)
        ):
            yield _found(characters, chain, phrases[start:at], is_two_way)
            start = at
        elif (
            not is_two_way
            and not phrase.space.strip("\r\n")
            and (not phrase.space or (whole and width < (0.5 if chain.is_vertical else 0.12)))
        ):
            left, right, text = phrase.words[0]
            phrase.words[0] = left, right, text[1:]
    yield _found(characters, chain, phrases[start:], is_two_way)


def _is_apart(
    characters: Characters,
    phrases: list[_Phrase],
    gaps: list[float],
    at: int,
    size: float,
    draws_spaces: bool,
) -> bool:
    """Whether the unusual gap before a phrase ends a run."""
    last, phrase, width = phrases[at - 1], phrases[at], gaps[at - 1]
    if width < 0:
        return phrase.box[0] < last.words[-1][0] + 0.2 * size
    if width > _STRETCHED_SPACE:
        return True
    before, after, is_inferred = (
        last.words[-1][2],
        phrase.words[0][2],
        characters.is_inferred(phrase.start - 1),
    )
    others = gaps[max(0, at - 3) : at - 1] + gaps[at : at + 2]
    # In a justified line all the spaces are equally wide.
    is_even = len(last.words) == len(phrase.words) == 1 and (
        sum(abs(other - width) < 0.04 for other in others) >= min(2, len(others))
        if others
        else not is_inferred
    )
    if is_even and (before.islower() or after.islower()) and not any(map(str.isdigit, before + after)):
        return False
    if width > WIDE_GAP:
        return True
    is_raised = abs(phrase.box[3] - phrase.box[1] - last.box[3] + last.box[1]) > 0.15 * size
    # The marks of Indian and Thai letters are drawn out of turn, and PDFium infers spaces between them.
    if phrase.space != " " or is_raised or _SHAPED.search(before + after):
        return False
    has_ordinary_spaces = len(last.words) > 1 or len(phrase.words) > 1 or (draws_spaces and not is_even)
    return (draws_spaces and is_inferred) or (
        width > 0.5 and has_ordinary_spaces and before[-1] not in ".,;:?!"
    )


def _main(phrases: list[_Phrase]) -> _Phrase:
    return phrases[0] if len(phrases) == 1 else max(phrases, key=lambda phrase: phrase.longest)


def _found(characters: Characters, chain: _Chain, phrases: list[_Phrase], is_two_way: bool) -> Found:
    style, words = (
        characters.style((main := _main(phrases)).main),
        [word for each in phrases for word in each.words],
    )
    words = _in_reading_order(words) if is_two_way else words
    return Found(
        Run(words, *_baseline_and_size(chain, main, style), phrases[0].start, style.is_bold),
        chain.turns,
        style,
    )


def _baseline_and_size(chain: _Chain, phrase: _Phrase, style: Style) -> tuple[float, float]:
    _, top, _, bottom = phrase.box
    size, height = style.size, max(bottom - top, 1)
    if not max(1, height / 4) < size < max(height * 4, 12):  # A Type 3 font has a scale of its own.
        size = height
    baseline = _FRAMES[chain.turns].box((style.x, style.y, style.x, style.y))[1]
    if chain.is_vertical or not top - size < baseline < bottom + size:
        baseline = (top + bottom) / 2 + 0.3 * size
    return baseline, size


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
        [word for _, word in stretch][::-way]
        for way, stretch in groupby(zip(ways, words, strict=True), lambda pair: pair[0] or main)
    ]
    return [word for stretch in stretches[::-main] for word in stretch]
