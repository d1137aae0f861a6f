"""The names of the months in many languages, taken from Babel."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

# Where two languages give one name to different months, as Polish and Croatian do with "listopad", the first one counts.
_WITH_ABBREVIATIONS = ("en", "de", "fr", "es", "it", "pt", "nl", "ru")
# These languages' abbreviations are too often other words: "pro", "led", "lip".
_FULL_NAMES_ONLY = (
    "pl", "cs", "sv", "da", "fi", "tr", "el", "uk", "hu", "ro", "ca", "bg", "hr", "sk", "sl", "id", "ar", "he",
)  # fmt: skip
# Babel lacks the case that follows "in". That case is the genitive with another last letter.
_LOCATIVE_ENDINGS = {"ru": "е", "uk": "і", "pl": "u"}
_ACCENTS = re.compile("[\u0300-\u036f]")


class MonthName(NamedTuple):
    month: int
    is_full: bool
    languages: frozenset[str]


def plain(word: str) -> str:
    """Returns the word in lower case and without accents."""
    return word.lower() if word.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", word.lower()))


@cache
def month_names() -> dict[str, MonthName]:
    """Returns the months by their `plain` names."""
    from babel import dates, localedata

    names: dict[str, MonthName] = {}

    def add(name: str, month: int, is_full: bool, language: str) -> None:
        key = plain(name.rstrip("."))
        known = names.get(key, MonthName(month, is_full, frozenset()))
        if key.isalpha() and known.month == month:
            names[key] = known._replace(languages=known.languages | {language})

    for language in (*_WITH_ABBREVIATIONS, *_FULL_NAMES_ONLY):
        for month, name in dates.get_month_names("wide", "stand-alone", language).items():
            add(name, month, True, language)
            add(name.replace("ä", "ae"), month, True, language)
        for month, name in dates.get_month_names("wide", "format", language).items():
            add(name, month, True, language)
            if ending := _LOCATIVE_ENDINGS.get(language):
                add(name[:-1] + ending, month, True, language)
        if language in _WITH_ABBREVIATIONS:
            for month, name in dates.get_month_names("abbreviated", "format", language).items():
                add(name, month, False, language)
            for month, name in dates.get_month_names("abbreviated", "stand-alone", language).items():
                add(name, month, False, language)
        localedata.clear_caches()  # Babel would keep 1.3 MB for each language.
    add("sept", 9, False, "en")
    return names


def month_of(word: str) -> MonthName | None:
    return month_names().get(plain(word))
