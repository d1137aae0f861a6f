"""Tells which paths may have changed, through Linux's inotify. Elsewhere it only sleeps."""

import selectors
import socket
import sys
from contextlib import suppress

import psutil

from app.media.in_place import is_within
from app.sync.excludes import IGNORE_FILE, is_clutter
from app.sync.gitignore import GIT, GITIGNORE
from app.sync.lister import joined

# File systems on which every change goes through this machine's kernel, so that inotify reports it.
_LOCAL = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "vfat", "exfat", "ntfs3"}
_LOCAL |= {"fuseblk", "tmpfs", "overlay"}


def is_local(real_path: str) -> bool:
    """Whether the path's file system, and every mount under the path, reports all changes through inotify."""
    kinds = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    own = max((point for point in kinds if is_within(real_path, point)), key=len, default=None)
    return all(kind in _LOCAL for point, kind in kinds.items() if point == own or is_within(point, real_path))


class Events:
    """Waits for changes in a folder. Only one thread may use it, except that any thread may call `wake`."""

    def __init__(self, root: str) -> None:
        self._root = root
        # Paths by watch descriptor. Links can give a directory several paths.
        self._directories: dict[int, set[str]] = {}
        self._watches: dict[str, int] = {}
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._alarm, selectors.EVENT_READ)
        self._inotify = None
        if sys.platform == "linux":
            from inotify_simple import INotify

            with suppress(OSError):
                self._inotify = INotify()
                self._selector.register(self._inotify, selectors.EVENT_READ)
        self.is_complete = self._inotify is not None  # Whether every directory so far has its watch.

    def add(self, path: str, real_path: str) -> None:
        if self._inotify is None:
            return
        from inotify_simple import flags

        changes = (
            flags.MODIFY | flags.ATTRIB | flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        )
        try:
            watch = self._inotify.add_watch(real_path, changes | flags.ONLYDIR | flags.DONT_FOLLOW)
        except OSError:
            self.is_complete = False
            return
        if (former := self._watches.get(path, watch)) != watch:
            self._directories.get(former, set()).discard(path)
        self._watches[path] = watch
        self._directories.setdefault(watch, set()).add(path)

    def wake(self) -> None:
        with suppress(OSError):
            self._bell.send(b"\0")

    def wait(self, seconds: float) -> set[str]:
        """Waits up to `seconds` for events, and returns the paths that may have changed."""
        ready = [key.fileobj for key, _ in self._selector.select(seconds)]
        if self._alarm in ready:
            self._alarm.recv(4096)
        if self._inotify not in ready:
            return set()
        from inotify_simple import flags

        paths: set[str] = set()
        for watch, mask, _, name in self._inotify.read(timeout=0):
            if mask & (flags.Q_OVERFLOW | flags.UNMOUNT):
                paths.add(self._root)
            elif mask & flags.IGNORED:
                self._forget(watch)
            elif not name or name in (IGNORE_FILE, GITIGNORE, GIT):
                paths |= self._directories.get(watch, set())
            elif not is_clutter(name):
                paths.update(joined(directory, name) for directory in self._directories.get(watch, ()))
        return paths

    def _forget(self, watch: int) -> None:
        for path in self._directories.pop(watch, ()):
            del self._watches[path]

    def close(self) -> None:
        for resource in filter(None, (self._selector, self._inotify, self._alarm, self._bell)):
            resource.close()
