"""Paging, sorting, facets, context, fields, explanations, headings and highlights."""

import random

import pytest

from tests.documents import letter
from tests.files import photo, saved, text_pdf
from tests.servers import ThreadServer, encoded

SEARCH = "/collections/c/search"
MODES = [{"mode": mode} for mode in ("vector", "keyword", "hybrid", "auto")]
COUNT = 1500


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Enough for a graph, with many ties."""
    server, draw = ThreadServer(tmp_path_factory.mktemp("around")), random.Random(0)
    words = [f"word{a}{b}" for a in "abcde" for b in "abcdefgh"]
    items = [
        {
            "id": n,
            "text": " ".join(["pear"] * (n % 3) + draw.sample(words, 3)),
            "metadata": {"n": n, "shelf": n % 4, "tags": ["all", f"tag{n % 2}"]},
        }
        for n in range(COUNT)
    ]
    server.add("c", *items, {"id": "photo", "image": encoded(saved(photo(), "JPEG"))})
    server.idle("c")
    yield server
    server.stop()


def ids(hits):
    return [hit["id"] for hit in hits]


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("more", [{}, {"filter": {"shelf": {"$gt": 0}}}, {"per_modality": 450}], ids=str)
@pytest.mark.parametrize("walks", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_pages_neither_repeat_nor_skip_and_their_scores_fall(filled, mode, more, walks, request):
    if walks:
        request.getfixturevalue("walking")
    query = {"query": "pear wordaa", "fields": ["id", "score"], **mode, **more}
    hits = [
        hit for offset in range(0, 1600, 80) for hit in filled.search("c", limit=80, offset=offset, **query)
    ]
    scores = [hit["score"] for hit in hits]
    assert scores == sorted(scores, reverse=True)
    assert len(set(ids(hits))) == len(hits)
    whole = filled.search("c", limit=1000, **query)
    assert set(ids(whole)) <= set(ids(hits))
    if mode["mode"] != "vector":  # A graph's walk depends on the limit.
        assert ids(hits[:1000]) == ids(whole)
    if mode["mode"] != "keyword":
        assert len(hits) == (451 if "per_modality" in more else 1125 if more else COUNT + 1)
    else:  # The items that have either word.
        assert len(hits) == (450 if "per_modality" in more else 783 if more else 1042)


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_the_signals_add_up_to_the_score(filled, mode):
    hits = filled.search("c", '"pear wordaa"', explain=True, limit=150, **mode)
    assert len(hits) == 150
    for hit in hits:
        assert sum(hit["explain"].values()) == pytest.approx(hit["score"])
    assert "explain" not in filled.search("c", "pear", **mode)[0]


def test_all_of_a_keyword_search_s_matches_are_sorted_and_counted(filled):
    query = {"query": "pear", "mode": "keyword", "limit": 3, "facets": ["tags", "shelf", "nothing"]}
    reply = filled.ok("POST", SEARCH, query | {"sort": {"field": "n", "order": "desc"}, "offset": 1})
    assert (ids(reply["results"]), reply["truncated"]) == (["1498", "1496", "1495"], False)
    assert reply["facets"] == {
        "tags": [{"value": "all", "count": 1000}, *({"value": f"tag{n}", "count": 500} for n in range(2))],
        "shelf": [{"value": n, "count": 250} for n in range(4)],
        "nothing": [],
    }


def test_a_search_by_meaning_counts_all_that_its_filter_allows_and_says_when_it_sorts_only_the_best(filled):
    query = {"query": "pear", "mode": "vector"}
    reply = filled.ok("POST", SEARCH, query | {"facets": ["shelf", "n"], "filter": {"shelf": {"$lt": 2}}})
    assert reply["facets"]["shelf"] == [{"value": n, "count": 375} for n in range(2)]
    assert len(reply["facets"]["n"]) == 100
    assert filled.ok("POST", SEARCH, query | {"sort": {"field": "n"}})["truncated"]


def test_auto_sorts_and_counts_only_its_strong_hits(filled):
    query = {"query": "wordaa wordbb", "mode": "auto", "limit": 1000}
    strong = [hit for hit in filled.search("c", **query) if not hit["weak"]]
    reply = filled.ok("POST", SEARCH, query | {"sort": {"field": "n"}, "facets": ["tags"]})
    assert 5 < len(strong) < 1000
    assert ids(reply["results"]) == sorted(ids(strong), key=int)
    assert reply["facets"]["tags"][0] == {"value": "all", "count": len(strong)}


def test_values_sort_and_count_as_what_they_are(server):
    values = {
        "when": ["2024-01-01T00:30:00+02:00", "2023-12-31T23:00:00Z", "2024-01-01"],
        "name": ["apple", "Banana", "cherry"],
        "size": [9, 10.5, 10**30],
        "is_done": [False, True],
    }
    for field, ascending in values.items():
        items = [{"id": n, "text": "x", "metadata": {field: value}} for n, value in enumerate(ascending)]
        server.add(field, {"id": "none", "text": "x"}, *reversed(items))
        order = [str(n) for n in range(len(items))]
        assert ids(server.search(field, "x", mode="vector", sort={"field": field})) == [*order, "none"]
        assert ids(server.search(field, "x", mode="vector", sort={"field": field, "order": "desc"})) == [
            *order[::-1],
            "none",
        ]
        facet = server.ok("POST", "/search", {"query": "x", "mode": "vector", "facets": [field]})["facets"][
            field
        ]
        assert {repr(each["value"]) for each in facet} == set(map(repr, ascending))


def test_fields_chooses_what_a_hit_has(filled):
    assert [
        list(hit) for hit in filled.search("c", "pear", mode="vector", fields=["id", "score"], limit=1)
    ] == [["id", "score"]]
    assert len(filled.search("c", "pear", mode="vector", fields=["vector"])[0]["vector"]) == 768
    assert filled.get(SEARCH, params={"q": "pear", "fields": '["id"]', "offset": 2}).json()["results"] == [
        {"id": hit["id"]} for hit in filled.search("c", "pear", offset=2)
    ]


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"fields": ["id", "txet"]}, "fields[1]", "'text'"),
        ({"mode": "vector", "min_relevance": 0.2}, "min_relevance", "auto"),
        ({"offset": 10_001}, "offset", "10000"),
        ({"sort": {"field": "n", "direction": "asc"}}, "sort.direction", "Did you mean"),
        ({"sort": {"field": "n"}, "rerank": True}, "sort", "order"),
        ({"query": None, "like": "1", "rerank": True}, "rerank", "text"),
    ],
)
def test_a_bad_option_is_named(filled, fields, param, words):
    error = filled.refused(400, "POST", SEARCH, {"query": "pear"} | fields)
    assert error["param"] == param
    assert words in error["message"]


def sentences(name, count=12):
    return " ".join(f"Line {name}{n} tells of little." for n in range(count))


MANUAL = f"""---
title: Boiler
---
# Manual

