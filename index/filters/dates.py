"""SQL that compares the dates in the table `fields` by their own local time.

A date's INSTANT_TEXT row begins with its local day, so the index finds a range of days. Only on a bound's own day is the time of
day worked out.
"""

from calendar import monthrange
from contextlib import suppress
from datetime import UTC, datetime

from index.filters.metadata import Kind, Value, as_moment

Test = tuple[str, tuple[Value, ...]]  # SQL and its parameters, which come after the collection and the path.

_TEXT = "CAST(value AS TEXT)"
_TIME_AND_ZONE = f"replace(replace(replace(upper(substr({_TEXT}, 12)), 'Z', '+'), '-', '+'), ',', '.')"
_TIME = f"substr({_TIME_AND_ZONE}, 1, min(15, instr({_TIME_AND_ZONE} || '+', '+') - 1))"
# The value's local time, in the form that `_written` gives, however the value was spelled.
_LOCAL = f"CAST(substr({_TEXT}, 1, 10) || 'T' || {_TIME} || substr('00:00:00.000000', length({_TIME}) + 1) AS BLOB)"
_YEAR = "[0-9]" * 4
_IS_PARTIAL = f"({_TEXT} GLOB '{_YEAR}' OR {_TEXT} GLOB '{_YEAR}-0[1-9]' OR {_TEXT} GLOB '{_YEAR}-1[0-2]')"
_START = f"CAST({_TEXT} || substr('0000-01-01T00:00:00.000000', length(value) + 1) AS BLOB)"
_DAY_END = b"\xff"  # After a day, it sorts later than every time of that day.


def local_time(value: object) -> datetime | None:
    """Parses an ISO date that has no zone. Returns None for any other value."""
    moment = as_moment(value)
    return None if moment is None or moment.tzinfo else moment


def period(partial: str) -> tuple[datetime, datetime]:
    """Returns the first and the last moment of a year or a month."""
    year, first, last = int(partial[:4]), int(partial[5:] or 1), int(partial[5:] or 12)
    return datetime(year, first, 1), datetime.max.replace(year, last, monthrange(year, last)[1])


def local_beyond(comparison: str, bound: datetime) -> tuple[Test, Test]:
    """Returns the test for the days beyond the bound's own day, and the test for that day."""
    day, kind = _written(bound)[:10], f"kind = {Kind.INSTANT_TEXT:d}"
    others = (
        (f"{kind} AND value >= ?", (day + _DAY_END,))
        if ">" in comparison
        else (f"{kind} AND value < ?", (day,))
    )
    own = f"{kind} AND value >= ? AND value < ? AND {_LOCAL} {comparison} ?"
    return others, (own, (day, day + _DAY_END, _written(bound)))


def local_among(ascending: list[datetime]) -> Test:
    times = tuple(map(_written, ascending))
    places = ",".join("?" * len(times))
    sql = f"kind = {Kind.INSTANT_TEXT:d} AND value >= ? AND value < ? AND {_LOCAL} IN ({places})"
    return sql, (times[0][:10], times[-1][:10] + _DAY_END, *times)


def partial_beyond(comparison: str, bound: datetime) -> Test:
    """Compares the first moment of each year or month. Against a bound with a zone, that moment is in UTC."""
    with suppress(OverflowError):
        bound = bound.astimezone(UTC) if bound.tzinfo else bound
    return f"kind = {Kind.STRING:d} AND {_IS_PARTIAL} AND {_START} {comparison} ?", (_written(bound),)


def _written(moment: datetime) -> bytes:
    return moment.replace(tzinfo=None).isoformat(timespec="microseconds").encode()
