"""Keeps files open between their parts, as a recording can only be decoded from its start."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from app.media import formats
from app.media.reader import Decoder
from app.runtime.limits import Limits
from index.records.types import Medium

_MOST_OPEN = 4  # Each open decoder may hold a child process.


class Decoders:
    def __init__(self, locate: Callable[[str], Path], limits: Limits) -> None:
        self.locate = locate
        self._limits = limits
        self._lock = threading.Lock()
        self._idle: list[tuple[Medium, Decoder]] = []  # Least recently used first.

    @contextmanager
    def opened(self, medium: Medium, *, keep: bool) -> Iterator[Decoder]:
        """Lends a decoder of `medium` to the calling thread alone. With `keep`, it stays open afterwards for the next part."""
        with self._lock:
            found = next((pair for pair in reversed(self._idle) if pair[0] == medium), None)
            if found:
                self._idle.remove(found)
        decoder = (
            found[1] if found else formats.decoder(self.locate(medium.sha256), medium.type, self._limits)
        )
        try:
            yield decoder
        except BaseException:
            decoder.close()
            raise
        if keep:
            with self._lock:
                self._idle.append((medium, decoder))
            self.close(leaving=_MOST_OPEN)
        else:
            decoder.close()

    def close(self, leaving: int = 0) -> None:
        with self._lock:
            surplus = max(0, len(self._idle) - leaving)
            closed, self._idle = self._idle[:surplus], self._idle[surplus:]
        for _, decoder in closed:
            decoder.close()
