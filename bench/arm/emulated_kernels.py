"""The Arm kernels behind the interface of `Kernels`. Only the C is emulated, so Python and the portable graphs run at full speed."""

import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from ctypes import c_int
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.models.embedder.kernels import compiler
from app.models.embedder.kernels.library import Tables
from index.vectors import Floats

_COMPILER, _EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64-static"
# A Pi 5's core has no i8mm, so `dotprod` would crash here if it used any.
CPUS = {"dotprod": "cortex-a76", "i8mm": "max,sve=off"}


class EmulatedKernels:
    def __init__(self, name: str, folder: Path) -> None:
        if not (shutil.which(_COMPILER) and shutil.which(_EMULATOR)):
            sys.exit("On Debian, run: sudo apt install gcc-aarch64-linux-gnu qemu-user-static")
        self.name = name
        # Set this to 0, and each `run` adds the instructions that it executes.
        self.instructions: int | None = None
        self._program = folder / name
        self._answers: dict[tuple[object, ...], int] = {}
        flags = *compiler.FLAGS, *compiler.INSTRUCTION_SETS["aarch64"][name]
        sources = "-I", compiler.SOURCES, Path(__file__).with_name("call.c")
        subprocess.run([_COMPILER, *flags, "-static", *sources, "-o", self._program, "-lm"], check=True)

    def op_code(self, name: str) -> int:
        return self._ask("op_code", name)

    def pack(self, weight: Floats, terms: int) -> NDArray[Any]:
        packed = np.zeros(terms * self._ask("matrix_bytes", *weight.shape), np.uint8)
        self._fill(packed, "pack", packed, weight.astype(np.float32), *weight.shape, terms)
        return packed

    def run(
        self,
        tables: Tables,
        given: Sequence[Floats],
        bounds: NDArray[np.int64],
        threads: int,
        abandoned: c_int,
    ) -> None:
        program = *tables[:4], len(tables.stages), *tables.sizes
        self._fill(given[-1], "run", *program, bounds, len(bounds) - 1, threads, abandoned.value, *given)

    def _command(self, arguments: Iterable[object], *options: str) -> list[str]:
        return [_EMULATOR, "-cpu", CPUS[self.name], *options, str(self._program), *map(str, arguments)]

    def _ask(self, *arguments: object) -> int:
        if arguments not in self._answers:
            self._answers[arguments] = int(subprocess.check_output(self._command(arguments)))
        return self._answers[arguments]

    def _fill(self, result: NDArray[Any], *arguments: object) -> None:
        """Makes a call whose arrays travel as files, and reads back the array `result`."""
        with tempfile.TemporaryDirectory() as folder:

            def as_file(array: NDArray[Any]) -> Path:
                return Path(folder, str(id(array)))

            for array in arguments:
                if isinstance(array, np.ndarray):
                    array.tofile(as_file(array))
            words = [as_file(each) if isinstance(each, np.ndarray) else each for each in arguments]
            if self.instructions is None or arguments[0] != "run":
                subprocess.run(self._command(words), check=True)
            else:
                self.instructions += _count(
                    self._command(words, "-d", "in_asm,exec,nochain", "-D", "/dev/stdout")
                )
            result[...] = np.fromfile(as_file(result), result.dtype).reshape(result.shape)


def _count(command: list[str]) -> int:
    """qemu's log lists each block's instructions once, and then has a line each time that the block runs."""
    lengths: dict[int, int] = {}
    runs: Counter[bytes] = Counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as qemu:
        assert qemu.stdout
        block = None
        for line in qemu.stdout:
            if line.startswith(b"Trace"):
                runs[line] += 1
            elif line.startswith(b"IN:"):
                block = None
            elif line.startswith(b"0x"):
                address = int(line.partition(b":")[0], 16)
                block = block or address
                lengths[block] = (address - block) // 4 + 1
    if qemu.returncode:
        raise subprocess.CalledProcessError(qemu.returncode, command)
    return sum(count * lengths[int(line.split(b"/")[1], 16)] for line, count in runs.items())
