"""Loads the model in the background, so that the server answers from its first moment."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from PIL import Image

from app.models.embedder.download_progress import under_way
from app.models.embedder.inputs import Input, Picture, Segment, Sound
from app.models.embedder.interface import Embedder, ModelInfo
from app.models.embedder.scheduler import Priority, Scheduler
from index.errors import CrossfindError, NotReady
from index.records.types import Space

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 20  # Enough for a warm start, and less than any client's timeout.
_PROBE_SECONDS = 5


def space_of(info: ModelInfo) -> Space:
    return Space(info.name, info.revision, info.prompt("query"), info.prompt("document"), info.dimensions)


class ModelHost:
    def __init__(self, load: Callable[[], Embedder]) -> None:
        self.loaded: Future[Scheduler] = Future()
        # Marked as running, so that a waiter that gives up cannot cancel it.
        self.loaded.set_running_or_notify_cancel()
        self._closing = threading.Event()
        threading.Thread(target=self._run, args=(load,), name="model", daemon=True).start()

    @property
    def scheduler(self) -> Scheduler | None:
        return self.loaded.result() if self.loaded.done() and not self.loaded.exception() else None

    async def ready(self, patience: float | None = _PATIENCE_SECONDS) -> Scheduler:
        if not self.loaded.done():
            with suppress(Exception):
                async with asyncio.timeout(patience):
                    await asyncio.wrap_future(self.loaded)
        if scheduler := self.scheduler:
            return scheduler
        raise NotReady("The model is still loading. A first start downloads it, which takes a few minutes.")

    def status(self) -> dict[str, Any]:
        scheduler = self.scheduler
        downloads = [asdict(download) for download in under_way()]
        if scheduler is None:
            return {"status": "loading", "device": None, "model": None, "downloads": downloads}
        info = scheduler.embedder.info
        device = scheduler.embedder.status()
        fault = device.get("fault") or scheduler.fault
        status = {
            "status": "error" if fault else "ok",
            "model": info.name,
            "revision": info.revision,
            "downloads": downloads,
        } | device
        faults = {"fault": fault, "last_fault": scheduler.last_fault}
        return status | {"dimensions": info.dimensions, "modalities": info.modalities} | faults

    def close(self) -> None:
        if scheduler := self.scheduler:
            scheduler.close()
        # This comes last: it ends the model's thread, and the processes that the thread has started end with it.
        self._closing.set()

    def _run(self, load: Callable[[], Embedder]) -> None:
        started, scheduler = time.monotonic(), None
        try:
            scheduler = Scheduler(load())
            probe(scheduler).result()
        except BaseException as error:
            if not isinstance(error, CrossfindError):
                log.exception("The model failed to load")
            if scheduler:
                scheduler.close()
            self.loaded.set_exception(error)
            return
        device = scheduler.embedder.status()["device"]
        log.info(
            "%s is ready on %s, after %.1f s",
            scheduler.embedder.info.name,
            device,
            time.monotonic() - started,
        )
        self.loaded.set_result(scheduler)
        # A client that heeds /health sends nothing to a faulty device, so the device is probed from here to notice its
        # recovery.
        while not self._closing.wait(_PROBE_SECONDS):
            if scheduler.fault or scheduler.embedder.status().get("fault"):
                wait([probe(scheduler)], timeout=60)


def probe(scheduler: Scheduler, modality: str = "text", priority: Priority = Priority.QUERY) -> Future[Any]:
    """Submits a tiny input to that modality's tower. Its key is unique, so that the result never comes from the cache."""
    segment: Segment = "ready"
    if modality == "audio":
        segment = Sound(np.zeros(1600, np.float32))
    elif modality != "text":
        segment = Picture(
            Image.new("RGB", (48, 48)), min(scheduler.embedder.info.image_budgets, default=None)
        )
    prepared = scheduler.embedder.preparer.prepare(Input((segment,)))
    return scheduler.submit([replace(prepared, key=b"probe %d" % time.monotonic_ns())], priority)[0]
