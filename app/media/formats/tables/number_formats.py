"""Shows a number as a spreadsheet's format code does, where the format adds to its meaning: 4.5%, £12.50, 01067.

Formats that only round or group digits are not applied, and neither are those of dates, fractions and exponents.
"""

import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

_TOKEN = re.compile(r'(?is)"[^"]*"|[\\_*].|\[[^\]]*\]|general|.')
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_DIGITS = ("0", "#", "?")
# The marks of dates, exponents and text, and a fraction's bar.
_NOT_A_NUMBER = re.compile(r"(?i)(?<![a-z])(y+|m+|d+|h+|s+)(?![a-z])|[0#.]e[-+]|@|[?#]/|/\?")
_PRECISION = Context(prec=1000)  # Enough for the digits of any float.
_NOISE = Decimal("1e-13")  # The share of a number that is only the error of binary arithmetic.
_LONGEST_CODE = 255
# The formats that a file may use without spelling them out. Excel spells out its currency formats. The libraries that do
# not define them as dollars.
_BUILT_IN = {
    **dict.fromkeys((5, 6), "$#,##0;($#,##0)"),
    **dict.fromkeys((7, 8), "$#,##0.00;($#,##0.00)"),
    9: "0%",
    10: "0.00%",
    42: "$#,##0;$(#,##0);$-",
    44: "$#,##0.00;$(#,##0.00);$-",
}


class Shown(str):
    """A cell's text as its format shows it, with the value that goes into metadata."""

    __slots__ = ("value",)
    value: int | float | str


class _Section:
    """One of the parts that semicolons divide a format into."""

    def __init__(self, tokens: list[str]) -> None:
        self.condition = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
        self._percents = tokens.count("%")
        self._is_general = any(token.lower() == "general" for token in tokens)
        places = [at for at, token in enumerate(tokens) if token in _DIGITS or token.lower() == "general"]
        first, end = (places[0], places[-1] + 1) if places else (len(tokens), len(tokens))
        first -= bool(places) and tokens[first - 1 : first] == ["."]
        body, after = tokens[first:end], tokens[end:]
        self._thousands = next((at for at, token in enumerate(after) if token != ","), len(after))
        self._before, self._after = _literal(tokens[:first]), _literal(after[self._thousands :])
        # With several points, as in 00.00.00, they are a code's punctuation.
        point = body.index(".") if body.count(".") == 1 else len(body)
        self._is_grouped = "," in body[:point]
        self._whole = [token for token in body[:point] if token != ","]
        self._decimals = "".join(token for token in body[point:] if token in _DIGITS)
        self._step = Decimal(1).scaleb(-len(self._decimals))
        self._least_digits = len("".join(token for token in self._whole if token in _DIGITS).lstrip("#?"))
        self._has_digits = bool(places)
        pattern = "".join(token if token in _DIGITS else _literal([token]) for token in self._whole)
        self._is_punctuated = not self._is_general and not re.fullmatch(r"[0#?]*", pattern)
        is_grouped_by_hand = re.fullmatch(r"#+([ \u00a0.,'\u2019]#{2,3})*[ \u00a0.,'\u2019]##[#0]", pattern)
        is_coded = not (is_grouped_by_hand or self._is_grouped) and (
            self._is_punctuated or self._least_digits > 1
        )
        self._is_code = is_coded and not (self._decimals or self._percents or self._thousands)
        is_number = not _NOT_A_NUMBER.search("".join(token if len(token) == 1 else " " for token in tokens))
        words = (self._before + self._after).strip(" \u00a0-+().")
        self.adds_meaning = is_number and (is_coded or bool(words))
        self.has_sign = bool(re.search(r"[-\u2212(]", self._before + self._after))

    def shown(self, value: int | float, sign: str) -> Shown | None:
        exact = Decimal(repr(abs(value)))
        exact = exact.scaleb(2 * self._percents) if self._percents else exact
        scaled = exact.scaleb(-3 * self._thousands) if self._thousands else exact
        rounded = scaled if self._is_general else scaled.quantize(self._step, ROUND_HALF_UP, _PRECISION)
        text = f"{sign * self._has_digits}{self._before}{self._digits(rounded)}{self._after}".strip()
        if not any(map(str.isalnum, text)):  # Such as the dash that accountants write for zero.
            return None
        is_complete = self._has_digits and (rounded == scaled or abs(rounded - scaled) <= scaled * _NOISE)
        if not is_complete:
            text += f" ({'-' * (value < 0)}{exact.normalize():f}{'%' * self._percents})"
        cell = Shown(" ".join(text.split()))
        cell.value = str(cell) if self._is_code and is_complete and value >= 0 else value
        return cell

    def _digits(self, number: Decimal) -> str:
        if self._is_general or not self._has_digits:
            return f"{number:f}" if self._has_digits else ""
        whole, _, decimals = (f"{number:,f}" if self._is_grouped else f"{number:f}").partition(".")
        decimals = decimals.rstrip("0").ljust(len(self._decimals.rstrip("#?")), "0")
        if self._is_punctuated and not self._is_grouped:
            whole = self._punctuated(whole.lstrip("0"))
        else:
            whole = whole.lstrip("0").zfill(self._least_digits)
        return f"{whole}.{decimals}" if decimals else whole

    def _punctuated(self, digits: str) -> str:
        """Fills the places from the right. The first place takes all the digits that are left."""
        left, filled = list(digits), []
        for token in reversed(self._whole):
            filled.append(
                (left.pop() if left else token.strip("#?")) if token in _DIGITS else _literal([token])
            )
        text = "".join([*left, *reversed(filled)])
        return text if self._is_code else text.lstrip(" \u00a0.,'\u2019")


