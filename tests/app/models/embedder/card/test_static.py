"""Masks, when every value has only 16 bits."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from app.models.embedder.card.export import StaticGraph
from app.models.embedder.gemma.graph import Heads

LENGTH, SIZE = 32, 8


def rounded(value):
    if value.dtype != np.float32:
        return value
    step = (max(value.max(), 0) - min(value.min(), 0)) / 65535 or 1
    return (np.round(value / step) * step).astype(np.float32)


def run_in_16_bits(path, feed):
    graph = onnx.load(path).graph
    values = {name: rounded(value) for name, value in feed.items()}
    values |= {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        evaluator = ReferenceEvaluator(node, opsets=StaticGraph.opsets)
        (result,) = evaluator.run(None, {name: values[name] for name in node.input})
        values[node.output[0]] = rounded(result)
    return values[graph.output[0].name]


@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize("tokens", [1, 9, LENGTH])
def test_attention_ignores_hostile_padding(tmp_path, tokens, window):
    g, shape = StaticGraph(tmp_path / "attention.onnx"), [1, LENGTH, SIZE]
    inputs = [g.input(name, shape) for name in "qkv"]
    g.valid_input(LENGTH)
    g.save("attended", g.attend(*inputs, Heads(1, 1, SIZE, window)), shape)

    q, k, v = np.random.default_rng(0).standard_normal((3, LENGTH, SIZE), np.float32)
    # Keys that would take all of some tokens' attention, with values that would show it.
    k[tokens:], v[tokens:] = 10 * q[np.arange(LENGTH - tokens) % tokens], 50
    valid = (np.arange(LENGTH) < tokens).astype(np.float32)
    attended = run_in_16_bits(
        tmp_path / "attention.onnx", {"q": q[None], "k": k[None], "v": v[None], "valid": valid[None]}
    )

    near = np.abs(np.subtract.outer(np.arange(tokens), np.arange(tokens))) <= (window or LENGTH)
    weights = np.exp(q[:tokens] @ k[:tokens].T) * near
    assert np.isfinite(attended).all()
    np.testing.assert_allclose(
        attended[0, :tokens], weights / weights.sum(1)[:, None] @ v[:tokens], atol=0.01
    )


@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize("lengths", [[9], [1, 12, 7], [2, 10, 10, 10]])
def test_attention_stays_within_each_packed_text(tmp_path, lengths, window):
    g, shape = StaticGraph(tmp_path / "attention.onnx"), [1, LENGTH, SIZE]
    inputs = [g.input(name, shape) for name in "qkv"]
    g.members_input(4, LENGTH)
    g.save("attended", g.attend(*inputs, Heads(1, 1, SIZE, window)), shape)

    q, k, v = np.random.default_rng(0).standard_normal((3, LENGTH, SIZE), np.float32)
    tokens = sum(lengths)
    k[tokens:], v[tokens:] = 10 * q[np.arange(LENGTH - tokens) % tokens], 50
    owners = np.repeat([*range(len(lengths)), -1], [*lengths, LENGTH - tokens])
    members = (np.arange(4)[:, None] == owners).astype(np.float32)
    attended = run_in_16_bits(
        tmp_path / "attention.onnx", {"q": q[None], "k": k[None], "v": v[None], "members": members[None]}
    )

    near = np.abs(np.subtract.outer(np.arange(tokens), np.arange(tokens))) <= (window or LENGTH)
    weights = np.exp(q[:tokens] @ k[:tokens].T) * near * np.equal.outer(owners[:tokens], owners[:tokens])
    assert np.isfinite(attended).all()
    np.testing.assert_allclose(
        attended[0, :tokens], weights / weights.sum(1)[:, None] @ v[:tokens], atol=0.01
    )
