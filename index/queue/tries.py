"""Counts each try at background work before it begins, and takes the count back when it ends.

So a count that is there at the start marks work that was under way when the process died. Such work is not batched
again. For its last try all other work waits, so that no item fails for another's fault.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from typing import Literal, get_args

from index.errors import DiskFull
from index.storage.database import LISTED, Database, insert, listed

# Reading or embedding a part, annotating an item, and opening a watched file. The keys are those of parts, items and sources.
Work = Literal["part", "ocr", "speech", "revise", "open"]

MOST_TRIES = 3
SECONDS_BETWEEN_ASKING = 0.1  # For an attempt that has to wait.
_WANTED_SECONDS = 2  # A last try that has stopped asking holds up the others no longer than this.
_HANG_SECONDS = 600  # An older attempt may hang on a mount, and nothing waits for it.

# The process may die after it has stored some work, and before it has taken the count back.
_FORGET_FINISHED = """DELETE FROM tries WHERE NOT CASE work
    WHEN 'part' THEN EXISTS (SELECT 1 FROM parts WHERE parts.key = tries.key AND stage > 0)
    WHEN 'open' THEN EXISTS (SELECT 1 FROM sources WHERE sources.key = tries.key AND error IS NULL)
    ELSE EXISTS (SELECT 1 FROM unannotated WHERE item = tries.key AND error IS NULL) END"""


@dataclass(eq=False)
class Attempt:
    """One try at some parts, items or files together."""

    work: Work
    used: dict[int, int]  # By key: the tries before this one.
    is_alone: bool  # Whether all other background work waits for it.
    is_hopeless: bool  # Whether the process died in its last try. It must then fail without another.
    to_retry: set[int] = field(default_factory=set)  # The keys for which this try is to count.
    began: float = field(default_factory=time.monotonic)


class Tries:
    def __init__(self, database: Database, using_reserve: Callable[[], AbstractContextManager[None]]) -> None:
        self._database, self._using_reserve = database, using_reserve
        with suppress(DiskFull), database.write_unflushed() as db:
            db.execute(_FORGET_FINISHED)
        with database.read() as db:
            sql = "SELECT key, count FROM tries WHERE work = ?"
            self._used: dict[Work, dict[int, int]] = {w: dict(db.execute(sql, (w,))) for w in get_args(Work)}
        self._interrupted = {(work, key) for work, used in self._used.items() for key in used}
        self._lock = threading.Lock()
        self._running: set[Attempt] = set()
        self._way_wanted_until = 0.0
        self._is_closed = False

    def suspects(self, work: Work) -> Collection[int]:
        """The keys that have used up a try. Each needs an attempt of its own."""
        return self._used[work].keys()

    @property
    def is_way_wanted(self) -> bool:
        """Whether a last try waits for the running attempts. A long one should end once it has stored its progress."""
        return time.monotonic() < self._way_wanted_until

    def begin(self, work: Work, keys: Iterable[int]) -> Attempt | None:
        """None while it has to wait for other attempts; ask again soon."""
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
        """Unless it `is_done`, it was stopped or paused, and so has neither used up a try nor cleared a suspect."""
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
        """A clean shutdown takes back the tries that are under way, even if their work is slow to stop."""
        with self._lock:
            self._is_closed, running = True, list(self._running)
        for attempt in running:
            self.end(attempt, is_done=False)

    def _write(self, work: Work, counts: dict[int, int]) -> None:
        with self._database.write_unflushed() as db:
            db.execute(f"DELETE FROM tries WHERE work = ? AND key IN {LISTED}", (work, listed(counts)))
            insert(db, "INSERT INTO tries", ((work, key, count) for key, count in counts.items() if count))
