"""Finds a page's running heads, feet and page numbers, and leaves out those that an earlier page had."""

import re
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from app.media.formats.pdf.geometry import Box, Line, Run, gap

# As shares of the page's height, from its edge: how far in there may be large type, any text, and a page number.
_LARGE_TYPE, _ANY_TEXT, _PAGE_NUMBER = 0.075, 0.125, 0.2
_MOST_LINES, _MOST_RUNS = 4, 30
_PAGE = (
    r"(?:pages?|pg|p|seite|s|blatt|p[aá]g(?:ina)?|sid[ae]|sivu|str(?:[oa]na)?|sayfa|oldal|trang|с|стр(?:аница)?|"
    r"σελίδα|עמוד|صفحة|第)\.?:?"
)
_NUMBER = r"(\d{1,4}|\b[ivxlc]{1,7}\b)"
_OF = r"\s?(?:/|of|von|de|di|sur|van|av|af|z|из|מתוך|من)\s?\d{1,4}"
# "Page 2" on its own, after a separator, or at the end of a title. A sentence that mentions a page does not count.
_NAMED_NUMBER = re.compile(
    rf"(?:^\W*|[|•·–—,-] ?){_PAGE}\s?{_NUMBER}(?={_OF}|\W*$|\s?[|•·–—,页頁-])"
    rf"|\s(?-i:(?=[A-Z])){_PAGE}\s{_NUMBER}(?:{_OF})?$|\s{_PAGE}\s{_NUMBER}{_OF}$"
    r"|(?<![\d/.])(\d{1,4})\s?(?:页|頁|ページ|쪽|\| ?P ?a ?g ?e)",
    re.I,
)
_BARE_NUMBER = re.compile(rf"\W*(?:[A-Z]-|\d\d?-)?(?!0){_NUMBER}(?:{_OF})?\W*", re.I)
_NUMBER_AT_END = re.compile(
    rf"^(\d{{1,3}})\s[|•·–—-]\s|\s[|•·–—-]\s(\d{{1,3}})(?:{_OF})?$|\s(\d{{1,3}})(?:{_OF})$"
)
# A title of three words or more, in small type, with only a space before or after its page number.
_NUMBER_BY_TITLE = re.compile(r"^(\d{1,3})(?: \S+){3}|^(?:\S+ ){3,}(?<![:#.] )(?<!no )(\d{1,3})$", re.I)
_MONEY = re.compile(r"[$€£¥₹]\s?\d|\d\s?[€£]|(?<![\d.])\d[\d,]*[.,]\d\d(?![.\d])(?!\s?[ap]m)", re.I)
_LABEL = re.compile(r"(?:[:#№]|\b(?:no|nr|number|invoice|ref)\.?)$", re.I)
_ROMAN = {"i": 1, "v": 5, "x": 10, "l": 50, "c": 100}


class Mark(NamedTuple):
    """A piece of text in a page's margin."""

    text: str  # Without its page number.
    offset: int | None  # Its page number less the page's position in the file.
    depth: float  # In points from the top of the page, or if negative, from the bottom.


class Parts(NamedTuple):
    head: list[Line]
    body: list[Line]
    foot: list[Line]
    marks: list[Mark]


def without_repeats(
    lines: list[Line], page: Box, number: int, seen: list[Mark], has_other_text: bool
) -> Parts:
    """Divides a page's lines. `seen` has the marks of the pages before it."""
    spaces, known = _gaps(lines), {mark.text for mark in seen}
    head = _margin(lines, page[1], page[3] - page[1], spaces, known)
    foot = _margin(lines[len(head) :][::-1], page[3], page[3] - page[1], spaces, known)[::-1]
    if len(head) == len(lines) and not has_other_text:
        head = []  # A page's only words are no running head.
    body = lines[len(head) : len(lines) - len(foot)]
    parts, usual = Parts([], body, [], []), median(line.size for line in body or lines)
    for margin, edge, kept in ((head, page[1], parts.head), (foot, page[3], parts.foot)):
        for line in margin:
            marks = {
                run: _mark(run, line, number, line.middle - edge, line.size < usual - 0.3)
                for run in line.runs
            }
            parts.marks.extend(marks.values())
            repeats = [run for run, mark in marks.items() if any(_are_alike(mark, other) for other in seen)]
            left_out = [run for run in repeats if marks[run].offset is not None]
            reach = _PAGE_NUMBER if left_out else _LARGE_TYPE if line.size > 1.3 * usual else _ANY_TEXT
            is_outside = abs(line.middle - edge) < reach * (page[3] - page[1])
            is_all_there_is = not (body or has_other_text or left_out or (margin is foot and head))
            if is_outside and not is_all_there_is and not _MONEY.search(line.text):
                new = [run for run, mark in marks.items() if run not in repeats and mark.text]
                left_out += [run for run in repeats if not any(_is_label(run, other) for other in new)]
            if runs := [run for run in line.runs if run not in left_out]:
                kept.append(Line(runs))
        if (
            not margin
        ):  # A line that stands close to the body shows itself as a running head only by repeating.
            line = lines[0 if margin is head else -1]
            parts.marks.extend(Mark(run.text, None, line.middle - edge) for run in line.runs[:3])
    return parts


