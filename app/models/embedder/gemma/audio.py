"""The audio tower, a conformer: log-mel frames in, one soft token for every four out.

It is causal, so padding at the end changes nothing once the subsampling convolutions are past.
"""

import math

import numpy as np

from app.models.embedder.gemma.checkpoint import Checkpoint
from app.models.embedder.gemma.graph import Graph, Halving, Operand, Tensor
from app.models.embedder.gemma.mel import BLOCK
from index.vectors import Floats

_LAYERS = 12
_WIDTH = 1024
_HEADS, _HEAD_SIZE = 8, 128
_LOGIT_CAP = 50.0


def encode(g: Graph, checkpoint: Checkpoint, mel: Tensor, valid: Tensor, allowed: Operand) -> Tensor:
    """Builds the audio tower. `mel` is [1, frames, BINS] in whole blocks, and `valid` is [1, frames / 2]."""
    x = _subsample(g, checkpoint, mel, valid)
    for number in range(_LAYERS):
        x = _Layer(g, checkpoint, f"audio_tower.layers.{number}")(x, allowed)
    bias = checkpoint["audio_tower.output_proj.bias"]
    x = g.add(g.precise_linear(x, checkpoint["audio_tower.output_proj.weight"]), bias)
    x = g.rms_norm(x, np.ones_like(bias))
    return g.precise_linear(x, checkpoint["embed_audio.embedding_projection.weight"])


def _subsample(g: Graph, checkpoint: Checkpoint, mel: Tensor, valid: Tensor) -> Tensor:
    prefix = "audio_tower.subsample_conv_projection"
    first, second = (
        Halving(checkpoint[f"{prefix}.{layer}.conv.weight"], checkpoint[f"{prefix}.{layer}.norm.weight"])
        for layer in ("layer0", "layer1")
    )
    x = g.subsample(mel, valid, first, second)
    return g.precise_linear(x, checkpoint[f"{prefix}.input_proj_linear.weight"])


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

    def _clip(self, x: Tensor, name: str) -> Tensor:
        return self.g.clip(x, self._tensor(f"{name}_min"), self._tensor(f"{name}_max"))

    def _clipped_linear(self, x: Tensor, name: str) -> Tensor:
        x = self.g.linear(self._clip(x, f"{name}.input"), self._tensor(f"{name}.linear.weight"))
        return self._clip(x, f"{name}.output")

    def _feed_forward(self, x: Tensor, name: str) -> Tensor:
        wide = self._clipped_linear(self._norm(x, f"{name}.pre_layer_norm"), f"{name}.ffw_layer_1")
        fed = self._clipped_linear(self.g.silu(wide), f"{name}.ffw_layer_2")
        return self.g.add(x, self._norm(fed, f"{name}.post_layer_norm", scale=0.5))

    def _convolution(self, x: Tensor) -> Tensor:
        g = self.g
        start = "lconv1d.linear_start"
        clipped = self._clip(self._norm(x, "lconv1d.pre_layer_norm"), f"{start}.input")
        signal, gate = (
            self._clip(g.linear(clipped, half), f"{start}.output")
            for half in np.split(self._tensor(f"{start}.linear.weight"), 2)
        )
        mixed = g.convolve_causally(
            g.mul(signal, g.sigmoid(gate)), self._tensor("lconv1d.depthwise_conv1d.weight")
        )
        mixed = g.silu(self._norm(mixed, "lconv1d.conv_norm"))
        return g.add(x, self._clipped_linear(mixed, "lconv1d.linear_end"))

    def _attention(self, x: Tensor, allowed: Operand) -> Tensor:
        def project(name: str) -> Tensor:
            return self._clipped_linear(x, f"self_attn.{name}_proj")

        # The scales of the keys and of the cap are folded into the queries.
        key_scale = math.log(1 + math.e) / math.log(2)
        query_scale = np.logaddexp(0, self._tensor("self_attn.per_dim_scale")) / (
            _HEAD_SIZE**0.5 * math.log(2)
        )
        queries = self.g.mul(
            project("q"), np.tile(query_scale * key_scale / _LOGIT_CAP, _HEADS).astype(np.float32)
        )
        attended = self.g.attend_causally(
            queries, project("k"), project("v"), self._distance_keys() / key_scale, _LOGIT_CAP, allowed
        )
        return self._clipped_linear(attended, "self_attn.post")

    def _distance_keys(self) -> Floats:
        """Returns the relative position keys, as [distance, heads, size]."""
        half = _WIDTH // 2
        angles = np.outer(np.arange(BLOCK), np.exp(-np.arange(half) * math.log(1e4) / (half - 1)))
        keys = (
            np.hstack([np.sin(angles), np.cos(angles)]) @ self._tensor("self_attn.relative_k_proj.weight").T
        )
        return np.asarray(keys.reshape(BLOCK, _HEADS, _HEAD_SIZE), np.float32)
