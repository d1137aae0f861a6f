"""Tells a file's true name from other spellings of it.

exFAT, SMB and macOS find `Photos` under `photos`, and some find an accented letter however it is encoded. So a name that
can be opened may still be one that the file no longer has.
"""

import os
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from app.media.in_place import Caller


def folded(name: str) -> str:
    """Returns a key that is equal for names that differ only in case or in Unicode normalisation."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())


def is_respelling(path: str, other: str) -> bool:
    """Whether these are two spellings of one absolute path. Inodes cannot tell, as FUSE gives each spelling its own."""
    if path == other or folded(path) != folded(other):
        return False
    directory = Path("/")
    try:
        for name, other_name in zip(Path(path).parts, Path(other).parts, strict=True):
            if name != other_name and {name, other_name} <= {entry.name for entry in directory.iterdir()}:
                return False
            directory /= name
        return directory.exists() and Path(other).exists()
    except (OSError, ValueError):
        return False


def respellings(named: list[str], old_ids: Iterable[str]) -> dict[str, str]:
    """Finds where old ids begin with another spelling of a named path, such as `photos` for `Photos`.

    Returns a map from each such spelling to the named path.
    """
    by_folded, depths = {folded(path): path for path in named}, {path.count("/") for path in named}
    starts = {"/".join(old_id.split("/")[: depth + 1]) for old_id in old_ids for depth in depths}
    alike = {start: by_folded.get(folded(start), start) for start in starts.difference(named)}
    return {start: path for start, path in alike.items() if is_respelling(start, path)}


def has_gone(file_id: str) -> bool:
    """Whether the file is known not to exist. This is for files outside the folders that were walked."""
    try:
        Path(file_id).lstat()
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def true_names(directory: int, names: Iterable[str], call: Caller) -> dict[str, list[str]]:
    """Maps each name that can be opened in `directory` but is not in its listing to the listed names that it may stand for."""
    # Listing a large directory for every change would be slow, and on most file systems there is no need.
    doubtful = {name for name in names if call(_may_be_misspelled, directory, name)}
    listed = call(os.listdir, directory) if doubtful else []
    if not (misspelled := doubtful.difference(listed)):
        return {}
    alike: dict[str, list[str]] = {folded(name): [] for name in misspelled}
    for name in listed:
        alike.get(folded(name), []).append(name)
    return {name: alike[folded(name)] for name in misspelled}


def _may_be_misspelled(directory: int, name: str) -> bool:
    """Whether the file system may be finding this name under another spelling.

    An ASCII name is tested by swapping its case. Any other name that exists counts as doubtful, since file systems differ in
    which non-ASCII letters they treat as equal.
    """
    if not name.isascii():
        return _exists(directory, name)
    return name.swapcase() != name and _exists(directory, name.swapcase())


def _exists(directory: int, name: str) -> bool:
    try:
        os.lstat(name, dir_fd=directory)
    except OSError:
        return False
    return True
