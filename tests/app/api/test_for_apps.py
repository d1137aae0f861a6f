"""What RAG apps do every day: groups, ids, batches, bulk updates, pages, lines and overlaps."""

from itertools import pairwise

import pytest

from crossfind_client import Client, Unauthorized
from tests import files
from tests.servers import encoded

LONG = " ".join(f"Sentence {n} is about tea." for n in range(300))


@pytest.mark.parametrize("mode", ["auto", "vector", "keyword", "hybrid"])
def test_group_by_reaches_a_small_group_behind_a_large_one(server, mode):
    many = [{"id": f"a{n}", "text": f"green tea {n}", "metadata": {"shop": "a"}} for n in range(300)]
    others = {"b": {"shop": "b"}, "ab": {"shop": ["a", "b"]}, "none": {}, "other": {}}
    server.add(
        "c",
        *many,
        *({"id": i, "text": f"tea in a far longer text, {i} " * 3, "metadata": m} for i, m in others.items()),
    )

    def shops(**fields):
        hits = server.search("c", "green tea", mode=mode, group_by="shop", **fields)
        return sorted(str(hit["metadata"].get("shop")) for hit in hits)

    assert shops() == ["None", "None", "a", "b"]
    assert shops(per_group=2) == ["None", "None", "a", "a", "b"]
    assert sorted(shops(limit=2) + shops(limit=2, offset=2)) == shops()
    server.refused(400, "POST", "/collections/c/search", {"query": "tea", "per_group": 2})


def test_ids_limit_a_search(server):
    server.add("c", *({"id": n, "text": f"tea {n}", "metadata": {"n": n}} for n in range(5)))
    assert {hit["id"] for hit in server.search("c", "tea", ids=[1, "3", "absent"])} == {"1", "3"}
    assert [hit["id"] for hit in server.search("c", "tea", ids=[1, 3], filter={"n": 3})] == ["3"]
    assert server.search("c", "tea", ids=[]) == []


def test_a_batch_gives_what_its_searches_give_alone(server):
    server.add("c", {"id": "a", "text": "green tea"}, {"id": "b", "text": "black coffee"})
    searches = [{"query": "tea"}, {"query": "coffee", "mode": "keyword"}, {"like": "a", "fields": ["id"]}]
    replies = server.ok("POST", "/collections/c/search/batch", {"searches": searches})["searches"]
    assert [reply["results"] for reply in replies] == [server.search("c", **each) for each in searches]
    error = server.refused(
        400, "POST", "/collections/c/search/batch", {"searches": [*searches, {"query": " "}]}
    )
    assert error["param"] == "searches[3].query"


def test_a_field_that_no_item_has_gets_a_hint(server):
    server.add("c", {"text": "tea", "metadata": {"year": 2024, "a": {"b": 1}}})

    def hint(**fields):
        return server.ok("POST", "/collections/c/search", {"query": "tea", **fields}).get("hint")

    assert hint(filter={"year": 1999, "a.b": 1}) is None
    assert hint(filter={"$or": [{"Year": {"$ne": 1}}, {"year": 1}]}).startswith(
        "No item has the field 'Year'."
    )
    assert "'shop'" in hint(group_by="shop")


def test_an_update_of_many_is_whole_and_outlasts_a_file_s_next_version(server):
    def table(text):
        server.upload("c", "t.csv", text, id="t")

    server.add("c", {"id": "note", "text": "tea", "metadata": {"kind": "x", "old": 1}})
    server.upload("c", "a.txt", b"first", id="a")
    table(b"kind,text\nx,tea\ny,coffee\n")
    server.ok("PATCH", "/collections/c/items/a", {"text": "corrected", "title": "Mine"})
    change = {"metadata": {"tag": "kept", "old": None}}
    assert server.ok("POST", "/collections/c/update", {"filter": {"kind": "x"}, **change}) == {"updated": 2}
    assert server.ok("POST", "/collections/c/update", {"ids": ["a", "absent"], "date": "1974", **change}) == {
        "updated": 1
    }
    table(b"kind,text\ny,coffee\nx,tea\n")
    server.upload("c", "a.txt", b"second", id="a")
    server.upload("c", "a.txt", b"first", id="a")
    tagged = server.items("c", filter={"tag": "kept", "old": {"$exists": False}})
    assert tagged.keys() == {"note", "a", "t#2"}
    assert (tagged["a"]["title"], tagged["a"]["text"], tagged["a"]["metadata"]["_file"]["date"]) == (
        "Mine",
        "corrected",
        "1974",
    )
    server.refused(
        400,
        "POST",
        "/collections/c/update",
        {"ids": ["a", "t#1"], "metadata": {"tag": 1, "_file": {"row": 9}}},
    )
    assert server.items("c")["a"]["metadata"]["tag"] == "kept"
    for request in (change, {"filter": {}, **change}, {"ids": ["a"]}):
        server.refused(400, "POST", "/collections/c/update", request)


