"""The audio tower, a conformer: log-mel frames in, one soft token for every four out.

It is causal, so padding at the end changes nothing once the subsampling convolutions are past.
"""

import math

import numpy as np

from app.embed.gemma.checkpoint import Checkpoint
from app.embed.gemma.graph import Graph, Operand, Tensor, ints
from app.embed.gemma.mel import BINS, BLOCK, DISTANCES
from app.embed.gemma.spec import NORM_EPSILON
from index.vectors import Floats

_LAYERS = 12
_WIDTH = 1024
_HEADS, _HEAD_SIZE = 8, 128
_LOGIT_CAP = 50.0
_KERNEL = 5


def encode(g: Graph, checkpoint: Checkpoint, mel: Tensor, valid: Tensor, allowed: Operand) -> Tensor:
    """`mel` is [1, frames, BINS] in whole blocks, and `valid` is [1, frames / 2]."""
    x = _subsample(g, checkpoint, mel, valid)
    for number in range(_LAYERS):
        x = _Layer(g, checkpoint, f"audio_tower.layers.{number}")(x, allowed)
    bias = checkpoint["audio_tower.output_proj.bias"]
    x = g.add(g.op("MatMul", x, checkpoint["audio_tower.output_proj.weight"].T), bias)
    x = g.rms_norm(x, np.ones_like(bias))
    return g.op("MatMul", x, checkpoint["embed_audio.embedding_projection.weight"].T)


def _subsample(g: Graph, checkpoint: Checkpoint, mel: Tensor, valid: Tensor) -> Tensor:
    prefix = "audio_tower.subsample_conv_projection"

    def halve(x: Tensor, layer: str) -> Tensor:  # [1, channels, time, bins] -> [1, time, bins, channels]
        x = g.op("Conv", x, checkpoint[f"{prefix}.{layer}.conv.weight"], strides=[2, 2], pads=[1, 1, 1, 1])
        norm = checkpoint[f"{prefix}.{layer}.norm.weight"]
        x = g.op(
            "LayerNormalization", g.transpose(x, 0, 2, 3, 1), norm, np.zeros_like(norm), epsilon=NORM_EPSILON
        )
        return g.op("Relu", x)

    x = g.mul(halve(g.reshape(mel, 1, 1, -1, BINS), "layer0"), g.reshape(valid, 1, -1, 1, 1))
    x = g.reshape(halve(g.transpose(x, 0, 3, 1, 2), "layer1"), 1, -1, _WIDTH)
    return g.op("MatMul", x, checkpoint[f"{prefix}.input_proj_linear.weight"].T)


class _Layer:
    def __init__(self, g: Graph, checkpoint: Checkpoint, prefix: str) -> None:
        self.g = g
        self._checkpoint = checkpoint
        self._prefix = prefix

    def __call__(self, x: Tensor, allowed: Operand) -> Tensor:
        x = self._feed_forward(x, "feed_forward1")
        attended = self._attention(self._norm(x, "norm_pre_attn"), allowed)
        x = self.g.add(x, self._norm(attended, "norm_post_attn"))
        x = self._feed_forward(self._convolution(x), "feed_forward2")
        return self._norm(x, "norm_out")

    def _tensor(self, name: str) -> Floats:
        return self._checkpoint[f"{self._prefix}.{name}"]

    def _norm(self, x: Tensor, name: str, scale: float = 1) -> Tensor:
        return self.g.rms_norm(x, self._tensor(f"{name}.weight") * np.float32(scale))

    def _clipped_linear(self, x: Tensor, name: str) -> Tensor:
        x = self.g.op("Clip", x, self._tensor(f"{name}.input_min"), self._tensor(f"{name}.input_max"))
        x = self.g.linear(x, self._tensor(f"{name}.linear.weight"))
        return self.g.op("Clip", x, self._tensor(f"{name}.output_min"), self._tensor(f"{name}.output_max"))

    def _feed_forward(self, x: Tensor, name: str) -> Tensor:
        wide = self._clipped_linear(self._norm(x, f"{name}.pre_layer_norm"), f"{name}.ffw_layer_1")
        fed = self._clipped_linear(self.g.silu(wide), f"{name}.ffw_layer_2")
        return self.g.add(x, self._norm(fed, f"{name}.post_layer_norm", scale=0.5))

    def _convolution(self, x: Tensor) -> Tensor:
        g = self.g
        both = self._clipped_linear(self._norm(x, "lconv1d.pre_layer_norm"), "lconv1d.linear_start")
        gated = g.mul(g.slice(both, 2, 0, _WIDTH), g.op("Sigmoid", g.slice(both, 2, _WIDTH, 2 * _WIDTH)))
        kernel = self._tensor("lconv1d.depthwise_conv1d.weight")
        mixed = g.op("Conv", g.transpose(gated, 0, 2, 1), kernel, group=_WIDTH, pads=[_KERNEL - 1, 0])
        mixed = g.silu(self._norm(g.transpose(mixed, 0, 2, 1), "lconv1d.conv_norm"))
        return g.add(x, self._clipped_linear(mixed, "lconv1d.linear_end"))

    def _attention(self, x: Tensor, allowed: Operand) -> Tensor:
        g = self.g

        def blocks(name: str) -> Tensor:  # [blocks, BLOCK, heads, size]
            return g.reshape(self._clipped_linear(x, f"self_attn.{name}_proj"), -1, BLOCK, _HEADS, _HEAD_SIZE)

        def with_previous(own: Tensor) -> Tensor:  # [blocks, 2 * BLOCK, heads, size]
            previous = g.op("Pad", g.slice(own, 0, 0, -1), ints(1, 0, 0, 0, 0, 0, 0, 0))
            return g.op("Concat", previous, own, axis=1)

        # The scales of the keys and of the cap are folded into the queries.
        key_scale = math.log(1 + math.e) / math.log(2)
        query_scale = np.logaddexp(0, self._tensor("self_attn.per_dim_scale")) / (
            _HEAD_SIZE**0.5 * math.log(2)
        )
        queries = g.mul(blocks("q"), (query_scale * key_scale / _LOGIT_CAP).astype(np.float32))
        keys, values = with_previous(blocks("k")), with_previous(blocks("v"))

        # Scores are [heads, blocks, query, key].
        by_content = g.op("MatMul", g.transpose(queries, 2, 0, 1, 3), g.transpose(keys, 2, 0, 3, 1))
        by_distance = g.op("MatMul", g.transpose(queries, 2, 1, 0, 3), self._distance_keys() / key_scale)
        scores = g.mul(g.op("Tanh", g.add(by_content, g.transpose(by_distance, 0, 2, 1, 3))), _LOGIT_CAP)
        attended = g.op("MatMul", g.masked_softmax(scores, allowed), g.transpose(values, 2, 0, 1, 3))
        return self._clipped_linear(
            g.reshape(g.transpose(attended, 1, 2, 0, 3), 1, -1, _WIDTH), "self_attn.post"
        )

    def _distance_keys(self) -> Floats:
        """[heads, query, size, key]: the key that stands for each distance."""
        half = _WIDTH // 2
        angles = np.outer(np.arange(BLOCK), np.exp(-np.arange(half) * math.log(1e4) / (half - 1)))
        keys = (
            np.hstack([np.sin(angles), np.cos(angles)]) @ self._tensor("self_attn.relative_k_proj.weight").T
        )
        placed = keys.reshape(BLOCK, _HEADS, _HEAD_SIZE)[DISTANCES.clip(0, BLOCK - 1)]
        return np.asarray(placed.transpose(2, 0, 3, 1), np.float32)
