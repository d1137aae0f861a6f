from urllib.parse import quote

import pytest

GET, DELETE, ITEMS = "/collections/c/get", "/collections/c/delete", "/collections/c/items"


@pytest.fixture
def filled(server):
    server.add("c", *({"id": n, "text": f"note {n}", "metadata": {"n": n}} for n in range(7)))
    return server


def ids(reply):
    return [item["id"] for item in reply["items"]]


def test_any_id_can_be_read_changed_and_deleted(server):
    awkward = ["a/b", "a//b", "/home/me/a.txt", "a/", "a/../b", ".", "..", "100%", "%2F", "a b", " a", "a+b"]
    awkward += ["🐈", "a?b#c", "a\nb", "a\0b", "a", "61"]
    server.add("c", *({"id": item_id, "text": f"item {n}"} for n, item_id in enumerate(awkward)))
    assert server.ok("GET", f"{ITEMS}//home/me/a.txt")["id"] == "/home/me/a.txt"
    for item_id in awkward:
        path = f"{ITEMS}/{quote(item_id, safe='').replace('.', '%2E')}"  # Clients tidy bare dots away.
        assert server.ok("GET", path)["id"] == item_id
        assert server.ok("PATCH", path, {"metadata": {"seen": True}})["id"] == item_id
        assert server.ok("DELETE", path) == {"deleted": 1}
        server.refused(404, "GET", path)


def test_ids_come_back_in_the_order_asked(filled):
    reply = filled.ok("POST", GET, {"ids": [5, "missing", "2", "5"]})
    assert (ids(reply), reply["total"], reply["next_cursor"]) == (["5", "2"], 2, None)
    assert ids(filled.ok("POST", GET, {"ids": []})) == []


def test_paging_misses_nothing_when_items_go_meanwhile(filled):
    body = {"filter": {"n": {"$gte": 1}}, "limit": 3}
    first = filled.ok("POST", GET, body)
    assert (ids(first), first["total"]) == (["1", "2", "3"], 6)
    filled.ok("POST", DELETE, {"ids": [1, 3]})
    second = filled.ok("POST", GET, body | {"cursor": first["next_cursor"]})
    assert (ids(second), second["next_cursor"]) == (["4", "5", "6"], None)


def test_patch_merges_without_embedding(filled):
    filled.embedder.inputs.clear()
    filled.ok("PATCH", f"{ITEMS}/1", {"metadata": {"by": {"a": 1}, "gone": 1}})
    patched = filled.ok("PATCH", f"{ITEMS}/1", {"metadata": {"by": {"b": 2}, "gone": None}})
    assert patched["metadata"] == {"n": 1, "by": {"a": 1, "b": 2}}
    assert filled.embedder.inputs == []
    assert [hit["id"] for hit in filled.search("c", "note", mode="vector", filter={"by.b": 2})] == ["1"]


def test_a_bad_patch_changes_nothing(filled):
    before = filled.ok("PATCH", f"{ITEMS}/1", {"metadata": {"a": "x" * 40000}})
    assert filled.refused(400, "PATCH", f"{ITEMS}/1", {"metadata": {"b": "x" * 40000}})["param"] == "metadata"
    assert filled.refused(400, "PATCH", f"{ITEMS}/1", {"image": "new"})["param"] == "image"
    assert (
        filled.refused(400, "PATCH", f"{ITEMS}/1", {"metadata": {"b": 1}, "text": "new", "page": 2})["param"]
        == "page"
    )
    filled.refused(404, "PATCH", f"{ITEMS}/missing", {"metadata": {}})
    assert filled.ok("GET", f"{ITEMS}/1") == before


def test_deleted_items_are_gone_from_search(filled):
    assert filled.ok("POST", DELETE, {"ids": [0, 0, "missing"]}) == {"deleted": 1}
    assert filled.ok("POST", DELETE, {"filter": {"n": {"$gt": 2}}}) == {"deleted": 4}
    assert filled.ok("POST", DELETE, {"ids": []}) == {"deleted": 0}
    filled.refused(404, "DELETE", f"{ITEMS}/0")
    assert {hit["id"] for hit in filled.search("c", "note", mode="vector")} == {"1", "2"}
    assert filled.ok("GET", "/collections/c")["count"] == 2


@pytest.mark.parametrize("empty", [None, {}, {"$and": []}, {"$and": [{}]}, {"$or": [{}]}, {"n": {}}])
def test_an_empty_filter_deletes_nothing(filled, empty):
    assert filled.refused(400, "POST", DELETE, {"filter": empty})["param"].startswith("filter")
    assert filled.ok("GET", "/collections/c")["count"] == 7


def test_a_bad_get_is_located(filled):
    for body in ({"cursor": "next"}, {"limit": 1001}, {"ids": "1"}, {"offset": 3}, {"parts": [2, 1]}):
        assert filled.refused(400, "POST", GET, body)["param"] in body
