"""JSON Lines: one object a row."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from app.media.formats.json import decoded
from app.media.formats.plain import PlainReader
from app.media.formats.tables.rows import Lines, Record, StreamedTable, too_many_rows
from app.media.reader import Table
from app.runtime.limits import Limits
from index.errors import InvalidInput


class JsonLinesReader(PlainReader):
    def table(
        self, path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> Table:
        return StreamedTable(_JsonRecords(Lines(path, limits), limits), text_field, id_field)


class _JsonRecords:
    def __init__(self, lines: Lines, limits: Limits) -> None:
        self._lines = lines
        self.count = 0
        merged: Record = {}
        for _, record in self:
            self.count += 1
            if self.count > limits.table_rows:
                raise too_many_rows(limits)
            merged |= record
        self.columns = list(merged)

    def __iter__(self) -> Iterator[tuple[int, Record]]:
        for line, text in enumerate(self._lines, 1):
            if not text.isspace():
                try:
                    yield line, decoded(text.removesuffix("\n"), Record)
                except (msgspec.DecodeError, RecursionError) as error:
                    raise InvalidInput(f"Line {line} is not a JSON object: {error}.") from error

    def cells(self, column: str) -> Iterator[tuple[int, Any]]:
        return ((line, record.get(column)) for line, record in self)

    def typed(self, record: Record) -> Record:
        return dict(record)


READER = JsonLinesReader()
