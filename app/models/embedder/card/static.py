"""The card's form of a graph: fixed shapes, and only operators that Pulsar2 lists for the AX650."""

import math
from pathlib import Path

import numpy as np
import onnx

from app.models.embedder.gemma.graph import Heads, Operand, Shape, Tensor
from app.models.embedder.gemma.onnx_graph import OnnxGraph
from app.models.embedder.gemma.onnx_writer import ints
from app.models.embedder.gemma.spec import NORM_EPSILON
from index.vectors import Floats


class StaticGraph(OnnxGraph):
    opsets = {"": 17}  # noqa: RUF012

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._masks: dict[int | None, Tensor] = {}
        self._length = 0

    def valid_input(self, length: int) -> Tensor:
        """Declares the input that has ones for tokens and zeros for the padding after them. Attention uses it as its mask."""
        self._length = length
        self._masks[None] = self.input("valid", [1, length])
        return self._masks[None]

    def members_input(self, slots: int, length: int) -> Tensor:
        """Declares the input that has a row for each text of a pass, with ones at its tokens.

        A token attends only to its own text.
        """
        self._length = length
        members = self.input("members", [1, slots, length])
        blocks = self.op("MatMul", self.transpose(members, 0, 2, 1), members)
        # Padding attends to itself, since the softmax of an empty row would divide by zero.
        self._masks[None] = self.op("Max", blocks, np.eye(length, dtype=np.float32))
        return members

    def rms_norm(self, x: Tensor, weight: Floats) -> Tensor:
        mean_square = self.op("ReduceMean", self.op("Pow", x, 2.0), axes=[-1])
        return self.mul(self.op("Div", x, self.op("Sqrt", self.add(mean_square, NORM_EPSILON))), weight)

    def gelu(self, x: Tensor) -> Tensor:
        # Beyond 8 in either direction the sigmoid is saturated. Without the clip, the cubic term would use up the 16-bit
        # range.
        near = self.op("Clip", x, -8.0, 8.0)
        inner = self.mul(near, self.add(self.mul(self.mul(near, near), 0.044715), 1.0))
        return self.mul(x, self.op("Sigmoid", self.mul(inner, 2 * math.sqrt(2 / math.pi))))

    def rotate(self, x: Tensor, cos: Tensor, sin: Tensor, heads: int, size: int) -> Tensor:
        half = size // 2
        by_head = self.reshape(x, 1, -1, heads, size)
        low, high = self.slice(by_head, 3, 0, half), self.slice(by_head, 3, half, size)
        cos, sin = self.reshape(cos, 1, -1, 1, half), self.reshape(sin, 1, -1, 1, half)
        turned = (
            self.op("Sub", self.mul(low, cos), self.mul(high, sin)),
            self.add(self.mul(high, cos), self.mul(low, sin)),
        )
        return self.reshape(self.op("Concat", *turned, axis=3), 1, -1, heads * size)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, heads: Heads) -> Tensor:
        length, size = self._length, heads.size

        def by_head(x: Tensor, *order: int) -> Tensor:
            return self.transpose(self.reshape(x, 1, length, -1, size), *order)

        # The query heads that share a key head are stacked, so that the keys need no copies.
        stacked = self.reshape(by_head(queries, 0, 2, 1, 3), 1, heads.keys, -1, size)
        scores = self.reshape(
            self.op("MatMul", stacked, by_head(keys, 0, 2, 3, 1)), 1, heads.queries, length, length
        )
        weights = self.reshape(
            self.masked_softmax(scores, self._allowed(heads.window)), 1, heads.keys, -1, length
        )
        attended = self.reshape(
            self.op("MatMul", weights, by_head(values, 0, 2, 1, 3)), 1, heads.queries, length, size
        )
        return self.reshape(self.transpose(attended, 0, 2, 1, 3), 1, length, -1)

    def masked_softmax(self, scores: Tensor, allowed: Operand) -> Tensor:
        """Masks by multiplying, since adding a huge negative number would leave 16 bits no precision for the real scores.

        A masked score is first set to its row's lowest, so that it cannot push the other weights down to zero.
        """
        lowered = self.mul(self.op("Sub", scores, self.op("ReduceMin", scores, axes=[-1])), allowed)
        weights = self.mul(self.op("Softmax", lowered, axis=-1), allowed)
        return self.op("Div", weights, self.op("ReduceSum", weights, ints(-1)))

    def save(self, name: str, value: Tensor, shape: Shape) -> None:
        """Writes the graph and its weights as one file, with the shape of every tensor recorded."""
        super().save(name, value, shape)
        model = onnx.shape_inference.infer_shapes(
            onnx.load(self._path, load_external_data=False), strict_mode=True
        )
        onnx.load_external_data_for_model(model, str(self._path.parent))
        self._path.write_bytes(model.SerializeToString())
        self._weights.unlink()

    def _allowed(self, window: int | None) -> Tensor:
        if window is None or window >= self._length:
            return self._masks[None]
        if window not in self._masks:
            distances = np.abs(np.subtract.outer(np.arange(self._length), np.arange(self._length)))
            band = self.mul(self._masks[None], (distances <= window).astype(np.float32))
            # Padding that is far from any token attends to itself, since the softmax of an empty row would divide by zero.
            self._masks[window] = self.op("Max", band, np.eye(self._length, dtype=np.float32))
        return self._masks[window]
