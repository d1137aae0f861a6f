"""A watched file's titles, tags and corrections outlast ordinary life with files."""

import shutil
import sqlite3
import time
from contextlib import closing
from functools import partial
from urllib.parse import quote

import pytest

from index.records import sources
from tests import files
from tests.app.sync.watching import becomes, embedded, folder, found, items, notes, rested, write
from tests.documents import zipped
from tests.servers import run

PHOTO = files.saved(files.photo(), "JPEG")
GEAR = "name,shelf\nOars,1\nRope,2\nSail,3\n"
MINE = {"title": "Mine", "metadata": {"tag": "kept"}}


def edit(server, path, **fields):
    return server.ok("PATCH", f"/collections/c/items/{quote(str(path), safe='')}", fields or MINE)


def edited(server, root):
    """The items that have both the title and the tag."""
    found = items(server, root).items()
    has_any = {path: (item["title"], item["metadata"].get("tag")) for path, item in found}
    return {
        path if own == ("Mine", "kept") else (path, own)
        for path, own in has_any.items()
        if own != (None, None)
    }


def gone(server, root, path):
    becomes(lambda: any(each.startswith(path) for each in items(server, root)), False)


def stored_bytes(server):
    server.stop()
    return b"".join(path.read_bytes() for path in server.data.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("name", "content", "item"),
    [
        ("a.txt", "walrus", "a.txt"),
        ("a.jpg", PHOTO, "a.jpg"),
        ("a.csv", GEAR, "a.csv#2"),
        ("a.zip", zipped({"in/gear.csv": GEAR.encode(), "b.txt": b"otter"}), "a.zip#in/gear.csv#2"),
    ],
    ids=["text", "photo", "table", "archive"],
)
class TestAFileThatComesBack:
    @pytest.fixture
    def server(self, watch, root, name, content, item):
        write(root, notes(3) | {name: content})
        server = watch()
        edit(server, root / item)
        return rested(server)

    def test_from_the_bin(self, server, root, name, item):
        (root / name).rename(root.parent / "bin")
        gone(server, root, name)
        (root.parent / "bin").rename(root / name)
        becomes(lambda: edited(server, root), {item})

    def test_under_another_name_and_then_as_a_copy(self, server, root, name, content, item):
        (root / name).unlink()
        gone(server, root, name)
        write(root, {f"new/{name}": content})
        becomes(lambda: edited(server, root), {f"new/{item}"})
        write(root, {name: content})
        becomes(lambda: item in items(rested(server), root), True)
        assert edited(server, root) == {f"new/{item}"}

    @pytest.mark.parametrize("meanwhile", [b"", b"\xff\xd8\xff\0\0 broken"], ids=["empty", "unreadable"])
    def test_after_it_was_emptied_or_broken(self, server, root, name, content, item, meanwhile):
        write(root, {name: meanwhile})
        becomes(
            lambda: [each["part_count"] for path, each in items(server, root).items() if name in path], [0]
        )
        write(root, {name: content})
        becomes(
            lambda: (edited(server, root), items(server, root).get(item, {}).get("part_count")), ({item}, 1)
        )

    def test_when_its_folder_is_watched_again(self, server, root, item):
        server.ok("DELETE", f"/collections/c/folders/{folder(server)['id']}")
        assert server.items("c") == {}
        server.ok("POST", "/collections/c/folders", {"path": str(root)})
        becomes(lambda: edited(server, root), {item})

    def test_when_its_folder_is_mounted_elsewhere(self, server, watch, root, item):
        before = items(server, root).keys()
        server.stop()
        shutil.copytree(root, elsewhere := root.parent / "elsewhere")
        shutil.rmtree(root)
        server = watch(watch=(("c", elsewhere),))
        assert (items(server, elsewhere).keys(), edited(server, elsewhere)) == (before, {item})
        assert (folder(server)["path"], embedded(server)) == (str(elsewhere), 0)


def test_a_missing_file_s_text_is_erased_while_its_edits_wait(watch, root):
    write(root, notes(3) | {"a.csv": "name,note\nRope,zanzibar\n", "unedited.txt": "walrus"})
    server = watch()
    edit(server, root / "a.csv#1")
    for name in ("a.csv", "unedited.txt"):
        (root / name).unlink()
        gone(server, root, name)
    stored = stored_bytes(server)
    assert [word in stored for word in (b"kept", b"zanzibar", b"Rope", b"unedited")] == [
        True,
        False,
        False,
        False,
    ]


@pytest.mark.parametrize("how", ["forget", "time", "delete"])
def test_kept_edits_are_erased(watch, root, monkeypatch, how):
    write(root, notes(3) | {"a.txt": "walrus"})
    server = watch()
    edit(server, root / "a.txt", title="Zanzibar")
    if how == "delete":
        server.ok("POST", "/collections/c/delete", {"ids": [str(root / "a.txt")]})
    (root / "a.txt").unlink()
    gone(server, root, "a.txt")
    if how == "forget":
        assert run("forget", "c", "--url", server.url).stdout == "Erased the kept edits of 1 file.\n"
    elif how == "time":
        for days, count in ((89, 1), (91, 0)):
            with monkeypatch.context() as patch, closing(sqlite3.connect(server.store.database.path)) as db:
                patch.setattr("time.time", partial(float, time.time() + days * 24 * 3600))
                server.store.scrub()
                assert db.execute("SELECT count(*) FROM edits").fetchone() == (count,)
        assert sources.KEPT_SECONDS == 90 * 24 * 3600
    assert b"anzibar" not in stored_bytes(server)
    write(root, {"a.txt": "walrus"})
    assert items(watch(), root)["a.txt"]["title"] is None


