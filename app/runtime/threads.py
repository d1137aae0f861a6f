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


class _Thread(threading.local):
    serves_queries = False


this_thread = _Thread()


def serve_queries() -> None:
    """From now on, this thread's calls go to child processes that do no bulk work, and wait for no bulk call."""
    this_thread.serves_queries = True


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

    def close(self) -> None:
        """Lets the threads end. It does not wait for them, because a call to a network mount can hang for ever."""
        self._executor.shutdown(wait=False)


class Pools:
    """Separate pools, so that a queue of uploads never holds up a search. A pool starts its threads on first use."""

    def __init__(self) -> None:
        self.reads = Pool("read", 4)
        self.reranking = Pool("rerank", 1)
        self.writes = Pool("write", 1)
        self.query_decoding = Pool("decode-query", 2)
        # Queries with media neither delay text queries nor wait for bulk decoding.
        self.media_query_decoding = Pool("decode-media-query", 2, serve_queries)
        # A file that is used as a query neither waits behind uploads nor, if it is long, delays picture queries.
        self.example_decoding = Pool("decode-example", 2, serve_queries)
        self.decoding = Pool("decode", 4)
        # A thread for each of the worker's batches, and one to choose them.
        self.background = Pool("background", 6)
        self.transfers = Pool("transfer", 4)
        self.health = Pool("health", 1)
        self.folders = Pool("folder", 2)
        self.media = Pool("media", 4)  # A mount that hangs can hold these up for some seconds.
        self.thumbnails = Pool("thumbnail", 2)
        self.word_boxes = Pool("word-box", 2)  # These may wait seconds for OCR.

    def close(self) -> None:
        for pool in vars(self).values():
            pool.close()
