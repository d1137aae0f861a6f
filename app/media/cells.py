"""Gives the columns of a CSV file their types. A column is typed only if all of it agrees."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from index.errors import InvalidInput, shown

Records = list[tuple[int, dict[str, Any]]]  # A line number, and the row's cells by column.

_MISSING = {"n/a", "#n/a", "na", "null", "nan", "none", "-", "#div/0!", "#value!", "#ref!", "#name?", "#num!"}
_BOOLEANS = {"true": True, "false": False}
_DATE_FORMS = (
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
)
_GROUPING = "'\u2019 \u00a0\u202f"


def _number_pattern(point: str, grouping: str) -> re.Pattern[str]:
    # A leading zero or plus marks a code or a phone number, and so does a length that floats cannot hold.
    whole = rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{grouping}{_GROUPING}]\d{{3}}){{1,4}})"
    return re.compile(rf"[-\u2212]?({whole}([{point}]\d+)?|[{point}]\d+)((?<=\d)[eE][-+]\d\d?)?", re.ASCII)


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def typed_columns(records: Records, names: Sequence[str], delimiter: str) -> Records:
    present = {
        name: [row[name] for _, row in records if name in row and row[name].lower() not in _MISSING]
        for name in names
    }
    points = {
        name: {point for point, pattern in _NUMBERS.items() if all(map(pattern.fullmatch, cells))}
        for name, cells in present.items()
        if cells
    }
    # 1.234 may be a decimal or a thousand. Other columns often show which mark the file uses.
    shown_points = {point for possible in points.values() if len(possible) == 1 for point in possible}
    usual = shown_points.pop() if len(shown_points) == 1 else "." if delimiter == "," else None
    typed = [(line, {name: row[name] for name in names if name in row}) for line, row in records]
    for name, possible in points.items():
        is_boolean = all(cell.lower() in _BOOLEANS for cell in present[name])
        if dates := _iso_dates(present[name]):
            for _, row in typed:
                if (cell := row.pop(name, None)) in dates:
                    row[name] = dates[cell]
        for line, row in typed if is_boolean or possible else ():
            cell = row.pop(name, "-")
            if cell.lower() in _MISSING:
                continue
            if is_boolean:
                row[name] = _BOOLEANS[cell.lower()]
                continue
            point = (
                min(possible)
                if len(possible) == 1
                else usual or ("." if delimiter == "\t" and "," not in cell else None)
            )
            if point is None and re.search("[.,]", cell):
                raise InvalidInput(
                    f"Line {line} has {shown(cell)} under {shown(name)}, which may be a decimal or thousands. "
                    "Save the file with commas between cells, and a point for decimals."
                )
            row[name] = _number(cell, point or ".")
    return typed


def _number(cell: str, point: str) -> int | float:
    bare = (
        re.sub(f"[{',' if point == '.' else '.'}{_GROUPING}]", "", cell)
        .replace("\u2212", "-")
        .replace(",", ".")
    )
    return int(bare) if bare.lstrip("-").isdigit() else float(bare)


def _iso_dates(cells: Sequence[str]) -> dict[str, str] | None:
    """By cell. None unless they are all dates, and can be read in only one way."""
    readings = []
    for form in _DATE_FORMS:
        with suppress(ValueError):
            readings.append({cell: datetime.strptime(cell, form).date().isoformat() for cell in cells})
    return readings[0] if readings and all(reading == readings[0] for reading in readings) else None
