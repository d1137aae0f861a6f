"""Writes Parakeet's graphs from its published weights, one tensor at a time, with the linear layers in 8 bits.

The conformer is defined once, and is written either for the kernels or for ONNX Runtime. The small graphs before and after it always
run on ONNX Runtime.
"""

from pathlib import Path

import numpy as np

from app.models.embedder.gemma.balances import Balances
from app.models.embedder.gemma.fused import FusedGraph
from app.models.embedder.gemma.graph import Tensor
from app.models.embedder.gemma.kernel_graph import KernelGraph
from app.models.embedder.gemma.onnx_writer import ints
from app.models.embedder.kernels.library import Kernels
from app.models.embedder.kernels.program import GROUP, Reach
from app.models.embedder.safetensors import Tensors
from app.models.embedder.side_models import Config
from app.models.speech.parakeet import MOST_STEPS
from index.vectors import Floats

# The row of the distance keys for a step's distance from itself. The kernels read three more before.
_OWN_DISTANCE = MOST_STEPS + 3
_BATCH_NORM_EPSILON = 1e-5


class _KernelConformer(KernelGraph):
    def layer_norm(self, x: Tensor, weight: Floats, bias: Floats) -> Tensor:
        return self._op("layer_norm", x, weight, bias, granule=len(weight))

    def convolve(self, x: Tensor, kernel: Floats) -> Tensor:
        """A depthwise convolution centred on each step. `kernel` is [width, 1, taps]."""
        return self._op("convolve", x, kernel[:, 0].T, arguments=[kernel.shape[2]], reach=Reach.NEIGHBOURS)

    def attend_by_distance(
        self, queries: Tensor, keys: Tensor, values: Tensor, distance_keys: Floats, biases: Floats
    ) -> Tensor:
        """Attention with a scale of 1, in which a query meets both a step's key and the key of its distance.

        `biases`, [2, heads, size], is added to the query for each of the two.
        """
        operands, arguments = (queries, keys, values, distance_keys, biases), [biases.shape[2], _OWN_DISTANCE]
        return self._op("attend_by_distance", *operands, arguments=arguments, reach=Reach.NEIGHBOURS)


