"""Each archive in released/ holds a data folder, a backup and exports, as one format wrote them."""

import json

import pytest

from app.embed.loading import load_embedder
from app.embed.options import ModelOptions
from app.upkeep import repairing
from index.storage import backups
from tests.trust.unfinished import unpack


@pytest.fixture(params=["format-1", "format-2"])
def released(request, tmp_path):
    unpack(request.param, tmp_path)
    return json.loads((tmp_path / "exports.json").read_text())


def assert_whole(server, exports):
    for name, export in exports.items():
        now = server.get(f"/collections/{name}/export").content.splitlines()[1:]
        assert list(map(json.loads, now)) == list(map(json.loads, export.encode().splitlines()[1:]))
    wanted = {"year": 2024.0, "when": {"$gt": "2024-03-01"}, "tags": "sea", "a.b": True, "big": 2**70}
    assert [hit["id"] for hit in server.search("notes", "潮汐", mode="keyword", filter=wanted)] == ["tides"]


def test_a_released_folder_opens_whole(released, start_server, tmp_path):
    assert list(repairing.check(tmp_path / "data", repair=False)) == []
    server = start_server(load=lambda: load_embedder(ModelOptions(device="cpu")))
    assert_whole(server, released)
    assert server.search("notes", "a tabby kitten")[0]["id"] == "cat"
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
