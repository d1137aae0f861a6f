from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.search.query_reader import read_query

TODAY = date(2025, 10, 15)  # A Wednesday.


def days(ranges):
    return " or ".join(
        f"{first:%m-%d}..{last:%m-%d}" if is_yearly else f"{first or ''}..{last or ''}"
        for first, last, is_yearly in ranges
    )


def marked(query, **options):
    """Returns the query with each phrase written as [text=value]."""
    for start, end, kind, value in reversed(read_query(query, TODAY, **options)):
        if kind == "date":
            value = days(value)
        elif kind == "kind":
            value = ",".join([*value.kinds, *(f".{suffix}" for suffix in value.suffixes)])
        query = f"{query[:start]}[{query[start:end]}={'filler' if kind == 'filler' else value}]{query[end:]}"
    return query


def unmarked(reading):
    first, *pieces = reading.split("[")
    return first + "".join(piece.partition("=")[0] + piece.partition("]")[2] for piece in pieces)


READINGS = """
electricity bill [March 2023=2023-03-01..2023-03-31]
voltmere [10/2024=2024-10-01..2024-10-31]
[2024-03=2024-03-01..2024-03-31]
what did I do [on 7 September 2024=2024-09-07..2024-09-07]
[on December 1,2023=2023-12-01..2023-12-01]
[03/04/2023=2023-04-03..2023-04-03 or 2023-03-04..2023-03-04]
[3.4.2023=2023-04-03..2023-04-03]
[March '23=2023-03-01..2023-03-31]
tax return [2021=2021-01-01..2021-12-31]
real estate [2023=2023-01-01..2023-12-31]
[2022/23=2022-01-01..2023-12-31] tax return
[Q1 2023=2023-01-01..2023-03-31]
[second quarter of 2022=2022-04-01..2022-06-30]
[photos=photo] [from the 80s=1980-01-01..1989-12-31]
[between March and May 2023=2023-03-01..2023-05-31]
[from November 2022 to February=2022-11-01..2023-02-28]
[from 3 to 5 March 2023=2023-03-03..2023-03-05]
[March 3-5, 2023=2023-03-03..2023-03-05]
[2019-2021=2019-01-01..2021-12-31]
[2019=2019-01-01..2019-12-31] and [2023=2023-01-01..2023-12-31]
[before 2020=..2019-12-31]
[after March 2023=2023-04-01..]
[since Christmas=2024-12-20..]
[until 5 May 2021=..2021-05-05]
[November to February=11-01..02-29]
bill [for March=03-01..03-31]
[May=05-01..05-31] payslip
[winter 2023=2022-12-01..2023-02-28 or 2023-12-01..2024-02-29]
[Christmas 2021=2021-12-20..2021-12-28]
[Christmas=12-20..12-28] [photos=photo]
[Easter 2024=2024-03-28..2024-04-02]
[Thanksgiving 2023=2023-11-22..2023-11-26]
[New Year's Eve 2022=2022-12-31..2023-01-01]
[at New Year=12-31..01-02]
[yesterday=2025-10-14..2025-10-14]
[last week=2025-10-06..2025-10-12]
[last Wednesday=2025-10-08..2025-10-08]
[last summer=2025-06-01..2025-08-31]
[last Christmas=2024-12-20..2024-12-28]
[March last year=2024-03-01..2024-03-31]
[3 months ago=2025-06-30..2025-07-31]
[past 30 days=2025-09-15..2025-10-15]
[in the last 4 weeks=2025-09-17..2025-10-15]
Stromrechnung [März 2023=2023-03-01..2023-03-31]
[Fotos=photo] [vom letzten Sommer=2025-06-01..2025-08-31]
[photos=photo] [de l'été dernier=2025-06-01..2025-08-31]
[il y a 3 mois=2025-06-30..2025-07-31]
factura [del 5 de marzo de 2023=2023-03-05..2023-03-05]
[foto=photo] [dell'estate scorsa=2025-06-01..2025-08-31]
[fotos=photo] [do ano passado=2024-01-01..2024-12-31]
[foto's=photo] [van vorige zomer=2025-06-01..2025-08-31]
[фото=photo] [прошлым летом=2025-06-01..2025-08-31]
[в марте=03-01..03-31]
[в 1970-х=1970-01-01..1979-12-31]
faktura [marzec 2023=2023-03-01..2023-03-31]
[2023年3月5日的=2023-03-05..2023-03-05]电费账单
[去年の夏の=2024-06-01..2024-08-31][写真=photo]
青春の[写真=photo]
[2023년 3월=2023-03-01..2023-03-31] 청구서
[video=video] of horses on the beach
complaint letter [pdf=.pdf]
[voice message=recording] from mum
[pictures=photo,screenshot,scan] Scotland
[scan=scan] of my passport
what did the [email=mail] from Sue say
[most recent=latest] electricity bill
[first=first] electricity bill
my [last=latest] three payslips
when did I [last=latest] go to the dentist
[letzte=latest] Rechnung
[最新の=latest]請求書
cat [photo=photo] [but not the one with the bird=bird]
beach [photos=photo] [without people=people]
Katze [aber nicht der Vogel=Vogel]
[鳥以外の=鳥][写真=photo]
the picture frame [on the cover=1]
what is [on page 9=9] of the manual
[on the last page=-1]
[Hi! Hope you're well. Quick question:=filler] how do I bleed a radiator? [Thanks a lot!=filler]
[Hey there, sorry to bother you, but could you please tell me=filler] when it runs out? [Many thanks, Tom=filler]
[can you find me=filler] the [latest=latest] payslip [please=filler]
[May I see=filler] the report
""".strip().splitlines()

