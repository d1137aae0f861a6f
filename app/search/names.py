"""Finds the people and places that a query names, among those that the searched files have."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from index.keywords import words
from index.ranking.fact_columns import NAME_WORD, FactColumns
from index.ranking.hints import NameHint
from index.records.snapshot import View

_LONGEST_NAME = 4  # Words.
_MOST_WORDS = 64  # A longer query is pasted text, and its names say nothing about the wanted file.
_BONUSES: dict[Literal["people", "place"], float] = {"people": 0.03, "place": 0.05}


class Name(NamedTuple):
    start: int
    end: int
    hint: NameHint
    shown: str  # The name as the files have it.


def find_names(text: str, facts: FactColumns, views: Sequence[View]) -> Iterator[Name]:
    """Yields the names in `text`, in order. Where names overlap, the longest wins."""
    if not views or not any(vocabulary.by_name for vocabulary in facts.vocabularies.values()):
        return
    found = list(NAME_WORD.finditer(text))
    folded = [words.phrase(word[0]).strip('"') for word in found] if len(found) <= _MOST_WORDS else []
    first = 0
    while first < len(folded):
        ends = range(min(len(folded), first + _LONGEST_NAME), first, -1)
        for last, fact in ((last, fact) for last in ends for fact in _BONUSES):
            known = facts.vocabularies[fact].by_name.get(f'"{" ".join(folded[first:last])}"')
            if not known or not words.has_content_word(" ".join(folded[first:last])):
                continue
            start, end = found[first].start(), found[last - 1].end()
            # "From Sue" must outweigh the replies to her, which quote her name.
            bonus = _BONUSES[fact] * (2 if folded[first] in ("from", "to") else 1)
            hint = NameHint(text[start:end], fact, list(known), bonus)
            # The vocabulary also has the names of other collections and of deleted files, which must not be shown.
            if held := _held(hint, facts, views):
                shown = {known[number] for number in held}
                yield Name(start, end, hint, shown.pop() if len(shown) == 1 else hint.text)
                first = last - 1
                break
        first += 1


def _held(hint: NameHint, facts: FactColumns, views: Sequence[View]) -> set[int]:
    items = np.concatenate([view.reached(view.parts.items[hint.fits(facts, view)]) for view in views])
    return set(np.flatnonzero(np.bincount(facts.of(hint.fact, items))).tolist())
