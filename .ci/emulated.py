"""Checks the crossfind that check-arm has installed: its reference vectors, hnswlib, and a server."""

import argparse
import asyncio
import ctypes
import json
import os
import platform
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import smoke

from app.maintenance import verification
from app.models.embedder import reference
from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from app.models.embedder.scheduler import Scheduler
from index.hnsw import hnswlib

MIN_COSINES = {"int8": verification.MIN_COSINE, "float32": reference.MIN_COSINE}
SHORTEST = ("query", "wide", "speech")  # One for each tower.


def check_vectors(precision: str, cases: list[reference.Case]) -> bool:
    cache = Path(os.environ["CROSSFIND_CACHE"])
    passed = True
    with closing(
        Scheduler(load_embedder(ModelOptions(device="cpu", precision=precision, cache=cache)))
    ) as scheduler:
        for case in cases:
            started = time.process_time()
            found = asyncio.run(verification.verify(scheduler, case))
            fault = found.error or found.skipped
            matches = not fault and found.cosine >= MIN_COSINES[precision]
            passed &= matches
            verdict = f"{fault or f'cosine {found.cosine:.6f}'}{'' if matches else '  FAILED'}"
            print(f"{precision:8}{case.name:18}{time.process_time() - started:5.0f} s of CPU  {verdict}")
        for name, tower in scheduler.embedder.status()["towers"].items():
            print(f"{precision:8}{name} tower: {json.dumps(tower)}")
    return passed


def check_hnswlib() -> None:
    instruction_set = ctypes.CDLL(hnswlib.__file__).crossfind_instruction_set
    instruction_set.restype = ctypes.c_char_p
    smoke.expect(instruction_set() == b"neon", f"hnswlib's inner product is {instruction_set()}, not NEON.")
    for width in (5, 130, 256):  # Also widths that do not fill the last register.
        vectors = np.random.default_rng(0).standard_normal((200, width), np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        index = hnswlib.Index("ip", width)
        index.init_index(len(vectors))
        index.add_items(vectors)
        found, distances = index.knn_query(vectors[0], 10)
        error = np.abs(1 - vectors[found[0]].astype(np.float64) @ vectors[0] - distances[0]).max()
        smoke.expect(
            found[0, 0] == 0 and error < 1e-6, f"At width {width}, hnswlib gave {found}, off by {error}."
        )
    print("hnswlib's distances are right.")


def main() -> None:
    cases = {case.name: case for case in reference.load_cases()}
    parser = argparse.ArgumentParser("check-arm", description=__doc__)
    parser.add_argument("--precisions", nargs="+", choices=MIN_COSINES, default=list(MIN_COSINES))
    parser.add_argument("--cases", nargs="*", choices=cases, default=SHORTEST)
    parser.add_argument("--no-server", action="store_true")
    given = parser.parse_args()

    sys.stdout.reconfigure(line_buffering=True)
    smoke.expect(platform.machine() == "aarch64", f"This Python is for {platform.machine()}.")
    print(f"== {platform.machine()}, as a {os.environ['QEMU_CPU']}")
    check_hnswlib()
    chosen = [cases[name] for name in given.cases]
    failed = [precision for precision in given.precisions if chosen and not check_vectors(precision, chosen)]
    if not given.no_server:
        smoke.main(str(Path(sys.executable).with_name("crossfind")))
    smoke.expect(not failed, f"Vectors differ from the reference in {' and '.join(failed)}.")


if __name__ == "__main__":
    main()