## Setting up ##

{sentences("setup")}

```sh
---
# not a heading
echo {sentences("code", 8)}
```

### Pressure

{sentences("pressure")}

Repairs
-------

{sentences("repair")}
"""


@pytest.mark.parametrize(
    ("word", "heading"),
    [
        ("setup5", ["Manual", "Setting up"]),
        ("pressure6", ["Manual", "Setting up", "Pressure"]),
        ("repair6", ["Manual", "Repairs"]),
    ],
)
def test_a_hit_has_its_headings_and_its_neighbours(server, word, heading):
    server.ok("PUT", "/collections/c", {"chunk_tokens": 48})
    server.upload("c", "manual.md", MANUAL.encode(), id="manual")
    hit = server.search("c", word, mode="keyword", context=1)[0]
    item = server.items("c")["manual"]
    around = item["parts"][hit["part"] - 1 : hit["part"] + 2]
    assert hit["heading"] == heading
    assert hit["context"] == item["text"][around[0]["span"]["start"] : around[-1]["span"]["end"]]
    assert hit["text"] in hit["context"] != hit["text"]


def test_headings_follow_the_format_and_the_latest_text(server):
    server.upload("c", "run.py", b"# Starts the pump\nprint(1)", id="script")
    server.upload("c", "letter.docx", letter(), id="letter")
    server.add("c", {"id": "note", "text": "# Pump\n\nIt hums."})
    headings = {hit["id"]: hit["heading"] for hit in server.search("c", "pump", mode="vector")}
    assert (headings["script"], headings["note"]) == ([], ["Pump"])
    assert server.items("c")["letter"]["text"].count(f"# {headings['letter'][-1]}\n") == 1


def test_the_passages_of_pages_are_merged_without_their_overlap(server):
    server.ok("PUT", "/collections/c", {"chunk_tokens": 64})
    server.upload("c", "a.pdf", text_pdf(*(sentences(name, 20) for name in ("first", "second"))))
    context = server.search("c", "first19", mode="keyword", context=20)[0]["context"]
    assert context.split() == f"{sentences('first', 20)} {sentences('second', 20)}".split()


@pytest.mark.parametrize(
    ("text", "query", "marked"),
    [
        ("The dogs were running home", "the dog runs", ["dogs", "running"]),
        ("😀 Café CRÈME, cafeteria", "cafe creme", ["Café", "CRÈME"]),
        ("Cafe\u0301 noir", "café", ["Cafe\u0301"]),
        ("See ERR-1042 now", "err-1042", ["ERR-1042"]),
        ("call readFile twice", "file", ["readFile"]),
        ("我们明天去北京大学。", "北京大学", ["北京大学"]),
        ("Новые книги здесь", "книга", ["книги"]),
        ("किताब मेज़ पर", "किताब", ["किताब"]),
        ("Invoices and invention", "invo*", ["Invoices"]),
    ],
)
@pytest.mark.parametrize("mode", ["keyword", "auto"])
def test_highlights_are_the_query_s_words_in_any_form(filled, mode, text, query, marked):
    filled.add("marks", {"id": "a", "text": text})
    (hit,) = filled.search("marks", query, mode=mode)
    assert [text[start:end] for start, end in hit["highlights"]] == marked
