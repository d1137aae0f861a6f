"""Runs a program on the kernels."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from ctypes import c_int
from pathlib import Path

import numpy as np

from app.models.embedder.devices.runner import Feed
from app.models.embedder.interface import Lane
from app.models.embedder.kernels.library import Kernels, Tables
from app.models.embedder.kernels.memory import Weights


class _Program:
    def __init__(self, path: Path) -> None:
        self.weights = Weights(path.with_suffix(".weights"))
        with np.load(path) as file:
            self.tables = Tables(
                file["ops"], file["passes"], file["stages"], self.weights.bytes, file["sizes"]
            )
            *self.inputs, self.output = file["names"].tolist()
            *self.input_shapes, self.output_shape = file["shapes"].tolist()


class KernelRunner:
    """Builds and maps its program on first use. Calls may overlap.

    A feed has the program's inputs, and `bounds`: the row at which each sequence starts, and the end of the last.
    Idle weights leave this process's memory, unless they are `resident`. A bulk call that is not alone
    uses one thread, which is more efficient and never waits for another that the system has held back.
    """

    def __init__(
        self, program: Callable[[], Path], kernels: Kernels, threads: int, *, resident: bool = False
    ) -> None:
        self._resident = resident
        self._path = program
        self._kernels = kernels
        self._threads = threads
        self._loading = threading.Lock()
        self._program: _Program | None = None

    @property
    def loaded(self) -> bool:
        return self._program is not None

    def run(self, feed: Feed, lane: Lane) -> Feed:
        with self._loading:
            program = self._program = self._program or _Program(self._path())
        bounds = np.ascontiguousarray(feed["bounds"], np.int64)
        inputs = [np.ascontiguousarray(feed[name], np.float32) for name in program.inputs]
        for name, array, (width, _) in zip(program.inputs, inputs, program.input_shapes, strict=True):
            if array.size < bounds[-1] * width:  # The kernels would read past its end.
                raise ValueError(f"{name} is too short for {bounds[-1]} rows.")
        width, pooling = program.output_shape
        output = np.empty((1, bounds[-1] // pooling, width), np.float32)
        abandoned = c_int(False)
        lane.check(interrupt=lambda: setattr(abandoned, "value", True))
        threads = self._threads if lane.urgent or lane.alone else 1
        with nullcontext() if self._resident else program.weights.released_when_idle():
            self._kernels.run(program.tables, [*inputs, output], bounds, threads, abandoned)
        lane.check()
        return {program.output: output}
