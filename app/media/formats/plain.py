"""Plain text and Markdown, and what the readers of all documents share."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from app.limits import Limits
from app.media.reader import Facts, Reader, Section
from app.media.text import read_text
from index.errors import InvalidInput


class PlainReader(Reader):
    bytes_per_part = 2048  # Only for estimates.

    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        return Facts(media_type, None, "text", max(1, math.ceil(path.stat().st_size / self.bytes_per_part)))

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        yield Section("text", read_text(path, limits))


def tidied(text: str, title: str | None = None) -> Section:
    """Text that was taken out of markup, without its spare white space."""
    text = re.sub(r"\n{3,}", "\n\n", re.sub(r"(?<![ \t])[ \t]+\n", "\n", text)).strip()
    if not text and not title:
        raise InvalidInput("The document has no text.")
    return Section("text", text, title=title)


READER = PlainReader()
