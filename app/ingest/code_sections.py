"""Cuts source code into sections that follow its definitions."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from app.media.definitions import Definition

# What is left of a class after its last method: closing brackets, or Ruby's `end`.
_CLOSING = re.compile(r"(?:[\s})\];,]|\bend\b)*")


class CodeSection(NamedTuple):
    start: int
    end: int
    path: tuple[str, ...]  # Empty between two definitions.


def sections(source: str, definitions: Sequence[Definition]) -> list[CodeSection]:
    """Gives each line to the innermost definition that has it. Everything but white space lies in exactly one section."""
    found: list[CodeSection] = []
    for start, end, path in _runs(source, definitions):
        if not (text := source[start:end]).strip():
            continue
        end = start + len(text.rstrip())
        if found and _CLOSING.fullmatch(text):
            found[-1] = found[-1]._replace(end=end)
        else:
            # The section keeps the indentation of its first line.
            found.append(
                CodeSection(start + text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1, end, path)
            )
    return found


def _runs(source: str, definitions: Sequence[Definition]) -> Iterator[CodeSection]:
    lines = source.split("\n")
    owners: list[Definition | None] = [None] * len(lines)
    for definition in definitions:
        first, last = definition.first_line, min(definition.last_line, len(lines) - 1)
        # A line with several definitions, as in minified code, stays with the first.
        if (holder := owners[first]) is None or holder.first_line != first:
            owners[first : last + 1] = [definition] * (last + 1 - first)
    start = 0
    for owner, own in groupby(zip(owners, lines, strict=True), lambda pair: pair[0]):
        end = start + sum(len(line) + 1 for _, line in own)
        yield CodeSection(start, end, owner.path if owner else ())
        start = end
