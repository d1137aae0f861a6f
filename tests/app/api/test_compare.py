"""POST /collections/{name}/compare. The tests of `crossfind add` cover most of its rules."""

import json
from hashlib import sha256

import pytest

from app.runtime.limits import Limits
from tests.app.cli.commands import add, count, write_notes
from tests.servers import eventually

ROUTE, LINES = "/collections/c/compare", {"Content-Type": "application/x-ndjson"}


def listed(path, content):
    return {"id": str(path), "size": len(content), "sha256": sha256(content).hexdigest()}


def test_a_reply_says_what_to_upload_and_remove_and_changes_nothing(server, tmp_path):
    home = write_notes(tmp_path / "home", "same", "left", "right", "old", "lost", "locked/in", "huge")
    add(server, home)
    before = server.items("c")
    origins = {"same": "same", "left": "right", "right": "left", "new": "old"}
    files = [listed(home / new, (home / old).read_bytes()) for new, old in origins.items()]
    request = {
        "files": [*files, {"id": f"{home}/huge"}],
        "folders": [str(home)],
        "unseen": [f"{home}/locked"],
    }
    reply = server.ok("POST", ROUTE, request)
    assert [{file["id"]: file["moved_from"] for file in group} for group in reply["uploads"]] == [
        {f"{home}/{new}": f"{home}/{origins[new]}" for new in group} for group in (["new"], ["left", "right"])
    ]
    assert (reply["gone"], reply["doubts"]) == ({f"{home}/lost": "now", f"{home}/old": "not_yet"}, [])
    assert server.items("c") == before


def test_a_list_that_is_too_long_for_one_body_is_taken_in_lines(start_server):
    server = start_server(limits=Limits(json_bytes=2000))
    files = [listed(f"/home/{number}", b"%d" % number) for number in range(100)]
    server.refused(413, "POST", ROUTE, {"files": files})
    body = "\n".join(json.dumps({"files": files[at : at + 10]}) for at in range(0, 100, 10)).encode()
    chunks = (body[at : at + 777] for at in range(0, len(body), 777))
    uploads = server.ok("POST", ROUTE, content=chunks, headers=LINES)["uploads"]
    assert [file["id"] for (file,) in uploads] == [file["id"] for file in files]
    for ending in ("", "\n"):
        server.refused(413, "POST", ROUTE, content=json.dumps({"files": files}) + ending, headers=LINES)
    server.refused(404, "GET", "/collections/c")


@pytest.mark.parametrize(
    ("request_body", "param"),
    [
        ({"folders": [""]}, "folders[0]"),
        ({"files": [{"id": "relative"}]}, "files[0].id"),
        ({"files": [{"id": "/a", "sha256": "xyz"}]}, "files[0].sha256"),
        ({"folder": ["/a"]}, "folder"),
    ],
)
def test_a_bad_list_is_refused(server, request_body, param):
    for headers in ({}, LINES):
        assert server.refused(400, "POST", ROUTE, request_body, headers=headers)["param"] == param


def test_a_table_that_an_earlier_release_half_replaced_is_uploaded_again(server, tmp_path):
    (table := tmp_path / "t.csv").write_text("text\nbolt\nnut\n")
    add(server, table)
    with server.store.change() as change:
        sql = "UPDATE items SET metadata = json_set(metadata, '$._file.sha256', ?) WHERE id = ?"
        change.db.execute(sql, ("0" * 64, f"{table}#2"))
    assert [add(server, table), add(server, table)] == [{"updated": 1}, {"unchanged": 1}]


def test_a_watched_file_is_left_to_its_watcher(start_server, tmp_path):
    home = write_notes(tmp_path / "home", "a.txt")
    server = start_server(watch=(("c", home),))
    eventually(lambda: count(server))
    assert server.ok("POST", ROUTE, {"folders": [str(home)]})["gone"] == {}


def test_another_programs_upload_has_not_gone_though_its_id_is_a_path(server, tmp_path):
    server.upload("c", "theirs.txt", b"From another machine", id=f"{tmp_path}/theirs.txt")
    assert server.ok("POST", ROUTE, {"files": [], "folders": [str(tmp_path)]})["gone"] == {}
