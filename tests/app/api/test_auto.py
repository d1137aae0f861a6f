"""`mode: auto`, with the fake model. tests/app/test_demo.py has the real one."""

import random

import pytest

from index.records.types import TimedText
from tests.files import photo, recording, saved, tones
from tests.servers import encoded

SEARCH = "/collections/c/search"


def notes(count=60):
    draw = random.Random(0)
    words = [f"word{a}{b}" for a in "abcdefghij" for b in "abcdefghij"]
    return [{"id": f"n{n}", "text": " ".join(draw.sample(words, 8))} for n in range(count)]


def found(server, query, **fields):
    return [hit["id"] for hit in server.search("c", query, mode="auto", **fields)]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("INV-20417", "right"),
        ("inv-20417", "right"),
        ("the invoice INV-20417 from the roofer", "right"),
        ("invoice from Kowalski", "right"),
        ('"six slates"', "right"),
        ("AB-7731", "tagged"),
        ("ZX-9000", "ZX-9000"),
    ],
)
def test_what_is_there_to_the_letter_comes_first(server, query, wanted):
    filler = " ".join(note["text"] for note in notes(10))
    server.add(
        "c",
        *({"id": n, "text": f"the invoice INV-2041{n} from the roofer, slates six"} for n in range(7)),
        {"id": "right", "text": f"{filler} INV-20417 Kowalski six slates"},
        {"id": "tagged", "text": filler, "metadata": {"order": {"number": "AB-7731"}}},
        {"id": "ZX-9000", "text": "a computer"},
    )
    assert found(server, query)[0] == wanted


def test_a_code_that_nothing_has_has_only_weak_hits(server):
    server.add("c", *({"id": n, "text": f"INV-2041{n}"} for n in range(5)))
    reply = server.ok("POST", SEARCH, {"query": "INV-20419", "min_relevance": 0.5})
    assert (reply["results"], reply["left_out"]) == ([], True)
    assert [hit["weak"] for hit in server.search("c", "INV-20419")] == [True] * 5


@pytest.mark.parametrize("query", ["budget.txt", "Budget", "BUDGET.TXT"])
def test_a_file_comes_before_those_that_mention_it(server, query):
    server.add("c", {"id": "mention", "text": "budget.txt budget"})
    server.upload("c", "old budget.txt", b"budget budget", id="old")
    server.upload("c", "budget.txt", b"rent, food and fuel", id="file")
    assert found(server, query)[0] == "file"


def test_metadata_and_paths_are_searched_as_they_change(server):
    server.add("c", *notes(), {"id": "/nas/Lisbon/a.jpg", "image": encoded(saved(photo(), "JPEG"))})
    assert found(server, "lisbon")[0] == "/nas/Lisbon/a.jpg"

    def wordy(query):
        hits = server.search("c", query, mode="auto", explain=True, min_relevance=0, limit=100)
        return [hit["id"] for hit in hits if hit["explain"]["words"]]

    server.ok("PATCH", "/collections/c/items/n7", {"metadata": {"people": ["Ottoline"]}})
    assert wordy("ottoline") == found(server, "ottoline")[:1] == ["n7"]
    assert server.search("c", "ottoline", mode="keyword") == []
    server.ok("PATCH", "/collections/c/items/n7", {"metadata": {"people": None}})
    assert wordy("ottoline") == []


def test_a_minus_leaves_out_the_items_that_have_the_word(server):
    server.add(
        "c",
        {"id": "car", "text": "jaguar cars for sale"},
        {"id": "cat", "text": "jaguar of the jungle at -5 degrees"},
        {"id": "tagged", "text": "jaguar", "metadata": {"kind": "car"}},
    )
    assert found(server, "jaguar -car", operators=True) == ["cat"]
    assert server.embedder.inputs[-1].segments == ("jaguar",)
    assert set(found(server, 'jaguar -"for sale"', operators=True)) == {"cat", "tagged"}
    assert set(found(server, "jaguar -jung*", operators=True)) == {"car", "tagged"}
    for query in ("jaguar -5", "jaguar-car", 'jaguar "a -car"', "jaguar --car", "jaguar - car"):
        assert len(found(server, query, operators=True)) == 3, query
    assert len(server.search("c", "jaguar -car", mode="keyword")) == 3
    assert (
        "only leaves" in server.refused(400, "POST", SEARCH, {"query": "-car", "operators": True})["message"]
    )


