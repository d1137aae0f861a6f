"""What is left out of a folder: hidden files, other programs' clutter, and the user's gitignore patterns."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from index.errors import InvalidInput, shown

IGNORE_FILE = ".crossfindignore"
LARGEST_IGNORE_FILE = 1 << 16
_CLUTTER = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),  # Windows
    *("__macosx", "icon\r"),  # macOS
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"),  # Synology and QNAP
    *("lost+found", "node_modules", "__pycache__"),
}
_MOST_STARS = 6  # Matching takes time that is exponential in them.


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _spec(patterns: Iterable[str]) -> GitIgnoreSpec:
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
    """Each set of patterns is relative to its own folder. As in git, an inner one overrules an outer."""

    # Each with the length of its folder's path, innermost first.
    specs: tuple[tuple[int, GitIgnoreSpec], ...] = ()

    def with_patterns(self, folder: str, patterns: Iterable[str]) -> "Excludes":
        spec = _spec(patterns)
        return Excludes(((len(folder.rstrip("/")) + 1, spec), *self.specs)) if len(spec) else self

    def with_file(self, folder: str, content: bytes) -> "Excludes":
        """`content` is the start of the folder's ignore file, and longer than the limit if the file is."""
        if len(content) > LARGEST_IGNORE_FILE:
            raise InvalidInput(f"Its {IGNORE_FILE} has over {LARGEST_IGNORE_FILE:,} bytes.")
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            raise InvalidInput(f"Its {IGNORE_FILE} is not UTF-8 text. Save it as that.")
        try:
            return self.with_patterns(folder, text.splitlines())
        except InvalidInput as error:
            raise InvalidInput(f"In its {IGNORE_FILE}: {error.message}") from None

    def has(self, path: str, *, is_folder: bool) -> bool:
        for start, spec in self.specs:
            verdict = spec.check_file(_composed(path[start:]) + "/" * is_folder).include
            if verdict is not None:
                return verdict
        return False
