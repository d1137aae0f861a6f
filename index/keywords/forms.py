"""Finds a query word's inflections, compounds, completions and spelling corrections in a collection's vocabulary."""

import re
import string
import threading
from functools import cache
from itertools import product
from typing import Any

from index.keywords import vocabulary
from index.recent import Recent
from index.records.types import Collection
from index.storage.database import Connection

# Snowball's name for each language, with its code and some common words that identify it, in lower case and without accents.
_LATIN = {
    "german": ("de", "und der das ist nicht fur wird ein eine den mit sind"),
    "french": ("fr", "les des est une dans pour sur avec sont pas aux qui"),
    "spanish": ("es", "los las del una por para con esta que son como hay"),
    "portuguese": ("pt", "nao uma dos das com para que sao foi pelo mais esta"),
    "italian": ("it", "che della per una sono gli non nel delle alla con del"),
    "dutch": ("nl", "het een van zijn niet voor wordt naar ook met dat aan"),
    "swedish": ("sv", "och att det som inte ett till pa med har den av"),
    "danish": ("da", "det ikke til som med har den skal ved blev fra eller"),
    "norwegian": ("no", "det ikke til som med har den skal ved ble fra eller"),
    "finnish": ("fi", "ovat etta oli mutta kun tama myos joka ole kanssa han sen"),
    "polish": ("pl", "nie sie jest dla jak przez oraz ale tak czy jego bedzie"),
    "czech": ("cs", "jsou pro ale jako nebo bude jsem byl ktery take tak jeho"),
    "hungarian": ("hu", "egy hogy nem van volt meg csak vagy mint ezt kell mar"),
    "romanian": ("ro", "este sunt pentru care din mai sau fost acest prin unui fie"),
    "turkish": ("tr", "bir icin ile olarak daha cok gibi ama kadar sonra olan var"),
    "indonesian": ("id", "yang dan untuk dengan ini itu tidak dari akan pada ada juga"),
}
_BY_SCRIPT = {"russian": "[\u0400-\u04ff]", "greek": "[\u0370-\u03ff]", "arabic": "[\u0600-\u06ff]"}
_LIKELIEST = ("german", "french", "spanish", "portuguese", "italian", "dutch", "swedish", "polish", "turkish")
_COMPOUNDING = {"german", "dutch", "swedish", "danish", "norwegian", "finnish", "hungarian"}
_BETRAYING_WORDS = 4
# The Arabic article, alone and after "and", "with", "like", "so" and "for".
_ARTICLES = (
    "\u0627\u0644",
    *(letter + "\u0627\u0644" for letter in "\u0648\u0628\u0643\u0641"),
    "\u0644\u0644",
)
_HEBREW = re.compile("[\u05d0-\u05ea]+")
# Hebrew joins "and", "that" or "when", a preposition and the article to the next word, in that order.
_HEBREW_PREFIXES = [
    "".join(each) for each in product(("", "ו"), ("", "ש", "כש"), ("", "ה", "ב", "ל", "כ", "מ", "מה"))
]
_SHORTEST_STEM, _SHORTEST_IN_COMPOUND, _SURELY_IN_COMPOUND, _REST_OF_COMPOUND = 3, 5, 7, 3
_MOST_CANDIDATES, _MOST_FORMS, _MOST_COMPLETIONS, _MOST_CORRECTIONS = 500, 40, 200, 3
_SHORTEST_CORRECTED = 5
_COLLECTIONS_KEPT = 8


@cache
def _stemmer(language: str) -> Any:
    import Stemmer

    return Stemmer.Stemmer(language, 0)


