"""Gives the columns of a CSV file their types. A column is typed only if all of it agrees."""

import re
from calendar import month_abbr, month_name
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache, partial
from itertools import combinations
from typing import Any

from index.errors import InvalidInput, shown

Converter = Callable[[str], Any]  # Gives None for a cell that marks a missing value.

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


_BARE = {
    ".": str.maketrans("\u2212", "-", "," + _GROUPING),
    ",": str.maketrans("\u2212,", "-.", "." + _GROUPING),
}
_MONTHS = {name: number for names in (month_abbr, month_name) for number, name in enumerate(names) if name}
_DATE_FIELDS = {
    "Y": r"(?P<year>\d{4})",
    "m": r"(?P<month>\d\d?)",
    "d": r"(?P<day>\d\d?)",
    "b": f"(?P<month>{'|'.join(month_abbr[1:])})",
    "B": f"(?P<month>{'|'.join(month_name[1:])})",
}
_USUAL_DATES = {
    form: re.compile(re.sub("%(.)", lambda field: _DATE_FIELDS[field[1]], re.escape(form)), re.ASCII)
    for form in _DATE_FORMS
}


class Column:
    """The types that all of a column's cells so far allow."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.has_values = False
        self.points = set(_NUMBERS)  # The decimal marks under which it is numbers.
        self._is_boolean = True
        self._date_forms = list(_DATE_FORMS)
        self._differing_forms: set[tuple[str, str]] = set()
        self._first_with: dict[str, tuple[int, str]] = {}  # By mark: a line number, and its cell.

    @property
    def may_be_typed(self) -> bool:
        return bool(self.points or self._is_boolean or self._date_forms)

    def add(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        values = [cell for cell in set(cells) if cell and cell.lower() not in _MISSING]
        self.has_values |= bool(values)
        self._is_boolean = self._is_boolean and all(value.lower() in _BOOLEANS for value in values)
        self.points = {point for point in self.points if all(map(_NUMBERS[point].fullmatch, values))}
        for mark in self.points - self._first_with.keys() if len(self.points) > 1 else ():
            if first := next((pair for pair in zip(lines, cells, strict=True) if mark in pair[1]), None):
                self._first_with[mark] = first
        readings = {}
        for form in self._date_forms:
            with suppress(ValueError):
                readings[form] = [_iso_date(form, value) for value in values]
        self._date_forms = list(readings)
        self._differing_forms |= {(a, b) for a, b in combinations(readings, 2) if readings[a] != readings[b]}

    def converter(self, usual_point: str | None, delimiter: str) -> Converter | None:
        """None for a column of text. Dates count only if they can be read in just one way."""
        if self._is_boolean:
            return lambda cell: _BOOLEANS.get(cell.lower())
        if self.points:
            convert: Converter = partial(_number, _BARE[self._point(usual_point, delimiter)])
        elif self._date_forms and self._differing_forms.isdisjoint(combinations(self._date_forms, 2)):
            convert = partial(_iso_date, self._date_forms[0])
        else:
            return None
        return lambda cell: None if cell.lower() in _MISSING else convert(cell)

    def _point(self, usual: str | None, delimiter: str) -> str:
        if len(self.points) == 1:
            return min(self.points)
        unclear = [first for mark, first in self._first_with.items() if mark == "," or delimiter != "\t"]
        if unclear and not usual:
            line, cell = min(unclear)
            raise InvalidInput(
                f"Line {line} has {shown(cell)} under {shown(self.name)}, which may be a decimal or thousands. "
                "Save the file with commas between cells, and a point for decimals."
            )
        return usual or "."


def converters(columns: Sequence[Column], delimiter: str) -> dict[str, Converter]:
    """By name, for the columns that have a type."""
    columns = [column for column in columns if column.has_values]
    # 1.234 may be a decimal or a thousand. Other columns often show which mark the file uses.
    shown_points = {min(column.points) for column in columns if len(column.points) == 1}
    usual = shown_points.pop() if len(shown_points) == 1 else "." if delimiter == "," else None
    return {column.name: convert for column in columns if (convert := column.converter(usual, delimiter))}


def _number(to_bare: dict[int, int | None], cell: str) -> int | float:
    bare = cell.translate(to_bare)
    return int(bare) if bare.lstrip("-").isdigit() else float(bare)


@lru_cache(1 << 15)
def _iso_date(form: str, cell: str) -> str:
    """strptime is slow, so it sees only the unusual spellings."""
    if found := _USUAL_DATES[form].fullmatch(cell):
        year, month, day = found.group("year", "month", "day")
        return date(int(year), _MONTHS.get(month) or int(month), int(day)).isoformat()
    return datetime.strptime(cell, form).date().isoformat()
