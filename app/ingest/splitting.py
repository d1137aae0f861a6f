"""Splits a long text into passages, at the strongest boundary that the token budget allows."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator

TokenStarts = Callable[[str], list[int]]

_HEADING = re.compile(r"^(?:#{1,6} \S|[^\n]{1,100}\n(?:===+|---+)$)", re.MULTILINE)
# A match ends where the next paragraph, sentence, line or word begins.
_BOUNDARIES = [
    re.compile(r"\n[ \t\r]*\n"),
    re.compile(r"[.!?…।؟][\"')\]”’»]*\s|[。！？][」』）]?"),
    re.compile(r"\n"),
    re.compile(r"[\s、，；]"),
]
_SHORTEST_SECTION, _SHORTEST_PASSAGE = 0.1, 0.5  # Shares of the budget.
_OVERLAP = 0.125


def fits(text: str, tokens: int, token_starts: TokenStarts) -> bool:
    return len(_window(text, 0, tokens, token_starts)) <= tokens


def passages(text: str, tokens: int, token_starts: TokenStarts) -> Iterator[tuple[int, int]]:
    """(start, end) in characters. Everything but white space lies in at least one passage."""
    start = _skip_space(text, 0)
    while start < len(text):
        starts = _window(text, start, tokens, token_starts)
        if len(starts) <= tokens:
            yield start, start + len(text[start:].rstrip())
            return
        limit = max(starts[tokens], start + 1)
        heading = _HEADING.search(text, starts[int(tokens * _SHORTEST_SECTION)] + 1, limit)
        if heading:
            end = following = heading.start()  # A new section needs nothing of the last.
        else:
            end = _boundary(text, starts[int(tokens * _SHORTEST_PASSAGE)], limit, max) or limit
            overlap_from = starts[max(1, bisect_left(starts, end) - int(tokens * _OVERLAP))]
            following = (
                _boundary(text, overlap_from, start + len(text[start:end].rstrip()) - 1, min) or overlap_from
            )
        yield start, start + len(text[start:end].rstrip())
        start = _skip_space(text, max(start + 1, min(following, end)))


def _window(text: str, start: int, tokens: int, token_starts: TokenStarts) -> list[int]:
    """Where the tokens from `start` on begin: all of them, or well over `tokens`."""
    size = 6 * tokens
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
