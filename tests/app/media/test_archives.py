import gzip
import io
import tarfile

import pytest

from app.maintenance import folder_check
from app.runtime.limits import Limits
from tests import documents, files
from tests.app.media.stored import first_hit, refusal, unversioned
from tests.documents import tarred, zipped
from tests.servers import encoded, run

PHOTO = files.saved(files.photo(), "JPEG")
MEMBERS = {
    "notes/boiler.txt": b"Bleed the radiators",
    "cat.jpg": PHOTO,
    "stock.csv": b"text,n\nwashers,4\n",
    "inner.zip": zipped({"../deep.md": "# Stopcock"}),
    "__MACOSX/._cat.jpg": b"\0\5\26\7",
    "setup.exe": b"MZ\x90\0\x03\0\0\0" * 50,
    "cut.jpg": PHOTO[:2000],
}
PACKED = {
    "zip": zipped(MEMBERS),
    **{f"tar.{kind}": tarred(MEMBERS, kind) for kind in ("", "gz", "bz2", "xz")},
}
NAMES = ["notes/boiler.txt", "cat.jpg", "stock.csv#1", "inner.zip#deep.md", "setup.exe", "cut.jpg"]


@pytest.mark.parametrize("kind", PACKED)
def test_members_are_read_as_files_and_a_bad_one_costs_no_other(server, kind):
    reply = server.upload("c", f"home.{kind}", PACKED[kind], id="a")
    assert reply["ids"] == [f"a#{name}" for name in NAMES]
    ((failed, cause),) = ((failure["id"], failure["message"]) for failure in reply["failed"])
    assert (failed, cause[:31]) == ("a#cut.jpg", "cut.jpg: The JPEG image is dama")
    items = server.items("c")
    assert [item["status"] for item in items.values()] == ["ready"] * 5 + ["failed"]
    assert "not text" in items["a#setup.exe"]["metadata"]["_file"]["skipped"]
    assert server.get(items["a#cat.jpg"]["media_url"]).content == PHOTO
    for words, name in (("radiators", 0), ("notes", 0), ("washers", 2), ("stopcock", 3), ("setup", 4)):
        assert first_hit(server, words)["id"] == f"a#{NAMES[name]}"


def test_a_job_lists_a_bad_member_and_a_retry_fails_it_again(server):
    members = {"fine.txt": "Words", "cut.pdf": files.text_pdf("Words")[:200], "cut.jpg": PHOTO[:2000]}
    job = server.queue("c", {"id": "a", "file": encoded(zipped(members)), "filename": "a.zip"})
    assert [failure["id"] for failure in server.finished(job)["failed"]] == ["a#cut.pdf", "a#cut.jpg"]
    assert server.ok("POST", "/collections/c/retry") == {"retried": 2}
    server.idle("c")
    assert "cut off" in server.items("c", status="failed")["a#cut.pdf"]["error"]


def test_a_new_archive_replaces_its_own_members_and_no_others(server):
    server.upload("c", "a.zip", zipped({"kept.txt": "One", "lost.txt": "Two"}), id="a")
    server.add("c", {"id": "a#own", "text": "The client's"})
    server.upload("c", "a#b.zip", zipped({"other.txt": "Three"}), id="a#b")
    server.ok("PATCH", "/collections/c/items/a%23kept.txt", {"metadata": {"star": True}})
    server.upload("c", "a.zip", zipped({"kept.txt": "One more"}), id="a", keep_metadata_from="a")
    items = server.items("c")
    assert set(items) == {"a#kept.txt", "a#own", "a#b#other.txt"}
    assert items["a#kept.txt"]["metadata"]["star"]


def test_a_compressed_log_is_its_text(server):
    assert server.upload("c", "syslog.2.gz", gzip.compress(b"pump stalled"), id="a")["ids"] == ["a#syslog.2"]
    assert first_hit(server, "stalled")["text"] == "pump stalled"


def test_names_that_repeat_are_numbered(server):
    assert server.upload("c", "a.zip", zipped({"a.txt": "1", "./a.txt": "2", "/a.txt": "3"}), id="z")[
        "ids"
    ] == [
        "z#a.txt",
        "z#a (2).txt",
        "z#a (3).txt",
    ]


def nested(depth, width=1):
    content = zipped({"end.txt": "The end"})
    for _ in range(depth - 1):
        content = zipped({f"{n}.zip": content for n in range(width)})
    return content


def header_of(size, kind=tarfile.REGTYPE):
    header = tarfile.TarInfo("._big")
    header.size, header.type = size, kind
    return header.tobuf(tarfile.GNU_FORMAT)


def locked():
    content = bytearray(zipped({"secret.txt": "Words"}))
    content[content.index(b"PK\1\2") + 8] |= 1
    return bytes(content)


