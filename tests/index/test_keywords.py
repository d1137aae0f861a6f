import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from index.errors import InvalidInput
from index.keywords.words import MAX_MARKS, MAX_PHRASE_WORDS, MAX_QUERY_TERMS
from index.records.types import Origin
from tests.index.support import at, find, ids, item, put

TEXTS = {
    "walrus": "The walrus is swimming",
    "who": "Who's there?",
    "invoice": "Invoice INV-204 was paid",
    "decoy": "204 204 INV INV",
    "function": "call read_file first",
    "accents": "Crème brûlée in Łódź, Straße",
    "chinese": "我们明天去北京大学参观",
    "korean": "서울에서 만나요",
    "japanese": "新しいiPhoneのカメラ",
    "hindi": "हिन्दी भाषा",
    "nul": "before\0after",
}


@pytest.fixture(scope="module")
def texts(module_store):
    named = item("named", title="Almanac", origin=Origin(filename="harbour_map.png"))
    put(module_store, [named, *(item(name, text=text) for name, text in TEXTS.items())])
    return module_store


def words(store, text, **options):
    return ids(store, text=text, mode="keyword", **options)


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("swims", "walrus"),
        ("who's", "who"),
        ("INV-204", "invoice"),
        ("read_file", "function"),
        ("creme", "accents"),
        ("BRU\u0302LE\u0301E", "accents"),
        ("lodz", "accents"),
        ("strasse", "accents"),
        ("北京", "chinese"),
        ("京", "chinese"),
        ("北京大学", "chinese"),
        ("서울", "korean"),
        ("ｶﾒﾗ", "japanese"),
        ("iphone", "japanese"),
        ("भाषा", "hindi"),
        ("after", "nul"),
        ("almanac", "named"),
        ("harbour", "named"),
    ],
)
def test_finds(texts, query, wanted):
    assert words(texts, query, limit=1) == [wanted]


@pytest.mark.parametrize(
    "query",
    [
        '"walrus',
        "walrus'",
        "NOT walrus",
        "walrus AND",
        "title:walrus",
        "-walrus*",
        "NEAR(walrus",
        '"!" ^walrus',
    ],
)
def test_users_text_is_never_syntax(texts, query):
    assert words(texts, query) == ["walrus"]


@pytest.mark.parametrize("query", ["", " ", '"', '""', "*", "\0", "😀", "\u0301", "wal", "alrus*", "京北"])
def test_nothing_to_find(texts, query):
    assert words(texts, query) == []


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from("\"'*:()^-_ A1京")))
def test_no_text_hides_a_word_beside_it(texts, noise):
    assert "walrus" in words(texts, f"{noise} walrus", limit=20)
    assert len(ids(texts, at(1), text=noise, mode="hybrid")) == 10


def test_a_keyword_hit_has_no_cosine(texts):
    (hit,), plan = find(texts, text="walrus", mode="keyword")
    assert (hit.similarity, plan) == (None, "keyword")


def test_too_many_words_are_refused(texts):
    many = ["".join(chr(ord("a") + int(digit)) for digit in f"{n:04}") for n in range(MAX_QUERY_TERMS)]
    assert words(texts, " ".join([*many[1:], "walrus"])) == ["walrus"]
    with pytest.raises(InvalidInput, match="1024 different words"):
        words(texts, " ".join([*many, "walrus"]))


