"""The ONNX implementation of the operations that are the same for the CPU and the card."""

from abc import abstractmethod

import numpy as np

from app.models.embedder.gemma.graph import Graph, Halving, Operand, Tensor
from app.models.embedder.gemma.mel import BINS, BLOCK, DISTANCES
from app.models.embedder.gemma.onnx_writer import OnnxWriter, ints
from app.models.embedder.gemma.spec import NORM_EPSILON
from index.vectors import Floats


class OnnxGraph(OnnxWriter, Graph):
    @abstractmethod
    def masked_softmax(self, scores: Tensor, allowed: Operand) -> Tensor:
        """A softmax along the last axis. `allowed` holds ones and zeros, with a one in every row."""

    def clip(self, x: Tensor, low: Floats, high: Floats) -> Tensor:
        return self.op("Clip", x, low, high)

    def sigmoid(self, x: Tensor) -> Tensor:
        return self.op("Sigmoid", x)

    def silu(self, x: Tensor) -> Tensor:
        return self.mul(x, self.sigmoid(x))

    def linear(self, x: Tensor, weight: Floats, *, normed: bool = False) -> Tensor:
        return self.precise_linear(x, weight)

    def precise_linear(self, x: Tensor, weight: Floats) -> Tensor:
        return self.op("MatMul", x, weight.T)

    def head_norm(self, x: Tensor, weight: Floats, heads: int) -> Tensor:
        normed = self.rms_norm(self.reshape(x, 1, -1, heads, len(weight)), weight)
        return self.reshape(normed, 1, -1, heads * len(weight))

    def pool(self, x: Tensor, count: int, width: int, scale: float) -> Tensor:
        scales = np.full((1, count), scale, np.float32)
        return self.reshape(self.op("MatMul", scales, self.reshape(x, -1, count, width)), 1, -1, width)

    def subsample(self, mel: Tensor, valid: Tensor, first: Halving, second: Halving) -> Tensor:
        x = self.mul(self._halve(self.reshape(mel, 1, 1, -1, BINS), first), self.reshape(valid, 1, -1, 1, 1))
        x = self._halve(self.transpose(x, 0, 3, 1, 2), second)
        return self.reshape(x, 1, -1, BINS // 4 * len(second.norm))

    def _halve(self, x: Tensor, halving: Halving) -> Tensor:
        """[1, channels, time, bins] -> [1, time, bins, channels]"""
        kernel, norm = halving
        x = self.transpose(self.op("Conv", x, kernel, strides=[2, 2], pads=[1, 1, 1, 1]), 0, 2, 3, 1)
        return self.op(
            "Relu", self.op("LayerNormalization", x, norm, np.zeros_like(norm), epsilon=NORM_EPSILON)
        )

    def convolve_causally(self, x: Tensor, kernel: Floats) -> Tensor:
        width, _, reach = kernel.shape
        mixed = self.op("Conv", self.transpose(x, 0, 2, 1), kernel, group=width, pads=[reach - 1, 0])
        return self.transpose(mixed, 0, 2, 1)

    def attend_causally(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        distance_keys: Floats,
        cap: float,
        allowed: Operand,
    ) -> Tensor:
        _, heads, size = distance_keys.shape
        queries, keys, values = (self.reshape(x, -1, BLOCK, heads, size) for x in (queries, keys, values))
        keys, values = self._with_previous(keys), self._with_previous(values)
        placed = distance_keys[DISTANCES.clip(0, BLOCK - 1)].transpose(
            2, 0, 3, 1
        )  # [heads, query, size, key]

        # Scores are [heads, blocks, query, key].
        by_content = self.op("MatMul", self.transpose(queries, 2, 0, 1, 3), self.transpose(keys, 2, 0, 3, 1))
        by_distance = self.op("MatMul", self.transpose(queries, 2, 1, 0, 3), placed)
        scores = self.mul(self.op("Tanh", self.add(by_content, self.transpose(by_distance, 0, 2, 1, 3))), cap)
        attended = self.op("MatMul", self.masked_softmax(scores, allowed), self.transpose(values, 2, 0, 1, 3))
        return self.reshape(self.transpose(attended, 1, 2, 0, 3), 1, -1, heads * size)

    def _with_previous(self, own: Tensor) -> Tensor:
        """[blocks, BLOCK, heads, size] -> [blocks, 2 * BLOCK, heads, size]"""
        previous = self.op("Pad", self.slice(own, 0, 0, -1), ints(1, 0, 0, 0, 0, 0, 0, 0))
        return self.op("Concat", previous, own, axis=1)
