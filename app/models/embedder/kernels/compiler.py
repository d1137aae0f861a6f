"""Compiles the kernels. An install runs this file alone, so it imports only the standard library."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

SOURCES = Path(__file__).with_name("c")
LIBRARIES = Path(__file__).with_name("lib")

_AVX2 = ["-mavx2", "-mfma"]
_AVX512 = [*_AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw"]
_ARM = {
    # GCC would otherwise load so far ahead that the innermost loop's sums no longer fit in the registers.
    "i8mm": ["-march=armv8.2-a+dotprod+i8mm", "-fno-schedule-insns"],
    "dotprod": ["-march=armv8.2-a+dotprod", "-mtune=cortex-a76"],
}
# The quickest first. cpu.c has a test for each.
INSTRUCTION_SETS = {
    "x86_64": {
        "avx512vnni": [*_AVX512, "-mavx512vnni"],
        "avxvnni": [*_AVX2, "-mavxvnni"],
        "avx512": _AVX512,
        "avx2": _AVX2,
    },
    "aarch64": _ARM,
    "arm64": _ARM,
}
FLAGS = ["-std=gnu11", "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fPIC", "-pthread"]


def digest() -> str:
    """It names the libraries' folder, so that a clone never runs what older sources made."""
    sources = sorted([*SOURCES.glob("*.[ch]"), Path(__file__)])
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


def build() -> list[Path]:
    """The libraries that were made. One that fails is reported and left out, as the portable graphs remain."""
    shutil.rmtree(LIBRARIES, ignore_errors=True)
    if not (instruction_sets := INSTRUCTION_SETS.get(platform.machine())):
        return []
    folder = LIBRARIES / digest()
    folder.mkdir(parents=True)
    for name, flags in {"cpu": [], **instruction_sets}.items():
        source = SOURCES / ("kernels.c" if flags else "cpu.c")
        compiler = shlex.split(os.environ.get("CC", "cc"))
        try:
            subprocess.run(
                [*compiler, *FLAGS, *flags, "-shared", source, "-o", folder / f"{name}.so", "-lm"], check=True
            )
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"crossfind is installed without its {name} kernels: {error}", file=sys.stderr)
    return sorted(folder.iterdir())


if __name__ == "__main__":
    print(*build(), sep="\n")
