"""All embedding passes through here: texts are packed, queries go first, abandoned work is dropped."""

import logging
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from app.models.embedder.interface import Abandoned, Embedder, Lane, Prepared
from app.runtime.threads import yield_to_queries
from index.errors import CrossfindError, DeviceFault, InvalidInput
from index.vectors import Floats

log = logging.getLogger(__name__)

_REMEMBERED = 4096


class Priority(IntEnum):
    QUERY = 0
    MEDIA_QUERY = 1  # A query with media. It takes seconds, so it has a lane of its own.
    SHORT = 2  # A short text that may be a query: clients of the embeddings API seldom say.
    BULK = 3


_URGENT = (Priority.QUERY, Priority.MEDIA_QUERY)
_QUERY_LANES = [(priority,) for priority in _URGENT]
_BULK_LANE = (Priority.SHORT, Priority.BULK)


class Result(Future[Floats]):
    seconds = 0.0  # Its share of its batch's time on the device.


@dataclass
class _Task:
    input: Prepared
    result: Result


class Scheduler:
    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self.tokens_embedded = 0
        self.device_seconds = 0.0
        self.fault: str | None = None  # Why the latest batch failed.
        self.last_fault: str | None = None  # Kept after a recovery.
        self._lock = threading.RLock()
        # A condition for each lane, so that a query wakes only the thread that will run it.
        self._has_work = {
            priorities: threading.Condition(self._lock) for priorities in (*_QUERY_LANES, _BULK_LANE)
        }
        self._waiting: dict[Priority, deque[_Task]] = {priority: deque() for priority in Priority}
        self._running: dict[Lane, Priority] = {}
        self._recent: OrderedDict[bytes, Floats] = OrderedDict()
        self._closed = False
        lanes = [*_QUERY_LANES, *[_BULK_LANE] * embedder.bulk_workers]
        self._workers = [
            threading.Thread(target=self._work, args=(lane,), name="embed", daemon=True) for lane in lanes
        ]
        for worker in self._workers:
            worker.start()

    def submit(self, inputs: Sequence[Prepared], priority: Priority) -> list[Result]:
        """A future unit vector for each input. Cancelling one drops its work."""
        tasks = [_Task(prepared, Result()) for prepared in inputs]
        with self._lock:
            if priority is Priority.SHORT and not self._busy_with(Priority.QUERY, Priority.SHORT):
                # One short text may use the query lane, but a flood of them may not.
                priority = Priority.QUERY
            for task in tasks:
                if (known := self._recent.get(task.input.key)) is not None:
                    task.result.set_result(known)
                elif priority is Priority.QUERY and task.input.has_media:
                    self._waiting[Priority.MEDIA_QUERY].append(task)
                else:
                    self._waiting[priority].append(task)
            for priorities, has_work in self._has_work.items():
                has_work.notify(sum(len(self._waiting[p]) for p in priorities))
        return [task.result for task in tasks]

    def queue_depths(self) -> Counter[Priority]:
        with self._lock:
            return Counter(
                priority
                for priority, tasks in self._waiting.items()
                for task in tasks
                if not task.result.cancelled()
            )

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for lane in self._running:
                lane.abandon()
            for has_work in self._has_work.values():
                has_work.notify_all()
        for worker in self._workers:
            worker.join()
        self.embedder.close()

    def _busy_with(self, *priorities: Priority) -> bool:
        return any(self._waiting[priority] or priority in self._running.values() for priority in priorities)

    def _work(self, priorities: tuple[Priority, ...]) -> None:
        if Priority.BULK in priorities:
            yield_to_queries()
        while True:
            with self._lock:
                self._has_work[priorities].wait_for(
                    lambda: self._closed or any(self._waiting[p] for p in priorities)
                )
                if self._closed:
                    return
                priority = next(p for p in priorities if self._waiting[p])
                batch = self._pack(self._waiting[priority])
                if not batch:
                    continue
                lane = Lane(urgent=priority in _URGENT, alone=not self._busy_with(*Priority))
                self._running[lane] = priority
            self._run(batch, lane)

    def _pack(self, waiting: deque[_Task]) -> list[_Task]:
        """The next batch: one input with media, or as many texts as fit."""
        batch: list[_Task] = []
        tokens = 0
        while waiting:
            task = waiting[0]
            if task.result.cancelled():
                waiting.popleft()
                continue
            tokens += task.input.tokens
            if batch and (task.input.has_media or tokens > self.embedder.batch_tokens):
                break
            batch.append(waiting.popleft())
            if task.input.has_media:
                break
        return batch

    def _run(self, batch: list[_Task], lane: Lane) -> None:
        def abandon_if_unwanted(_: Future[Floats]) -> None:
            if all(task.result.cancelled() for task in batch):
                lane.abandon()

        for task in batch:
            task.result.add_done_callback(abandon_if_unwanted)
        started = time.perf_counter()
        outcomes = self._embed(batch, lane)
        seconds, tokens = time.perf_counter() - started, sum(task.input.tokens for task in batch)
        with self._lock:
            del self._running[lane]
            self.device_seconds += seconds
            for task, outcome in zip(batch, outcomes, strict=False):
                if isinstance(outcome, np.ndarray):
                    task.result.seconds = seconds * task.input.tokens / max(1, tokens)
                    self.tokens_embedded += task.input.tokens
                    self._recent[task.input.key] = outcome
            while len(self._recent) > _REMEMBERED:
                self._recent.popitem(last=False)
            if outcomes:
                self.fault = next((o.message for o in outcomes if isinstance(o, DeviceFault)), None)
                self.last_fault = self.fault or self.last_fault
        for task, outcome in zip(batch, outcomes, strict=False):
            with suppress(InvalidStateError):  # Cancelled meanwhile.
                if isinstance(outcome, np.ndarray):
                    task.result.set_result(outcome)
                else:
                    task.result.set_exception(outcome)

    def _embed(self, batch: list[_Task], lane: Lane) -> Sequence[Floats | CrossfindError]:
        try:
            return [_checked(row) for row in self.embedder.embed([task.input for task in batch], lane)]
        except Abandoned:
            return []
        except CrossfindError as error:
            # One input may be to blame, so each is tried again alone.
            if isinstance(error, InvalidInput) and len(batch) > 1:
                alone = [outcome for task in batch for outcome in self._embed([task], lane)]
                return alone if len(alone) == len(batch) else []
            # Each input gets its own copy of the error, as every request adds its own location to it.
            return [type(error)(error.message, error.param, error.code) for _ in batch]
        except Exception as error:
            log.exception("The model failed")
            return [DeviceFault(f"The model failed with {type(error).__name__}; see the log.") for _ in batch]


def _checked(vector: Floats) -> Floats | DeviceFault:
    length = np.sqrt(np.einsum("i,i", vector, vector))
    if not 0 < length < np.inf:
        return DeviceFault("The device returned an invalid vector (NaN, infinity or zero) for this input.")
    return np.asarray(vector / length)
