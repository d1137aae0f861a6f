import pytest

from tests.fakes import FakeEmbedder
from tests.servers import SAMPLES, encoded, eventually


def test_adding_makes_a_collection_that_is_listed_and_described(server):
    assert server.ok("GET", "/collections") == {"collections": []}
    server.add("notes", {"text": "one"}, {"image": encoded(SAMPLES / "cat.jpg")})
    info = server.ok("GET", "/collections/notes")
    assert (info["name"], info["count"], info["model"]) == ("notes", 2, "fake-model")
    assert info["modalities"] == {"text": 1, "image": 1}
    assert [(c["name"], c["count"]) for c in server.ok("GET", "/collections")["collections"]] == [
        ("notes", 2)
    ]


def test_put_makes_an_index_for_each_dimension(server):
    assert server.ok("PUT", "/collections/c", {"dimensions": [768, 256]})["count"] == 0
    assert server.search("c", "anything", mode="vector") == []
    server.add("c", {"text": "one"}, {"text": "two"})

    def indexes():
        return {i["dimensions"]: i["count"] for i in server.ok("GET", "/collections/c")["indexes"]}

    eventually(lambda: indexes() == {256: 2, 768: 2})


@pytest.mark.parametrize(
    ("body", "param", "hint"),
    [
        ({"dimensions": [1536]}, "dimensions", "768, 512, 256, 128"),
        ({"image_tokens": 100}, "image_tokens", "140"),
        ({"dimension": [256]}, "dimension", "'dimensions'"),
        ({"keep_originals": "no"}, "keep_originals", "bool"),
    ],
)
def test_bad_settings_make_no_collection(server, body, param, hint):
    error = server.refused(400, "PUT", "/collections/c", body)
    assert error["param"] == param
    assert hint in error["message"]
    assert server.ok("GET", "/collections") == {"collections": []}


def test_a_filled_collection_keeps_its_way_of_embedding(server):
    server.ok("PUT", "/collections/c", {"image_tokens": 70})
    server.add("c", {"image": encoded(SAMPLES / "cat.jpg")})
    assert server.embedder.inputs[-1].segments[0].budget == 70
    assert "reindex" in server.refused(409, "PUT", "/collections/c", {"image_tokens": 280})["message"]
    assert server.ok("PUT", "/collections/c")["image_tokens"] == 70


@pytest.mark.parametrize("name", ["-a", ".hidden", "a b", "é", "a" * 64])
def test_bad_names_are_refused(server, name):
    assert server.refused(400, "PUT", f"/collections/{name}")["param"] == "name"
    assert (
        server.refused(400, "POST", f"/collections/{name}/add", {"items": [{"text": "a"}]})["param"] == "name"
    )


def test_a_missing_collection_is_not_found_on_any_route(server):
    for method, ending, body in [
        ("GET", "", None),
        ("DELETE", "", None),
        ("POST", "/search", {"query": "a"}),
        ("POST", "/get", {}),
        ("POST", "/delete", {"ids": ["a"]}),
        ("GET", "/items/a", None),
        ("PATCH", "/items/a", {"metadata": {}}),
        ("DELETE", "/items/a", None),
    ]:
        assert "nowhere" in server.refused(404, method, f"/collections/nowhere{ending}", body)["message"]


def test_deleting_removes_the_files_that_no_other_collection_holds(server):
    cat, rocket = ({"image": encoded(SAMPLES / name)} for name in ("cat.jpg", "rocket.jpg"))
    server.add("a", cat, rocket)
    server.add("b", cat)
    assert server.ok("DELETE", "/collections/a") == {"deleted": 2}
    server.refused(404, "GET", "/collections/a")
    eventually(lambda: len(list(server.store.originals.files())) == 1)
    assert server.get(server.search("b", cat)[0]["media_url"]).content == (SAMPLES / "cat.jpg").read_bytes()
    server.add("a", {"id": "new", "text": "again"})
    assert [hit["id"] for hit in server.search("a", cat)] == ["new"]


def test_another_model_can_read_a_collection_but_not_mix_into_it(start_server):
    first = start_server()
    first.add("c", {"id": "a", "text": "one"})
    first.stop()
    second = start_server(embedder=FakeEmbedder("other-model"))
    for path, body in [("add", {"items": [{"text": "two"}]}), ("search", {"query": "one"})]:
        error = second.refused(409, "POST", f"/collections/c/{path}", body)
        assert error["code"] == "model_mismatch"
        assert all(word in error["message"] for word in ("fake-model", "other-model", "reindex"))
    assert [item["text"] for item in second.ok("POST", "/collections/c/get")["items"]] == ["one"]
