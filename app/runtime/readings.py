"""Describes what was understood from a query, for the command line and for assistants."""

import calendar
from collections.abc import Iterable
from typing import Any


def _day(day: str | None) -> str | None:
    """Spells out a day of any year, which ISO 8601 writes as --12-25."""
    return f"{int(day[5:])} {calendar.month_name[int(day[2:4])]}" if day and day.startswith("--") else day


def _value(value: Any) -> str:
    if isinstance(value, list):
        return " or ".join(map(_value, value))
    if not isinstance(value, dict):
        return str(value)
    first, last = _day(value["from"]), _day(value["to"])
    if first and last:
        return first if first == last else f"{first} to {last}"
    return f"from {first}" if first else f"until {last}"


def described(readings: Iterable[tuple[str, str, Any]]) -> str:
    """Takes the kind, the typed words and the value of each reading."""
    return "; ".join(
        f"“{' '.join(text.split())}” as {kind} {_value(value)}" for kind, text, value in readings
    )
