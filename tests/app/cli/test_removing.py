import shutil

import pytest

from app.cli.update_run import Update
from app.runtime.limits import Limits
from tests.app.cli.commands import add, count, invoke, move, numbered, tag, tags, write_notes
from tests.servers import run


@pytest.mark.parametrize("left", [[], [".Trash/a.txt", "Thumbs.db"], ["photos/.keep"]])
def test_an_empty_mount_point_loses_nothing_until_confirmed(server, tmp_path, left):
    drive = write_notes(tmp_path / "drive", "only.txt")
    add(server, drive)
    (drive / "only.txt").unlink()
    write_notes(drive, *left)
    done = run("add", "c", drive, "--sync", "--url", server.url, env={"CROSSFIND_CONFIRM_REMOVALS": "1"})
    assert (done.returncode, done.stderr.count("\n"), count(server)) == (1, 1, 1)
    assert f"{drive} is empty, but had 1 file." in done.stderr
    assert "--confirm-removals" in done.stderr
    assert invoke(server, "add", "c", drive, "--confirm-removals").exit_code == 2
    assert add(server, drive, "--sync", "--confirm-removals")["removed"] == 1
    assert count(server) == 0


def test_an_empty_mount_point_inside_a_folder_stops_every_removal_but_no_upload(server, tmp_path):
    home = write_notes(tmp_path / "home", *numbered(10), *numbered(3, "mnt/drive/photos/"))
    add(server, home)
    shutil.rmtree(home / "mnt/drive/photos")
    (home / "0.txt").unlink()
    write_notes(home, "new.txt")
    report = add(server, home, "--sync")
    assert report == {"added": 1, "unchanged": 9, "not_removed": [f"{home}/mnt is empty, but had 3 files."]}
    assert count(server) == 14


def test_a_drive_is_not_taken_to_have_moved_to_its_copy(server, tmp_path):
    drive = write_notes(tmp_path / "drive", *numbered(3))
    copy = shutil.copytree(drive, tmp_path / "copy")
    add(server, drive, copy)
    shutil.rmtree(drive)
    drive.mkdir()
    assert add(server, drive, copy, "--sync")["not_removed"] == [f"{drive} is empty, but had 3 files."]


@pytest.mark.parametrize(
    ("stored", "deleted", "cause"),
    [
        (numbered(10), numbered(5), None),
        (numbered(10), numbered(6), "6 of the 10 files in {} have gone."),
        (numbered(3), numbered(2), None),
        (numbered(3) + numbered(2, "old/"), numbered(2, "old/"), None),
        (numbered(100) + numbered(100, "old/"), ["old"], None),
        (numbered(101) + numbered(101, "usb/"), ["usb"], "101 of the 101 files in {}/usb have gone."),
    ],
)
def test_only_a_mass_removal_needs_confirming(server, tmp_path, stored, deleted, cause):
    home = write_notes(tmp_path / "home", *stored)
    add(server, home)
    for path in (home / name for name in deleted):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert add(server, home, "--sync").get("not_removed") == (cause and [cause.format(home)])
    assert count(server) == (len(stored) if cause else len(list(home.rglob("*.txt"))))


def test_new_files_do_not_make_a_mass_removal_look_small(server, tmp_path):
    home = write_notes(tmp_path / "home", *numbered(3))
    add(server, home)
    shutil.rmtree(home)
    write_notes(home, *numbered(10, "new"))
    assert add(server, home, "--sync")["not_removed"] == [f"3 of the 3 files in {home} have gone."]


def test_a_file_that_another_run_adds_meanwhile_is_not_removed(server, tmp_path, monkeypatch):
    home, upload = write_notes(tmp_path / "home", "gone.txt", "kept.txt"), Update.upload
    add(server, home)
    (home / "gone.txt").unlink()

    def upload_after_another_run(update):
        monkeypatch.setattr(Update, "upload", upload)
        assert (
            run("add", "c", write_notes(home, "late.txt") / "late.txt", "--url", server.url).returncode == 0
        )
        upload(update)

    monkeypatch.setattr(Update, "upload", upload_after_another_run)
    assert add(server, write_notes(home, "new.txt"), "--sync") == {"added": 1, "unchanged": 1, "removed": 1}
    assert tags(server, home).keys() == {"kept.txt", "late.txt", "new.txt"}


def test_files_that_moved_are_no_mass_removal_however_late_the_sync(server, tmp_path):
    first = write_notes(tmp_path / "first", *numbered(5))
    add(server, first)
    for old, new in (("first", "second"), ("second", "third")):
        move(tmp_path / old, tmp_path / new)
        (tmp_path / old).mkdir()
        assert add(server, tmp_path / new) == {"added": 5}
    assert add(server, first, tmp_path / "second", "--sync") == {"removed": 10}
    assert count(server) == 5


@pytest.mark.parametrize(
    ("limits", "cause"),
    [(Limits(file_bytes=5000), "--max-file-bytes"), (Limits(id_bytes=220), "--max-id-bytes")],
)
def test_a_moved_file_that_fails_keeps_its_old_item(start_server, tmp_path, limits, cause):
    home, server = write_notes(tmp_path / "home", "other.txt"), start_server()
    (home / "old.txt").write_text("tide " * 2000)
    add(server, home)
    tag(server, home / "old.txt", "mine")
    server.stop()
    server = start_server(limits=limits)
    move(home / "old.txt", home / f"{'n' * 220}.txt")
    assert cause in add(server, home, "--sync", "--confirm-removals")["failed"][0]["message"]
    by_name = {f"{'n' * 220}.txt": None} if cause == "--max-file-bytes" else {}
    assert tags(server, home) == {"other.txt": None, "old.txt": "mine"} | by_name
    server.stop()
    server = start_server()
    assert add(server, home, "--sync") == {"added": 1, "unchanged": 1, "removed": 1}
    assert tags(server, home) == {"other.txt": None, f"{'n' * 220}.txt": "mine"}


def test_a_file_that_cannot_be_read_is_found_by_its_name(server, tmp_path):
    home = write_notes(tmp_path / "home", "letter.txt", "other.txt")
    add(server, home)
    (home / "kitchen plan.7z").write_bytes(b"7z\xbc\xaf\x27\x1c" + bytes(99))
    (home / "boat survey.csv").write_text("text,n\na,1\nb,2\nc, d,3\n")
    (home / "letter.txt").write_bytes(b"")
    for _ in range(2):
        assert len(add(server, home, "--sync")["failed"]) == 3
    for words, reason in (("kitchen plan", "7z"), ("boat survey", "Line 4")):
        (hit,) = server.search("c", words, mode="keyword")
        assert reason in hit["metadata"]["_file"]["skipped"]
    assert server.items("c")[str(home / "letter.txt")]["text"] == "A note on home letter.txt"
    tag(server, home / "boat survey.csv", "mine")
    (home / "boat survey.csv").write_text("text,n\na,1\n")
    (home / "kitchen plan.7z").unlink()
    write_notes(home, "letter.txt")
    assert add(server, home, "--sync") == {"added": 1, "unchanged": 2, "removed": 1}
    assert tags(server, home) == {"letter.txt": None, "other.txt": None, "boat survey.csv#1": "mine"}
