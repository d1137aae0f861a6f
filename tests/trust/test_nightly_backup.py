import os
import shutil
from contextlib import closing
from datetime import datetime, timedelta

import pytest

from app.maintenance.nightly_backup import NightlyBackup
from index.storage import backups
from index.store import Store
from tests.files import photo, saved
from tests.index.support import item, put
from tests.servers import encoded, eventually, run

NOON = datetime(2030, 6, 1, 12)


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "data")) as opened:
        put(opened, [item("a", text="tea")])
        yield opened


def days(folder):
    return sorted(
        path.name[len("crossfind-backup-2030-") :][:8] for path in folder.glob("crossfind-backup-2030*")
    )


def test_the_server_s_backup_restores_with_the_user_s_edits(start_process, start_server, tmp_path):
    server = start_server()
    server.add("c", {"id": "cat", "image": encoded(saved(photo(), "JPEG"))})
    server.ok("PATCH", "/collections/c/items/cat", {"title": "Tom", "metadata": {"tags": ["pets"]}})
    server.stop()
    (nas := tmp_path / "nas").mkdir()
    server = start_process("--backup-dir", nas / "backups", "--backup-keep", 2, "--watch", f"nas={nas}")
    (backup,) = eventually(lambda: list(nas.glob("backups/*.tar")))
    assert backup.stat().st_mode & 0o777 == 0o600
    eventually(lambda: "crossfind_last_backup_timestamp_seconds" in server.get("/metrics").text)
    (nas / "backups" / "note.txt").write_text("tea")
    assert list(eventually(lambda: server.get("/collections/nas").is_success and server.items("nas"))) == [
        str(nas / "backups" / "note.txt")
    ]
    assert run("restore", backup, "--data", tmp_path / "restored").returncode == 0
    restored = start_server(data=tmp_path / "restored")
    cat = restored.items("c")["cat"]
    assert (cat["title"], cat["metadata"], restored.get(cat["media_url"]).status_code) == (
        "Tom",
        {"tags": ["pets"]},
        200,
    )


def test_one_is_written_each_night_and_the_oldest_go(store, tmp_path):
    folder = tmp_path / "backups"
    folder.mkdir()
    (own := folder / "crossfind-backup.tar").write_text("The user's own")
    for hours in range(0, 72, 3):  # Each time as after a restart.
        NightlyBackup(store, folder, keep=3).run_if_due(NOON + timedelta(hours=hours))
    assert days(folder) == ["06-02-03", "06-03-03", "06-04-03"]
    NightlyBackup(store, folder, keep=1).run_if_due(NOON + timedelta(days=9))
    assert days(folder) == ["06-10-12"]
    assert own.exists()


def test_an_empty_data_folder_does_not_push_out_the_real_one_s_backups(store, tmp_path):
    NightlyBackup(store, tmp_path / "backups", keep=1).run_if_due(NOON)
    with closing(Store(tmp_path / "empty")) as empty:
        for day in (1, 2):
            NightlyBackup(empty, tmp_path / "backups", keep=1).run_if_due(NOON + timedelta(days=day))
    assert days(tmp_path / "backups") == ["06-01-12", "06-03-12"]


def test_a_clock_that_was_set_back_still_gets_its_backup(store, tmp_path):
    backup = NightlyBackup(store, tmp_path / "backups", keep=1)
    for now in (NOON + timedelta(days=20), NOON):
        backup.run_if_due(now)
    assert days(tmp_path / "backups") == ["06-01-12"]


def test_an_absent_drive_is_a_failure_until_it_is_back(store, tmp_path):
    folder = tmp_path / "nas" / "backups"
    NightlyBackup(store, folder, keep=2).run_if_due(NOON)
    shutil.move(folder, tmp_path / "unmounted")
    backup = NightlyBackup(store, folder, keep=2)
    backup.run_if_due(NOON + timedelta(days=1))
    assert ("Mount its drive" in backup.failure, folder.exists()) == (True, False)
    shutil.move(tmp_path / "unmounted", folder)
    backup.run_if_due(NOON + timedelta(days=1, hours=1))
    assert (backup.failure, days(folder)) == (None, ["06-01-12", "06-02-13"])


@pytest.mark.parametrize("damaged", ["written", "database"])
def test_a_bad_backup_never_takes_the_place_of_a_good_one(store, tmp_path, monkeypatch, damaged):
    folder = tmp_path / "backups"
    backup = NightlyBackup(store, folder, keep=1)
    backup.run_if_due(NOON)
    if damaged == "written":
        monkeypatch.setattr("index.storage.durable.sync", lambda path: os.truncate(path, 5000))
    else:
        with store.database.write() as db:  # The index then no longer matches its table.
            db.execute("PRAGMA writable_schema = ON")
            db.execute(
                "UPDATE sqlite_master SET sql = 'CREATE INDEX parts_by_item ON parts (span)' WHERE name = 'parts_by_item'"
            )
    backup.run_if_due(NOON + timedelta(days=1))
    assert "damaged" in backup.failure
    (good,) = folder.iterdir()
    assert (days(folder), backups.verify(good).collections) == (["06-01-12"], {"notes": 1})
