"""Lists a watched folder, or some paths in it. It opens only ignore files, and follows no link out of the allowed folders."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from app.media.in_place import Allowed, is_within, open_without_links
from app.media.mounts import Mount
from app.sync.excludes import IGNORE_FILE, LARGEST_IGNORE_FILE, Excludes, is_clutter
from app.sync.gitignore import GIT, GITIGNORE, GitFiles
from app.sync.true_names import true_names
from index.errors import InvalidInput
from index.records.file_versions import Version, version_of
from index.records.folders import Folder

# Names examined in each call to the mount, so that a slow mount is not mistaken for one that hangs.
_NAMES_AT_ONCE = 256
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)

# A tree of the names to look at: each name in a directory maps to the names wanted inside it. None means all names.
Wanted = dict[str, "Wanted"] | None


@dataclass(frozen=True)
class _Directory:
    path: str
    real_path: str
    wanted: Wanted
    excludes: Excludes
    device: int | None = None
    mount: int = 0
    is_linked: bool = False


@dataclass
class Listing:
    """The files found in one directory, among the names that were wanted."""

    path: str
    names: list[str] | None
    mount: int
    files: dict[str, os.stat_result] = field(default_factory=dict)
    # Pipes, devices, and links that loop or leave the allowed folders.
    unfollowed: set[str] = field(default_factory=set)


def wanted_under(root: str, paths: Iterable[str]) -> Wanted:
    top: dict[str, Wanted] = {}
    for path in paths:
        if path == root:
            return None
        *above, name = path[len(root.rstrip("/")) + 1 :].split("/")
        node: Wanted = top
        for directory in above:
            node = None if node is None else node.setdefault(directory, {})
        if node is not None:
            node[name] = None
    return top


def joined(directory: str, name: str) -> str:
    return f"{directory}/{name}" if directory != "/" else f"/{name}"


class Lister:
    """Makes one pass over a folder. Its attributes are complete once `listings` has been iterated to its end."""

    def __init__(
        self,
        folder: Folder,
        real_path: str,
        allowed: Allowed,
        mount: Mount,
        ignore_files: dict[str, tuple[Version, bytes]],
        git_files: GitFiles,
        on_directory: Callable[[str, str], None],
    ) -> None:
        """`ignore_files` caches ignore files between passes.

        `on_directory` is called with a directory's path and real path, before the directory is listed.
        """
        self._folder, self._root, self._allowed = folder, real_path, allowed
        self._call = mount.patiently
        self._ignore_files, self._git_files = ignore_files, git_files
        self._on_directory = on_directory
        self.covered: list[str] = []  # The paths under which everything was looked at.
        self.excluded: set[str] = set()
        self.unreadable: dict[str, str] = {}  # By path: why it could not be read.
        self.empty: set[str] = set()  # Directories with nothing but clutter.

    def listings(self, wanted: Wanted) -> Iterator[Listing]:
        root = self._folder.path
        excludes = Excludes(git=self._call(self._git_files.rules_of_named, self._root))
        left = [_Directory(root, self._root, wanted, excludes.with_patterns(root, self._folder.exclude))]
        self.covered += [root] * (wanted is None)
        while left:
            directory = left.pop()
            try:
                listing, inner = self._list(directory)
            except (OSError, InvalidInput) as error:
                if directory.path == root:
                    raise
                self.covered.append(directory.path)
                if isinstance(error, InvalidInput):
                    self.unreadable[directory.path] = error.message
                elif error.errno not in _GONE:
                    self.unreadable[directory.path] = f"{error.strerror}."
                continue
            left += inner
            yield listing

    def _list(self, directory: _Directory) -> tuple[Listing, list[_Directory]]:
        descriptor = self._call(open_without_links, directory.real_path, os.O_DIRECTORY)
        try:
            device = self._call(os.fstat, descriptor).st_dev
            mount = directory.mount if directory.device in (None, device) else len(directory.path)
            misspelled: dict[str, list[str]] = {}
            if directory.wanted is None:
                self._call(self._on_directory, directory.path, directory.real_path)
                found = self._call(os.listdir, descriptor)
            else:
                misspelled = true_names(descriptor, directory.wanted, self._call)
                wanted = {name: None for names in misspelled.values() for name in names} | directory.wanted
                directory = replace(directory, wanted=wanted)
                found = [*wanted, IGNORE_FILE, GIT]
            excludes = directory.excludes
            if IGNORE_FILE in found and (
                content := self._call(self._ignore_file, directory.path, descriptor)
            ):
                excludes = excludes.with_file(directory.path, content)
            if directory.path != self._folder.path and (GIT in found or GITIGNORE in found):
                git = self._call(self._git_files.with_own, excludes.git, directory.real_path)
                excludes = replace(excludes, git=git)
            directory = replace(directory, excludes=excludes, device=device, mount=mount)
            names = [name for name in found if not is_clutter(name)]
            if directory.wanted is None and not names:
                self.empty.add(directory.path)
            listing = Listing(directory.path, None if directory.wanted is None else names, mount)
            inner: list[_Directory] = []
            names = [name for name in names if name not in misspelled] if misspelled else names
            for first in range(0, len(names), _NAMES_AT_ONCE):
                inner += self._call(
                    self._look, directory, descriptor, names[first : first + _NAMES_AT_ONCE], listing
                )
        finally:
            self._call(os.close, descriptor)
        entered = {each.path for each in inner if each.wanted is not None}
        self.covered += {joined(directory.path, name) for name in listing.names or ()} - entered
        return listing, inner

    def _ignore_file(self, directory: str, descriptor: int) -> bytes:
        try:
            status = os.stat(IGNORE_FILE, dir_fd=descriptor, follow_symlinks=False)
        except FileNotFoundError:
            return b""
        if not stat.S_ISREG(status.st_mode):
            raise InvalidInput(
                f"Its {IGNORE_FILE} is a link or a special file. Replace it with an ordinary file."
            )
        known = self._ignore_files.get(directory)
        if not known or known[0] != version_of(status):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(IGNORE_FILE, flags, dir_fd=descriptor), "rb") as file:
                known = self._ignore_files[directory] = version_of(status), file.read(LARGEST_IGNORE_FILE + 1)
        return known[1]

    def _look(
        self, directory: _Directory, descriptor: int, names: list[str], listing: Listing
    ) -> list[_Directory]:
        """Adds the files to `listing`, and returns the directories."""
        inner, has_patterns = [], not directory.excludes.is_empty
        for name in names:
            target = None
            try:
                status = os.lstat(name, dir_fd=descriptor)
                # The fast path, which nearly every name in a rescan takes.
                if stat.S_ISREG(status.st_mode) and not has_patterns:
                    listing.files[name] = status
                    continue
                if stat.S_ISLNK(status.st_mode):
                    status, target = self._followed(directory, name) or (status, None)
            except OSError as error:
                if error.errno not in _GONE:
                    self.unreadable[joined(directory.path, name)] = f"{error.strerror}."
                continue
            path, is_folder = joined(directory.path, name), stat.S_ISDIR(status.st_mode)
            if directory.excludes.has(path, is_folder=is_folder):
                self.excluded.add(path)
            elif stat.S_ISREG(status.st_mode):
                listing.files[name] = status
            elif not is_folder:
                listing.unfollowed.add(name)
            elif (real_path := target or joined(directory.real_path, name)) in self._allowed:
                wanted = None if directory.wanted is None else directory.wanted[name]
                is_linked = directory.is_linked or target is not None
                excludes = directory.excludes.inside(path) if has_patterns else directory.excludes
                inner.append(
                    _Directory(
                        path, real_path, wanted, excludes, directory.device, directory.mount, is_linked
                    )
                )
        return inner

    def _followed(self, directory: _Directory, name: str) -> tuple[os.stat_result, str] | None:
        """Returns the status and real path of a link's target, or None if the link is not to be followed."""
        target = os.path.realpath(joined(directory.real_path, name))
        if target not in self._allowed or not os.path.exists(target):  # noqa: PTH110
            return None
        status = os.lstat(target)
        # The watched folder's own directories are listed anyway, and a link inside a linked directory could form a loop.
        is_redundant = directory.is_linked or is_within(target, self._root) or is_within(self._root, target)
        return None if stat.S_ISDIR(status.st_mode) and is_redundant else (status, target)
