"""Describes what was understood from a query, for the command line and for assistants."""

from collections.abc import Iterable
from typing import Any


def _value(value: Any) -> str:
    if isinstance(value, list):
        return " or ".join(map(_value, value))
    if not isinstance(value, dict):
        return str(value)
    first, last = value.get("from"), value.get("to")
    if first and last:
        return first if first == last else f"{first} to {last}"
    return f"from {first}" if first else f"until {last}"


def described(readings: Iterable[tuple[str, str, Any]]) -> str:
    """Takes the kind, the typed words and the value of each reading."""
    return "; ".join(
        f"“{' '.join(text.split())}” as {kind} {_value(value)}" for kind, text, value in readings
    )
