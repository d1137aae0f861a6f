"""What git ignores inside a repository.

These files are not written for crossfind, so nothing in them is an error, and a line that git cannot use matches nothing.
The patterns are translated here, as pathspec's expressions take exponential time in their stars, and differ from git's.
"""

import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import PurePosixPath

from index.records.file_versions import Version, version_of

GIT, GITIGNORE = ".git", ".gitignore"
_LARGEST_FILE = 1 << 20
_ANY_NAME = "\x01"  # A name that only a match-all pattern, such as `*`, matches.
_CLASS = re.compile(rb"\[[!^]?+\]?+(?>(?:\[:\w+:\]|\\.|[^\]\\])*)\]", re.DOTALL)
_TOKEN = re.compile(rb"\\.|\*+|%b|\[.*|." % _CLASS.pattern, re.DOTALL)
_CLASS_MEMBER = re.compile(rb"\[:(\w+):\]|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_NAMED_CLASSES = {
    b"alnum": rb"0-9A-Za-z",
    b"alpha": rb"A-Za-z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9A-Fa-f",
}
_NOTHING = rb"(?!)"


def _character_class(inside: bytes) -> bytes:
    is_negated, members = inside[:1] in b"!^", b""
    for name, first, last in _CLASS_MEMBER.findall(inside[is_negated:]):
        if name and name not in _NAMED_CLASSES:
            return _NOTHING
        members += (
            _NAMED_CLASSES[name]
            if name
            else rb"\x%02x-\x%02x" % (first[-1], max(first[-1], (last or first)[-1]))
        )
    return rb"(?!/)[%b%b]" % (b"^" * is_negated, members)


def _single(token: bytes) -> bytes:
    """The expression for a token that matches one byte."""
    if _CLASS.fullmatch(token):
        return _character_class(token[1:-1])
    if token.startswith(b"[") or token == b"\\":  # An unclosed bracket, or a backslash at the end.
        return _NOTHING
    return rb"[^/]" if token == b"?" else re.escape(token[-1:])


def _with_gaps(pieces: list[bytes], gap: bytes) -> bytes:
    """Joins regular expressions with the wildcard `gap` between them.

    Each middle piece is an atomic group that keeps its first match. That loses no match, and bounds the backtracking.
    """
    if len(pieces) == 1:
        return pieces[0]
    return pieces[0] + b"".join(rb"(?>%b?%b)" % (gap, piece) for piece in pieces[1:-1]) + gap + pieces[-1]


def _name_expression(tokens: list[bytes]) -> bytes:
    pieces = [b""]
    for token in tokens:
        if token.startswith(b"*"):
            pieces.append(b"")
        else:
            pieces[-1] += _single(token)
    return _with_gaps(pieces, rb"[^/]*") + b"/"


def _path_expression(tokens: list[bytes]) -> bytes:
    """Returns the regular expression for an anchored pattern. It expects a path in which every name is followed by a slash."""
    names: list[list[bytes]] = [[]]
    for token in tokens:
        if token in (b"/", rb"\/"):
            names.append([])
        else:
            names[-1].append(token)
    pieces = [b""]
    for number, name in enumerate(names, 1):
        if len(name) == 1 and name[0].startswith(b"**"):
            pieces.append(rb"[^/]+/" * (number == len(names)))
        else:
            pieces[-1] += _name_expression(name)
    return _with_gaps(pieces, rb"(?:[^/]++/)*")


@dataclass(frozen=True)
class _Rule:
    ignores: bool
    is_anchored: bool  # Whether the rule matches the whole path, rather than only the last name.
    only_folders: bool
    expression: bytes


def _rule(line: bytes) -> _Rule | None:
    ignores = not line.startswith(b"!")
    tokens = _TOKEN.findall(line.removeprefix(b"!")) if not line.startswith(b"#") else []
    while tokens and tokens[-1] == b" ":
        tokens.pop()
    if only_folders := tokens[-1:] == [b"/"]:
        tokens.pop()
    is_anchored = any(b"/" in token for token in tokens)
    if not (tokens := tokens[tokens[:1] == [b"/"] :]):
        return None
    return _Rule(
        ignores, is_anchored, only_folders, (_path_expression if is_anchored else _name_expression)(tokens)
    )


class _Patterns:
    """The compiled patterns of one ignore file."""

    def __init__(self, content: bytes) -> None:
        lines = (line.removesuffix(b"\r") for line in content.removeprefix(b"\xef\xbb\xbf").split(b"\n"))
        rules = [rule for line in lines if len(line) < 4096 and (rule := _rule(line))]
        # The last rule that matches decides. Consecutive rules with the same verdict are merged into shared expressions.
        self._runs: dict[bool, list[tuple[bool, re.Pattern[bytes], re.Pattern[bytes]]]] = {}
        for is_folder in (False, True):
            usable = [rule for rule in reversed(rules) if is_folder or not rule.only_folders]
            runs = [(ignores, list(run)) for ignores, run in groupby(usable, lambda rule: rule.ignores)]
            self._runs[is_folder] = [
                (ignores, _any_of(run, is_anchored=False), _any_of(run, is_anchored=True))
                for ignores, run in runs
            ]

    def verdict(self, above: bytes, name: bytes, is_folder: bool) -> bool | None:
        """Returns whether the name is ignored, or None if no rule matches. `name` and a non-empty `above` must end in a slash."""
        for ignores, names, paths in self._runs[is_folder]:
            if names.fullmatch(name) or paths.fullmatch(above + name):
                return ignores
        return None


