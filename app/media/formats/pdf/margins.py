"""Finds a page's running heads, feet and page numbers, and leaves out those that an earlier page had."""

import re
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from app.media.formats.pdf.geometry import Box, Line, Run, gap

# As shares of the page's height, from its edge: how far in there may be large type, any text, and a page number.
_LARGE_TYPE, _ANY_TEXT, _PAGE_NUMBER = 0.075, 0.125, 0.2
_MOST_LINES = 4
_PAGE = r"(?:\b(?:page|pages|pg|p|seite|s|blatt|p[aá]gina|p[aá]g|sida|side|sivu|strona|str|strana|sayfa|oldal|trang|стр|страница|с|σελίδα|עמוד|صفحة|sheet)\b\.?:?|第)"
_NUMBER = r"(\d{1,4}|\b[ivxlc]{1,7}\b)"
_OF = r"\s?(?:/|of|von|de|di|sur|van|av|af|z|из|מתוך|من)\s?\d{1,4}"
_NAMED_NUMBER = re.compile(rf"{_PAGE}\s?{_NUMBER}(?![\d.,]\d)|(?<![\d/.])(\d{{1,4}})\s?(?:页|頁|ページ|쪽|\| ?P ?a ?g ?e)", re.I)
_BARE_NUMBER = re.compile(rf"\W*(?:[A-Z]-|\d\d?-)?(?!0){_NUMBER}(?:{_OF})?\W*", re.I)
_NUMBER_AT_END = re.compile(rf"^(\d{{1,3}})\s[|•·–—-]\s|\s[|•·–—-]\s(\d{{1,3}})(?:{_OF})?$|\s(\d{{1,3}})(?:{_OF})$")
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


def without_repeats(lines: list[Line], page: Box, number: int, seen: list[Mark], has_other_text: bool) -> Parts:
    """Divides a page's lines. `seen` has the marks of the pages before it."""
    spaces = _gaps(lines)
    head = _margin(lines, page[1], page[3] - page[1], spaces)
    foot = _margin(lines[len(head) :][::-1], page[3], page[3] - page[1], spaces)[::-1]
    body = lines[len(head) : len(lines) - len(foot)]
    parts, usual = Parts([], body, [], []), median(line.size for line in body or lines)
    for margin, edge, kept in ((head, page[1], parts.head), (foot, page[3], parts.foot)):
        for line in margin:
            marks = [_mark(run, line, number, line.middle - edge) for run in line.runs]
            parts.marks.extend(marks)
            is_seen = [any(_are_alike(mark, other) for other in seen) for mark in marks]
            is_numbered = any(mark.offset is not None and was for mark, was in zip(marks, is_seen, strict=True))
            reach = _PAGE_NUMBER if is_numbered else _LARGE_TYPE if line.size > 1.3 * usual else _ANY_TEXT
            may_go = abs(line.middle - edge) < reach * (page[3] - page[1]) and not _MONEY.search(line.text)
            may_go &= bool(body) or has_other_text or is_numbered or (margin is foot and bool(head))
            new = [run for run, mark, was in zip(line.runs, marks, is_seen, strict=True) if not was and mark.text]
            runs = [
                run
                for run, mark, was in zip(line.runs, marks, is_seen, strict=True)
                if not was or (mark.offset is None and (not may_go or any(_belong(run, other) for other in new)))
            ]
            if runs:
                kept.append(Line(runs))
    return parts


def _margin(lines: list[Line], edge: float, height: float, all_spaces: list[float]) -> list[Line]:
    """Returns the lines at one edge that white space sets apart from the rest. `lines` start from that edge."""
    count = 0
    for at, line in enumerate(lines[:_MOST_LINES]):
        if abs(line.middle - edge) > _PAGE_NUMBER * height:
            break
        if at + 1 == len(lines):
            return lines[:count] if count else lines
        spaces = _gaps(lines[at : at + 4])
        if spaces[0] < 3 and _is_row(line, lines[at + 1 : at + 3], spaces[0]):
            break
        is_numbered = bool(_NAMED_NUMBER.search(line.text) or _BARE_NUMBER.fullmatch(line.text))
        # The space between all the paragraphs, or all the rows, sets nothing apart.
        is_usual = sum(abs(space - spaces[0]) < 0.03 for space in all_spaces) > 2
        if (is_numbered or not is_usual) and spaces[0] > min(min(spaces[1:], default=0) + (0.2 if is_numbered else 0.6), 1.5):
            is_near = abs(line.middle - edge) < _ANY_TEXT * height
            if not at or is_numbered or (is_near and (not count or len(lines) > at + 3)):
                count = at + 1
    return lines[:count]


def _gaps(lines: list[Line]) -> list[float]:
    return [gap(one, other) if one.middle < other.middle else gap(other, one) for one, other in pairwise(lines)]


def _is_row(line: Line, inner: list[Line], space: float) -> bool:
    """Whether a line stands in the same columns as the lines beside it, as a table's header or last row does."""
    if len(line.runs) < 2 or (len(line.runs) == 2 and space > 1.6) or _NAMED_NUMBER.search(line.text):
        return False
    for other in inner:
        overlaps = [sum(run.left < each.right and each.left < run.right for each in other.runs) for run in line.runs]
        is_under_two = any(
            sum(run.left < each.right and each.left < run.right for run in line.runs) > 1 for each in other.runs
        )
        if len(other.runs) > 1 and not is_under_two and (sum(map(bool, overlaps)) > 1 or len(line.runs) > 3):
            return True
    return False


def _mark(run: Run, line: Line, number: int, depth: float) -> Mark:
    text = run.text
    if found := _NAMED_NUMBER.search(text):
        is_page_number = True
    elif found := _BARE_NUMBER.fullmatch(text) or _NUMBER_AT_END.search(text):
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
    return sum(-digit if digit < after else digit for digit, after in zip(digits, [*digits[1:], 0], strict=True))


def _are_alike(one: Mark, other: Mark) -> bool:
    # A chapter's first page often has its number elsewhere.
    return one[:2] == other[:2] and (one.offset is not None or abs(one.depth - other.depth) < 4)


def _belong(one: Run, other: Run) -> bool:
    """Whether a run that repeats is the label of a run that does not."""
    is_value = not any(map(str.islower, other.text)) and any(map(str.isdigit, other.text))
    is_near = max(one.left - other.right, other.left - one.right) < 6 * one.size
    return is_near or (one.left < other.left and (is_value or bool(_LABEL.search(one.text))))
