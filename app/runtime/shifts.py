"""Stops background work part of the way through, even while a thread waits for a child process."""

import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

T = TypeVar("T")


class Interrupted(BaseException):
    """The shift has ended. This is no Exception, so that no handler mistakes it for a fault of the file in hand."""


class Callbacks:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callbacks: dict[object, Callable[[], object]] = {}

    @contextmanager
    def added(self, callback: Callable[[], object]) -> Iterator[None]:
        """The callback must not block. It is never called once the block has ended."""
        with self._lock:
            self._callbacks[key := object()] = callback
        try:
            yield
        finally:
            with self._lock:
                del self._callbacks[key]

    def call(self) -> None:
        with self._lock:
            for callback in self._callbacks.values():
                callback()


class Shift:
    """A stretch of time in which background work may run. Once it has ended, it never starts again."""

    def __init__(self) -> None:
        self.has_ended = False
        self._callbacks = Callbacks()

    def end(self) -> None:
        self.has_ended = True
        self._callbacks.call()

    def check(self) -> None:
        if self.has_ended:
            raise Interrupted

    @contextmanager
    def on_end(self, stop: Callable[[], object]) -> Iterator[None]:
        """Calls `stop` if the shift has ended, or ends within the block."""
        with self._callbacks.added(stop):
            if self.has_ended:
                stop()
            yield

    async def awaiting(self, work: Coroutine[object, object, T]) -> T:
        """Returns the result of `work`. If the shift ends first, cancels the work and raises Interrupted."""
        import asyncio  # Child processes import this module too, and have no use for asyncio.

        task, caller = asyncio.create_task(work), asyncio.current_task()
        try:
            with self.on_end(partial(task.get_loop().call_soon_threadsafe, task.cancel)):
                return await task
        except asyncio.CancelledError:
            if caller and not caller.cancelling():
                self.check()
            raise

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Within the block, this is the thread's `current_shift`, whose end kills the child processes that the thread calls.

        Raises Interrupted if the shift has ended already.
        """
        self.check()
        before, _thread.shift = _thread.shift, self
        try:
            yield
        finally:
            _thread.shift = before


class _Thread(threading.local):
    shift = Shift()  # The work of a request is never paused, so its shift never ends.


_thread = _Thread()


def current_shift() -> Shift:
    return _thread.shift
