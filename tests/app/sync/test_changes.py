"""A watched folder is followed, and nothing is embedded twice."""

import os
import shutil
import time

import pytest

from app.sync import events, quiet_period, watcher
from tests import files
from tests.app.cli.commands import move, tag, tags
from tests.app.sync.watching import becomes, embedded, folder, found, items, notes, rested, scan, texts, write
from tests.servers import eventually

PHOTO = files.saved(files.photo(), "JPEG")


@pytest.fixture(params=["events", "no events"])
def _either_way(request, monkeypatch):
    """Without watches, as on a network mount or once inotify has run out."""
    if request.param == "no events":
        monkeypatch.setattr(events.Events, "add", lambda self, *_: setattr(self, "is_complete", False))
        monkeypatch.setattr(watcher, "_SHORTEST_REST", 0.1)
        monkeypatch.setattr(watcher, "_REST_PER_CPU_SECOND", 0)


def test_every_kind_is_indexed_with_no_copy_and_no_change(watch, root):
    write(
        root,
        {
            "note.md": "# Tides\n\nThe Moon pulls the oceans.",
            "Pets/cat.jpg": PHOTO,
            "pump.pdf": files.text_pdf("Replace the gasket. " * 20),
            "hum.wav": files.recording(files.tones(440)),
            "clip.mp4": files.clip("mp4", [files.photo()]),
            "scan.tiff": files.scanned_tiff(2),
            "birds.csv": "name,wings\nheron,2\nwren,2\n",
        },
    )
    before = {path: path.stat().st_ctime_ns for path in root.rglob("*")}
    server = watch()
    stored = items(server, root)
    assert {path: item["status"] for path, item in stored.items()} == dict.fromkeys(
        [
            "note.md",
            "Pets/cat.jpg",
            "pump.pdf",
            "hum.wav",
            "clip.mp4",
            "scan.tiff",
            "birds.csv#1",
            "birds.csv#2",
        ],
        "ready",
    )
    assert found(server, root, "gasket") == {"pump.pdf"}
    assert server.search("c", like=str(root / "Pets/cat.jpg"), modality="video")[0]["id"].endswith("clip.mp4")
    assert {name: folder(server)[name] for name in ("files", "skipped", "failed")} == {
        "files": 7,
        "skipped": 0,
        "failed": 0,
    }
    assert not list(server.store.originals.files())
    assert {path: path.stat().st_ctime_ns for path in root.rglob("*")} == before


def test_names_and_folders_are_keywords_and_facts_are_filters(watch, root):
    write(root, {"Lisbon 2019/IMG_0042.jpg": PHOTO, "Taxes/receipt.txt": "Paid in full"})
    os.utime(root / "Taxes/receipt.txt", (0, 1_500_000_000))
    server = watch()
    assert found(server, root, "lisbon") == found(server, root, "IMG_0042") == {"Lisbon 2019/IMG_0042.jpg"}
    assert found(server, root, root.parent.name) == set()
    for where in (
        {"_file.folder": str(root / "Taxes")},
        {"_file.size": {"$lt": 100}},
        {"_file.modified_at": {"$lt": "2018-01-01"}},
    ):
        assert list(server.items("c", filter=where)) == [str(root / "Taxes/receipt.txt")]


@pytest.mark.usefixtures("_either_way")
def test_new_edited_and_removed_files_are_followed(watch, root):
    wanted = write(root, notes(6))
    server = watch()
    tag(server, root / "0.txt", "mine")
    wanted |= write(root, {"0.txt": "walrus", "deep/er/new.txt": "heron"})
    (root / "1.txt").unlink()
    del wanted["1.txt"]
    becomes(lambda: texts(server, root), wanted)
    assert tags(rested(server), root)["0.txt"] == "mine"
    assert server.search("c", "walrus", mode="vector")[0]["id"] == str(root / "0.txt")
    wanted |= write(root, {"deep/er/later.txt": "otter"})
    becomes(lambda: texts(server, root), wanted)


