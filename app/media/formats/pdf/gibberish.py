"""Tells whether the text in one font is gibberish: characters that are not those which the page shows."""

import re
from collections import Counter
from itertools import pairwise

_SAMPLE = 1500
# Control characters, private-use characters, and the mark for a character that is not known.
_MEANINGLESS = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd\U000f0000-\U0010ffff]")
_LATIN_1_LETTER = re.compile("[À-ÖØ-öø-ÿ]")
_SYMBOL = re.compile(r"[!\"#$%&'*+;<=>?@]")
_VOWEL = re.compile("[aeiouyà-æè-ïò-öø-ý]", re.IGNORECASE)
_LETTERS = re.compile("[A-Za-zÀ-ÿ]+")
# A word or a number, with its punctuation. TeX's fonts have their ligatures among the control characters.
_SOUND = re.compile(
    r"\W{0,3}(?:(?:[A-ZÀ-Þ]?[a-zß-ÿ\x0b-\x1f]+|[A-ZÀ-Þ]+|\d+)(?:[-.,:/'’_@(){|]+|\W{0,3}$))+|\W", re.ASCII
)
_COMMON_WORD = re.compile(
    r"(?<!\S)(?:the|and|of|to|in|is|for|that|with|you|your|on|are|be|this|will|der|die|und|das|ist|den|von|mit|zu|nicht|"
    r"de|la|le|les|et|des|un|une|que|el|en|los|por|con|il|di|che|per|não|para|het|van|een|och|att|som)(?!\S)"
)


def is_gibberish(text: str, is_unmapped: bool) -> bool:
    """`is_unmapped` says that the font has no map to Unicode. Its glyphs' numbers may still be the right characters."""
    words = text[:_SAMPLE].split()
    packed = "".join(words)
    if len(_MEANINGLESS.findall(packed)) > len(packed) / 3:
        return len(set(packed)) > 3  # Fewer are bullets or icons.
    if len(packed) < 12 or _common_words(words) > 1:
        return False
    letters = "".join(_LETTERS.findall(packed))
    if is_unmapped and len(packed) > 3 * len(words):  # The symbols of formulas stand alone.
        is_unsound = (
            sum(len(word) for word in words if len(word) < 40 and _SOUND.fullmatch(word)) < len(packed) / 2
        )
        lacks_vowels = len(letters) > len(packed) / 2 and len(_VOWEL.findall(letters)) < len(letters) / 5
        if is_unsound or lacks_vowels:
            return True
    # Cyrillic, Greek or Hebrew in a font that claims to be Western.
    if len(_LATIN_1_LETTER.findall(packed)) > 0.7 * len(packed) and len(packed) > max(20, 3 * len(words)):
        return True
    return _is_numbered_as_used(packed) or _is_shifted(" ".join(words))


def _common_words(words: list[str]) -> int:
    """Counts the different common words, if they are as frequent as in ordinary prose."""
    common = _COMMON_WORD.findall(" ".join(words))
    return len(set(common)) if len(common) >= len(words) / 10 else 0


def _is_numbered_as_used(packed: str) -> bool:
    """Whether the glyphs were numbered from "!" upwards as they were first used, so that the commonest letters are symbols."""
    symbols, codes = _SYMBOL.findall(packed), sorted(map(ord, set(packed)))
    is_unbroken = sum(after - before == 1 for before, after in pairwise(codes)) > 0.85 * len(codes)
    has_words = len("".join(re.findall("[a-z]{3,}", packed))) > len(packed) / 10
    return len(symbols) > len(packed) / 4 and len(set(symbols)) > 6 and is_unbroken and not has_words


def _is_shifted(text: str) -> bool:
    """Whether the text becomes ordinary words when one number is added to all its characters."""
    counts = Counter(text.replace(" ", ""))
    if not 12 <= len(counts) <= 100 or sum(map(str.isdigit, text)) > len(text) / 2:
        return False
    # One of the commonest characters must stand for an "e".
    for shift in {ord("e") - ord(character) for character, _ in counts.most_common(5)} - {
        0,
        ord("e") - ord("E"),
    }:
        shifted = text.translate({ord(each): max(ord(each) + shift, ord(" ")) for each in counts}).split()
        if _common_words(shifted) > 2:
            return True
    return False
