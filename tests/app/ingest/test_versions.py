"""A file's new version appears whole: other writes go on while a long one is stored, and a cancel or a crash leaves the old one."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from app.ingest import pipeline
from app.ingest.pipeline import Commit
from index.records import hidden_versions
from index.storage import integrity
from tests import files
from tests.app.ingest.test_edits import edit, route, send, shown
from tests.hurried_crossfind import hurry_watchers
from tests.servers import eventually

STEP = 100  # Rows. A tenth of the real step, so that the tables can be short.
LONG = 210  # Such a table takes three steps.


@pytest.fixture(autouse=True)
def _short_steps(monkeypatch):
    monkeypatch.setattr(hidden_versions, "ITEMS_IN_A_STEP", STEP)
    monkeypatch.setattr(pipeline, "ITEMS_IN_A_STEP", STEP)
    hurry_watchers(monkeypatch.setattr)


def table(word, rows=5, first=0):
    return "sku,text\n" + "".join(f"a{n},{word} {n}\n" for n in range(first, rows))


def whole(server):
    """All that a client can see of the collection."""
    info = server.ok("GET", "/collections/c")
    searches = [
        sorted(hit["id"] for hit in server.search("c", "3", mode=mode, limit=3, filter={"sku": "a3"}))
        for mode in ("keyword", "vector")
    ]
    page = server.ok("POST", "/collections/c/get", {"limit": 6, "filter": {"_file.row": {"$gt": 0}}})
    return (
        info["count"],
        info["parts"],
        page["total"],
        [(item["id"], item["title"], item["text"], item["metadata"]) for item in page["items"]],
        searches,
        server.ok(
            "POST", "/collections/c/search", {"query": "3", "mode": "vector", "facets": ["_file.rows"]}
        )["facets"],
        [file["rows"] for file in server.ok("POST", "/collections/c/browse", {})["files"]],
    )


def assert_nothing_hidden_is_left(server):
    def hidden():
        with server.store.database.read() as db:
            return db.execute(
                "SELECT 1 FROM hidden_versions UNION SELECT 1 FROM items WHERE hidden"
            ).fetchall()

    eventually(lambda: not hidden())
    assert list(integrity.problems(server.store)) == []


@pytest.fixture
def after_first_step(monkeypatch):
    """Runs an action in another thread after the first step of the next long file. The file waits until the action has ended."""

    def arrange(action):
        real, results = Commit.steps, []

        def steps(*arguments):
            for step in real(*arguments):
                yield step
                if not results:
                    with ThreadPoolExecutor(1) as pool:
                        results.append(pool.submit(action))
                        while not results[0].done():
                            time.sleep(0.01)
                            yield step

        monkeypatch.setattr(Commit, "steps", steps)
        return lambda: results[0].result()

    return arrange


@pytest.mark.parametrize(("query", "status"), [("", 200), ("wait=false", 202)])
def test_other_writes_go_on_while_a_long_table_is_stored(server, after_first_step, query, status):
    send(server, "t.csv", table("old"), id="t")
    edit(server, "t#2")
    before = whole(server)
    result = after_first_step(lambda: (server.add("other", {"text": "note"})["added"], whole(server)))
    reply = send(server, "t.csv", table("new", LONG), query, status, id="t")
    assert result() == (1, before)
    assert server.ok("GET", "/collections/c")["count"] == LONG
    assert server.ok("GET", route("t#2"))["title"] == "Mine"
    assert not server.search("c", "old", mode="keyword")
    if "job" in reply:
        job = server.finished(reply["job"])
        assert (job["done"], job["total"], job["ids"][:2], len(job["ids"])) == (
            LONG,
            LONG,
            ["t#1", "t#2"],
            LONG,
        )
    assert server.search("c", "new 200", mode="vector", limit=1)[0]["text"] == "new 200"
    assert_nothing_hidden_is_left(server)


def test_an_edit_during_the_steps_is_kept(server, after_first_step):
    send(server, "t.csv", table("old"), id="t")
    result = after_first_step(lambda: edit(server, "t#2"))
    send(server, "t.csv", table("new", LONG), id="t")
    result()
    assert [server.ok("GET", route("t#2"))[field] for field in ("title", "text")] == ["Mine", "new 1"]
    assert_nothing_hidden_is_left(server)


def test_a_shared_row_that_is_deleted_during_the_steps_comes_with_the_new_version(server, after_first_step):
    send(server, "t.csv", table("row"), id="t")
    result = after_first_step(lambda: server.ok("POST", "/collections/c/delete", {"ids": ["t#2"]}))
    send(server, "t.csv", table("row", LONG), id="t")
    assert result() == {"deleted": 1}
    assert server.ok("GET", "/collections/c")["count"] == LONG
    assert_nothing_hidden_is_left(server)


def test_a_crash_between_two_steps_leaves_the_old_version(server, start_server, after_first_step, tmp_path):
    def copy():
        (tmp_path / "copy").mkdir()
        with (
            server.store.database.read() as db,
            closing(sqlite3.connect(tmp_path / "copy/crossfind.db")) as to,
        ):
            db.backup(to)
            return to.execute("SELECT count(*) FROM items WHERE hidden").fetchone()

    send(server, "t.csv", table("old"), id="t")
    edit(server, "t#2")
    before, result = whole(server), after_first_step(copy)
    send(server, "t.csv", table("new", LONG), "wait=false", 202, id="t")
    assert result() == (STEP,)
    restarted = start_server(data=tmp_path / "copy")
    assert_nothing_hidden_is_left(restarted)
    assert whole(restarted) == before
    assert restarted.ok("GET", "/jobs")["jobs"] == []
    with restarted.store.database.read() as db:
        assert not db.execute("SELECT * FROM job_items").fetchall()


@pytest.mark.parametrize(
    "fields", [{"id": "t"}, {"id": "t", "id_field": "sku"}, {"id_field": "sku"}], ids=str
)
@pytest.mark.parametrize(
    "newer",
    [table("new", 40), table("old", 40), table("old", 40, first=2), table("new", LONG)],
    ids=["changed", "appended", "shifted", "long"],
)
def test_a_cancel_brings_the_old_table_back(server, fields, newer):
    ids = send(server, "t.csv", table("old"), **fields)["ids"]
    edit(server, ids[1])
    server.add("known", {"text": "new 3"})  # So that a row has its vector at once.
    before = whole(server)
    server.embedder.gate.clear()
    job = send(server, "t.csv", newer, "wait=false", 202, **fields)["job"]
    assert server.ok("GET", "/collections/c")["count"] >= 38
    assert server.ok("DELETE", f"/jobs/{job}")["status"] == "cancelled"
    server.embedder.gate.set()
    assert_nothing_hidden_is_left(server)
    assert whole(server) == before
    assert send(server, "t.csv", table("old"), **fields)["unchanged"] == 5
    assert shown(server)[ids[1]][:2] == ("Mine", "kept")


def test_a_cancel_after_a_restart_brings_back_a_file_with_its_original(server, start_server):
    photo = files.saved(files.photo(), "JPEG")
    send(server, "a.jpg", photo, id="a")
    edit(server, "a", title="Mine", text="My words")
    server.idle("c")
    server.embedder.gate.clear()
    job = send(server, "a.txt", "Other words", "wait=false", 202, id="a", title="Theirs")["job"]
    server.stop()
    data = shutil.copytree(server.store.folder, server.store.folder.with_name("again"))
    embedder = type(server.embedder)()
    embedder.gate.clear()
    server = start_server(embedder, data=data)
    server.ok("DELETE", f"/jobs/{job}")
    embedder.gate.set()
    item = server.ok("GET", route("a"))
    assert (item["title"], item["status"], server.get(item["media_url"]).content) == ("Mine", "ready", photo)
    assert [hit["id"] for hit in server.search("c", "words", mode="keyword")] == ["a"]
    assert_nothing_hidden_is_left(server)


def test_a_cancel_leaves_a_version_that_the_user_has_edited(server):
    send(server, "t.csv", table("old"), id="t")
    server.embedder.gate.clear()
    job = send(server, "t.csv", table("new"), "wait=false", 202, id="t")["job"]
    edit(server, "t#2", metadata={"tag": "kept"})
    server.ok("DELETE", f"/jobs/{job}")
    server.embedder.gate.set()
    server.idle("c")
    assert sorted(text for *_, text in shown(server).values()) == [f"new {n}" for n in range(5)]
    assert shown(server)["t#2"][1] == "kept"
    assert_nothing_hidden_is_left(server)


def test_a_cancel_does_not_bring_back_a_deleted_file(server):
    send(server, "t.csv", table("old"), id="t")
    server.embedder.gate.clear()
    server.queue("c", {"text": "unfinished"})
    job = send(server, "t.csv", table("new"), "wait=false", 202, id="t")["job"]
    server.ok("POST", "/collections/c/delete", {"files": ["t"]})
    assert_nothing_hidden_is_left(server)
    server.delete(f"/jobs/{job}")
    assert [text for *_, text in shown(server).values()] == ["unfinished"]


def test_an_old_version_stays_hidden_through_a_reindex_and_an_export(server):
    send(server, "t.csv", table("worn", LONG), id="t")
    server.store._eraser.stop()
    send(server, "t.csv", table("new"), id="t")
    assert "worn" not in server.get("/collections/c/export").text
    assert server.finished(server.ok("POST", "/collections/c/reindex", {})["job"])["status"] == "done"
    assert {hit["text"][:3] for hit in server.search("c", "worn 7", mode="hybrid")} == {"new"}
    assert list(integrity.problems(server.store)) == []
    server.stop()
    assert b"worn" not in (server.data / "crossfind.db").read_bytes()


def test_a_long_watched_table_appears_whole(start_server, after_first_step, tmp_path):
    (folder := tmp_path / "tables").mkdir()
    (folder / "t.csv").write_text(table("old"))
    server = start_server(watch=(("c", folder),))
    server.ok("GET", "/health")
    eventually(lambda: len(server.items("c", status="ready")) == 5)
    edit(server, f"{folder}/t.csv#2")
    before = whole(server)
    result = after_first_step(lambda: (server.add("other", {"text": "note"})["added"], whole(server)))
    (folder / "t.csv").write_text(table("new", LONG))
    eventually(lambda: server.ok("GET", "/collections/c")["count"] == LONG)
    assert result() == (1, before)
    assert server.ok("GET", route(f"{folder}/t.csv#2"))["title"] == "Mine"
    assert_nothing_hidden_is_left(server)
