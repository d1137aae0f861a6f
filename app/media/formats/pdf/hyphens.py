"""Joins the words that are broken at the ends of lines."""

import re
from collections.abc import Collection
from functools import lru_cache

# A hyphen that ends a line after a word, and the start of the next line.
_BROKEN = re.compile(r"([-\u2010\xad])(?<=\w.)[ \t]*\n[ \t]*(?=(\w[\w-]{0,40}))")
_START = re.compile(r"[\w-]{1,40}\Z")
_COMPOUND = re.compile(r"\b(?=(\w{1,40}-\w{1,40}))")
# English words that keep their hyphen, and are rarely the mere syllable of another word.
_FIRST_WORD = re.compile("self|well|half|cross|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|e|x")
_LAST_WORD = re.compile(
    "based|known|term|free|time|year|month|day|old|related|specific|friendly|owned|party|scale"
)
# The common words that those would wrongly split.
_ONE_WORD = re.compile(
    "self(?:ish|less)|wellness|halfway|cross(?:ing|word|roads)|(?:some|life|mean|over|run|day|bed|any|down)time|"
    "un(?:known|related|friendly)|carefree|threshold|(?:to|holi|birth|every|yester|some|week|mon|tues|wednes|thurs|fri|satur|sun)day"
)


def compounds(text: str) -> list[str]:
    """Returns the pairs of words that the text joins with a hyphen, in lower case."""
    return [pair for word in text.lower().split() if "-" in word for pair in _COMPOUND.findall(word)]


def rejoined(text: str, known: Collection[str], context: str) -> str:
    """Joins each broken word, and so the two lines that it stands on.

    `known` has the compounds that the document spells with a hyphen. `context` has the other words of the page.
    """

    def joint(broken: re.Match[str]) -> str:
        start = _START.search(text, max(0, broken.start() - 40), broken.start())
        before, after = start[0] if start else "", broken[2]
        first, second = before.rpartition("-")[2], after.partition("-")[0]
        if broken[1] == "\xad":
            return ""
        if after in ("and", "und", "oder"):  # As in "pre- and post-war".
            return "- "
        is_new_word = (
            second[0].isdigit() or first[-1:].isdigit() or (second[0].isupper() and not first.isupper())
        )
        first, second = first.lower(), second.lower()
        if is_new_word or f"{first}-{second}" in known or "\u05d0" <= second[0] <= "\u05ea":
            return broken[1]
        words = _whole_words(context)
        if first + second in words or _ONE_WORD.fullmatch(first + second):
            return ""
        are_words = min(len(first), len(second)) > 3 and first in words and second in words
        # Typesetters break a compound at its own hyphens.
        is_compound = "-" in before + after.rstrip("-")
        return (
            broken[1]
            if are_words or is_compound or _FIRST_WORD.fullmatch(first) or _LAST_WORD.fullmatch(second)
            else ""
        )

    return _BROKEN.sub(joint, text)


@lru_cache(maxsize=1)
def _whole_words(text: str) -> set[str]:
    """Returns a page's words, without the halves of its broken words."""
    words = _BROKEN.sub("_", text).lower().split()
    return {word.strip(".,;:!?()[]\"“”'‘’") for word in set(words)}


def unfinished_word(text: str) -> str:
    """Returns the start of the word that is broken at the end of `text`, with its hyphen."""
    found = re.search(r"[^\W\d_]{2,40}[-\u2010\xad]\Z", text[-41:])
    return found[0] if found else ""