@pytest.mark.parametrize("query", ["thermosat", "thremostat", "thermost*"])
def test_a_slip_or_a_prefix_finds_a_rare_word_and_marks_it(server, query):
    server.add("c", *notes(), {"id": "right", "text": "Reset the Thermostat twice"})
    hit = server.search("c", query, mode="auto")[0]
    assert (hit["id"], hit["highlights"]) == ("right", [[10, 20]])


def test_relevance_falls_and_a_floor_only_cuts_the_end(server):
    server.add("c", *notes())
    query = {"query": " ".join(notes()[3]["text"].split()[:4]), "mode": "auto", "limit": 100}
    whole = server.ok("POST", SEARCH, query | {"min_relevance": 0})
    relevances = [hit["relevance"] for hit in whole["results"]]
    assert (len(relevances), whole["left_out"]) == (60, False)
    assert relevances == sorted(relevances, reverse=True)
    assert 0 <= relevances[-1] < 0.3 < 0.8 < relevances[0] <= 1
    for floor in (0.3, 0.5, 0.8):
        reply = server.ok("POST", SEARCH, query | {"min_relevance": floor})
        assert reply["results"] == [hit for hit in whole["results"] if hit["relevance"] >= floor]
        assert reply["left_out"]
    assert not server.ok("POST", SEARCH, query | {"limit": 1})["left_out"]


def test_copies_of_a_file_are_one_hit(server):
    for n in range(12):
        server.upload("c", f"copy {n}.txt", b"lentil soup with cumin", id=f"copy{n}")
    server.add("c", {"id": "other", "text": "lentil soup, thin"})
    hits = server.search("c", "lentil soup", mode="auto")
    assert sorted(hit["id"][:4] for hit in hits) == ["copy", "othe"]
    first = next(hit for hit in hits if "copies" in hit)
    assert {first["id"], *(copy["id"] for copy in first["copies"])} == {f"copy{n}" for n in range(12)}
    assert server.search("c", "lentil soup", mode="auto", min_relevance=0, limit=20) == hits
    assert len(server.search("c", "lentil soup", mode="vector")) == 10


def test_rows_that_only_share_a_short_text_are_no_copies(server):
    server.upload("c", "bank.csv", b"shop,sum\n" + b"Corner cafe,3\n" * 4, text_field="shop")
    assert len(found(server, "corner cafe")) == 4


def test_a_scan_or_a_recording_is_one_hit_by_its_words_and_their_meaning(server):
    server.recogniser.printed = "brass hinges and screws"
    server.recogniser.spoken = [TimedText(0, 1, "call the plumber about hinges")]
    server.add(
        "c",
        *notes(),
        {"id": "scan", "image": encoded(saved(photo(), "JPEG"))},
        {"id": "memo", "audio": encoded(recording(tones(440)))},
    )
    server.idle("c")
    hits = server.search("c", "brass hinges", mode="auto")
    assert [hit["id"] for hit in hits[:2]] == ["scan", "memo"]
    assert len({hit["id"] for hit in hits}) == len(hits)
    passages = server.search("c", "brass hinges", mode="auto", modality="text")
    assert (passages[0]["id"], passages[0]["text_source"]) == ("scan", "ocr")


def test_a_part_is_found_before_it_has_a_vector(server):
    server.add("c", *notes())
    server.search("c", "quince jelly", mode="auto")
    server.embedder.gate.clear()
    server.queue("c", {"id": "new", "title": "Quince jelly", "text": "Boil it."})
    hit = server.search("c", "quince jelly", mode="auto")[0]
    assert (hit["id"], hit["similarity"]) == ("new", None)
    server.embedder.gate.set()


def test_examples_vectors_and_all_collections_are_searched_too(server):
    cat = encoded(saved(photo(), "JPEG"))
    server.add(
        "c", *notes(), {"id": "cat", "image": cat}, {"id": "twin", "text": notes()[0]["text"] + " too"}
    )
    server.add("d", {"id": "far", "text": "quince jelly"})
    assert found(server, {"image": cat})[0] == "cat"
    assert found(server, None, like="n0")[0] == "twin"
    assert found(server, notes()[5]["text"], dimensions=128)[0] == "n5"
    assert server.ok("POST", "/search", {"query": "quince", "mode": "auto"})["results"][0]["id"] == "far"
    server.ok("PUT", "/collections/empty", {})
    assert server.search("empty", "quince", mode="auto") == []
    assert found(server, "quince", filter={"no": "such"}) == []
