"""Finds the positions of a query's words in a text, including the other forms that keyword search matches."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from index.keywords import words
from index.keywords.fts import Stemmer
from index.keywords.grouped_numbers import grouped

Range = tuple[int, int]

_ASCII_WORD = re.compile("[A-Za-z0-9]+")
_DIGIT = re.compile("[0-9]")
_OPENING = 3  # The number of leading letters that a word is assumed to share with its stem.


@cache
def _any_word() -> re.Pattern[str]:
    """Returns a pattern for a word including its combining marks, which Python's \\w leaves out."""
    marks = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"(?:[^\W_]|[{marks}\u00ad])+")


class Highlighter:
    def __init__(self, stemmer: Stemmer, phrases: Sequence[str], forms: Iterable[bytes] = ()) -> None:
        """`phrases` are the query's phrases, and `forms` are any further tokens that count as matches for them."""
        self._stemmer = stemmer
        phrases = [each for expression in phrases for each in words.alternatives(expression)]
        single = [phrase for phrase in phrases if " " not in phrase and not phrase.endswith("*")]
        self._tokens = {*forms, *(token for tokens in stemmer.tokens(single) for token in tokens)}
        self._prefixes = tuple(phrase.strip('"*').split()[-1] for phrase in phrases if phrase.endswith("*"))
        self._grams = [gram for phrase in single if words.UNSPACED_RUN.fullmatch(gram := phrase.strip('"'))]
        self._numbers = {phrase.strip('"') for phrase in single if _DIGIT.search(phrase)}
        stems = (token.decode(errors="ignore") for token in self._tokens)
        self._openings = tuple({stem[: max(1, min(_OPENING, len(stem) - 1))] for stem in stems})

    def ranges(self, texts: Sequence[str]) -> list[list[Range]]:
        """Returns each text's matching character ranges, in ascending order and without overlaps."""
        places = [list(_words(text)) for text in texts]
        matching = self._matching({word[0] for each in places for word in each})
        return [
            _merged(
                [
                    *(word.span() for word in each if word[0] in matching),
                    *self._unspaced(text),
                    *self._grouped(text),
                ]
            )
            for text, each in zip(texts, places, strict=True)
        ]

    def _matching(self, written: set[str]) -> set[str]:
        found, likely = set(), {}
        for word in written:
            if word.isascii() and word.islower():  # The usual case, in which a word is its only spelling.
                spellings, is_likely = word, word.startswith(self._openings)
            else:
                spellings = words.analysed(word) + ("" if word.islower() else words.other_spellings(word))
                is_likely = any(each.startswith(self._openings) for each in spellings.split())
            if spellings.startswith(self._prefixes):
                found.add(word)
            elif is_likely:
                # Stemming is slow, so only words that start like a query's stem are stemmed.
                likely[word] = spellings
        stems = self._stemmer.tokens(list(likely.values()))
        return found | {
            word for word, own in zip(likely, stems, strict=True) if self._tokens.intersection(own)
        }

    def _grouped(self, text: str) -> list[Range]:
        """Finds 1,840 for the query 1840."""
        found = grouped(text) if self._numbers else []
        return [(start, end) for start, end, joined in found if joined.split()[0] in self._numbers]

    def _unspaced(self, text: str) -> Iterator[Range]:
        for gram in self._grams:
            at = -1
            while (at := text.find(gram, at + 1)) >= 0:
                yield at, at + len(gram)


def _words(text: str) -> Iterator[re.Match[str]]:
    if text.isascii():
        return _ASCII_WORD.finditer(text)
    return _any_word().finditer(words.UNSPACED_RUN.sub(lambda run: " " * len(run[0]), text))


def _merged(ranges: list[Range]) -> list[Range]:
    merged: list[Range] = []
    for start, end in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
