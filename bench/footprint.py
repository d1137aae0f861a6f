"""Sets the CPU path against the machine's own limits: its peak rate in int8, and its memory. Linux only."""

import argparse
import ctypes
import json
import platform
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from app.models.embedder.card.survey import described_machine
from app.models.embedder.kernels import compiler, library
from app.runtime.threads import cores
from bench.server import Client, serving
from bench.table import markdown, megabytes, timed

_ROUNDS = 20_000_000


def text_operations(tokens: int) -> float:
    """At two a product: the linear layers' weights, then attention in 20 local and 4 global layers."""
    return 2 * tokens * (130e6 + 2 * (20 * 1024 * min(tokens, 1025) + 4 * 2048 * tokens))


def picture_operations(tokens: int) -> float:
    """The vision tower's 16 layers at nine patches a token, and then the text tower."""
    patches = 9 * tokens
    return 2 * patches * (151e6 + 2 * 16 * 768 * patches) + text_operations(tokens)


def peak_rate(folder: Path, kernels: str) -> float:
    """Operations a second on all cores, with nothing read from memory."""
    flags = compiler.INSTRUCTION_SETS[platform.machine()][kernels]
    source, compiled = Path(__file__).with_name("peak.c"), folder / "peak.so"
    command = ["cc", "-O3", "-shared", "-fPIC", *flags, "-I", compiler.SOURCES, source, "-o", compiled]
    subprocess.run(command, check=True)
    multiply = ctypes.CDLL(str(compiled)).multiply_in_registers
    multiply.restype, multiply.argtypes = ctypes.c_double, [ctypes.c_int64, ctypes.c_void_p]
    seeds = np.random.default_rng(0).integers(0, 256, (cores(), 4096), np.uint8)
    done: list[float] = []
    with ThreadPoolExecutor(cores()) as pool:

        def on_every_core() -> None:
            done[:] = pool.map(lambda own: multiply(_ROUNDS, own.ctypes.data), seeds)

        seconds = min(timed(on_every_core) for _ in range(10))
    return sum(done) / seconds


def _rates(
    embed: Callable[[object], dict], batches: list[list], count: Callable[[int], float]
) -> tuple[float, float]:
    """Tokens a second, and operations a second. Each input's tokens are read afterwards, from the server's memory."""
    tokens, operations = [], []
    for batch in batches:
        seconds = timed(embed, {"input": batch})
        lengths = [embed({"input": [one]})["usage"]["total_tokens"] for one in batch]
        tokens.append(sum(lengths) / seconds)
        operations.append(sum(map(count, lengths)) / seconds)
    return median(tokens), median(operations)


def measure(data: Path, arithmetic: str) -> Iterator[tuple[str, str]]:
    """`arithmetic` is an instruction set, `portable` for int8 without kernels, or `float32`."""
    kernels = arithmetic if arithmetic in library.available() else "none"
    flags = "--precision", "float32" if arithmetic == "float32" else "int8", "--kernels", kernels
    photos = [[{"image": path.read_bytes()}] for path in sorted(data.glob("photos/*.jpg"))[1:4]]
    texts = [
        json.loads(line)["text"] for line in (data / "cranfield" / "corpus.jsonl").read_bytes().splitlines()
    ]
    media = [
        {"image": min(data.glob("photos/*.jpg")).read_bytes()},
        {"audio": min(data.glob("speech/*.flac")).read_bytes()},
    ]
    with tempfile.TemporaryDirectory() as cache:
        start = partial(serving, *flags, "--cache", cache)
        with start() as server:
            Client(server.port).call("/v1/embeddings", {"input": [*texts[:4], *media]})
            yield "Peak memory, first start, building every graph", megabytes(server.memory("VmHWM"))
        with start() as server:
            embed = partial(Client(server.port).call, "/v1/embeddings")
            embed({"input": texts[:8]})
            tokens, text_rate = _rates(embed, [texts[n : n + 32] for n in range(8, 104, 32)], text_operations)
            yield "Bulk text, tokens a second", f"{tokens:.0f}"
            yield "Peak memory, text", megabytes(server.memory("VmHWM"))
            embed({"input": media})
            _, picture_rate = _rates(embed, photos, picture_operations)
            yield "Peak memory, all towers", megabytes(server.memory("VmHWM"))
            rates = text_rate, picture_rate
            yield "GOP/s: bulk text; pictures", "; ".join(f"{rate / 1e9:.0f}" for rate in rates)
            peak = kernels != "none" and peak_rate(Path(cache), kernels)
            shares = (
                "; ".join(f"{rate / peak:.0%}" for rate in rates) + f" of {peak / 1e9:.0f}" if peak else ""
            )
            yield "As shares of these instructions' peak", shares

            def per_token(tokens: int, first: int) -> float:
                return (
                    timed(
                        embed,
                        {"input": " ".join(texts[first : first + 60]), "truncate_prompt_tokens": tokens},
                    )
                    / tokens
                )

            ratio = median(per_token(4096, first) / per_token(512, first) for first in (200, 300, 400))
            yield "Time a token, at 4,096 against 512", f"{ratio:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.footprint", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER", help="see docs/figures.md")
    choices = [*library.available(), "portable", "float32"]
    parser.add_argument("--only", nargs="+", choices=choices, default=choices)
    arguments = parser.parse_args()
    columns = [dict(measure(arguments.data, arithmetic)) for arithmetic in arguments.only]
    print(f"{described_machine()}.\n")
    print(markdown(["Measure", *arguments.only], [[row, *(c[row] for c in columns)] for row in columns[0]]))


if __name__ == "__main__":
    main()
