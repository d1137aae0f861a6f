"""The days that a month, a season, a holiday or "last week" covers."""

import calendar
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

Days = tuple[date, date]  # The first and the last.
LEAP_YEAR = 2000  # The year in which yearly ranges are given.

_SEASON_STARTS = {"spring": 3, "summer": 6, "autumn": 9, "winter": 12}
_SOUTHERN_ZONES = (
    "Australia/", "Antarctica/", "America/Argentina/", "America/Buenos_Aires", "America/Sao_Paulo", "America/Santiago",
    "America/Montevideo", "America/Asuncion", "America/La_Paz", "America/Lima", "America/Punta_Arenas", "America/Bahia",
    "America/Campo_Grande", "America/Cuiaba", "Brazil/", "Chile/", "NZ", "Pacific/Auckland", "Pacific/Chatham",
    "Pacific/Fiji", "Pacific/Noumea", "Africa/Johannesburg", "Africa/Windhoek", "Africa/Gaborone", "Africa/Harare",
    "Africa/Lusaka", "Africa/Maputo", "Africa/Maseru", "Africa/Mbabane", "Indian/Antananarivo", "Indian/Mauritius",
    "Indian/Reunion", "Atlantic/Stanley",
)  # fmt: skip
# Each holiday's month and day, and the days before and after it that people count in.
_HOLIDAYS = {
    "christmas": (12, 25, 5, 3),
    "christmas_eve": (12, 24, 0, 0),
    "christmas_day": (12, 25, 0, 0),
    "boxing_day": (12, 26, 0, 0),
    "orthodox_christmas": (1, 7, 1, 1),
    "new_year": (1, 1, 1, 1),
    "new_years_eve": (12, 31, 0, 1),
    "valentine": (2, 14, 1, 1),
    "st_patrick": (3, 17, 1, 1),
    "july_4": (7, 4, 1, 1),
    "halloween": (10, 31, 3, 1),
    "bonfire_night": (11, 5, 2, 2),
    # These two follow the lunar calendar, and are given all the days on which they can fall.
    "lunar_new_year": (2, 5, 16, 18),
    "mid_autumn": (9, 22, 15, 16),
}


class DateRange(NamedTuple):
    """An open end is None. If `is_yearly`, only months and days count, and `last` may be earlier in the year than `first`."""

    first: date | None
    last: date | None
    is_yearly: bool = False


class Occasion(NamedTuple):
    """Something that comes every year."""

    days_in: Callable[[int], Days]
    is_movable: bool = False
    is_in_two_years: bool = False  # "Winter 2023" may be the one that began in 2022.

    def of_year(self, year: int) -> list[Days]:
        return [self.days_in(each) for each in range(year - self.is_in_two_years, year + 1)]

    def yearly(self) -> DateRange:
        if not self.is_movable:
            return DateRange(*self.days_in(LEAP_YEAR), is_yearly=True)
        firsts, lasts = zip(*map(self.days_in, range(2000, 2040)), strict=True)
        first, last = min(d.replace(LEAP_YEAR) for d in firsts), max(d.replace(LEAP_YEAR) for d in lasts)
        return DateRange(first, last, is_yearly=True)

    def near(self, today: date, shift: int) -> Days:
        """Returns the last one that has ended (-1), the present one or this year's (0), or the next to begin (1)."""
        around = [self.days_in(today.year + offset) for offset in (-2, -1, 0, 1, 2)]
        if shift < 0:
            return max(days for days in around if days[1] < today)
        if shift > 0:
            return min(days for days in around if days[0] > today)
        return next((days for days in around if days[0] <= today <= days[1]), around[2])

    def latest(self, today: date) -> Days:
        """Returns the last one that has begun."""
        return max(
            days for offset in (-2, -1, 0, 1) if (days := self.days_in(today.year + offset))[0] <= today
        )


def months(year: int, month: int, count: int = 1) -> Days:
    """`month` may lie outside 1 to 12, and then counts on into other years."""
    first_year, first = divmod(year * 12 + month - 1, 12)
    last_year, last = divmod(year * 12 + month + count - 2, 12)
    return date(first_year, first + 1, 1), date(
        last_year, last + 1, calendar.monthrange(last_year, last + 1)[1]
    )


def years(first: int, count: int = 1) -> Days:
    return months(first, 1, 12 * count)


def around(day: date, before: int, after: int) -> Days:
    return day - timedelta(before), day + timedelta(after)


def month_occasion(month: int, count: int = 1) -> Occasion:
    return Occasion(lambda year: months(year, month, count))


def day_occasion(month: int, day: int) -> Occasion:
    """29 February is the 28th in other years."""
    return Occasion(lambda year: around(date(year, month, min(day, months(year, month)[1].day)), 0, 0))


def season(name: str, time_zone: str | None) -> Occasion:
    """Seasons are whole months, as in weather reports."""
    is_southern = (time_zone or "").startswith(_SOUTHERN_ZONES)
    month = (_SEASON_STARTS[name] + 6 * is_southern - 1) % 12 + 1
    return month_occasion(month, 3)._replace(is_in_two_years=month == 12)


def holiday(name: str) -> Occasion:
    if name.endswith("easter"):
        from dateutil import easter

        method = easter.EASTER_WESTERN if name == "easter" else easter.EASTER_ORTHODOX
        return Occasion(lambda year: around(easter.easter(year, method), 3, 2), is_movable=True)
    if name == "thanksgiving":  # The fourth Thursday of November.
        return Occasion(
            lambda year: around(date(year, 11, 22 + (3 - date(year, 11, 22).weekday()) % 7), 1, 3),
            is_movable=True,
        )
    month, day, before, after = _HOLIDAYS[name]
    return Occasion(lambda year: around(date(year, month, day), before, after))


def calendar_unit(unit: str, today: date, shift: int) -> Days:
    """Returns the day, week, weekend, month, quarter or year that lies `shift` of them from today's."""
    if unit == "day":
        return around(today + timedelta(shift), 0, 0)
    if unit in ("week", "weekend"):
        monday = today + timedelta(7 * shift - today.weekday())
        return monday + timedelta(5 if unit == "weekend" else 0), monday + timedelta(6)
    if unit == "month":
        return months(today.year, today.month + shift)
    if unit == "quarter":
        return months(today.year, (today.month - 1) // 3 * 3 + 1 + 3 * shift, 3)
    return years(today.year + shift)


def units_ago(unit: str, today: date, count: int) -> Days:
    """Returns the calendar's unit, widened to half a unit on each side of the exact day, since people round."""
    first, last = calendar_unit(unit, today, -count)
    exact, margin = units_back(unit, today, count), (last - first) / 2
    return min(first, exact - margin), min(today, max(last, exact + margin))


def units_back(unit: str, today: date, count: int) -> date:
    if unit in ("day", "week", "weekend"):
        return today - timedelta(count * (1 if unit == "day" else 7))
    last = months(today.year, today.month - count * {"month": 1, "quarter": 3, "year": 12}[unit])[1]
    return last.replace(day=min(today.day, last.day))


def weekday_near(weekday: int, today: date, shift: int) -> Days:
    ahead = weekday - today.weekday()
    if shift:
        ahead = shift * ((shift * ahead - 1) % 7 + 1)
    return around(today + timedelta(ahead), 0, 0)


def part_of(days: Days, part: str) -> Days:
    """Returns the "early", "mid" or "late" two fifths."""
    first, last = days
    fifth = (last - first) / 5
    start = first + fifth * {"early": 0, "mid": 1.5, "late": 3}[part]
    return start, last if part == "late" else start + fifth * 2
