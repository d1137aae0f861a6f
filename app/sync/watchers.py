"""All of a server's watched folders: what may be watched, and a watcher for each."""

import heapq
import os
import threading
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Literal

from app.media.in_place import Allowed, Impatient, is_within
from app.models.inference.model import space_of
from app.service import Service
from app.settings import ServerSettings
from app.sync import apply_scan
from app.sync.deletion_guard import Held
from app.sync.excludes import Excludes
from app.sync.scanner import is_filled
from app.sync.true_names import is_respelling
from app.sync.watcher import Watcher
from index.change import Change
from index.contract import id_of
from index.errors import Conflict, DiskFull, InvalidInput, NotAllowed, SetupError, shown
from index.records import catalog, folders, removal, watched_files
from index.records.folders import Folder
from index.records.keys import Key
from index.records.watched_files import File, State

_UNSUPPORTED = "crossfind does not read files of this kind, so it is found only by its name."
_NOT_FOLLOWED = "It is a link, a pipe or a device. A watched folder's links and special files are not read."
_PROBLEMS_SHOWN = 20
_FILES_SAMPLED = 32


@dataclass(frozen=True)
class Report:
    folder: Folder
    status: Literal["scanning", "ready", "unavailable"]
    cause: str | None
    files: int
    unopened: int
    skipped: int
    failed: int
    held: int
    problems: list[tuple[str, str]]  # Paths that are held or cannot be read, each with its cause.
    skips: list[tuple[str, str]]  # Likewise, for some of the skipped paths.
    is_from_flag: bool  # Whether --watch names it, so that the next start would watch it again.


def _real_folder(path: str) -> str:
    real_path = os.path.realpath(path, strict=True)
    os.scandir(real_path).close()
    return real_path


def _normalised(path: str) -> str:
    if not path.startswith("/") or "\0" in path:
        raise InvalidInput("The path must be absolute, as the server sees it.", "path")
    return os.path.normpath("/" + path.lstrip("/"))


def _has_moved(old: str, new: str, sample: Sequence[File]) -> bool:
    def size_at(path: str) -> int | None:
        with suppress(OSError):
            return os.stat(path).st_size  # noqa: PTH116
        return None

    there = sum(size_at(new + file.path[len(old.rstrip("/")) :]) == file.version.size for file in sample)
    return is_respelling(old, new) or (2 * there > len(sample) and not is_filled(old))


