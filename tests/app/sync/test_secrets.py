"""Files of secrets are found by name only, in watched and added folders and in archives."""

import gzip
import json
import sqlite3
from contextlib import closing
from urllib.parse import quote

import pytest

from app.cli import uploader
from app.maintenance import folder_check
from app.media import in_place
from tests import documents, files
from tests.app.cli.commands import add, invoke, tag, tags
from tests.app.sync.watching import becomes, embedded, found, items, rested, scan, write
from tests.secret_samples import CHROME, ENV, KEY, KEY_LINE, ONE_PASSWORD_ZIP, ORDINARY, PASSWORD

MAIL = bytes(documents.mail("Access", "For the cellar", {"deploy": KEY.encode(), "plan.txt": b"Boiler plan"}))
ARCHIVE = documents.zipped({"app/.env": ENV.encode(), "logins.csv": CHROME.encode(), "readme.txt": b"Heron"})
LOOSE = {
    "id_rsa": KEY,
    "prod.env": ENV,
    "export.csv": CHROME,
    "old.csv.gz": gzip.compress(CHROME.encode("utf-16")),
    "vault.1pux": ONE_PASSWORD_ZIP,
}
SPARED = {name: ORDINARY[name] for name in ("secret_redaction.py", "id_rsa.pub", "wifi.txt")}
FOLDER = LOOSE | SPARED | {"backup.zip": ARCHIVE, "access.eml": MAIL}
MEMBERS = {"backup.zip#app/.env", "backup.zip#logins.csv", "access.eml#deploy"}
READ = {*SPARED, "backup.zip#readme.txt", "access.eml", "access.eml#plan.txt"}


def withheld(server, root):
    return {path for path, item in items(server, root).items() if "withheld" in item["metadata"]["_file"]}


def retitle(server, item_id, title):
    server.ok("PATCH", f"/collections/c/items/{quote(str(item_id), safe='')}", {"title": title})


def assert_has_names_only(server, root):
    """It stops the server, to look at the bytes of its data folder."""
    stored = items(server, root)
    assert (withheld(server, root), stored.keys()) == ({*LOOSE, *MEMBERS}, {*LOOSE, *MEMBERS, *READ})
    for path in (*LOOSE, *MEMBERS):
        item = stored[path]
        assert (item["text"], item["media"], item["media_url"], item["status"]) == (None, [], None, "ready")
        assert "--include-secrets" in item["metadata"]["_file"]["skipped"]
    assert found(server, root, "prod") == {"prod.env"}
    assert found(server, root, PASSWORD) == set()
    assert found(server, root, "cellar") == {"access.eml"}
    assert stored["access.eml"]["media_url"] is None
    assert server.get(stored["access.eml#plan.txt"]["media_url"]).content == b"Boiler plan"
    assert PASSWORD not in server.get("/collections/c/export").raise_for_status().text
    assert f"{root}/id_rsa: It holds a private key" in invoke(server, "status").stdout
    server.stop()
    for path in (path for path in server.data.rglob("*") if path.is_file()):
        content = path.read_bytes()
        assert content != MAIL
        for secret in (PASSWORD[:10], KEY_LINE[:6], "bank.example"):
            assert secret.encode() not in content, (path, secret)
    assert list(folder_check.check(server.data, repair=False)) == []


def test_a_watched_folder_gives_only_the_names_of_its_secrets(watch, root):
    write(root, FOLDER)
    assert_has_names_only(watch(), root)


def test_what_was_read_before_is_erased_and_comes_back_with_its_edits(watch, root):
    write(root, FOLDER)
    server = watch(include_secrets=True)
    assert withheld(server, root) == set()
    assert found(server, root, PASSWORD) >= {"prod.env", "export.csv#1", "backup.zip#logins.csv#1"}
    everything = items(server, root).keys()
    links = [items(server, root)[path]["media_url"] for path in ("id_rsa", "access.eml", "access.eml#deploy")]
    assert {server.get(link).status_code for link in links} == {200}
    for path in ("id_rsa", "export.csv#1", "backup.zip#app/.env", "access.eml"):
        tag(server, root / path, "mine")
        retitle(server, root / path, "My title")
    rested(server).stop()

    server = watch()
    assert embedded(server) == 0
    assert {server.get(link).status_code for link in links} == {404}
    edited = {"id_rsa", "backup.zip#app/.env", "access.eml"}
    assert {path for path, value in tags(server, root).items() if value} == edited
    assert {path for path, item in items(server, root).items() if item["title"] == "My title"} == edited
    assert_has_names_only(server, root)

    server = watch(include_secrets=True)
    stored = items(server, root)
    assert stored.keys() == everything
    assert {path for path, value in tags(server, root).items() if value} == edited | {"export.csv#1"}
    assert {path for path in stored if stored[path]["title"] == "My title"} == edited | {"export.csv#1"}
    assert server.get(stored["access.eml"]["media_url"]).content == MAIL


