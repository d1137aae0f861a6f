"""Chooses the CPU's arithmetic for a tower."""

import platform
from pathlib import Path

import psutil

# With any of these, ONNX Runtime multiplies bytes faster than floats. AVX2 stands for its successors too.
_QUICK_WITH_BYTES = {"avx2", "asimddp"}
# What a tower's float32 weights take; the text tower's are held twice.
_FLOAT_BYTES = {"text": 1_100_000_000, "vision": 700_000_000, "audio": 1_200_000_000}
_SHARE_OF_MEMORY = 1 / 6


def chosen(asked: str, tower: str) -> str:
    if asked != "auto":
        return asked
    memory_is_short = _FLOAT_BYTES[tower] > _SHARE_OF_MEMORY * psutil.virtual_memory().total
    return "int8" if _int8_is_faster() or memory_is_short else "float32"


def _int8_is_faster() -> bool:
    try:
        return not _QUICK_WITH_BYTES.isdisjoint(Path("/proc/cpuinfo").read_text().split())
    except OSError:
        return platform.machine() == "arm64"  # A Mac, whose every Arm CPU has dot products.
