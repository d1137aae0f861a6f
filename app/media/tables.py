"""CSV, TSV and JSON Lines, as rows of typed values."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal

import msgspec

from app.limits import Limits
from app.media.cells import typed_columns
from app.media.kinds import Blob
from app.media.reader import Row
from app.media.text import read_text
from index.errors import InvalidInput, nearest, shown

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200

csv.field_size_limit(2**31 - 1)

_Record = tuple[int, list[str]]  # A line number, and its cells.


def rows(
    blob: Blob, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
) -> list[Row]:
    """With no `text_field`, the column named text is used, or else all of the row."""
    content = read_text(blob, limits)
    if fenced := re.fullmatch(r"\s*```\w*(\n.*\n)```\s*", content, re.DOTALL):  # Pasted from a chat.
        content = fenced[1]
    if media_type == "application/jsonl":
        written = typed = list(_json_records(content))
    else:
        written, typed = _csv_records(content, media_type, text_field, id_field)
    if not written:
        raise InvalidInput("The table has no rows.")
    columns = list(dict.fromkeys(name for _, record in written for name in record))
    text_column = _column(columns, text_field, "text_field") if text_field else _find(columns, "text")
    id_column = _column(columns, id_field, "id_field") if id_field else None
    found, lines_by_id = [], dict[str, int]()
    for number, ((line, record), (_, values)) in enumerate(zip(written, typed, strict=True), 1):
        row_id = _text(record.get(id_column)).strip() if id_column else None
        if row_id == "":
            raise InvalidInput(f"Line {line} has no {shown(id_column)}.")
        if row_id and lines_by_id.setdefault(row_id, line) != line:
            raise InvalidInput(f"Lines {lines_by_id[row_id]} and {line} have the same id, {shown(row_id)}.")
        text = _text(record.get(text_column or "")).strip()
        text = text or "\n".join(f"{name}: {_text(value)}" for name, value in record.items() if _text(value))
        others = {name: value for name, value in values.items() if name not in (text_column, id_column)}
        found.append(Row(number, row_id, text, others))
    return found


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _find(columns: Sequence[str], wanted: str) -> str | None:
    return (
        wanted
        if wanted in columns
        else next((name for name in columns if _plain(name) == _plain(wanted)), None)
    )


def _column(columns: Sequence[str], wanted: str, param: str) -> str:
    if found := _find(columns, wanted):
        return found
    hint = (
        f" Did you mean {shown(nearest(wanted, columns))}? The columns are {shown(columns)}."
        if columns
        else ""
    )
    raise InvalidInput(f"The table has no column {shown(wanted)}.{hint}", param)


def _json_records(content: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, text in enumerate(content.split("\n"), 1):
        if text.strip():
            try:
                yield line, msgspec.json.decode(text, type=dict[str, Any])
            except (msgspec.DecodeError, RecursionError) as error:
                raise InvalidInput(f"Line {line} is not a JSON object: {error}.") from error


def _records(content: str, delimiter: str, *, strict: bool) -> Iterator[_Record]:
    quoting: Literal[0, 3] = (
        csv.QUOTE_MINIMAL if delimiter != "\t" or _quotes_are_syntax(content) else csv.QUOTE_NONE
    )
    source = io.StringIO(content)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, quoting=quoting, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(f"The row at line {line} has a stray quote, or is cut off: {error}.") from error


def _quotes_are_syntax(content: str) -> bool:
    """Spreadsheets quote the cells of a TSV as in CSV; most programs write a quote as it is."""
    try:
        for _ in csv.reader(io.StringIO(content), delimiter="\t", strict=True):
            pass
    except csv.Error:
        return False
    return True


def _delimiter(content: str, usual: str) -> str:
    """The one that cuts most rows into the same number of cells, more than one."""

    def evenness(delimiter: str) -> tuple[float, bool, int]:
        sample = [
            len(cells)
            for _, cells in islice(_records(content[:500_000], delimiter, strict=False), _SAMPLE_ROWS)
        ]
        width, count = max(Counter(sample).items(), key=lambda entry: (entry[1], entry[0]), default=(1, 0))
        # In a tie the comma loses, as decimal commas can be that regular.
        return (count / len(sample) if width > 1 else 0), delimiter != ",", width

    best = max(_DELIMITERS, key=evenness)
    return best if evenness(best)[0] >= 0.5 else usual


def _header_place(records: list[_Record], named: list[str]) -> int:
    """Titles and notes above the header fill fewer cells than it does."""
    top = [[cell for cell in cells if cell] for _, cells in records[:_SAMPLE_ROWS]]
    usual = Counter(map(len, top)).most_common()
    width = max(size for size, count in usual if count == usual[0][1])
    full = [place for place, cells in enumerate(top) if len(cells) >= width]
    return next((p for p in full if named and all(_find(top[p], name) for name in named)), full[0])


def _csv_records(
    content: str, media_type: str, text_field: str | None, id_field: str | None
) -> tuple[list[tuple[int, dict[str, Any]]], list[tuple[int, dict[str, Any]]]]:
    """Each row twice: as written, and typed."""
    if declared := re.match(r'"?sep=(.)"?\n', content):  # Excel's hint.
        content, delimiter = content[declared.end() - 1 :], declared[1]
    else:
        delimiter = _delimiter(content, "," if media_type == "text/csv" else "\t")
    records = list(_records(content, delimiter, strict=True))
    if not records:
        return [], []
    place = _header_place(records, [name for name in (text_field, id_field) if name])
    header = records[place][1]
    names = [name or f"column_{number}" for number, name in enumerate(header, 1)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidInput(f"Line {records[place][0]}, the header, has two columns named {shown(twice[0])}.")
    written: list[tuple[int, dict[str, Any]]] = []
    for line, cells in records[place + 1 :]:
        is_last_and_open = line == records[-1][0] and not content.endswith("\n")
        if any(cells[len(names) :]) or (
            len(cells) < len([name for name in header if name]) and is_last_and_open
        ):
            raise InvalidInput(
                f"Line {line} has {len(cells)} cells, but the header has {len(names)}. "
                f"The file may be cut off, or a cell with {delimiter!r} may lack its quotes."
            )
        if cells != header:  # Pasted tables repeat it.
            written.append((line, {name: cell for name, cell in zip(names, cells, strict=False) if cell}))
    as_text = {_find(names, name) for name in (text_field or "text", id_field) if name}
    return written, typed_columns(written, [name for name in names if name not in as_text], delimiter)
