"""Dates in ISO 8601, which may be partial: a year, a month, a day, or a time with or without its offset."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

_ISO = re.compile(
    r"(\d{4})(?:-(\d\d)(?:-(\d\d)([T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?)?)?",
    re.ASCII,
)
_WIDEST_OFFSET, _OFFSET_STEP, _CLOCK_SLACK = 14 * 3600, 15 * 60, 5  # In seconds.


class Moment(NamedTuple):
    text: str
    first_day: int  # The ordinals of the first and the last local day that it covers.
    last_day: int
    time: datetime | None = None

    @property
    def second(self) -> int:
        """The local time of day, or 0."""
        return 3600 * self.time.hour + 60 * self.time.minute + self.time.second if self.time else 0

    @property
    def is_partial(self) -> bool:
        return self.first_day != self.last_day

    def covers(self, other: "Moment") -> bool:
        return self.first_day <= other.first_day and other.last_day <= self.last_day

    def days_from(self, other: "Moment") -> int:
        return max(0, self.first_day - other.last_day, other.first_day - self.last_day)

    def differs_only_in_zone(self, other: "Moment") -> bool:
        """Whether the two may be the same instant, on the clocks of two time zones."""
        if not (self.time and other.time):
            return False
        apart = abs((self.time.replace(tzinfo=None) - other.time.replace(tzinfo=None)).total_seconds())
        return (
            apart <= _WIDEST_OFFSET + _CLOCK_SLACK
            and (apart + _CLOCK_SLACK) % _OFFSET_STEP <= 2 * _CLOCK_SLACK
        )


def parsed(value: object) -> Moment | None:
    """Returns None for anything but a real date, since a client may have put any value in `_file`."""
    return _parsed(value) if isinstance(value, str) and len(value) < 40 and value[:4].isdigit() else None


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Moment | None:
    if not (found := _ISO.fullmatch(text)):
        return None
    year, month, day, clock = found.groups()
    try:
        first = date(int(year), int(month or 1), int(day or 1))
        last_month = int(month or 12)
        last = first if day else date(first.year, last_month, monthrange(first.year, last_month)[1])
        return Moment(
            text, first.toordinal(), last.toordinal(), datetime.fromisoformat(text) if clock else None
        )
    except ValueError:
        return None


def as_local(instant: Moment, local: Moment | None = None) -> Moment:
    """Returns a time in UTC in the zone of `local` if that has one, and otherwise in the server's zone."""
    if not (instant.time and instant.time.tzinfo is UTC):
        return instant
    zone = local.time.tzinfo if local and local.time else None
    try:
        return parsed(instant.time.astimezone(zone).isoformat(timespec="seconds")) or instant
    except (OverflowError, OSError, ValueError):
        return instant
