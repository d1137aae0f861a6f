"""The vision tower: patches in, one soft token for every nine out."""

from dataclasses import dataclass

import numpy as np

from app.embed.gemma import transformer
from app.embed.gemma.checkpoint import Checkpoint
from app.embed.gemma.graph import Graph, Heads, Tensor, rope_angles
from app.embed.gemma.patches import PATCHES_PER_TOKEN
from index.vectors import Floats

LAYERS = 16
WIDTH = 768
_HEADS = Heads(queries=12, keys=12, size=64)
_ROPE_BASE = 100.0

# The checkpoint rotates each half of a head by one axis. In this order a head is one ordinary rotation,
# and attention does not mind the order as long as queries and keys share it.
_ROTARY_ORDER = np.arange(_HEADS.size).reshape(2, 2, -1).transpose(1, 0, 2).ravel()


@dataclass(frozen=True)
class Grid:
    """Where each patch lies: int32 [patches], below `extent`."""

    columns: Tensor
    rows: Tensor
    extent: int


def embed_patches(g: Graph, checkpoint: Checkpoint, pixels: Tensor, grid: Grid) -> Tensor:
    x = g.op("MatMul", pixels, checkpoint["vision_tower.patch_embedder.input_proj.weight"].T)
    tables = checkpoint["vision_tower.patch_embedder.position_embedding_table"][:, : grid.extent]
    return g.add(x, g.add(g.op("Gather", tables[0], grid.columns), g.op("Gather", tables[1], grid.rows)))


def encode(g: Graph, checkpoint: Checkpoint, x: Tensor, grid: Grid, layers: range = range(LAYERS)) -> Tensor:
    angles = rope_angles(grid.extent, _HEADS.size // 2, _ROPE_BASE)

    def by_patch(table: Floats) -> Tensor:
        both = g.op("Concat", g.op("Gather", table, grid.columns), g.op("Gather", table, grid.rows), axis=-1)
        return g.reshape(both, 1, -1, _HEADS.size // 2)

    rope = by_patch(np.cos(angles)), by_patch(np.sin(angles))
    for number in layers:
        x = transformer.layer(g, x, _layer_weights(checkpoint, number), _HEADS, rope)
    return x


def soft_tokens(g: Graph, checkpoint: Checkpoint, x: Tensor) -> Tensor:
    """The patches of one token are neighbours in `x`, so pooling is a product with a constant."""
    scale = np.full((1, PATCHES_PER_TOKEN), WIDTH**0.5 / PATCHES_PER_TOKEN, np.float32)
    pooled = g.reshape(g.op("MatMul", scale, g.reshape(x, -1, PATCHES_PER_TOKEN, WIDTH)), 1, -1, WIDTH)
    normed = g.rms_norm(pooled, np.ones(WIDTH, np.float32))
    return g.op("MatMul", normed, checkpoint["embed_vision.embedding_projection.weight"].T)


def _layer_weights(checkpoint: Checkpoint, number: int) -> transformer.Weights:
    def weight(name: str) -> Floats:
        suffix = "linear.weight" if name.endswith("_proj") else "weight"
        tensor = checkpoint[f"vision_tower.encoder.layers.{number}.{name}.{suffix}"]
        if name.endswith(("q_norm", "k_norm")):
            return tensor[_ROTARY_ORDER]
        if name.endswith(("q_proj", "k_proj")):
            return tensor.reshape(-1, _HEADS.size, WIDTH)[:, _ROTARY_ORDER].reshape(-1, WIDTH)
        return tensor

    return weight
