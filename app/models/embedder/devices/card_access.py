"""Locks that let one process own a card, and one call at a time use it."""

import fcntl
import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from index.errors import SetupError

DEVICE_NODES = ("/dev/axcl_host", "/dev/ax_mmb_dev", "/dev/msg_userdev")


class CardAbsent(SetupError):
    """There is no driver, no `axengine` or no card. Under `--device auto`, the CPU takes over."""


class CardTaken(SetupError):
    pass


def _lock_folder() -> Path:
    """Returns the folder for the cards' lock files, which is the same for every user and service on the machine."""
    shared = Path(os.environ.get("CROSSFIND_LOCK_FOLDER", "/run/lock"))
    return shared if os.access(shared, os.W_OK) else Path(tempfile.gettempdir())


class Ownership:
    """An exclusive file lock on one card. The system releases it if the process dies."""

    def __init__(self, index: int) -> None:
        path = _lock_folder() / f"crossfind-axcl-{index}.lock"
        # Read-only and without O_CREAT, the only way to open another user's file in a sticky folder.
        try:
            self._descriptor = os.open(
                path, os.O_RDONLY | os.O_NOFOLLOW | (0 if path.exists() else os.O_CREAT)
            )
        except OSError as error:
            raise SetupError(
                f"The card's lock {path} cannot be opened ({error.strerror}). "
                "Remove it, if no other crossfind is running."
            ) from None
        with suppress(PermissionError):  # The file belongs to another user.
            os.fchmod(self._descriptor, 0o644)  # A strict umask must not shut other users out.
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._descriptor)
            raise CardTaken(
                f"Another crossfind owns card {index}. Stop it, or choose another --device."
            ) from None

    def release(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1


_turn_starts: dict[object, float] = {}


def seconds_in_turn() -> float:
    """Returns how long the current call has held the card, or 0 if no call holds it."""
    now = time.monotonic()
    return now - min(_turn_starts.copy().values(), default=now)


class Turns:
    """A lock that serves urgent callers first, and others in the order that they came."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._lines: dict[bool, deque[object]] = {True: deque(), False: deque()}
        self._taken = False

    @contextmanager
    def take(self, *, urgent: bool) -> Iterator[None]:
        ticket = object()
        with self._changed:
            self._lines[urgent].append(ticket)
            try:
                self._changed.wait_for(
                    lambda: not self._taken and (self._lines[True] or self._lines[False])[0] is ticket
                )
            finally:
                self._lines[urgent].remove(ticket)
                self._changed.notify_all()  # If a signal ended this wait, the next caller must be woken.
            self._taken = True
        try:
            _turn_starts[ticket] = time.monotonic()
            yield
        finally:
            _turn_starts.pop(ticket, None)
            with self._changed:
                self._taken = False
                self._changed.notify_all()
