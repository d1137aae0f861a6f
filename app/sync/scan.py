"""One scan: compares a listing with the table of files, and records what differs."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import TypeVar

from app.ingest import locations
from app.media import secret_files
from app.sync import apply_scan, deletion_guard, moves
from app.sync.context import FolderContext
from app.sync.deletion_guard import Held, first_among
from app.sync.lister import Lister, Listing, Wanted, joined
from app.sync.moves import Arrival, Move
from app.sync.quiet_period import Settling
from index.records import watched_files
from index.records.file_versions import version_of
from index.records.watched_files import File, State

T = TypeVar("T")

_FILES_AT_ONCE = 1000
_MOVES_AT_ONCE = 256
_LARGEST_HASHED_AT_ONCE = 1 << 20
_MOST_RECENT = 200  # At most this many of the files that one scan finds are opened ahead of the backlog.


def _batches(values: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (values[first : first + size] for first in range(0, len(values), size))


@dataclass
class Scan:
    """Call `compare`, then `store_arrivals` and, if the missing files have stayed missing, `store_removals`."""

    context: FolderContext
    lister: Lister
    settling: Settling
    sha256_of: Callable[[File], str | None]  # Returns None if the file cannot be read.
    gone: list[File] = field(default_factory=list)
    unfollowed: set[str] = field(default_factory=set)
    waiting: list[Arrival] = field(default_factory=list)  # Arrivals that are left for a later scan.
    moving: set[str] = field(default_factory=set)  # Both paths of each move that is left for a later scan.
    _arrivals: list[Arrival] = field(default_factory=list)
    _started: int = field(default_factory=time.time_ns)
    _recent_left: int = 0

    def compare(self, wanted: Wanted) -> None:
        """Compares the folder with the stored files. New files are stored during the listing, unless they may be moves."""
        folder = self.context.folder.key
        with self.context.read() as db:
            had_files = watched_files.has_any(db, folder)
        self._recent_left = _MOST_RECENT * had_files
        self.settling.begin()
        new: list[File] = []
        seen: set[str] = set()
        for arrival in self._settled_arrivals(wanted, seen):
            if arrival.stored or (had_files and self._has_twin(arrival.file)):
                self._arrivals.append(arrival)
            else:
                new.append(arrival.file)
            if len(new) >= _FILES_AT_ONCE:
                self._store_unopened(new)
                new = []
        self._store_unopened(new)
        with self.context.read() as db:
            for directory in {
                d for path in self.lister.covered for d in watched_files.directories_under(db, folder, path)
            }:
                if directory not in seen:
                    known = watched_files.versions_in(db, folder, directory, None)
                    self.gone += watched_files.by_keys(db, (key for *_, key in known.values()))
        self.gone = list({file.key: file for file in self.gone}.values())

    def _settled_arrivals(self, wanted: Wanted, seen: set[str]) -> Iterator[Arrival]:
        """Yields the new and changed files that have settled, and adds the others to `waiting`.

        The directories that were listed in full are added to `seen`.
        """
        doubtful: list[Arrival] = []
        for listing in self.lister.listings(wanted):
            if listing.names is None:
                seen.add(listing.path)
            self.unfollowed.update(joined(listing.path, name) for name in listing.unfollowed)
            for arrival in self._differences(listing):
                if self.settling.has_settled(arrival.file):
                    yield arrival
                else:
                    doubtful.append(arrival)
        # Check again, since a newer file that was listed later may prove that these have settled.
        for arrival in doubtful:
            if self.settling.has_settled(arrival.file):
                yield arrival
            else:
                self.waiting.append(arrival)

    def _differences(self, listing: Listing) -> Iterator[Arrival]:
        folder = self.context.folder.key
        with self.context.read() as db:
            known = watched_files.versions_in(db, folder, listing.path, listing.names)
            keys = {}  # Of the stored files that differ, by name.
            for name, status in listing.files.items():
                row = known.pop(name, None)
                if row is None or row[:3] != (status.st_size, status.st_mtime_ns, status.st_ctime_ns):
                    keys[name] = row and row[3]
            stored = (
                {file.key: file for file in watched_files.by_keys(db, filter(None, keys.values()))}
                if keys
                else {}
            )
            self.gone += watched_files.by_keys(db, (key for *_, key in known.values())) if known else ()
        for name, key in keys.items():
            before, version = stored.get(key), version_of(listing.files[name])
            if not (before and before.version.is_like(version)):
                file = File(key, folder, joined(listing.path, name), version, listing.mount, self._started)
                file = file._replace(sha256=before.sha256, secrets=before.secrets) if before else file
                yield Arrival(file, before)

    def _has_twin(self, file: File) -> bool:
        with self.context.read() as db:
            return watched_files.has_twin(db, file.folder, file.version)

    def _urgency(self) -> int:
        self._recent_left -= 1
        return apply_scan.RECENT if self._recent_left >= 0 else apply_scan.BACKLOG

    def _store_unopened(self, unopened: Sequence[File], urgency: int | None = None) -> None:
        for batch in _batches(unopened, _FILES_AT_ONCE):
            ranked = [
                apply_scan.ranked(file, self._urgency() if urgency is None else urgency) for file in batch
            ]
            apply_scan.store_unopened(self.context, ranked)

    def store_arrivals(self) -> None:
        """Stores the moves and the changed files.

        A move whose file has not settled is left for a later scan, together with any file that has taken its old path.
        """
        root, everything = self.context.folder.path, self._arrivals + self.waiting
        readable = [file for file in self.gone if not first_among(file.path, root, self.lister.unreadable)]
        found = moves.candidates(everything, readable)
        later = moves.postponed(found, {arrival.file.path for arrival in self.waiting})
        self.moving = {file.path for move in later for file in (move.source, move.arrival.file)}
        self.waiting += [arrival for arrival in self._arrivals if arrival.file.path in self.moving]
        self.gone = [file for file in self.gone if file.path not in self.moving]
        arrivals = [arrival for arrival in self._arrivals if arrival.file.path not in self.moving]
        found = [move for move in found if move.source.path not in self.moving]
        found = [move for move in found if self._is_true(move)]
        found, backups = moves.without_backups(found, everything)
        self._store_moves(found)
        sources = {move.source.key for move in found}
        self.gone = [file for file in self.gone if file.key not in sources]
        done = {arrival.file.path for arrival in chain(backups, (move.arrival for move in found))}
        # An editor's backup is opened first, so that it reuses the old version's vectors before that version is replaced.
        self._store_unopened([arrival.file for arrival in backups], apply_scan.URGENT)
        left = (arrival.file for arrival in arrivals if arrival.file.path not in done)
        self._store_unopened([f._replace(key=None, sha256=None) if f.key in sources else f for f in left])

    def _is_true(self, move: Move) -> bool:
        """Whether a candidate move is real. A small file's hash is compared if its version differs.

        A new file may have reused a deleted file's inode, and been given the same size and time.
        """
        source, file = move.source, move.arrival.file
        if source.version.is_like(file.version) or not _is_hashed_at_once(source):
            return True
        return self.sha256_of(file) == source.sha256

    def _store_moves(self, found: list[Move]) -> None:
        urgency = apply_scan.RECENT if len(found) <= _MOST_RECENT else apply_scan.BACKLOG
        batch: list[tuple[Move, File]] = []
        by_target = {move.arrival.file.path: move for move in found}
        taken = {path: move.source.path for path, move in by_target.items() if move.source.path in by_target}
        for group in moves.in_safe_order(by_target, taken):
            batch += [
                (by_target[path], apply_scan.ranked(_after(by_target[path]), urgency)) for path in group
            ]
            if len(batch) >= _MOVES_AT_ONCE:
                apply_scan.store_moves(self.context, batch)
                batch = []
        if batch:
            apply_scan.store_moves(self.context, batch)

    def store_removals(self, *, is_same_mount: bool, confirmed: bool) -> Held:
        """Removes the missing files, and returns those that the deletion guard holds back.

        Excluded files are never held back, since the user asked for their removal.
        """
        root, lister, held = self.context.folder.path, self.lister, Held(self.lister.unreadable)
        if not confirmed:
            missing = [file for file in self.gone if not first_among(file.path, root, lister.excluded)]
            readable = [file for file in missing if not first_among(file.path, root, lister.unreadable)]
            held.causes = self._doubts(readable, "same" if is_same_mount else "other") | lister.unreadable
            held.keys = {file.key for file in missing if first_among(file.path, root, held.causes)}
            self.gone = [file for file in self.gone if file.key not in held.keys]
        for batch in _batches(self.gone, _FILES_AT_ONCE):
            apply_scan.store_removals(self.context, batch)
        return held

    def _doubts(self, gone: list[File], drive: deletion_guard.Drive) -> dict[str, str]:
        """Returns, by folder, the reason why the removal of its missing files is held back."""
        folder, causes = self.context.folder, {}
        with self.context.read() as db:
            had = partial(watched_files.count_under, db, folder.key)
            for mount, count in Counter(file.path[: file.mount] for file in gone if file.mount).items():
                if count == had(mount):
                    causes[mount] = "Another drive was mounted here, and all of its files have gone."
            lost = (
                f.path for f in gone if all(c.folder != folder.key for c in watched_files.later_copies(db, f))
            )
            for path, doubt in deletion_guard.doubts(
                {folder.path}, lost, had, self.lister.empty, drive
            ).items():
                if not doubt.is_empty:
                    causes.setdefault(path, f"{doubt.lost:,} of its {doubt.had:,} files have gone.")
                elif path == folder.path:
                    causes[path] = "The folder is empty, perhaps because its drive is not mounted."
                else:
                    causes.setdefault(path, f"The folder is empty, but had {doubt.had:,} files.")
        return causes


def _is_hashed_at_once(source: File) -> bool:
    return (
        source.state is State.STORED
        and bool(source.sha256)
        and source.version.size <= _LARGEST_HASHED_AT_ONCE
    )


def _after(move: Move) -> File:
    """Returns a moved file's new record. It is marked as unopened unless the file is certain to give the same items."""
    source, file = move.source, move.arrival.file
    is_done = source.state in (State.STORED, State.SKIPPED)
    is_same = is_done and locations.suffix_of(source.path) == locations.suffix_of(file.path)
    is_same &= not any(secret_files.name_counts(each.path) for each in (source, file)) or (
        locations.name_of(source.path) == locations.name_of(file.path)
    )
    is_proven = source.version.is_like(file.version) or _is_hashed_at_once(source)
    return file._replace(
        key=source.key,
        listed=source.listed,
        state=source.state if is_same and is_proven else State.UNOPENED,
        sha256=source.sha256,
        secrets=source.secrets,
    )
