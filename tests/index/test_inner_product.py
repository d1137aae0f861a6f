"""The distance that the install compiles into hnswlib."""

import ctypes
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from index.hnsw import hnswlib
from tests.servers import ROOT

# Every remainder of the widest loop, which takes 64 numbers at a time, and the model's own sizes.
WIDTHS = [*range(1, 130), 256, 512, 768]


def instruction_set():
    name = ctypes.CDLL(hnswlib.__file__).crossfind_instruction_set
    name.restype = ctypes.c_char_p
    return name().decode()


def test_distances_are_right_at_every_width():
    for width in WIDTHS:
        vectors = np.random.default_rng(width).standard_normal((8, width), np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        index = hnswlib.Index("ip", width)
        index.init_index(len(vectors))
        index.add_items(vectors, num_threads=1)
        (found,), (distances,) = index.knn_query(vectors[0], len(vectors))
        exact = 1 - vectors[found].astype(np.float64) @ vectors[0]
        assert np.abs(exact - distances).max() < 1e-6, width


@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc/cpuinfo")
def test_the_widest_registers_of_this_cpu_are_used():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {
        "avx512": {"avx512f"},
        "avx2": {"avx2", "fma"},
        "avx": {"avx"},
        "sse2": {"sse2"},
        "neon": {"asimd"},
    }
    assert instruction_set() == next((name for name in needs if needs[name] <= flags), "generic")


@pytest.mark.parametrize(
    ("cpu", "wanted"), [("Nehalem", "sse2"), ("SandyBridge", "avx"), ("Haswell", "avx2")]
)
@pytest.mark.slow
def test_the_same_build_runs_on_an_older_cpu(cpu, wanted):
    qemu = shutil.which("qemu-x86_64-static") or shutil.which("qemu-x86_64")
    if not qemu or platform.machine() != "x86_64":
        pytest.skip("Needs an x86-64 machine with qemu-user-static")
    script = """
import ctypes
from index.hnsw import hnswlib
index = hnswlib.Index("ip", 85)
index.init_index(1)
index.add_items([list(range(85))])
name = ctypes.CDLL(hnswlib.__file__).crossfind_instruction_set
name.restype = ctypes.c_char_p
print(name().decode(), index.knn_query([[2] * 85])[1].item())
"""
    command = [qemu, "-cpu", cpu, sys.executable, "-c", script]
    # This variable would make NumPy use instructions that the emulated CPU lacks.
    environment = {name: value for name, value in os.environ.items() if name != "OPENBLAS_CORETYPE"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == [wanted, str(1.0 - 2 * sum(range(85)))], done.stderr
