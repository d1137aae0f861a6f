"""Splits a long text into passages, at the strongest boundary that the token budget allows.

Some boundaries, the anchors, are chosen by the text around them alone, and a passage always ends at one. So an
edit moves only the passages from the anchor before it to the anchor after it.

A table is split between its rows, and a passage that begins among the rows repeats the table's header. A fenced block
of code stays whole, unless it is longer than a passage.
"""

import re
import zlib
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from app.media import pipe_tables
from index.ranking.headings import code_blocks

TokenStarts = Callable[[str], list[int]]

_HEADING = re.compile(r"^(?:#{1,6} \S|[^\n]{1,100}\n(?:===+|---+)$)", re.MULTILINE)
# A match ends where the next paragraph, sentence, line or word begins.
_BOUNDARIES = [
    re.compile(r"\n[ \t\r]*\n"),
    re.compile(r"[.!?…।؟][\"')\]”’»]*\s|[。！？][」』）]?"),
    re.compile(r"\n"),
    re.compile(r"[\s、，；]"),
]
_WITHOUT_SENTENCE_ENDS = str.maketrans(dict.fromkeys(".!?…।؟。！？", "_"))
_WITHOUT_PROSE_MARKS = _WITHOUT_SENTENCE_ENDS | str.maketrans(dict.fromkeys("#=-", "_"))
_ANY_CHARACTER = re.compile(".", re.DOTALL)
_SHORTEST_SECTION, _SHORTEST_AT_ANCHOR, _SHORTEST_PASSAGE = 0.1, 0.25, 0.5  # Shares of the budget.
_OVERLAP, _LONGEST_HEADER = 0.125, 0.5
# An anchor has the highest hash of all boundaries within its reach: this many characters per token of the budget.
_REACH = 4
# In multiples of the reach. In a longer gap between anchors, weaker kinds of boundary become anchors.
_LONGEST_GAP = 4
_RANKED_CHARACTERS = 64


class Passage(NamedTuple):
    start: int
    end: int
    header: str = ""  # The header of the table in which it begins, to be put before it.


class _Tables:
    def __init__(self, text: str, tokens: int, token_starts: TokenStarts) -> None:
        self._text, self._most_tokens, self._token_starts = text, int(tokens * _LONGEST_HEADER), token_starts
        self._found = list(pipe_tables.find(text)) if "|" in text else []
        self._header_of = cache(self._header)

    def masked(self) -> str:
        """Returns a text of the same length in which the only strong boundaries inside a table lie between two rows."""
        pieces, done = [], 0
        for start, first_row, end in self._found:
            table = self._text[start:first_row].replace("\n", "_") + self._text[first_row:end]
            pieces += [self._text[done:start], table.translate(_WITHOUT_SENTENCE_ENDS)]
            done = end
        return "".join([*pieces, self._text[done:]])

    def around(self, position: int) -> pipe_tables.TableBounds | None:
        """Returns the table among whose rows `position` lies."""
        before = bisect_right(self._found, position, key=lambda table: table.first_row)
        return self._found[before - 1] if before and position < self._found[before - 1].end else None

    def header_at(self, position: int) -> str:
        return self._header_of(table) if (table := self.around(position)) else ""

    def _header(self, table: pipe_tables.TableBounds) -> str:
        # An editor pads a Markdown table's cells to align them, which would only cost tokens.
        header = re.sub(r"(?<= ) +|(?<=---)-+", "", self._text[table.start : table.first_row])
        return header if fits(header, self._most_tokens, self._token_starts) else ""


class _CodeBlocks:
    def __init__(self, text: str, tokens: int, token_starts: TokenStarts, *, is_all_code: bool) -> None:
        self._found = [(0, len(text))] if is_all_code else list(code_blocks(text))
        self._fits = cache(lambda start, end: not is_all_code and fits(text[start:end], tokens, token_starts))

    def masked(self, text: str) -> str:
        """Returns a text of the same length in which code has no headings and no sentences."""
        pieces, done = [], 0
        for start, end in self._found:
            pieces += [text[done:start], text[start:end].translate(_WITHOUT_PROSE_MARKS)]
            done = end
        return "".join([*pieces, text[done:]])

    def around(self, position: int) -> tuple[int, int] | None:
        """Returns the block that a cut at `position` would split, if the block fits in one passage."""
        before = bisect_left(self._found, (position,))
        block = self._found[before - 1] if before else (0, 0)
        return block if position < block[1] and self._fits(*block) else None


def fits(text: str, tokens: int, token_starts: TokenStarts) -> bool:
    # A shortcut that avoids tokenising: no tokenizer makes two tokens of one byte.
    if len(text) <= tokens and 2 * len(text.encode()) <= tokens:
        return True
    return len(_window(text, 0, tokens, token_starts)) <= tokens