class _PortableConformer(FusedGraph):
    def layer_norm(self, x: Tensor, weight: Floats, bias: Floats) -> Tensor:
        return self.op("LayerNormalization", x, weight, bias)

    def convolve(self, x: Tensor, kernel: Floats) -> Tensor:
        width, _, taps = kernel.shape
        mixed = self.op("Conv", self.transpose(x, 0, 2, 1), kernel, group=width, pads=[taps // 2] * 2)
        return self.transpose(mixed, 0, 2, 1)

    def attend_by_distance(
        self, queries: Tensor, keys: Tensor, values: Tensor, distance_keys: Floats, biases: Floats
    ) -> Tensor:
        _, heads, size = biases.shape
        steps = self.op(
            "Range", np.array(0), self.op("Squeeze", self.op("Shape", keys, start=1, end=2)), np.array(1)
        )
        rows = self.op("Sub", self.add(steps, np.array(_OWN_DISTANCE)), self.reshape(steps, -1, 1))
        biased = self.transpose(self.add(self.reshape(queries, 1, -1, heads, size), biases[1]), 0, 2, 1, 3)
        by_row = self.op("MatMul", biased, distance_keys.reshape(-1, heads, size).transpose(1, 2, 0))
        by_distance = self.op("GatherElements", by_row, self.op("Expand", rows, ints(1, heads, 1, 1)), axis=3)
        operands = self.add(queries, biases[0].ravel()), keys, values, "", "", by_distance
        return self.op("MultiHeadAttention", *operands, num_heads=heads, scale=1.0, domain="com.microsoft")


_Conformer = _KernelConformer | _PortableConformer


class _Layer:
    def __init__(self, g: _Conformer, weights: Tensors, number: int) -> None:
        self.g, self._weights, self._prefix = g, weights, f"encoder.layers.{number}"

    def __call__(self, x: Tensor) -> Tensor:
        x = self._feed_forward(x, "feed_forward1")
        x = self.g.add(x, self._attention(self._norm(x, "self_att")))
        x = self.g.add(x, self._convolution(self._norm(x, "conv")))
        return self._norm(self._feed_forward(x, "feed_forward2"), "out")

    def _tensor(self, name: str) -> Floats:
        return self._weights[f"{self._prefix}.{name}"]

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return self.g.layer_norm(x, self._tensor(f"norm_{name}.weight"), self._tensor(f"norm_{name}.bias"))

    def _feed_forward(self, x: Tensor, name: str) -> Tensor:
        wide = self.g.silu(self.g.linear(self._norm(x, name), self._tensor(f"{name}.linear1.weight")))
        return self.g.add(x, self.g.linear(wide, self._tensor(f"{name}.linear2.weight") / np.float32(2)))

    def _attention(self, x: Tensor) -> Tensor:
        biases = np.stack([self._tensor("self_attn.bias_u"), self._tensor("self_attn.bias_v")])
        scale = np.float32(biases.shape[2] ** -0.5)
        projection = self._tensor("self_attn.relative_k_proj.weight")
        queries, keys, values = (
            self.g.linear(x, self._tensor(f"self_attn.{kind}_proj.weight") * factor)
            for kind, factor in (("q", scale), ("k", np.float32(1)), ("v", np.float32(1)))
        )
        distance_keys = _sinusoids(len(projection)) @ projection.T
        attended = self.g.attend_by_distance(queries, keys, values, distance_keys, biases * scale)
        return self.g.linear(attended, self._tensor("self_attn.o_proj.weight"))

    def _convolution(self, x: Tensor) -> Tensor:
        g = self.g
        signal, gate = (
            g.linear(x, half) for half in np.split(self._tensor("conv.pointwise_conv1.weight")[..., 0], 2)
        )
        # The batch norm is folded into the kernel and a bias.
        weight, bias, mean, variance = (
            self._tensor(f"conv.norm.{name}") for name in ("weight", "bias", "running_mean", "running_var")
        )
        scales = weight / np.sqrt(variance + _BATCH_NORM_EPSILON)
        kernel = self._tensor("conv.depthwise_conv.weight") * scales[:, None, None]
        mixed = g.add(g.convolve(g.mul(signal, g.sigmoid(gate)), kernel), bias - mean * scales)
        return g.linear(g.silu(mixed), self._tensor("conv.pointwise_conv2.weight")[..., 0])


def _sinusoids(width: int) -> Floats:
    """Encodes how far a query lies after a key, from _OWN_DISTANCE steps down to -MOST_STEPS."""
    angles = np.outer(np.arange(_OWN_DISTANCE, -MOST_STEPS - 1, -1), 1e4 ** (-np.arange(0, width, 2) / width))
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(-1, width).astype(np.float32)


def _write_conformer(g: _Conformer, weights: Tensors, config: Config) -> None:
    """Writes the graph from the subsampled steps to what the joint network takes, padded to the kernels' groups of columns."""
    first = weights["encoder.subsampling.linear.weight"]
    x = g.precise_linear(g.input("steps", [1, "steps", first.shape[1]]), first)
    x = g.add(x, weights["encoder.subsampling.linear.bias"])
    for number in range(config["encoder_config"]["num_hidden_layers"]):
        x = _Layer(g, weights, number)(x)
    padding = (0, -config["decoder_hidden_size"] % GROUP)
    last, bias = (
        np.pad(weights["encoder_projector.weight"], (padding, (0, 0))),
        weights["encoder_projector.bias"],
    )
    g.save("heard", g.add(g.precise_linear(x, last), np.pad(bias, padding)), [1, "steps", len(last)])


def _write_subsampler(g: FusedGraph, weights: Tensors, config: Config) -> None:
    """Writes the convolutions that make one step from every eight frames."""

    def convolution(x: Tensor, number: int, **attributes: object) -> Tensor:
        kernel, bias = (weights[f"encoder.subsampling.layers.{number}.{kind}"] for kind in ("weight", "bias"))
        return g.op("Conv", x, kernel, bias, **attributes)

    bands, channels = (
        config["encoder_config"][name] for name in ("num_mel_bins", "subsampling_conv_channels")
    )
    halving = {"strides": [2, 2], "pads": [1] * 4}
    x = g.op("Relu", convolution(g.input("mel", [1, 1, "frames", bands]), 0, **halving))
    for number in (2, 5):
        x = g.op("Relu", convolution(convolution(x, number, group=channels, **halving), number + 1))
    width = channels * bands // 8
    g.save("steps", g.reshape(g.transpose(x, 0, 2, 1, 3), 1, -1, width), [1, "steps", width])


def _write_predictor(g: FusedGraph, weights: Tensors, config: Config) -> None:
    """Writes the LSTM that takes one token. Its `state` is each layer's output and cell."""
    width, layers = config["decoder_hidden_size"], config["num_decoder_layers"]
    table = weights["decoder.embedding.weight"].astype(np.float16)
    x = g.op("Cast", g.op("Gather", table, g.input("token", [1, 1], np.int64)), to=1)
    state = g.ops("Split", 2 * layers, g.input("state", [2 * layers, 1, width]), num_outputs=2 * layers)
    for number in range(layers):
        (from_input, input_bias), (from_state, state_bias) = (
            (weights[f"decoder.lstm.weight_{kind}_l{number}"], weights[f"decoder.lstm.bias_{kind}_l{number}"])
            for kind in ("ih", "hh")
        )
        driven = g.add(g.linear(x, from_input), g.linear(state[2 * number], from_state))
        enter, keep, new, show = g.ops(
            "Split", 4, g.add(driven, input_bias + state_bias), axis=2, num_outputs=4
        )
        kept = g.mul(g.sigmoid(keep), state[2 * number + 1])
        cell = state[2 * number + 1] = g.add(kept, g.mul(g.sigmoid(enter), g.op("Tanh", new)))
        x = state[2 * number] = g.mul(g.sigmoid(show), g.op("Tanh", cell))
    projector, bias = (weights[f"decoder.decoder_projector.{kind}"] for kind in ("weight", "bias"))
    g.save_all(
        {"expected": g.add(g.linear(x, projector), bias), "next_state": g.op("Concat", *state, axis=0)}
    )


def _write_joint(g: FusedGraph, weights: Tensors, config: Config) -> None:
    """Writes the graph from the sum of a step and a prediction to the logits of the tokens, and then of the durations."""
    x = g.op("Relu", g.input("sum", [1, 1, config["decoder_hidden_size"]]))
    g.save_all({"logits": g.add(g.linear(x, weights["joint.head.weight"]), weights["joint.head.bias"])})


def write_graphs(graphs: Path, weights: Tensors, config: Config, kernels: str | None) -> None:
    encoder = config["encoder_config"]
    if other := [name for name in ("attention_bias", "convolution_bias", "scale_input") if encoder[name]]:
        raise KeyError(f"{other[0]} is not supported")
    for name, write in (
        ("subsampler", _write_subsampler),
        ("predictor", _write_predictor),
        ("joint", _write_joint),
    ):
        write(FusedGraph(graphs / name, "int8"), weights, config)
    path = graphs / "conformer"
    g = (
        _KernelConformer(path, Kernels(kernels), Balances("parakeet"))
        if kernels
        else _PortableConformer(path, "int8")
    )
    _write_conformer(g, weights, config)
