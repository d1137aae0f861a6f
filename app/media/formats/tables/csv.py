"""CSV and TSV, as spreadsheets and people write them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress, islice, zip_longest
from pathlib import Path
from typing import Literal

from app.media.formats.plain import PlainReader
from app.media.formats.tables import headers
from app.media.formats.tables.cells import Column, converters, is_remark
from app.media.formats.tables.rows import Lines, Record, StreamedTable, find_column, too_many_rows
from app.media.reader import Table
from app.runtime.limits import Limits
from index.errors import InvalidInput

_DELIMITERS = ",;\t|"
_SAMPLE_CHARACTERS = 500_000
_BATCH_CELLS = 3000

csv.field_size_limit(2**31 - 1)

_Cells = tuple[int, list[str]]  # A line number, and its cells.
_Quoting = Literal[0, 3]


class CsvReader(PlainReader):
    def table(
        self, path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> Table:
        usual = "," if media_type == "text/csv" else "\t"
        return StreamedTable(
            _CsvRecords(Lines(path, limits), usual, limits, text_field, id_field), text_field, id_field
        )


class _CsvRecords:
    """The rows of a CSV file. The constructor reads the whole file, to find its faults and the types of its columns."""

    def __init__(
        self, lines: Lines, usual: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> None:
        self._lines = lines
        # Excel's first line that names the delimiter.
        self._hint = re.match(r'"?sep=(.)"?\n', next(iter(lines)))
        self._delimiter = self._hint[1] if self._hint else _delimiter(_sample(lines), usual)
        self._has_backslashes = False
        self._has_backslashes = _escapes_with_backslashes(self._content, self._delimiter)
        self._quoting = _quoting(self._content(), self._delimiter)
        self._header: list[
            str
        ] = []  # The header's last row, as it is written. It is empty if there is no header.
        self._names: list[str] = []
        self._first_index = self._least_width = 0
        self._find_header([name for name in (text_field, id_field) if name])
        if lines.most_rows > limits.table_rows and next(islice(self._data(), limits.table_rows, None), None):
            raise too_many_rows(limits)
        as_text = {find_column(self._names, name) for name in (text_field or "text", id_field) if name}
        columns = {index: Column(name) for index, name in enumerate(self._names) if name not in as_text}
        self.count, self.columns = self._survey(columns)
        self._converters = converters(list(columns.values()), self._delimiter)
        self._untyped = [column.name for column in columns.values() if column.name not in self._converters]

    def __iter__(self) -> Iterator[tuple[int, Record]]:
        names = self._names
        for line, cells in self._data():
            record = dict(zip(names, cells, strict=False))
            yield line, {name: cell for name, cell in record.items() if cell} if "" in cells else record

    def cells(self, column: str) -> Iterator[tuple[int, str | None]]:
        index = self._names.index(column)
        return ((line, cells[index] if index < len(cells) else None) for line, cells in self._data())

    def typed(self, record: Record) -> Record:
        values = {name: record[name] for name in self._untyped if name in record}
        for name, convert in self._converters.items():
            if name in record and (value := convert(record[name])) is not None:
                values[name] = value
        return values

    def _find_header(self, named: list[str]) -> None:
        top = [headers.TopRow(*row) for row in islice(self._all_cells(), headers.SAMPLE_ROWS)]
        if not top:
            return
        header = headers.find(top, named)
        if headers.is_data(top, header, named):
            self._names = headers.column_names([""] * max(len(row.cells) for row in top))
            self._least_width = min(len(row.cells) for row in top[:-1] or top)
        else:
            self._header, self._first_index = top[header.last].cells, header.last + 1
            self._names = headers.column_names(header.cells)
            self._least_width = sum(map(bool, self._header))

    def _content(self) -> Iterable[str]:
        lines = chain(["\n"], islice(self._lines, 1, None)) if self._hint else self._lines
        return map(_with_doubled_quotes, lines) if self._has_backslashes else lines

    def _all_cells(self) -> Iterator[_Cells]:
        return _cells(self._content(), self._delimiter, self._quoting, strict=True)

    def _data(self) -> Iterator[_Cells]:
        rows = islice(self._all_cells(), self._first_index, None)
        # Tables that were pasted together repeat the header.
        return (row for row in rows if row[1] != self._header)

    def _survey(self, columns: dict[int, Column]) -> tuple[int, list[str]]:
        """Returns the number of rows and the columns that have a value, and gives the cells to `columns` to infer their
        types.

        A stray quote is reported in preference to a row of the wrong width, which it may have caused.
        """
        width, count, ragged, last = len(self._names), 0, None, None
        first_lines: dict[int, int] = {}  # For each column, the first line where it has a value.
        rows = self._data()
        while batch := list(islice(rows, 1 + _BATCH_CELLS // max(1, width))):
            lines, cells_by_row = zip(*batch, strict=True)
            remarks = [
                at for at, cells in enumerate(cells_by_row) if is_remark(cells, is_first=not count + at)
            ]
            count, last = count + len(batch), batch[-1]
            if not ragged and max(map(len, cells_by_row)) > width:
                ragged = next((row for row in batch if any(row[1][width:])), None)
            for index, cells in enumerate(islice(zip_longest(*cells_by_row, fillvalue=""), width)):
                if index not in first_lines and any(cells):
                    first_lines[index] = next(compress(lines, cells))
                if index in columns and columns[index].may_be_typed:
                    columns[index].add(lines, cells, remarks)
        if last and not ragged and self._is_cut_off(last):
            ragged = last
        if ragged:
            others = "the header has" if self._header else "the first rows have"
            raise InvalidInput(
                f"Line {ragged[0]} has {len(ragged[1])} cells, but {others} {width}. "
                f"The file may be cut off, or a cell with {self._delimiter!r} may lack its quotes."
            )
        return count, [self._names[i] for i in sorted(first_lines, key=lambda i: (first_lines[i], i))]

    def _is_cut_off(self, last: _Cells) -> bool:
        is_short = len(last[1]) < self._least_width
        # The short row must be the file's very last, since a repeated header may follow the last row of data.
        return is_short and not self._lines.ends_with_newline and last == max(self._all_cells())


def _cells(lines: Iterable[str], delimiter: str, quoting: _Quoting, *, strict: bool) -> Iterator[_Cells]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cells := list(map(str.strip, cells))):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(f"The row at line {line} has a stray quote, or is cut off: {error}.") from error


def _parses(lines: Iterable[str], delimiter: str) -> bool:
    try:
        for _ in csv.reader(lines, delimiter=delimiter, strict=True):
            pass
    except csv.Error:
        return False
    return True


def _quoting(lines: Iterable[str], delimiter: str) -> _Quoting:
    """Chooses the quoting mode. Spreadsheets quote a TSV's cells as in CSV, but most programs write quote marks literally."""
    return csv.QUOTE_NONE if delimiter == "\t" and not _parses(lines, delimiter) else csv.QUOTE_MINIMAL


