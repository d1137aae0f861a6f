"""Runs native code in child processes, so that a file that exhausts memory, crashes or hangs does not harm the server."""

import math
import os
import pickle
import re
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext, suppress
from typing import TypeVar
from weakref import WeakSet

from app.media import child
from app.media.room import Room
from app.runtime import child_process
from app.runtime.shifts import current_shift
from app.runtime.threads import this_thread

T = TypeVar("T")

_MOST_IDLE = 4
# A child reads files that anyone may have made, so it gets only the variables that Python and its libraries need.
_NEEDED_VARIABLES = re.compile(
    r"PATH|HOME|LANG|LANGUAGE|TZ|TMPDIR|(PYTHON|LC_|LD_|DYLD_|MALLOC_|OMP_|OPENBLAS_|FONTCONFIG_|XDG_|QEMU_).*"
)
# These are withheld from children, since the server's API keys are among them.
_OWN_VARIABLES = re.compile(r"(CROSSFIND|LOCALAI)_.*")
# Pictures and OCR's tensors are allocated anew each time. With small pages, their page faults take a third of the time.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# The pools whose children are quick to start again, because they hold no model.
_readers = WeakSet["ChildPool"]()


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
    Of the pools that share a `room`, only one has children at a time. That holds for `run`, and not for `stream`.
    Such a child loads a large model, so the idle children that only read files are ended before it starts.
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
        room: Room | None = None,
    ) -> None:
        self._room = room
        self._limits = memory_bytes, cpu_seconds
        self._idle_seconds, self._keeps_one, self._downloads = idle_seconds, keeps_one, downloads
        # A wall-clock timeout, for a hang that uses no CPU. It is long, so that a machine that is only busy does not reach
        # it.
        self._wait_seconds = 10 * cpu_seconds
        self._turns = threading.Semaphore(children)
        self._idle: dict[bool, list[_Child]] = {False: [], True: []}  # By whether they serve queries.
        self._kept: dict[bool, _Child] = {}
        self._lock = threading.Lock()
        self._started: list[_Child] = []
        self._is_closed = False
        if not (room or downloads or keeps_one):
            _readers.add(self)

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        """Calls `function` in a child, and raises its exceptions here. The child imports its module, which should be light."""
        with (
            nullcontext() if this_thread.serves_queries else self._turns,
            self._room.occupied_by(self) if self._room else nullcontext(),
            closing(Lease(self)) as lease,
        ):
            return lease.run(function, *arguments)

    def stream(self, function: Callable[..., Iterator[T]], *arguments: object) -> Generator[T, None, None]:
        """Runs a generator function in a child, and yields its values. The time limits start again with each value."""
        with closing(Lease(self)) as lease:
            yield from (
                reply.value for reply in lease.replies(function, arguments) if reply.kind == "yielded"
            )

    def close(self) -> None:
        """Kills all children, so that calls in progress fail at once."""
        self._is_closed = True
        for each in self._started:
            each.kill()

    def end_idle(self) -> None:
        for for_queries in self._idle:
            while process := self._take_idle(for_queries):
                process.end()

    def _start(self, for_queries: bool) -> "_Child":
        current_shift().check()
        if self._is_closed:
            raise ChildProcessError("The server is stopping.")
        for pool in list(_readers) if self._room else ():
            pool.end_idle()
        with self._lock:
            is_kept = self._keeps_one and not ((kept := self._kept.get(for_queries)) and kept.is_alive)
            arguments = *self._limits, math.inf if is_kept else self._idle_seconds, for_queries
            started = _Child(arguments, self._environment())
            self._started = [*(each for each in self._started if each.is_alive), started]
            if is_kept:
                self._kept[for_queries] = started
        started.wait_until_ready(self._wait_seconds)
        if self._is_closed:
            started.kill()
        return started

    def _environment(self) -> dict[str, str]:
        if self._downloads:
            return {name: value for name, value in os.environ.items() if not _OWN_VARIABLES.fullmatch(name)}
        return _HUGE_PAGES | {
            name: value for name, value in os.environ.items() if _NEEDED_VARIABLES.fullmatch(name)
        }

    def _take_idle(self, for_queries: bool) -> "_Child | None":
        with suppress(IndexError):
            while True:
                if (process := self._idle[for_queries].pop()).is_alive:
                    return process
                process.end()
        return None


class Lease:
    """Reserves one child for several calls. A call may leave something open for the next, but the child may be replaced."""

    def __init__(self, pool: ChildPool) -> None:
        self._pool = pool
        self._child: _Child | None = None
        self._has_grown = False
        self._for_queries = this_thread.serves_queries

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        *_, reply = self.replies(function, arguments)
        result: T = reply.value
        return result

    def replies(self, function: Callable[..., object], arguments: object) -> Iterator[child.Reply]:
        request, reply = pickle.dumps((function, arguments)), None
        # If a reused child fails, the call is tried again in a new child. The reused one may have just exited for being idle,
        # or may hold memory from other files, so its failure does not show that this file is at fault.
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
    def __init__(self, arguments: tuple[object, ...], environment: dict[str, str]) -> None:
        self._process, (self._channel,) = child_process.start(child.main, environment=environment)
        with suppress(*child_process.BROKEN):  # `wait_until_ready` reports the failure.
            self._channel.send(arguments)
        threading.Thread(target=self._process.wait, name="reap-child", daemon=True).start()

    def wait_until_ready(self, wait_seconds: float) -> None:
        """Waits for the child to start, and then limits the wait for each reply to `wait_seconds`."""
        try:
            self._channel.receive()
        except child_process.BROKEN as error:  # No file is to blame.
            raise ChildProcessError(f"A reader's process did not start (status {self.end()}).") from error
        self._channel.set_timeout(wait_seconds)

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    def ask(self, request: bytes | None) -> child.Reply:
        """Sends a request and returns the first reply. With None, returns the next reply to the previous request.

        If the thread's shift ends, the child is killed and this raises Interrupted.
        """
        shift = current_shift()
        try:
            with shift.on_end(self.kill):
                if request:
                    self._channel.send(request)
                reply: child.Reply = self._channel.receive()
        except child_process.BROKEN as error:
            if is_overdue := isinstance(error, TimeoutError):
                self.kill()
            status = self.end()
            shift.check()
            if status == child.OUT_OF_MEMORY:
                raise OutOfMemory("needs too much memory") from error
            if status == child.OUT_OF_TIME or is_overdue:
                raise Stopped("takes too long") from error
            raise Crashed(f"crashes (status {status})") from error
        return reply

    def kill(self) -> None:
        self._process.kill()

    def end(self) -> int:
        self._channel.close()
        return self._process.wait()
