"""Infers the types of a CSV file's columns. A column gets a type only if all of its cells fit that type."""

import re
from calendar import month_abbr, month_name
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from functools import lru_cache, partial
from itertools import combinations
from typing import Any, Literal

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
_CLOCK = re.compile(r",? (\d\d?):(\d\d)(?::(\d\d))?(?:\s?([AaPp])[Mm])?$")
_CURRENCY = re.compile(r"[A-Z]{0,2}\$|[¢£¥\u20a0-\u20bf]|(?<![^\W\d])(?:EUR|USD|GBP|CHF|kr|zł|Kč)(?![^\W\d])")
_WORD = re.compile(r"\D*|\D+[23]\W?|1/\D+|=.*")  # With units such as m2, and formulas.
_TOTAL = re.compile(
    r"(?i)((sub|grand)[ -]?)?(totals?|totaal|totale|sum|summe|somme|suma|gesamt\w*|average|mean|итого|合计|合計)\b.{0,20}"
)
# What a cell looks like, in any country's notation. These only tell a header from data, and convert nothing.
_LIKE_A_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|\d\d?\.?[- ]?[^\W\d]{3,9}\.?[- ]?\d\d(\d\d)?"
    r"|[^\W\d]{3,9} \d\d?, \d{4})([T, ]+\d\d?:\d\d.{0,20})?|\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?"
)
_LIKE_A_NUMBER = re.compile(r"[-+\u2212(]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?(%|\)|-|[CD]R)?")
_LIKE_AN_ADDRESS = re.compile(r"[^\s@]+@[^\s@.]+\.[^\s@]+|https?://\S+")
_GROUPING = "'\u2019 \u00a0\u202f"


def _number_pattern(point: str, grouping: str) -> re.Pattern[str]:
    # A leading zero or plus marks a code or a phone number, and so do more digits than a float can hold. None of these match.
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
        self.points = set(_NUMBERS)  # The decimal marks with which every cell so far parses as a number.
        self._is_boolean = True
        # A column that mixes currencies stays text, as its amounts cannot be compared.
        self._currencies: set[str] = set()
        self._date_forms = list(_DATE_FORMS)
        self._differing_forms: set[tuple[str, str]] = set()
        # For each decimal mark, the line number and text of the first cell that contains it.
        self._first_with: dict[str, tuple[int, str]] = {}

    @property
    def may_be_typed(self) -> bool:
        return bool(self.points or self._is_boolean or self._date_forms)

    def add(self, lines: Sequence[int], cells: Sequence[str], remarks: Sequence[int]) -> None:
        """Rules out the types that these cells do not fit. Words in the rows at `remarks` (units or totals) are ignored."""
        if words := {at for at in remarks if _is_word(cells[at])}:
            cells = ["" if at in words else cell for at, cell in enumerate(cells)]
        values = [cell for cell in set(cells) if cell and cell.lower() not in _MISSING]
        self.has_values |= bool(values)
        self._is_boolean = self._is_boolean and all(value.lower() in _BOOLEANS for value in values)
        amounts = values
        if self.points and (signs := set(_CURRENCY.findall("".join(values)))):
            self._currencies |= signs
            amounts = list(map(_amount, values)) if len(self._currencies) == 1 else values
        self.points = {point for point in self.points if all(map(_NUMBERS[point].fullmatch, amounts))}
        for mark in self.points - self._first_with.keys() if len(self.points) > 1 else ():
            if first := next((pair for pair in zip(lines, cells, strict=True) if mark in pair[1]), None):
                self._first_with[mark] = first
        readings = {}
        for form in self._date_forms:
            with suppress(ValueError):
                readings[form] = [_iso_date(form, value) for value in values]
        self._date_forms = list(readings)
        self._differing_forms |= {(a, b) for a, b in combinations(readings, 2) if readings[a] != readings[b]}

    def converter(self, usual_point: str | None, delimiter: str | None) -> Converter | None:
        """Returns the converter for the column's cells, or None for text. A column of ambiguous dates stays text."""
        convert: Converter
        if self._is_boolean:
            convert = _boolean
        elif self.points:
            if not (point := self._point(usual_point, delimiter)):
                return None
            convert = partial(_money if self._currencies else _number, _BARE[point])
        elif self._date_forms and self._differing_forms.isdisjoint(combinations(self._date_forms, 2)):
            convert = partial(_iso_date, self._date_forms[0])
        else:
            return None
        return partial(_converted, convert)

    def _point(self, usual: str | None, delimiter: str | None) -> str | None:
        if len(self.points) == 1:
            return min(self.points)
        unclear = [first for mark, first in self._first_with.items() if mark == "," or delimiter != "\t"]
        if unclear and not usual:
            if delimiter is None:
                return None
            line, cell = min(unclear)
            raise InvalidInput(
                f"Line {line} has {shown(cell)} under {shown(self.name)}, whose separator could mark either decimals or thousands. "
                "Save the file with commas between cells, and a point for decimals."
            )
        return usual or "."


