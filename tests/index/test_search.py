"""Which hits a search keeps: caps, the floor, and merged windows."""

import pytest

from index.records.types import Item, Part
from tests.index.support import NAME, at, find, ids, item, put

QUERY = at(1)


def manual(item_id, cosines, modality="text"):
    parts = [Part(modality, at(c), f"page {n}", {"page": n}) for n, c in enumerate(cosines, 1)]
    return Item(item_id, item_id, parts=parts)


def recording(modality, cosines):
    spans = [{"start_s": 10 * n, "end_s": 10 * n + 10} for n in range(len(cosines))]
    return Item(
        "r", "r", parts=[Part(modality, at(c), None, s, 0) for c, s in zip(cosines, spans, strict=True)]
    )


def spans(store):
    return [tuple(hit.part.span.values()) for hit in find(store, QUERY, min_similarity=0.5)[0]]


def test_a_hit_is_a_part(store):
    put(store, [manual("m", [0.2, 0.9, 0.5])])
    hit = find(store, QUERY)[0][0]
    assert (hit.collection, hit.number, hit.part.text, hit.part.span) == (NAME, 1, "page 2", {"page": 2})
    assert hit.similarity == pytest.approx(0.9)


def test_per_item_looks_past_a_long_item(store):
    put(store, [manual("m", [0.9] * 200), item("a", at(0.5)), item("b", at(0.4))])
    assert ids(store, QUERY, limit=3) == ["m", "m", "m"]
    assert ids(store, QUERY, limit=4, per_item=2) == ["m", "m", "a", "b"]
    assert ids(store, QUERY, per_item=1) == ["m", "a", "b"]


def test_modalities_are_chosen_and_capped(store):
    put(store, [manual("t", [0.9] * 50), manual("i", [0.2] * 3, "image"), manual("a", [0.1], "audio")])
    assert ids(store, QUERY, per_modality=2) == ["t", "t", "i", "i", "a"]
    assert ids(store, QUERY, modalities=["audio", "image"]) == ["i", "i", "i", "a"]
    assert ids(store, QUERY, modalities=["video"]) == []


@pytest.mark.parametrize("options", [{"limit": 3}, {"limit": 5, "per_modality": 3}])
def test_a_cap_does_not_let_a_weaker_collection_jump_the_queue(store, options):
    put(store, [manual("m", [0.9] * 20), item("a", at(0.8)), item("b", at(0.6))])
    put(store, [item("x", at(0.7)), item("y", at(0.2)), item("z", at(0.1))], "other")
    assert ids(store, QUERY, names=[NAME, "other"], per_item=1, **options) == ["m", "a", "x"]


@pytest.mark.parametrize("mode", ["vector", "hybrid"])
def test_the_floor_is_on_the_cosine(store, mode):
    put(store, [item(n, at(n / 10), "walrus" if n < 3 else "heron") for n in range(10)])
    assert ids(store, QUERY, text="walrus", mode=mode, min_similarity=0.65) == ["9", "8", "7"]


def test_far_literal_matches_do_not_end_a_hybrid_search_early(store):
    far = [item(n, at(0.1), "ERR-1042") for n in range(300)]
    put(store, [manual("m", [0.9] * 150), item("a", at(0.8)), *far])
    assert ids(store, QUERY, text="ERR-1042", mode="hybrid", min_similarity=0.5, per_item=1) == ["m", "a"]


def test_an_item_is_left_out_with_all_its_parts(store):
    put(store, [manual("m", [1, 0.9]), item("a", at(0.5))])
    with store.view(NAME) as view:
        assert ids(store, QUERY, liked=view.key("m")) == ["a"]


def test_touching_windows_that_match_alike_are_one_hit(store):
    put(store, [recording("audio", [0.1, 0.895, 0.9, 0.7, 0.1, 0.8])])
    assert spans(store) == [(10, 30), (50, 60)]


def test_a_weaker_frame_beside_a_hit_stands_alone(store):
    put(store, [recording("video", [0.1, 0.895, 0.9, 0.7])])
    assert spans(store) == [(10, 30), (30, 40)]


def test_hybrid_weighs_words_beside_meaning(store):
    others = [item(n, at(n / 100), "filler") for n in range(50)]
    put(store, [item("meaning", at(0.8), "heron"), item("both", at(0.79), "walrus tusks"), *others])
    assert ids(store, QUERY, limit=2) == ["meaning", "both"]
    assert ids(store, QUERY, text="how long are walrus tusks", mode="hybrid", limit=2) == ["both", "meaning"]


def test_hybrid_puts_a_code_first_however_far(store):
    put(store, [item("code", at(-0.5), "see ERR-1042"), *(item(n, at(0.9), "ERR 7") for n in range(150))])
    hits, _ = find(store, QUERY, text="what does ERR-1042 mean", mode="hybrid")
    assert (hits[0].item.id, hits[0].similarity) == ("code", pytest.approx(-0.5))
