"""Turns what a query's words say about the wanted file into hints for the ranking, and into readings for the reply."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Literal, cast

from app.search.names import Name, find_names
from app.search.query_reader import DateRange, Kinds, Phrase, read_query
from index.contract import ReadingKind
from index.ranking.fact_columns import FactColumns
from index.ranking.hints import DateHint, Days, Hint, Hints, KindHint
from index.ranking.query import READING_KINDS, Query, Reading
from index.records.snapshot import View
from index.vectors import Floats


class Understanding:
    """The phrases of one query. They are read before the query is embedded, and applied once the collections are open."""

    def __init__(self, query: Query, language: str | None) -> None:
        self._text, self._ignored = query.text, query.ignored
        is_off = query.mode != "auto" or not query.text or query.ignored >= READING_KINDS
        found = [] if is_off else _read(query, language)
        self._is_off, self._phrases = is_off, [each for each in found if each.kind not in query.ignored]
        self.avoided = " ".join(str(each.value) for each in self._of_kind("exclude"))
        self.to_embed = _without(self._text, self._of_kind("filler", "exclude", "page")) or self._text

    def _of_kind(self, *kinds: str) -> list[Phrase]:
        return [phrase for phrase in self._phrases if phrase.kind in kinds]

    def apply(
        self, query: Query, views: Sequence[View], facts: FactColumns, avoided_vector: Floats | None
    ) -> tuple[Query, list[Reading]]:
        if self._is_off:
            return query, []
        hints: list[Hint] = []
        readings: list[tuple[int, Reading]] = []
        order: Literal["first", "latest"] | None = None
        page = None
        for start, end, kind, value in self._phrases:
            text = self._text[start:end]
            if isinstance(value, Kinds):
                hints.append(KindHint(text, *value))
                readings.append((start, Reading("kind", text, [*value.kinds, *value.suffixes])))
            elif isinstance(value, tuple):
                wanted = cast(tuple[DateRange, ...], value)
                hints.append(DateHint(text, list(map(_days, wanted))))
                ranges = list(map(_shown, wanted))
                readings.append((start, Reading("date", text, ranges if ranges[1:] else ranges[0])))
            elif isinstance(value, int):
                page = value
            elif kind == "order":
                order = "first" if value == "first" else "latest"
                readings.append((start, Reading("order", text, order)))
            elif kind == "exclude":
                readings.append((start, Reading("exclude", text, value)))
        rest = _blanked(self._text, self._phrases)
        for name in list(find_names(rest, facts, views)):
            named: ReadingKind = "person" if name.hint.fact == "people" else "place"
            if named not in self._ignored:
                hints.append(name.hint)
                readings.append((name.start, Reading(named, name.hint.text, name.shown)))
                rest = _blanked(rest, [name])
        topic = " ".join(rest.split()) if rest != self._text else rest
        query = replace(query, hints=Hints(topic, hints, order, page, self.avoided, avoided_vector))
        return query, [reading for _, reading in sorted(readings, key=lambda each: each[0])]


def _read(query: Query, language: str | None) -> list[Phrase]:
    from babel.dates import get_timezone

    zone = query.time_zone or get_timezone()
    return read_query(query.text, datetime.now(zone).date(), language, getattr(zone, "key", None))


def _blanked(text: str, spans: Iterable[Phrase | Name]) -> str:
    """Replaces the spans with spaces, so that all offsets stay valid."""
    characters = list(text)
    for span in spans:
        characters[span.start : span.end] = " " * (span.end - span.start)
    return "".join(characters)


def _without(text: str, phrases: Sequence[Phrase]) -> str:
    return " ".join(_blanked(text, phrases).split()).strip(" ,") if phrases else text


def _days(wanted: DateRange) -> Days:
    return Days(
        (wanted.first or date.min).toordinal(), (wanted.last or date.max).toordinal(), wanted.is_yearly
    )


def _shown(wanted: DateRange) -> dict[str, str | None]:
    """A yearly range is shown as ISO 8601 writes a date with no year: --12-25."""
    days = wanted.first, wanted.last
    ends = (
        None if day is None else f"--{day:%m-%d}" if wanted.is_yearly else day.isoformat() for day in days
    )
    return dict(zip(("from", "to"), ends, strict=True))