class Watchers:
    """Starts, stops and reports on the watchers of all the folders. Its methods block."""

    def __init__(self, service: Service, settings: ServerSettings) -> None:
        self._service, self._store = service, service.store
        self._lock = threading.RLock()
        self._running: dict[int, Watcher] = {}
        self._flagged = {(name, str(path)) for name, path in settings.watch}
        self._is_open = False
        self._has_collections = False
        allowed = [str(settings.local_files)] if settings.local_files else []
        service.mounts.allowed = Allowed((), os.path.realpath(settings.data))
        service.mounts.on_changed_file = self._look_at
        # Outer folders come first, as they include the folders inside them.
        for name, path in sorted(settings.watch, key=lambda watched: len(str(watched[1]))):
            self._follow_move(name, str(path), [str(each) for _, each in settings.watch])
            allowed += self._take_flag(name, str(path))
        allowed += [folder.allows for folder in self._stored() if folder.allows]
        service.mounts.allowed = replace(service.mounts.allowed, folders=tuple(dict.fromkeys(allowed)))

    def make_collections(self) -> None:
        """Creates the collections of the folders that were stored before the model had loaded.

        The health check calls this before it reports "ok", since a watcher might create its collection a moment later.
        """
        if self._has_collections or not self._service.model.scheduler:
            return
        if any(not self._store.find(folder.collection) for folder in self._stored()):
            # A full disk is ignored here, because each watcher hits the same error and reports it.
            with suppress(DiskFull), self._store.change() as change:
                for folder in folders.every(change.db):
                    self._make_collection(change, folder.collection)
        self._has_collections = True

    def _make_collection(self, change: Change, name: str) -> None:
        if (scheduler := self._service.model.scheduler) and not catalog.find(change.db, name):
            change.ensure(name, space_of(scheduler.embedder.info))

    def start(self) -> None:
        with self.stopped([]):
            self._is_open = True

    def close(self) -> None:
        with self.stopped(self._stored()):
            self._is_open = False

    @contextmanager
    def stopped(self, some: Sequence[Folder]) -> Iterator[None]:
        """Stops these folders' watchers during the block. Afterwards, starts a watcher for each stored folder that lacks one."""
        with self._lock:
            for watcher in filter(None, [self._running.pop(folder.key, None) for folder in some]):
                watcher.stop()
                del self._service.mounts.by_folder[watcher.folder.key]
            try:
                yield
            finally:
                missing = [each for each in self._stored() if self._is_open and each.key not in self._running]
                new = [Watcher(self._service, each, lambda: list(self._running.values())) for each in missing]
                self._running |= {watcher.folder.key: watcher for watcher in new}
                for watcher in new:
                    watcher.start()

    def watch(self, name: str, path: str, exclude: Sequence[str] | None) -> Folder:
        """Starts watching a folder, and returns it. If it is watched already, `exclude` replaces its patterns, unless it is
        None.
        """
        path = _normalised(path)
        Excludes().with_patterns(path, exclude or ())
        if not any(folder.path == path for folder in self._stored(name)):
            self._check_allowed(path)
            self._follow_move(name, path, ())
        with self._lock:
            affected = [each for each in self._stored(name) if is_within(each.path, path)]
            with self.stopped(affected), self._store.change() as change:
                folder = self._ensure(change, name, path)
                folder = folder if exclude is None else replace(folder, exclude=tuple(exclude))
                folders.update(change.db, folder)
                self._make_collection(change, name)
        return folder

    def move(self, name: str, folder_id: str, path: str) -> Folder:
        """Changes a watched folder's path.

        If the new path is watched already, the two folders are merged, and each file has the edits of both.
        """
        path, folder = _normalised(path), self.get(name, folder_id)
        if path == folder.path:
            return folder
        self._check_allowed(path)
        return self._move(folder, path)

    def _move(self, folder: Folder, path: str) -> Folder:
        with self._lock:
            others = [each for each in self._stored(folder.collection) if each.key != folder.key]
            same = [each for each in others if each.path == path]
            for other in (each for each in others if each not in same):
                if is_within(path, other.path) or is_within(other.path, path):
                    raise Conflict(
                        f"{folder.collection!r} watches {id_of(other.path)}, which overlaps that path. Choose another path, or unwatch that folder first.",
                        "path",
                    )
            # Drop the permission to read the old path, so that it does not pass to whatever is put there next.
            moved = replace(folder, path=path, allows=next((each.allows for each in same), None))
            with (
                self.stopped([folder, *same]),
                self._service.staging() as staging,
                self._store.change() as change,
            ):
                for other in same:
                    removal.remove_watched(
                        change, other.collection, list(watched_files.in_folder(change.db, other.key))
                    )
                    folders.remove(change.db, other)
                apply_scan.move_folder(change, staging, folder, moved)
        return moved

    def _follow_move(self, name: str, path: str, flagged: Container[str]) -> None:
        """Moves an existing watched folder to `path` if it seems to have moved there.

        It has if `path` is another spelling of its path, or if the old folder is empty or gone and `path` has most of its
        files.
        """
        known = self._stored(name)
        if any(is_within(path, each.path) or is_within(each.path, path) for each in known):
            return
        for folder in (each for each in known if each.path not in flagged):
            with self._store.database.read() as db:
                sample = watched_files.sample(db, folder.key, _FILES_SAMPLED)
            with suppress(OSError):  # A folder whose mount hangs is not treated as moved.
                if Impatient()(_has_moved, folder.path, path, sample):
                    self._move(folder, path)
                    return

    def unwatch(self, name: str, folder_id: str) -> int:
        """Stops watching a folder and removes its items. Returns the number of those items."""
        with self._lock, self.stopped([folder := self.get(name, folder_id)]):
            return removal.unwatch(self._store, folder)

    def drop(self, name: str, deleted_by: Key | None) -> int:
        """Deletes a collection, and stops watching its folders. Only the owner may end a watch."""
        with self._lock:
            if (watched := self._stored(name)) and deleted_by:
                raise NotAllowed(
                    f"{name!r} has a watched folder, so only the server's main key may delete it.",
                    code="key_scope",
                )
            with self.stopped(watched):
                return removal.drop(self._store, name, deleted_by)

    def scan(self, folder: Folder, *, confirm_removals: bool) -> None:
        if watcher := self._running.get(folder.key):
            watcher.requests.add([folder.path], is_awaited=True, confirms_removals=confirm_removals)

    def get(self, name: str, folder_id: str) -> Folder:
        with self._store.database.read() as db:
            return folders.get(db, name, folder_id)

    def reports(self, name: str) -> list[Report]:
        if not (stored := self._stored(name)):
            with self._store.database.read() as db:
                catalog.get(db, name)
        return list(map(self.report, stored))

    def states(self) -> list[tuple[Folder, str | None, int]]:
        """Returns each folder, why it is unavailable, and how many of its removals are held back. It reads no disk."""
        return [
            (each.folder, each.cause, len(each.scanner.held.keys)) for each in list(self._running.values())
        ]

    def report(self, folder: Folder) -> Report:
        watcher = self._running.get(folder.key)
        # Read this before the counts: a scan that ends in between leaves unopened files, which the counts then include.
        is_scanning = watcher is None or watcher.is_scanning
        cause, held = (watcher.cause, watcher.scanner.held) if watcher else (None, Held())
        with self._store.database.read() as db:
            counts, collection = watched_files.counts(db, folder.key), catalog.find(db, folder.collection)
            refused = [
                f
                for f in watched_files.in_state(db, folder.key, State.UNREADABLE, _PROBLEMS_SHOWN)
                if f.error
            ]
            skipped = watched_files.in_state(db, folder.key, State.SKIPPED, _PROBLEMS_SHOWN)
            failed = watched_files.failed_after_opening(db, collection.key, folder.key) if collection else 0
            include = self._service.include_secrets
            is_scanning |= bool(watched_files.to_review(db, folder.key, 1, include_secrets=include))
        problems = [*held.causes.items(), *((file.path, file.error or "") for file in refused)]
        unfollowed = watcher.scanner.unfollowed if watcher else set()
        skips = [(file.path, _UNSUPPORTED if file.version.size else "It is empty.") for file in skipped]
        skips += [(path, _NOT_FOLLOWED) for path in heapq.nsmallest(_PROBLEMS_SHOWN, unfollowed)]
        return Report(
            folder,
            "unavailable" if cause else "scanning" if is_scanning or counts[State.UNOPENED] else "ready",
            cause,
            counts.total(),
            counts[State.UNOPENED],
            counts[State.SKIPPED] + len(unfollowed),
            counts[State.FAILED] + counts[State.UNREADABLE] + failed,
            len(held.keys),
            [(id_of(path), why) for path, why in problems[:_PROBLEMS_SHOWN]],
            [(id_of(path), why) for path, why in skips[:_PROBLEMS_SHOWN]],
            (folder.collection, folder.path) in self._flagged,
        )

    def _stored(self, name: str | None = None) -> list[Folder]:
        with self._store.database.read() as db:
            return folders.every(db, name)

    def _look_at(self, file: File) -> None:
        if watcher := self._running.get(file.folder):
            watcher.requests.add([file.path])

    def _check_allowed(self, path: str) -> None:
        """Raises unless the server may read this folder. A forbidden path gets the same error whether or not it exists."""
        call = Impatient()
        try:
            if call(os.path.realpath, path) not in self._service.mounts.allowed:
                raise NotAllowed(
                    f"The server may not read {shown(id_of(path))}. Start it with --watch for that folder, "
                    "or with --allow-local-files for one above it.",
                    "path",
                )
            call(_real_folder, path)
        except OSError as error:
            raise InvalidInput(_cannot_watch(path, error), "path") from error

    def _take_flag(self, name: str, path: str) -> list[str]:
        """Stores a folder given by --watch. Returns a list with its real path, or an empty list if the folder is unavailable."""
        known = self._stored(name)
        try:
            real_path = Impatient()(_real_folder, path)
        except OSError as error:
            if any(is_within(path, folder.path) for folder in known):  # Its drive may come back.
                return []
            raise SetupError(_cannot_watch(path, error)) from error
        if is_within(real_path, self._service.mounts.allowed.data):
            raise SetupError(
                f"--watch names {path}, which is in the data folder. Watch another folder, or choose another --data."
            )
        if not any(is_within(path, folder.path) and path != folder.path for folder in known):
            try:
                with self._store.change(grows=False) as change:
                    folders.update(change.db, replace(self._ensure(change, name, path), allows=real_path))
            except Conflict as error:
                raise SetupError(error.message) from error
        return [real_path]

    @staticmethod
    def _ensure(change: Change, name: str, path: str) -> Folder:
        """Returns the watched folder at `path`, creating it if need be.

        A new folder absorbs the watched folders inside it, since a file has only one id in a collection.
        """
        known = folders.every(change.db, name)
        for outer in (each for each in known if is_within(path, each.path)):
            if outer.path == path:
                return outer
            raise Conflict(
                f"{name!r} already watches {id_of(outer.path)}, which includes that folder, so its files are indexed already.",
                "path",
            )
        folder = folders.create(change.db, name, path)
        apply_scan.adopt(change, folder)
        for inner in (each for each in known if is_within(each.path, path)):
            if inner.exclude:
                raise Conflict(
                    f"{name!r} watches {id_of(inner.path)}, which is inside that folder and has exclude patterns. Move the patterns to a "
                    ".crossfindignore in the inner folder, clear them with `crossfind watch NAME DIR --exclude ''`, and try again.",
                    "path",
                )
            folders.absorb(change.db, folder, inner)
        return folder


def _cannot_watch(path: str, error: OSError) -> str:
    return f"Cannot watch {id_of(path)}: {str(error.strerror).rstrip('.')}."