def converters(columns: Sequence[Column], delimiter: str | None) -> dict[str, Converter]:
    """Returns a converter for each column that has a type, by column name.

    A table with no `delimiter` cannot be saved with another, so its ambiguous numbers stay text instead of being refused.
    """
    columns = [column for column in columns if column.has_values]
    # 1.234 may be a decimal or a thousand. Other columns often show which mark the file uses.
    shown_points = {min(column.points) for column in columns if len(column.points) == 1}
    usual = shown_points.pop() if len(shown_points) == 1 else "." if delimiter == "," else None
    return {column.name: convert for column in columns if (convert := column.converter(usual, delimiter))}


def is_remark(cells: Sequence[str], *, is_first: bool) -> bool:
    """Whether a row gives the units or the totals of the others."""
    if is_first and all(len(cell) <= 16 and _is_word(cell) for cell in cells):
        return True
    return _TOTAL.fullmatch(cells[0] or next(filter(None, cells))) is not None


def kind_of(cell: str) -> Literal["date", "number", "boolean", "address", "word"] | None:
    """Returns what a cell looks like, or None if it has no value."""
    if not cell or cell.lower() in _MISSING:
        return None
    if cell.lower() in _BOOLEANS:
        return "boolean"
    if _LIKE_A_DATE.fullmatch(cell):
        return "date"
    if _LIKE_A_NUMBER.fullmatch(_amount(cell) if _CURRENCY.search(cell) else cell):
        return "number"
    return "address" if _LIKE_AN_ADDRESS.fullmatch(cell) else "word"


def _is_word(cell: str) -> bool:
    return _WORD.fullmatch(cell) is not None and cell.lower() not in _BOOLEANS


def _converted(convert: Converter, cell: str) -> Any:
    try:
        return None if cell.lower() in _MISSING else convert(cell)
    except (KeyError, ValueError):  # A unit, or the name of a total.
        return cell


def _boolean(cell: str) -> bool:
    return _BOOLEANS[cell.lower()]


def _amount(cell: str) -> str:
    """Removes the currency sign, and turns brackets, which accountants put around a debit, into a minus sign."""
    bare = _CURRENCY.sub("", re.sub(rf"\s?({_CURRENCY.pattern})\s?", r"\1", cell), 1)
    return f"-{bare[1:-1]}" if bare[:1] + bare[-1:] == "()" else bare


def _money(to_bare: dict[int, int | None], cell: str) -> int | float:
    return _number(to_bare, _amount(cell))


def _number(to_bare: dict[int, int | None], cell: str) -> int | float:
    bare = cell.translate(to_bare)
    if bare[-1:].isalpha():  # float() would accept "inf".
        raise ValueError(cell)
    return int(bare) if bare.lstrip("-").isdigit() else float(bare)


@lru_cache(1 << 15)
def _iso_date(form: str, cell: str) -> str:
    """Converts a date to ISO 8601. strptime is slow, so it is used only when the regular expressions do not match."""
    if clock := _CLOCK.search(cell):
        hour, minute, second = (int(number or 0) for number in clock.groups()[:3])
        hour = hour % 12 + 12 * (clock[4].lower() == "p") if clock[4] else hour
        return f"{_iso_date(form, cell[: clock.start()])}T{time(hour, minute, second)}"
    if found := _USUAL_DATES[form].fullmatch(cell):
        year, month, day = found.group("year", "month", "day")
        return date(int(year), _MONTHS.get(month) or int(month), int(day)).isoformat()
    return datetime.strptime(cell, form).date().isoformat()
