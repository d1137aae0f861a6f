"""The files' dates, kinds, people and places as columns in memory, so that a search can test every item against a query."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from numpy.typing import NDArray

from index.keywords import words
from index.ranking.part_table import PartTable
from index.storage.database import Connection, integers, scalar
from index.vectors import Ints, Mask

NO_KIND = -1
Column = NDArray[np.int32]

_NUMBERS = {
    "first_day": "coalesce(first_day, 0)",
    "last_day": "coalesce(last_day, 0)",
    "second": "coalesce(second, 0)",
    "is_own_date": "coalesce(date_source != 'modified', 0)",
    "kind": "kind + 1",
    "is_companion": "companion_of IS NOT NULL",
}
NAME_WORD = re.compile(r"[^\W_]+")  # Stored names and queries must be split into words in the same way.
# Words in senders' and contacts' names that do not name anybody by themselves.
_NO_NAMES = frozenset(
    "the and van von der del mr mrs dr team support service services customer account accounts info mail news "  # noqa: SIM905
    "reply noreply ltd inc gmbh office admin billing sales help orders booking bookings school bank home".split()
)
# The languages in which countries' names are known, besides English.
_LANGUAGES = ("de", "es", "fr", "it", "ja", "ko", "nl", "pl", "pt", "ru", "sv", "tr", "uk", "zh")
_EVERYDAY_NAMES = {
    "AE": ("UAE",),
    "CZ": ("Czech Republic",),
    "GB": ("UK", "Britain"),
    "KR": ("Korea",),
    "NL": ("Holland",),
    "TR": ("Turkey",),
    "US": ("USA", "America"),
}


def _names_of_people(people: object) -> Iterator[tuple[str, str]]:
    """Yields each person's whole name, and each single word of a short name, such as a first name.

    A message's sender comes first among its people. So the first person is also yielded after "from", and the others after "to".
    """
    for place, person in enumerate(people if isinstance(people, list) else ()):
        if isinstance(person, str):
            parts = [
                part for part in NAME_WORD.findall(person) if len(part) > 2 and part.lower() not in _NO_NAMES
            ]
            for name in (person, *(parts if len(parts) <= 3 else ())):
                yield words.phrase(name), person
                yield words.phrase(f"{'to' if place else 'from'} {name}"), person


def _names_of_place(place: object) -> Iterator[tuple[str, str]]:
    fields = (
        {name: text for name, text in place.items() if isinstance(text, str)}
        if isinstance(place, dict)
        else {}
    )
    for level in ("city", "region", "country"):
        if name := fields.get(level):
            others = _country_names(fields.get("country_code", "")) if level == "country" else ()
            # GeoNames has "New York City" and "Frankfurt am Main", of which people type the start.
            start = re.split(r"(?i) (?:city|am|an der|upon|on|sur|de la|province|prefecture|county)\b", name)[
                0
            ]
            yield from ((words.phrase(each), name) for each in (name, start, *others))


@cache
def _country_names(code: str) -> tuple[str, ...]:
    return (*_EVERYDAY_NAMES.get(code, ()), *(names[code] for names in _territories() if code in names))


@cache
def _territories() -> list[dict[str, str]]:
    from babel import Locale, localedata

    found = []
    for language in ("en", *_LANGUAGES):
        found.append(dict(Locale(language).territories))
        localedata.clear_caches()  # Babel would keep 1.3 MB for each language.
    return found


class Vocabulary:
    """Numbers the different values of one fact, and finds them by the names that a query may use for them."""

    def __init__(self, names_of: Callable[[object], Iterable[tuple[str, str]]]) -> None:
        """`names_of` gives a value's folded names, each with the name that a reply shows for it."""
        self._names_of = names_of
        self._numbers: dict[str | None, int] = {None: 0}
        self.by_name: dict[str, dict[int, str]] = defaultdict(dict)

    def __len__(self) -> int:
        return len(self._numbers)

    def number(self, encoded: str | None) -> int:
        if (number := self._numbers.get(encoded)) is None:
            number = self._numbers[encoded] = len(self._numbers)
            for name, shown in self._names_of(msgspec.json.decode(encoded or "null")):
                # A new dictionary, because a search in another thread may be reading the old one.
                self.by_name[name] = self.by_name[name] | {number: shown}
        return number


class FactColumns:
    """Each column is indexed by item key, and has 0 for an item that is not a file. All collections share the columns."""

    def __init__(self) -> None:
        self.vocabularies = {"people": Vocabulary(_names_of_people), "place": Vocabulary(_names_of_place)}
        self._columns = {name: np.zeros(0, np.int32) for name in (*_NUMBERS, *self.vocabularies)}
        self._stamp = 0
        self._has_companions = False
        self._searchable = WeakKeyDictionary[PartTable, tuple[int, Mask | None]]()
        self._lock = threading.Lock()

    @property
    def is_empty(self) -> bool:
        return not self._stamp

    def refresh(self, db: Connection) -> None:
        """Takes in the facts that have been stored since the last call."""
        if (newest := scalar(db, "SELECT max(stamp) FROM facts") or 0) <= self._stamp:
            return
        with self._lock:
            joined = ", ".join(f"group_concat({sql})" for sql in ("item", *_NUMBERS.values()))
            items, *numbers = map(
                integers, db.execute(f"SELECT {joined} FROM facts WHERE stamp > ?", (self._stamp,)).fetchone()
            )
            if not len(items):
                return
            if (size := int(items.max()) + 2) > len(self._columns["kind"]):
                grown = size + size // 4
                self._columns = {
                    name: np.pad(old, (0, grown - len(old))) for name, old in self._columns.items()
                }
            for name, values in zip(_NUMBERS, numbers, strict=True):
                self._columns[name][items] = values
            for name, vocabulary in self.vocabularies.items():
                self._columns[name][items] = 0
                sql = f"""SELECT json_extract(facts, '$.{name}') AS value, group_concat(item) FROM facts
                    WHERE stamp > ? AND json_type(facts, '$.{name}') IN ('array', 'object') GROUP BY value"""
                for value, holders in db.execute(sql, (self._stamp,)):
                    self._columns[name][integers(holders)] = vocabulary.number(value)
            self._has_companions |= bool(numbers[-1].any())
            self._stamp = newest

    def of(self, name: str, items: Ints) -> Column:
        """Returns one column's values for these items. Keys past the column's end get its last value, which is always 0."""
        column = self._columns[name]
        return column.take(items, mode="clip") if len(column) else np.zeros(len(items), np.int32)

    def kinds(self, items: Ints) -> Column:
        """Returns each item's position in FILE_KINDS, or NO_KIND."""
        return self.of("kind", items) - 1

    def searchable(self, parts: PartTable) -> Mask | None:
        """Returns the mask of the parts that are not of a companion file, or None if that is all of them."""
        if not self._has_companions:
            return None
        stamp, mask = self._searchable.get(parts, (0, None))
        if stamp != (now := self._stamp):
            companions = self.of("is_companion", parts.items) > 0
            mask = ~companions if companions.any() else None
            self._searchable[parts] = now, mask
        return mask
