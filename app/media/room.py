"""Lets OCR and speech recognition take turns, because a small machine has no memory for both models at once.

Each of them uses every core, so together they would be no quicker.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from app.runtime.shifts import current_shift

_SECONDS_BETWEEN_LOOKS = 0.05


class Occupant(Protocol):
    def end_idle(self) -> None:
        """Ends the processes that hold the model."""


class Room:
    """An occupant stays for `turn_seconds` if another is waiting, or until it has made no call for `gap_seconds`.

    A change of occupant costs the loading of a model, so the room does not change hands with each call.
    """

    def __init__(self, turn_seconds: float, gap_seconds: float) -> None:
        self._turn_seconds, self._gap_seconds = turn_seconds, gap_seconds
        self._lock = threading.Lock()
        self._occupant: Occupant | None = None
        self._waiting: list[Occupant] = []
        self._calls = 0
        self._entered_at = self._used_at = 0.0

    @contextmanager
    def occupied_by(self, occupant: Occupant) -> Iterator[None]:
        self._waiting.append(occupant)
        try:
            while not self._admits(occupant):
                current_shift().check()
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        finally:
            self._waiting.remove(occupant)
        try:
            yield
        finally:
            with self._lock:
                self._calls, self._used_at = self._calls - 1, time.monotonic()

    def _admits(self, occupant: Occupant) -> bool:
        with self._lock:
            now = time.monotonic()
            is_over = now - self._entered_at >= self._turn_seconds
            if occupant is self._occupant:
                if is_over and any(each is not occupant for each in list(self._waiting)):
                    return False
            elif self._calls or (self._occupant and not is_over and now - self._used_at < self._gap_seconds):
                return False
            else:
                if self._occupant:
                    self._occupant.end_idle()
                self._occupant, self._entered_at = occupant, now
            self._calls += 1
            return True


MODEL_ROOM = Room(turn_seconds=60, gap_seconds=1)