def test_get_gives_one_page(server):
    server.add(
        "c",
        {
            "id": "d",
            "file": encoded(files.text_pdf("One about tea", "Two about coffee")),
            "filename": "d.pdf",
        },
    )
    (second,), (absent,) = (
        server.ok("POST", "/collections/c/get", {"ids": ["d"], "page": n})["items"] for n in (2, 3)
    )
    assert (second["text"], [(part["part"], part["span"]) for part in second["parts"]]) == (
        "Two about coffee",
        [(1, {"page": 2})],
    )
    assert (absent["text"], absent["parts"]) == (None, [])


@pytest.mark.parametrize(("name", "ending"), [("a.txt", "\n"), ("a.md", "\r\n"), ("a.log", "\n")])
def test_hits_and_parts_give_the_lines_that_an_editor_shows(server, name, ending):
    lines = ["", "", *(f"Line {n} has thé 🍵 word{n}." if n % 7 else "" for n in range(3, 600))]
    server.upload("c", name, ending.join(lines).encode(), id="long")
    server.upload("c", name, ending.join(["short", "file", ""]).encode(), id="short")
    parts = server.items("c")["long"]["parts"]
    assert len(parts) > 3
    for part in [*parts, *server.search("c", "word500", mode="keyword")]:
        own = "\n".join(lines[part["span"]["start_line"] - 1 : part["span"]["end_line"]])
        assert (part["text"] in own, part["text"].count("\n")) == (True, own.count("\n"))
    assert server.search("c", "short", mode="keyword")[0]["span"] == {
        "start": 0,
        "end": 11,
        "start_line": 1,
        "end_line": 2,
    }


def test_the_overlap_is_a_setting(server):
    def shared(name, overlap):
        server.ok("PUT", f"/collections/{name}", {"chunk_tokens": 100, "chunk_overlap_tokens": overlap})
        server.add(name, {"id": "a", "text": LONG})
        spans = [part["span"] for part in server.items(name)["a"]["parts"]]
        assert (spans[0]["start"], spans[-1]["end"]) == (0, len(LONG))
        return [one["end"] - other["start"] for one, other in pairwise(spans)]

    assert set(shared("none", 0)) == {-1}
    assert sum(shared("half", 50)) > 3 * sum(shared("usual", None)) > 0
    server.refused(400, "PUT", "/collections/new", {"chunk_tokens": 100, "chunk_overlap_tokens": 51})
    server.refused(409, "PUT", "/collections/half", {"chunk_overlap_tokens": 10})


def test_the_python_client_has_all_of_this(start_server):
    server = start_server(api_key="main")
    with Client(server.url, "main") as client:
        client.add("c", [{"id": each, "text": f"tea {each}", "metadata": {"user": "ann"}} for each in "ab"])
        assert client.update_many("c", {"user": "bob"}, ids=["b"]) == 1
        assert [[hit.id for hit in hits] for hits in client.search_many("c", ["tea", "b"], ids=["a"])] == [
            ["a"],
            ["a"],
        ]
        assert "'shop'" in client.search("c", "tea", group_by="shop").hint
        assert client.get("c", ["a"], page=1)[0].text == "tea a"
        made = client.create_key("bob", ["c"], filter={"user": "bob"})
        with Client(server.url, made["key"]) as bob:
            assert [item.id for item in bob.items("c")] == ["b"]
            client.revoke_key(made["id"])
            with pytest.raises(Unauthorized):
                bob.collections()
