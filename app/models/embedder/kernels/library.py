"""Finds the compiled kernels that this CPU runs, and calls them."""

import ctypes
import logging
import platform
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_int64, c_void_p
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.models.embedder.kernels import memory
from app.models.embedder.kernels.compiler import INSTRUCTION_SETS, LIBRARIES, digest
from index.vectors import Floats

log = logging.getLogger(__name__)


@cache
def available() -> tuple[str, ...]:
    """The instruction sets that are compiled and that this CPU has, the quickest first."""
    known = INSTRUCTION_SETS.get(platform.machine(), {})
    folder = LIBRARIES / digest()
    try:
        cpu = ctypes.CDLL(str(folder / "cpu.so"))
    except OSError:
        if known:
            log.warning(
                "The CPU's kernels are not compiled, so embedding is slower. Install crossfind again, with a C compiler."
            )
        return ()
    return tuple(name for name in known if (folder / f"{name}.so").exists() and getattr(cpu, f"has_{name}")())


class Tables(NamedTuple):
    """A program, in the order of `struct program` in c/program.h."""

    ops: NDArray[np.int64]
    passes: NDArray[np.int64]
    stages: NDArray[np.int64]
    weights: NDArray[np.uint8]
    sizes: NDArray[np.int64]


class Kernels:
    """The compiled kernels for one instruction set. Every call releases the GIL."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._c = ctypes.CDLL(str(LIBRARIES / digest() / f"{name}.so"))
        for function, result, arguments in (
            (self._c.crossfind_op_code, c_int64, [c_char_p]),
            (self._c.crossfind_matrix_bytes, c_int64, [c_int64] * 2),
            (self._c.crossfind_pack, None, [c_void_p] * 2 + [c_int64] * 3),
            (self._c.crossfind_workspace_bytes, c_int64, [c_void_p] * 2 + [c_int64] * 2),
            (self._c.crossfind_run, None, [c_void_p] * 2 + [c_int64] * 2 + [c_void_p] * 3),
        ):
            function.restype, function.argtypes = result, arguments

    def op_code(self, name: str) -> int:
        code: int = self._c.crossfind_op_code(name.encode())
        if code < 0:
            raise ValueError(f"The kernels have no operation {name!r}.")
        return code

    def pack(self, weight: Floats, terms: int) -> NDArray[Any]:
        """Quantises and packs a weight matrix for the kernels. `weight` is [outputs, inputs], each a multiple of 256."""
        weight = np.ascontiguousarray(weight, np.float32)
        packed = np.empty(terms * self._c.crossfind_matrix_bytes(*weight.shape), np.uint8)
        self._c.crossfind_pack(packed.ctypes.data, weight.ctypes.data, *weight.shape, terms)
        return packed

    def run(
        self,
        tables: Tables,
        given: Sequence[Floats],
        bounds: NDArray[np.int64],
        threads: int,
        abandoned: c_int,
    ) -> None:
        """Setting `abandoned` ends the call early, with the output unfinished."""
        pointers = (table.ctypes.data for table in tables[:4])
        program = np.array([*pointers, len(tables.stages), *tables.sizes], np.int64)
        addresses = np.array([array.ctypes.data for array in given], np.uintp)
        call = program.ctypes.data, bounds.ctypes.data, len(bounds) - 1, threads
        with memory.workspace(self._c.crossfind_workspace_bytes(*call)) as workspace:
            self._c.crossfind_run(
                *call, addresses.ctypes.data, workspace.ctypes.data, ctypes.byref(abandoned)
            )
