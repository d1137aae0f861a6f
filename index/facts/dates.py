"""Reads a file's date from its name, and the day that a document was issued from its text.

Both give ISO dates, which may be a month or a year alone, and have a time only if one is written.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from enum import IntEnum
from itertools import islice, pairwise

from index.facts.month_names import month_of, plain
from index.facts.written_dates import (
    WrittenDate,
    day_comes_first,
    is_date,
    iso_time,
    time_after,
    written_dates,
)

TEXT_READ = 2000  # Characters. A document gives its date on the first page.
_NAME_READ = 300
_MOST_DATES = 12
_DATELINE_LINES = 25
_FIRST_DIGITAL_YEAR = 1990  # Bare digits that would be an earlier date are more likely a serial number.
_FIRST_LONE_YEAR = 1940

_HASH = re.compile(
    r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?<![a-z\d])(?=\d*[a-f]+\d+[a-f])[\da-f]{12,}"
)
_COMPACT = re.compile(r"(?<!\d)((?:19|20)\d\d)( ?)(\d\d)\2(\d\d)(?=\d{6}(?:\d{3})?(?!\d)|\d{4}(?!\d)|(?!\d))")
_COMPACT_YEAR_LAST = re.compile(r"(?<!\d)(\d\d)(\d\d)(20\d\d)(?!\d)")
_NAME_TIME = re.compile(
    r"(?:[-_ T]{0,3}|,? \D{1,7} )"  # "at", "um", "à" or "a las".
    r"(?:(\d\d?)[-_.:h ](\d\d)[-_.:m ](\d\d)(?!\d)|(\d\d)(\d\d)(\d\d)(?:\d{3})?(?!\d)"
    r"|(\d\d?)[.:h](\d\d)()(?!\d)|(?<=[-_T])(?!0[01])(\d\d)(\d\d)()(?![-_.]?\d))(?:\s?([AP])M)?"
)
_MONTH = re.compile(
    r"(?<!\d)(?<!\d[-_.])(?:(?P<year>(?:19|20)\d\d)[-_.](?P<month>\d\d)|(?P<month2>\d\d)[-_.](?P<year2>(?:19|20)\d\d)"
    r"|(?<![^\W_])(?P<year3>20\d\d)(?P<month3>\d\d))(?![^\W_]|[-_.]\d)"
)
_YEAR_AND_WORD = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_. ]{1,3}([^\W\d_]{3,12})(?![^\W\d_])")
_LONE_YEAR = re.compile(r"(?<![^\W_])(?<!\d[-_.])(?:19|20)\d\d(?![^\W_年년]|[-_.]\d| ?x ?\d)")
_VERSION = re.compile(r"(?i)(?:-|v|version )\d+\.\d+\.\d+\Z")
_CAMERA = re.compile(r"(?i)(?<![a-z])(?:img|dsc[a-z]?|dji|mvi|pict|cve)[-_]?\Z")
# A number after one of these words counts something.
_COUNTER = re.compile(
    r"(?i)(?:(?<![a-z])(?:_?img|imag|image|_?dsc[a-z]?|dji|gopr|mvi|mov|vid|video|pic|pict|picture|photo|foto|p|scan|doc"
    r"|file|page|frame|clip|track|rec|recording|voice|audio|screenshot|untitled|invoice|inv|order|receipt|ticket|no|nr|ref"
    r"|id|iso|rfc|cve|model|windows|office|v)|(?-i:^[A-Z\d]{2,4}(?=_\Z))|#)[-_. (]{0,2}\Z"
)

# Labels, without accents, that directly precede the day of issue.
_ISSUED = re.compile(
    r"""(?:\b(?:
      (?:bill(?:ing)?|invoice|inv|statement|pay|pay\ ?slip|issue|issued|receipt|document|doc|letter|report|notice|quote
        |quotation|estimate|tax|closing)\.?\ ?date(?:\ ?[/&]\ ?time)?
      | date\ (?:of\ (?:issue|issuance|invoice|bill|statement|notice|letter|report|this\ \w+)|issued) | issued(?:\ on)?
      | tax\ point
      | (?:rechnungs|ausstellungs|beleg|abrechnungs|bescheid|factuur|faktura)datum | ausgestellt\ am
      | (?:rechnung|bescheid|abrechnung)\ vom
      | date\ (?:de\ (?:la\ )?factur\w+|d.emission|d.edition|du\ releve) | (?:emise?|delivree?|facture)\ (?:le|du)
      | fecha\ (?:de\ )?(?:la\ )?(?:emision|factura|expedicion) | data\ (?:d[aei]\ |della\ )?(?:emissione|emissao|fat+ura|documento)
      | data\ wystawienia | datum\ vystaveni | дата\ (?:выдачи|выставления|счета|документа|составления)
    )|开票日期|開票日期|签发日期|账单日期?|発行日|請求日|作成日)\Z""",
    re.VERBOSE,
)
_KOREAN_ISSUED = tuple(
    map(plain, ("발행일", "발행일자", "발급일", "발급일자", "작성일", "작성일자", "청구일"))
)
# Labels that say no more than "date", or that name the day of the sale.
_DATED = re.compile(
    r"""(?:(?:\b(?:order|purchase|transaction|trans|sale|sales|payment|visit|test|print|business)\.?\ ?)?
      \b(?:date|dated|datum|fecha|data|дата|tarih|tarikh|tanggal|dato)(?:\ ?[/&]?\ ?time|\ of\ (?:purchase|test|sale)|\ paid)?
      |\bsent|\bcreated|\bpublished|\bprinted(?:\ on)?|日期|日付|日時)\Z""",
    re.VERBOSE,
)
_KOREAN_DATED = tuple(map(plain, ("날짜", "거래일시", "거래일자", "진료일", "진료일자")))
_KOREAN_OTHER = tuple(map(plain, ("생년월일", "기한", "만료일", "유효기간")))
_OTHER_WORD = re.compile(
    r"\b(?:due|dob|d\.o\.b|exp|until|till|before|by|from|to|since|end|next|last|born|bis|died|start|check.?(?:in|out))\b"
    r"|\b(?:birth|expir|valid|previous|renew|period|deliver|ship|arriv|depart|effective|matur|join|hire|deadline|return"
    r"|appoint|event|wedding|death|release|fallig|gultig|geb|echeance|naissance|venc|nacimiento|scadenza|nascita"
    r"|nascimento|рожд)|出生|生年|有效|有効|期限|到期"
)
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?"
_PUNCTUATION = " \t\r\n:.*|_#=,()-"
_LABEL_END = re.compile(rf"\b(?:{_WEEKDAY}|[dm]{{2}}/[dm]{{2}}/y+)\Z")
_ENDS_LIKE_LABEL = re.compile(
    r"(?::|dat(?:e|um)|\b(?:due|by|until|birth|from|to|on|bis|expires|expiry))\s*\Z"
)
_COLUMN_LABEL = re.compile(r"\bdate (?:of [a-z]+|due|issued|paid)\b|\b(?:[a-z]+ )?date\b|\b[a-z]*datum\b")
_WORD = re.compile(r"[^\W\d_]{2}")
_NOT_LABEL = re.compile(r"[\d:|]")
# What may share a dateline with the date: "Berlin, den", "Fait à Paris, le", "Monday,".
_BEFORE_DATELINE = re.compile(
    rf"[\s#*_>]*(?:(?:[Ff]ait à )?[^\W\d_][^\d,:]{{1,24}}(?:,(?: (?:den|le|il|lì|a|am|dnia))?| le| den) |(?i:{_WEEKDAY}) )?"
)
_AFTER_DATELINE = re.compile(r"[\s*_.]*(?:(?:г|года|r)\.?\s*)?")
_RANGE = re.compile(r"\s*(?:[-–—~]|to|until|through|bis|au|al?)\s*", re.IGNORECASE)
_RECEIPT = re.compile(r"total|summe|gesamt|totaal|итог|合计|合計|합계|receipt|cash|amount", re.IGNORECASE)
_PRICE = re.compile(r"\d[.,]\d\d(?![.\d])|\d[円원元]|[¥￥₩]")


class _Evidence(IntEnum):
    OTHER_DATE = 0  # A due date, a birth date, or an end of a period.
    NONE = 1
    DATELINE = 2
    DATED = 3
    ISSUED = 4


def date_in_name(name: str) -> str | None:
    """`name` is a file's or a folder's own name. A year alone is weak evidence: a date in the text is better."""
    name = _HASH.sub(" ", name[:_NAME_READ])
    written = list(written_dates(name))
    days = [each for each in written if each.day and not _is_version(name, each)] + _compact_dates(name)
    if days:
        first = min(days, key=lambda each: (each.has_short_year, each.start))
        if (
            first.has_short_year
            and first.is_day_first is not None
            and "." not in name[first.start : first.end]
        ):
            return None  # 23-03-05 may start with its year or with its day.
        iso = first.iso(day_comes_first("", days))
        time = _NAME_TIME.match(name, first.end) if len(iso) > 4 else None
        return iso + (_name_time(time) if time else "")
    return next((each.iso(None) for each in written if not each.day), None) or _month_or_year(name)


def _is_version(name: str, written: WrittenDate) -> bool:
    return written.has_short_year and bool(_VERSION.search(name[: written.end]))


def _name_time(found: re.Match[str]) -> str:
    hours, minutes, seconds = (each for each in found.groups()[:-1] if each is not None)
    return iso_time(hours, minutes, seconds, found.groups()[-1])


def _compact_dates(name: str) -> list[WrittenDate]:
    dates = [
        WrittenDate(*found.span(), int(found[1]), int(found[3]), int(found[4]))
        for found in _COMPACT.finditer(name)
    ]
    for found in _COMPACT_YEAR_LAST.finditer(name):
        low, high = sorted((int(found[1]), int(found[2])))
        if high > 12 or low == high:
            dates.append(WrittenDate(*found.span(), int(found[3]), low, high))
    return [d for d in dates if d.year >= _FIRST_DIGITAL_YEAR and is_date(d.year, d.month, d.day)]


def _month_or_year(name: str) -> str | None:
    last_year = date.today().year + 1
    for found in _MONTH.finditer(name):
        year = int(found["year"] or found["year2"] or found["year3"])
        month = int(found["month"] or found["month2"] or found["month3"])
        if year <= last_year and is_date(year, month, None) and not _CAMERA.search(name, 0, found.start()):
            # 2011-12 may be a tax year.
            return str(year) if found["year"] and month == (year + 1) % 100 else f"{year}-{month:02}"
    years = [found for found in _LONE_YEAR.finditer(name) if not _COUNTER.search(name, 0, found.start())]
    if len({found[0] for found in years}) != 1 or not _FIRST_LONE_YEAR <= int(years[0][0]) <= last_year:
        return None
    word = _YEAR_AND_WORD.match(name, years[0].start())
    month_name = word and month_of(word[2])
    if month_name and (month_name.is_full or "en" in month_name.languages):
        return f"{years[0][0]}-{month_name.month:02}"
    return years[0][0]


def date_in_text(text: str) -> str | None:
    """Returns the day that a document was issued: a labelled date, a letter's dateline, or a receipt's only date."""
    is_cut = len(text) > TEXT_READ
    text = text[:TEXT_READ].replace("\u00a0", " ")
    # A date at the cut may have lost digits.
    dates = [each for each in islice(written_dates(text), _MOST_DATES) if not is_cut or each.end < len(text)]
    if not dates:
        return None
    evidence = [_evidence(text, each) for each in dates]
    for i, label in _column_labels(text, dates, evidence):
        evidence[i] = _label_evidence(label)
    for i in range(1, len(dates)):
        if _RANGE.fullmatch(text, dates[i - 1].end, dates[i].start):
            evidence[i - 1] = evidence[i] = _Evidence.OTHER_DATE
    best = max(evidence)
    chosen = [each for each, own in zip(dates, evidence, strict=True) if own == best]
    if best == _Evidence.NONE:  # A till prints the time beside the day of the sale.
        chosen = [each for each in chosen if time_after(text, each.end)] or chosen
    days = {(each.year, each.month, each.day) for each in chosen}
    if best == _Evidence.OTHER_DATE or (best < _Evidence.ISSUED and len(days) > 2):
        return None  # Many dates of one sort are the entries of a diary or a table.
    if best == _Evidence.NONE:
        chosen = [each for each in chosen if each.day and not _is_in_prose(text, each)]
        if len(days) > 1 or not chosen or not (_RECEIPT.search(text) and _PRICE.search(text)):
            return None
    first = chosen[0]
    iso = first.iso(day_comes_first(text, dates) if first.is_ambiguous else None)
    return iso + time_after(text, first.end) if len(iso) == len("2024-03-05") else iso


def _line_around(text: str, written: WrittenDate) -> tuple[str, str]:
    end = text.find("\n", written.end)
    return text[text.rfind("\n", 0, written.start) + 1 : written.start], text[
        written.end : end if end >= 0 else None
    ]


def _is_in_prose(text: str, written: WrittenDate) -> bool:
    before, after = _line_around(text, written)
    return sum(word.isalpha() and word.islower() for word in f"{before[-60:]} {after[:60]}".split()) > 2


def _evidence(text: str, written: WrittenDate) -> _Evidence:
    # The label may be on the line above, as OCR and PDFs often put it.
    lead = plain(text[max(0, written.start - 60) : written.start])
    label = _without_ending(lead).rpartition("\n")[2]
    before, after = _line_around(text, written)
    evidence = _label_evidence(label)
    # A letter's dateline may follow any line, such as the address "West End".
    is_stray = not before.strip() and (len(label.split()) > 3 or not _ENDS_LIKE_LABEL.search(lead))
    if evidence == _Evidence.DATED and _is_in_prose(text, written):
        return _Evidence.NONE
    if evidence != _Evidence.NONE and not (evidence == _Evidence.OTHER_DATE and is_stray):
        return evidence
    is_alone = _BEFORE_DATELINE.fullmatch(before) and _AFTER_DATELINE.fullmatch(after)
    lines = text.count("\n", 0, written.start) - text.count("\n\n", 0, written.start)
    return _Evidence.DATELINE if is_alone and lines < _DATELINE_LINES else _Evidence.NONE


def _label_evidence(label: str) -> _Evidence:
    near = " ".join(label.rsplit(None, 4)[-4:])
    if found := _ISSUED.search(near):
        is_another = near[: found.start()].endswith(("last ", "previous ", "next ", "original "))
        return _Evidence.OTHER_DATE if is_another else _Evidence.ISSUED
    if near.endswith(_KOREAN_ISSUED):
        return _Evidence.ISSUED
    if near.endswith(_KOREAN_OTHER) or _OTHER_WORD.search(" ".join(_NOT_LABEL.split(near)[-1].split()[-3:])):
        return _Evidence.OTHER_DATE
    return _Evidence.DATED if _DATED.search(near) or near.endswith(_KOREAN_DATED) else _Evidence.NONE


def _column_labels(
    text: str, dates: Sequence[WrittenDate], evidence: Sequence[_Evidence]
) -> Iterator[tuple[int, str]]:
    """Pairs dates with their labels where all the labels come first, as in a table's header and its row."""
    starts = [i for i in range(len(dates)) if not i or _WORD.search(text, dates[i - 1].end, dates[i].start)]
    for first, end in pairwise([*starts, len(dates)]):
        if end == first + 1 and evidence[first] != _Evidence.NONE:
            continue
        lead = text[max(dates[first - 1].end if first else 0, dates[first].start - 150) : dates[first].start]
        # A lone date's header is the line above it.
        header = plain(lead if end > first + 1 else "".join(lead.split("\n")[-2:-1]))
        labels = [found[0] for found in _COLUMN_LABEL.finditer(header)]
        if len(labels) == end - first:
            yield from enumerate(labels, first)


def _without_ending(lead: str) -> str:
    """Removes what may stand between a label and its date: punctuation, a weekday, or a hint such as (dd/mm/yyyy)."""
    return _LABEL_END.sub("", lead.rstrip(_PUNCTUATION)).rstrip(_PUNCTUATION)
