"""Finds the headings above a position in a text. Every format's reader writes headings in Markdown."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePosixPath

from index.records.types import Item

_LINE = re.compile(
    r"""^[ ]{0,3}(?P<fence>```+|~~~+)(?P<language>[^\n]*)
    |^(?P<marks>\#{1,6})[ \t]+(?P<title>\S[^\n]{0,300})$
    |(?:\A|(?<=\n\n))(?P<underlined>[^\s#>|*`~-][^\n]{0,100})\n(?P<rule>===+|---+)[ \t]*$""",
    re.MULTILINE | re.VERBOSE,
)
_LIKELY_LINE = re.compile(r"\n(?=[#=~`-]| {1,3}[`~])")  # Quick to look for, as it starts with a literal.
_FRONT_MATTER = re.compile(r"---[ \t]*\n(?:[^\n]*\n){1,200}?---[ \t]*$", re.MULTILINE)
_CLOSING_MARKS = re.compile(r"[ \t]#+$")
_SPACE = re.compile(r"\s*")
_PROSE_SUFFIXES = ("", ".txt", ".text", ".rst", ".mdx", ".qmd", ".rmd")


def has_headings(item: Item) -> bool:
    """Whether the item's text may have Markdown headings. In a script or a settings file, # starts a comment instead."""
    is_plain = any(medium.type == "text/plain" for medium in item.origin.media)
    return not is_plain or PurePosixPath(item.origin.filename or "").suffix.lower() in _PROSE_SUFFIXES


class Outline:
    def __init__(self, text: str) -> None:
        self._starts: list[int] = []
        self._paths: list[tuple[str, ...]] = [()]
        path: list[tuple[int, str]] = []
        body = -1  # Where the text under the last heading begins.
        for start, end, level, title in _headings(text):
            path = [*(above for above in path if above[0] < level), (level, title)]
            # A passage that opens with several headings lies under the last of them.
            self._starts.append(self._starts[-1] if start == body else start)
            self._paths.append(tuple(title for _, title in path))
            body = space.end() if (space := _SPACE.match(text, end)) else end

    def path_at(self, start: int) -> list[str]:
        return list(self._paths[bisect_right(self._starts, start)])


def _marked_lines(text: str, first: int) -> Iterator[re.Match[str]]:
    for at in chain([first], (line.end() for line in _LIKELY_LINE.finditer(text, first))):
        is_rule = at > first and text.startswith(("===", "---"), at)
        found = _LINE.match(text, text.rfind("\n", 0, at - 1) + 1 if is_rule else at)
        if found and is_rule == bool(found["rule"]):
            yield found


def _fences_and_headings(text: str, first: int) -> Iterator[re.Match[str]]:
    """Yields the lines that open and close blocks of code, and the headings outside those blocks."""
    fence = ""
    for line in _marked_lines(text, first):
        if not fence and not (line["fence"] and "`" in line["language"]):
            fence = line["fence"] or ""
            yield line
        elif fence and (line["fence"] or "").startswith(fence) and not line["language"].strip():
            fence = ""
            yield line


def code_blocks(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each fenced block of code that is closed."""
    fences = (line for line in _fences_and_headings(text, 0) if line["fence"])
    if "```" in text or "~~~" in text:
        for opening, closing in zip(fences, fences, strict=False):
            yield opening.start("fence"), closing.end("fence")


def _headings(text: str) -> Iterator[tuple[int, int, int, str]]:
    """Yields each heading's start, end, level and title. The first heading's start is 0 if no text comes before it."""
    first = front.end() if (front := _FRONT_MATTER.match(text)) else 0
    opening = space.end() if (space := _SPACE.match(text, first)) else first
    for line in _fences_and_headings(text, first):
        if not line["fence"]:
            level = len(line["marks"]) if line["marks"] else 1 + line["rule"].startswith("-")
            title = _CLOSING_MARKS.sub("", (line["title"] or line["underlined"]).strip()).strip()
            yield line.start() * (line.start() != opening), line.end(), level, title
