from unittest.mock import MagicMock

import numpy as np
import onnxruntime
import psutil
import pytest

from app.models.embedder.gemma import precision, spec
from app.models.embedder.gemma.balances import Balances
from app.models.embedder.gemma.checkpoint import open_checkpoint
from app.models.embedder.gemma.cpu_graphs import WRITERS
from app.models.embedder.gemma.fused import FusedGraph
from app.models.embedder.gemma.graph import Graph
from app.models.embedder.inputs import Input
from app.models.embedder.interface import Lane
from app.models.embedder.kernels import library
from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from app.models.embedder.reference import load_cases
from index.errors import SetupError
from index.vectors import unit
from tests.servers import ThreadServer, encoded

# `crossfind doctor --full --precision int8` adds the slowest few.
CASES = {
    case.name: case
    for case in load_cases()
    if case.tokens <= 1024 and case.name not in ("detailed", "video", "long-speech")
}


TOWERS = ("text", "vision", "audio")
# The default meets every case, and each other way of running int8 those that are quick.
DEFAULT, *OTHERS = (*library.available(), "none")
QUICK = [name for name, case in CASES.items() if case.tokens < 130]


@pytest.fixture(scope="module")
def server(request, tmp_path_factory):
    options = ModelOptions(precision="int8", kernels=request.param)
    running = ThreadServer(tmp_path_factory.mktemp("int8"), load=lambda: load_embedder(options))
    yield running
    running.stop()


@pytest.mark.parametrize(
    ("server", "name"),
    [
        *((DEFAULT, name) for name in CASES),
        *(pytest.param(kernels, name, marks=pytest.mark.slow) for kernels in OTHERS for name in QUICK),
    ],
    indirect=["server"],
    scope="module",
)
def test_stays_close_to_the_reference(server, name):
    case = CASES[name]
    media = {field: list(map(encoded, getattr(case, field))) or None for field in ("image", "audio")}
    request = {
        "input": {"text": case.text, **media},
        "prompt_name": case.task,
        "image_tokens": case.image_tokens,
    }
    assert server.ok("POST", "/v1/embeddings", request)["data"][0]["embedding"] @ unit(case.vector) >= 0.999


@pytest.mark.parametrize("server", sorted({DEFAULT, "none"}), indirect=True)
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
    spikes = np.zeros((8, 256), np.float32)
    spikes[:, ::128] = 1
    g = FusedGraph(tmp_path / "graph.onnx", "int8")
    g.save("y", g.linear(g.input("x", [1, 8, 256]), spikes), [1, 8, 8])
    (product,) = onnxruntime.InferenceSession(tmp_path / "graph.onnx").run(None, {"x": spikes[None]})
    np.testing.assert_allclose(product, 2, rtol=0.02)


@pytest.mark.parametrize(
    ("gigabytes", "expected"), [(8, ["float32"] * 3), (6, ["int8", "float32", "int8"]), (4, ["int8"] * 3)]
)
def test_without_kernels_auto_takes_int8_only_where_memory_is_short(monkeypatch, gigabytes, expected):
    memory = psutil.virtual_memory()._replace(total=gigabytes * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(library, "available", tuple)
    assert [precision.chosen(ModelOptions(), tower) for tower in TOWERS] == [
        (each, None) for each in expected
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("int8", "avxvnni")),
        ({"kernels": "avx2"}, ("int8", "avx2")),
        ({"kernels": "none", "precision": "int8"}, ("int8", None)),
        ({"precision": "float32"}, ("float32", None)),
    ],
)
def test_the_quickest_kernels_are_the_default(monkeypatch, options, expected):
    monkeypatch.setattr(library, "available", lambda: ("avxvnni", "avx2"))
    assert precision.chosen(ModelOptions(**options), "text") == expected


def test_kernels_that_this_cpu_lacks_are_refused_with_the_choices(monkeypatch):
    monkeypatch.setattr(library, "available", lambda: ("avx2",))
    with pytest.raises(SetupError, match=r"no 'dotprod' kernels. Use auto, avx2 or none"):
        precision.chosen(ModelOptions(kernels="dotprod"), "text")


@pytest.mark.parametrize("tower", ["text", "vision"])
def test_the_balances_fit_their_tower(tower):
    g = MagicMock(spec=Graph)
    for name in Graph.__abstractmethods__:
        getattr(g, name).side_effect = lambda *arguments, **options: object()
    WRITERS[tower](g, open_checkpoint(spec.MODEL))
    widths = {call.args[0]: call.args[1].shape[1] for call in g.linear.call_args_list}
    assert len(Balances(tower).take(10**7).means) == sum(widths.values())
