import re

import numpy as np
import pytest

from app.models.embedder.inputs import Picture, Sound
from app.runtime.limits import Limits
from tests.fakes import FakeEmbedder
from tests.servers import SAMPLES, encoded

ADD = "/collections/c/add"
CAT, TRAIN = encoded(SAMPLES / "cat.jpg"), encoded(SAMPLES / "train.flac")
CUT_PHOTO = encoded((SAMPLES / "rocket.jpg").read_bytes()[:9000])
CUT_CLIP = encoded((SAMPLES / "dentist.flac").read_bytes()[:30000])


def counts(reply):
    return reply["added"], reply["updated"], reply["unchanged"]


def assert_nothing_is_stored(server):
    assert server.ok("GET", "/collections") == {"collections": []}
    assert list(server.store.originals.files()) == []
    assert list(server.store.staging.iterdir()) == []


def test_every_kind_of_item(server):
    items = [
        {"id": "text", "text": "hello", "title": None, "metadata": None},
        {"id": "image", "image": f"data:image/png;base64,{CAT}"},
        {"id": "audio", "audio": TRAIN},
        {"id": "mixed", "text": "hello", "audio": TRAIN, "image": CAT},
        {"id": "vector", "vector": [1] * 768},
    ]
    ids = [item["id"] for item in items]
    assert server.add("c", *items) == {"ids": ids, "added": 5, "updated": 0, "unchanged": 0}
    stored = server.ok("POST", "/collections/c/get", {"ids": ids})["items"]
    assert [item["modality"] for item in stored] == ["text", "image", "audio", "image", "text"]
    assert {item["part_count"] for item in stored} == {1}
    assert stored[1]["media"][0]["type"] == "image/jpeg"


def test_placeholders_place_the_media(server):
    server.add("c", {"text": "hear <|audio|> see <|image|>", "image": CAT, "audio": TRAIN})
    assert [type(s) for s in server.embedder.inputs[-1].segments if s != ""] == [str, Sound, str, Picture]


def test_a_vector_is_normalised_and_never_embedded(server):
    vector, before = np.arange(768, dtype="<f4"), server.embedder.embedded
    server.add("c", {"vector": (vector * 3).tolist(), "text": "mine"}, {"vector": encoded(vector.tobytes())})
    hits = server.search("c", vector=vector.tolist())
    assert [hit["similarity"] for hit in hits] == pytest.approx([1, 1], abs=1e-3)
    assert {hit["text"] for hit in hits} == {"mine", None}
    assert server.embedder.embedded == before


def test_default_ids_follow_content_title_and_metadata(server):
    items = [
        {"text": "a"},
        {"text": "b"},
        {"text": "a", "title": "T"},
        {"text": "a", "metadata": {"x": 1, "y": 2}},
    ]
    ids = server.add("c", *items)["ids"]
    assert len(set(ids)) == 4
    assert all(re.fullmatch("[0-9a-f]{64}", item_id) for item_id in ids)
    again = server.add("c", items[0], items[0], {"text": "a", "metadata": {"y": 2, "x": 1}})
    assert (again["ids"], counts(again)) == ([ids[0], ids[0], ids[3]], (0, 0, 3))


def test_integer_ids_become_strings(server):
    assert server.add("c", {"id": 0, "text": "a"}, {"id": 7, "text": "b"})["ids"] == ["0", "7"]
    assert server.ok("POST", "/collections/c/get", {"ids": [7]})["items"][0]["text"] == "b"


def test_only_changed_content_is_embedded_again(server):
    item = {"id": "a", "text": "old", "image": CAT, "metadata": {"v": 1}}
    server.add("c", item)
    server.embedder.inputs.clear()
    assert counts(server.add("c", item)) == (0, 0, 1)
    assert counts(server.add("c", item | {"metadata": {"w": 2}})) == (0, 1, 0)
    assert server.embedder.inputs == []
    assert server.search("c", "old", mode="vector", filter={"w": 2})[0]["metadata"] == {"w": 2}
    assert counts(server.add("c", {"id": "a", "text": "new"})) == (0, 1, 0)
    (hit,) = server.search("c", "new", mode="vector")
    assert (hit["text"], hit["modality"], hit["metadata"]) == ("new", "text", {})
    assert hit["similarity"] > 0.99


@pytest.mark.parametrize(
    ("title", "prompt"), [(None, "title: none | text: "), ("Tides", "title: Tides | text: ")]
)
def test_the_document_prompt_carries_the_title(server, title, prompt):
    server.add("c", {"title": title, "text": "the moon"})
    assert server.embedder.inputs[-1].prefix == prompt


