"""The kernels' memory. It is kept from one call to the next, and goes back to the system once it has been idle for a while."""

import mmap
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

IDLE_SECONDS = 3.0
_HUGE_PAGE = 2 << 20


class _IdleMappings:
    """Mappings that no call is using. A thread releases their pages in time, and ends when none is left."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._since: dict[mmap.mmap, float] = {}  # The oldest is first.
        self._is_sweeping = False

    def add(self, mapping: mmap.mmap) -> None:
        with self._lock:
            self._since.pop(mapping, None)
            self._since[mapping] = time.monotonic()
            if not self._is_sweeping:
                threading.Thread(target=self._sweep, name="idle-memory", daemon=True).start()
                self._is_sweeping = True

    def remove(self, mapping: mmap.mmap) -> None:
        with self._lock:
            self._since.pop(mapping, None)

    def take(self, size: int) -> mmap.mmap | None:
        """Removes the smallest mapping that has `size` bytes, or else the smallest of all."""
        with self._lock:
            if not self._since:
                return None
            mapping = min(self._since, key=lambda idle: (len(idle) < size, len(idle)))
            del self._since[mapping]
        return mapping

    def _sweep(self) -> None:
        while (wait := self._release_oldest()) is not None:
            time.sleep(wait)

    def _release_oldest(self) -> float | None:
        """Returns how long to wait before trying again, or None if nothing is idle."""
        with self._lock:
            if not self._since:
                self._is_sweeping = False
                return None
            oldest, since = next(iter(self._since.items()))
            if (wait := since + IDLE_SECONDS - time.monotonic()) > 0:
                return wait
            del self._since[oldest]
        oldest.madvise(mmap.MADV_DONTNEED)
        return 0


_workspaces, _weights = _IdleMappings(), _IdleMappings()


def _prefer_huge_pages(mapping: mmap.mmap) -> mmap.mmap:
    with suppress(AttributeError, OSError):  # Only Linux has them, and not every build of it.
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping


@contextmanager
def workspace(size: int) -> Iterator[NDArray[np.uint8]]:
    """Lends working memory. All towers share these, as a page that is new to the process costs a fault and must be cleared."""
    mapping = _workspaces.take(size)
    # One that is too small is dropped, so there are never more of them than calls that have overlapped.
    if mapping is None or len(mapping) < size:
        try:
            mapping = _prefer_huge_pages(mmap.mmap(-1, size + -size % _HUGE_PAGE, mmap.MAP_PRIVATE))
        except OSError as error:
            raise MemoryError from error
    try:
        yield np.frombuffer(mapping, np.uint8)
    finally:
        _workspaces.add(mapping)


class Weights:
    """A file that is mapped, so every thread and process shares one copy, which the system can drop when memory is short."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._mapping = _prefer_huge_pages(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        self.bytes = np.frombuffer(self._mapping, np.uint8)

    @contextmanager
    def released_when_idle(self) -> Iterator[None]:
        """The pages stay in the system's cache. A release during another thread's call only makes that call map them again."""
        _weights.remove(self._mapping)
        try:
            yield
        finally:
            _weights.add(self._mapping)
