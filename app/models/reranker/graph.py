"""Writes a BERT or XLM-RoBERTa cross-encoder's ONNX graph from its published weights, in 8 bits."""

from pathlib import Path

from app.models.embedder.gemma.graph import Tensor
from app.models.embedder.gemma.int8 import Int8Linear
from app.models.embedder.gemma.onnx_writer import OnnxWriter
from app.models.embedder.safetensors import Tensors
from app.models.embedder.side_models import Config

_CONTRIB = "com.microsoft"


class _Graph(OnnxWriter):
    opsets = {"": 23, _CONTRIB: 1}  # noqa: RUF012


def write_graph(path: Path, weights: Tensors, config: Config, body: str, head: tuple[str, str]) -> None:
    """Writes the graph from the sum of the tokens' embeddings to one logit. `body` and `head` are the layers' names."""
    g = _Graph(path)
    int8 = Int8Linear(g)

    def linear(x: Tensor, name: str) -> Tensor:
        return g.add(int8(x, weights[f"{name}.weight"], normed=False), weights[f"{name}.bias"])

    def norm(x: Tensor, name: str) -> Tensor:
        scale, bias = (weights[f"{name}.LayerNorm.{kind}"] for kind in ("weight", "bias"))
        return g.op("LayerNormalization", x, scale, bias, epsilon=config["layer_norm_eps"])

    def exact_linear(x: Tensor, name: str) -> Tensor:
        return g.add(g.op("MatMul", x, weights[f"{name}.weight"].T), weights[f"{name}.bias"])

    x = norm(g.input("embeddings", [1, "tokens", config["hidden_size"]]), f"{body}.embeddings")
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    for number in range(layers):
        layer = f"{body}.encoder.layer.{number}"
        keys, values = (linear(x, f"{layer}.attention.self.{kind}") for kind in ("key", "value"))
        x = g.slice(x, 1, 0, 1) if number == layers - 1 else x  # Only the first token is classified.
        queries = linear(x, f"{layer}.attention.self.query")
        attended = g.op("MultiHeadAttention", queries, keys, values, num_heads=heads, domain=_CONTRIB)
        x = norm(g.add(x, linear(attended, f"{layer}.attention.output.dense")), f"{layer}.attention.output")
        wide = g.op("Gelu", linear(x, f"{layer}.intermediate.dense"))
        x = norm(g.add(x, linear(wide, f"{layer}.output.dense")), f"{layer}.output")
    g.save("logit", exact_linear(g.op("Tanh", exact_linear(x, head[0])), head[1]), [1, 1, 1])
