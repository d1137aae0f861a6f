"""Each archive in released/ holds a data folder, a backup and exports, as one format wrote them."""

import json
import sqlite3
from contextlib import closing

import pytest

from app.maintenance import folder_check
from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from index.records.types import TimedText
from index.storage import backups
from tests.fakes import FakeRecogniser
from tests.trust.counting import CountingEmbedder
from tests.trust.unfinished import assert_same_export, unpack


@pytest.fixture(params=["format-1", "format-2", "format-3"])
def released(request, tmp_path):
    unpack(request.param, tmp_path)
    return json.loads((tmp_path / "exports.json").read_text())


def assert_whole(server, exports):
    for name, export in exports.items():
        assert_same_export(server.get(f"/collections/{name}/export").content, export.encode())
    wanted = {"year": 2024.0, "when": {"$gt": "2024-03-01"}, "tags": "sea", "a.b": True, "big": 2**70}
    assert [hit["id"] for hit in server.search("notes", "潮汐", mode="keyword", filter=wanted)] == ["tides"]


def test_a_released_folder_opens_whole(released, start_server, tmp_path):
    assert list(folder_check.check(tmp_path / "data", repair=False)) == []
    server = start_server(load=lambda: load_embedder(ModelOptions(device="cpu")))
    assert_whole(server, released)
    assert server.search("notes", "a tabby kitten", mode="vector")[0]["id"] == "cat"
    (job,) = server.ok("GET", "/jobs")["jobs"]
    assert server.finished(job["id"])["ids"] == ["waiting"]


def test_a_released_backup_restores(released, start_server, tmp_path):
    backups.restore(tmp_path / "backup.tar", tmp_path / "restored", force=False)
    assert_whole(start_server(data=tmp_path / "restored"), released)


def test_a_released_export_imports(released, start_server, tmp_path):
    server = start_server(data=tmp_path / "imported")
    for name, export in released.items():
        server.ok(
            "POST",
            f"/collections/{name}/add",
            content=export,
            headers={"Content-Type": "application/x-ndjson"},
        )
    assert_whole(server, released)


@pytest.mark.parametrize("source", ["folder", "backup", "export"])
def test_words_are_recognised_in_a_collection_from_format_1(start_server, tmp_path, source):
    unpack("format-1-unfinished", tmp_path)
    data = tmp_path / source
    if source == "folder":
        (tmp_path / "data").rename(data)
    elif source == "backup":
        backups.restore(tmp_path / "backup.tar", data, force=False)
    recogniser = FakeRecogniser()
    recogniser.printed, recogniser.spoken = "platform nine", [TimedText(0, 0.5, "mind the gap")]
    server = start_server(CountingEmbedder(), data=data, recogniser=recogniser)
    for name, export in (
        json.loads((tmp_path / "exports.json").read_text()).items() if source == "export" else ()
    ):
        server.ok(
            "POST",
            f"/collections/{name}/add",
            content=export,
            headers={"Content-Type": "application/x-ndjson"},
        )
    settings = server.ok("GET", "/collections/library")
    assert (settings["ocr"], settings["transcribe"]) == (True, True)
    server.idle("library")
    assert "scan" in {hit["id"] for hit in server.search("library", "platform", mode="keyword")}
    assert "video" in {hit["id"] for hit in server.search("library", "gap", mode="keyword")}


def test_recognition_that_the_user_turned_off_in_format_2_stays_off(start_server, tmp_path):
    unpack("format-2", tmp_path)
    with closing(sqlite3.connect(tmp_path / "data" / "crossfind.db")) as db, db:
        db.execute("UPDATE collections SET settings = json_set(settings, '$.ocr', json('false'))")
    settings = start_server().ok("GET", "/collections/notes")
    assert (settings["ocr"], settings["transcribe"]) == (False, True)
