"""Finds moments in a stream that can only be decoded from its start."""

from collections.abc import Callable, Generator
from typing import Generic, TypeVar

T = TypeVar("T")


class Cursor(Generic[T]):
    """Looks up values by time. `start` opens a stream of (seconds, value) in ascending order, which is reopened to go back."""

    def __init__(self, start: Callable[[], Generator[tuple[float, T], None, None]]) -> None:
        self._start = start
        self._stream: Generator[tuple[float, T], None, None] | None = None
        self._current: tuple[float, T] | None = None
        self._asked = 0.0

    def at(self, seconds: float) -> T | None:
        """The first value at or after a moment."""
        if self._stream is None or self._current is None or seconds < self._asked:
            self.close()
            self._stream = self._start()
        self._asked = seconds
        while self._current is None or self._current[0] < seconds:
            self._current = None  # A stream that fails or ends is begun again next time.
            self._current = next(self._stream, None)
            if self._current is None:
                return None
        return self._current[1]

    def close(self) -> None:
        stream, self._stream, self._current = self._stream, None, None
        if stream:
            stream.close()
