import io
import json
import sqlite3
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from app.maintenance import folder_check
from index.errors import SetupError
from index.storage import backups
from tests.servers import eventually, run
from tests.trust import plain_model as plain

ITEMS = [plain.new_item(kind, 1, kind) for kind in plain.KINDS]
WHOLE = plain.contents(plain.added({}, ITEMS))


def held(server):
    return plain.stored_contents(plain.exported(server))


@pytest.fixture
def backup(server, tmp_path):
    server.add("c", *ITEMS)
    (tmp_path / "backup.tar").write_bytes(server.get("/backup").content)
    server.stop()
    return tmp_path / "backup.tar"


def test_a_backup_under_writes_is_one_moment(start_server, tmp_path):
    server, done = start_server(), threading.Event()

    def replace_everything():
        for version in range(10**6):
            server.add("c", *(plain.new_item(str(n), version, "image") for n in range(10)))
            if done.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(replace_everything)
        eventually(lambda: server.get("/collections/c").is_success)
        taken = run("backup", tmp_path / "b.tar", "--url", server.url, "--json")
        done.set()
        writing.result()
    assert json.loads(taken.stdout)["collections"] == {"c": 10}
    assert run("restore", tmp_path / "b.tar", "--data", tmp_path / "new").returncode == 0
    assert run("check", "--data", tmp_path / "new").returncode == 0
    restored = held(start_server(data=tmp_path / "new"))
    version = restored["0"][2]["version"]
    assert restored == plain.contents({str(n): plain.new_item(str(n), version, "image") for n in range(10)})


def test_a_read_key_gets_no_backup(start_server):
    server = start_server(api_key="write", read_key="read")
    server.refused(403, "GET", "/backup", headers={"Authorization": "Bearer read"})


def test_restore_overwrites_nothing(backup, start_server, tmp_path):
    server = start_server()
    server.add("c", plain.new_item("later", 1, "image"))
    with pytest.raises(SetupError, match="Another crossfind"):
        backups.restore(backup, server.data, force=True)
    server.stop()
    with pytest.raises(SetupError, match="--force"):
        backups.restore(backup, server.data, force=False)
    _, aside, _ = backups.restore(backup, server.data, force=True)
    assert held(start_server()) == WHOLE
    assert set(held(start_server(data=aside))) == {*WHOLE, "later"}


def test_a_damaged_backup_changes_nothing(backup, start_server, tmp_path):
    content = backup.read_bytes()
    flipped = [
        content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in (9000, content.rindex(b"PNG"))
    ]
    for damaged in (*flipped, content[:-3000], content[:5000], b"", b"not a backup"):
        backup.write_bytes(damaged)
        with pytest.raises(SetupError, match="damaged"):
            backups.restore(backup, tmp_path / "data", force=True)
    assert held(start_server()) == WHOLE


@pytest.mark.parametrize(
    ("name", "link"), [("../../../out", ""), ("{}/out", ""), ("crossfind.db", "../../../out")]
)
def test_no_entry_reaches_outside(backup, tmp_path, name, link):
    entry = tarfile.TarInfo(name.format(tmp_path))
    entry.type, entry.linkname = tarfile.SYMTYPE if link else tarfile.REGTYPE, link
    backup.write_bytes(entry.tobuf() + backup.read_bytes())
    with pytest.raises(SetupError, match="entry"):
        backups.restore(backup, tmp_path / "new", force=False)
    assert not (tmp_path / "out").exists()


DAMAGE = {
    "DELETE FROM vectors WHERE key = 3": "vectors",
    "UPDATE vectors SET vector = zeroblob(3072) WHERE key = (SELECT max(key) FROM vectors)": "vectors",
    "DELETE FROM fields": "metadata",
    "INSERT INTO queue_totals VALUES (1, 2, 0, 0, 0, 0, 5, 50)": "work that is left",
    "DELETE FROM keywords_1 WHERE rowid = 2": "keyword",
    "UPDATE collections SET item_count = 9": "counts",
    "INSERT INTO vectors VALUES (99, x'00')": "no item",
    "": "graph",
}


@pytest.mark.parametrize("sql", DAMAGE)
def test_check_finds_damage_and_repair_mends_it(backup, start_server, tmp_path, sql):
    folder = tmp_path / "data"
    with closing(sqlite3.connect(folder / "crossfind.db")) as db:
        db.executescript(sql)
    if not sql:
        next(folder.glob("graphs/*.hnsw")).write_bytes(b"torn")
    found = list(folder_check.check(folder, repair=False))
    assert DAMAGE[sql] in found[0].problem
    assert list(folder_check.check(folder, repair=False)) == found
    assert not any(finding.remains for finding in folder_check.check(folder, repair=True))
    assert list(folder_check.check(folder, repair=False)) == []
    server = start_server()
    eventually(lambda: len(server.items("c", status="ready")) == len(ITEMS))
    assert held(server) == WHOLE
    for item in plain.exported(server).values():
        plain.assert_finds_itself(server, item)
    assert len(server.items("c", filter={"version": 1})) == len(ITEMS)


def test_a_damaged_original_comes_back_when_it_is_added_again(backup, start_server, tmp_path):
    next(tmp_path.glob("data/media/*/*")).write_bytes(b"rot")
    done = run("check", "--data", tmp_path / "data", "--repair")
    assert done.returncode == 1
    assert "of item 'image' does not match its checksum" in done.stdout
    server = start_server()
    assert "check" in server.refused(409, "GET", "/backup")["message"]
    server.add("c", *ITEMS)
    assert held(server) == WHOLE


def test_a_damaged_database_is_reported(backup, tmp_path):
    with (tmp_path / "data" / "crossfind.db").open("r+b") as file:
        file.seek(-8 * 4096, io.SEEK_END)
        file.write(b"\xff" * 8 * 4096)
    done = run("check", "--data", tmp_path / "data", "--repair")
    assert done.returncode == 1
    assert "backup" in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
