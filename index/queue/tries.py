"""Counts each try at background work before it begins, and undoes the count when it ends.

So a count found at startup marks work that was under way when the process died. Such work is retried without batching. During
its last try all other work waits, so that no item fails because another item crashed the process.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Literal, get_args

from index.errors import DiskFull
from index.storage.database import LISTED, Database, insert, listed

# A row of the queue, or the opening of a watched file. A changed file is not in the queue, so its key is its source's.
Subject = Literal["queue", "open"]

MOST_TRIES = 3
SECONDS_BETWEEN_ASKING = 0.1  # How often a waiting attempt should call `begin` again.
_WANTED_SECONDS = 2  # A waiting last try that stops calling `begin` blocks others this long at most.
_HANG_SECONDS = 600  # An attempt older than this may be hung on a mount, so nothing waits for it.

# Clears the counts of finished work. The process may have died after storing the work but before undoing the count.
_FORGET_FINISHED = """DELETE FROM tries WHERE NOT CASE work
    WHEN 'open' THEN EXISTS (SELECT 1 FROM sources WHERE sources.key = tries.key AND error IS NULL)
    ELSE EXISTS (SELECT 1 FROM queue WHERE queue.key = tries.key AND error IS NULL) END"""


@dataclass(eq=False)
class Attempt:
    """One try at some parts, items or files together."""

    work: Subject
    used: dict[int, int]  # The number of earlier tries, by key.
    is_alone: bool  # Whether all other background work waits for it.
    is_hopeless: bool  # Whether the process died in its last try, so that it must fail without another try.
    to_retry: set[int] = field(default_factory=set)  # The keys for which this try counts as used up.
    began: float = field(default_factory=time.monotonic)


class Tries:
    def __init__(self, database: Database, using_reserve: Callable[[], AbstractContextManager[None]]) -> None:
        self._database, self._using_reserve = database, using_reserve
        with suppress(DiskFull), database.write_unflushed() as db:
            db.execute(_FORGET_FINISHED)
        with database.read() as db:
            sql = "SELECT key, count FROM tries WHERE work = ?"
            self._used: dict[Subject, dict[int, int]] = {
                w: dict(db.execute(sql, (w,))) for w in get_args(Subject)
            }
        self._interrupted = {(work, key) for work, used in self._used.items() for key in used}
        self._lock = threading.Lock()
        self._running: set[Attempt] = set()
        self._way_wanted_until = 0.0
        self._is_closed = False

    def suspects(self, work: Subject) -> Collection[int]:
        """Returns the keys that have used up a try. Each must be tried alone, not in a batch."""
        return self._used[work].keys()

    @property
    def is_way_wanted(self) -> bool:
        """Whether a last try is waiting for the running attempts. If so, a long attempt should store its progress and end."""
        return time.monotonic() < self._way_wanted_until

    def begin(self, work: Subject, keys: Iterable[int]) -> Attempt | None:
        """Begins an attempt.

        Returns None if it has to wait for other attempts, in which case the caller should try again soon.
        """
        with self._lock:
            used = {key: self._used[work].get(key, 0) for key in keys}
            deaths = max((n for key, n in used.items() if (work, key) in self._interrupted), default=0)
            attempt = Attempt(work, used, deaths == MOST_TRIES - 1, deaths >= MOST_TRIES)
            others = [each for each in self._running if attempt.began - each.began < _HANG_SECONDS]
            if self._is_closed or any(each.is_alone for each in others):
                return None
            if attempt.is_alone and others:
                self._way_wanted_until = attempt.began + _WANTED_SECONDS
                return None
            if not attempt.is_alone and self.is_way_wanted:
                return None
            self._write(work, {key: count + 1 for key, count in used.items()})
            self._running.add(attempt)
            self._way_wanted_until = 0
            return attempt

    def end(self, attempt: Attempt, *, is_done: bool) -> None:
        """Ends an attempt. Without `is_done`, the work was stopped or paused, so its counts return to their earlier values."""
        with self._lock:
            if attempt not in self._running:
                return
            self._running.remove(attempt)
            used = attempt.used
            if is_done:
                used = {key: count + 1 if key in attempt.to_retry else 0 for key, count in used.items()}
            for key, count in used.items():
                if count:
                    self._used[attempt.work][key] = count
                else:
                    self._used[attempt.work].pop(key, None)
                    self._interrupted.discard((attempt.work, key))
            try:
                self._write(attempt.work, used)
            except DiskFull:
                with suppress(DiskFull), self._using_reserve():
                    self._write(attempt.work, used)

    def close(self) -> None:
        """Undoes the counts of running attempts, so that a clean shutdown uses up no try even if their work is slow to stop."""
        with self._lock:
            self._is_closed, running = True, list(self._running)
        for attempt in running:
            self.end(attempt, is_done=False)

    def _write(self, work: Subject, counts: dict[int, int]) -> None:
        with self._database.write_unflushed() as db:
            db.execute(f"DELETE FROM tries WHERE work = ? AND key IN {LISTED}", (work, listed(counts)))
            insert(db, "INSERT INTO tries", ((work, key, count) for key, count in counts.items() if count))
