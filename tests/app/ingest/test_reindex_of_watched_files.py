"""A reindex finishes, or says which watched file it waits for. Either way, everything stays searchable."""

import os
import shutil
from urllib.parse import quote

import pytest

from app.sync import quiet_period
from tests import files
from tests.app.sync.watching import becomes, folder, found, items, notes, rested, write
from tests.fakes import FakeEmbedder
from tests.hurried_crossfind import hurry_watchers
from tests.servers import eventually

PHOTO = files.saved(files.photo(), "JPEG")


@pytest.fixture
def root(tmp_path, monkeypatch):
    hurry_watchers(monkeypatch.setattr)
    (tmp_path / "share").mkdir()
    return tmp_path / "share"


def watch(start_server, root, model="fake-model"):
    return start_server(FakeEmbedder(model), watch=(("c", root),))


def star(server, path):
    server.ok("PATCH", f"/collections/c/items/{quote(str(path), safe='')}", {"metadata": {"star": True}})


def reindex(server, **settings):
    return server.ok("POST", "/collections/c/reindex", settings)["job"]


def paused(server, job):
    return server.ok("GET", f"/jobs/{job}")["paused"] or ""


def states(server, root):
    return {path: (item["status"], "star" in item["metadata"]) for path, item in items(server, root).items()}


@pytest.mark.parametrize("model", ["fake-model", "another-model"])
def test_a_file_that_keeps_growing_holds_nothing_up(start_server, root, monkeypatch, model):
    write(root, {"pump.log": "walrus\n"} | notes(3))
    server = rested(watch(start_server, root))
    star(server, root / "pump.log")
    before = states(server, root)
    server.stop()
    with monkeypatch.context() as patch:
        patch.setattr(quiet_period, "SECONDS", 3600)  # As if it were written to all the time.
        write(root, {"pump.log": "walrus\nheron\n"})
        server = watch(start_server, root, model)
        job = server.finished(reindex(server, chunk_tokens=64))
        assert (job["status"], [each["id"] for each in job["failed"]]) == ("done", [f"{root}/pump.log"])
        assert states(server, root) == before
        assert server.search("c", "walrus", mode="vector")[0]["id"] == f"{root}/pump.log"
        server.stop()
    server = watch(start_server, root, model)
    becomes(lambda: found(server, root, "heron"), {"pump.log"})
    assert states(rested(server), root) == before


def withhold(start_server, root, model):
    """Nearly all of the folder goes at once."""
    write(root, {"usb/cat.jpg": PHOTO} | notes(70, "usb/") | notes(1))
    server = rested(watch(start_server, root))
    star(server, root / "usb/cat.jpg")
    before = states(server, root)
    server.stop()
    shutil.move(root / "usb", root.with_name("away"))
    server = watch(start_server, root, model)
    return server, before


def test_files_whose_removal_is_withheld_keep_their_parts(start_server, root):
    server, before = withhold(start_server, root, "fake-model")
    becomes(lambda: folder(server)["held"], 71)
    job = server.finished(reindex(server, chunk_tokens=64))
    assert (job["status"], len(job["failed"])) == ("done", 71)
    assert states(server, root) == before
    assert len(server.search("c", "note", mode="vector", limit=100)) == 72


def test_a_new_model_embeds_a_missing_picture_when_it_is_back(start_server, root):
    server, before = withhold(start_server, root, "another-model")
    assert server.finished(reindex(server))["status"] == "done"
    becomes(lambda: folder(server)["held"], 71)
    assert states(server, root) == before | {"usb/cat.jpg": ("pending", True)}
    assert found(server, root, "cat") == {"usb/cat.jpg"}
    shutil.move(root.with_name("away"), root / "usb")
    assert states(rested(server), root) == before


def test_an_absent_drive_is_waited_for_by_name(start_server, root):
    write(root, notes(1))
    server = rested(watch(start_server, root))
    server.add("c", {"id": "note", "text": "Not on the drive"})
    away = root.rename(root.with_name("away"))
    becomes(lambda: folder(server)["status"], "unavailable")
    job = reindex(server, chunk_tokens=64)
    eventually(lambda: f"waits for {root}/0.txt. {folder(server)['cause']}" in paused(server, job))
    assert found(server, root, "note") >= {"0.txt"}
    away.rename(root)
    finished = server.finished(job)
    assert (finished["status"], finished["failed"]) == ("done", [])


def test_a_small_file_is_read_only_once(start_server, root, monkeypatch):
    write(root, notes(3))
    server = rested(watch(start_server, root))
    reads, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *where: reads.append(where) or pread(*where))
    assert server.finished(reindex(server))["failed"] == []
    assert len(reads) == 3