LONG_PHRASES = {
    "quoted": lambda n: '"' + "walrus " * n + '" and so on',
    "code": lambda n: "1-" * (n - 1) + "walrus",
    "commas": lambda n: "walrus," * n,
    "unspaced": lambda n: "京" * (n // 2) + ",walrus",
    "name": lambda n: "the " * n + "Walrus " * n,
    "many": lambda n: " ".join(f'"{number} {"walrus " * 15}"' for number in range(n // 16)),
}


@pytest.mark.parametrize("kind", LONG_PHRASES)
def test_too_long_phrases_are_refused(texts, kind):
    assert "walrus" in words(texts, LONG_PHRASES[kind](MAX_PHRASE_WORDS))
    with pytest.raises(InvalidInput, match="4096 words in all"):
        words(texts, LONG_PHRASES[kind](MAX_PHRASE_WORDS + 16))


def test_a_long_query_of_ordinary_words_is_no_phrase(texts):
    assert words(texts, "walrus " * 9000) == ["walrus"]


def test_a_heap_of_marks_is_refused(texts):
    assert words(texts, "walrus" + "\u0316\u0334" * (MAX_MARKS // 2)) == ["walrus"]
    with pytest.raises(InvalidInput, match="1024 combining marks"):
        words(texts, "walrus" + "\u0316\u0f73" * MAX_MARKS)


def test_a_quoted_phrase_leads_whatever_the_limit(store):
    loud = [item(n, text="fox fox red red") for n in range(5)]
    filler = [item(f"f{n}", text="heron") for n in range(50)]
    put(store, [item("phrase", text="red fox " + "and so on " * 100), *loud, *filler])
    assert words(store, '"red fox"', limit=1) == ["phrase"]


def test_a_filter_applies_before_the_limit(store):
    put(store, [item(n, text="walrus", metadata={"n": n}) for n in range(1100)])
    assert words(store, "walrus", where={"n": {"$gte": 1097}}) == ["1097", "1098", "1099"]


OTHER_FORMS = {
    "Thermopot": "The Thermopot™ keeps tea warm",
    "Inkwell": "The Inkwell³ is refilled",
    "m2": "A room of 12 m²",
    "F#": "Records in F#",
    "G++": "Built with G++ today",
    "total price": "call getTotalPrice(cart)",
    "server": "class HTTPServer",
    "امل": "لدينا أمل كبير",
    "مدرسة": "ذهبت إلى المدرسة",
    "جميل": "يوم جميـــل",
    "会议": "明 天 的 会 议 取 消",
    "Rechnung": "Die Stromrechnung liegt im Flur",
    "Haus": "Alte Häuser brauchen Pflege",
    "cheval": "Les chevaux sont dans le pré",
    "книга": "На полке стоят книги",
    "canción": "Cantaron dos canciones",
    "organiz*": "The organization has moved",
    "ZX-81*": "Part ZX-8134 is back",
}


def test_a_word_is_found_in_its_other_forms(store):
    decoys = [item("f", text="F and G"), item("organ", text="Мой organic plane, and the watering of it")]
    put(store, decoys + [item(query, text=text) for query, text in OTHER_FORMS.items()])
    assert {query: words(store, query, limit=1) for query in OTHER_FORMS} == {
        query: [query] for query in OTHER_FORMS
    }
    assert [words(store, query) for query in ("ring", "plan", "мои")] == [[]] * 3


def test_the_word_itself_outranks_another_form(store):
    put(store, [item("compound", text="Die Stromrechnung kam"), item("itself", text="Die Rechnung kam")])
    assert words(store, "Rechnung") == ["itself", "compound"]


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Grazie Giovanni🥰", "Giovanni"),
        ("Итого 7450₽", "7450"),
        ("Paid 7450₨", "7450"),
        ("Call \u2068Giovanni\u2069 today", "Giovanni"),
        ("❤\ufe0eGiovanni🫶🏽", "Giovanni"),
        ("Step 7\ufe0f\u20e3", "7"),
        ("Giovanni\U0001faff", "Giovanni"),  # Not assigned in any Python's tables so far.
        ("Grazie Giovanni", "Giovanni🥰"),
    ],
)
def test_a_symbol_of_any_age_is_no_part_of_the_word_beside_it(store, text, word):
    put(store, [item("it", text=text), item("other", text="Nothing of the kind")])
    assert ids(store, text=word, mode="keyword") == ["it"]