def test_the_review_happens_once_opens_no_picture_and_brings_back_nothing(watch, root, monkeypatch):
    write(root, FOLDER | {"cat.jpg": files.saved(files.photo(), "JPEG"), "birds.csv": "name\nwren\nowl\n"})
    server = watch(include_secrets=True)
    deleted = [str(root / path) for path in ("backup.zip#readme.txt", "birds.csv#1", "wifi.txt")]
    server.ok("POST", "/collections/c/delete", {"ids": deleted})
    server.stop()
    opened, real_open = [], in_place.open_without_links
    monkeypatch.setattr(in_place, "open_without_links", lambda path: opened.append(path) or real_open(path))
    server = watch()
    assert str(root / "id_rsa") in opened
    assert str(root / "cat.jpg") not in opened
    assert server.items("c").keys().isdisjoint(deleted)
    server.stop()
    opened.clear()
    scan(watch())
    assert opened == []


def test_an_archive_that_was_touched_meanwhile_is_reviewed_too(watch, root):
    write(root, FOLDER)
    watch(include_secrets=True).stop()
    for name in FOLDER:
        (root / name).touch()
    assert_has_names_only(watch(), root)


def test_an_edit_or_a_rename_can_make_a_secret_and_unmake_it(watch, root):
    write(root, {"a.txt": "walrus", "settings.yml": "database: heron7\n"})
    server = watch()
    tag(server, root / "a.txt", "mine")
    write(root, {"a.txt": KEY})
    (root / "settings.yml").rename(root / "secrets.yml")
    becomes(lambda: withheld(server, root), {"a.txt", "secrets.yml"})
    write(root, {"a.txt": "otter"})
    (root / "secrets.yml").rename(root / "settings.yml")
    becomes(lambda: found(server, root, "otter") | found(server, root, "heron7"), {"a.txt", "settings.yml"})
    assert (withheld(server, root), tags(server, root)["a.txt"]) == (set(), "mine")


def test_the_edits_of_a_withheld_table_are_kept_until_they_are_forgotten(watch, root):
    write(root, {"export.csv": CHROME})
    server = watch(include_secrets=True)
    tag(server, root / "export.csv#1", "mine")
    server.stop()
    server = watch()
    with closing(sqlite3.connect(server.store.database.path)) as db:
        assert invoke(server, "unwatch", "c", root).exit_code == 0
        assert db.execute("SELECT count(*) FROM edits").fetchone() == (1,)
        assert invoke(server, "forget", "c").exit_code == 0
        assert db.execute("SELECT count(*) FROM edits").fetchone() == (0,)


def test_add_uploads_only_the_names_of_a_folders_secrets(server, root, monkeypatch):
    write(root, FOLDER)
    sent, real_read = set(), uploader._FileOpenedOnRead.read
    monkeypatch.setattr(
        uploader._FileOpenedOnRead, "read", lambda self, size: sent.add(self._path) or real_read(self, size)
    )
    for count in ("added", "unchanged"):
        report = add(server, root)
        assert {each["path"] for each in report.pop("withheld")} == {
            f"{root}/{n}" for n in (*LOOSE, *MEMBERS)
        }
        assert report == {count: 5}
    assert sent == {str(root / name) for name in FOLDER.keys() - LOOSE.keys()}
    assert f"Withheld: {root}/prod.env: It is an .env file" in invoke(server, "add", "c", root).stdout
    server.idle("c")
    assert_has_names_only(server, root)


def test_add_reads_a_secret_that_is_named_or_included_and_never_deletes_it(server, root):
    write(root, FOLDER)
    add(server, root)
    tag(server, root / "prod.env", "mine")
    assert add(server, root / "prod.env") == {"updated": 1}
    assert found(server, root, PASSWORD) == {"prod.env"}
    assert add(server, root, "--include-secrets") == {"updated": 6, "unchanged": 4}
    assert (withheld(server, root), tags(server, root)["prod.env"]) == (set(), "mine")
    before = {path: item["text"] for path, item in items(server, root).items()}
    write(root, {"prod.env": f"{ENV}MORE=1\n"})
    for flags in (["--sync"], ["--sync", "--force"]):
        report = add(server, root, *flags)
        assert f"{root}/prod.env" in {each["path"] for each in report["withheld"]}
        assert all("uploaded earlier stays" in each["message"] for each in report["withheld"])
        assert {path: item["text"] for path, item in items(server, root).items()} == before


@pytest.mark.parametrize("include_secrets", [False, True])
def test_an_upload_is_read_unless_it_came_in_a_folder_or_an_archive(start_server, include_secrets):
    server = start_server(include_secrets=include_secrets)
    server.upload("single", "id_rsa", KEY.encode())
    server.upload("packed", "keys.zip", documents.zipped({"id_rsa": KEY.encode()}))
    server.upload(
        "folder", "id_rsa", KEY.encode(), items=json.dumps([{"filename": "id_rsa", "from_folder": True}])
    )
    is_read = {
        name: bool(*(i["text"] for i in server.items(name).values()))
        for name in ("single", "packed", "folder")
    }
    assert is_read == {"single": True, "packed": include_secrets, "folder": include_secrets}
