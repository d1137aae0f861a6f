"""The deletion guard of watched folders and of `add --sync`. It holds back removals that look like an unmounted drive."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# Whether a folder is on the same drive as at its last complete scan. It is "unknown" except for a watched folder.
Drive = Literal["same", "unknown", "other"]

FEW_FILES = 2
_EVERYDAY_FILES = 20
_MANY_FILES = 100


@dataclass
class Held:
    # Why removals are held back, by folder or file path.
    causes: dict[str, str] = field(default_factory=dict)
    keys: set[int | None] = field(default_factory=set)  # The keys of the files whose removal is held back.


class Doubt(NamedTuple):
    """A folder that is empty, or else has lost over half of its files."""

    is_empty: bool
    lost: int
    had: int


def above(path: str, root: str) -> Iterator[str]:
    """Yields the path, and then each of its parent folders up to `root`."""
    while len(path) > len(root):
        yield path
        path = path.rpartition("/")[0]
    yield root


def first_among(path: str, root: str, paths: Container[str]) -> str | None:
    return next((each for each in above(path, root) if each in paths), None)


def count_by_folder(paths: Iterable[str]) -> Counter[str]:
    """How many of these files lie under each folder, at any depth."""
    counts: Counter[str] = Counter()
    for parent, count in Counter(path.rpartition("/")[0] for path in paths).items():
        counts.update(dict.fromkeys(above(parent, "/"), count))
    return counts


def doubts(
    roots: Container[str], lost: Iterable[str], had: Callable[[str], int], empty: Container[str], drive: Drive
) -> dict[str, Doubt]:
    """Returns the outermost folders, at or under `roots`, that have lost so many files that the user must confirm the
    removal.

    `lost` has the files that have gone and not moved. `had` counts a folder's stored files. `empty` has the folders that
    exist but contain no file.
    """
    found: dict[str, Doubt] = {}
    for folder, count in sorted(count_by_folder(lost).items()):
        if not first_among(folder, "/", roots) or first_among(folder, "/", found):
            continue
        is_empty = folder in empty
        if count > _believed(drive, is_root=folder in roots, is_empty=is_empty):
            doubt = Doubt(is_empty, count, had(folder))
            if is_empty or 2 * count > doubt.had:
                found[folder] = doubt
    return found


def _believed(drive: Drive, *, is_root: bool, is_empty: bool) -> float:
    """Returns how many files a folder may lose without confirmation, even if they were all that it had."""
    if drive == "same":  # On the same drive, clearing out a subfolder is ordinary tidying.
        return FEW_FILES if is_root else _EVERYDAY_FILES if is_empty else float("inf")
    if is_root:
        return 0 if is_empty or drive == "other" else FEW_FILES
    return FEW_FILES if is_empty else _MANY_FILES
