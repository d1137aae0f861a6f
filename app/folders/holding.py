"""Holds back removals that look like an absent mount, until the user confirms them."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from index import files
from index.files import File
from index.folders import Folder
from index.storage.database import Connection

FEW_FILES = 2  # The loss of so few is believed, even if they were all.
_EVERYDAY_FILES = 20  # Emptying a subfolder of so few is tidying.


@dataclass
class Held:
    causes: dict[str, str] = field(default_factory=dict)  # By the folder, or the file, that is in doubt.
    keys: set[int | None] = field(default_factory=set)  # Of the files.


def above(path: str, root: str) -> Iterator[str]:
    """The path, and each folder over it up to the root."""
    while len(path) > len(root):
        yield path
        path = path.rpartition("/")[0]
    yield root


def first_among(path: str, root: str, paths: Container[str]) -> str | None:
    return next((each for each in above(path, root) if each in paths), None)


def doubts(
    db: Connection, folder: Folder, gone: Sequence[File], empty: Container[str], is_same_mount: bool
) -> dict[str, str]:
    """By folder, why the loss of its files is not believed. `empty` are the folders that are there but empty."""
    root, causes = folder.path, {}
    by_mount = Counter(file.path[: file.mount] for file in gone if file.mount)
    for mount, count in by_mount.items():
        if count == files.count_under(db, folder.key, mount):
            causes[mount] = "Another drive was mounted here, and all of its files have gone."
    lost = [file for file in gone if not any(c.folder == folder.key for c in files.later_copies(db, file))]
    emptied = Counter(first_among(file.path, root, empty) for file in lost)
    for directory, count in emptied.items():
        if directory and directory != root and count > _EVERYDAY_FILES:
            causes.setdefault(directory, f"It is empty, but had {count:,} files.")
    if len(lost) > (FEW_FILES if is_same_mount else 0):
        had = files.count_under(db, folder.key, root)
        if root in empty:
            causes[root] = "The folder is empty, as when its drive is not mounted."
        elif 2 * len(lost) > had:
            causes[root] = f"{len(lost):,} of its {had:,} files have gone."
    return causes