def test_an_edit_that_puts_size_and_time_back_is_seen(watch, root):
    write(root, {"a.txt": "walrus"})
    server, before = watch(), (root / "a.txt").stat()
    write(root, {"a.txt": "herons"})
    os.utime(root / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    becomes(lambda: texts(server, root), {"a.txt": "herons"})


def test_an_edit_embeds_only_the_passages_near_it(watch, root):
    paragraphs = [" ".join(f"w{number}x{word}" for word in range(80)) + "." for number in range(80)]
    write(root, {"long.txt": "\n\n".join(paragraphs)})
    server = watch()
    before = embedded(server)
    write(root, {"long.txt": "\n\n".join([*paragraphs[:40], "A walrus came by.", *paragraphs[40:]])})
    eventually(lambda: found(server, root, "walrus"))
    assert 0 < embedded(rested(server)) - before <= 5 < before


@pytest.mark.usefixtures("_either_way")
def test_moves_embed_nothing_and_keep_metadata(watch, root):
    write(root, {"old/cat.jpg": PHOTO, "old/birds.csv": "name\nheron\n", "a.txt": "one", "b.txt": "two"})
    server = watch()
    for name in ("old/cat.jpg", "old/birds.csv#1", "a.txt", "b.txt"):
        tag(server, root / name, name)
    before = embedded(server)
    move(root / "old", root / "Kittens/new")
    for old, new in (("a.txt", ".aside"), ("b.txt", "a.txt"), (".aside", "b.txt")):
        move(root / old, root / new)
    wanted = {"Kittens/new/cat.jpg": "old/cat.jpg", "Kittens/new/birds.csv#1": "old/birds.csv#1"}
    becomes(lambda: tags(server, root), wanted | {"a.txt": "b.txt", "b.txt": "a.txt"})
    assert embedded(rested(server)) == before
    assert found(server, root, "kittens") == set(wanted)
    assert found(server, root, "old") == set()
    cat = items(server, root)["Kittens/new/cat.jpg"]
    assert cat["metadata"]["_file"]["folder"] == str(root / "Kittens/new")
    assert server.get(cat["media_url"]).content == PHOTO


@pytest.mark.parametrize("target", ["c", "other"])
def test_a_move_by_copying_keeps_vectors_and_metadata(watch, root, tmp_path, target):
    other = tmp_path / "elsewhere"
    write(other, {"x.txt": "already here"})
    write(root, notes(4) | {"cat.jpg": PHOTO})
    server = rested(watch(watch=(("c", root), (target, other))), target)
    tag(server, root / "cat.jpg", "mine")
    before = embedded(server)
    shutil.copyfile(root / "cat.jpg", other / "tabby.jpg")
    (root / "cat.jpg").unlink()
    eventually(lambda: "cat.jpg" not in items(server, root))
    assert items(rested(server, target), other, target)["tabby.jpg"]["metadata"]["tag"] == "mine"
    assert embedded(server) == before


@pytest.mark.parametrize("keeps_backup", [False, True])
def test_an_editors_save_is_an_edit(watch, root, keeps_backup):
    write(root, {"a.txt": "walrus"})
    server = watch()
    tag(server, root / "a.txt", "mine")
    write(root, {".a.swap": "heron"})
    if keeps_backup:
        move(root / "a.txt", root / "a.bak")
    move(root / ".a.swap", root / "a.txt")
    becomes(lambda: texts(server, root), {"a.txt": "heron"} | ({"a.bak": "walrus"} if keeps_backup else {}))
    assert tags(server, root)["a.txt"] == "mine"


def test_a_file_is_read_once_it_has_settled(watch, root, monkeypatch):
    server = watch()
    monkeypatch.setattr(quiet_period, "SECONDS", 2.0)
    with (root / "slow.txt").open("w") as file:
        for _ in range(25):
            print("walrus", file=file, flush=True)
            time.sleep(0.1)
    becomes(lambda: texts(server, root), {"slow.txt": "walrus\n" * 25})
    assert embedded(rested(server)) == 1


def test_a_file_that_never_settles_holds_up_no_other(watch, root):
    write(root, notes(4))
    server = watch()
    write(root, {"new.txt": "heron"})
    (root / "0.txt").unlink()

    def others_are_followed():
        with (root / "log.txt").open("a") as file:
            file.write("tick\n")
        return texts(server, root).keys() - {"log.txt"} == {"1.txt", "2.txt", "3.txt", "new.txt"}

    eventually(others_are_followed)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("has_older_log", [False, True])
def test_a_rotated_log_that_is_still_written_holds_up_no_other_change(
    watch, root, monkeypatch, has_older_log
):
    older = {"app.1.txt": "older"} if has_older_log else {}
    wanted = write(root, notes(6) | {"app.txt": "old"} | older)
    server = watch()
    tag(server, root / "2.txt", "mine")
    # A pause in this thread's writing would let the log settle.
    is_written, has_settled = True, quiet_period.Settling.has_settled
    monkeypatch.setattr(
        quiet_period.Settling,
        "has_settled",
        lambda self, file: has_settled(self, file) and not (is_written and file.path.endswith("/app.txt")),
    )
    renames = {"app.1.txt": "app.2.txt"} if has_older_log else {}
    for old, new in (renames | {"app.txt": "app.1.txt", "2.txt": "moved.txt"}).items():
        move(root / old, root / new)
        wanted[new] = wanted.pop(old)
    wanted |= write(root, {"app.txt": "", "new.txt": "heron", "0.txt": "edited"})
    (root / "1.txt").unlink()
    del wanted["1.txt"]

    def others():
        with (root / "app.txt").open("a") as log:
            log.write("tick\n")
        return texts(server, root) | {"app.txt": ""}

    becomes(others, wanted)
    is_written = False
    becomes(lambda: texts(server, root), wanted | {"app.txt": (root / "app.txt").read_text()})
    assert {path: value for path, value in tags(server, root).items() if value} == {"moved.txt": "mine"}


def test_a_chain_of_moves_waits_for_its_unsettled_file_while_others_go_on(watch, root, monkeypatch):
    write(root, notes(6))
    server = watch()
    for name in notes(2):
        tag(server, root / name, name)
    is_unsettled, has_settled = True, quiet_period.Settling.has_settled
    monkeypatch.setattr(
        quiet_period.Settling,
        "has_settled",
        lambda self, file: has_settled(self, file) and not (is_unsettled and file.path.endswith("/last.txt")),
    )
    move(root / "1.txt", root / "last.txt")
    move(root / "0.txt", root / "1.txt")
    write(root, {"2.txt": "edited"})
    (root / "3.txt").unlink()
    waiting = notes(6) | {"2.txt": "edited"}
    del waiting["3.txt"]
    becomes(lambda: texts(server, root), waiting)
    is_unsettled = False
    becomes(
        lambda: {path: value for path, value in tags(server, root).items() if value},
        {"last.txt": "1.txt", "1.txt": "0.txt"},
    )


def test_changes_while_stopped_are_found_and_the_folder_is_remembered(watch, root):
    wanted = write(root, notes(6))
    first = watch()
    tag(first, root / "2.txt", "mine")
    first.stop()
    wanted |= write(root, {"0.txt": "edited", "new.txt": "new"})
    (root / "1.txt").unlink()
    move(root / "2.txt", root / "moved/2.txt")
    wanted["moved/2.txt"] = wanted.pop("2.txt")
    del wanted["1.txt"]
    server = watch(watch=())
    assert texts(server, root) == wanted
    assert tags(server, root)["moved/2.txt"] == "mine"
    assert embedded(server) == 2


def test_a_rescan_opens_no_file(watch, root, monkeypatch):
    write(root, notes(5) | {"disk.iso": bytes(9000), "bad.jpg": PHOTO[:200], ".crossfindignore": "*.tmp"})
    server, opened, real_open = watch(), [], os.open

    def recording_open(path, flags, *rest, **options):
        opened.append(bool(flags & os.O_DIRECTORY))
        return real_open(path, flags, *rest, **options)

    monkeypatch.setattr(os, "open", recording_open)
    scan(server)
    assert set(opened) == {True}


def test_a_new_file_does_not_wait_behind_the_library(start_server, root):
    # Long enough to fill many batches, as those under way do come first.
    write(root, {name: f"{text} " * 40 for name, text in notes(600).items()})
    # A file counts as old only if another is clearly newer. Otherwise some of the library would be new files too.
    time.sleep(2 * quiet_period.SECONDS)
    write(root, {"a newer.txt": "otter"})
    server = start_server(watch=(("c", root),))
    server.embedder.gate.clear()
    eventually(lambda: folder(server)["status"] == "ready")
    write(root, {"fresh.txt": "walrus"})
    eventually(lambda: found(server, root, "walrus"))
    waiting, before = server.pending("c")["embed"], len(server.embedder.batches)
    server.embedder.gate.set()
    fresh = rested(server).embedder.prepare(next(i for i in server.embedder.inputs if "walrus" in i.segments))
    order = [key for batch in server.embedder.batches[before:] for key in batch]
    assert waiting > 400
    assert order.index(fresh.key) < waiting / 2


def test_an_item_that_the_user_deletes_stays_out_until_its_file_changes(watch, root):
    write(root, notes(2))
    server = watch()
    server.ok("POST", "/collections/c/delete", {"ids": [str(root / "0.txt")]})
    scan(server)
    assert list(texts(server, root)) == ["1.txt"]
    write(root, {"0.txt": "again"})
    becomes(lambda: texts(server, root).get("0.txt"), "again")


def test_a_table_follows_its_rows(watch, root):
    write(root, {"birds.csv": "name\nheron\nwren\nowl\n"})
    server = watch()
    tag(server, root / "birds.csv#2", "small")
    write(root, {"birds.csv": "name\nwren\nowl\n"})
    becomes(lambda: tags(server, root), {"birds.csv#1": "small", "birds.csv#2": None})


def test_a_folder_is_not_ready_while_a_slow_scan_has_left_new_files_to_settle(watch, root, monkeypatch):
    has_settled = quiet_period.Settling.has_settled

    def slowly(settling, file):
        answer = has_settled(settling, file)
        time.sleep(0 if answer else 4 * quiet_period.SECONDS)
        return answer

    monkeypatch.setattr(quiet_period.Settling, "has_settled", slowly)
    monkeypatch.setattr(quiet_period, "SECONDS", 0.5)
    write(root, {"a.txt": "walrus"})
    assert texts(watch(), root) == {"a.txt": "walrus"}
