"""What git ignores is left out. Git itself says what that is."""

import os
import random
import shutil
import subprocess
from urllib.parse import quote

import pytest

from app.cli.file_walk import walk
from tests.app.cli.commands import add, tag, tags
from tests.app.sync.watching import becomes, folder, items, rested, texts, write

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="Needs git")

RULES = {
    ".gitignore": "\ufeff*.log\r\n!keep.log\r\n/build/\r\ndocs/**/draft*\r\ncache/\r\n!cache/a.txt\r\n/docs/top.txt \r\n",
    "docs/.gitignore": b"caf\xe9.txt\n[\nbad\\\n!\n[z-a]\n!b.log\n\\#x\n[[:digit:]].txt\n"
    + b"*a" * 30
    + b"*b\n",
    "docs/sub/.gitignore": "*\n!*/\n!*.md\n",
    ".git/info/exclude": "private.txt\n",
}
NAMES = [
    *(
        "a.log",
        "keep.log",
        "build/a.txt",
        "cache/a.txt",
        "private.txt",
        "top.txt",
        "docs/top.txt",
        "docs/a.log",
    ),
    *("docs/b.log", "docs/build/a.txt", "docs/draft.txt", "docs/x/y/draft2.txt", "docs/#x", "docs/7.txt"),
    *("docs/private.txt", "docs/cache", "docs/sub/a.txt", "docs/sub/deep/a.md", "docs/" + "a" * 200),
    *("docs/" + "a" * 200 + "b", os.fsdecode(b"docs/caf\xe9.txt")),
]


def git(directory, *arguments):
    settings = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull}
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@a.example", *map(str, arguments)]
    return subprocess.run(
        command, cwd=directory, env=os.environ | settings, capture_output=True, check=True
    ).stdout


def kept_by_git(directory):
    names = os.fsdecode(git(directory, "ls-files", "-z", "--others", "--exclude-standard")).split("\0")
    return {name for name in names if name and not name.endswith(".gitignore")}


def walked(directory):
    return {path.removeprefix(f"{directory}/") for path in walk([directory]).files.values()}


@pytest.fixture
def repository(root):
    git(root, "init")
    return root


@pytest.mark.parametrize("inner", ["", "docs"])
def test_watch_and_add_keep_what_git_keeps(watch, repository, inner):
    write(repository, RULES | dict.fromkeys(NAMES, "words"))
    named = repository / inner
    wanted = kept_by_git(named)
    assert 3 < len(wanted) < len(NAMES) / 2
    assert walked(named) == wanted
    server = watch(watch=(("c", named),))
    assert (items(server, named).keys(), folder(server)["problems"]) == (wanted, [])


def test_random_patterns_match_as_in_git(repository):
    draw, names = random.Random(0), ["a", "b", "ab", "ba", "a b", "é"]
    pieces = [*names, "*", "*", "**", "?", "/", "/", "/**/", "[ab]", "[!a]", "[a-", "\\", "\\ ", " ", "[]a]"]
    paths = {"/".join(draw.choices(names, k=3)) for _ in range(25)}
    paths |= {"aa", "a/bb", "b/a/aa"}
    for case in range(120):
        lines = [
            "!" * (draw.random() < 0.3) + "".join(draw.choices(pieces, k=draw.randint(1, 4)))
            for _ in range(4)
        ]
        write(repository / str(case), dict.fromkeys(paths, "") | {".gitignore": "\n".join(lines)})
    wanted = kept_by_git(repository)
    assert 0.2 < len(wanted) / (120 * len(paths)) < 0.9
    assert walked(repository) == wanted


def test_only_a_repository_has_rules_and_an_inner_one_has_its_own(root):
    write(root, {".gitignore": "*.txt", "a.txt": "a", "outer/a.txt": "a", "outer/a.log": "a"})
    write(root, {"outer/.gitignore": "*.log", "outer/inner/a.log": "a"})
    for path in ("outer", "outer/inner"):
        git(root / path, "init")
    assert walked(root) == {"a.txt", "outer/a.txt", "outer/inner/a.log"}


