"""Runs native code in child processes, so that a file that swells, crashes or hangs harms only itself."""

import math
import os
import pickle
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext, suppress
from typing import TypeVar

from app.media import child

T = TypeVar("T")

_MOST_IDLE = 4
# A child reads files that anyone may have made, so it gets only the variables that Python and its libraries need.
_NEEDED_VARIABLES = re.compile(
    r"PATH|HOME|LANG|LANGUAGE|TZ|TMPDIR|(PYTHON|LC_|LD_|DYLD_|MALLOC_|OMP_|OPENBLAS_|FONTCONFIG_|XDG_|QEMU_).*"
)
_OWN_VARIABLES = re.compile(r"(CROSSFIND|LOCALAI)_.*")  # The server's keys are among them.


class _Thread(threading.local):
    serves_queries = False


_thread = _Thread()


def serve_queries() -> None:
    """From now on, this thread's calls go to children that do no bulk work, and wait for no bulk call."""
    _thread.serves_queries = True


class Stopped(Exception):
    """A child ended without an answer. The message completes "The reader ..."."""


class OutOfMemory(Stopped):
    pass


class Crashed(Stopped):
    pass


class ChildPool:
    """Each call has a child to itself. Children start on demand, and end when idle or when this process does.

    With `keeps_one`, the first child for queries and the first for bulk work stay when they are idle.
    With `downloads`, children get the environment that the model hub needs, with its token and proxies.
    """

    def __init__(
        self,
        children: int,
        memory_bytes: int,
        cpu_seconds: float,
        idle_seconds: float = 15,
        *,
        keeps_one: bool = False,
        downloads: bool = False,
    ) -> None:
        self._limits = memory_bytes, cpu_seconds
        self._idle_seconds, self._keeps_one, self._downloads = idle_seconds, keeps_one, downloads
        # For a hang that uses no CPU. A busy machine must not reach it.
        self._wait_seconds = 10 * cpu_seconds
        self._turns = threading.Semaphore(children)
        self._idle: dict[bool, list[_Child]] = {False: [], True: []}  # By whether they serve queries.
        self._kept: dict[bool, _Child] = {}
        self._lock = threading.Lock()
        self._started: list[_Child] = []
        self._is_closed = False

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        """The child imports the function's module, which should be light. Its exceptions are raised here."""
        with nullcontext() if _thread.serves_queries else self._turns, closing(Lease(self)) as lease:
            return lease.run(function, *arguments)

    def stream(self, function: Callable[..., Iterator[T]], *arguments: object) -> Generator[T, None, None]:
        """For a generator. The limits of time hold for each of its values."""
        with closing(Lease(self)) as lease:
            yield from (
                reply.value for reply in lease.replies(function, arguments) if reply.kind == "yielded"
            )

    def close(self) -> None:
        """Calls that are under way fail at once."""
        self._is_closed = True
        for each in self._started:
            each.kill()

    def _start(self, for_queries: bool) -> "_Child":
        if self._is_closed:
            raise ChildProcessError("The server is stopping.")
        with self._lock:
            is_kept = self._keeps_one and not ((kept := self._kept.get(for_queries)) and kept.is_alive)
            arguments = *self._limits, math.inf if is_kept else self._idle_seconds, int(for_queries)
            started = _Child(list(map(str, arguments)), self._environment(), self._wait_seconds)
            self._started = [*(each for each in self._started if each.is_alive), started]
            if is_kept:
                self._kept[for_queries] = started
        started.wait_until_ready()
        if self._is_closed:
            started.kill()
        return started

    def _environment(self) -> dict[str, str]:
        if self._downloads:
            return {name: value for name, value in os.environ.items() if not _OWN_VARIABLES.fullmatch(name)}
        return {name: value for name, value in os.environ.items() if _NEEDED_VARIABLES.fullmatch(name)}

    def _take_idle(self, for_queries: bool) -> "_Child | None":
        with suppress(IndexError):
            while True:
                if (process := self._idle[for_queries].pop()).is_alive:
                    return process
                process.end()
        return None


class Lease:
    """One child for several calls, which may leave something open in it. They must not count on that."""

    def __init__(self, pool: ChildPool) -> None:
        self._pool = pool
        self._child: _Child | None = None
        self._has_grown = False
        self._for_queries = _thread.serves_queries

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        *_, reply = self.replies(function, arguments)
        result: T = reply.value
        return result

    def replies(self, function: Callable[..., object], arguments: object) -> Iterator[child.Reply]:
        request, reply = pickle.dumps((function, arguments)), None
        # A used child may have just gone idle, or hold memory from other files. Only a new one is proof.
        process, self._child = self._child or self._pool._take_idle(self._for_queries), None
        with suppress(Crashed, OutOfMemory):
            reply = process.ask(request) if process else None
        if process is None or reply is None:
            process = self._pool._start(self._for_queries)
            reply = process.ask(request)
        try:
            while reply.kind in ("yielded", "progress"):
                yield reply
                reply = process.ask(None)
        except BaseException:
            process.kill()
            raise
        self._child, self._has_grown = process, reply.has_grown
        if reply.kind == "error":
            raise reply.value
        yield reply

    def close(self) -> None:
        process, self._child = self._child, None
        idle = self._pool._idle[self._for_queries]
        if process and (self._has_grown or len(idle) >= _MOST_IDLE):
            process.end()
        elif process:
            idle.append(process)


class _Child:
    def __init__(self, arguments: list[str], environment: dict[str, str], wait_seconds: float) -> None:
        start = f"import sys; sys.path[:] = {sys.path!r}; from {child.__name__} import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", start, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the parent, which finishes its calls.
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._wait_seconds = wait_seconds
        self._asked_at: float | None = None
        self._is_overdue = False
        self._ended = threading.Event()
        threading.Thread(target=self._reap, name="reap-child", daemon=True).start()
        threading.Thread(target=self._kill_when_overdue, name="watch-child", daemon=True).start()

    def wait_until_ready(self) -> None:
        try:
            pickle.load(self._replies)
        except EOFError as error:  # No file is to blame.
            raise ChildProcessError(f"A reader's process did not start (status {self.end()}).") from error

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    def ask(self, request: bytes | None) -> child.Reply:
        """With no request, the next reply to the last one."""
        self._asked_at = time.monotonic()
        try:
            if request:
                pickle.dump(request, self._requests)
                self._requests.flush()
            reply: child.Reply = pickle.load(self._replies)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            status = self.end()
            if status == child.OUT_OF_MEMORY:
                raise OutOfMemory("needs too much memory") from error
            if status == child.OUT_OF_TIME or self._is_overdue:
                raise Stopped("takes too long") from error
            raise Crashed(f"crashes (status {status})") from error
        finally:
            self._asked_at = None
        return reply

    def kill(self) -> None:
        self._process.kill()

    def end(self) -> int:
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()
        return self._process.wait()

    def _reap(self) -> None:
        self._process.wait()
        self._ended.set()

    def _kill_when_overdue(self) -> None:
        while not self._ended.wait(self._wait_seconds / 10):
            if (since := self._asked_at) and time.monotonic() - since > self._wait_seconds:
                self._is_overdue = True
                self.kill()
