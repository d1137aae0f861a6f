"""File systems that find a file under other spellings of its name, as exFAT, SMB and macOS's do."""

import os
import unicodedata
from pathlib import Path

import pytest

from tests.app.cli.commands import add, tag, tags
from tests.app.sync.watching import becomes, embedded, folder, notes, rested, scan, write

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "été") for form in ("NFC", "NFD"))
RENAMES = [
    ("photos/a.txt", "Photos/a.txt"),
    ("photos/a.txt", "photos/A.TXT"),
    (f"{COMPOSED}/a.txt", f"{DECOMPOSED}/a.txt"),
    ("фото/1", "ФОТО/1"),
]


@pytest.fixture
def _any_spelling(monkeypatch, tmp_path):
    """A stand-in: a call that finds nothing under a name is made again with the listed name that is like it."""
    real_listdir = os.listdir

    def alike(name):
        return unicodedata.normalize("NFC", name).lower()

    def as_listed(path, directory):
        if directory is not None:
            return next((name for name in real_listdir(directory) if alike(name) == alike(path)), path)
        if not (path := Path(path)).is_relative_to(tmp_path) or path == tmp_path:
            return path
        parent = as_listed(path.parent, None)
        return parent / next((n for n in real_listdir(parent) if alike(n) == alike(path.name)), path.name)

    def forgiving(function):
        def call(path, *arguments, **options):
            try:
                return function(path, *arguments, **options)
            except FileNotFoundError:
                return function(as_listed(os.fsdecode(path), options.get("dir_fd")), *arguments, **options)

        return call

    for name in ("stat", "lstat", "open", "listdir", "scandir"):
        monkeypatch.setattr(os, name, forgiving(getattr(os, name)))


def respell(root, old, new):
    before, after = next(
        (root / one, root / other)
        for one, other in ((old.split("/")[0], new.split("/")[0]), (old, new))
        if one != other
    )
    before.rename(aside := before.with_name(".aside"))
    aside.rename(after)
    assert (root / old).exists()


@pytest.mark.usefixtures("_any_spelling")
@pytest.mark.parametrize(("old", "new"), RENAMES)
def test_a_watched_file_that_is_respelled_has_moved(watch, root, old, new):
    write(root, {old: "walrus", "other.txt": "heron"})
    server = watch()
    tag(server, root / old, "mine")
    respell(root, old, new)
    becomes(lambda: tags(server, root), {new: "mine", "other.txt": None})
    # The system may go on reporting changes under the old spelling too.
    write(root, {new: "otter"})
    becomes(lambda: server.items("c")[str(root / new)]["text"], "otter")
    assert (tags(rested(server), root), embedded(server)) == ({new: "mine", "other.txt": None}, 3)


@pytest.mark.usefixtures("_any_spelling")
def test_the_watched_folder_itself_may_be_respelled(watch, root):
    write(root, notes(2))
    server = watch()
    tag(server, root / "0.txt", "mine")
    server.stop()
    server = watch(watch=(("c", new := root.rename(root.with_name("Share"))),))
    assert (folder(server)["path"], tags(server, new)) == (str(new), {"0.txt": "mine", "1.txt": None})
    assert embedded(server) == 0


@pytest.mark.usefixtures("_any_spelling")
@pytest.mark.parametrize("syncs_at_once", [False, True])
@pytest.mark.parametrize("named", ["", "Photos", "Photos/a.txt"])
def test_add_takes_a_respelled_path_for_a_move(server, root, named, syncs_at_once):
    write(root, {"photos/a.txt": "walrus"})
    add(server, root)
    tag(server, root / "photos/a.txt", "mine")
    respell(root, "photos/a.txt", "Photos/a.txt")
    if not syncs_at_once:
        add(server, root / named)
    assert add(server, root / named, "--sync")["removed"] == 1
    assert (tags(server, root), embedded(server)) == ({"Photos/a.txt": "mine"}, 1)


@pytest.mark.usefixtures("_any_spelling")
def test_a_respelled_folder_is_guarded_against_a_mass_removal(server, root):
    write(root, notes(5, "photos/"))
    add(server, root / "photos")
    new = (root / "photos").rename(root / "Photos")
    for name in notes(4):
        (new / name).unlink()
    assert add(server, new, "--sync")["not_removed"] == [f"4 of the 5 files in {new} have gone."]


def test_names_that_differ_in_case_are_two_files_on_other_file_systems(watch, root):
    write(root, {"photos/a.txt": "walrus"})
    if (root / "PHOTOS").exists():
        pytest.skip("Needs a case-sensitive file system")
    server = watch()
    tag(server, root / "photos/a.txt", "mine")
    write(root, {"Photos/a.txt": "walrus", "photos/A.TXT": "heron"})
    wanted = {"photos/a.txt": "mine", "Photos/a.txt": None, "photos/A.TXT": None}
    becomes(lambda: tags(server, root), wanted)
    scan(server)
    assert tags(server, root) == wanted


def test_add_keeps_two_folders_whose_names_differ_in_case(server, root):
    write(root, {"photos/a.txt": "walrus"})
    if (root / "PHOTOS").exists():
        pytest.skip("Needs a case-sensitive file system")
    add(server, root / "photos")
    tag(server, root / "photos/a.txt", "mine")
    write(root, {"Photos/a.txt": "walrus"})
    assert add(server, root / "Photos", "--sync") == {"added": 1}
    assert tags(server, root) == {"photos/a.txt": "mine", "Photos/a.txt": None}
