"""The text tower: token rows and soft tokens in, one output row a token out."""

from collections.abc import Mapping

import numpy as np

from app.models.embedder.gemma import transformer
from app.models.embedder.gemma.checkpoint import Checkpoint
from app.models.embedder.gemma.graph import Graph, Heads, Tensor
from app.models.embedder.gemma.spec import WIDTH
from index.vectors import Floats

_LAYERS = 24
# The portable int8 graph keeps the first layers in floats. With one scale for each token there, some texts' cosine with the
# reference falls to 0.992.
_DELICATE_LAYERS = 6
_LOCAL = Heads(queries=4, keys=2, size=256, window=512)
_GLOBAL = Heads(queries=4, keys=1, size=512)


def encode(g: Graph, checkpoint: Checkpoint, rows: Tensor, rotations: Mapping[str, Tensor]) -> Tensor:
    """Builds the text tower up to its final norm, before `project` and pooling. `rotations` is from `rope.text_rotations`."""
    input_projections = checkpoint["language_model.ple.per_layer_model_projection.weight"] * WIDTH**-0.5
    input_norm = checkpoint["language_model.ple.per_layer_projection_norm.weight"]
    x = rows
    for number, input_projection in enumerate(np.split(input_projections, _LAYERS)):
        prefix = f"language_model.layers.{number}"

        def weight(name: str, prefix: str = prefix) -> Floats:
            return checkpoint[f"{prefix}.{name}.weight"]

        g.delicate, g.most_delicate = number < _DELICATE_LAYERS, number == 0
        kind, heads = ("global", _GLOBAL) if number % 6 == 5 else ("local", _LOCAL)
        x = transformer.layer(g, x, weight, heads, (rotations[f"{kind}_cos"], rotations[f"{kind}_sin"]))

        gate = g.gelu(g.linear(x, weight("ple_block.per_layer_input_gate")))
        layer_input = g.rms_norm(g.linear(rows, input_projection, normed=True), input_norm)
        mixed = g.linear(g.mul(gate, layer_input), weight("ple_block.per_layer_projection"), normed=True)
        x = g.add(x, g.rms_norm(mixed, weight("ple_block.post_per_layer_input_norm")))
        x = g.mul(x, checkpoint[f"{prefix}.layer_scalar"])
    return g.rms_norm(x, checkpoint["language_model.norm.weight"])


def project(g: Graph, checkpoint: Checkpoint, x: Tensor) -> Tensor:
    """Projects to the embedding's width. This is linear, so it may come before or after the mean over tokens."""
    return g.precise_linear(x, checkpoint["language_model.embedding_projection.weight"])