def _margin(
    lines: list[Line], edge: float, height: float, all_spaces: list[float], known: set[str]
) -> list[Line]:
    """Returns the lines at one edge that white space sets apart from the rest. `lines` start from that edge."""
    count = 0
    for at, line in enumerate(lines[:_MOST_LINES]):
        if abs(line.middle - edge) > _PAGE_NUMBER * height or len(line.runs) > _MOST_RUNS:
            break
        if at + 1 == len(lines):
            return lines[:count] if count else lines
        spaces = _gaps(lines[at : at + 4])
        if spaces[0] < 3 and _is_row(line, lines[at + 1 : at + 3], spaces[0]):
            break
        is_numbered = _names_page(line) or bool(_BARE_NUMBER.fullmatch(line.text))
        # The space between all the paragraphs, or all the rows, sets nothing apart.
        is_usual = sum(abs(space - spaces[0]) < 0.03 for space in all_spaces) > 2
        enough = min(min(spaces[1:], default=0) + (0.2 if is_numbered else 0.6), 1.5)
        is_outermost = not at and abs(line.middle - edge) < _LARGE_TYPE * height and spaces[0] > 0.5
        if (is_outermost and all(run.text in known for run in line.runs)) or (
            spaces[0] > enough and (is_numbered or not is_usual)
        ):
            is_near = abs(line.middle - edge) < _ANY_TEXT * height
            if not at or is_numbered or (is_near and (not count or len(lines) > at + 3)):
                count = at + 1
    return lines[:count]


def _names_page(line: Line) -> bool:
    return any(_NAMED_NUMBER.search(run.text) for run in line.runs)


def _gaps(lines: list[Line]) -> list[float]:
    return [
        gap(one, other) if one.middle < other.middle else gap(other, one) for one, other in pairwise(lines)
    ]


def _is_row(line: Line, inner: list[Line], space: float) -> bool:
    """Whether a line stands in the same columns as the lines beside it, as a table's header or last row does."""
    if len(line.runs) < 2 or (len(line.runs) == 2 and space > 1.6) or _names_page(line):
        return False
    for other in inner:
        overlaps = [
            sum(run.left < each.right and each.left < run.right for each in other.runs) for run in line.runs
        ]
        is_under_two = any(
            sum(run.left < each.right and each.left < run.right for run in line.runs) > 1
            for each in other.runs
        )
        if len(other.runs) > 1 and not is_under_two and (sum(map(bool, overlaps)) > 1 or len(line.runs) > 3):
            return True
    return False


def _mark(run: Run, line: Line, number: int, depth: float, is_small: bool) -> Mark:
    text = run.text
    if found := _NAMED_NUMBER.search(text):
        is_page_number = True
    elif (
        found := _BARE_NUMBER.fullmatch(text)
        or _NUMBER_AT_END.search(text)
        or (_NUMBER_BY_TITLE.search(text) if is_small else None)
    ):
        # Invoices and tickets are numbered in sequence too.
        value = _value(found[found.lastindex or 0])
        is_labelled = any(
            other is not run and other.left < run.left and _LABEL.search(other.text) for other in line.runs
        )
        is_page_number = not is_labelled and (value <= number or (value < 1000 and found.re is _BARE_NUMBER))
    if not found or not is_page_number:
        return Mark(text, None, depth)
    start, end = found.span(found.lastindex or 0)
    return Mark(text[:start] + text[end:], _value(text[start:end]) - number, depth)


def _value(numeral: str) -> int:
    if numeral.isdecimal():
        return int(numeral)
    digits = [_ROMAN.get(letter, 1) for letter in numeral.lower()]
    return sum(
        -digit if digit < after else digit for digit, after in zip(digits, [*digits[1:], 0], strict=True)
    )


def _are_alike(one: Mark, other: Mark) -> bool:
    # A chapter's first page often has its number elsewhere.
    return one[:2] == other[:2] and (one.offset is not None or abs(one.depth - other.depth) < 4)


def _is_label(one: Run, other: Run) -> bool:
    """Whether a run that repeats is the label of a run that does not."""
    is_value = not any(map(str.islower, other.text)) and any(map(str.isdigit, other.text))
    is_near = max(one.left - other.right, other.left - one.right) < 6 * one.size
    is_before_value = one.left < other.left and (is_value or bool(_LABEL.search(one.text)))
    return len(one.text.split()) < 5 and (is_near or is_before_value)
