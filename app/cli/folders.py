"""Finds the files under the paths that a user names."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

# Left in folders by Windows, by macOS's zip, and by Synology.
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}


def id_of(path: Path | str) -> str:
    """A name that is not UTF-8 keeps its bytes, as escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")


@dataclass
class Walk:
    files: dict[str, str] = field(default_factory=dict)  # Paths by id. A Path takes several times the memory.
    folders: list[Path] = field(default_factory=list)  # Those that were named.
    empty: set[str] = field(default_factory=set)  # The ids of folders with no visible file at any depth.
    hidden: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)

    def gone(self, file_ids: Iterable[str]) -> list[str]:
        """What was not looked at may well be there."""
        unseen = {id_of(path) for path in (*self.hidden, *self.unreadable)}
        absent = (file_id for file_id in file_ids if file_id not in self.files)
        return [name for name in absent if unseen.isdisjoint(map(str, (name, *Path(name).parents)))]

    def visit(self, path: Path, above: frozenset[Path]) -> bool:
        """Returns whether it found a file."""
        has_files = False
        try:
            if path.is_file():
                file_id = id_of(path)
                self.files[file_id] = file_id if file_id == str(path) else str(path)
                return True
            if not path.is_dir():
                self.unreadable[path] = "It is a broken link, or no ordinary file."
            elif (real := path.resolve()) not in above:  # A link may lead back up.
                for child in sorted(path.iterdir()):
                    if child.name.startswith((".", "~$")) or child.name.lower() in _CLUTTER:
                        self.hidden.append(child)
                    else:
                        has_files |= self.visit(child, above | {real})
                if not has_files:
                    self.empty.add(id_of(path))
        except OSError as error:
            self.unreadable[path] = f"{error.strerror}."
        return has_files


def walk(paths: Iterable[Path]) -> Walk:
    found = Walk()
    for named in paths:
        path = Path(os.path.abspath(named))  # noqa: PTH100 - A link keeps the name that the user knows it by.
        found.folders += [path] if path.is_dir() else []
        found.visit(path, frozenset())
    return found
