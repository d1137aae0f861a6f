"""Runs a graph on ONNX Runtime."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import onnxruntime

from app.models.embedder.devices.runner import Feed
from app.models.embedder.interface import Lane
from app.runtime import memory
from app.runtime.threads import yield_to_queries


class OnnxRunner:
    """Builds and loads its graph on first use."""

    def __init__(self, graph: Callable[[], Path], threads: int, *, background: bool) -> None:
        self._graph = graph
        self._threads = threads
        self._background = background
        self._loading = threading.Lock()
        self._session: Any = None

    @property
    def loaded(self) -> bool:
        return self._session is not None

    def _load(self) -> None:
        with self._loading:
            if self._session is None:
                # The session's threads inherit the priority of the thread that makes it.
                with ThreadPoolExecutor(
                    1, initializer=yield_to_queries if self._background else None
                ) as maker:
                    self._session = maker.submit(self._open).result()
                memory.trim()

    def _open(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 4
        # Input lengths vary with every call, so ONNX Runtime's memory plans, one for each shape, would only pile up.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(str(self._graph()), options, providers=["CPUExecutionProvider"])

    def run(self, feed: Feed, lane: Lane) -> Feed:
        self._load()
        options = onnxruntime.RunOptions()
        options.log_severity_level = 4
        lane.check(interrupt=lambda: setattr(options, "terminate", True))
        try:
            inputs = {declared.name: feed[declared.name] for declared in self._session.get_inputs()}
            outputs = self._session.run(None, inputs, options)
        finally:
            lane.check()
        return {
            output.name: value for output, value in zip(self._session.get_outputs(), outputs, strict=True)
        }
