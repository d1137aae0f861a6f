"""Converts a file with anydoc, and writes its blocks as text. Headings become Markdown's, so that splitting can follow them."""

import re
from collections.abc import Iterable, Iterator, Sequence

import anydoc

from app.media.formats.documents import grids, symbols
from index.errors import InvalidInput, TooLarge

# No text has this character. A reader inserts it as a paragraph, to find a place in the file among anydoc's blocks.
SEPARATOR = "\ufdd0"
ENCRYPTED = "The document is encrypted. Save a copy with no password."
_ROMAN = ((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl"))
_ROMAN_UNITS = ((10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"))


def converted(content: bytes, kind: anydoc.Format) -> anydoc.Document:
    try:
        return anydoc.to_document(content, kind)
    except anydoc.EncryptedError as error:
        raise InvalidInput(ENCRYPTED) from error
    except anydoc.ResourceLimitError as error:
        raise TooLarge(f"The document is too large or too deeply nested: {error}.") from error


def with_asides(document: anydoc.Document) -> str:
    """Returns a word processor's text. After a separator come its comments, headers and footers, and after another its notes."""
    parts: list[list[anydoc.Block]] = [[]]
    for block in document.blocks:
        if (content := block.content) and content[-1].text == SEPARATOR:
            parts.append([])
        else:
            parts[-1].append(block)
    body, asides, notes = [*parts, [], []][:3]
    notes += (block for note in document.notes for block in note.blocks)
    return joined([text_of(body), *unseen(_paragraphs(asides), set()), text_of(notes)]).replace(SEPARATOR, "")


def slides(document: anydoc.Document) -> list[str]:
    """Returns each slide's text. anydoc does not report where a slide ends, so each must begin with a separator."""
    return re.split(f"(?m)^[#\\- ]*{SEPARATOR}", text_of(document.blocks))[1:]


def unseen(paragraphs: Iterable[str], seen: set[str]) -> list[str]:
    """Returns the paragraphs that are not in `seen`, and adds them to it. So a footer is read on its first slide only."""
    new = [each for each in dict.fromkeys(map(str.strip, paragraphs)) if each and each not in seen]
    seen.update(new)
    return new


def joined(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))


def text_of(blocks: Iterable[anydoc.Block], between: str = "\n\n") -> str:
    return between.join(filter(None, map(_block, blocks)))


def _paragraphs(blocks: Iterable[anydoc.Block]) -> Iterator[str]:
    """Yields the bare text of each paragraph, for a letterhead's tables and headings are not the document's."""
    for block in blocks:
        if table := block.table:
            cells = (slot.cell for row in table.grid for slot in row)
            yield from _paragraphs(inner for cell in cells if cell for inner in cell.blocks)
        elif listed := block.list:
            yield from _paragraphs(inner for item in listed.items for inner in item.blocks)
        else:
            yield _line(block)


def _block(block: anydoc.Block) -> str:
    if listed := block.list:
        return "\n".join(_list_lines(listed))
    if table := block.table:
        return _table(table)
    line = _line(block)
    return f"{'#' * block.level} {line}" if block.level and line else line


def _line(block: anydoc.Block) -> str:
    return (block.text or _inlines(block.content or ()) or text_of(block.blocks or ())).strip()


def _inlines(inlines: Sequence[anydoc.Inline]) -> str:
    return "".join(map(_inline, inlines))


def _inline(inline: anydoc.Inline) -> str:
    if inline.kind == "line_break":
        return "\n"
    if inline.kind == "checkbox":
        return f"{symbols.box(bool(inline.checked))} "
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


def _table(table: anydoc.Table) -> str:
    rows = [[_cell(cell) for slot in row if (cell := slot.cell)] for row in table.grid]
    return grids.text_of(rows, table.header_rows or None) if table.kind == "data" else grids.prose(rows)


def _cell(cell: anydoc.Cell) -> grids.Cell:
    blocks = cell.blocks
    return grids.Cell(text_of(blocks), cell.col_span, cell.row_span, any(block.level for block in blocks))
