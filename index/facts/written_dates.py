"""Finds the dates that are written in a text, and decides whether 03/04 has its day or its month first."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from index.facts.month_names import month_of

FIRST_YEAR = 1826  # Of the oldest photograph.
_YEARS_AHEAD = 10

_YEAR = r"(?:18|19|20)\d\d"
_WORD = r"[^\W\d_]{3,12}"
_ORDINAL = r"(?i:st|nd|rd|th|er|º|°)?"
# Every form starts at a digit, so that the search passes quickly over prose. A month's name before it is looked up afterwards.
_DATE = re.compile(
    rf"""(?=\d)(?<!\d)(?:
      (?P<y1>{_YEAR})(?P<s1>[-/._]|\.\ )(?P<m1>\d\d?)(?P=s1)(?P<d1>\d\d?)(?!\d)
    | (?P<y2>{_YEAR})\ ?[年년]\ ?(?P<m2>\d\d?)\ ?[月월](?:\ ?(?P<d2>\d\d?)\ ?[日일号])?
    | (?<!\d[-/.])(?P<a>\d\d?)\ ?(?P<s3>[-/._])\ ?(?P<b>\d\d?)\ ?(?P=s3)\ ?(?P<y3>{_YEAR}|\d\d)(?!\d|(?P=s3)\d)
    | (?P<d4>\d\d?){_ORDINAL}[-/._\ ]{{0,2}}(?i:of\ |de\ |day\ of\ )?(?P<m4>{_WORD})[-/._,\ ]{{0,3}}(?i:del?\ )?
      (?P<y4>{_YEAR}|\d\d(?![:.,]\d))(?!\d)
    | (?P<y5>{_YEAR})[-/._\ ]{{1,2}}(?P<m5>{_WORD})[-/._\ ](?P<d5>\d\d?)(?!\d)
    | (?P<d6>\d\d?){_ORDINAL}(?:,\ ?|[-/_\ ])(?P<y6>{_YEAR})(?!\d)
    | (?P<y7>{_YEAR})(?!\d)
    )""",
    re.VERBOSE,
)
_WORD_BEFORE = re.compile(rf"(?<![^\W\d_])({_WORD})[-/._, ]{{0,2}}(?:del? )?\Z")
_TIME = re.compile(
    r"(?:T|,? {1,3}(?:at |um |à |- )?)(\d\d?):(\d\d)(?::(\d\d))?(?!\d)(?:\s?([AaPp])\.?[Mm]\b)?"
)

_STATES = "A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|PA|RI|S[CD]|T[NX]|UT|V[AT]|W[AIVY]"
# A dollar sign is no evidence, as Australia, Canada and Singapore use it too.
_MONTH_FIRST = re.compile(
    rf"[A-Za-z],? (?:{_STATES}),? +\d{{5}}(?!\d)|\(\d{{3}}\) ?\d{{3}}-\d{{4}}\b|(?i:mm/dd/yy)"
)
_DAY_FIRST_SIGNS = re.compile(
    r"[£€₹₽₺\u0370-\u06ff\u0e00-\u0e7f]"  # Currencies, and the scripts from Greek to Arabic, and Thai.
    r"|\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b|\b(?:NSW|VIC|QLD|TAS|ACT) \d{4}\b"  # British and Australian postcodes.
    r"|\+(?:[3-7]\d|9[01])[ \d(-]{8}|R\$"
)
_DAY_FIRST_WORDS = frozenset(
    """gbp eur chf aud nzd sgd myr rm inr rs brl pln dkk nok czk vat abn gstin iban sdn bhd pty pte plc gmbh sarl
    mwst tva iva btw datum rechnung und facture fecha factura fattura fatura factuur faktura tarikh tanggal""".split()  # noqa: SIM905
)
_KANA_OR_HANGUL = re.compile("[\u3041-\u30ff\uac00-\ud7af]")  # Japanese and Korean put the year first.
_LETTERS = re.compile("[a-z]+")


class WrittenDate(NamedTuple):
    start: int
    end: int
    year: int
    month: int
    day: int | None
    # For a date such as 03/04/2023: whether its own numbers put the day first, or None if they may be swapped.
    is_day_first: bool | None = None
    is_ambiguous: bool = False
    has_short_year: bool = False

    def iso(self, is_day_first: bool | None) -> str:
        """Returns the year alone for an ambiguous date whose order is not known."""
        if self.day is None:
            return f"{self.year}-{self.month:02}"
        if self.is_ambiguous and is_day_first is None:
            return str(self.year)
        month, day = (
            (self.day, self.month) if self.is_ambiguous and not is_day_first else (self.month, self.day)
        )
        return f"{self.year}-{month:02}-{day:02}"


def is_date(year: int, month: int, day: int | None) -> bool:
    try:
        return (
            FIRST_YEAR
            <= date(year, month, 1 if day is None else day).year
            <= date.today().year + _YEARS_AHEAD
        )
    except ValueError:
        return False


def full_year(digits: str, today: date) -> int:
    year = int(digits)
    if len(digits) > 2:
        return year
    return year + (2000 if 2000 + year <= today.year + _YEARS_AHEAD else 1900)


def written_dates(text: str) -> Iterator[WrittenDate]:
    """Yields each date that has a year and a month."""
    at = 0
    while found := _DATE.search(text, at):
        written = _read(found)
        if written and is_date(written.year, written.month, written.day):
            yield written
            at = found.end()
        else:
            at = found.start() + 1


def _read(found: re.Match[str]) -> WrittenDate | None:
    start, end = found.span()
    if found["y1"]:
        return WrittenDate(start, end, int(found["y1"]), int(found["m1"]), int(found["d1"]))
    if found["y2"]:
        return WrittenDate(start, end, int(found["y2"]), int(found["m2"]), int(found["d2"] or 0) or None)
    if found["y3"]:
        return _numeric(found)
    if year := found["y4"] or found["y5"]:
        name = month_of(found["m4"] or found["m5"])
        day, full = int(found["d4"] or found["d5"]), full_year(year, date.today())
        return name and WrittenDate(start, end, full, name.month, day, has_short_year=len(year) == 2)
    word = _WORD_BEFORE.search(found.string, max(0, start - 20), start)
    if not word or not (name := month_of(word[1])):
        return None
    if found["y6"]:
        return WrittenDate(word.start(), end, int(found["y6"]), name.month, int(found["d6"]))
    if name.is_full or "en" in name.languages:  # "set 2023" and "out 2023" are seldom Portuguese.
        return WrittenDate(word.start(), end, int(found["y7"]), name.month, None)
    return None


def _numeric(found: re.Match[str]) -> WrittenDate | None:
    first, second, is_short = int(found["a"]), int(found["b"]), len(found["y3"]) == 2
    if is_short and found["s3"] != "/" and len(found["a"] + found["b"]) < 4:
        return None  # A version or a section, such as 1.2.10.
    if is_short and _KANA_OR_HANGUL.search(found.string):
        year = full_year(found["a"], date.today())
        return WrittenDate(*found.span(), year, second, int(found["y3"]), has_short_year=True)
    written = WrittenDate(
        *found.span(), full_year(found["y3"], date.today()), second, first, has_short_year=is_short
    )
    if second > 12:
        return written._replace(month=first, day=second, is_day_first=False)
    if first > 12:
        return written._replace(is_day_first=True)
    return written._replace(is_ambiguous=first != second and found["s3"] != ".")


def day_comes_first(text: str, dates: Sequence[WrittenDate]) -> bool | None:
    """Returns None if the text has no evidence, or has evidence for both orders."""
    if orders := {each.is_day_first for each in dates} - {None}:
        return orders.pop() if len(orders) == 1 else None
    lower = text.lower()
    has_day_first = bool(
        not _DAY_FIRST_WORDS.isdisjoint(_LETTERS.findall(lower))
        or "dd/mm/yy" in lower
        or _DAY_FIRST_SIGNS.search(text)
    )
    return None if has_day_first == bool(_MONTH_FIRST.search(text)) else has_day_first


def time_after(text: str, at: int) -> str:
    """Returns the time that follows a date as "T10:15:00", or ""."""
    found = _TIME.match(text, at)
    return iso_time(*found.groups()) if found else ""


def iso_time(hours: str, minutes: str, seconds: str | None, half: str | None) -> str:
    hour = int(hours)
    if half and hour <= 12:
        hour = hour % 12 + 12 * (half.lower() == "p")
    is_valid = hour < 24 and int(minutes) < 60 and int(seconds or 0) < 60
    return f"T{hour:02}:{int(minutes):02}:{int(seconds or 0):02}" if is_valid else ""