def passages(
    written: str,
    budget: int,
    token_starts: TokenStarts,
    overlap_tokens: int | None = None,
    *,
    is_code: bool = False,
) -> Iterator[Passage]:
    """Yields passages of at most `budget` tokens. Everything but white space lies in at least one passage."""
    tables = _Tables(written, budget, token_starts)
    blocks = _CodeBlocks(written, budget, token_starts, is_all_code=is_code)
    text, length = blocks.masked(tables.masked()), len(written.rstrip())
    anchors, anchor = _anchors(text, 0, length, _REACH * budget, [*_BOUNDARIES, _ANY_CHARACTER]), 0
    start = _skip_space(text, 0)
    while start < length:
        header = tables.header_at(start)
        tokens = budget - len(token_starts(header)) if header else budget
        overlap = int(tokens * _OVERLAP) if overlap_tokens is None else min(overlap_tokens, tokens // 2)
        starts = _window(written, start, 2 * tokens, token_starts)
        if len(starts) <= tokens:
            yield Passage(start, length, header)
            return
        while anchor < length and anchor <= starts[int(tokens * _SHORTEST_AT_ANCHOR)]:
            anchor = next(anchors, length)
        to_anchor = bisect_left(starts, anchor) if anchor < length else len(starts)
        limit = anchor if to_anchor <= tokens else max(starts[tokens], start + 1)
        if heading := _HEADING.search(text, starts[int(tokens * _SHORTEST_SECTION)] + 1, limit):
            # A passage that starts a new section needs no overlap with the one before.
            end = following = heading.start()
        else:
            if to_anchor <= tokens:
                end = anchor
            else:
                # The last two passages before an anchor share the remaining text, so that neither is very short.
                most = min(tokens, max(to_anchor * 2 // 3, to_anchor - tokens + 2 * overlap))
                limit = max(starts[most], start + 1)
                end = _boundary(text, starts[int(most * _SHORTEST_PASSAGE)], limit, max) or limit
                if tables.around(end) and (row := text.rfind("\n", start, end) + 1):
                    end = row  # A long row is moved whole to the next passage.
            if (block := blocks.around(end)) and block[0] >= start:
                end = block[1] if block[1] <= starts[tokens] or block[0] == start else block[0]
            # A short passage is not repeated whole, however large the overlap is.
            length_in_tokens = bisect_left(starts, end)
            overlap_from = starts[
                min(len(starts) - 1, max(1, length_in_tokens - overlap, length_in_tokens // 2))
            ]
            last = start + len(text[start:end].rstrip()) - 1
            following = _boundary(text, overlap_from, last, min) or overlap_from
            # A row makes sense by itself, so a table's passages need no overlap either.
            is_between_rows = tables.around(last) and "\n" in text[last:end]
            if is_between_rows or _HEADING.match(text, end):
                following = end
            elif (table := tables.around(following)) and table.end <= end:
                following = table.end
            # The next passage starts at a block of code, or after it.
            if not overlap or blocks.around(following) or blocks.around(_skip_space(text, end) + 1):
                following = end
        yield Passage(start, start + len(text[start:end].rstrip()), header)
        start = _skip_space(text, max(start + 1, min(following, end)))


def _anchors(text: str, first: int, last: int, reach: int, patterns: list[re.Pattern[str]]) -> Iterator[int]:
    """Yields the anchors between `first` and `last` in order, at least `reach` from each other and from both ends."""
    before = first
    for anchor in (*_local_maxima(text, first, last, reach, patterns[0]), last):
        if anchor - before > _LONGEST_GAP * reach and patterns[1:]:
            yield from _anchors(text, before, anchor, reach, patterns[1:])
        if anchor != last:
            yield anchor
        before = anchor


def _local_maxima(text: str, first: int, last: int, reach: int, pattern: re.Pattern[str]) -> Iterator[int]:
    """Yields each boundary that ranks above all others within `reach`. Its rank is a hash of the text that follows it."""
    recent: deque[tuple[int, int]] = deque()  # (position, hash), with hashes descending.
    leader = None
    for match in pattern.finditer(text, first + reach, last - reach):
        at = match.end()
        rank = zlib.crc32(text[at : at + _RANKED_CHARACTERS].encode(errors="replace"))
        if leader is not None and at - leader > reach:
            yield leader
            leader = None
        while recent and at - recent[0][0] > reach:
            recent.popleft()
        if not recent or rank >= recent[0][1]:
            leader = at if not recent or rank > recent[0][1] else None
        while recent and recent[-1][1] <= rank:
            recent.pop()
        recent.append((at, rank))
    if leader is not None:
        yield leader


def _window(text: str, start: int, tokens: int, token_starts: TokenStarts) -> list[int]:
    """Returns the offsets of the tokens from `start` on: of more than `tokens` + 8 of them, or of all if the text ends first."""
    size = 6 * tokens + 6
    while True:
        starts = token_starts(text[start : start + size])
        if len(starts) > tokens + 8 or start + size >= len(text):
            return [start + offset for offset in starts]
        size *= 2


def _boundary(text: str, first: int, last: int, choose: Callable[[list[int]], int]) -> int | None:
    for pattern in _BOUNDARIES:
        if ends := [match.end() for match in pattern.finditer(text, first, last)]:
            return choose(ends)
    return None


def _skip_space(text: str, start: int) -> int:
    found = re.compile(r"\S").search(text, start)
    return found.start() if found else len(text)
