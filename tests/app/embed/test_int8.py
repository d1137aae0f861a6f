import numpy as np
import onnxruntime
import psutil
import pytest

from app.embed.embedder import Lane
from app.embed.gemma import precision
from app.embed.gemma.fused import FusedGraph
from app.embed.inputs import Input
from app.embed.loading import load_embedder
from app.embed.options import ModelOptions
from app.embed.reference import load_cases
from index.vectors import unit
from tests.servers import ThreadServer, encoded

# `crossfind doctor --full --precision int8` adds the few that take minutes.
CASES = {
    case.name: case
    for case in load_cases()
    if case.tokens <= 1024 and case.name not in ("detailed", "video", "long-speech")
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = ThreadServer(
        tmp_path_factory.mktemp("int8"), load=lambda: load_embedder(ModelOptions(precision="int8"))
    )
    yield running
    running.stop()


@pytest.mark.parametrize("name", CASES)
def test_stays_close_to_the_reference(server, name):
    case = CASES[name]
    media = {field: list(map(encoded, getattr(case, field))) or None for field in ("image", "audio")}
    request = {
        "input": {"text": case.text, **media},
        "prompt_name": case.task,
        "image_tokens": case.image_tokens,
    }
    assert server.ok("POST", "/v1/embeddings", request)["data"][0]["embedding"] @ unit(case.vector) >= 0.999


def test_a_vector_is_the_same_alone_and_batched(server):
    embedder = server.model.scheduler.embedder
    assert {tower["precision"] for tower in embedder.status()["towers"].values()} == {"int8"}
    batch = [
        embedder.preparer.prepare(Input((text,)))
        for text in ("tides", "", "Wind the clockwork. " * 20, "明日の朝")
    ]
    alone = np.concatenate([embedder.embed([prepared], Lane()) for prepared in batch])
    together = embedder.embed(batch, Lane(urgent=False, alone=False))
    np.testing.assert_allclose(unit(together), unit(alone), atol=1e-5)


def test_the_largest_products_do_not_saturate(tmp_path):
    """A lone channel rotates into bytes that are all at their peak, in the weights and the activations alike."""
    spikes = np.zeros((8, 64), np.float32)
    spikes[:, ::32] = 1
    g = FusedGraph(tmp_path / "graph.onnx", "int8")
    g.save("y", g.linear(g.input("x", [1, 8, 64]), spikes), [1, 8, 8])
    (product,) = onnxruntime.InferenceSession(tmp_path / "graph.onnx").run(None, {"x": spikes[None]})
    np.testing.assert_allclose(product, 2, rtol=0.02)


@pytest.mark.parametrize(
    ("faster", "gigabytes", "expected"),
    [
        (True, 64, ["int8"] * 3),
        (False, 8, ["float32"] * 3),
        (False, 6, ["int8", "float32", "int8"]),
        (False, 4, ["int8"] * 3),
    ],
)
def test_auto_takes_int8_where_it_is_faster_or_memory_is_short(monkeypatch, faster, gigabytes, expected):
    memory = psutil.virtual_memory()._replace(total=gigabytes * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(precision, "_int8_is_faster", lambda: faster)
    assert [precision.chosen("auto", tower) for tower in ("text", "vision", "audio")] == expected
    assert precision.chosen("float32", "text") == "float32"
