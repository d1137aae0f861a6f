"""What a search does when it is given no options, and the fields that change how its query is read."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.app.api.test_auto import SEARCH, notes
from tests.app.api.test_mcp import called
from tests.files import photo, saved
from tests.servers import encoded

JAGUARS = [
    {"id": "car", "text": "jaguar cars for sale"},
    {"id": "cat", "text": "jaguar of the jungle"},
]


def ids(reply):
    return [hit["id"] for hit in reply["results"]]


def test_a_query_with_text_is_searched_in_auto_and_any_other_by_vector(server):
    picture = encoded(saved(photo(), "JPEG"))
    server.add("c", *notes(), {"id": "picture", "image": picture})
    words = notes()[3]["text"]
    vector = server.ok("POST", SEARCH, {"query": words, "include_vectors": True})["vector"]
    file = {"file": encoded(words.encode()), "filename": "a.txt"}
    searches = {
        "auto": [
            {"query": words},
            {"query": {"text": words}},
            {"query": {"text": words, "image": picture}},
            {"query": words, "vector": vector},
            {"query": words, **file},
            {"query": words, "min_similarity": 0.2},
            {"query": words, "dimensions": 128},
        ],
        "vector": [
            {"vector": vector},
            {"like": "n3"},
            file,
            {"query": {"image": picture}},
            {"query": {"text": " <|image|> ", "image": picture}},
        ],
    }
    for mode, bodies in searches.items():
        for body in bodies:
            body |= {"fields": ["id", "score", "weak"]}
            plain, explicit = (server.ok("POST", SEARCH, each) for each in (body, body | {"mode": mode}))
            assert plain["results"] == explicit["results"] != [], list(body)
            assert ("understood" in plain) == (mode == "auto"), list(body)
            assert {hit["weak"] is None for hit in plain["results"]} == {mode == "vector"}, list(body)


@pytest.mark.parametrize(
    "query",
    [" ".join(f"w{n}x" for n in range(1100)), " ".join(f"star{n}*" for n in range(17))],
    ids=["many words", "many stars"],
)
def test_a_query_that_keywords_cannot_take_is_searched_by_its_meaning(server, query):
    server.add("c", *JAGUARS)
    assert server.search("c", query) == server.search("c", query, mode="vector") != []
    for asked in ({"mode": "auto"}, {"min_relevance": 0.5}, {"operators": True}):
        error = server.refused(400, "POST", SEARCH, {"query": query, **asked})
        assert error["message"].startswith("A keyword query may have")


def test_weak_hits_are_marked_and_come_last(server):
    server.add("c", *notes(), *JAGUARS)
    reply = server.ok("POST", SEARCH, {"query": "jaguar"})
    assert [hit["weak"] for hit in reply["results"]] == [False] * 2 + [True] * 8
    assert all(hit["weak"] == (hit["relevance"] < 0.5) for hit in reply["results"])
    assert (reply["left_out"], reply["understood"]) == (False, [])
    floored = server.ok("POST", SEARCH, {"query": "jaguar", "min_relevance": 0.5})
    assert (ids(floored), floored["left_out"]) == (ids(reply)[:2], True)


def test_only_strong_hits_are_sorted_or_counted_unless_a_floor_is_given(server):
    others = [note | {"metadata": {"rank": 0}} for note in notes()]
    server.add("c", *others, *(each | {"metadata": {"rank": 2 - n}} for n, each in enumerate(JAGUARS)))
    by_rank = {"query": "jaguar", "sort": {"field": "rank"}}
    reply = server.ok("POST", SEARCH, by_rank)
    assert (ids(reply), reply["left_out"]) == (["cat", "car"], True)
    assert ids(server.ok("POST", SEARCH, by_rank | {"min_relevance": 0, "offset": 60})) == ["cat", "car"]

    def counted(**fields):
        reply = server.ok("POST", SEARCH, {"query": "jaguar", "facets": ["rank"], **fields})
        return len(reply["results"]), {each["value"]: each["count"] for each in reply["facets"]["rank"]}

    assert counted() == (10, {1: 1, 2: 1})
    assert counted(min_relevance=0) == (10, {0: 60, 1: 1, 2: 1})


def test_a_minus_is_an_ordinary_character_without_operators(server):
    server.add("c", *notes(), {"id": "right", "text": "grep -ril lists the files that match"})
    reply = server.ok("POST", SEARCH, {"query": "what does grep -ril do?"})
    assert (ids(reply)[0], reply["results"][0]["weak"], reply["understood"]) == ("right", False, [])
    assert server.embedder.inputs[-1].segments == ("what does grep -ril do?",)
    assert ids(server.ok("POST", SEARCH, {"query": "-ril"}))[0] == "right"


def hits_elsewhere(server, query):
    """The text and score of each hit that Vector Stores and Dify give."""
    stored = server.ok("POST", "/v1/vector_stores/c/search", {"query": query})["data"]
    records = server.ok("POST", "/retrieval", {"knowledge_id": "c", "query": query})["records"]
    return (
        [(hit["content"][0]["text"], hit["score"]) for hit in stored],
        [(record["content"], record["score"]) for record in records],
    )


@pytest.mark.parametrize(
    "query",
    ["what does grep -ril do?", '"grep -ril lists a file"', "QX-99999", "hello, where is the jungle?"],
)
def test_every_interface_gives_the_same_hits_with_no_options(server, query):
    server.add("c", *notes(), *JAGUARS, {"id": "grep", "text": "grep -ril lists the files that match"})
    hits = server.search("c", query)
    assert len(hits) == 10
    assert "grep" not in query or hits[0]["id"] == "grep"
    stored, records = hits_elsewhere(server, query)
    assert stored == [(hit["text"], hit["relevance"]) for hit in hits]
    assert records == [(hit["text"], max(0, hit["similarity"])) for hit in hits]
    cited = called(server, "search", query=query, limit=10)[0].text
    assert re.findall("(?m)^> (.*)", cited) == [hit["text"] for hit in hits]


def test_vector_stores_and_dify_take_a_query_that_keywords_cannot(server):
    server.add("c", *JAGUARS)
    query = "jaguar jungle " * 500 + " ".join(f"w{n}x" for n in range(1100))
    by_meaning = [(hit["text"], pytest.approx(hit["similarity"])) for hit in server.search("c", query)]
    assert hits_elsewhere(server, query) == (by_meaning, by_meaning)


def test_operators_are_reported_and_can_be_ignored(server):
    server.add("c", *JAGUARS)
    asked = {"query": 'jaguar -"for sale" -boats', "operators": True}
    reply = server.ok("POST", SEARCH, asked)
    assert ids(reply) == ["cat"]
    assert reply["understood"] == [
        {"kind": "exclude", "text": '-"for sale"', "value": "for sale"},
        {"kind": "exclude", "text": "-boats", "value": "boats"},
    ]
    for ignore in (True, ["date", "exclude"], "exclude"):
        reply = server.ok("POST", SEARCH, asked | {"ignore": ignore})
        assert (sorted(ids(reply)), reply["understood"]) == (["car", "cat"], [])
    for ignore in (False, [], ["date"]):
        assert ids(server.ok("POST", SEARCH, asked | {"ignore": ignore})) == ["cat"]


def test_the_fields_are_parameters_of_a_url_too(server):
    server.add("c", *JAGUARS)

    def found(more):
        return sorted(
            ids(server.ok("GET", f"{SEARCH}?q=jaguar+-cars&per_file=2&time_zone=Asia/Tokyo&{more}"))
        )

    assert found("operators=true") == found("operators=true&ignore=date") == ["cat"]
    for ignore in ("true", "exclude", '["exclude"]', "exclude&ignore=date"):
        assert found(f"operators=true&ignore={ignore}") == ["car", "cat"]


def test_relative_dates_follow_the_time_zone(server):
    server.add("c", *JAGUARS)
    # The first two zones are 25 hours apart. Browsers still send the old name of the third.
    for zone in ("Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Calcutta"):
        before = datetime.now(ZoneInfo(zone)).date().isoformat()
        (read,) = server.ok("POST", SEARCH, {"query": "jaguar today", "time_zone": zone})["understood"]
        assert (read["kind"], read["text"]) == ("date", "today")
        assert read["value"]["from"] in (before, datetime.now(ZoneInfo(zone)).date().isoformat())


def add_bills(server):
    for day in ("2023-02-10", "2023-03-10", "2023-04-10"):
        server.upload("c", f"{day} water.txt", f"water bill number{day[5:7]}".encode(), id=day)


def test_an_assistant_is_told_what_was_understood_and_can_ignore_it(server):
    add_bills(server)
    found = called(server, "search", query="water bill from March 2023")[0].text
    understood, first = found.split("\n\n")[:2]
    assert understood == (
        "Understood “from March 2023” as date 2023-03-01 to 2023-03-31. "
        'If that is wrong, search again with "ignore": ["date"].'
    )
    assert '"_file.date": "2023-03-10"' in first
    assert '"_file.date": "2023-03-10"' in called(server, "read", id="2023-03-10")[0].text
    ignoring = called(server, "search", query="water bill from March 2023", ignore=["date"])[0].text
    assert ignoring.startswith("1. ")


@pytest.mark.parametrize(
    "zone", ["Europe/Atlantis", "", "Europe", "+02:00", "../UTC", "/UTC", "zone.tab", "UTC\0", "__init__/x"]
)
def test_an_unknown_time_zone_is_refused_by_name(server, zone):
    server.add("c", *JAGUARS)
    error = server.refused(400, "POST", SEARCH, {"query": "jaguar", "time_zone": zone})
    assert error["param"] == "time_zone"
    assert repr(zone) in error["message"]


def test_an_unknown_kind_to_ignore_is_refused_with_the_known_kinds(server):
    error = server.refused(400, "POST", SEARCH, {"query": "jaguar", "ignore": ["date", "people"]})
    assert error["param"] == "ignore[1]"
    assert "person" in error["message"]
