"""Edits that formats 1 and 2 stored on items become their files' edits, and so outlast those files' next versions."""

import json
import shutil
import signal
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from app.maintenance import folder_check
from index.storage import backups
from tests.app.sync.watching import becomes, embedded, folder, rested
from tests.hurried_crossfind import hurry_watchers
from tests.trust.test_migration_kills import contents_once_opened, opened_and_killed
from tests.trust.unfinished import assert_same_export, unpack

LONGER_GEAR = b"name,shelf\nTent,0\nOars,1\nRope,2\nSail,3\n"


def opened(version, source, tmp_path, start_server):
    unpack(f"format-{version}-edited", tmp_path)
    exports, data = json.loads((tmp_path / "exports.json").read_text()), tmp_path / source
    if source == "backup":
        backups.restore(tmp_path / "backup.tar", data, force=False)
    server = start_server(data=data, local_files=tmp_path)
    if (
        source == "export"
    ):  # An import does not watch a folder, so its items no longer say where their bytes are.
        exports.pop("watched", None)
    for name, export in exports.items() if source == "export" else ():
        headers = {"Content-Type": "application/x-ndjson"}
        server.ok("POST", f"/collections/{name}/add", content=export, headers=headers)
    for name, export in exports.items():
        assert_same_export(server.get(f"/collections/{name}/export").content, export)
    assert embedded(server) == 0
    return server


def edits(server, name):
    """By the user's tag, which is another for each item."""
    return {
        item["metadata"]["tags"][0]: (item["title"], item["text"], item["metadata"].get("name"))
        for item in server.items(name).values()
        if "tags" in item["metadata"]
    }


def send(server, collection, name, content):
    own = {"filename": name, "metadata": {"from": "upload"}} | ({"id": name} if collection == "named" else {})
    own |= {"id_field": "sku"} if name == "stock.csv" else {}
    form = {"files": {"file": (name, content)}, "data": {"items": json.dumps([own])}}
    server.ok("POST", f"/collections/{collection}/add", **form)


@pytest.mark.parametrize("source", ["data", "backup", "export"])
@pytest.mark.parametrize(("version", "count"), [(1, 4), (2, 8)])
def test_uploaded_files_keep_their_edits(version, count, source, tmp_path, start_server):
    server = opened(version, source, tmp_path, start_server)
    for collection in ("named", "unnamed"):
        before, ids = edits(server, collection), set(server.items(collection))
        assert len(before) == count
        for path in (tmp_path / "files").iterdir():
            send(server, collection, path.name, path.read_bytes())
        assert (edits(server, collection), set(server.items(collection))) == (before, ids)
    before = edits(server, "named")
    send(server, "named", "gear.csv", LONGER_GEAR)
    assert edits(server, "named") == before
    assert "tags" in server.items("named")["gear.csv#3"]["metadata"]
    server.stop()
    assert list(folder_check.check(server.data, repair=False)) == []


@pytest.mark.parametrize("source", ["data", "backup"])
def test_watched_files_keep_their_edits(source, tmp_path, start_server, monkeypatch):
    hurry_watchers(monkeypatch.setattr)
    server, share = opened(2, source, tmp_path, start_server), tmp_path / "files"
    before = edits(server, "watched")
    assert len(before) == 8
    server.ok(
        "PATCH", f"/collections/watched/folders/{folder(server, 'watched')['id']}", {"path": str(share)}
    )
    assert (edits(rested(server, "watched"), "watched"), embedded(server)) == (before, 0)
    server.ok("DELETE", f"/collections/watched/folders/{folder(server, 'watched')['id']}")
    (share / "gear.csv").write_bytes(LONGER_GEAR)
    server.ok("POST", "/collections/watched/folders", {"path": str(share)})
    becomes(lambda: edits(server, "watched"), before)


@pytest.mark.slow
def test_a_kill_while_format_2_is_migrated_loses_nothing(tmp_path):
    unpack("format-2-edited", tmp_path)
    unbroken, moments, _ = opened_and_killed(tmp_path / "data", "unbroken")
    expected = contents_once_opened(unbroken)
    with closing(sqlite3.connect(unbroken / "crossfind.db")) as db:
        assert db.execute("SELECT count(*) FROM edits").fetchone()[0] >= 24
    writing = [number for number, (_, is_in_transaction) in enumerate(moments) if is_in_transaction]
    for moment in np.array(writing)[np.linspace(0, len(writing) - 1, 25, dtype=int)].tolist():
        data, _, cause = opened_and_killed(tmp_path / "data", f"killed at {moment}", moment)
        assert cause == signal.SIGKILL
        rows, media = contents_once_opened(data)
        assert (set(rows) ^ set(expected[0]), media) == (set(), expected[1])
        shutil.rmtree(data)
