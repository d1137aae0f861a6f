"""Counts the instructions that one layer takes on each set of Arm kernels, under qemu. The counts are not times."""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from app.models.embedder.gemma import transformer
from app.models.embedder.gemma.balances import neutral
from app.models.embedder.gemma.graph import Heads
from app.models.embedder.gemma.kernel_graph import KernelGraph
from app.models.embedder.interface import Lane
from app.models.embedder.kernels.runner import KernelRunner
from bench.arm.emulated_kernels import CPUS, EmulatedKernels
from bench.table import markdown
from index.vectors import Floats

_noise = np.random.default_rng(0).standard_normal


@dataclass(frozen=True)
class Layer:
    """It has a tower's shapes and random weights, as no branch depends on a value."""

    label: str
    width: int
    heads: Heads
    rows: tuple[int, ...]

    def matrices(self) -> dict[str, tuple[int, int]]:
        queries, keys = self.heads.queries * self.heads.size, self.heads.keys * self.heads.size
        outputs = {"q": queries, "k": keys, "v": keys, "gate": 4 * self.width, "up": 4 * self.width}
        shapes = {f"{name}_proj": (count, self.width) for name, count in outputs.items()}
        return shapes | {"o_proj": (self.width, queries), "down_proj": (self.width, 4 * self.width)}

    def weight(self, name: str) -> Floats:
        norm = self.heads.size if name.endswith(("q_norm", "k_norm")) else self.width
        return _noise(self.matrices().get(name.rpartition(".")[2], norm), np.float32)

    def products(self, rows: int) -> int:
        attention = 2 * rows * self.heads.queries * self.heads.size
        return rows * (attention + sum(outputs * inputs for outputs, inputs in self.matrices().values()))


LAYERS = (
    Layer("Text, {} tokens", 512, Heads(4, 2, 256, 512), rows=(20, 200)),
    Layer("A picture, {} patches", 768, Heads(12, 12, 64), rows=(630,)),
)


def count(kernels: EmulatedKernels, layer: Layer, path: Path) -> list[int]:
    widths = {"x": layer.width, "cos": layer.heads.size // 2, "sin": layer.heads.size // 2}
    g = KernelGraph(path, kernels, SimpleNamespace(take=neutral))
    x, cos, sin = (g.input(name, [1, "rows", width]) for name, width in widths.items())
    g.save("y", transformer.layer(g, x, layer.weight, layer.heads, (cos, sin)), [1, "rows", layer.width])
    runner, counts = KernelRunner(lambda: path, kernels, threads=1), []
    for rows in layer.rows:
        kernels.instructions = 0
        feed = {name: _noise((1, rows, width), np.float32) for name, width in widths.items()}
        runner.run(feed | {"bounds": np.array([0, rows])}, Lane())
        counts.append(kernels.instructions)
    return counts


def main() -> None:
    argparse.ArgumentParser("python -m bench.arm", description=__doc__).parse_args()
    table = []
    with tempfile.TemporaryDirectory() as name:
        sets = [EmulatedKernels(kernels, Path(name)) for kernels in CPUS]
        for layer in LAYERS:
            columns = [count(kernels, layer, Path(name, "layer")) for kernels in sets]
            for rows, *counts in zip(layer.rows, *columns, strict=True):
                cells = [f"{each / 1e6:.1f} ({layer.products(rows) / each:.1f})" for each in counts]
                table.append([layer.label.format(rows), *cells])
    print(markdown(["One layer: millions of instructions (products an instruction)", *CPUS], table))


if __name__ == "__main__":
    main()
