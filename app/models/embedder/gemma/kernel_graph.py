"""The towers' operations as a program for the kernels."""

from pathlib import Path

import numpy as np

from app.models.embedder.gemma.balances import Balance, Balances, neutral
from app.models.embedder.gemma.graph import Graph, Halving, Heads, Operand, Shape, Tensor
from app.models.embedder.gemma.mel import BINS
from app.models.embedder.kernels.library import Kernels
from app.models.embedder.kernels.program import GROUP, Op, Reach, Value, write_program
from index.vectors import Floats

_CACHE_LINE = 64

_WITH_SHORT_SUMS = ("avx2", "avx512")  # They round more coarsely; see kernels/c/quantise.h.


class KernelGraph(Graph):
    def __init__(self, path: Path, kernels: Kernels, balances: Balances) -> None:
        self._path = path
        self._kernels = kernels
        self._balances = balances
        self._balance_of: dict[Tensor, Balance] = {}
        self._weights = path.with_suffix(".weights")
        self._weights.write_bytes(bytes(_CACHE_LINE))  # An empty file cannot be mapped.
        self._values: dict[Tensor, Value] = {}
        self._ops: list[Op] = []
        # Layers that share an input share its quantised form, within one stage.
        self._quantised: dict[tuple[Tensor, int], Tensor] = {}

    def input(self, name: str, shape: Shape) -> Tensor:
        self._values[name] = Value(shape[-1] if isinstance(shape[-1], int) else 1, given=name)
        return name

    def save(self, name: str, value: Tensor, shape: Shape) -> None:
        self._values[value].given = name
        write_program(self._path, self._ops, self._kernels)

    def add(self, left: Tensor, right: Operand) -> Tensor:
        return self._op("add", left, right)

    def mul(self, left: Tensor, right: Operand) -> Tensor:
        return self._op("mul", left, right)

    def clip(self, x: Tensor, low: Floats, high: Floats) -> Tensor:
        return self._op("clip", x, low, high)

    def sigmoid(self, x: Tensor) -> Tensor:
        return self._op("sigmoid", x)

    def silu(self, x: Tensor) -> Tensor:
        return self._op("silu", x)

    def gelu(self, x: Tensor) -> Tensor:
        return self._op("gelu", x)

    def linear(self, x: Tensor, weight: Floats, *, normed: bool = False) -> Tensor:
        if x not in self._balance_of:
            self._balance_of[x] = self._balances.take(weight.shape[1])
        # With sums in 16 bits and one term here, about one short text in 300 would fall below a cosine of 0.999.
        terms = 2 if self.most_delicate and self._kernels.name in _WITH_SHORT_SUMS else 1
        return self._linear(x, weight, self._balance_of[x], terms)

    def precise_linear(self, x: Tensor, weight: Floats) -> Tensor:
        return self._linear(x, weight, neutral(weight.shape[1]), terms=2)

    def rms_norm(self, x: Tensor, weight: Floats) -> Tensor:
        return self.head_norm(x, weight, 1)

    def head_norm(self, x: Tensor, weight: Floats, heads: int) -> Tensor:
        return self._op("rms_norm", x, np.tile(weight, heads), arguments=[len(weight)], granule=len(weight))

    def rotate(self, x: Tensor, cos: Tensor, sin: Tensor, heads: int, size: int) -> Tensor:
        return self._op("rotate", x, cos, sin, arguments=[size], granule=size)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, heads: Heads) -> Tensor:
        arguments = [heads.queries, heads.keys, heads.size, heads.window or 0]
        return self._op("attend", queries, keys, values, arguments=arguments, reach=Reach.SEQUENCE)

    def pool(self, x: Tensor, count: int, width: int, scale: float) -> Tensor:
        return self.mul(self._op("pool", x, arguments=[count], reach=Reach.NEIGHBOURS, pooling=count), scale)

    def subsample(self, mel: Tensor, valid: Tensor, first: Halving, second: Halving) -> Tensor:
        constants = [
            part for kernel, norm in (first, second) for part in (kernel.transpose(2, 3, 1, 0), norm)
        ]
        arguments = [BINS, len(first.norm), len(second.norm)]
        width = BINS // 4 * len(second.norm)
        return self._op(
            "subsample", mel, valid, *constants, arguments=arguments, reach=Reach.NEIGHBOURS, width=width
        )

    def convolve_causally(self, x: Tensor, kernel: Floats) -> Tensor:
        by_distance = kernel[:, 0, ::-1].T
        return self._op(
            "convolve_causally", x, by_distance, arguments=[len(by_distance)], reach=Reach.NEIGHBOURS
        )

    def attend_causally(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        distance_keys: Floats,
        cap: float,
        allowed: Operand,
    ) -> Tensor:
        distances, _, size = distance_keys.shape
        operands = queries, keys, values, distance_keys, cap
        return self._op("attend_causally", *operands, arguments=[distances, size], reach=Reach.NEIGHBOURS)

    def _linear(self, x: Tensor, weight: Floats, balance: Balance, terms: int) -> Tensor:
        """Adds a quantised linear layer. With `terms=2`, a second term holds the rounding error of the first."""
        means, scales = balance
        if (x, terms) not in self._quantised:
            quantised = self._quantised[x, terms] = self._op(
                "quantise", x, 1 / scales, -means / scales, granule=GROUP
            )
            self._values[quantised].terms = terms
        packed = self._kernels.pack(weight * scales, terms)
        bias = np.einsum("oi,i->o", weight, means)
        arguments = [*weight.shape]
        return self._op(
            "linear",
            self._quantised[x, terms],
            packed,
            bias,
            arguments=arguments,
            reach=Reach.ROW,
            width=len(weight),
        )

    def _op(
        self,
        name: str,
        first: Tensor,
        *others: Operand,
        arguments: list[int] | None = None,
        reach: Reach = Reach.GRANULE,
        granule: int = 1,
        pooling: int = 1,
        width: int | None = None,
    ) -> Tensor:
        source = self._values[first]
        operands = [
            self._values[x] if isinstance(x, str) else self._constant(x, source.width) for x in others
        ]
        result = f"{name}_{len(self._ops)}"
        self._values[result] = Value(width or source.width, pooling=source.pooling * pooling)
        self._ops.append(Op(name, self._values[result], [source, *operands], arguments or [], reach, granule))
        if reach >= Reach.NEIGHBOURS:
            self._quantised.clear()
        return result

    def _constant(self, constant: Floats | float, width: int) -> Value:
        """Appends a constant to the weights file. A single number is repeated to fill a row."""
        array = (
            np.full(width, constant, np.float32) if np.size(constant) == 1 else np.ascontiguousarray(constant)
        )
        with self._weights.open("ab") as file:
            file.write(bytes(-file.tell() % _CACHE_LINE))
            value = Value(width, constant_at=file.tell())
            file.write(array.data)
        return value
