"""The vision tower: patches in, one soft token for every nine out."""

import numpy as np

from app.models.embedder.gemma import transformer
from app.models.embedder.gemma.checkpoint import Checkpoint
from app.models.embedder.gemma.graph import Graph, Heads, Tensor
from app.models.embedder.gemma.patches import PATCH_VALUES, PATCHES_PER_TOKEN
from index.vectors import Floats

LAYERS = 16
WIDTH = 768
_HEADS = Heads(queries=12, keys=12, size=64)

# The checkpoint rotates each half of a head by one axis. Reordering the channels like this turns that into one ordinary
# rotation. Attention is unchanged, as long as queries and keys share the order.
_ROTARY_ORDER = np.arange(_HEADS.size).reshape(2, 2, -1).transpose(1, 0, 2).ravel()


def embed_patches(g: Graph, checkpoint: Checkpoint, patches: int | str) -> Tensor:
    """Embeds the patches.

    The host looks up their position embeddings, so that every input is a float, which the card can quantise.
    """
    pixels = g.input("pixels", [1, patches, PATCH_VALUES])
    x = g.precise_linear(pixels, checkpoint["vision_tower.patch_embedder.input_proj.weight"])
    return g.add(x, g.input("positions", [1, patches, WIDTH]))


def encode(
    g: Graph, checkpoint: Checkpoint, x: Tensor, patches: int | str, layers: range = range(LAYERS)
) -> Tensor:
    rope = g.input("cos", [1, patches, _HEADS.size // 2]), g.input("sin", [1, patches, _HEADS.size // 2])
    for number in layers:
        x = transformer.layer(g, x, _layer_weights(checkpoint, number), _HEADS, rope)
    return x


def soft_tokens(g: Graph, checkpoint: Checkpoint, x: Tensor) -> Tensor:
    """Pools each token's patches, which are neighbours in `x`, and projects them to the text tower's width."""
    pooled = g.pool(x, PATCHES_PER_TOKEN, WIDTH, WIDTH**0.5 / PATCHES_PER_TOKEN)
    normed = g.rms_norm(pooled, np.ones(WIDTH, np.float32))
    return g.precise_linear(normed, checkpoint["embed_vision.embedding_projection.weight"])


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
