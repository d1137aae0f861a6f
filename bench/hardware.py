"""Describes the machine, since a figure means nothing without it."""

import platform
import re
from pathlib import Path

import psutil

from app.runtime.threads import cores


def describe() -> str:
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{_processor()}, {cores()} cores, {memory:.0f} GiB, "
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    # x86 names the processor; a Raspberry Pi names the board.
    named = re.search(r"^(?:model name|Model)\s*: (.+)", info.read_text() if info.exists() else "", re.M)
    return named[1].strip() if named else platform.processor() or "unknown processor"
