"""Watched folders beside the other commands: add, export, backup, check, reindex and removal."""

import pytest

from tests import files
from tests.app.cli.commands import add, invoke, tag, tags
from tests.app.sync.watching import (
    becomes,
    embedded,
    folder,
    folders,
    found,
    items,
    notes,
    rested,
    texts,
    write,
)
from tests.fakes import FakeEmbedder
from tests.servers import run

PHOTO = files.saved(files.photo(), "JPEG")
LIBRARY = {
    "Pets/cat.jpg": PHOTO,
    "note.txt": "walrus",
    "long.md": "\n\n".join(f"Paragraph {number}. " + "word " * 200 for number in range(12)),
    "hum.wav": files.recording(files.tones(440)),
    "pump.pdf": files.text_pdf("Replace the gasket. " * 20),
    "birds.csv": "code,name\nh,heron\nw,wren\n",
}
UNREAD = {"disk.iso": bytes(9000), "junk.pdf": bytes(range(256))}


@pytest.mark.parametrize("flags", [(), ("--text-field", "name", "--id-field", "code")])
def test_a_collection_filled_by_add_becomes_a_watched_folder(start_server, root, flags):
    write(root, LIBRARY | {"gone.txt": "otter"})
    server = start_server(local_files=root)
    add(server, root, *flags)
    tag(server, root / "Pets/cat.jpg", "mine")
    tag(server, "h" if flags else root / "birds.csv#1", "row")
    before, earlier = tags(server, root), embedded(server)
    (root / "gone.txt").unlink()
    del before["gone.txt"]
    invoke(server, "watch", "c", root)
    assert tags(rested(server), root) == before
    assert embedded(server) == earlier
    becomes(lambda: list(server.store.originals.files()), [])
    assert server.get(items(server, root)["Pets/cat.jpg"]["media_url"]).content == PHOTO
    assert found(server, root, "pets") == {"Pets/cat.jpg"}


def test_add_of_a_watched_folder_uploads_nothing(watch, root):
    write(root, LIBRARY)
    server = watch()
    assert add(server, root) == {"unchanged": len(LIBRARY)}
    assert not list(server.store.originals.files())


def test_an_export_has_the_index_and_says_so(watch, start_server, root, tmp_path):
    write(root, LIBRARY | UNREAD)
    server, file = watch(), tmp_path / "c.ndjson"
    tag(server, root / "Pets/cat.jpg", "mine")
    assert (
        f"not the files themselves, which are in {root}" in invoke(server, "export", "c", "-o", file).stderr
    )
    other = start_server(data=tmp_path / "other", local_files=root)
    invoke(other, "add", "c", file)
    assert tags(other, root) == tags(server, root)
    assert items(other, root)["Pets/cat.jpg"]["media_url"] is None
    invoke(other, "watch", "c", root)
    assert rested(other).get(items(other, root)["Pets/cat.jpg"]["media_url"]).content == PHOTO
    assert (embedded(other), tags(other, root)) == (0, tags(server, root))


def test_a_backup_has_the_index_and_its_folders_and_passes_check(watch, start_server, root, tmp_path):
    write(root, LIBRARY | UNREAD)
    server, file, data = watch(), tmp_path / "backup.tar", tmp_path / "restored"
    assert f"not the files themselves, which are in {root}" in invoke(server, "backup", file).stdout
    assert run("restore", file, "--data", data).returncode == 0
    checked = run("check", "--data", data)
    assert checked.returncode == 0, checked.stdout
    restored = rested(start_server(data=data))
    assert texts(restored, root) == texts(server, root)
    assert restored.get(items(restored, root)["Pets/cat.jpg"]["media_url"]).content == PHOTO
    assert embedded(restored) == 0


def test_a_reindex_with_another_model_reads_the_files_in_place(watch, start_server, root):
    write(root, LIBRARY | UNREAD)
    first = watch()
    before = {path: item["status"] for path, item in items(first, root).items()}
    first.stop()
    server = start_server(FakeEmbedder("another"))
    job = server.finished(server.ok("POST", "/collections/c/reindex", {})["job"])
    assert job["status"] == "done", job
    write(root, {"new.txt": "heron"})
    statuses = lambda: {path: item["status"] for path, item in items(server, root).items()}  # noqa: E731
    becomes(statuses, before | {"new.txt": "ready"})
    assert server.search("c", "walrus", mode="vector")[0]["id"] == str(root / "note.txt")
    assert not list(server.store.originals.files())


def test_unwatching_removes_its_own_items_alone(watch, root):
    write(root, LIBRARY | UNREAD)
    server = watch()
    server.add("c", {"id": "mine", "text": "heron"})
    assert "Removed 9 items" in invoke(server, "unwatch", "c", root).stdout
    assert (folders(server), list(server.items("c"))) == ([], ["mine"])
    assert "It watches no folder" in invoke(server, "unwatch", "c", root).exception.message


def test_dropping_the_collection_stops_the_watching(watch, start_server, root):
    write(root, notes(3))
    server = watch()
    assert server.ok("DELETE", "/collections/c") == {"deleted": 3}
    server.stop()
    start_server().refused(404, "GET", "/collections/c/folders")


def test_an_outer_folder_takes_over_an_inner_one(watch, root):
    wanted = write(root, notes(2) | notes(2, "inner/"))
    watch(watch=(("c", root / "inner"),)).stop()
    server = watch(watch=(("c", root / "inner"), ("c", root)))
    assert (folder(server)["path"], texts(server, root)) == (str(root), wanted)
    assert embedded(server) == 2


def test_serve_takes_folders_with_and_without_a_name(start_process, root):
    write(root, {"a=b/cat.jpg": PHOTO, "docs/note.txt": "walrus"})
    server = start_process("--watch", root / "a=b", "--watch", f"docs={root}/docs")
    assert found(rested(server, "library"), root, "cat", "library") == {"a=b/cat.jpg"}
    assert found(rested(server, "docs"), root, "walrus", "docs") == {"docs/note.txt"}
    assert "cat.jpg" not in server.log()


def test_serve_refuses_a_mistyped_folder(root, tmp_path):
    done = run("serve", "--data", tmp_path / "data", "--watch", root / "Pictrues")
    assert done.returncode == 1
    assert f"Cannot watch {root}/Pictrues: No such file or directory." in done.stderr
