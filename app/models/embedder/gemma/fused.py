"""The portable form of a graph, for any CPU: dynamic lengths, no padding, and ONNX Runtime's fused operators."""

from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from app.models.embedder.gemma.graph import Heads, Operand, Tensor
from app.models.embedder.gemma.int8 import Int8Linear
from app.models.embedder.gemma.onnx_graph import OnnxGraph
from app.models.embedder.gemma.onnx_writer import declared, ints
from app.models.embedder.gemma.spec import NORM_EPSILON
from index.vectors import Floats

_MASKED = -1e9


class FusedGraph(OnnxGraph):
    """A graph for one sequence, in which every token attends to every other."""

    opsets = {"": 23, "com.microsoft": 1}  # noqa: RUF012

    def __init__(self, path: Path, precision: str) -> None:
        super().__init__(path)
        self._int8 = Int8Linear(self) if precision == "int8" else None

    def linear(self, x: Tensor, weight: Floats, *, normed: bool = False) -> Tensor:
        if self._int8 and not self.delicate:
            return self._int8(x, weight, normed=normed)
        return super().linear(x, weight)

    def rms_norm(self, x: Tensor, weight: Floats) -> Tensor:
        return self.op("RMSNormalization", x, weight, epsilon=NORM_EPSILON)

    def gelu(self, x: Tensor) -> Tensor:
        return self.op("FastGelu", x, domain="com.microsoft")

    def rotate(self, x: Tensor, cos: Tensor, sin: Tensor, heads: int, size: int) -> Tensor:
        return self.op("RotaryEmbedding", x, cos, sin, num_heads=heads)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, heads: Heads) -> Tensor:
        # Without a mask this runs as flash attention, and never holds the full matrix of scores.
        return self.op(
            "MultiHeadAttention",
            queries,
            keys,
            values,
            num_heads=heads.queries,
            scale=1.0,
            domain="com.microsoft",
        )

    def masked_softmax(self, scores: Tensor, allowed: Operand) -> Tensor:
        return self.op("Softmax", self.add(scores, self.mul(self.op("Sub", 1.0, allowed), _MASKED)), axis=-1)


class PackedGraph(FusedGraph):
    """Several sequences end to end. Attention runs tile by tile, as the caller lists them.

    A tile is (first query, end of queries, first key, end of keys). No tile spans two sequences, so a
    sequence's result does not depend on its neighbours, and a windowed layer pays only for its band.
    """

    def __init__(self, path: Path, precision: str) -> None:
        super().__init__(path, precision)
        self._local_tiles = self.input("local_tiles", ["local", 4], np.int64)
        self._global_tiles = self.input("global_tiles", ["global", 4], np.int64)
        self._is_one_tile = self.op("Equal", self.op("Shape", self._local_tiles, end=1), ints(1))

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, heads: Heads) -> Tensor:
        """Attends tile by tile. A single tile, such as a lone query, skips the loop, which would cost a tenth of its time."""
        outer, branches = self.nodes, {}
        for name, build in (("then_branch", self._attention), ("else_branch", self._tiled)):
            self.nodes = []
            result = build(heads, queries, keys, values)
            branches[name] = helper.make_graph(
                self.nodes, self.name(name), [], [declared(result, None, np.float32)]
            )
        self.nodes = outer
        return self.op("If", self._is_one_tile, **branches)

    def _attention(self, heads: Heads, *operands: Tensor) -> Tensor:
        return self.op("Attention", *operands, q_num_heads=heads.queries, kv_num_heads=heads.keys, scale=1.0)

    def _tiled(self, heads: Heads, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        tiles = self._local_tiles if heads.window else self._global_tiles
        step, proceed, before = self.name("step"), self.name("proceed"), self.name("before")
        outer, self.nodes = self.nodes, []
        after = self.op("SequenceInsert", before, self._tile(queries, keys, values, heads, tiles, step))
        again = self.op("Identity", proceed)
        carried = [
            helper.make_tensor_sequence_value_info(n, TensorProto.FLOAT, None) for n in (before, after)
        ]
        body = helper.make_graph(
            self.nodes,
            self.name("tile"),
            [declared(step, [], np.int64), declared(proceed, [], np.bool_), carried[0]],
            [declared(again, [], np.bool_), carried[1]],
        )
        self.nodes = outer
        steps = self.op("Squeeze", self.op("Shape", tiles, end=1))
        results = self.op("Loop", steps, "", self.op("SequenceEmpty", dtype=TensorProto.FLOAT), body=body)
        return self.op("ConcatFromSequence", results, axis=1)

    def _tile(
        self, queries: Tensor, keys: Tensor, values: Tensor, heads: Heads, tiles: Tensor, step: Tensor
    ) -> Tensor:
        bounds = self.ops("Split", 4, self.op("Gather", tiles, step), num_outputs=4)
        query_range, key_range = bounds[:2], bounds[2:]
        operands = [
            self.op("Slice", x, *limits, ints(1))
            for x, limits in ((queries, query_range), (keys, key_range), (values, key_range))
        ]
        if heads.window:
            rows, columns = (
                self.op("Range", *(self.op("Squeeze", limit) for limit in limits), np.array(1))
                for limits in (query_range, key_range)
            )
            distance = self.op("Abs", self.op("Sub", self.reshape(rows, -1, 1), columns))
            operands.append(self.op("LessOrEqual", distance, np.array(heads.window)))
        return self._attention(heads, *operands)
