"""Keeps slow work off the event loop, and bulk work out of the way of queries."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_BULK_NICENESS = 15


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def yield_to_queries() -> None:
    """Lower the calling thread's priority. Threads that it starts inherit it."""
    if sys.platform == "linux":  # Elsewhere niceness belongs to the whole process.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _BULK_NICENESS)


class Pool:
    def __init__(self, name: str, workers: int, initializer: Callable[[], None] | None = None) -> None:
        self.workers = workers
        self._executor = ThreadPoolExecutor(workers, thread_name_prefix=name, initializer=initializer)

    async def run(
        self, function: Callable[..., T], *arguments: object, on_cancel: Callable[[], None] | None = None
    ) -> T:
        """Runs `function` in the pool, and returns its result.

        On cancellation, it waits for a call that has begun, so that the caller may then remove the call's files. `on_cancel`
        may tell that call to stop early.
        """
        call = self._executor.submit(function, *arguments)
        try:
            return await asyncio.wrap_future(call)
        except asyncio.CancelledError:
            if on_cancel:
                on_cancel()
            if not call.cancel():
                with suppress(Exception):
                    await asyncio.wrap_future(call)
            raise


# Separate pools, so that a queue of uploads never holds up a search.
READS = Pool("read", 4)
RERANKING = Pool("rerank", 1)
WRITES = Pool("write", 1)
QUERY_DECODING = Pool("decode-query", 2)
DECODING = Pool("decode", 4)
BACKGROUND = Pool("background", 6)  # A thread for each of the worker's batches, and one to choose them.
TRANSFERS = Pool("transfer", 4)
HEALTH = Pool("health", 1)
FOLDERS = Pool("folder", 2)
MEDIA = Pool("media", 4)  # A mount that hangs can hold these up for some seconds.
THUMBNAILS = Pool("thumbnail", 2)
