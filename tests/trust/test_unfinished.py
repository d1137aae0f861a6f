"""A format 1 folder with open jobs of every kind goes on where it stopped, and pays for nothing again."""

import shutil
from contextlib import closing

import pytest

from app.maintenance import folder_check
from index.storage import backups
from index.store import Store
from tests.trust.counting import CountingEmbedder
from tests.trust.unfinished import Unfinished

NDJSON = {"Content-Type": "application/x-ndjson"}


@pytest.fixture
def old(tmp_path):
    return Unfinished(tmp_path)


def problems(folder):
    return list(folder_check.check(folder, repair=False))


@pytest.mark.parametrize("source", ["folder", "backup"])
def test_open_jobs_finish_under_their_ids_and_embed_nothing_again(source, old, start_server, tmp_path):
    data = old.data
    if source == "backup":
        backups.restore(old.backup, data := tmp_path / "restored", force=False)
    assert problems(shutil.copytree(data, tmp_path / "copy")) == []  # So that the server migrates its own.
    server = start_server(CountingEmbedder(), data=data)
    old.assert_finishes_whole(server)
    assert len(server.embedder.made) > 10
    assert old.made_again(server.embedder) == 0
    server.stop()
    assert problems(data) == []


def test_the_waiting_work_outlasts_a_first_start_with_another_model(old, start_server):
    server = start_server(CountingEmbedder("another-model", ("text",)))
    waiting = server.items("library", status="pending")
    assert {"new text", "new picture", "new file", "held twice", "rewritten"} <= set(waiting)
    for job in server.ok("GET", "/jobs")["jobs"]:
        if job["kind"] == "reindex":  # It would move its collection to the loaded model.
            server.ok("DELETE", f"/jobs/{job['id']}")
    server.stop()
    server = start_server(CountingEmbedder())
    for job in old.jobs:
        assert job["kind"] == "reindex" or server.finished(job["id"])["status"] == job["status"]
    for name in ("library", "sounds", "unkept"):
        assert set(server.items(name, status="ready")) == set(old.collections[name]["items"])


@pytest.mark.parametrize("source", ["folder", "exports"])
def test_stored_content_under_a_new_id_is_not_embedded(source, old, start_server, tmp_path):
    data = old.data if source == "folder" else tmp_path / "imported"
    server = start_server(CountingEmbedder(), data=data)
    if source == "folder":
        old.assert_finishes_whole(server)
    else:
        for name, export in old.exports.items():
            server.ok("POST", f"/collections/{name}/add", content=export, headers=NDJSON)
        old.assert_exports_match(server)
        assert old.made_again(server.embedder) == 0
    server.stop()
    server = start_server(CountingEmbedder(), data=data)
    items = [item for name in ("library", "unkept") for item in old.stored[name]]
    paid = {}
    for item in items:
        if item["id"] not in ("replaced", "patched"):
            before = server.embedder.embedded
            server.add("copies", item | {"id": f"copy of {item['id']}"})
            paid[item["id"]] = server.embedder.embedded - before
    assert paid == dict.fromkeys(["note", "long", "scan", "mixed", "video", "bare", "portrait"], 0)


def test_saved_graphs_are_still_trusted(old, caplog):
    """The upgrade itself loads those of the collections that it adds to. Loading raises on any doubt."""
    # Upkeep could meanwhile save a graph again without its deleted vectors.
    with closing(Store(old.data, upkeep=False)) as store:
        for name, size, vectors in [
            ("library", 128, 13),
            ("library", 256, 13),
            ("halfway", 256, 3),
            ("next", 256, 2),
        ]:
            with store.view(name) as view:
                assert len(store.graphs.files.load(view, size)) == vectors
    assert [message for message in caplog.messages if not message.startswith("Upgrading")] == []
