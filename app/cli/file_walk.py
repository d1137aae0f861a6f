"""Finds the files under the paths that a user names."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from app.sync.excludes import IGNORE_FILE, LARGEST_IGNORE_FILE, Excludes, is_clutter
from app.sync.gitignore import GitFiles
from index.contract import id_of
from index.errors import InvalidInput


@dataclass
class Walk:
    # Paths by id, as strings, because a Path takes several times the memory.
    files: dict[str, str] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)  # The folders that the user named.
    named_files: set[str] = field(default_factory=set)  # The ids of the files that the user named.
    empty: set[str] = field(default_factory=set)  # The ids of folders with no visible file at any depth.
    hidden: list[Path] = field(default_factory=list)  # Hidden or excluded paths.
    unreadable: dict[Path, str] = field(default_factory=dict)
    git_files: GitFiles = field(default_factory=GitFiles)

    def visit(self, path: Path, above: frozenset[Path], excludes: Excludes) -> bool:
        """Returns whether it found a file."""
        has_files = False
        try:
            if path.is_file():
                file_id = id_of(path)
                self.files[file_id] = file_id if file_id == str(path) else str(path)
                return True
            if not path.is_dir():
                self.unreadable[path] = "It is a broken link, or a special file such as a pipe or a device."
            elif (real := path.resolve()) not in above:  # A symbolic link may lead back to a parent folder.
                if above:
                    excludes = excludes.inside(str(path))
                    excludes = replace(excludes, git=self.git_files.with_own(excludes.git, str(real)))
                else:
                    excludes = replace(excludes, git=self.git_files.rules_of_named(str(real)))
                if (path / IGNORE_FILE).is_file():
                    with (path / IGNORE_FILE).open("rb") as file:
                        excludes = excludes.with_file(str(path), file.read(LARGEST_IGNORE_FILE + 1))
                for child in sorted(path.iterdir()):
                    if is_clutter(child.name) or excludes.has(str(child), is_folder=os.path.isdir(child)):  # noqa: PTH112
                        self.hidden.append(child)
                    else:
                        has_files |= self.visit(child, above | {real}, excludes)
                if not has_files:
                    self.empty.add(id_of(path))
        except OSError as error:
            self.unreadable[path] = f"{error.strerror}."
        except InvalidInput as error:
            self.unreadable[path] = error.message
        return has_files


def walk(paths: Iterable[Path], patterns: Sequence[str] = ()) -> Walk:
    found = Walk()
    for named in paths:
        path = Path(os.path.abspath(named))  # noqa: PTH100 - A link keeps the name that the user knows it by.
        found.folders += [path] if path.is_dir() else []
        found.named_files |= {id_of(path)} if path.is_file() else set()
        found.visit(path, frozenset(), Excludes().with_patterns(str(path), patterns))
    return found
