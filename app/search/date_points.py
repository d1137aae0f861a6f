"""Reads one date in a query, such as "5 March", "Q1 2023" or "last summer". date_phrases.py joins these into ranges."""

import re
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from app.search import calendar_days
from app.search.calendar_days import LEAP_YEAR, Days, Occasion, months, years
from app.search.query_tokens import IS_CJK, Tokens
from index.facts.month_names import MonthName, month_names
from index.facts.written_dates import full_year, is_date, written_dates

_FIRST_YEAR = 1900  # An earlier year is what a text is about, and not the date of a file.
_FIRST_BARE_YEAR = 1930
_MOST_YEARS_BACK = 100
_DAY = re.compile(r"([0-3]?[0-9])(st|nd|rd|th|er|o)?")
_YEAR_SPAN = re.compile(r"((?:19|20)[0-9]{2})[-/]((?:19|20)?[0-9]{2})")
_YEAR_MONTH = re.compile(r"(?P<year>[0-9]{4})[-/.](?P<month>[01][0-9])")
_MONTH_YEAR = re.compile(r"(?P<month>[01][0-9]|[1-9](?=/))[-/.](?P<year>[0-9]{4})")
_NAME_YEAR = re.compile(r"([a-z]+)[-/]([0-9]{4})")
_DAY_SPAN = re.compile(r"([0-3]?[0-9])-([0-3]?[0-9])(?:st|nd|rd|th)?")
_DECADE = re.compile(r"(19[0-9]0|20[0-9]0|[2-9]0)(?:s|er|ern)")
_QUARTER = re.compile(r"q([1-4])(?:[-/]([0-9]{4}))?")
# Months that are also names or common words, and so need a year, a day or a preposition.
_AMBIGUOUS_MONTHS = frozenset(
    "march april may june august mars mai mayo maio mei marco julio augustus avril abril juli juni марта мая".split()  # noqa: SIM905
)
_SEASONS_WITH_OTHER_SENSES = frozenset(("estate", "ete", "lente"))
_MAIN_LANGUAGES = frozenset(("en", "de", "fr", "es", "it", "pt", "nl", "ru"))
_ANY_LANGUAGE = _MAIN_LANGUAGES | {"zh", "ja", "ko"}
NEEDS_YEAR = frozenset(["no language"])  # A point's `needs`, if no preposition is enough.


class Point(NamedTuple):
    end: int
    days: Sequence[Days] = ()  # Alternatives. There are none if the year is not given.
    occasion: Occasion | None = None
    # If not empty, this is only a date in the right company, such as a preposition of one of these languages.
    needs: frozenset[str] = frozenset()
    is_month: bool = False


