"""What is left out of a folder: hidden files, other programs' clutter, the user's patterns, and what git ignores."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from app.sync.gitignore import GitRules
from index.errors import InvalidInput, shown

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".crossfindignore"
LARGEST_IGNORE_FILE = 1 << 16
_CLUTTER = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),  # Windows
    *("__macosx", "icon\r"),  # macOS
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"),  # Synology and QNAP
    *("lost+found", "node_modules", "__pycache__"),
}
_MOST_STARS = 6  # The time to match a pattern is exponential in its number of stars.


def is_clutter(name: str) -> bool:
    # A backup holds the media of every collection, which must not turn up in the one that watches its folder.
    is_backup = name.startswith("crossfind-backup") and name.endswith(".tar")
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER or is_backup


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _spec(patterns: Iterable[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # Imported late, for a quicker start.

    spec = GitIgnoreSpec([])
    for pattern in patterns:
        if not pattern.startswith("#") and pattern.replace("**", "*").count("*") > _MOST_STARS:
            raise InvalidInput(f"The pattern {shown(pattern)} has over {_MOST_STARS} stars.", "exclude")
        try:
            spec += GitIgnoreSpec.from_lines([_composed(pattern)])
        except ValueError:
            raise InvalidInput(f"{shown(pattern)} is not a gitignore pattern.", "exclude") from None
    return spec


@dataclass(frozen=True)
class Excludes:
    """The exclude patterns in force in one directory.

    Each set of patterns is relative to its own folder. As in git, an inner set overrules an outer one. All the sets overrule
    git's rules, which apply to the names in one directory; `inside` derives the rules for a subdirectory.
    """

    # Each set of patterns with the length of its folder's path, innermost first.
    specs: tuple[tuple[int, "GitIgnoreSpec"], ...] = ()
    git: GitRules = field(default_factory=GitRules)

    @property
    def is_empty(self) -> bool:
        return not (self.specs or self.git.levels or self.git.is_ignored)

    def with_patterns(self, folder: str, patterns: Iterable[str]) -> "Excludes":
        spec = _spec(patterns)
        return replace(self, specs=((len(folder.rstrip("/")) + 1, spec), *self.specs)) if len(spec) else self

    def with_file(self, folder: str, content: bytes) -> "Excludes":
        """Adds the patterns of the folder's ignore file. `content` may be cut short, but must exceed the limit if the file
        does.
        """
        if len(content) > LARGEST_IGNORE_FILE:
            raise InvalidInput(f"Its {IGNORE_FILE} has over {LARGEST_IGNORE_FILE:,} bytes.")
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise InvalidInput(f"Its {IGNORE_FILE} is not UTF-8 text. Save the file again as UTF-8.")
        try:
            return self.with_patterns(folder, text.splitlines())
        except InvalidInput as error:
            raise InvalidInput(f"In its {IGNORE_FILE}: {error.message}") from None

    def has(self, path: str, *, is_folder: bool) -> bool:
        if (verdict := self._own_verdict(path, is_folder)) is not None:
            return verdict
        is_ignored = self.git.ignores(path.rpartition("/")[2], is_folder=is_folder)
        return is_ignored and not (is_folder and self._may_bring_back_inside(path))

    def inside(self, folder: str) -> "Excludes":
        """Returns the excludes for a subfolder that is being entered, before its own ignore files are added."""
        name = folder.rpartition("/")[2]
        is_ignored = self.git.ignores(name, is_folder=True) and self._own_verdict(folder, True) is None
        return replace(self, git=self.git.inside(name, is_ignored=is_ignored))

    def _own_verdict(self, path: str, is_folder: bool) -> bool | None:
        for start, spec in self.specs:
            verdict = spec.check_file(_composed(path[start:]) + "/" * is_folder).include
            if verdict is not None:
                return verdict
        return None

    def _may_bring_back_inside(self, folder: str) -> bool:
        """Whether some `!` line could match a path in this folder, judging by what comes before its first wildcard."""
        for start, spec in self.specs:
            inside = _composed(folder[start:]) + "/"
            for line in (
                str(getattr(each, "pattern", "")) for each in spec.patterns if each.include is False
            ):
                pattern = line[1:].rstrip(" /")
                fixed = re.split(r"[*?\[\\]", pattern.lstrip("/"))[0]
                if "/" not in pattern or fixed.startswith(inside) or inside.startswith(fixed):
                    return True
        return False
