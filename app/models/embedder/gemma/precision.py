"""Chooses the CPU's arithmetic for a tower."""

from typing import NamedTuple

import psutil

from app.models.embedder.kernels import library
from app.models.embedder.options import ModelOptions
from index.errors import SetupError

# What a tower's float32 weights take; the text tower's are held twice.
_FLOAT_BYTES = {"text": 1_100_000_000, "vision": 700_000_000, "audio": 1_200_000_000}
_SHARE_OF_MEMORY = 1 / 6


class Arithmetic(NamedTuple):
    precision: str
    kernels: str | None  # The kernels' instruction set. With None, ONNX Runtime runs the portable graph.


def chosen(options: ModelOptions, tower: str) -> Arithmetic:
    if options.precision == "float32":
        return Arithmetic("float32", None)
    available = library.available() if options.kernels != "none" else ()
    if options.kernels not in ("auto", "none", *available):
        choices = ", ".join(("auto", *available))
        raise SetupError(f"This CPU and install have no {options.kernels!r} kernels. Use {choices} or none.")
    if available:
        return Arithmetic("int8", available[0] if options.kernels == "auto" else options.kernels)
    memory_is_short = _FLOAT_BYTES[tower] > _SHARE_OF_MEMORY * psutil.virtual_memory().total
    return Arithmetic("int8" if options.precision == "int8" or memory_is_short else "float32", None)
