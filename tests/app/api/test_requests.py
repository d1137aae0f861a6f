import pytest

from tests.servers import SAMPLES


@pytest.fixture
def filled(server):
    server.add("c", {"id": "", "text": "no name"}, {"id": "x", "text": "null"})
    return server


def test_the_empty_id_has_a_path(filled):
    path = "/collections/c/items/"
    assert filled.ok("GET", path)["text"] == "no name"
    assert filled.ok("PATCH", path, {"metadata": {"a": 1}})["metadata"] == {"a": 1}
    for method in ("GET", "PATCH", "DELETE"):
        assert filled.refused(404, method, path.rstrip("/"))["param"] is None
    assert filled.ok("DELETE", path) == {"deleted": 1}
    assert filled.refused(404, "GET", path)["param"] == "id"
    assert list(filled.items("c")) == ["x"]


def test_a_collections_name_may_be_escaped(filled):
    assert filled.ok("GET", "/collections/%63/items/x")["id"] == "x"
    assert filled.refused(400, "GET", "/collections/a%20b/items/x")["param"] == "name"


@pytest.mark.parametrize("content", [b"", b" \n"])
def test_only_some_bodies_may_be_empty(filled, content):
    assert filled.ok("POST", "/collections/c/get", content=content)["total"] == 2
    for action in ("search", "delete", "add"):
        assert (
            filled.refused(400, "POST", f"/collections/c/{action}", content=content)["code"] == "invalid_json"
        )


@pytest.mark.parametrize(
    ("query", "param"),
    [("wait=soon", "wait"), ("wait=", "wait"), ("on_error=1", "on_error"), ("wiat=0", "wiat")],
)
def test_a_bad_query_parameter_is_named(server, query, param):
    assert (
        server.refused(400, "POST", f"/collections/c/add?{query}", {"items": [{"text": "a"}]})["param"]
        == param
    )


def test_switches_are_read_in_any_case(server):
    items = {"items": [{"text": "a"}, {}]}
    assert "job" in server.ok("POST", "/collections/c/add?wait=False", items)
    assert len(server.ok("POST", "/collections/c/add?on_error=SKIP", items)["failed"]) == 1


def test_a_search_by_url_keeps_its_words_as_text(filled):
    assert [
        hit["id"] for hit in filled.ok("GET", "/collections/c/search?q=null&mode=keyword")["results"]
    ] == ["x"]
    for limit in ("many", "0"):
        assert filled.refused(400, "GET", f"/collections/c/search?q=a&limit={limit}")["param"] == "limit"


def test_only_the_signed_value_of_a_repeated_parameter_counts(server):
    server.upload("c", "a.jpg", next(SAMPLES.rglob("*.jpg")).read_bytes())
    (item,) = server.items("c").values()
    assert (
        server.get(item["media_url"].replace("?", "?type=image/png&")).headers["content-type"] == "image/jpeg"
    )
    server.refused(403, "GET", item["media_url"] + "&type=image/png")


def test_the_schema_follows_the_signatures(server):
    paths = server.ok("GET", "/schema/openapi.json")["paths"]
    add = paths["/collections/{name}/add"]["post"]
    assert {each["name"]: each["schema"] for each in add["parameters"] if each["in"] == "query"} == {
        "wait": {"type": "boolean", "default": True},
        "on_error": {"enum": ["fail", "skip"], "default": "fail"},
        "create": {"type": "boolean", "default": True},
        "deduplicate": {"type": "boolean", "default": False},
        "include_secrets": {"type": "boolean", "default": False},
    }
    assert set(add["requestBody"]["content"]) == {
        "application/json",
        "multipart/form-data",
        "application/x-ndjson",
    }
    replies = {
        status: reply["content"]["application/json"]["schema"]["$ref"]
        for status, reply in add["responses"].items()
    }
    assert {status: name.rpartition("/")[2] for status, name in replies.items()} == {
        "200": "AddReply",
        "202": "JobStarted",
        "default": "ErrorReply",
    }
    assert paths["/collections/{name}/search"]["post"]["requestBody"]["required"]
    assert not paths["/collections/{name}/get"]["post"]["requestBody"]["required"]
    assert list(paths["/backup"]["get"]["responses"]["200"]["content"]) == ["application/x-tar"]
