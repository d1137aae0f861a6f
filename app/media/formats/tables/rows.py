"""What all tables share: their lines, the choice of columns, and ids. No row is held in memory."""

import codecs
import io
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np

from app.media import charsets
from app.media.reader import Row
from app.media.text import TextFile
from app.runtime.blobs import Blob, opened, size_of
from app.runtime.limits import Limits
from index.errors import InvalidInput, TooLarge, nearest, shown

# Unicode needs no declaration, and .NET programs often declare UTF-16 but write UTF-8.
_DECLARED_ENCODING = re.compile(
    rb"""(?i)<(?:\?xml[^>]*encoding|meta[^>]*charset)\s*=\s*["']?(?!utf|unicode)(\w[\w-]*)"""
)
_MARKUP_BLOCK = 1 << 18

Record = dict[str, Any]  # A row's cells by column.


class Records(Protocol):
    """The rows of one format, already found to be well formed."""

    count: int
    columns: list[str]  # The columns that have a value in at least one row.

    def __iter__(self) -> Iterator[tuple[int, Record]]:
        """(line number, the row as it is written)."""

    def cells(self, column: str) -> Iterator[tuple[int, Any]]:
        """(line number, one column's cell or None)."""

    def typed(self, record: Record) -> Record:
        """Returns a new record, with each cell converted to its column's type."""


class Lines:
    """A table's lines, which can be iterated many times. A Markdown fence around a table pasted from a chat is left out."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self._text = TextFile(path, limits)
        self._fenced = self._inside_fence()
        self.most_rows = self._text.line_count
        self.ends_with_newline = bool(self._fenced) or self._text.ends_with_newline

    def __iter__(self) -> Iterator[str]:
        return chain(["\n"], islice(self._all(), *self._fenced)) if self._fenced else self._all()

    def _all(self) -> Iterator[str]:
        return chain.from_iterable(map(io.StringIO, self._text.blocks()))

    def _inside_fence(self) -> tuple[int, int] | None:
        filled = ((number, line) for number, line in enumerate(self._all()) if not line.isspace())
        first, opening = next(filled)
        if not re.fullmatch(r"\s*```\w*\n", opening):
            return None
        last, closing = max(filled, default=(first, ""))
        return (first + 1, last) if last > first + 1 and closing.rstrip() == "```" else None


class StreamedTable:
    def __init__(
        self, records: Records, text_field: str | None, id_field: str | None, sheet: str | None = None
    ) -> None:
        if not records.count:
            raise InvalidInput("The table has no rows.")
        self._records, self._sheet, columns = records, sheet, records.columns
        self._text_column = (
            _column(columns, text_field, "text_field") if text_field else find_column(columns, "text")
        )
        self._id_column = _column(columns, id_field, "id_field") if id_field else None
        if self._id_column:
            self._check_ids(self._id_column)

    def __len__(self) -> int:
        return self._records.count

    def __iter__(self) -> Iterator[Row]:
        text_column, id_column, typed = self._text_column, self._id_column, self._records.typed
        for number, (line, record) in enumerate(self._records, 1):
            row_id = _text(record.get(id_column)).strip() if id_column else None
            text = _text(record.get(text_column or "")).strip() or "\n".join(
                [f"{name}: {cell}" for name, value in record.items() if (cell := _text(value))]
            )
            values = typed(record)
            if id_column is not None and id_column != text_column:
                values.pop(id_column, None)
            position = list(record).index(text_column) if text_column in record else None
            if text_column is not None:
                values.pop(text_column, None)
            yield Row(number if self._sheet is None else line, row_id, text, values, self._sheet, position)

    def _ids(self, column: str) -> Iterator[tuple[int, str]]:
        return ((line, _text(cell).strip()) for line, cell in self._records.cells(column))

    def _check_ids(self, column: str) -> None:
        """Raises if an id is missing or repeated.

        Only hashes are held, and the file is read again to find the lines at fault.
        """
        hashes = np.sort(array("q", (hash(row_id) for _, row_id in self._ids(column))))
        repeated = set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())
        if not repeated and hash("") not in hashes:
            return
        lines_by_id: dict[str, int] = {}
        for line, row_id in self._ids(column):
            if not row_id:
                raise InvalidInput(f"Line {line} has no {shown(column)}.")
            if hash(row_id) in repeated and lines_by_id.setdefault(row_id, line) != line:
                raise InvalidInput(
                    f"Lines {lines_by_id[row_id]} and {line} have the same id, {shown(row_id)}."
                )


def markup_blocks(path: Path, limits: Limits) -> Iterator[str]:
    """Yields the text of an XML or HTML file, in the encoding that it declares, if its bytes fit that encoding."""
    blob: Blob = path
    with opened(path) as file:
        declared = _DECLARED_ENCODING.search(head := file.read(4096))
        if declared and not head.startswith(codecs.BOM_UTF8) and size_of(path) <= limits.json_bytes:
            blob = charsets.decoded(head + file.read(), declared[1].decode()).encode("utf-8-sig")
    for block in TextFile(blob, limits).blocks():
        # An export may be one long line, and a parser holds the tree of all that it is given at once.
        start = 0
        while start < len(block):
            end = block.find("<", start + _MARKUP_BLOCK)
            end = len(block) if end < 0 else end
            yield block[start:end]
            start = end


def too_many_rows(limits: Limits) -> TooLarge:
    return TooLarge(f"The table has {limits.table_rows + 1:,} rows or more, {limits.over('table_rows')}.")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def find_column(columns: Sequence[str], wanted: str) -> str | None:
    return (
        wanted
        if wanted in columns
        else next((name for name in columns if _plain(name) == _plain(wanted)), None)
    )


def _column(columns: Sequence[str], wanted: str, param: str) -> str:
    if found := find_column(columns, wanted):
        return found
    hint = (
        f" Did you mean {shown(nearest(wanted, columns))}? The columns are {shown(columns)}."
        if columns
        else ""
    )
    raise InvalidInput(f"The table has no column {shown(wanted)}.{hint}", param)
