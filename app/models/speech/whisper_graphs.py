"""Writes Whisper's two ONNX graphs from its published weights, with the linear layers in 8 bits."""

from pathlib import Path
from typing import Any

import numpy as np

from app.models.embedder.gemma.graph import Tensor
from app.models.embedder.gemma.int8 import Int8Linear
from app.models.embedder.gemma.onnx_writer import OnnxWriter, ints
from app.models.embedder.safetensors import Tensors

_TOKENS_AT_ONCE = 4096  # Quantising the whole vocabulary at once would take a gigabyte.
_CONTRIB = "com.microsoft"


class _Graph(OnnxWriter):
    opsets = {"": 23, _CONTRIB: 1}  # noqa: RUF012

    def __init__(self, path: Path, weights: Tensors) -> None:
        super().__init__(path)
        self._tensors = weights
        self.int8 = Int8Linear(self)

    def weight(self, name: str) -> Any:
        return self._tensors[f"model.{name}"]

    def linear(self, x: Tensor, name: str) -> Tensor:
        product = self.int8(x, self.weight(f"{name}.weight"), normed=False)
        return product if name.endswith("k_proj") else self.add(product, self.weight(f"{name}.bias"))

    def norm(self, x: Tensor, name: str) -> Tensor:
        return self.op("LayerNormalization", x, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"))

    def feed_forward(self, x: Tensor, layer: str) -> Tensor:
        wide = self.op("Gelu", self.linear(self.norm(x, f"{layer}.final_layer_norm"), f"{layer}.fc1"))
        return self.add(x, self.linear(wide, f"{layer}.fc2"))

    def self_attention(self, x: Tensor, layer: str, heads: int, past: list[Tensor]) -> list[Tensor]:
        """Returns `x` plus its self-attention, followed, if there is a `past`, by the keys and values so far."""
        normed = self.norm(x, f"{layer}.self_attn_layer_norm")
        operands = [self.linear(normed, f"{layer}.self_attn.{kind}_proj") for kind in "qkv"]
        operands += ["", "", "", *past] if past else []
        attended, *kept = self.ops(
            "MultiHeadAttention", 1 + len(past), *operands, num_heads=heads, domain=_CONTRIB
        )
        return [self.add(x, self.linear(attended, f"{layer}.self_attn.out_proj")), *kept]


def write_encoder(path: Path, weights: Tensors, config: dict[str, Any]) -> None:
    """Writes the graph from a spectrogram to the keys and values that each of the decoder's layers attends to."""
    g, heads = _Graph(path, weights), config["decoder_attention_heads"]
    x = g.input("mel", [1, config["num_mel_bins"], 3000])
    for stride in (1, 2):
        kernel, bias = (g.weight(f"encoder.conv{stride}.{kind}") for kind in ("weight", "bias"))
        x = g.op("Gelu", g.op("Conv", x, kernel, bias, pads=[1, 1], strides=[stride]))
    x = g.add(g.transpose(x, 0, 2, 1), g.weight("encoder.embed_positions.weight"))
    for layer in (f"encoder.layers.{number}" for number in range(config["encoder_layers"])):
        x = g.feed_forward(g.self_attention(x, layer, config["encoder_attention_heads"], [])[0], layer)
    x, outputs = g.norm(x, "encoder.layer_norm"), {}
    for number in range(config["decoder_layers"]):
        for kind in "kv":
            projected = g.linear(x, f"decoder.layers.{number}.encoder_attn.{kind}_proj")
            outputs[f"heard_{kind}{number}"] = g.transpose(
                g.reshape(projected, 1, 1500, heads, -1), 0, 2, 1, 3
            )
    g.save_all(outputs)


def write_decoder(path: Path, weights: Tensors, config: dict[str, Any]) -> None:
    """Writes the graph from one token to the next token's logits."""
    g, heads = _Graph(path, weights), config["decoder_attention_heads"]
    table, size, outputs = g.weight("decoder.embed_tokens.weight"), config["d_model"] // heads, {}
    token = g.op("Cast", g.op("Gather", table.astype(np.float16), g.input("token", [1, 1], np.int64)), to=1)
    positions = g.weight("decoder.embed_positions.weight")
    x = g.add(token, g.op("Gather", positions, g.input("position", [1, 1], np.int64)))
    for number in range(config["decoder_layers"]):
        layer = f"decoder.layers.{number}"
        past = [g.input(f"past_{kind}{number}", [1, heads, "past", size]) for kind in "kv"]
        x, outputs[f"next_k{number}"], outputs[f"next_v{number}"] = g.self_attention(x, layer, heads, past)
        keys, values = (g.input(f"heard_{kind}{number}", [1, heads, 1500, size]) for kind in "kv")
        query = g.linear(g.norm(x, f"{layer}.encoder_attn_layer_norm"), f"{layer}.encoder_attn.q_proj")
        # Computed as keys times query, so that the keys need not be transposed.
        scores = g.op("MatMul", keys, g.reshape(g.mul(query, size**-0.5), 1, heads, size, 1))
        attended = g.op("MatMul", g.op("Softmax", g.op("Reshape", scores, ints(1, heads, 1, -1))), values)
        x = g.add(x, g.linear(g.reshape(attended, 1, 1, -1), f"{layer}.encoder_attn.out_proj"))
        x = g.feed_forward(x, layer)
    x, starts = g.norm(x, "decoder.layer_norm"), range(0, len(table), _TOKENS_AT_ONCE)
    logits = [g.int8(x, table[start : start + _TOKENS_AT_ONCE], normed=False) for start in starts]
    g.save_all({"logits": g.op("Concat", *logits, axis=-1), **outputs})