class NumberFormat:
    def __init__(self, code: str) -> None:
        parts: list[list[str]] = [[]]
        for token in _TOKEN.findall(code):
            if token == ";":
                parts.append([])
            else:
                parts[-1].append(token)
        # A fourth section, or any with an at sign, is for text.
        self.sections = [_Section(tokens) for tokens in parts[:3] if "@" not in tokens]
        self._has_conditions = any(section.condition for section in self.sections)

    def shown(self, value: int | float) -> Shown | None:
        """Returns the number as it is shown, or None if that says no more than the number does."""
        index = self._index(value)
        if index is None or not (section := self.sections[index]).adds_meaning:
            return None
        # A section for negative numbers may mark them by colour alone.
        return section.shown(value, "-" if value < 0 and not (index and section.has_sign) else "")

    def _index(self, value: int | float) -> int | None:
        if not self._has_conditions:
            index = 0 if value > 0 else 1 if value < 0 else 2
            return index if index < len(self.sections) else 0
        for index, section in enumerate(self.sections):
            test = section.condition
            if not test or _COMPARISONS[test[1]](value, float(test[2])):
                return index
        return None


@lru_cache(1024)
def parsed(code: str | None) -> NumberFormat | None:
    """Returns the format with this code, or None if it adds nothing to any number."""
    if not code or len(code) > _LONGEST_CODE:
        return None
    found = NumberFormat(code)
    return found if any(section.adds_meaning for section in found.sections) else None


def by_style(format_ids: list[int], codes: dict[int, str]) -> dict[int, NumberFormat]:
    """Returns the formats that add meaning, by the index of an Excel style. `format_ids` has each style's format."""
    found = (parsed(codes.get(each) or _BUILT_IN.get(each)) for each in format_ids)
    return {style: number_format for style, number_format in enumerate(found) if number_format}


def _literal(tokens: list[str]) -> str:
    return "".join(map(_token_text, tokens))


def _token_text(token: str) -> str:
    if len(token) == 1:
        return token
    if token.startswith("[$"):  # A currency sign, and then a locale's number.
        return token[2:-1].partition("-")[0]
    # The others are colours, conditions and padding.
    return token[1:-1] if token[0] == '"' else token[1] if token[0] == "\\" else ""
