"""Linear layers in 8-bit integers.

Activations have a scale for each token, so a vector still does not depend on its batch. First a Hadamard
rotation, of the activations and the weights alike, spreads the few huge channels over their neighbours;
without it they take the whole range.
"""

import numpy as np

from app.models.embedder.gemma.graph import Tensor
from app.models.embedder.gemma.onnx_writer import OnnxWriter, ints
from index.vectors import Floats

_ROTATION = 128
_MIDDLE = np.array(128, np.uint8)
_PEAK = 127


def _hadamard() -> Floats:
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < _ROTATION:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix / np.float32(_ROTATION**0.5)


class Int8Linear:
    def __init__(self, g: OnnxWriter) -> None:
        self._g = g
        self._rotation = g.constant(_hadamard())
        # Layers that share an input share its quantised form.
        self._quantised: dict[Tensor, tuple[Tensor, Tensor]] = {}

    def __call__(self, x: Tensor, weight: Floats, *, normed: bool) -> Tensor:
        if x not in self._quantised:
            self._quantised[x] = self._quantise(x, weight.shape[1])
        values, peaks = self._quantised[x]
        rotated = (weight.reshape(len(weight), -1, _ROTATION) @ _hadamard()).reshape(weight.shape)
        # AVX2 without VNNI adds each two neighbouring products in 16 bits, which can saturate. It cannot if the two weights
        # add up to 128 or less, so they are scaled for that. This costs less precision than halving their range would.
        pairs = rotated[:, ::2] + rotated[:, 1::2]
        scales = np.maximum(np.abs(np.hstack([rotated, pairs])).max(axis=1), 1e-30) / _PEAK
        whole = np.rint(rotated / scales[:, None]).astype(np.int8).T
        product = self._g.op(
            "MatMulIntegerToFloat", values, whole, 1 / _PEAK, scales, _MIDDLE, domain="com.microsoft"
        )
        return product if normed else self._g.mul(product, peaks)

    def _quantise(self, x: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """Returns the rotated activations as bytes, and each token's largest magnitude."""
        g = self._g
        rotated = g.reshape(g.op("MatMul", g.reshape(x, -1, _ROTATION), self._rotation), 1, -1, width)
        peaks = g.op("Max", g.op("ReduceMax", g.op("Abs", rotated), ints(-1)), 1e-20)
        return g.op("QuantizeLinear", g.op("Div", rotated, peaks), 1 / _PEAK, _MIDDLE), peaks