def _escapes_with_backslashes(lines: Callable[[], Iterable[str]], delimiter: str) -> bool:
    """Whether quotes are escaped with backslashes, as in database exports.

    A quoted path that ends in a backslash looks the same, so the file must also fail to parse without the escapes.
    """
    if not any('\\"' in line for line in lines()) or _parses(lines(), delimiter):
        return False
    return _parses(map(_with_doubled_quotes, lines()), delimiter)


def _with_doubled_quotes(line: str) -> str:
    return re.sub(r'\\([\\"])', lambda escape: '""' if escape[1] == '"' else "\\", line)


def _sample(lines: Lines) -> str:
    sample = io.StringIO()
    for line in lines:
        sample.write(line[: _SAMPLE_CHARACTERS - sample.tell()])
        if sample.tell() == _SAMPLE_CHARACTERS:
            break
    return sample.getvalue()


def _delimiter(sample: str, usual: str) -> str:
    """Returns the delimiter that splits the most rows into the same number of cells (at least two), or else `usual`."""

    def evenness(delimiter: str) -> tuple[float, bool, int]:
        rows = _cells(io.StringIO(sample), delimiter, _quoting(io.StringIO(sample), delimiter), strict=False)
        widths = [len(cells) for _, cells in islice(rows, headers.SAMPLE_ROWS)]
        width, count = max(Counter(widths).items(), key=lambda pair: (pair[1], pair[0]), default=(1, 0))
        # In a tie the comma loses, as decimal commas can be that regular.
        return (count / len(widths) if width > 1 else 0), delimiter != ",", width

    best, (first, _, rest) = max(_DELIMITERS, key=evenness), sample.lstrip().partition("\n")
    # The file is one column of prose if its header lacks the delimiter, and its rows use the delimiter only as punctuation.
    if best not in first and (
        first.strip('" ').lower() == "text" or rest.count(best) == rest.count(f"{best} ")
    ):
        return usual
    return best if evenness(best)[0] >= 0.5 else usual


READER = CsvReader()
