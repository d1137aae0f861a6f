"""The layer that the text and vision towers share."""

from collections.abc import Callable

import numpy as np

from app.models.embedder.gemma.graph import Graph, Heads, Tensor
from index.vectors import Floats

Weights = Callable[[str], Floats]  # One layer's tensors, by the checkpoint's names.


def layer(g: Graph, x: Tensor, weight: Weights, heads: Heads, rope: tuple[Tensor, Tensor]) -> Tensor:
    attended = _attention(g, g.rms_norm(x, weight("input_layernorm")), weight, heads, rope)
    x = g.add(x, g.rms_norm(attended, weight("post_attention_layernorm")))
    fed = _feed_forward(g, g.rms_norm(x, weight("pre_feedforward_layernorm")), weight)
    return g.add(x, g.rms_norm(fed, weight("post_feedforward_layernorm")))


def _attention(g: Graph, x: Tensor, weight: Weights, heads: Heads, rope: tuple[Tensor, Tensor]) -> Tensor:
    def project(name: str, count: int, norm: Floats) -> Tensor:
        return g.head_norm(g.linear(x, weight(f"self_attn.{name}_proj"), normed=True), norm, count)

    queries = g.rotate(
        project("q", heads.queries, weight("self_attn.q_norm")), *rope, heads.queries, heads.size
    )
    keys = g.rotate(project("k", heads.keys, weight("self_attn.k_norm")), *rope, heads.keys, heads.size)
    values = project("v", heads.keys, np.ones(heads.size, np.float32))
    return g.linear(g.attend(queries, keys, values, heads), weight("self_attn.o_proj"), normed=True)


def _feed_forward(g: Graph, x: Tensor, weight: Weights) -> Tensor:
    gate = g.gelu(g.linear(x, weight("mlp.gate_proj")))
    wide = g.mul(gate, g.linear(x, weight("mlp.up_proj"), normed=True))
    return g.linear(wide, weight("mlp.down_proj"), normed=True)
