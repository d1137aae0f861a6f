"""Finds amounts and codes that are written in groups, such as 1,840 or AB12 CDE, and gives them as one word.

The index holds that word beside the groups, and a query looks for both. So the grouping need not be the same in both.
"""

import re
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

_SPACES = " \u00a0\u2009\u202f"
_SHORTEST_CODE, _LONGEST_CODE = 5, 34  # An IBAN may have 34 characters.
_SHORTEST_PHONE, _LONGEST_CARD = 7, 19
_MOST_RUNS = 48  # In one text.
_CELLS_OF_TABLE = 16  # A text with this many rows of four numbers is a table.

# The patterns start with a class of characters and only then look behind, which lets the search skip prose quickly.
_AMOUNT = re.compile(
    r"[1-9](?<![0-9].)(?<![0-9][.,'’].)[0-9]{0,2}"
    rf"(?:(?:,[0-9]{{2}})+,[0-9]{{3}}|([,.'’{_SPACES}])[0-9]{{3}}(?:\1[0-9]{{3}}){{0,3}})"
    r"(?P<cents>(?!\1)[.,][0-9]{1,2})?(?![0-9]|[.,][0-9])"
)
# A price that touches its currency's letters, as in EUR12.50. The match starts at the first digit.
_GLUED_PRICE = re.compile(
    r"[0-9](?<=[A-Za-z]{2}.)(?<![A-Za-z]{4}.)[0-9]{0,5}[.,][0-9]{2}(?![0-9A-Za-z]|[.,][0-9])"
)
_ZERO_CENTS = re.compile(r"(?<![\w.,])([0-9]+)[.,]00(?![^\W_]|[.,][0-9])")
_DIGIT = re.compile("[0-9]")
_OTHER_DIGIT = re.compile(r"[^\D0-9]|[\u066b\u066c]")
_ARABIC_SEPARATORS = {"\u066b": ".", "\u066c": ","}
_NEIGHBOURING_CELLS = re.compile(r"[0-9] [0-9]+ [0-9]+ (?=[0-9])")
# The digits of a text, in stretches that no code reaches beyond by more than a few letters.
_STRETCH = re.compile(r"[0-9](?:[^0-9\n]{0,12}[0-9])*[^0-9\n]{0,12}")
_LETTERS_BEFORE = 16
_GROUP = re.compile("[A-Za-z0-9]+")
_YEAR = re.compile("(?:19|20)[0-9]{2}")
_DAY = "(?:0?[1-9]|[12][0-9]|3[01])"
_DATE_OR_DECIMAL = (
    rf"(?:(?:{_DAY}[-./]{_DAY}[-./][0-9]{{2,4}}|{_YEAR.pattern}[-./]{_DAY}[-./]{_DAY}|[0-9]+\.[0-9]+"
    rf"|{_YEAR.pattern}[-/][0-9]{{2}})(?![-./]?[0-9A-Za-z]))"
)
_COUNTRY_CODE = re.compile("1|7|2[07]|3[0-469]|4[013-9]|5[1-8]|6[0-6]|8[1246]|9[0-58]|...")


def _run_pattern(group: str) -> re.Pattern[str]:
    """Matches groups with single separators between them, or an international phone number without any."""
    spaced = rf"{group}(?:(?:\)?[{_SPACES}]\(?|[-/)(]){group}){{1,16}}"
    unspaced = r"[A-Za-z0-9]{1,12}(?:[-./][A-Za-z0-9]{1,12}){1,7}"
    return re.compile(
        rf"(?<![A-Za-z0-9])(?<![A-Za-z0-9][-./])(?<![0-9][,:])(?!{_DATE_OR_DECIMAL})"
        rf"(?:\+?{spaced}|\+?{unspaced}|\+[0-9]{{8,15}})(?![A-Za-z0-9]|[-./:][0-9]|,[0-9]{{2,3}}\b|-[A-Za-z])"
    )


# In a text only capitals make a code. People type codes in lower case too.
_RUN_IN_TEXT = _run_pattern("(?:[A-Z]{1,4}|(?=[A-Z]{0,7}[0-9])[A-Z0-9]{1,8})")
_RUN_IN_QUERY = _run_pattern("(?:[A-Za-z]{1,4}|(?=[A-Za-z]{0,7}[0-9])[A-Za-z0-9]{1,8})")


class Grouped(NamedTuple):
    start: int
    end: int
    joined: str  # In lower case. An amount's cents follow after a space, unless they are zero.


def _in_western_digits(text: str) -> str:
    """Writes Persian, Arabic, Devanagari and other digits as 0 to 9. Each character keeps its position."""
    if text.isascii():
        return text
    return _OTHER_DIGIT.sub(lambda found: _ARABIC_SEPARATORS.get(found[0]) or str(int(found[0])), text)


