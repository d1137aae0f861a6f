"""Writes a page's text in the order of reading, with its tables, and without what every page repeats."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from app.media import pipe_tables
from app.media.formats.pdf import columns, forms, hyphens, margins, table_finder
from app.media.formats.pdf.characters import SLANTED, Characters
from app.media.formats.pdf.drawing import Shape, rules_of
from app.media.formats.pdf.geometry import (
    RIGHT_TO_LEFT,
    Frame,
    Line,
    Rules,
    Run,
    are_level,
    gap,
    lines_of,
    runs_of,
)
from app.media.formats.pdf.gibberish import is_gibberish
from app.media.formats.pdf.runs import Found, runs_in
from app.media.formats.pdf.tables import Table

log = logging.getLogger(__name__)
Block = str | Table

_MOST_MARKS, _MOST_COMPOUNDS = 100, 300
_MOST_WORDS = 25_000  # A page with more, such as a map, would take too much memory to arrange. It is read as it was drawn.
# A page goes to OCR if this share of its characters, or this many, are gibberish.
_GIBBERISH_SHARE, _GIBBERISH_CHARACTERS = 0.25, 300
_UNSEEN = re.compile("[\0\x03\x93\x94\x96-\x98]")  # PDFium leaves these out of its own text too.


class Earlier(NamedTuple):
    """What a page needs to know of the pages before it."""

    marks: list[margins.Mark]
    compounds: list[str]
    table: Table | None  # The table that ended the last page, without its rows.
    unfinished_word: str


class PageText(NamedTuple):
    text: str
    printed: str  # With the running heads that `text` leaves out.
    is_gibberish: bool  # If so, `text` has only what is in the page's other fonts.
    earlier: Earlier  # For the next page.


class _Blocks(NamedTuple):
    head: list[Block]
    body: list[Block]
    rest: list[Block]  # The foot, and then any text that is turned another way than the body.
    marks: list[margins.Mark]


def text_of(page: Any, number: int, shapes: list[Shape], earlier: Earlier | None) -> PageText:
    earlier = earlier or Earlier([], [], None, "")
    (fields, notes), arranged, is_garbled = forms.fields_and_notes(page, shapes), None, False
    with closing(page.get_textpage()) as text_page:
        characters = Characters(text_page)
        drawn = _cleaned(characters.text)
        try:
            if len(drawn.split(None, _MOST_WORDS)) <= _MOST_WORDS:
                found = [each for each in runs_in(characters) if each.run.text]
                is_garbled = len(legible := _legible(found)) < len(found)
                arranged = _arranged(page, number, legible, fields, shapes, earlier)
        except (
            ArithmeticError,
            LookupError,
            ValueError,
        ) as error:  # Such as from positions that are infinite.
            log.warning("Page %d of a PDF is read in the order of drawing: %s", number, error)
    head, body, rest, marks = arranged or _Blocks([], [drawn], [field.text for field in fields], [])
    compounds = list(dict.fromkeys(hyphens.compounds(drawn) + earlier.compounds))
    rejoined = partial(hyphens.rejoined, known=set(compounds), context=drawn)
    if earlier.unfinished_word and body and isinstance(body[0], str) and body[0][:1].islower():
        body.insert(0, earlier.unfinished_word)
    texts = [_written(blocks, rejoined) for blocks in (head, body, rest)]
    text = re.sub("\n{3,}", "\n\n", "\n".join(filter(None, texts)))
    # A page that was drawn in the order of reading keeps its own white space, which shows its paragraphs.
    if "|" not in text and _words_by_line(plain := rejoined(drawn)) == _words_by_line(text):
        text = plain
    text = _cleaned("\n".join([text, *notes])).strip()
    table = next((block for block in body[:-4:-1] if isinstance(block, Table)), None)
    later = Earlier(
        list(dict.fromkeys(marks + earlier.marks))[:_MOST_MARKS],
        compounds[:_MOST_COMPOUNDS],
        table._replace(rows=[]) if table else None,
        hyphens.unfinished_word(texts[1]),
    )
    return PageText(text, max(text, drawn.strip(), key=len), is_garbled, later)


def _arranged(
    page: Any,
    number: int,
    found: list[Found],
    fields: list[forms.Field],
    shapes: list[Shape],
    earlier: Earlier,
) -> _Blocks:
    by_turns: dict[int, list[Run]] = defaultdict(list)
    for each in found:
        by_turns[each.turns].append(each.run)
    slanted, arranged = by_turns.pop(SLANTED, []), _Blocks([], [], [], [])
    groups = sorted(by_turns.items(), key=lambda group: -sum(len(run.text) for run in group[1]))
    for at, (turns, runs) in enumerate(groups or [(page.get_rotation() // 90, [])]):
        frame, is_main = Frame(turns, _reads_from_right(runs)), at == 0
        runs = [run.mirrored() for run in runs] if frame.is_mirrored else runs
        if not (lines := lines_of(forms.filled_in(runs, fields, frame) if is_main else runs)):
            continue
        parts = margins.without_repeats(lines, frame.box(page.get_bbox()), number, earlier.marks, not is_main)
        body = _blocks(parts.body, rules_of(shapes, frame), earlier.table if is_main else None)
        (arranged.head if is_main else arranged.rest).extend(_block(line, frame) for line in parts.head)
        (arranged.body if is_main else arranged.rest).extend(_block(each, frame) for each in body)
        arranged.rest.extend(_block(line, frame) for line in parts.foot)
        arranged.marks.extend(parts.marks)
    arranged.rest.extend(run.text for run in slanted)
    return arranged


def _legible(found: list[Found]) -> list[Found]:
    """Leaves out the text in fonts that give gibberish, if there is enough of it to need OCR."""
    fonts: dict[int, list[Found]] = defaultdict(list)
    for each in found:
        fonts[each.style.font].append(each)
    texts = {font: " ".join(each.run.text for each in runs) for font, runs in fonts.items()}
    unmapped = {
        font for font, runs in fonts.items() if sum(each.style.is_unmapped for each in runs) > len(runs) / 2
    }
    bad = {font for font, text in texts.items() if is_gibberish(text, font in unmapped)}
    size = sum(len(texts[font]) for font in bad)
    if size <= min(_GIBBERISH_CHARACTERS, _GIBBERISH_SHARE * sum(map(len, texts.values()))):
        return found
    # A heading in another font with no map is too short to judge.
    return [each for each in found if each.style.font not in bad | unmapped]


def _reads_from_right(runs: list[Run]) -> bool:
    text = "".join(run.text for run in runs)
    count = len(RIGHT_TO_LEFT.findall(text))
    return count > 0 and 2 * count > sum(map(str.isalpha, text))


def _blocks(lines: list[Line], rules: Rules, above: Table | None) -> list[Line | Table]:
    blocks: list[Line | Table] = []
    for region in columns.regions(lines, rules):
        blocks += _untangled(table_finder.blocks(region, rules, None if blocks else above))
    return blocks


def _untangled(blocks: list[Line | Table]) -> Iterator[Line | Table]:
    """Gives lines that overlap each other, as those of a formula do, in the order of drawing."""
    tangle: list[Line] = []
    for block in [*blocks, None]:
        if tangle and not (isinstance(block, Line) and gap(tangle[-1], block) < -0.3):
            if len(tangle) > 1:
                runs = sorted(runs_of(tangle), key=attrgetter("order"))
                ends = [at for at, pair in enumerate(pairwise(runs), 1) if not are_level(*pair)]
                tangle = [
                    Line(sorted(runs[start:end], key=attrgetter("left")))
                    for start, end in pairwise([0, *ends, len(runs)])
                ]
            yield from tangle
            tangle = []
        if isinstance(block, Line):
            tangle.append(block)
        elif block:
            yield block


def _block(found: Line | Table, frame: Frame) -> Block:
    if not isinstance(found, Line):
        return found
    if len(found.runs) == 1:
        return found.runs[0].text
    # A line may be in another language than its page.
    is_reversed = not RIGHT_TO_LEFT.search(found.text) if frame.is_mirrored else _reads_from_right(found.runs)
    return " ".join(run.text for run in found.runs[:: -1 if is_reversed else 1])


def _written(blocks: list[Block], rejoined: Callable[[str], str]) -> str:
    def whole(text: str) -> str:
        return rejoined(_cleaned(text)) if "\n" in text else text

    texts = []
    for block in blocks:
        if isinstance(block, str):
            texts.append(block)
        else:
            header = block.header and [whole(cell) for cell in block.header]
            rows = ([whole(cell) for cell in row] for row in block.rows)
            texts.append(f"\n{pipe_tables.written(header, rows)}\n")
    return whole("\n".join(texts))


def _words_by_line(text: str) -> list[list[str]]:
    return list(filter(None, map(str.split, text.split("\n"))))


def _cleaned(text: str) -> str:
    # PDFium gives a character beyond U+FFFF as its two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return unicodedata.normalize("NFC", _UNSEEN.sub("", re.sub("\r\n?", "\n", text)))
