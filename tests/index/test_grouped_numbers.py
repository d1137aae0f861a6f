import pytest

from index.keywords.highlights import Highlighter
from index.keywords.words import other_spellings, quoted, split_exclusions, terms
from tests.index.support import NAME, at, ids, item, put

# Each spelling of a thing must find every other spelling of it.
SPELLINGS = {
    "amount": ["1840", "1,840", "1 840", "1.840,00", "£1,840.00", "1\u202f840,00 €", "1'840.00", "1840.00", "1.840"],
    "cents": ["2731.55", "$2,731.55", "2.731,55", "2 731,55"],
    "lakhs": ["3,96,000", "396,000", "396000"],
    "price": ["£449", "449.00", "449,00 €"],
    "glued": ["EUR71.90", "71.90", "RM71.90", "71,90 €"],
    "booking": ["K7QX2M", "K7Q X2M", "k7q-x2m"],
    "plate": ["AB12 CDE", "AB12CDE", "ab12cde"],
    "invoice": ["INV-20417", "INV20417", "INV 20417"],
    "phone": ["0117 496 0123", "01174960123", "(0117) 4960123", "+44 117 496 0123", "+441174960123", "+44 (0)117 496-0123"],
    "us phone": ["(415) 555-0199", "415.555.0199", "4155550199", "+1 415 555 0199"],
    "iban": ["GB29 NWBK 6016 1331 9268 19", "GB29NWBK60161331926819"],
    "sort code": ["60-83-71", "608371"],
}  # fmt: skip


@pytest.fixture(scope="module")
def texts(module_store):
    put(
        module_store,
        [
            item(f"{name}:{written}", at(0.3), text=f"It says {written} near the top.")
            for name, spellings in SPELLINGS.items()
            for written in spellings
        ],
    )
    return module_store


@pytest.mark.parametrize("mode", ["keyword", "auto"])
@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_finds_the_others_first(texts, name, mode):
    wanted = {f"{name}:{written}" for written in SPELLINGS[name]}
    for query in SPELLINGS[name]:
        found = ids(texts, at(1) if mode == "auto" else None, text=query, mode=mode, limit=len(wanted))
        assert set(found) == wanted, query


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("k7q x2m", "booking:K7QX2M"),
        ("who drives ab12 cde now", "plate:AB12CDE"),
        ("gb29 nwbk 6016 1331 9268 19", "iban:GB29NWBK60161331926819"),
    ],
)
def test_a_query_may_have_its_groups_in_lower_case(texts, query, wanted):
    assert wanted in ids(texts, text=query, mode="keyword", limit=3)


@pytest.mark.parametrize(
    ("query", "written", "marked"),
    [("1840", "£1,840.00", "1,840.00"), ("AB12 CDE", "AB12CDE", "AB12CDE")],
)
def test_the_other_spelling_is_highlighted(texts, query, written, marked):
    text = f"It says {written} near the top."
    with texts.view(NAME) as view:
        (ranges,) = Highlighter(view.scorer.stemmer, terms(query)).ranges([text])
    assert [text[start:end] for start, end in ranges] == [marked]


def test_words_in_capitals_beside_a_code_do_not_hide_it():
    assert "ab12cde" in other_spellings("REG AB12 CDE SOLD").split()


@pytest.mark.parametrize(
    "text",
    [
        "In 1995 the 5-year plan began, on 2024-03-05 at 10:15.",
        "0.125 3.14159 12.50 192.5",
        "1 2 3 4 5 6 7 8 9",
        "2019 2020 2021 2022",
        "12 47 83 19 20 55 61 72 38 94 10 26 45",
        "30/10/2024,ROOFING,-1840.00",
    ],
)
def test_ordinary_numbers_add_no_words(text):
    assert other_spellings(text) == ""


def test_a_long_table_adds_few_words():
    table = "\n".join(f"{n} {n + 17} {n * 3}" for n in range(3000, 4000))
    assert len(other_spellings(table).split()) <= 48


def test_curly_quotes_are_quotes():
    assert quoted("“six slates” and „sechs Schiefer“") == ["six slates", "sechs Schiefer"]
    assert split_exclusions("roof -“for sale”") == ("roof", {"“for sale”": '"for sale"'})
