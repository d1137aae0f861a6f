"""One thread for each folder. It scans when something happens and at intervals, and opens files in between."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress

from app.media.in_place import Unavailable
from app.models.embedder.interface import Abandoned, Embedder
from app.models.inference.model import space_of
from app.runtime.shifts import Interrupted, Shift
from app.service import Service
from app.sync import apply_scan, quiet_period
from app.sync.context import FolderContext
from app.sync.events import Events
from app.sync.file_opener import Opener, files_to_open
from app.sync.requests import Requests
from app.sync.scanner import Scanner, is_filled
from index.errors import CrossfindError, Stale
from index.records import watched_files
from index.records.folders import Folder
from index.records.watched_files import File, State

log = logging.getLogger(__name__)

_GLANCE_SECONDS = 3.0
_BURST_SECONDS = 0.1  # Events within this time of each other go into one scan.
_BUSY_SECONDS = 0.5
# The rest between scans of the whole folder: its minimum in seconds, and its multiples of the last scan's CPU and elapsed
# time.
_SHORTEST_REST, _REST_WITH_EVENTS = 10.0, 600.0
_REST_PER_CPU_SECOND, _REST_PER_SECOND = 250, 20
_LONGEST_WAIT_FOR_OTHERS = 20.0


class Watcher:
    def __init__(self, service: Service, folder: Folder, everyone: Callable[[], list["Watcher"]]) -> None:
        self.folder = folder
        self._service, self._everyone = service, everyone
        self._mount = service.mounts.by_folder[folder.key]
        self._context = FolderContext(service, folder)
        self._events = Events(folder.path)
        self.requests = Requests(folder.path, self._events.wake)
        self.scanner = Scanner(self._context, self._events, self._may_have_moved)
        # An error in the server itself. A mount's errors are kept in `_mount`.
        self._fault: str | None = None
        self._is_busy = False
        self._opening: Generator[None, None, None] | None = None
        self._glanced: object = None
        self._is_paused = service.pause.shift.has_ended
        self._next_glance = self._next_scan = self._next_whole_scan = self._rest = 0.0
        self._others_asked_at = 0.0

    @property
    def cause(self) -> str | None:
        """Why the folder is unavailable, or None."""
        return self._mount.cause or self._fault

    @property
    def is_scanning(self) -> bool:
        return self.requests.is_awaited or self._is_busy

    def start(self) -> None:
        threading.Thread(target=self._run, name="watch", daemon=True).start()

    def stop(self) -> None:
        self._context.shut()
        self._events.wake()

    def _run(self) -> None:
        with closing(self._events), self._service.pause.notifying(self._events.wake):
            while not self._context.stopping.is_set():
                if paths := self._events.wait(self._guarded_step()):
                    if not self.requests.waiting:
                        self._next_scan = max(self._next_scan, time.monotonic() + _BURST_SECONDS)
                    self.requests.add(paths)
                    if not self._opening:
                        self._context.stopping.wait(_BURST_SECONDS)
            self._opening = None

    def _guarded_step(self) -> float:
        cause_before = self.cause
        try:
            return self._step()
        except Abandoned:
            return 0
        except Stale:  # The collection's settings, or the folder's drive, have changed meanwhile.
            self._next_scan = time.monotonic() + _BUSY_SECONDS
        except OSError as error:
            self._mount.absence = error.strerror if isinstance(error, Unavailable) else f"{error.strerror}."
            self._next_scan = time.monotonic() + _GLANCE_SECONDS
        except Exception as error:
            if isinstance(error, CrossfindError):
                self._fault = error.message
            else:
                log.exception("A folder could not be scanned")
                self._fault = "An internal error stopped the scan. The server's log has the details."
            self._next_scan = time.monotonic() + _SHORTEST_REST
        if self.cause and self.cause != cause_before:
            log.warning("A folder of %s is unavailable. `crossfind status` says why.", self.folder.collection)
        self._opening, self._is_busy = None, False
        self.requests.add([self.folder.path])
        self.requests.finish()
        return 0

    def _step(self) -> float:
        """Scans if a scan is due, and opens a slice of files. Returns the seconds to wait for events before the next step."""
        if (scheduler := self._service.model.scheduler) is None:
            return _BURST_SECONDS
        shift = self._service.pause.shift
        if self._is_paused != shift.has_ended:
            self._is_paused, self._opening, self._next_glance = not self._is_paused, None, 0
        if time.monotonic() >= self._next_glance and not (self.cause and self.requests.waiting):
            self._next_glance, glanced = time.monotonic() + _GLANCE_SECONDS, self.scanner.glance()
            if glanced != self._glanced or time.monotonic() >= self._next_whole_scan:
                self._glanced = glanced
                self.requests.add([self.folder.path])
            elif not (self._opening or self.cause) and self._has_files_to_open():
                self.requests.add([])  # After a retry, a reindex or a pause.
        if (request := self.requests.waiting) and (request.is_awaited or time.monotonic() >= self._next_scan):
            self._scan(scheduler.embedder)
        if self._opening and not self._mount.absence:
            # The few files that are opened during a pause have a shift of their own.
            with suppress(StopIteration, Interrupted), (Shift() if self._is_paused else shift).entered():
                next(self._opening)
                return 0
        self._opening = None
        if not self.requests.waiting:
            wake = self._next_glance
        else:
            wake = self._next_scan if self.cause else min(self._next_scan, self._next_glance)
        return max(0, wake - time.monotonic())

    def _scan(self, embedder: Embedder) -> None:
        started, cpu_started, changes = time.monotonic(), time.thread_time(), self._context.changes
        if paths := self._events.wait(0):
            self.requests.add(paths)
        request, root = self.requests.take(), self.folder.path
        opener = Opener(self._context, embedder, self._context.collection(space_of(embedder.info)))
        if (request.is_awaited or self.cause) and self._has(State.UNREADABLE):
            with self._context.change(grows=False) as change:
                watched_files.reopen(change.db, self.folder.key, State.UNREADABLE)
        outcome = self.scanner.scan(request.paths, opener.sha256_of, confirmed=request.confirms_removals)
        self._fault, self._is_busy = None, outcome.is_busy
        if outcome.revisit:
            self.requests.add(
                outcome.revisit, confirms_removals=request.confirms_removals and not outcome.is_done
            )
        self.requests.finish()
        self._opening = self._opening or opener.slices(self._check_folder, only_urgent=self._is_paused)
        now, has_stored = time.monotonic(), self._context.changes != changes
        wait = (_BUSY_SECONDS if outcome.is_busy else quiet_period.SECONDS) if outcome.revisit else 0
        self._next_scan = now + max(wait, 0 if has_stored else 2 * (now - started))
        if root in request.paths:
            if not has_stored:
                cpu_seconds = time.thread_time() - cpu_started
                self._rest = max(_REST_PER_CPU_SECOND * cpu_seconds, _REST_PER_SECOND * (now - started))
            shortest = _REST_WITH_EVENTS if self.scanner.has_all_events else _SHORTEST_REST
            self._next_whole_scan = now + max(shortest, self._rest)

    def _has(self, state: State) -> bool:
        with self._context.read() as db:
            return bool(watched_files.in_state(db, self.folder.key, state, 1))

    def _has_files_to_open(self) -> bool:
        return bool(files_to_open(self._context, 1, only_urgent=self._is_paused))

    def _check_folder(self) -> None:
        """Called after a file could not be read. Raises Stale if the whole folder is empty or unreadable."""
        if not self._mount.patiently(is_filled, self.folder.path):
            raise Stale

    def _may_have_moved(self, gone: Sequence[File], since: float) -> bool:
        """Whether the `gone` files may still turn up as copies in any watched folder. The copies would reuse their vectors."""
        working = {each.folder.key: each for each in self._everyone() if not each.cause}
        behind = [each for each in working.values() if each is not self and each.scanner.settled_at < since]
        if self._others_asked_at < since:
            self._others_asked_at = time.monotonic()
            for other in behind:
                other.requests.add([] if other.scanner.has_all_events else [other.folder.path])
        is_early = time.monotonic() - since < _LONGEST_WAIT_FOR_OTHERS
        if any(is_early or not other.scanner.covered_at for other in behind):
            return True
        return apply_scan.hurry_copies(self._context, gone, working.keys())
