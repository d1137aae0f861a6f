"""What the page needs of the server: browsing, uploads without ids, and a part or a file as a query."""

import json

import pytest

from tests.documents import workbook, zipped
from tests.files import text_pdf
from tests.servers import encoded

BROWSE, ADD = "/collections/c/browse", "/collections/c/add"


def send(server, *files, query="", **facts):
    own = json.dumps([{"filename": name, "metadata": {"_file": facts}} for name, _ in files])
    return server.ok("POST", ADD + query, files=[("file", file) for file in files], data={"items": own})


def names(reply):
    return [file["item"]["metadata"]["_file"]["name"] for file in reply["files"]]


def test_folders_nest_and_those_that_hold_only_one_other_are_passed_over(server):
    for folder in (
        "/mnt/nas/docs/tax 10",
        "/mnt/nas/docs/tax 9",
        "/mnt/nas/docs2",
        "trip",
        "trip/day 1",
        "/",
    ):
        send(server, ("a.txt", folder.encode()), folder=folder)
    send(server, ("older.txt", b"tea"), path="/srv/old/older.txt")
    send(server, ("top.txt", b"tea"))
    for folder, folders, files in [
        (None, ["/", "/mnt/nas", "/srv/old", "trip"], ["top.txt"]),
        ("/mnt/nas", ["/mnt/nas/docs", "/mnt/nas/docs2"], []),
        ("/mnt/nas/docs", ["/mnt/nas/docs/tax 9", "/mnt/nas/docs/tax 10"], []),
        ("/srv/old", [], ["older.txt"]),
        ("trip", ["trip/day 1"], ["a.txt"]),
    ]:
        reply = server.ok("POST", BROWSE, {"folder": folder})
        assert (reply["folders"], names(reply)) == (folders, files)
    assert server.ok("POST", BROWSE, {"folder": "/mnt/nas/docs", "name": "TXT a"})["total"] == 2


def test_files_are_sorted_and_paged_and_a_table_is_one(server):
    send(server, ("b 10.txt", b"x" * 30), taken_at="2020-01-01")
    send(server, ("B 9.txt", b"y" * 20), taken_at="2024-01-01")
    send(server, ("a.csv", b"text\nred\ngreen\n"), ("c.xlsx", workbook()))
    # The workbook says that it was created today. The CSV file has no date.
    orders = {"oldest": "bBac", "newest": "caBb", "name": "aBbc", "date": "cBba", "size": "bBca"}
    for order, wanted in orders.items():
        pages = (server.ok("POST", BROWSE, {"order": order, "limit": 3, "offset": n}) for n in (0, 3))
        assert "".join(name[0] for page in pages for name in names(page)) == wanted
    (table,) = server.ok("POST", BROWSE, {"name": "csv"})["files"]
    assert table["rows"] == server.ok("POST", "/collections/c/delete", table["selection"])["deleted"] == 2
    assert server.ok("POST", BROWSE)["total"] == 3


def test_the_same_bytes_are_added_once_and_a_table_replaces_no_other_of_its_name(server):
    once = "?deduplicate=true"
    send(server, ("rows.csv", b"text\nold\nolder\n"))
    send(server, ("rows.csv", b"text\nelsewhere\n"), query=once, folder="other")
    assert send(server, ("a.txt", b"tea"), ("b.txt", b"tea"), query=once)["duplicates"] == [1]
    assert send(server, ("rows.csv", b"text\nnew\n"), ("c.txt", b"tea"), query=once)["duplicates"] == [1]
    assert sorted(item["text"] for item in server.items("c").values()) == [
        "elsewhere",
        "new",
        "old",
        "older",
        "tea",
    ]


def test_a_table_that_is_added_again_under_its_id_loses_the_rows_that_it_has_lost(server):
    server.upload("c", "rows.csv", b"text\nred\ngreen\nblue\n", id="t")
    server.add("c", {"id": "t#9", "text": "my own"})
    server.upload("c", "rows.csv", b"text\npink\n", id="t")
    assert {name: item["text"] for name, item in server.items("c").items()} == {
        "t#1": "pink",
        "t#9": "my own",
    }


@pytest.mark.parametrize("wait", ["true", "false"])
def test_an_add_need_not_make_its_collection(server, wait):
    server.refused(404, "POST", f"{ADD}?create=false&wait={wait}", {"items": [{"text": "tea"}]})
    assert server.ok("GET", "/collections")["collections"] == server.ok("GET", "/jobs")["jobs"] == []


def test_one_part_of_one_collection_s_item_can_be_liked(server):
    server.upload("c", "a.pdf", text_pdf("green tea leaves", "black coffee beans"), id="a")
    server.add(
        "d",
        {"id": "a", "text": "cocoa"},
        {"id": "tea", "text": "green tea"},
        {"id": "coffee", "text": "black coffee"},
    )
    for part, wanted in enumerate(("tea", "coffee")):
        like = {"id": "a", "collection": "c", "part": part}
        assert server.ok("POST", "/search", {"like": like})["results"][0]["id"] == wanted
    assert server.refused(404, "POST", "/search", {"like": like | {"part": 2}})["param"] == "like.part"


@pytest.mark.parametrize(
    ("name", "content", "is_sampled"),
    [
        ("a.txt", "green tea".encode("utf-16"), False),
        ("a.csv", b"text\ngreen\ntea\n", False),
        ("a.zip", zipped({"a.txt": b"green tea", "b.bin": bytes(range(256))}), False),
        ("a.pdf", text_pdf(*(f"green tea on page {n}" for n in range(20))), True),
    ],
)
def test_any_readable_file_is_a_query_and_is_not_stored(server, name, content, is_sampled):
    server.add("c", {"id": "coffee", "text": "black coffee"}, {"id": "tea", "text": "green tea"})
    reply = server.ok("POST", "/collections/c/search", {"file": encoded(content), "filename": name})
    assert (reply["results"][0]["id"], reply["sampled"]) == ("tea", is_sampled)
    assert (len(server.items("c")), list(server.store.staging.iterdir())) == (2, [])
