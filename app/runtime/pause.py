"""The one gate that all background work passes: the owner's pause, and the hours for indexing."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct

from app.runtime.hours import Hours
from app.runtime.shifts import Callbacks, Shift
from index.errors import SetupError
from index.storage import durable

_BY_OWNER = "The server's owner has paused indexing, until `crossfind resume`."
# The clock is read this often, and no timer is set, because a machine with no battery sets its clock after it has started.
_SECONDS_BETWEEN_LOOKS = 1.0


class Paused(Struct):
    """Why background work is paused, and until when."""

    cause: Literal["owner", "hours"]
    message: str
    until: str | None = None  # None until the owner resumes the work.


class Pause:
    """Starts a `Shift` whenever background work may run, and ends the shift when the work must stop."""

    def __init__(self, data: Path, hours: Hours | None = None) -> None:
        self.hours = hours
        self.state: Paused | None = None
        self.shift = Shift()
        self._marker = data / "paused"  # An empty file, so that a full disk can take it.
        self._is_by_owner = self._marker.exists()
        self._ignores_hours_until = 0.0  # After a resume outside the hours: when they next begin.
        self._lock, self._closing, self._listeners = threading.Lock(), threading.Event(), Callbacks()
        self._minute: float | None = None
        self._update()
        if hours:
            threading.Thread(target=self._follow_clock, name="hours", daemon=True).start()

    def pause(self) -> None:
        with self._changing():
            self._is_by_owner = True
            self._marker.touch(0o600)

    def resume(self, *, keep_hours: bool = False) -> None:
        """Lifts the owner's pause. Without `keep_hours`, the work starts even outside the hours, and goes on until they next end."""
        with self._changing():
            self._is_by_owner, self._ignores_hours_until = False, 0
            if self.hours and not keep_hours and not self.hours.include(now := time.time()):
                self._ignores_hours_until = self.hours.next_start(now)
            self._marker.unlink(missing_ok=True)

    def notifying(self, listener: Callable[[], object]) -> AbstractContextManager[None]:
        """Within the block, any thread calls `listener` when the work is paused or resumed."""
        return self._listeners.added(listener)

    def close(self) -> None:
        self._closing.set()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
                durable.sync(self._marker.parent)
            except OSError as error:
                raise SetupError(
                    f"The pause or resume has taken effect, but a restart will undo it, as the data folder cannot be written: {error.strerror}."
                ) from error
            finally:
                self._update()

    def _follow_clock(self) -> None:
        while not self._closing.wait(_SECONDS_BETWEEN_LOOKS):
            with self._lock:
                if time.time() // 60 != self._minute:
                    self._update()

    def _update(self) -> None:
        now, was_paused = time.time(), self.state is not None
        self._minute = now // 60
        if self._is_by_owner:
            self.state = Paused("owner", _BY_OWNER)
        elif self.hours and not self.hours.include(now) and now >= self._ignores_hours_until:
            self.state = _outside(self.hours, now)
        else:
            self.state = None
        if was_paused == (self.state is not None):
            return
        if self.state:
            self.shift.end()
        else:
            self.shift = Shift()
        self._listeners.call()


def _outside(hours: Hours, now: float) -> Paused:
    start = datetime.fromtimestamp(hours.next_start(now)).astimezone()
    message = (
        f"Indexing waits until {start:%H:%M %Z}, as its hours are {hours}. `crossfind resume` starts it now."
    )
    return Paused("hours", message, start.isoformat())