PLAIN = """
the cat sat | march of the penguins | this may help | 5 may be too many | mar 5 mm | 1840 | £2023 | 2019 euros | $1,999.99
Windows 2000 error | INV-2023-04 | 1920 x 1080 wallpaper | version 1.2.10 | 3/4 inch pipe | Rio de Janeiro | in winter clothes
the fall of Rome | Christmas cake recipe | her last summer | the last week of term | "last summer" song | “photo of a cat”
first aid kit | last name on the invoice | first world war | oldest daughter | by Friday at the latest
photo frame warranty | video card driver | table saw | how do I scan a document | what is the record for the mile
CT scan results | docker image | key safe code | pdf to word | email is not working | Sue's email | budget.xlsx | cover letter
why does it not work | not only cats | printer not printing | printer on but not printing | cake without eggs
what are his hobbies other than fixing cars?
hello | thanks! | show me | hello world | thank you letter | a letter of thanks | can you freeze rice? | find command in linux
""".strip().replace("\n", " | ").split(" | ")  # fmt: skip


@pytest.mark.parametrize("reading", READINGS)
def test_reads(reading):
    assert marked(unmarked(reading)) == reading


@pytest.mark.parametrize("query", PLAIN)
def test_reads_nothing(query):
    assert marked(query) == query


def test_a_language_settles_day_and_month():
    assert marked("03/04/2023", language="de") == "[03/04/2023=2023-04-03..2023-04-03]"
    assert marked("03/04/2023", language="en-US") == "[03/04/2023=2023-03-04..2023-03-04]"


def test_seasons_follow_the_hemisphere():
    assert marked("last summer", time_zone="Australia/Sydney") == "[last summer=2024-12-01..2025-02-28]"


def test_pasted_text_is_not_read():
    assert read_query("It rained in March 2023. " * 200, TODAY) == []


WORDS = sorted({word for query in [*map(unmarked, READINGS), *PLAIN] for word in query.split()})


@settings(deadline=None)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=8).map(" ".join))
def test_phrases_are_in_order_and_never_all_filler(query):
    phrases = read_query(query, TODAY)
    offsets = [0, *(offset for phrase in phrases for offset in phrase[:2]), len(query)]
    assert offsets == sorted(offsets)
    assert sum(p.end - p.start for p in phrases if p.kind == "filler") < max(1, len(query.strip()))
