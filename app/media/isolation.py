"""Runs native readers in child processes, so that a file that swells, crashes or hangs harms only itself."""

import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from app.media import child

T = TypeVar("T")


class Stopped(Exception):
    """A child ended without an answer. The message completes "The reader ..."."""


class OutOfMemory(Stopped):
    pass


class Crashed(Stopped):
    pass


class ChildPool:
    """Each call has a child to itself. Children start on demand, and end when idle or when this process does."""

    def __init__(
        self, children: int, memory_bytes: int, cpu_seconds: float, idle_seconds: float = 15
    ) -> None:
        self._arguments = [str(value) for value in (memory_bytes, cpu_seconds, idle_seconds)]
        self._wait_seconds = (
            10 * cpu_seconds
        )  # For a hang that uses no CPU. A busy machine must not reach it.
        self._turns = threading.Semaphore(children)
        self._idle: list[_Child] = []

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        """The child imports the function's module, which should be light. Its exceptions are raised here."""
        request = pickle.dumps((function, arguments))
        with self._turns:
            reply = None
            # A used child may have just gone idle, or hold memory from other files. Only a new one is proof.
            with suppress(IndexError, Crashed, OutOfMemory):
                reply = self._ask(self._idle.pop(), request)
            reply = reply or self._ask(_Child(self._arguments), request)
        if reply.error:
            raise reply.error
        result: T = reply.result
        return result

    def _ask(self, process: "_Child", request: bytes) -> child.Reply:
        reply = process.ask(request, self._wait_seconds)
        if reply.is_last:
            process.end()
        else:
            self._idle.append(process)
        return reply


class _Child:
    def __init__(self, arguments: list[str]) -> None:
        start = f"import sys; sys.path[:] = {sys.path!r}; from {child.__name__} import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", start, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the parent, which finishes its calls.
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        threading.Thread(target=self._process.wait, name="reap-child", daemon=True).start()
        try:
            pickle.load(self._replies)
        except EOFError as error:  # No file is to blame.
            raise ChildProcessError(f"A reader's process did not start (status {self.end()}).") from error

    def ask(self, request: bytes, seconds: float) -> child.Reply:
        deadline = threading.Timer(seconds, self._process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            pickle.dump(request, self._requests)
            self._requests.flush()
            reply: child.Reply = pickle.load(self._replies)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            status = self.end()
            if status == child.OUT_OF_MEMORY:
                raise OutOfMemory("needs too much memory") from error
            if status == child.OUT_OF_TIME or deadline.finished.is_set():
                raise Stopped("takes too long") from error
            raise Crashed(f"crashes (status {status})") from error
        finally:
            deadline.cancel()
        return reply

    def end(self) -> int:
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()
        return self._process.wait()
