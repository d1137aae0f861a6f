import random
import shutil

import pytest

from tests.app.cli.commands import add, move, numbered, tag, tags, write_notes
from tests.secret_samples import ENV
from tests.servers import SAMPLES


def add_tagged(server, home, *flags):
    """Tags each item with its name."""
    add(server, home, *flags)
    for item_id in server.items("c"):
        tag(server, item_id, item_id.removeprefix(f"{home}/"))
    return server.embedder.embedded


def test_metadata_outlasts_an_edit_and_force_and_stays_off_a_copy(server, tmp_path):
    home = write_notes(tmp_path / "home", "a.txt", "b.txt")
    add_tagged(server, home)
    shutil.copy(home / "a.txt", home / "a.bak")
    shutil.copy(home / "b.txt", home / "b.bak")
    (home / "a.txt").write_text("Edited")
    embedded = server.embedder.embedded
    expected = {"a.txt": "a.txt", "b.txt": "b.txt", "a.bak": None, "b.bak": None}
    assert add(server, home, "--sync") == {"added": 2, "updated": 1, "unchanged": 1}
    assert (tags(server, home), server.embedder.embedded) == (expected, embedded + 1)
    assert add(server, home, "--force") == {"updated": 4}
    assert tags(server, home) == expected


@pytest.mark.parametrize("flags", [["--sync"], ["--sync", "--no-wait"], []])
def test_a_move_between_folders_keeps_metadata_and_embeds_nothing(server, tmp_path, flags):
    inbox, shelf = write_notes(tmp_path / "inbox", "note.txt"), tmp_path / "shelf"
    shutil.copy(SAMPLES / "cat.jpg", inbox)
    (inbox / "stock.csv").write_text("sku,text\nA,bolt\nB,nut\n")
    embedded = add_tagged(server, inbox)
    for path in list(inbox.iterdir()):
        move(path, shelf / f"my {path.name}")
    assert add(server, inbox, shelf, *flags).get("removed") == (3 if flags else None)
    add(server, inbox, shelf, "--sync")
    names = ("note.txt", "cat.jpg", "stock.csv#1", "stock.csv#2")
    assert tags(server, shelf) == {f"my {name}": name for name in names}
    assert server.embedder.embedded == embedded


def test_a_file_moved_twice_without_sync_keeps_its_latest_metadata(server, tmp_path):
    add_tagged(server, write_notes(tmp_path / "a", "note.txt"))
    move(tmp_path / "a", tmp_path / "b")
    add(server, tmp_path / "b")
    assert tags(server, tmp_path)["b/note.txt"] == "note.txt"
    tag(server, tmp_path / "b/note.txt", "later")
    move(tmp_path / "b", tmp_path / "c")
    add(server, tmp_path / "c")
    assert tags(server, tmp_path)["c/note.txt"] == "later"


def test_a_withheld_secret_keeps_its_metadata_when_its_folder_is_renamed(server, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/prod.env").write_text(ENV)
    add_tagged(server, tmp_path / "a")
    move(tmp_path / "a", tmp_path / "b")
    assert list(add(server, tmp_path / "b")) == ["withheld"]
    assert tags(server, tmp_path)["b/prod.env"] == "prod.env"


def test_identical_files_follow_their_names(server, tmp_path):
    home = write_notes(tmp_path / "home", "a/x.txt")
    moves = {"a/x.txt": "z/a/x.txt", "b/x.txt": "y/b/x.txt", "b/y.txt": "w/y.txt", "c/1.txt": "c/2.txt"}
    for name in moves:
        write_notes(home, name)
        (home / name).write_text("The same")
    add_tagged(server, home)
    for old, new in moves.items():
        move(home / old, home / new)
    add(server, home, "--sync")
    assert tags(server, home) == {new: old for old, new in moves.items()}


@pytest.mark.parametrize(
    "numbers",
    [
        [1, 2, 3, 4],
        [-1, 0, 1, 2],
        [1, 0, 3, 2],
        [1, 2, 3, 0],
        *(random.Random(n).sample(range(14), 12) for n in range(3)),
    ],
)
def test_renumbered_files_keep_their_metadata_and_vectors(server, tmp_path, monkeypatch, numbers):
    monkeypatch.setattr("app.cli.uploader._BATCH_FILES", 1)
    home = write_notes(tmp_path / "home", *numbered(len(numbers)))
    embedded = add_tagged(server, home)
    move(home, tmp_path / "aside")
    for old, new in enumerate(numbers):
        move(tmp_path / "aside" / f"{old}.txt", home / f"{new}.txt")
    add(server, home, "--sync")
    assert tags(server, home) == {f"{new}.txt": f"{old}.txt" for old, new in enumerate(numbers)}
    assert server.embedder.embedded == embedded


def test_a_new_first_file_does_not_take_the_metadata_of_the_one_that_it_pushed_on(server, tmp_path):
    home = write_notes(tmp_path / "home", *numbered(3))
    embedded = add_tagged(server, home)
    for number in (2, 1, 0):
        move(home / f"{number}.txt", home / f"{number + 1}.txt")
    (home / "0.txt").write_text("New")
    add(server, home)
    assert tags(server, home) == {"0.txt": None, "1.txt": "0.txt", "2.txt": "1.txt", "3.txt": "2.txt"}
    assert server.embedder.embedded == embedded + 1


@pytest.mark.parametrize("flags", [[], ["--id-field", "sku"]])
def test_rows_keep_their_metadata_when_a_table_is_edited_and_moved(server, tmp_path, flags):
    home = tmp_path / "home"
    home.mkdir()
    (home / "t.csv").write_text("sku,text\nA,bolt\nB,nut\nC,washer\n")
    embedded = add_tagged(server, home, *flags)
    (home / "t.csv").write_text("sku,text\nB,nut\nC,washer\n")
    assert add(server, home, *flags) == {"updated": 1}
    move(home / "t.csv", home / "u.csv")
    add(server, home, "--sync", *flags)
    assert tags(server, home) == (
        {"B": "B", "C": "C"} if flags else {"u.csv#1": "t.csv#2", "u.csv#2": "t.csv#3"}
    )
    assert server.embedder.embedded == embedded
