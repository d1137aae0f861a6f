"""Runs the successive scans of one folder, and decides when its missing files may be removed."""

import errno
import os
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from app.media.in_place import Unavailable
from app.sync.context import FolderContext
from app.sync.deletion_guard import FEW_FILES, Held, first_among
from app.sync.events import Events, is_local
from app.sync.excludes import is_clutter
from app.sync.gitignore import GitFiles
from app.sync.lister import Lister, wanted_under
from app.sync.quiet_period import Settling
from app.sync.scan import Scan
from index.records import folders
from index.records.file_versions import Version
from index.records.watched_files import File

_NOT_ALLOWED = "The server may not read this folder. Start the server with --watch for it, or with --allow-local-files for a folder above it."


class ScanResult(NamedTuple):
    revisit: list[str]  # The paths that must be scanned again.
    is_done: bool  # False while removals wait.
    is_busy: bool  # Whether the next scan is likely to store something.


def is_filled(path: str) -> bool:
    try:
        with os.scandir(path) as entries:
            return not all(is_clutter(entry.name) for entry in entries)
    except OSError:
        return False


class Scanner:
    def __init__(
        self, context: FolderContext, events: Events, may_have_moved: Callable[[Sequence[File], float], bool]
    ) -> None:
        """`may_have_moved` is called with the missing files, and the time since which they have been missing."""
        self.held = Held()
        self.unfollowed: set[str] = set()
        self.has_all_events = False
        self.covered_at = 0.0  # The start time of the last scan that could not have missed a change.
        self.settled_at = 0.0  # Set to `covered_at` once all that the scan found has been stored.
        self._context, self._events, self._may_have_moved = context, events, may_have_moved
        self._folder, self._mounts = context.folder, context.service.mounts
        self._mount = self._mounts.by_folder[self._folder.key]
        self._identity = self._folder.identity
        self._settling = Settling()
        self._ignore_files: dict[str, tuple[Version, bytes]] = {}
        self._git_files = GitFiles()

    def _root(self) -> tuple[str, str]:
        """Returns the folder's real path, and its identity: its device and inode numbers."""
        real_path = os.path.realpath(self._folder.path, strict=True)
        if real_path not in self._mounts.allowed:
            raise Unavailable(errno.EACCES, _NOT_ALLOWED)
        status = os.stat(real_path)  # noqa: PTH116
        return real_path, f"{status.st_dev}:{status.st_ino}"

    def glance(self) -> object:
        """Returns a value that changes when a drive is mounted or unmounted, or git's rules change outside the folder.

        The watcher polls it, because those changes send no event.
        """
        call = self._mount.patiently
        root = call(self._root)
        return (
            root,
            call(self._git_files.rules_of_named, root[0]),
            {path: call(is_filled, path) for path in self.held.causes},
        )

    def scan(
        self, paths: set[str], sha256_of: Callable[[File], str | None], *, confirmed: bool
    ) -> ScanResult:
        root, started = self._folder.path, time.monotonic()
        wanted = wanted_under(root, paths)
        real_path, identity = before = self._mount.patiently(self._root)
        lister = Lister(
            self._folder,
            real_path,
            self._mounts.allowed,
            self._mount,
            self._ignore_files,
            self._git_files,
            self._events.add,
        )
        scan = Scan(self._context, lister, self._settling, sha256_of)
        scan.compare(wanted)
        if self._mount.patiently(self._root) != before:
            raise Unavailable(errno.ESTALE, "The folder's drive changed during a scan.")
        covered, is_whole = set(lister.covered), wanted is None
        self.unfollowed = {p for p in self.unfollowed if not first_among(p, root, covered)} | scan.unfollowed
        if is_whole:
            self.has_all_events = self._events.is_complete and is_local(real_path)
        if is_whole or self.has_all_events:
            self.covered_at = started
        scan.store_arrivals()
        if not (scan.moving or self._settling.is_brief):
            self.settled_at = self.covered_at
        fresh = [file for file in scan.gone if file.key not in self.held.keys]
        has_stayed = self._settling.stay_gone(fresh)
        revisit = [*scan.moving, *(arrival.file.path for arrival in scan.waiting)]
        if fresh and (not has_stayed or self._may_have_moved(fresh, self._settling.gone_since)):
            return ScanResult(
                [*revisit, *([root] if confirmed else (file.path for file in scan.gone))], False, True
            )
        if not is_whole and (identity != self._identity or self._needs_whole_scan(scan, covered)):
            return ScanResult([root], False, True)
        held = scan.store_removals(is_same_mount=identity == self._identity, confirmed=confirmed)
        if is_whole:
            self._conclude(held, identity, is_empty=root in lister.empty)
        return ScanResult(revisit, True, bool(scan.moving) or self._settling.is_brief)

    def _needs_whole_scan(self, scan: Scan, covered: set[str]) -> bool:
        """Whether removals may have to be held back or released, which only a scan of the whole folder can decide."""
        root, causes = self._folder.path, self.held.causes
        return bool(
            scan.lister.unreadable
            or len(scan.gone) > FEW_FILES
            or any(file.mount for file in scan.gone)
            or any(first_among(path, root, causes) for path in covered)
            or any(first_among(path, root, covered) for path in causes)
        )

    def _conclude(self, held: Held, identity: str, *, is_empty: bool) -> None:
        self.held, cause = held, held.causes.get(self._folder.path)
        self._mount.absence = cause if is_empty or identity != self._identity else None
        if not cause and identity != self._identity:
            with self._context.change(grows=False) as change:
                folders.set_identity(change.db, self._folder, identity)
            self._identity = identity
