"""The main loop of a process that `isolation` starts. It answers pickled calls, and enforces its own limits."""

import math
import os
import pickle
import queue
import signal
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

from app.runtime import memory
from app.runtime.child_process import Channel

OUT_OF_MEMORY, OUT_OF_TIME = 71, 72  # Exit statuses.
_WATCH_SECONDS = 0.004
_TRIM_SECONDS = 1  # A child that has been idle this long gives back the memory of its last picture.


class Reply(NamedTuple):
    kind: Literal["result", "error", "yielded", "progress"]
    value: Any = None
    # The child uses over half of its memory limit. Native libraries do not give memory back, so the child is replaced.
    has_grown: bool = False


class _Call:
    """The state of the call in progress. Outside a child process, setting these values has no effect."""

    extra_bytes = 0
    progressed_at = 0.0  # In CPU seconds.
    send: Callable[[Reply], None] | None = None
    is_needed = False
    is_query = False


def allow_memory(extra_bytes: int) -> None:
    """Raises the memory limit for an input that is known to be ordinary, until this call or the `stay` ends."""
    _Call.extra_bytes = max(_Call.extra_bytes, extra_bytes)


def stay(is_needed: bool) -> None:
    """Sets whether this child waits for its next call with no idle timeout, because it holds something open for that call."""
    _Call.is_needed = is_needed


def serves_queries() -> bool:
    return _Call.is_query


def note_progress() -> None:
    """Starts this call's time limits anew."""
    if _Call.send and time.process_time() > _Call.progressed_at + 1:
        _Call.progressed_at = time.process_time()
        _Call.send(Reply("progress"))


def main(parent: Channel) -> None:
    memory_bytes, cpu_seconds, idle_seconds, _Call.is_query = parent.receive()
    with suppress(OSError):  # If the machine runs out of memory, Linux ends this process and not the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    # A service manager sends SIGTERM to every process. The child ignores it, so that the parent can finish its calls.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    send = _Call.send = parent.send
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(parent, requests), daemon=True).start()
    process, reply = psutil.Process(), Reply("result")
    with suppress(queue.Empty, ConnectionError):
        while True:
            send(reply)
            del reply
            request, done = _next(requests, math.inf if _Call.is_needed else idle_seconds), threading.Event()
            _Call.extra_bytes = _Call.extra_bytes if _Call.is_needed else 0
            _Call.progressed_at = time.process_time()
            threading.Thread(
                target=_watch, args=(process, memory_bytes, cpu_seconds, done), daemon=True
            ).start()
            reply = _call(request, send)._replace(has_grown=process.memory_info().rss > memory_bytes / 2)
            done.set()
            del request
    os._exit(0)


def _next(requests: "queue.SimpleQueue[bytes]", idle_seconds: float) -> bytes:
    """Raises queue.Empty once the child has been idle for too long."""
    with suppress(queue.Empty):
        return requests.get(timeout=min(idle_seconds, _TRIM_SECONDS))
    memory.trim()
    return requests.get(timeout=max(idle_seconds - _TRIM_SECONDS, 0) if idle_seconds < math.inf else None)


def _call(request: bytes, send: Callable[[Reply], None]) -> Reply:
    try:
        function, arguments = pickle.loads(request)
        result = function(*arguments)
        if not isinstance(result, Generator):
            return Reply("result", result)
        for value in result:
            _Call.progressed_at = time.process_time()
            send(Reply("yielded", value))
        return Reply("result")
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except Exception as error:
        return Reply("error", error)


def _receive(parent: Channel, requests: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            requests.put(parent.receive())
    finally:
        os._exit(0)


def _watch(process: Any, memory_bytes: float, cpu_seconds: float, done: threading.Event) -> None:
    """Ends the process if the call exceeds its memory or CPU time.

    An rlimit would not do: PDFium would leave out a picture that it cannot allocate, and report success.
    """
    while not done.wait(_WATCH_SECONDS):
        if process.memory_info().rss > memory_bytes + _Call.extra_bytes:
            os._exit(OUT_OF_MEMORY)
        if time.process_time() > _Call.progressed_at + cpu_seconds:
            os._exit(OUT_OF_TIME)
