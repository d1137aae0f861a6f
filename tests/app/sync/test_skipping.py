"""What is left out, what is found by its name alone, and odd names."""

import os
import unicodedata

import pytest

from tests import files
from tests.app.cli.commands import add, invoke
from tests.app.sync.watching import becomes, embedded, folder, found, items, notes, rested, scan, texts, write
from tests.servers import eventually

CLUTTER = dict.fromkeys(
    [
        ".hidden.txt",
        ".git/config",
        "@eaDir/a.txt",
        "a/#recycle/b.txt",
        "node_modules/c/d.js",
        "Thumbs.db",
        "~$report.docx",
        ".~lock.report.odt#",
    ],
    "clutter",
)
IGNORED = {
    ".crossfindignore": "# Not these\r\n*.log\r\n!keep.log\r\n/build/\r\n",
    "a/.crossfindignore": "\ufeff!also.log\nsecret.txt",
} | dict.fromkeys(["x.log", "a/y.log", "build/z.txt", "a/secret.txt", "drafts/w.txt"], "ignored")
WANTED = dict.fromkeys(["keep.log", "a/also.log", "a/build/z.txt", "secret.txt"], "wanted")
DISK_IMAGE = bytes(40_000) + b"CD001" + bytes(4_000_000)


def test_clutter_and_patterns_are_left_out(start_server, root):
    write(root, CLUTTER | IGNORED | WANTED)
    server = start_server(local_files=root)
    assert invoke(server, "watch", "c", root, "--exclude", "drafts/").exit_code == 0
    assert texts(rested(server), root) == WANTED
    write(root, {"later.log": "ignored", "@eaDir/later.txt": "clutter", "later.txt": "wanted"})
    becomes(lambda: texts(server, root), WANTED | {"later.txt": "wanted"})


def test_add_leaves_out_the_same(server, root):
    write(root, CLUTTER | IGNORED | WANTED)
    add(server, root, "--exclude", "drafts/")
    assert texts(server, root) == WANTED


def test_new_patterns_apply_at_once_however_much_they_remove(watch, root):
    kept, logs = write(root, notes(1)), write(root, notes(9, "logs/"))
    server = watch()
    write(root, {".crossfindignore": "logs"})
    becomes(lambda: texts(server, root), kept)
    (root / ".crossfindignore").unlink()
    becomes(lambda: texts(server, root), kept | logs)
    server.ok("POST", "/collections/c/folders", {"path": str(root), "exclude": ["logs/**"]})
    assert texts(rested(server), root) == kept
    server.stop()
    assert texts(watch(), root) == kept


@pytest.mark.parametrize("content", ["secret".encode("utf-16"), b"a\n" * 40_000, b"*a" * 9])
def test_a_bad_ignore_file_lets_nothing_under_it_in(watch, root, content):
    write(root, {"a.txt": "open", "sub/.crossfindignore": content, "sub/secret": "private"})
    server = watch()
    assert texts(server, root) == {"a.txt": "open"}
    assert ".crossfindignore" in folder(server)["problems"][0]["message"]


def test_an_unsupported_file_is_told_by_its_start_and_found_by_its_name(watch, root, monkeypatch):
    write(root, {"Installers/debian.iso": DISK_IMAGE, "empty.txt": ""})
    read, real_read = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *where: read.append(where[1]) or real_read(*where))
    server = watch()
    assert 0 < sum(read) < len(DISK_IMAGE) / 4
    assert found(server, root, "debian") == found(server, root, "installers") == {"Installers/debian.iso"}
    assert (folder(server)["skipped"], folder(server)["failed"], embedded(server)) == (2, 0, 0)
    assert server.search("c", "debian", mode="hybrid")[0]["id"].endswith("debian.iso")
    server.stop()
    read.clear()
    server = watch()
    assert read == []
    write(root, {"empty.txt": "walrus"})
    eventually(lambda: found(server, root, "walrus"))
    assert folder(server)["skipped"] == 1


def test_add_sends_only_the_name_of_an_unsupported_file_and_only_once(server, root, caplog):
    write(root, {"debian.iso": DISK_IMAGE})
    with caplog.at_level("INFO"):
        for _ in range(2):
            assert "debian.iso" in str(add(server, root)["failed"])
    assert sum("{name}/add" in message for message in caplog.messages) == 1
    (item,) = server.items("c").values()
    assert (item["metadata"]["_file"]["name"], item.get("media_url")) == ("debian.iso", None)


def test_a_damaged_file_is_listed_with_its_cause_until_it_is_mended(watch, root):
    photo = files.saved(files.photo(), "JPEG")
    write(root, {"cut.jpg": photo[: len(photo) // 2], "junk.pdf": bytes(range(256))})
    server = watch()
    errors = {path: item["error"] for path, item in items(server, root).items()}
    assert folder(server)["failed"] == len(errors) == 2
    shown = invoke(server, "status").stdout
    for path, error in errors.items():
        assert f"{root / path}: {error.removeprefix(f'{path}: ')}" in shown
        assert shown.count(path) == 1
    assert found(server, root, "junk") == {"junk.pdf"}
    assert server.ok("POST", "/collections/c/retry") == {"retried": 2}
    assert folder(rested(server))["failed"] == 2
    write(root, {"cut.jpg": photo})
    becomes(lambda: items(server, root)["cut.jpg"]["status"], "ready")
    assert scan(server)["failed"] == 1


def test_odd_names_are_indexed_found_and_served(watch, root):
    photo, decomposed = files.saved(files.photo(), "JPEG"), unicodedata.normalize("NFD", "Été/한글 café.txt")
    write(
        root, {os.fsdecode(b"caf\xe9/M\xfcnchen harbour.jpg"): photo, decomposed: "one", "a\n%#?.txt": "two"}
    )
    server = watch()
    stored = items(server, root)
    assert stored.keys() == {r"caf\xe9/M\xfcnchen harbour.jpg", decomposed, "a\n%#?.txt"}
    assert server.get(stored[found(server, root, "harbour").pop()]["media_url"]).content == photo
    assert found(server, root, "한글") == found(server, root, "été") == {decomposed}
    for fields in ({"filter": {"_file.folder": f"{root}/Été"}}, {"name": "café"}):
        (item,) = server.ok("POST", "/collections/c/get", fields)["items"]
        assert item["id"] == str(root / decomposed)


def test_a_path_too_long_for_an_id_fails_alone(watch, root):
    write(root, {"/".join(["d" * 200] * 6) + "/deep.txt": "walrus", "a.txt": "heron"})
    server = watch()
    assert found(server, root, "heron") == {"a.txt"}
    assert (found(server, root, "walrus"), folder(server)["failed"]) == (set(), 1)
    (failed,) = (item for item in items(server, root).values() if item["status"] == "failed")
    assert "--max-id-bytes" in failed["error"]


def test_a_time_far_from_now_stops_nothing(watch, root):
    write(root, notes(2))
    os.utime(root / "0.txt", (0, -(2**31)))
    os.utime(root / "1.txt", (0, 2**34))
    server = watch()
    assert texts(server, root) == notes(2)
    assert scan(server)["status"] == "ready"
