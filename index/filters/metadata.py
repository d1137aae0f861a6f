"""Metadata as typed rows that SQLite can index."""

import hashlib
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from functools import lru_cache
from typing import Any

from index.errors import InvalidInput
from index.records.types import Metadata

Value = int | float | bytes

_ISO_INSTANT = re.compile(
    r"\d{4}-\d\d-\d\d([Tt ]\d\d:\d\d(:\d\d([.,]\d+)?)?([Zz]|[+-]\d\d(:?\d\d)?)?)?", re.ASCII
)
_PARTIAL_DATE = re.compile(r"(?!0000)\d{4}(-(0[1-9]|1[0-2]))?", re.ASCII)
# In these fields, "1974" and "1974-08" are dates. Elsewhere they could be any code, and are only strings.
FILE_DATES = ("_file.date", "_file.taken_at", "_file.created_at", "_file.modified_at")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Kind(IntEnum):
    CONTAINER = 0  # Only says that an object or array is there.
    BOOLEAN = 1
    NUMBER = 2
    STRING = 3
    INSTANT = 4
    INSTANT_TEXT = 5  # An instant as it was written, for substring matches and for its local time.
    HUGE = 6  # A number too large for SQLite's integers. As floats, neighbouring numbers would be equal.


@lru_cache(maxsize=256)
def path_key(path: str) -> int:
    """Hashes a field's path, so that a long path with many values takes no more space than a short one."""
    return int.from_bytes(hashlib.blake2b(path.encode(), digest_size=8).digest(), "little", signed=True)


def typed(value: bool | int | float | str) -> tuple[Kind, Value]:
    if isinstance(value, bool):
        return Kind.BOOLEAN, int(value)
    if isinstance(value, str):
        if moment := as_moment(value):
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            return Kind.INSTANT, (moment - _EPOCH) // timedelta(microseconds=1)
        return Kind.STRING, value.encode()  # As bytes, so that a NUL does not end it.
    if abs(value) > 1e308 or math.isnan(value):
        raise InvalidInput("Numbers must be finite, and at most 1e308.")
    return (Kind.NUMBER, value) if abs(value) < 2**63 else (Kind.HUGE, as_huge(value))


def as_moment(value: object) -> datetime | None:
    """Parses an ISO date, with or without a time and a zone. Returns None for any other value."""
    if isinstance(value, str) and _ISO_INSTANT.fullmatch(value):
        with suppress(ValueError):
            return datetime.fromisoformat(value.upper())
    return None


def first_day(path: str, value: object) -> str | None:
    """Returns the first day of a year or a month in one of `FILE_DATES`, and None for any other value."""
    is_partial = path in FILE_DATES and isinstance(value, str) and _PARTIAL_DATE.fullmatch(value)
    return f"{value}-01-01"[:10] if is_partial else None


def as_huge(number: int | float) -> bytes:
    """Encodes the number's integer part as bytes that sort in numeric order. Floats of this size have no fraction."""
    return (int(number) + 2**1024).to_bytes(129, "big")


def from_huge(stored: bytes) -> int:
    return int.from_bytes(stored, "big") - (1 << 1024)


def rows(metadata: Metadata) -> set[tuple[int, int, Value, int]]:
    """(path, kind, value, in_array) for every value. A null is the same as no field."""

    def walk(path: str, value: Any, in_array: int) -> Iterator[tuple[int, int, Value, int]]:
        if isinstance(value, dict | list):
            yield path_key(path), Kind.CONTAINER.value, 0, 0
            if isinstance(value, dict):
                for name, inner in value.items():
                    yield from walk(f"{path}.{name}", inner, 0)
            else:
                for inner in value:
                    yield from walk(path, inner, 1)
        elif value is not None:
            kind, stored = typed(value)
            yield path_key(path), kind.value, stored, in_array
            if kind is Kind.INSTANT:
                yield path_key(path), Kind.INSTANT_TEXT.value, value.encode(), in_array

    return {row for name, value in metadata.items() for row in walk(name, value, 0)}


def check_nesting(value: Any, limit: int) -> None:
    level = [value]
    for _ in range(limit + 1):
        containers = [inner for inner in level if isinstance(inner, dict | list)]
        if not containers:
            return
        level = [inner for c in containers for inner in (c.values() if isinstance(c, dict) else c)]
    raise InvalidInput(f"The value is nested more than {limit} deep, which is the limit (--max-nesting).")


def check_numbers(value: Any) -> None:
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, dict | list):
            check_numbers(inner)
        elif isinstance(inner, int | float):
            typed(inner)


def merged(metadata: Metadata, patch: Metadata) -> Metadata:
    """RFC 7396: objects merge, null removes, and anything else replaces."""
    result = dict(metadata)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict):
            before = result.get(name)
            result[name] = merged(before if isinstance(before, dict) else {}, value)
        else:
            result[name] = value
    return result


def composed(earlier: Metadata, later: Metadata) -> Metadata:
    """Returns one merge patch that has the effect of applying `earlier` and then `later`.

    A merge patch cannot replace an object. So if `earlier` removes one and `later` sets it again, the two objects are merged.
    """
    result = dict(earlier)
    for name, value in later.items():
        before = result.get(name)
        result[name] = (
            composed(before, value) if isinstance(before, dict) and isinstance(value, dict) else value
        )
    return result