def test_a_linked_work_tree_has_its_repositorys_excludes(repository, tmp_path):
    git(repository, "commit", "--allow-empty", "-m", "First")
    git(repository, "worktree", "add", tmp_path / "linked")
    write(repository, {".git/info/exclude": "a.txt"})
    write(tmp_path / "linked", {".gitignore": "b.txt", "a.txt": "a", "b.txt": "b", "c.txt": "c"})
    assert walked(tmp_path / "linked") == kept_by_git(tmp_path / "linked") == {"c.txt"}


def test_a_gitignore_that_is_no_file_stops_nothing(repository):
    write(repository, {"a/1.txt": "a", "b/1.txt": "b", "b/.gitignore/x": "x"})
    os.mkfifo(repository / "a/.gitignore")
    assert walked(repository) == {"a/1.txt", "b/1.txt"}


@pytest.mark.parametrize("pattern", ["*", "/*", "Pictures/", "*\n!*/", "Pictures/**"])
def test_a_named_folder_that_is_ignored_is_read(watch, repository, pattern):
    pictures = repository / "Pictures/2024"
    write(repository, {".gitignore": pattern})
    write(pictures, {"a.txt": "a", "May/b.txt": "b", "code/.gitignore": "*.log", "code/c.log": "c"})
    git(pictures / "code", "init")
    assert (
        walked(pictures) == items(watch(watch=(("c", pictures),)), pictures).keys() == {"a.txt", "May/b.txt"}
    )


def test_a_crossfindignore_brings_files_back(watch, repository):
    wanted = dict.fromkeys(["a.log", "notes/a.txt", "notes/deep/b.txt", "build/report/a.txt"], "wanted")
    write(
        repository,
        wanted | dict.fromkeys(["b.log", "build/b.txt", "build/report/b.txt", "out/a.txt"], "ignored"),
    )
    write(
        repository,
        {
            ".gitignore": "*.log\nnotes\nbuild/\nout",
            ".crossfindignore": "!a.log\n!notes/\n!/build/report/a.txt",
        },
    )
    assert walked(repository) == wanted.keys()
    assert texts(watch(), repository) == wanted


def test_a_file_that_becomes_ignored_leaves_and_comes_back_with_its_edits(watch, repository):
    root = repository / "docs"
    write(root, {"a.txt": "kept", "out/b.txt": "walrus", "out/birds.csv": "name\nwren\nowl\n"})
    server = watch(watch=(("c", root),))
    for path in ("out/b.txt", "out/birds.csv#2"):
        tag(server, root / path, "mine")
    server.ok("PATCH", f"/collections/c/items/{quote(str(root / 'out/b.txt'), safe='')}", {"title": "Tusks"})
    write(repository, {".gitignore": "out/"})
    becomes(lambda: items(server, root).keys(), {"a.txt"})
    write(root, {"out/birds.csv": "name\nowl\n", "out/c.txt": "new", "d.txt": "new"})
    becomes(lambda: items(server, root).keys(), {"a.txt", "d.txt"})
    write(root, {".gitignore": "!out/"})
    wanted = dict.fromkeys(["a.txt", "d.txt", "out/c.txt"]) | {"out/b.txt": "mine", "out/birds.csv#1": "mine"}
    becomes(lambda: tags(server, root), wanted)
    assert items(rested(server), root)["out/b.txt"]["title"] == "Tusks"


def test_sync_keeps_an_upload_that_is_ignored_now(server, repository):
    notes = write(repository, {"a.txt": "a", "b.log": "b", "out/c.txt": "c"})
    add(server, repository)
    write(repository, {".gitignore": "*.log\nout"})
    assert "removed" not in add(server, repository, "--sync")
    assert texts(server, repository) == notes