def amounts(text: str) -> Iterator[Grouped]:
    """Yields the amounts whose thousands are set apart, in any country's way."""
    for found in _AMOUNT.finditer(text):
        cents = (found["cents"] or "")[1:]
        whole = "".join(_GROUP.findall(found[0].removesuffix(found["cents"] or "")))
        yield Grouped(*found.span(), f"{whole} {cents}" if cents.strip("0") else whole)


def with_plain_amounts(query: str) -> str:
    """Turns 1,840.00 into 1840. It leaves 1.840 and 1 840, which may be other things than amounts."""
    query = _GLUED_PRICE.sub(r" \g<0>", _in_western_digits(query))
    pieces: list[str] = []
    at = 0
    for start, end, joined in amounts(query):
        if not re.fullmatch("[0-9.]+|[0-9 ]+", query[start:end]):
            pieces += query[at:start], joined.replace(" ", ".")
            at = end
    return _ZERO_CENTS.sub(r"\1", "".join(pieces) + query[at:])


def grouped(text: str, *, is_query: bool = False) -> list[Grouped]:
    """Returns the amounts and the codes. They may overlap, since a code's neighbours may or may not belong to it."""
    if not _DIGIT.search(text := _in_western_digits(text)):
        return []
    if len(_NEIGHBOURING_CELLS.findall(text)) >= _CELLS_OF_TABLE:
        # Spaces part the cells of this table, so they join nothing.
        return list(amounts(text.replace(" ", "\t")))
    runs = _RUN_IN_QUERY.finditer(text) if is_query else _runs_near_digits(text)
    glued = () if is_query else _GLUED_PRICE.finditer(text)
    prices = (Grouped(*each.span(), f"{each[0][:-3]} {each[0][-2:]}".removesuffix(" 00")) for each in glued)
    return [*amounts(text), *prices, *(code for run in islice(runs, _MOST_RUNS) for code in _codes(run))]


def _runs_near_digits(text: str) -> Iterator[re.Match[str]]:
    at = 0
    for stretch in _STRETCH.finditer(text):
        start = max(at, stretch.start() - _LETTERS_BEFORE)
        for run in _RUN_IN_TEXT.finditer(text, start, stretch.end()):
            at = run.end()
            if len(run[0]) >= _SHORTEST_CODE and _DIGIT.search(run[0]):
                yield run


def _codes(run: re.Match[str]) -> Iterator[Grouped]:
    groups = list(_GROUP.finditer(run.string, *run.span()))
    words = [group[0] for group in groups]
    numbered = [i for i, word in enumerate(words) if not word.isalpha()]
    if not numbered:
        return
    first, end = numbered[0], numbered[-1] + 1
    if run[0].startswith("+"):
        yield from _international(run, groups[:end])
        return
    is_unspaced = run[0].isascii() and " " not in run[0]
    choices = {(0, len(words))}
    if not is_unspaced:
        # Words in capitals may stand on both sides, as in "REG AB12 CDE SOLD".
        choices = set(product((max(0, first - 1), first), (end, min(len(words), end + 1))))
    for first, end in sorted(choices):
        if _is_code(words[first:end], is_unspaced):
            yield Grouped(groups[first].start(), groups[end - 1].end(), "".join(words[first:end]).lower())


def _is_mixed(group: str) -> bool:
    return not group.isalpha() and not group.isdigit()


def _is_code(groups: list[str], is_unspaced: bool) -> bool:
    joined = "".join(groups)
    if len(groups) < 2 or not _SHORTEST_CODE <= len(joined) <= _LONGEST_CODE:
        return False
    if joined.isdigit():  # A phone, account or card number, but not a row of small numbers or of years.
        is_years = all(map(_YEAR.fullmatch, groups))
        shortest = _SHORTEST_PHONE - is_unspaced  # A bank's sort code has six digits.
        return shortest <= len(joined) <= _LONGEST_CARD and min(map(len, groups[1:])) > 1 and not is_years
    if is_unspaced:
        return not any(group.islower() and group.isalpha() and len(group) > 3 for group in groups)  # "5-year"
    if len(groups) == 2 and groups[0].islower() and _YEAR.fullmatch(groups[1]):
        return False
    return any(map(_is_mixed, groups)) or len(_DIGIT.findall(joined)) >= 3


def _international(run: re.Match[str], groups: list[re.Match[str]]) -> Iterator[Grouped]:
    """Yields a phone number as it is dialled from abroad, and from its own country."""
    digits = "".join(group[0] for group in groups if group[0] != "0")  # +44 (0)117
    code = _COUNTRY_CODE.match(digits)
    if code and digits.isdigit() and _SHORTEST_PHONE < len(digits) <= _LONGEST_CARD:
        # Most countries, but not these, dial a 0 in place of their code.
        national = "0" * (code[0] not in ("1", "7", "34", "39", "45", "47", "48")) + digits[code.end() :]
        yield from (Grouped(run.start(), groups[-1].end(), each) for each in (digits, national))