def test_identical_files_each_get_their_own_edits_back(watch, root):
    write(root, {f"{place}/a.txt": "walrus" for place in ("one", "two", "three")})
    server = watch(local_files=root.parent)
    edit(server, root / "two/a.txt")
    server.ok("DELETE", f"/collections/c/folders/{folder(server)['id']}")
    root.rename(new := root.parent / "new")
    server.ok("POST", "/collections/c/folders", {"path": str(new)})
    assert edited(rested(server), new) == {"two/a.txt"}


@pytest.mark.parametrize("is_watched", [False, True])
def test_the_owner_says_that_a_folder_has_moved(watch, root, is_watched):
    write(root, {"a.txt": "walrus", "sub/b.jpg": PHOTO, "gear.csv": GEAR})
    server = watch(local_files=root.parent)
    edit(server, root / "a.txt")
    edit(server, root / "gear.csv#2")
    shutil.copytree(root, new := root.parent / "new")
    if is_watched:
        server.ok("POST", "/collections/c/folders", {"path": str(new)})
        edit(rested(server), new / "sub/b.jpg")
    before = embedded(rested(server))
    assert run("move", "c", root, new, "--url", server.url).returncode == 0
    becomes(lambda: edited(rested(server), new), {"a.txt", "gear.csv#2", *["sub/b.jpg"] * is_watched})
    assert (folder(server)["path"], len(server.items("c")), embedded(server)) == (str(new), 5, before)
    assert server.get(items(server, new)["sub/b.jpg"]["media_url"]).content == PHOTO
    write(new, {"later.txt": "otter"})
    becomes(lambda: found(server, new, "otter"), {"later.txt"})
    route = f"/collections/c/folders/{folder(server)['id']}"
    server.refused(403, "PATCH", route, {"path": "/usr"})
    server.refused(400, "PATCH", route, {"path": str(root.parent / "absent")})


def test_a_second_drive_is_not_taken_for_one_that_is_still_named(watch, start_server, root):
    write(root, notes(3))
    watch().stop()
    root.rename(spare := root.parent / "spare")
    server = start_server(watch=(("c", root), ("c", spare)))
    assert [each["path"] for each in server.ok("GET", "/collections/c/folders")["folders"]] == [
        str(root),
        str(spare),
    ]


@pytest.mark.parametrize(
    ("after", "wanted"),
    [
        (GEAR + "Tent,4\n", "#2"),
        ("name,shelf\nTent,0\nOars,1\nRope,2\nSail,3\n", "#3"),
        ("name,shelf\nSail,3\nOars,1\nRope,9\n", "#3"),
        ("name,shelf\nOars,1\nSail,2\nTent,3\n", None),
    ],
    ids=["appended", "inserted", "changed", "removed"],
)
def test_a_row_s_edits_follow_that_row(watch, root, after, wanted):
    write(root, {"gear.csv": GEAR})
    server = watch()
    edit(server, root / "gear.csv#2")
    write(root, {"gear.csv": after})
    cells = [tuple(line.split(",")) for line in after.splitlines()[1:]]

    def rows():
        stored = (item["metadata"] for _, item in sorted(items(server, root).items()))
        return [(row["name"], str(row["shelf"])) for row in stored]

    becomes(rows, cells)
    assert edited(server, root) == ({f"gear.csv{wanted}"} if wanted else set())
    write(root, {"gear.csv": GEAR})
    becomes(lambda: (len(rows()), edited(server, root)), (3, {"gear.csv#2"}))


def test_a_save_through_a_visible_temporary_file_keeps_the_edits(watch, root):
    write(root, {"a.txt": "walrus"})
    server = watch()
    edit(server, root / "a.txt")
    write(root, {"a.tmp.txt": "otter"})
    becomes(lambda: found(server, root, "otter"), {"a.tmp.txt"})
    (root / "a.tmp.txt").replace(root / "a.txt")
    becomes(lambda: (found(server, root, "otter"), edited(server, root)), ({"a.txt"}, {"a.txt"}))


def test_a_correction_applies_only_to_the_content_that_it_corrected(watch, root):
    write(root, {"a.jpg": PHOTO})
    server = watch()
    edit(server, root / "a.jpg", **MINE, text="platform nine")
    for content, words in ((files.saved(files.photo("coffee.jpg"), "JPEG"), set()), (PHOTO, {"a.jpg"})):
        write(root, {"a.jpg": content})
        becomes(lambda: items(server, root)["a.jpg"]["media"][0]["size"], len(content))
        assert (found(rested(server), root, "platform"), edited(server, root)) == (words, {"a.jpg"})


def test_a_note_with_a_copy_of_a_file_s_metadata_is_not_that_file_s(watch, root):
    write(root, notes(3) | {"a.txt": "walrus"})
    server = watch()
    server.add("c", {"id": "note", "text": "about it", "metadata": items(server, root)["a.txt"]["metadata"]})
    write(root, {"a.txt": "otter"})
    becomes(lambda: found(server, root, "otter"), {"a.txt"})
    (root / "a.txt").unlink()
    gone(server, root, "a.txt")
    server.ok("DELETE", f"/collections/c/folders/{folder(server)['id']}")
    assert list(server.items("c")) == ["note"]