def _any_of(rules: list[_Rule], *, is_anchored: bool) -> re.Pattern[bytes]:
    return re.compile(
        b"|".join(rule.expression for rule in rules if rule.is_anchored == is_anchored) or _NOTHING
    )


@dataclass(frozen=True)
class GitRules:
    """The git ignore rules that apply to the names in one directory."""

    is_in_repository: bool = False
    # Each ignore file's patterns, with the relative path from its folder to this directory, innermost first.
    levels: tuple[tuple[bytes, _Patterns], ...] = ()
    is_ignored: bool = False  # Whether the directory itself is ignored, and so everything in it.

    def ignores(self, name: str, *, is_folder: bool) -> bool:
        if self.is_ignored or not self.levels:
            return self.is_ignored
        encoded = os.fsencode(name) + b"/"
        for above, patterns in self.levels:
            if (verdict := patterns.verdict(above, encoded, is_folder)) is not None:
                return verdict
        return False

    def inside(self, name: str, *, is_ignored: bool) -> "GitRules":
        if not (self.levels or self.is_ignored):
            return self
        levels = tuple((above + os.fsencode(name) + b"/", patterns) for above, patterns in self.levels)
        return replace(self, levels=levels, is_ignored=is_ignored)


class GitFiles:
    """Reads git's ignore files, and caches each until it changes. As in git, an unreadable file counts as empty."""

    def __init__(self) -> None:
        self._contents: dict[str, tuple[Version, bytes]] = {}
        self._patterns: dict[str, tuple[bytes, _Patterns]] = {}

    def rules_of_named(self, real_path: str) -> GitRules:
        """Returns the rules for a folder that the user has named. If git ignores all of it, it counts as outside that
        repository.
        """
        folder = PurePosixPath(real_path)
        rules = GitRules()
        for inner in reversed([folder, *folder.parents][:-1]):
            rules = self.with_own(rules, str(inner.parent))
            is_ignored = rules.ignores(inner.name, is_folder=True)
            rules = GitRules() if is_ignored else rules.inside(inner.name, is_ignored=False)
        rules = self.with_own(rules, real_path)
        is_unwanted = rules.ignores(_ANY_NAME, is_folder=False) and not self._git_folder(real_path)
        return GitRules() if is_unwanted else rules

    def with_own(self, rules: GitRules, directory: str) -> GitRules:
        """Adds the directory's own ignore files to the rules inherited from its parents."""
        if rules.is_ignored:
            return rules
        if git_folder := self._git_folder(directory):
            rules = self._with_file(GitRules(is_in_repository=True), f"{git_folder}/info/exclude")
        return self._with_file(rules, f"{directory}/{GITIGNORE}") if rules.is_in_repository else rules

    def _git_folder(self, directory: str) -> str | None:
        """Returns the directory's git folder, if any. In a submodule or a linked work tree, `.git` is a file that points to
        it.
        """
        path = f"{directory.rstrip('/')}/{GIT}"
        if os.path.isdir(path):  # noqa: PTH112
            return path
        if not (link := re.match(rb"gitdir: ([^\0\r\n]+)", self._content(path))):
            return None
        folder = PurePosixPath(directory, os.fsdecode(link[1]))
        common = re.match(rb"[^\0\r\n]+", self._content(f"{folder}/commondir"))
        return str(folder / os.fsdecode(common[0]) if common else folder)

    def _with_file(self, rules: GitRules, path: str) -> GitRules:
        if not (content := self._content(path)):
            return rules
        if not (known := self._patterns.get(path)) or known[0] != content:
            known = self._patterns[path] = content, _Patterns(content)
        return replace(rules, levels=((b"", known[1]), *rules.levels))

    def _content(self, path: str) -> bytes:
        with suppress(OSError):
            status = os.lstat(path)
            if not stat.S_ISREG(status.st_mode):  # Git follows no link to a .gitignore.
                return b""
            if not (known := self._contents.get(path)) or known[0] != version_of(status):
                with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                    content = file.read(_LARGEST_FILE)
                # Drop a line that the size limit cut off, since its start would be a different pattern.
                content = content.rpartition(b"\n")[0] if len(content) == _LARGEST_FILE else content
                known = self._contents[path] = version_of(status), content
            return known[1]
        return b""
