"""Reads a query's dates with their prepositions: "in March", "before 2020", "between May and July 2023"."""

import re
from datetime import date, timedelta
from typing import NamedTuple

from app.search.calendar_days import DateRange, Days, weekday_near
from app.search.date_points import NEEDS_YEAR, Point, PointReader
from app.search.query_tokens import IS_CJK, Tokens, Word
from index.facts.month_names import month_names

_KIND_ROLES = ("kind", "kinds", "final_kind")
_DATE_ROLES = frozenset(("unit", "day", "week", "month", "year", "weekday", "decade", "season", "holiday"))
_DIGIT = re.compile("[0-9]")
_DAY = re.compile(r"([0-3]?[0-9])(?:st|nd|rd|th)?")
_ADVERBS = frozenset(("весной", "летом", "осенью", "зимой"))  # Russian says "in summer" with one word.


class DatePhrase(NamedTuple):
    end: int
    ranges: tuple[DateRange, ...]


class DateReader:
    def __init__(self, tokens: Tokens, today: date, language: str | None, time_zone: str | None) -> None:
        self._tokens, self._today = tokens, today
        self._points = PointReader(tokens, today, language, time_zone)
        self._remembered: dict[int, Point | None] = {}
        self._is_possible = any(_may_be_date(tokens, at) for at in range(len(tokens)))

    def read(self, at: int) -> DatePhrase | None:
        """Returns the date phrase that starts at this token, if there is one."""
        tokens = self._tokens
        if not self._is_possible or not (tokens.roles(at) or _may_be_date(tokens, at)):
            return None
        found = self._range(at) or self._bounded(at) or self._single(at) or self._weekday(at)
        if not found:
            return None
        if tokens[found.end] == "'" and tokens[found.end + 1] == "s":
            return found._replace(end=found.end + 2)
        return found._replace(end=tokens.skip("particle", found.end))

    def _point(self, at: int) -> Point | None:
        """Reads a point after an optional article."""
        if at not in self._remembered:
            start = at if self._tokens.find("ago_before", at) else self._tokens.skip("the", at)
            start += bool(self._tokens.find("weekday", start)) * (1 + (self._tokens[start + 1] == ","))
            is_idiom = (idiom := self._tokens.find("idiom", start)) and idiom.end > start + 1
            point = None if is_idiom else self._points.read(start)
            self._remembered[at] = point
        return self._remembered[at]

    def _range(self, at: int) -> DatePhrase | None:
        tokens = self._tokens
        opening = tokens.find("between", at)
        start = opening.end if opening else at
        first = self._point(start)
        day = None if first else _DAY.fullmatch(tokens[start])  # "from 3 to 5 March"
        link = tokens.find("to", first.end if first else start + 1)
        last = self._point(link.end) if link and (first or (day and opening)) else None
        if not link or not last:
            return None
        if tokens[link.end - 1] in ("and", "und", "et", "y", "e", "en", "и") and (
            not opening or tokens[at] in ("from", "von", "de", "van")
        ):
            return None  # "2019 and 2023" are two dates.
        if first is None:
            return self._from_day(int(day[1]), last) if day else None
        if first.needs and last.needs and not (first.is_month and last.is_month) and not opening:
            return None
        end = tokens.skip("bound_after", last.end)
        if first.days and last.days:
            days = first.days[0][0], last.days[-1][1]
        elif last.days and first.occasion:
            days = first.occasion.latest(last.days[-1][1])[0], last.days[-1][1]
        elif first.days and last.occasion:
            days = first.days[0][0], last.occasion.near(first.days[0][0], 1)[1]
        elif first.occasion and last.occasion:
            return DatePhrase(
                end, (DateRange(first.occasion.yearly().first, last.occasion.yearly().last, True),)
            )
        else:
            return None
        return DatePhrase(end, (DateRange(*days),)) if days[0] <= days[1] else None

    def _from_day(self, day: int, last: Point) -> DatePhrase | None:
        closing = _ranges(last)[0]
        if not closing.last or closing.first != closing.last or not 0 < day < closing.last.day:
            return None
        return DatePhrase(last.end, (closing._replace(first=closing.last.replace(day=day)),))

    def _bounded(self, at: int) -> DatePhrase | None:
        bound = self._tokens.find("bound", at)
        point = bound and self._point(bound.end)
        if not bound or not point or not self._is_meant(point, bound):
            return None
        return DatePhrase(point.end, (self._open_range(point, bound.value),))

    def _open_range(self, point: Point, bound: str) -> DateRange:
        alternatives: list[Days] = [*point.days] or (
            [point.occasion.latest(self._today)] if point.occasion else []
        )
        first, last = min(alternatives)[0], max(alternatives)[1]
        return {
            "before": DateRange(None, first - timedelta(1)),
            "after": DateRange(last + timedelta(1), None),
            "since": DateRange(first, None),
            "until": DateRange(None, last),
        }[bound]

    def _single(self, at: int) -> DatePhrase | None:
        tokens = self._tokens
        preposition = tokens.find("in", at)
        opening = preposition or tokens.find("of", at)
        point = self._point(opening.end if opening else at)
        if not point:
            return None
        if bound := tokens.find("bound_after", point.end):
            return DatePhrase(bound.end, (self._open_range(point, bound.value),))
        if not self._is_meant(point, opening if point.is_month else preposition) and not self._has_company(
            point, at
        ):
            return None
        return DatePhrase(point.end, _ranges(point))

    def _is_meant(self, point: Point, preposition: Word | None) -> bool:
        """Whether a point is certain, or is made so by its preposition: "in March", but not "in winter clothes"."""
        if not point.needs:
            return True
        if not preposition or not preposition.languages & point.needs:
            return False
        tokens, end = self._tokens, point.end
        word, has_article = tokens[preposition.end - 1], tokens[preposition.end] == "the"
        if point.days:  # A year that may be another number.
            return word not in ("at", "on", "over", "around", "to", "a", "no", "within")
        if point.is_month:
            is_name = tokens[end] == "'" or tokens[end - 1] == "jan" or tokens.is_capital(end)
            is_noun = has_article and not _DIGIT.match(tokens[preposition.end + 1])  # "on the march"
            return not is_noun and (not is_name or tokens[end] == "i")
        if word in ("on", "at", "from", "over") and tokens[end - 1] in ("spring", "fall"):
            return word == "from" and not has_article
        ends_phrase = not tokens.is_word(end) or any(tokens.find(role, end) for role in ("function", "about"))
        return ends_phrase and tokens[end] not in ("of", "-")

    def _has_company(self, point: Point, at: int) -> bool:
        """Whether the words beside a point make it a date: "Christmas photos", "March payslip"."""
        tokens = self._tokens
        if point.days or point.needs == NEEDS_YEAR or tokens[point.end - 1] == "estate":
            return False
        if tokens[at] in _ADVERBS:
            return True
        after = tokens.skip("particle", point.end)
        if any(tokens.find(role, after) for role in _KIND_ROLES):
            is_end_of_word = IS_CJK(tokens[at - 1]) and tokens.is_joined(at) and point.end == at + 1  # 青春
            return not is_end_of_word
        is_last = not tokens.is_word(point.end)
        if not point.is_month:
            return is_last and any(tokens.follows(role, at) for role in _KIND_ROLES)
        name = month_names().get(tokens[at])
        is_verb = tokens[at] == "may" and tokens.is_word(at - 1) and not tokens.is_capital(at)
        if not name or not name.is_full or not name.languages & {"en", "de", "fr"}:
            return False
        return tokens.follows("record", at) if is_last else bool(tokens.find("record", after)) and not is_verb

    def _weekday(self, at: int) -> DatePhrase | None:
        """Reads "on Tuesday" in a question about the past. Elsewhere it may be any Tuesday."""
        tokens = self._tokens
        word = tokens.find("weekday", at + 1)
        is_past = any(tokens[i] in ("did", "was", "were") for i in range(max(0, at - 8), at))
        if (
            not word
            or not (tokens[at] == "from" or (tokens[at] == "on" and is_past))
            or tokens.find("to", word.end)
        ):
            return None
        return DatePhrase(word.end, (DateRange(*weekday_near(int(word.value), self._today, -1)),))


def _may_be_date(tokens: Tokens, at: int) -> bool:
    """Every date has such a token, and most queries have none."""
    word = tokens[at]
    return word in month_names() or bool(_DIGIT.search(word)) or not _DATE_ROLES.isdisjoint(tokens.roles(at))


def _ranges(point: Point) -> tuple[DateRange, ...]:
    if point.occasion and not point.days:
        return (point.occasion.yearly(),)
    return tuple(DateRange(*days) for days in point.days)