class PointReader:
    def __init__(self, tokens: Tokens, today: date, language: str | None, time_zone: str | None) -> None:
        self._tokens, self._today, self._time_zone = tokens, today, time_zone
        self._language = (language or "").replace("_", "-").lower()

    def read(self, at: int) -> Point | None:
        tokens = self._tokens
        if part := tokens.find("part", at):
            point = self._whole(tokens.skip("the", part.end))
            return point and _part_of(point, part.value)
        return self._whole(at)

    def _whole(self, at: int) -> Point | None:
        tokens = self._tokens
        if not tokens.roles(at) and tokens[at].isalpha() and tokens[at] not in month_names():
            return None
        if point := self._numeric(at) or self._counted(at) or self._decade(at):
            return point
        if year := self._year(at):
            # Chinese, Japanese and Korean put the year first, and so may "2021 Christmas".
            occasion = self._occasion(tokens.skip("particle", year.end), is_after_year=True)
            return self._in_year(occasion, year, occasion.end) if occasion else year
        if occasion := self._occasion(at):
            return self._with_year(occasion)
        return self._shifted(at)

    def _numeric(self, at: int) -> Point | None:
        word = self._tokens[at]
        if word.isalpha() or word.isdigit() or len(word) > 20 or self._is_quantity(at):
            return None
        written = next(written_dates(word), None)
        if written and written.day and (written.start, written.end) == (0, len(word)):
            orders = [True, False] if written.is_ambiguous else [True]
            if self._language and written.is_ambiguous:
                orders = {"en": orders, "en-us": [False]}.get(self._language, [True])
            return Point(at + 1, [(day := date.fromisoformat(written.iso(order)), day) for order in orders])
        days = []
        found = _YEAR_MONTH.fullmatch(word) or _MONTH_YEAR.fullmatch(word)
        if found and self._is_year(year := int(found["year"])) and 1 <= int(found["month"]) <= 12:
            days.append(months(year, int(found["month"])))
        if (found := _NAME_YEAR.fullmatch(word)) and (name := month_names().get(found[1])):
            days += [months(int(found[2]), name.month)] if self._is_year(int(found[2])) else []
        if found := _YEAR_SPAN.fullmatch(word):
            first = int(found[1])
            last = int(found[2]) if len(found[2]) == 4 else first // 100 * 100 + int(found[2])
            # 2011-12 may be a month or a tax year, but 2003-09 is a month.
            if first < last and self._is_year(last - 1) and (not days or last == first + 1):
                days.append(years(first, last - first + 1))
        return Point(at + 1, days) if days else None

    def _is_year(self, year: int) -> bool:
        return _FIRST_YEAR <= year <= self._today.year + 5

    def _is_quantity(self, at: int) -> bool:
        tokens = self._tokens
        is_negative = tokens[at - 1] == "-" and tokens.is_joined(at) and not tokens.is_joined(at - 1)
        return is_negative or tokens.follows("label", at) or self._is_measure(at + 1)

    def _is_measure(self, at: int) -> bool:
        return bool(self._tokens.find("measure", at)) and not self._tokens.find("year_mark", at)

    def _year(self, at: int) -> Point | None:
        """Reads "2023", "2023年" or "last year"."""
        tokens = self._tokens
        if word := tokens.find("year", at):
            return Point(word.end, [years(self._today.year + int(word.value))])
        year = tokens.number(at, 4)
        if year is None:
            point = self._shifted_unit(at)
            return point if point and point.days[0] == years(point.days[0][0].year) else None
        if not self._is_year(year) or self._is_measure(at + 1):
            return None
        end = tokens.skip("year_mark", at + 1)
        is_likely = _FIRST_BARE_YEAR <= year <= self._today.year + 1 and year != 2000
        is_certain = end > at + 1 or (is_likely and not self._is_quantity(at))
        return Point(end, [years(year)], needs=frozenset() if is_certain else _ANY_LANGUAGE)

    def _decade(self, at: int) -> Point | None:
        tokens = self._tokens
        has_article = tokens.follows("the", at) or tokens.follows("part", at)
        if (word := tokens.find("decade", at)) and has_article:
            return Point(word.end, [years(int(word.value), 10)])
        start = at + (tokens[at] == "'")
        end = tokens.skip("decade_mark", start + 1)
        found = _DECADE.fullmatch(tokens[start] + "s" * (end > start + 1))
        if not found or (len(found[1]) == 2 and not has_article and start == at):
            return None
        year = int(found[1]) + (1900 if len(found[1]) == 2 else 0)
        return Point(end, [years(year, 10)]) if self._is_year(year) else None

    def _counted(self, at: int) -> Point | None:
        """Reads "3 months ago", "vor 3 Monaten" and "past 30 days"."""
        tokens = self._tokens
        opening = tokens.find("past", at) or tokens.find("ago_before", at)
        start = opening.end if opening else at
        word = tokens.find("count", start)
        count, end = (int(word.value), word.end) if word else (tokens.number(start, 3), start + 1)
        is_past = bool(tokens.find("past", at))
        if count is None and is_past and (tokens[at] == "past" or tokens.follows("the", at)):
            count, end = 1, start
        unit = tokens.find("unit", end)
        if not count or not unit or (unit.value == "year" and count > _MOST_YEARS_BACK):
            return None
        if is_past:
            if tokens[unit.end] in ("of", "before", "in") or (end == start and unit.value == "day"):
                return None  # "the last week of term"
            return Point(unit.end, [(calendar_days.units_back(unit.value, self._today, count), self._today)])
        if not opening and not tokens.find("ago", unit.end):
            return None
        return Point(tokens.skip("ago", unit.end), [calendar_days.units_ago(unit.value, self._today, count)])

    def _shifted_unit(self, at: int) -> Point | None:
        """Reads "last month" and "le mois dernier"."""
        tokens = self._tokens
        if shift := tokens.find("shift", at):
            unit = tokens.find("unit", shift.end)
            end = unit.end if unit else at
        elif unit := tokens.find("unit", at):
            shift = tokens.find("shift_after", unit.end)
            end = shift.end if shift else at
        if not shift or not unit or not shift.languages & unit.languages or unit.value == "day":
            return None
        if self._is_ordinal_use(at, end):
            return None
        return Point(end, [calendar_days.calendar_unit(unit.value, self._today, int(shift.value))])

    def _is_ordinal_use(self, at: int, end: int) -> bool:
        """Whether this is like "her last summer" or "last year of school", which do not count from today."""
        return self._tokens[end] == "of" or self._tokens[at - 1] in ("the", "his", "her", "their", "its")

    def _shifted(self, at: int) -> Point | None:
        """Reads "yesterday", "last week", "last Tuesday" and "last summer"."""
        tokens = self._tokens
        for unit in ("day", "week", "month"):
            if word := tokens.find(unit, at):
                return Point(word.end, [calendar_days.calendar_unit(unit, self._today, int(word.value))])
        if point := self._shifted_unit(at):
            return point
        if not (shift := tokens.find("shift", at)):
            return None
        if word := tokens.find("weekday", shift.end):
            days = calendar_days.weekday_near(int(word.value), self._today, int(shift.value))
            return None if self._is_ordinal_use(at, word.end) else Point(word.end, [days])
        point = self._occasion(shift.end)
        if not point or not point.occasion or self._is_ordinal_use(at, point.end):
            return None
        if (point.needs and not point.needs & shift.languages) or (
            tokens[at] == "this" and tokens[shift.end] == "may" and not tokens.is_capital(shift.end)
        ):
            return None
        return Point(point.end, [point.occasion.near(self._today, int(shift.value))])

    def _occasion(self, at: int, *, is_after_year: bool = False) -> Point | None:
        """Reads a date that lacks its year."""
        tokens = self._tokens
        if word := tokens.find("holiday", at):
            return Point(word.end, (), calendar_days.holiday(word.value), word.languages)
        if word := tokens.find("season", at):
            is_cut_word = IS_CJK(tokens[at]) and word.end == at + 1 and not self._ends_word(word.end)
            if is_cut_word or (tokens[at] in _SEASONS_WITH_OTHER_SENSES and is_after_year):
                return None
            return Point(word.end, (), calendar_days.season(word.value, self._time_zone), word.languages)
        return self._quarter(at) or self._marked_month(at) or self._named_month(at, is_after_year)

    def _ends_word(self, at: int) -> bool:
        tokens = self._tokens
        return not (tokens.is_joined(at) and tokens.is_word(at)) or bool(
            tokens.find("particle", at) or tokens.find("final_kind", at)
        )

    def _quarter(self, at: int) -> Point | None:
        tokens = self._tokens
        found, ordinal = _QUARTER.fullmatch(tokens[at]), tokens.find("ordinal", at)
        if found and not tokens.follows("label", at):
            occasion = calendar_days.month_occasion(int(found[1]) * 3 - 2, 3)
            if found[2]:
                return (
                    Point(at + 1, occasion.of_year(int(found[2]))) if self._is_year(int(found[2])) else None
                )
            return Point(at + 1, (), occasion, frozenset(["en"]))
        number = int(ordinal.value) if ordinal else self._day(at)
        if number and number <= 4 and tokens[at + 1] == "quarter":
            # A football match has quarters too.
            return Point(at + 2, (), calendar_days.month_occasion(number * 3 - 2, 3), NEEDS_YEAR)
        return None

    def _marked_month(self, at: int) -> Point | None:
        """Reads 3月 and 3월 5일."""
        tokens = self._tokens
        month, mark = tokens.number(at, 2), tokens.find("month_mark", at + 1)
        if not month or not mark or month > 12:
            return None
        day, day_mark = tokens.number(mark.end, 2), tokens.find("day_mark", mark.end + 1)
        if day and day_mark and is_date(LEAP_YEAR, month, day):
            return Point(day_mark.end, (), calendar_days.day_occasion(month, day))
        return Point(mark.end, (), calendar_days.month_occasion(month))

    def _day(self, at: int) -> int | None:
        found = _DAY.fullmatch(self._tokens[at])
        return int(found[1]) if found else None

    def _named_month(self, at: int, is_after_year: bool) -> Point | None:
        if point := self._day_then_month(at):
            return point
        tokens = self._tokens
        if not (name := month_names().get(tokens[at])):
            return None
        end = at + 1 + (not name.is_full and tokens[at + 1] == ".")
        day_at = end + (tokens[end] == "the")
        may_have_day = "en" in name.languages and not self._is_measure(day_at + 1)
        if may_have_day and (point := self._days_of_month(day_at, name, day_at + 1, at)):
            return point
        if not name.is_full and "en" not in name.languages and len(tokens[at]) < 4 and tokens[at].isascii():
            return None  # "set", "out", "ago"
        if is_after_year and tokens[at] == "may" and tokens.is_word(end) and not tokens.is_capital(at):
            return None
        is_certain = name.is_full and tokens[at] not in _AMBIGUOUS_MONTHS and name.languages & _MAIN_LANGUAGES
        needs = frozenset() if is_certain else name.languages
        return Point(end, (), calendar_days.month_occasion(name.month), needs, is_month=True)

    def _day_then_month(self, at: int) -> Point | None:
        tokens = self._tokens
        name_at = at + 1 + (tokens[at + 1] in (".", "of", "de"))
        if not tokens[at][:1].isdigit() or not (name := month_names().get(tokens[name_at])):
            return None
        return self._days_of_month(at, name, name_at + 1, name_at)

    def _days_of_month(self, day_at: int, name: MonthName, end: int, name_at: int) -> Point | None:
        """Reads the "5", "5th" or "5-9" beside a month's name."""
        tokens = self._tokens
        span = _DAY_SPAN.fullmatch(tokens[day_at])
        first, last = (int(span[1]), int(span[2])) if span else (self._day(day_at),) * 2
        if not first or not last or first > last or not is_date(LEAP_YEAR, name.month, last):
            return None
        opening, closing = (calendar_days.day_occasion(name.month, day).days_in for day in (first, last))
        is_verb = tokens[name_at] in ("may", "mar") and not tokens.is_capital(name_at) and tokens.is_word(end)
        is_word = not name.is_full and "en" not in name.languages
        is_doubtful = (is_verb or is_word or not name.languages & _MAIN_LANGUAGES) and tokens[
            day_at
        ].isdigit()
        occasion = Occasion(lambda year: (opening(year)[0], closing(year)[1]))
        return Point(end, (), occasion, name.languages if is_doubtful else frozenset(), is_month=True)

    def _with_year(self, point: Point) -> Point:
        """Adds the year that follows, as in "March of 2023", "March '23", "March last year" or "l'été dernier"."""
        tokens, end = self._tokens, point.end
        if not point.occasion:
            return point
        if shift := tokens.find("shift_after", end):
            return Point(shift.end, [point.occasion.near(self._today, int(shift.value))])
        if tokens[end - 1] == "estate" and not tokens.follows("the", end - 1) and tokens[end - 2] != "'":
            return point  # "real estate 2023"
        if tokens[end] == "'" and len(tokens[end + 1]) == 2 and tokens.number(end + 1, 2) is not None:
            return Point(end + 2, point.occasion.of_year(full_year(tokens[end + 1], self._today)))
        start = end + 1 if tokens[end] in (",", ".", "in") else tokens.skip("of", end)
        year = self._year(start)
        return self._in_year(point, year, year.end) if year else point

    def _in_year(self, point: Point, year: Point, end: int) -> Point:
        if not point.occasion:
            return year
        return Point(end, point.occasion.of_year(year.days[0][0].year), point.occasion)


def _part_of(point: Point, part: str) -> Point:
    whole = point.occasion
    return point._replace(
        days=[calendar_days.part_of(days, part) for days in point.days],
        occasion=whole
        and whole._replace(days_in=lambda year: calendar_days.part_of(whole.days_in(year), part)),
        needs=frozenset() if point.is_month else point.needs,
    )
