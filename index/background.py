"""A background task that runs when poked."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10.0


def set_thread_niceness(niceness: int) -> None:
    """Lowers the calling thread's priority. Threads that it starts inherit the priority."""
    if sys.platform == "linux":  # Elsewhere niceness belongs to the whole process.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)


class BackgroundTask:
    def __init__(
        self, name: str, work: Callable[[], float], period: float | None = None, *, niceness: int = 0
    ) -> None:
        """`work` returns the seconds to wait before it may run again.

        With a `period`, it also runs periodically without a poke. `niceness` is added to that of the process.
        """
        self._period, self._niceness = period, niceness
        self.stopping = threading.Event()
        self._work = work
        self._wanted = threading.Event()
        self._thread = threading.Thread(target=self._loop, name=name, daemon=True)
        self._thread.start()

    def poke(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        self.stopping.set()
        self._wanted.set()
        self._thread.join()

    def _loop(self) -> None:
        if self._niceness:
            set_thread_niceness(os.nice(0) + self._niceness)
        while True:
            self._wanted.wait(self._period)
            if self.stopping.is_set():
                return
            self._wanted.clear()
            try:
                rest = self._work()
            except Exception as error:
                log.warning("%s failed, and will be tried again: %s", self._thread.name, error)
                self.poke()
                rest = _RETRY_SECONDS
            if self.stopping.wait(rest):
                return
