"""Plain text and Markdown, and what the readers of all documents share."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from app.media.reader import Facts, Reader, Section
from app.media.text import normalised, read_text
from app.runtime.limits import Limits
from index.errors import InvalidInput


class PlainReader(Reader):
    bytes_per_part = 2048  # Only for estimating the number of parts.

    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        return Facts(media_type, None, "text", max(1, math.ceil(path.stat().st_size / self.bytes_per_part)))

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        yield Section("text", read_text(path, limits))


def tidied(text: str, title: str | None = None) -> Section:
    """Makes a section from text that was taken out of markup, without its spare white space."""
    if not (text := spaced(text)) and not title:
        raise InvalidInput("The document has no text.")
    return Section("text", text, title=title)


def numbered(unit: str, texts: Iterable[str], title: str | None = None) -> Iterator[Section]:
    """Yields a numbered section for each slide, chapter or cell. Empty ones use up a number, but are left out."""
    sections = [Section("text", spaced(text), {unit: number}, title) for number, text in enumerate(texts, 1)]
    if not any(section.text for section in sections):
        raise InvalidInput("The document has no text.")
    yield from (section for section in sections if section.text)


def spaced(text: str) -> str:
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?<![ \t])[ \t]+\n", "\n", normalised(text))).strip()


READER = PlainReader()