class Forms:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # A stemmer is for one thread at a time.
        # Long non-English words and the last key read, by generation. A word deleted since is harmless, because it matches no
        # part.
        self._long_words = Recent[tuple[str, int]](_COLLECTIONS_KEPT)
        self._languages = Recent[list[str]](_COLLECTIONS_KEPT)

    @staticmethod
    def _read_languages(db: Connection, collection: Collection) -> list[str]:
        """Returns the Latin-script languages that the collection's settings name, or whose common words it contains."""
        present = vocabulary.among(
            db, collection.key, " ".join(words for _, words in _LATIN.values()).split()
        )
        hint = re.split("[-_]", collection.settings.language or "")[0].lower()
        return [
            language
            for language, (code, words) in _LATIN.items()
            if code == hint or sum(word in present for word in words.split()) >= _BETRAYING_WORDS
        ]

    def foreign(self, db: Connection, collection: Collection, word: str, *, is_known: bool) -> list[str]:
        """Returns the word's inflections in languages other than English, and the compounds that contain it."""
        if _HEBREW.fullmatch(word):
            return _with_hebrew_prefixes(db, collection.key, word, is_known=is_known)
        if not word.isalpha() or not _SHORTEST_STEM <= len(word) <= vocabulary.LONGEST_WORD:
            return []
        plain = [name for name, letters in _BY_SCRIPT.items() if re.match(letters, word)]
        state = collection.generation, collection.version, collection.settings.language
        plain = plain or self._languages.made(state, lambda: self._read_languages(db, collection))
        # Short notes have too few words to identify a language. So the likeliest languages are tried too, but only for a word
        # that has no match of its own.
        languages = plain if is_known or not word.isascii() else [*plain, *_LIKELIEST]
        word = next(
            (word[len(a) :] for a in _ARTICLES if word.startswith(a) and len(word) > len(a) + 1), word
        )
        with self._lock:
            stems = {name: _stemmer(name).stemWord(word) for name in languages}
        stems = {name: stem for name, stem in stems.items() if len(stem) >= _SHORTEST_STEM}
        shortest = min((*stems.values(), word), key=len)
        found = [word]
        for article in ("", *(_ARTICLES if "arabic" in languages else ())):
            start = article + word[: max(_SHORTEST_STEM, len(shortest) - 1)]
            for other in vocabulary.starting_with(
                db, collection.key, start, _MOST_CANDIDATES, only_foreign=True
            ):
                bare = other[len(article) :]
                with self._lock:
                    if bare == word or any(
                        _stemmer(name).stemWord(bare) == stem for name, stem in stems.items()
                    ):
                        found.append(other)
        shortest_in_compound = _SHORTEST_IN_COMPOUND - 1 if _COMPOUNDING & set(plain) else _SURELY_IN_COMPOUND
        is_in_compounds = len(word) >= shortest_in_compound and word.isascii()
        return found[:_MOST_FORMS] + (self._compounds(db, collection, word) if is_in_compounds else [])

    def _compounds(self, db: Connection, collection: Collection, word: str) -> list[str]:
        words, last = self._long_words.get(collection.generation) or ("\n", 0)
        more, newest = vocabulary.long_foreign_words(db, collection.key, last, 8)
        self._long_words.put(collection.generation, (words := words + more, max(last, newest)))
        found: list[str] = []
        end = 0
        while len(found) < _MOST_FORMS and (at := words.find(word, end)) >= 0:
            start, end = words.rfind("\n", 0, at) + 1, words.find("\n", at)
            before, after = at - start, end - at - len(word)
            # A short word occurs inside many words by chance, so it counts only at the end of a compound, as its head.
            is_inside = (
                len(word) >= _SHORTEST_IN_COMPOUND and before not in (1, 2) and after > _REST_OF_COMPOUND
            )
            if is_inside or (
                before >= _REST_OF_COMPOUND and after <= 2 * (len(word) >= _SHORTEST_IN_COMPOUND)
            ):
                found.append(words[start:end])
        return found


def _with_hebrew_prefixes(db: Connection, collection: int, word: str, *, is_known: bool) -> list[str]:
    """Returns the collection's words that differ from this one only in their prefixes.

    Many nouns begin with a preposition's letter, so one is taken off only if the word as typed has no match.
    """
    removable = _HEBREW_PREFIXES if not is_known else ["ה", "ו", "וה"]
    stems = {
        word,
        *(stem for prefix in removable if len(stem := word.removeprefix(prefix)) >= _SHORTEST_STEM),
    }
    return list(
        vocabulary.among(db, collection, {prefix + stem for stem in stems for prefix in _HEBREW_PREFIXES})
    )


def completions(db: Connection, collection: int, start: str) -> list[str]:
    return vocabulary.starting_with(db, collection, start, _MOST_COMPLETIONS, only_foreign=False)


def corrections(db: Connection, collection: int, word: str) -> list[str]:
    """Returns the collection's words that are one typo away: a letter dropped, added or changed, or two letters swapped."""
    if not word.isalpha() or not _SHORTEST_CORRECTED <= len(word) <= vocabulary.LONGEST_WORD:
        return []
    near = ord(max(word))
    letters = (
        string.ascii_lowercase
        if word.isascii()
        else filter(str.islower, map(chr, range(near - 32, near + 32)))
    )
    alphabet, slips = list(letters), set()
    for at in range(len(word) + 1):
        before, after = word[:at], word[at:]
        slips |= {before + after[1:], before + after[1:2] + after[:1] + after[2:]}
        slips |= {before + letter + rest for letter in alphabet for rest in (after, after[1:])}
    found = vocabulary.among(db, collection, slips - {word})
    return sorted(found, key=lambda other: (-found[other], other))[:_MOST_CORRECTIONS]
