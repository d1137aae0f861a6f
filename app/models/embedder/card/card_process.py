"""Runs a function in a fresh process, which ends with this one, and is killed if the card hangs in it.

The driver starts only once in a process, can crash it, and writes to its standard output.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any

from app.models.embedder.devices.axcl import with_hex_codes
from app.models.embedder.devices.card_access import seconds_in_turn
from app.runtime.child_process import BROKEN, Channel, start
from index.errors import CrossfindError, DeviceFault

log = logging.getLogger(__name__)

_HANG_SECONDS = 120.0  # The longest turn on the card loads a whole bundle, perhaps from an SD card.
_BEAT_SECONDS = 1.0
_EXIT_SECONDS = 20


@dataclass(frozen=True)
class _Beat:
    seconds_in_turn: float


@dataclass(frozen=True)
class Parent:
    """The child process's connection to its parent."""

    send: Callable[[object], None]
    messages: SimpleQueue[Any]
    channels: tuple[Channel, ...]


class Child:
    """Calls `function(Parent, *arguments)` in a new process. `receive` logs that process's records and raises its errors."""

    def __init__(self, function: Callable[..., None], *arguments: object, channels: int = 0) -> None:
        self._process, (self._control, *self.channels) = start(main, 1 + channels)
        self._control.set_timeout(_HANG_SECONDS)
        self.send((function, arguments, logging.getLogger("app").getEffectiveLevel()))

    def send(self, message: object) -> None:
        with suppress(*BROKEN):  # `receive` reports the failure.
            self._control.send(message)

    def receive(self, patience: float = float("inf")) -> Any:
        """The function's next message. Raises DeviceFault if the process has ended or hangs."""
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            try:
                message = self._control.receive()
            except TimeoutError:
                break
            except BROKEN:
                raise DeviceFault(f"The card's process {self._ending()}. Check axcl-smi and dmesg.") from None
            if isinstance(message, logging.LogRecord):
                message.msg = with_hex_codes(message.msg)
                logging.getLogger(message.name).handle(message)
            elif isinstance(message, CrossfindError):
                raise type(message)(with_hex_codes(message.message))
            elif not isinstance(message, _Beat):
                return message
            elif message.seconds_in_turn > _HANG_SECONDS:
                break
        self._process.kill()
        raise DeviceFault("The card has stopped answering. Check axcl-smi and dmesg.")

    def ask_to_end(self) -> None:
        """Cuts the channels, which makes the process exit. Any thread may call this."""
        for channel in (self._control, *self.channels):
            channel.cut()

    def close(self) -> None:
        """Waits until the process has freed the card."""
        for channel in (self._control, *self.channels):
            channel.close()
        try:
            self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            with suppress(subprocess.TimeoutExpired):  # No signal ends a process that is stuck in the kernel.
                self._process.wait(_EXIT_SECONDS)

    def _ending(self) -> str:
        try:
            status = self._process.wait(1)
        except subprocess.TimeoutExpired:
            return "has ended"
        return f"has ended ({signal.strsignal(-status) if status < 0 else f'status {status}'})"


class _Forwarding(QueueHandler):
    def __init__(self, control: Channel) -> None:
        super().__init__(SimpleQueue())
        self._control = control

    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(*BROKEN):
            self._control.send(record)


def _begin_exit() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.alarm(_EXIT_SECONDS)


def _exit_in_order(*_: object) -> None:
    _begin_exit()
    sys.exit()


def _beat(control: Channel) -> None:
    with suppress(*BROKEN):
        while True:
            control.send(_Beat(seconds_in_turn()))
            time.sleep(_BEAT_SECONDS)


def _listen(control: Channel, messages: SimpleQueue[Any]) -> None:
    with suppress(*BROKEN):
        while True:
            messages.put(control.receive())
    signal.alarm(_EXIT_SECONDS)  # It ends the process even if the main thread is stuck in the driver.
    os.kill(os.getpid(), signal.SIGTERM)


def main(control: Channel, *channels: Channel) -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, _exit_in_order)
    try:
        function, arguments, level = control.receive()
    except BROKEN:
        return

    def send(message: object) -> None:
        with suppress(OSError):  # The parent has gone, and `_listen` ends this process.
            control.send(message)

    logging.getLogger().addHandler(_Forwarding(control))
    logging.getLogger("app").setLevel(level)
    parent = Parent(send, SimpleQueue(), channels)
    threading.Thread(target=_beat, args=(control,), daemon=True).start()
    threading.Thread(target=_listen, args=(control, parent.messages), daemon=True).start()
    try:
        function(parent, *arguments)
    except CrossfindError as error:
        send(error)
    except Exception as error:
        log.exception("The card's process failed")
        send(DeviceFault(f"The card's process failed with {type(error).__name__}; see the log."))
    finally:
        _begin_exit()
