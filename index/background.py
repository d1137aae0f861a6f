"""A background task that runs when poked."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10.0


class BackgroundTask:
    def __init__(self, name: str, work: Callable[[], float], period: float | None = None) -> None:
        """`work` returns the seconds to wait before it may run again.

        With a `period`, it also runs periodically without a poke.
        """
        self._period = period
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
