"""Word processors' files, through anydoc. Headings become Markdown's, so that splitting can follow them."""

import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import anydoc

from app.media.child import allow_memory
from app.media.formats import packages, properties
from app.media.formats.plain import numbered, tidied
from app.media.reader import Facts, Reader, Section
from app.runtime.blobs import checked, size_of
from app.runtime.limits import Limits
from index.errors import InvalidInput, TooLarge

_BYTES_A_PART = 8192  # Only for estimating the number of parts.
_ROMAN = ((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl"))
_ROMAN_UNITS = ((10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"))
SEPARATOR = "\ufdd0"  # No text has this character. It marks where a slide begins.


class OfficeReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        parts = min(100, math.ceil(size_of(path) / _BYTES_A_PART))
        return Facts(media_type, None, "text", parts, properties.of(path))

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        document = self.document(path, limits)
        yield tidied(text_of([*document.blocks, *footnotes(document)]))

    def changed(self, zipped: zipfile.ZipFile, limits: Limits) -> dict[str, Any]:
        """Returns rewritten XML trees, by member name, which replace those ZIP members before anydoc reads the file."""
        return {}

    def document(self, path: Path, limits: Limits) -> anydoc.Document:
        allow_memory(4 * size_of(path))
        with checked(path) as file:
            return self.converted(file, limits)

    def converted(self, file: Any, limits: Limits) -> anydoc.Document:
        with packages.reading("document"):
            if file.read(2) == b"PK":
                with packages.open_zip(file) as zipped:
                    packages.check_markup(zipped, limits)
                    content = packages.repacked(zipped, self.changed(zipped, limits))
            else:
                file.seek(0)
                content = file.read()
            try:
                return anydoc.to_document(content, "rtf" if b"{\\rtf" in content[:16] else None)
            except anydoc.EncryptedError as error:
                raise InvalidInput("The document is encrypted. Save a copy with no password.") from error
            except anydoc.ResourceLimitError as error:
                raise TooLarge(f"The document is too large or too deeply nested: {error}.") from error


class SlideReader(OfficeReader):
    """Reads slides. anydoc does not report where a slide ends, so a separator paragraph is first inserted in each slide."""

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        text = text_of(self.document(path, limits).blocks)
        return numbered("slide", re.split(f"(?m)^[#\\- ]*{SEPARATOR}", text)[1:])


def footnotes(document: anydoc.Document) -> list[anydoc.Block]:
    return [block for note in document.notes for block in note.blocks]


def text_of(blocks: Iterable[anydoc.Block], between: str = "\n\n") -> str:
    return between.join(filter(None, map(_block, blocks)))


def _block(block: anydoc.Block) -> str:
    if block.list:
        return "\n".join(_list_lines(block.list))
    if block.table:
        return "\n".join(_rows(block.table))
    line = (block.text or _inlines(block.content or ()) or text_of(block.blocks or ())).strip()
    return f"{'#' * block.level} {line}" if block.level and line else line


def _inlines(inlines: Sequence[anydoc.Inline]) -> str:
    return "".join(map(_inline, inlines))


def _inline(inline: anydoc.Inline) -> str:
    if inline.kind == "line_break":
        return "\n"
    if inline.kind == "checkbox":
        return "☑ " if inline.checked else "☐ "
    return f" {inline.alt} " if inline.alt else inline.text or _inlines(inline.content or ())


def _list_lines(listed: anydoc.List) -> Iterator[str]:
    for number, item in enumerate(listed.items, listed.start):
        text = text_of(item.blocks, "\n")
        marker = (
            "-" if listed.marker == "bullet" else item.marker_label or f"{_numeral(number, listed.marker)}."
        )
        yield f"{marker} {text}"


def _numeral(number: int, kind: str) -> str:
    if kind == "decimal" or not 0 < number < 4000:
        return str(number)
    letters = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26) if "alpha" in kind else ""
    for value, digits in (*_ROMAN, *_ROMAN_UNITS) if "roman" in kind else ():
        times, number = divmod(number, value)
        letters += digits * times
    return letters.upper() if "upper" in kind else letters


def _rows(table: anydoc.Table) -> Iterator[str]:
    is_data = table.kind == "data"
    for row in table.grid:
        cells = [text_of(slot.cell.blocks, " " if is_data else "\n\n") for slot in row if slot.cell]
        if any(cells):
            yield " | ".join(cells).replace("\n", " ") + " |" if is_data else "\n\n".join(cells)


READER = OfficeReader()
