"""Puts into words when an event takes place, and how it repeats."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

_WEEKDAYS = {
    day[:2].upper(): f"{day}day" for day in ("Mon", "Tues", "Wednes", "Thurs", "Fri", "Satur", "Sun")
}
_UNITS = {
    "SECONDLY": "second", "MINUTELY": "minute", "HOURLY": "hour", "DAILY": "day",
    "WEEKLY": "week", "MONTHLY": "month", "YEARLY": "year",
}  # fmt: skip
_ORDINALS = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", -1: "last", -2: "last but one"}
# vCalendar's frequencies, with what the values after each mean.
_OLD_RULES = {
    "D": ("DAILY", "BYHOUR"), "W": ("WEEKLY", "BYDAY"), "MP": ("MONTHLY", "BYDAY"),
    "MD": ("MONTHLY", "BYMONTHDAY"), "YM": ("YEARLY", "BYMONTH"), "YD": ("YEARLY", "BYYEARDAY"),
}  # fmt: skip
_MOMENT = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(?:T(\d\d):?(\d\d)(?::?(\d\d))?(Z?))?")
_DURATION = re.compile(r"\+?P(?:(\d+)W)?(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?")


@lru_cache(maxsize=256)
def zone_named(name: str) -> tzinfo | None:
    """Finds a time zone by its usual name, by Windows's name, or by a name such as /mozilla.org/20050126_1/Europe/Oslo."""
    folders = name.split("/")
    for start in range(max(0, len(folders) - 3), len(folders) if name else 0):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo("/".join(folders[start:]))
    if not name:
        return None
    from babel.core import get_global

    usual = get_global("windows_zone_mapping").get(name)
    return zone_named(usual) if usual and usual != name else None


def moment(written: str, zone: tzinfo | None, home: tzinfo | None) -> date | None:
    """Reads a calendar's day or time. A time in UTC is moved to `zone` or `home`, and any other time is in `zone`."""
    with suppress(ValueError, OverflowError):
        if found := _MOMENT.match(written.strip()):
            year, month, day, hour, minute, second = (int(number or 0) for number in found.groups()[:6])
            if not found[4]:
                return date(year, month, day)
            time = datetime(year, month, day, hour, minute, min(second, 59), tzinfo=UTC if found[7] else zone)
            return time.astimezone(zone or home or UTC) if found[7] else time
    return None


def after(start: date, duration: str) -> date | None:
    with suppress(OverflowError, ValueError):
        if found := _DURATION.fullmatch(duration):
            weeks, days, hours, minutes, seconds = map(int, found.groups("0"))
            return start + timedelta(weeks=weeks, days=days, hours=hours, minutes=minutes, seconds=seconds)
    return None


def as_iso(start: date) -> str:
    """A time ends in Z only if its local time is not known."""
    is_unplaced = isinstance(start, datetime) and start.tzinfo is UTC
    return start.isoformat().replace("+00:00", "Z") if is_unplaced else start.isoformat()


def period(start: date | None, end: date | None = None) -> str:
    """An `end` that is a day is the first day after the period."""
    if not start:
        return ""
    if not isinstance(start, datetime):
        days = end.toordinal() - start.toordinal() if end else 1
        return f"{_day(start)} to {_day(start + timedelta(days - 1))}" if days > 1 else _day(start)
    words = f"{_day(start)}, {start:%H:%M}"
    if not isinstance(end, datetime) or end == start:
        return words + _zone(start)
    if _zone(end) != _zone(start):
        return f"{words}{_zone(start)} to {period(end)}"
    return f"{words} to {'' if end.date() == start.date() else f'{_day(end)}, '}{end:%H:%M}{_zone(start)}"


def repetition(written: str, zone: tzinfo | None) -> str:
    """Describes a rule such as FREQ=WEEKLY;BYDAY=MO. A rule that is not understood is returned as it is written."""
    rule = dict(re.findall(r"([A-Z]+)=([^;]+)", written.upper())) or _old_rule(written.upper())
    with suppress(KeyError, ValueError):
        unit, interval = _UNITS[rule.pop("FREQ")], int(rule.pop("INTERVAL", 1))
        words = f"every {unit}" if interval == 1 else f"every {interval} {unit}s"
        if days := rule.pop("BYDAY", ""):
            if position := rule.pop("BYSETPOS", ""):
                words += f" on the {_ORDINALS[int(position)]} {' or '.join(map(_weekday, days.split(',')))}"
            else:
                words += f" on {', '.join(map(_weekday, days.split(',')))}"
        if days := rule.pop("BYMONTHDAY", ""):
            words += " on the last day" if days == "-1" else f" on day {days.replace(',', ', ')}"
        if months := rule.pop("BYMONTH", ""):
            words += " in " + ", ".join(f"{date(2000, int(month), 1):%B}" for month in months.split(","))
        if count := int(rule.pop("COUNT", 0)):
            words += f", {count} times" if count > 1 else ", once"
        if last := moment(rule.pop("UNTIL", ""), zone, None):
            words += f", until {_day(last)}"
        return words + "".join(f", {name}={value}" for name, value in rule.items() if name != "WKST")
    return written


def _old_rule(written: str) -> dict[str, str]:
    """Converts a rule of vCalendar, such as "MP1 1+ FR #10"."""
    if not (found := re.fullmatch(r"(D|W|MP|MD|YM|YD)(\d+)(.*?)(?: #(\d+))?(?: (\d{8}\S*))?", written[:200])):
        return {}
    frequency, by = _OLD_RULES[found[1]]
    values = re.sub(r"(\d+)([+-]) ?(?=[A-Z]{2}|$)", r"\2\1", found[3]).replace("LD", "-1").split()
    return {"FREQ": frequency, "INTERVAL": found[2], "COUNT": found[4] or "0", "UNTIL": found[5] or ""} | (
        {by: ",".join(values)} if values else {}
    )


def _weekday(written: str) -> str:
    name = _WEEKDAYS[written[-2:]]
    return f"the {_ORDINALS[int(written[:-2])]} {name}" if written[:-2] else name


def _day(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B} {day.year}"


def _zone(time: datetime) -> str:
    return f" ({time.tzinfo})" if time.tzinfo else ""
