"""Starts a fresh Python process, and exchanges pickled messages with it.

The readers' pool (app/media/isolation.py) and the card's process (app/models/embedder/card/card_process.py) are built on it.
"""

import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_STANDARD_ERROR = 2

# What a channel raises once either side has ended.
BROKEN = (EOFError, OSError, ValueError, pickle.UnpicklingError)


class Channel:
    """One end of a connection to another process.

    Any thread may send, and one thread at a time may receive. Calls raise one of `BROKEN` once the other process ends in any
    way.
    """

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._reader, self._writer = self._socket.makefile("rb"), self._socket.makefile("wb")
        self._sending = threading.Lock()

    def set_timeout(self, seconds: float) -> None:
        """After this, a call that waits longer than `seconds` raises TimeoutError, and the channel cannot be used again."""
        self._socket.settimeout(seconds)

    def send(self, message: object) -> None:
        with self._sending:
            pickle.dump(message, self._writer, pickle.HIGHEST_PROTOCOL)
            self._writer.flush()

    def receive(self) -> Any:
        return pickle.load(self._reader)

    def cut(self) -> None:
        """Shuts the socket down, which wakes any call waiting at either end, even if the other process is stuck in the kernel."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.cut()
        for each in (self._writer, self._reader, self._socket):
            with suppress(OSError):
                each.close()


def start(
    main: Callable[..., None], channels: int = 1, environment: Mapping[str, str] | None = None
) -> tuple["subprocess.Popen[bytes]", list[Channel]]:
    """Starts a process that calls `main` with its ends of the channels. Returns the process and the parent's ends.

    What the process prints goes to standard error.
    """
    pairs = [socket.socketpair() for _ in range(channels)]
    ours, theirs = [Channel(one.detach()) for one, _ in pairs], [other.fileno() for _, other in pairs]
    code = (
        f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import Channel; "
        f"from {main.__module__} import {main.__name__} as main; main(*map(Channel, {theirs}))"
    )
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", code],
            stdin=subprocess.DEVNULL,
            stdout=_STANDARD_ERROR,
            pass_fds=theirs,
            env=environment,
            start_new_session=True,  # Only the parent gets Ctrl-C, so that it can finish its calls.
        )
    finally:
        for _, other in pairs:
            other.close()
    return process, ours


@cache
def give_way() -> None:
    """Gives this process the lowest CPU priority. Where Linux shares the CPU out by session, the session's is lowered too."""
    os.nice(19)
    with suppress(OSError, AttributeError):
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text("19")
