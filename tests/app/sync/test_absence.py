"""A drive that is absent, unreadable or hung erases nothing."""

import errno
import os
import shutil
import subprocess
import threading

import pytest

from app.media import in_place, mounts
from tests import files
from tests.app.cli.commands import invoke, tag, tags
from tests.app.sync.watching import becomes, embedded, folder, found, items, notes, rested, scan, texts, write
from tests.servers import Client, eventually
from tests.trust.small_disk import small_disk

PHOTO = files.saved(files.photo(), "JPEG")


def status(server):
    return lambda: folder(server)["status"]


@pytest.mark.parametrize("leaves_mount_point", [False, True])
@pytest.mark.parametrize("restarts", [False, True])
def test_an_absent_folder_stays_searchable_and_recovers(
    watch, start_server, root, leaves_mount_point, restarts
):
    wanted = write(root, notes(1))
    write(root, {"cat.jpg": PHOTO})
    server = watch()
    thumbnail = server.get(items(server, root)["cat.jpg"]["thumbnail_url"]).content
    away = root.rename(root.with_name("away"))
    if leaves_mount_point:
        root.mkdir()
    if restarts:
        server.stop()
        server = start_server(watch=(("c", root),))
    becomes(status(server), "unavailable")
    assert folder(server)["cause"] in invoke(server, "status").stdout
    assert scan(server)["status"] == "unavailable"
    assert found(server, root, "note") == {"0.txt"}
    cat, earlier = items(server, root)["cat.jpg"], embedded(server)
    assert server.refused(503, "GET", cat["media_url"])["code"] == "folder_unavailable"
    assert server.get(cat["thumbnail_url"]).content == thumbnail
    wanted |= write(away, {"new.txt": "heron"})
    away.rename(root)
    becomes(lambda: texts(server, root), wanted | {"cat.jpg": None})
    assert embedded(rested(server)) == earlier + 1
    assert server.get(cat["media_url"]).content == PHOTO


def test_work_that_was_queued_waits_for_the_folder(start_server, root):
    write(root, {f"{size}.png": files.saved(files.photo(size=(size, 40)), "PNG") for size in range(40, 60)})
    server = start_server(watch=(("c", root),))
    server.embedder.gate.clear()
    becomes(status(server), "ready")
    away = root.rename(root.with_name("away"))
    server.embedder.gate.set()
    eventually(lambda: folder(server)["status"] == "unavailable" and server.pending("c")["paused"])
    away.rename(root)
    assert {item["status"] for item in items(rested(server), root).values()} == {"ready"}


def test_a_drive_inside_the_folder_may_be_unmounted(watch, root, tmp_path):
    write(root, notes(9))
    for each in (root / "usb", tmp_path / "drive"):
        each.mkdir()
    with small_disk(tmp_path / "drive", 4) as drive:
        if drive is None:
            pytest.skip("Needs the right to mount")
        write(drive.folder, {"one.txt": "walrus"})
        subprocess.run(["mount", "--bind", drive.folder, root / "usb"], check=True)
        server = watch()
        subprocess.run(["umount", "--lazy", root / "usb"], check=True)
        assert scan(server)["held"] == 1
        assert found(server, root, "walrus") == {"usb/one.txt"}
        subprocess.run(["mount", "--bind", drive.folder, root / "usb"], check=True)
        try:
            becomes(lambda: folder(server)["held"], 0)
            assert found(server, root, "walrus") == {"usb/one.txt"}
        finally:
            subprocess.run(["umount", "--lazy", root / "usb"], check=True)


def test_the_loss_of_most_files_is_held_through_a_restart_until_it_is_confirmed(watch, root):
    kept, lost = write(root, notes(3)), write(root, notes(8, "lost/"))
    server = watch()
    shutil.rmtree(root / "lost")
    becomes(lambda: folder(server)["held"], 8)
    kept |= write(root, {"new.txt": "heron"})
    becomes(lambda: texts(server, root), kept | lost)
    server.stop()
    server = watch()
    assert texts(server, root) == kept | lost
    assert f"crossfind scan c {root} --confirm-removals" in invoke(server, "status").stdout
    assert invoke(server, "scan", "c", root, "--confirm-removals").exit_code == 0
    becomes(lambda: (texts(server, root), folder(server)["held"]), (kept, 0))


def test_held_files_that_come_back_are_as_they_were(watch, root):
    write(root, notes(3) | notes(8, "lost/"))
    server = watch()
    tag(server, root / "lost/0.txt", "mine")
    away, earlier = (root / "lost").rename(root.with_name("away")), embedded(server)
    becomes(lambda: folder(server)["held"], 8)
    shutil.copytree(away, root / "lost")
    becomes(lambda: folder(server)["held"], 0)
    assert tags(rested(server), root)["lost/0.txt"] == "mine"
    assert embedded(server) == earlier