REFUSED = {
    "ratio.zip": (lambda: zipped({"a.txt": b"a" * (70 << 20)}), 413, "--max-archive-ratio"),
    "ratio.gz": (lambda: gzip.compress(bytes(1 << 20)) * 2000, 413, "--max-archive-ratio"),
    "declared.tgz": (lambda: gzip.compress(header_of(1 << 40)), 413, "--max-archive-bytes"),
    "header.tar": (lambda: header_of(1 << 33, tarfile.XHDTYPE) + bytes(2048), 400, "impossible size"),
    "header.tgz": (
        lambda: gzip.compress(header_of(8 << 20, tarfile.GNUTYPE_LONGNAME) + bytes(8 << 20) + header_of(0)),
        400,
        "impossible size",
    ),
    "count.zip": (lambda: zipped({f"{n}.txt": "a" for n in range(101)}), 413, "--max-archive-members"),
    "deep.zip": (lambda: nested(6), 400, "--max-archive-depth"),
    "wide.zip": (lambda: nested(9, 4), 413, "--max-archive-depth"),
    "locked.zip": (locked, 400, "encrypted"),
    "cut.tar": (lambda: tarred({"a.txt": b"a", "b.txt": b"b"})[:1024], 400, "cut off"),
    "cut.tgz": (lambda: tarred({"a.jpg": PHOTO, "b.jpg": PHOTO[::-1]}, "gz")[:-3000], 400, "cut off"),
    "programs.zip": (lambda: zipped({"a.exe": bytes(900)}), 400, "holds no file"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bomb_or_a_broken_archive_is_refused_and_leaves_nothing(start_server, name):
    server, (make, status, cause) = start_server(limits=Limits(archive_members=100)), REFUSED[name]
    assert cause in refusal(server, name, make(), status)
    assert server.ok("GET", "/collections") == {"collections": []}
    assert list(server.store.staging.iterdir()) == []


def test_the_deepest_that_is_allowed_is_read(server):
    server.upload("c", "a.zip", nested(5))
    assert first_hit(server, "end")["metadata"]["_file"]["member"] == "0.zip#" * 4 + "end.txt"


def test_members_survive_an_export(server):
    content = zipped({"deck.pptx": documents.presentation(), "cut.pdf": b"%PDF-1.4", "a.exe": bytes(99)})
    server.upload("c", "a.zip", content, id="a")
    export = io.BytesIO(server.get("/collections/c/export").content)
    server.ok("POST", "/collections/d/add", content=export, headers={"Content-Type": "application/x-ndjson"})
    assert unversioned(server.items("d")) == unversioned(server.items("c"))


def with_locked(members):
    """Its first entry is marked as encrypted."""
    content = bytearray(zipped({"locked.txt": "Words"} | members))
    content[content.index(b"PK\1\2") + 8] |= 1
    return bytes(content)


UNREADABLE = {name: MEMBERS[name] for name in ("setup.exe", "cut.jpg")} | {
    "cut.pdf": files.text_pdf("Words")[:200],
    "cut.tar": tarred({"a.txt": b"a", "b.txt": b"b"})[:1024],
}


def downloads(server, name="c"):
    items = server.items(name).items()
    return {key[2:]: server.get(item["media_url"]).content for key, item in items if item["media_url"]}


@pytest.mark.parametrize("wait", ["true", "false"])
def test_an_entry_that_cannot_be_read_keeps_its_bytes(server, start_server, tmp_path, wait):
    content = with_locked(UNREADABLE | {"fine.txt": b"Fine"})
    item = {"id": "a", "file": encoded(content), "filename": "a.zip"}
    server.ok("POST", f"/collections/c/add?wait={wait}", {"items": [item]})
    server.idle("c")
    for name in ("setup.exe", "cut.pdf"):
        server.ok("PATCH", f"/collections/c/items/a%23{name}", {"title": "Mine", "metadata": {"star": True}})
    server.finished(server.ok("POST", "/collections/c/reindex", {})["job"])
    export = server.get("/collections/c/export").content
    (tmp_path / "backup.tar").write_bytes(server.get("/backup").content)
    server.stop()
    assert run("restore", tmp_path / "backup.tar", "--data", tmp_path / "backup").returncode == 0
    assert list(folder_check.check(server.data, repair=False)) == []
    imported = start_server(data=tmp_path / "other")
    imported.ok(
        "POST", "/collections/c/add", content=export, headers={"Content-Type": "application/x-ndjson"}
    )
    for each in (imported, start_server(data=tmp_path / "backup")):
        assert downloads(each).items() >= (UNREADABLE | {"locked.txt": content}).items()
        items = each.items("c")
        assert items["a#locked.txt"]["metadata"]["_file"]["download"] == "archive"
        assert [items[name]["title"] for name in ("a#setup.exe", "a#cut.pdf")] == ["Mine"] * 2
    imported.ok("POST", "/collections/c/delete", {"ids": list(items)})
    assert not list(imported.store.originals.files())


def test_no_entry_is_kept_where_originals_are_not(server):
    server.ok("PUT", "/collections/c", {"keep_originals": False})
    server.upload("c", "a.zip", with_locked(UNREADABLE | {"fine.txt": b"Fine"}), id="a")
    server.idle("c")
    assert (downloads(server), list(server.store.originals.files())) == ({}, [])


def test_an_archive_with_a_secret_is_not_kept_for_another_entry(server):
    secret = {".env": b"API_TOKEN=4f9c2a7be1d04c55a3f8\n"}
    damaged = tarred(secret | {"b.txt": b"b"})[:1024]
    content = with_locked(
        {"inner.zip": zipped(secret), "cut.tar": damaged, "a.exe": bytes(99), "b.txt": b"B"}
    )
    server.upload("c", "a.zip", content, id="a")
    items = server.items("c")
    assert items["a#inner.zip#.env"]["metadata"]["_file"]["withheld"]
    assert "not kept" in items["a#locked.txt"]["error"]
    assert downloads(server) == {"a.exe": bytes(99), "b.txt": b"B"}
    assert {path.read_bytes() for path in server.store.originals.files()} == {bytes(99), b"B"}