@pytest.mark.parametrize(
    ("bad", "param"),
    [
        ({}, ""),
        ("just words", ""),
        ({"text": 5}, ".text"),
        ({"txet": "a"}, ".txet"),
        ({"text": "a", "id": True}, ".id"),
        ({"text": "a", "id": "é" * 513}, ".id"),
        ({"text": "a", "id": 1}, ".id"),
        ({"text": "a", "metadata": [1]}, ".metadata"),
        ({"text": "a", "metadata": {"x": "x" * 65536}}, ".metadata"),
        ({"image": "not base64!"}, ".image"),
        ({"image": ""}, ".image"),
        ({"image": TRAIN}, ".image"),
        ({"image": CUT_PHOTO}, ".image"),
        ({"image": [CAT, CUT_PHOTO]}, ".image[1]"),
        ({"image": [CAT] * 17 + [CUT_PHOTO]}, ".image[17]"),
        ({"audio": CUT_CLIP}, ".audio"),
        ({"text": "a", "audio": CUT_CLIP}, ".audio"),
        ({"text": "<|image|><|image|>", "image": CAT}, ".text"),
        ({"vector": [1, 2]}, ".vector"),
        ({"vector": [0] * 768}, ".vector"),
        ({"vector": [1] * 768, "image": CAT}, ".vector"),
    ],
)
def test_one_bad_item_stores_nothing(server, bad, param):
    good = {"id": "1", "image": CAT}
    assert server.refused(400, "POST", ADD, {"items": [good, bad]})["param"] == f"items[1]{param}"
    assert_nothing_is_stored(server)
    assert server.add("c", good)["added"] == 1


def test_bad_bodies_store_nothing(server):
    for body in (b"", b"{", b"[]", b"{}", b'{"items": []}', b'{"items": [{"vector": [NaN]}]}', b"[" * 9999):
        server.refused(400, "POST", ADD, content=body)
    assert_nothing_is_stored(server)


def test_a_failed_request_replaces_nothing(server):
    server.add("c", {"id": "a", "text": "old"})
    server.refused(400, "POST", ADD, {"items": [{"id": "a", "text": "new"}, {"image": CUT_PHOTO}]})
    assert server.ok("GET", "/collections/c/items/a")["text"] == "old"


def test_skip_stores_the_rest_and_lists_the_failures(server):
    items = [{"id": "cut", "image": CUT_PHOTO}, {"id": "good", "image": CAT}, {"txet": "a"}]
    reply = server.add("c", *items, on_error="skip")
    assert (reply["ids"], counts(reply)) == (["good"], (1, 0, 0))
    assert [(failure["index"], failure["id"]) for failure in reply["failed"]] == [(0, "cut"), (2, None)]
    assert "cut off" in reply["failed"][0]["message"]
    assert len(list(server.store.originals.files())) == 1


def test_unknown_fields_name_the_nearest(server):
    for body, hint in [({"documents": ["a"]}, "'items'"), ({"items": [{"metadatas": {}}]}, "'metadata'")]:
        assert hint in server.refused(400, "POST", ADD, body)["message"]


def test_half_an_emoji_is_replaced(server):
    server.ok("POST", ADD, content=rb'{"items": [{"id": "a", "text": "x\ud83d"}]}')
    assert server.ok("GET", "/collections/c/items/a")["text"] == "x\ufffd"


def test_a_vector_that_is_not_a_number_is_never_stored(server):
    server.embedder.failure = np.nan
    assert server.refused(503, "POST", ADD, {"items": [{"image": CAT}]})["param"] == "items[0]"
    assert_nothing_is_stored(server)


def test_a_text_only_server_refuses_media(start_server):
    server = start_server(embedder=FakeEmbedder(modalities=("text",)))
    error = server.refused(400, "POST", ADD, {"items": [{"image": CAT}]})
    assert (error["code"], error["param"]) == ("unsupported_modality", "items[0].image")
    assert_nothing_is_stored(server)


def test_limits_name_their_flags(start_server):
    server = start_server(limits=Limits(items=2, image_pixels=100, media_seconds=1))
    for status, items, flag in [
        (400, [{"text": "a"}] * 3, "--max-items"),
        (413, [{"image": CAT}], "--max-image-pixels"),
        (413, [{"audio": TRAIN}], "--max-media-seconds"),
    ]:
        assert flag in server.refused(status, "POST", ADD, {"items": items})["message"]
    assert_nothing_is_stored(server)