def test_an_emptied_subfolder_is_held_but_a_deleted_one_is_believed(watch, root):
    kept = write(root, notes(60))
    emptied = write(root, notes(25, "emptied/"))
    write(root, notes(25, "deleted/"))
    server = watch()
    for name in ("emptied", "deleted"):
        shutil.rmtree(root / name)
    (root / "emptied").mkdir()
    becomes(lambda: texts(server, root), kept | emptied)
    becomes(lambda: [each["path"] for each in folder(server)["problems"]], [str(root / "emptied")])


def refuse(monkeypatch, name):
    """Permissions do not stop root, who may be running the tests."""
    real_open, refusing = os.open, threading.Event()

    def refusing_open(path, *rest, **options):
        if refusing.is_set() and path == name:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return real_open(path, *rest, **options)

    monkeypatch.setattr(os, "open", refusing_open)
    refusing.set()
    return refusing


def test_an_unreadable_subfolder_is_held(watch, root, monkeypatch):
    kept, locked = write(root, notes(9)), write(root, notes(1, "locked/"))
    server = watch()
    refuse(monkeypatch, "locked")
    held = scan(server)
    assert held["problems"] == [{"path": str(root / "locked"), "message": "Permission denied."}]
    assert (held["held"], texts(server, root)) == (1, kept | locked)
    scan(server, confirm_removals=True)
    assert texts(server, root) == kept


def test_an_unreadable_file_is_named_and_read_once_it_can_be(start_server, root, monkeypatch):
    write(root, {"a.txt": "heron", "locked.txt": "walrus"})
    refusing = refuse(monkeypatch, "locked.txt")
    server = start_server(watch=(("c", root),))
    becomes(lambda: (folder(server)["status"], folder(server)["failed"]), ("ready", 1))
    assert (
        f"{root}/locked.txt: A watched file cannot be read: Permission denied."
        in invoke(server, "status").stdout
    )
    assert found(server, root, "locked") == {"locked.txt"}
    rested(server)
    refusing.clear()
    (root / "locked.txt").chmod(0o644)
    becomes(lambda: texts(server, root), {"a.txt": "heron", "locked.txt": "walrus"})
    assert folder(server)["failed"] == 0


@pytest.fixture
def hang(monkeypatch, root):
    """While the event is clear, every look at the folder blocks."""
    answering, real_path = threading.Event(), os.path.realpath

    def hanging(path, **options):
        if str(path).startswith(str(root)):
            answering.wait()
        return real_path(path, **options)

    for module in (in_place, mounts):
        monkeypatch.setattr(module, "PATIENCE_SECONDS", 1.0)
    monkeypatch.setattr(os.path, "realpath", hanging)
    answering.set()
    yield answering
    answering.set()


def test_a_hung_mount_hangs_nothing_else(watch, start_server, root, tmp_path, hang):
    write(root, {"cat.jpg": PHOTO})
    (other := tmp_path / "other").mkdir()
    both = (("c", root), ("d", other))
    server = watch(watch=both)
    cat = items(server, root)["cat.jpg"]
    hang.clear()
    for _ in range(8):
        assert "may have hung" in server.refused(503, "GET", cat["media_url"])["message"]
    becomes(status(server), "unavailable")
    write(other, {"a.txt": "heron"})
    becomes(lambda: texts(server, other, "d"), {"a.txt": "heron"})
    server.stop()
    server = start_server(watch=both)
    becomes(status(server), "unavailable")
    assert found(server, root, "cat") == {"cat.jpg"}
    hang.set()
    assert rested(server).get(cat["media_url"]).content == PHOTO


def test_paused_annotation_goes_on_as_soon_as_the_folder_returns(start_server, root, monkeypatch):
    monkeypatch.setattr("app.ingest.progress._FIRST_PAUSE_SECONDS", 3600)
    write(root, {"cat.jpg": PHOTO})
    server = start_server(local_files=root.parent)
    server.ok("PUT", "/collections/c", {"ocr": False})
    server.ok("POST", "/collections/c/folders", {"path": str(root)})
    rested(server)
    away = root.rename(root.with_name("away"))
    becomes(status(server), "unavailable")
    server.ok("PUT", "/collections/c", {"ocr": True})
    becomes(lambda: "cannot be read just now" in (server.pending("c")["paused"] or ""), True)
    away.rename(root)
    becomes(status(server), "ready")
    assert server.pending("c")["paused"] is None
    rested(server)


def test_only_the_owner_can_end_a_watch_by_deleting_its_collection(watch, root):
    owner = watch(api_key="main")
    app = Client(
        owner.url, owner.ok("POST", "/keys", {"name": "a", "collections": ["c"], "write": True})["key"]
    )
    assert "watched folder" in app.refused(403, "DELETE", "/collections/c")["message"]
    assert folder(owner)["from_flag"]
    owner.ok("DELETE", "/collections/c")
