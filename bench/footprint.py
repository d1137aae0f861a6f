"""Sets the CPU path against the machine's own limits: its matrix-multiply rate, and its memory. Linux only."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from bench import hardware
from bench.server import Client, serving
from bench.table import markdown, megabytes, timed

# Of the text tower's linear layers, at two operations a weight. Attention is not counted.
FLOP_PER_TOKEN = 2 * 130e6


def matrix_rate() -> float:
    square = np.ones((2048, 2048), np.float32)
    return 2 * 2048**3 / min(timed(np.matmul, square, square) for _ in range(10))


def measure(data: Path, precision: str) -> Iterator[tuple[str, str]]:
    texts = [
        json.loads(line)["text"] for line in (data / "cranfield" / "corpus.jsonl").read_bytes().splitlines()
    ]
    media = [
        {"image": min(data.glob("photos/*.jpg")).read_bytes()},
        {"audio": min(data.glob("speech/*.flac")).read_bytes()},
    ]
    with tempfile.TemporaryDirectory() as cache:
        start = partial(serving, "--precision", precision, "--cache", cache)
        with start() as server:
            Client(server.port).call("/v1/embeddings", {"input": [*texts[:4], *media]})
            yield "Peak memory, first start, building every graph", megabytes(server.memory("VmHWM"))
        with start() as server:
            embed = partial(Client(server.port).call, "/v1/embeddings")
            embed({"input": texts[:8]})
            shares, rates = [], []
            for first in range(8, 104, 32):
                usage = {}
                seconds = timed(lambda: usage.update(embed({"input": texts[first : first + 32]})["usage"]))  # noqa: B023
                rates.append(usage["total_tokens"] / seconds)
                shares.append(rates[-1] * FLOP_PER_TOKEN / matrix_rate())
            yield "Bulk text, tokens a second", f"{median(rates):.0f}"
            yield "As a share of the float32 matrix-multiply rate", f"{median(shares):.0%}"
            yield "Peak memory, text", megabytes(server.memory("VmHWM"))
            embed({"input": media})
            yield "Peak memory, all towers", megabytes(server.memory("VmHWM"))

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
    parser.add_argument("--precision", nargs="+", default=["int8", "float32"])
    arguments = parser.parse_args()
    columns = [dict(measure(arguments.data, precision)) for precision in arguments.precision]
    print(f"{hardware.describe()}; {matrix_rate() / 1e9:.0f} GFLOP/s in float32.\n")
    print(
        markdown(["Measure", *arguments.precision], [[row, *(c[row] for c in columns)] for row in columns[0]])
    )


if __name__ == "__main__":
    main()
