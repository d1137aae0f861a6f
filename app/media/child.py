"""The main loop of a process that `isolation` starts. It answers pickled calls, and polices itself."""

import os
import pickle
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

OUT_OF_MEMORY, OUT_OF_TIME = 71, 72  # Exit statuses.
_WATCH_SECONDS = 0.004
_extra_bytes = 0


class Reply(NamedTuple):
    result: Any
    error: Exception | None
    is_last: bool  # Native libraries keep what they once used, so a child that has grown is replaced.


def allow_memory(extra_bytes: int) -> None:
    """Raises the bound for the rest of this call, for an input that is known to be ordinary."""
    global _extra_bytes
    _extra_bytes = extra_bytes


def serve() -> None:
    memory_bytes, cpu_seconds, idle_seconds = map(float, sys.argv[1:])
    signal.signal(
        signal.SIGTERM, signal.SIG_IGN
    )  # A service manager signals all; the parent finishes its calls.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not reach the replies.
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests,), daemon=True).start()
    process, reply = psutil.Process(), Reply(None, None, False)
    with suppress(queue.Empty, BrokenPipeError):
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            del reply
            request, done = requests.get(timeout=idle_seconds), threading.Event()
            threading.Thread(
                target=_watch, args=(process, memory_bytes, cpu_seconds, done), daemon=True
            ).start()
            reply = Reply(*_call(request), process.memory_info().rss > memory_bytes / 2)
            done.set()
    os._exit(0)


def _call(request: bytes) -> tuple[Any, Exception | None]:
    allow_memory(0)
    try:
        function, arguments = pickle.loads(request)
        return function(*arguments), None
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    except Exception as error:
        return None, error


def _receive(requests: "queue.SimpleQueue[bytes]") -> None:
    """The pipe closes however the parent ends."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _watch(process: Any, memory_bytes: float, cpu_seconds: float, done: threading.Event) -> None:
    """Under an rlimit, PDFium would leave out the picture that it cannot allocate, and report success."""
    deadline = time.process_time() + cpu_seconds
    while not done.wait(_WATCH_SECONDS):
        if process.memory_info().rss > memory_bytes + _extra_bytes:
            os._exit(OUT_OF_MEMORY)
        if time.process_time() > deadline:
            os._exit(OUT_OF_TIME)
