"""Splits a query into tokens, and finds among them the words that query_words/ lists."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple

from index.facts.month_names import plain
from index.keywords.words import QUOTED

_CJK = "\u3005\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"(?:[^\W_{_CJK}]|[\u0300-\u036f])"
# A number keeps its separators and a code its parts, so that neither 1.2023 nor INV-2023-04 holds a date.
# Chinese, Japanese and Korean have one token for each character.
_TOKEN = re.compile(
    rf"(?:[Mm]id(?=-\d)|{_LETTER}+(?:(?:_+|(?<=\d)(?:[-/.:]|,(?!\d{{4}}\b))(?=\d)|[-/](?=\d)|(?<!\d)\.(?=[a-z]{{2,4}}\b)){_LETTER}+)*)|\.\.|\S"
)
IS_CJK = re.compile(f"[{_CJK}]").match
_WORD_LISTS = ("english", "european", "east_asian")  # Where two give a word one role, the first counts.
_LONGEST_WORD = 64
_NO_MATCHES: dict[str, "Word"] = {}


class Word(NamedTuple):
    end: int  # The token after it.
    value: str
    languages: frozenset[str]


class _Node(dict[str, "_Node"]):
    """A node of the tree of known phrases, with a child for each token that may follow."""

    def __init__(self) -> None:
        self.roles: dict[str, tuple[str, frozenset[str]]] = {}


def _normal(token: str) -> str:
    if len(token) > _LONGEST_WORD:
        return "q"  # Unicode's normalisation is quadratic in a run of combining marks.
    return "'" if token == "’" else plain(token)


@cache
def known_words() -> _Node:
    root = _Node()
    folder = Path(__file__).with_name("query_words")
    tables = tomllib.loads("".join((folder / f"{name}.toml").read_text("utf-8") for name in _WORD_LISTS))
    for language, roles in tables.items():
        for role, values in roles.items():
            for value, phrases in (values if isinstance(values, dict) else {"": values}).items():
                for phrase in phrases.split("|"):
                    node = root
                    for token in _TOKEN.findall(phrase):
                        node = node.setdefault(_normal(token), _Node())
                    first_value, languages = node.roles.get(role, (value, frozenset()))
                    node.roles[role] = first_value, languages | {language}
    return root


class Tokens:
    """A query's tokens. An index outside them is allowed, and holds nothing."""

    def __init__(self, text: str) -> None:
        self.text = text
        # Quoted words are to be found as they stand, so each quotation becomes a single token that means nothing.
        hidden = QUOTED.sub(lambda quotation: "q" * len(quotation[0]), text)
        found = list(_TOKEN.finditer(hidden))
        self.spans = [token.span() for token in found]
        self._words = [_normal(token[0]) for token in found]
        self._starting: dict[int, dict[str, Word]] = {}
        self._ending: dict[int, dict[str, int]] = {}
        root = known_words()
        for start in range(len(found)):
            node, end = root.get(self._words[start]), start + 1
            while node is not None:
                for role, (value, languages) in node.roles.items():
                    self._starting.setdefault(start, {})[role] = Word(end, value, languages)
                    self._ending.setdefault(end, {}).setdefault(role, start)
                node, end = node.get(self[end]), end + 1

    def __len__(self) -> int:
        return len(self._words)

    def __getitem__(self, at: int) -> str:
        return self._words[at] if 0 <= at < len(self._words) else ""

    def roles(self, at: int) -> dict[str, Word]:
        """Returns the longest known phrase of each role that starts here."""
        return self._starting.get(at, _NO_MATCHES)

    def find(self, role: str, at: int) -> Word | None:
        return self._starting.get(at, _NO_MATCHES).get(role)

    def is_known(self, role: str, word: str) -> bool:
        return word in known_words() and role in known_words()[word].roles

    def skip(self, role: str, at: int) -> int:
        """Returns the position after an optional phrase."""
        word = self.find(role, at)
        return word.end if word else at

    def start_of(self, role: str, end: int) -> int | None:
        """Returns where the longest phrase of the role that ends here starts."""
        return self._ending[end].get(role) if end in self._ending else None

    def follows(self, role: str, at: int) -> bool:
        return self.start_of(role, at) is not None

    def is_word(self, at: int) -> bool:
        return self[at][:1].isalnum()

    def is_capital(self, at: int) -> bool:
        return self.is_word(at) and self.text[self.spans[at][0]].isupper()

    def is_joined(self, at: int) -> bool:
        """Whether no space comes before this token."""
        return 0 < at < len(self) and self.spans[at - 1][1] == self.spans[at][0]

    def number(self, at: int, most_digits: int) -> int | None:
        word = self[at]
        return int(word) if len(word) <= most_digits and word.isascii() and word.isdigit() else None
