"""Splits a passage into sentences, and finds those that have the query's words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from index.ranking.query import Hit

# A line has only been wrapped if a small letter follows it, or if it is long and stops after a small letter or a comma.
_LINE_END = r"(?<![^\n]{44}[a-z,])\n\s*(?![a-z\s])|\n\s*(?=[-*•|#])|\n\s*\n"
_END = re.compile(rf"[.!?…।؟][\"')\]”’»]*\s+(?![a-z])|[。！？][」』）]?|{_LINE_END}|\Z")
# In characters. A short piece is a heading, a label or an abbreviation, and belongs with what follows.
_SHORTEST, _LONGEST = 30, 400


class Sentence(NamedTuple):
    start: int
    end: int
    matches: int  # How many different words of the query it has.


def sentences(hit: Hit) -> Iterator[Sentence]:
    text = hit.part.text or ""
    for start, end in _bounds(text):
        if text[start:end].strip():
            marked = {
                text[first:last].casefold() for first, last in hit.highlights or () if start <= first < end
            }
            yield Sentence(start, end, len(marked))


def _bounds(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for end in (found.end() for found in _END.finditer(text)):
        while end - start > _LONGEST:
            limit = start + _LONGEST
            cut = next(filter(None, (text.rfind(gap, start + _SHORTEST, limit) + 1 for gap in "\n ")), limit)
            yield start, cut
            start = cut
        if end - start >= _SHORTEST or end == len(text):
            yield start, end
            start = end
