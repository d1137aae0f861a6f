"""One export of the real model, built by a stand-in compiler and run on the simulated card."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from app.cli.doctor import doctor
from app.models.embedder.inputs import Input, Truncation
from app.models.embedder.interface import Lane
from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from app.models.embedder.reference import load_cases
from index.vectors import unit
from tests.servers import ROOT, SAMPLES, encoded, run
from tests.simulated.card import simulated_card

CASES = {case.name: case for case in load_cases()}
VISION = ["vision_1", "vision_2", "vision_3", "vision_4"]
SMALL_VISION = ["vision_140_1", "vision_140_2"]
GRAPHS = ["text_128", "text_512", "text_1024", *VISION, *SMALL_VISION, "audio"]

# From Pulsar2 7.0's list of operators for the AX650.
UNRESTRICTED = """Abs Add And Ceil Clip Concat Constant ConstantOfShape Cos Div Elu Equal Erf Exp Expand Flatten
Floor GatherElements GatherND Gelu Greater GreaterOrEqual Identity LeakyRelu Less LessOrEqual LogSoftmax MatMul
Max Min Mul Not Relu Reshape Round ScatterElements ScatterND Sigmoid Sin Slice Softmax Softplus Split Sqrt
Squeeze Sub Tanh Tile Transpose Unsqueeze Where Xor"""
RESTRICTED = {
    "Conv": lambda node, given, constants: given.get("auto_pad", b"NOTSET") == b"NOTSET",
    "Gather": lambda node, given, constants: len(constants[node.input[1]].dims) == 1,
    "LayerNormalization": lambda node, given, constants: given.get("axis", -1) == -1,
    "Pad": lambda node, given, constants: (
        given.get("mode", b"constant") == b"constant" and len(node.input) < 4
    ),
    "Pow": lambda node, given, constants: not constants[node.input[1]].dims,
} | dict.fromkeys(
    ["ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"],
    lambda node, given, constants: not given.get("noop_with_empty_axes"),
)


class Borrowed:
    """An embedder that outlives the server that uses it."""

    def __init__(self, embedder):
        self._embedder = embedder

    def __getattr__(self, name):
        return getattr(self._embedder, name)

    def close(self):
        pass


def build(folder, tools):
    path = f"{tools}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        [folder / "build.sh"], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )


def compiler(folder, script):
    (folder / "pulsar2").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "pulsar2").chmod(0o755)
    return folder


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    own, folder = tmp_path_factory.mktemp("own"), tmp_path_factory.mktemp("bundle")
    shutil.copy(SAMPLES / "coffee.jpg", own)
    shutil.copy(SAMPLES / "train.flac", own)
    (own / "note.txt").write_text("The ferry leaves at nine, unless the wind is from the north.")
    try:
        exported = run("export-axcl", folder, "--calibrate", own, fake=False)
        assert exported.returncode == 0, exported.stderr
        stand_in = f'exec "{sys.executable}" -P "{ROOT}/tests/simulated/pulsar2.py" "$@"'
        built = build(folder, compiler(tmp_path_factory.mktemp("tools"), stand_in))
        assert built.returncode == 0, built.stderr
        yield folder
    finally:
        shutil.rmtree(folder)  # 5 GB.


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    with simulated_card(tmp_path_factory.mktemp("card")) as card:
        card.set(cards=2)
        yield card


@pytest.fixture(scope="module")
def on_card(card, bundle):
    embedder = load_embedder(ModelOptions(device="axcl", assets=bundle))
    yield Borrowed(embedder)
    embedder.close()


def signature(values):
    tensors = {value.name: value.type.tensor_type for value in values}
    return {name: (t.elem_type, [size.dim_value for size in t.shape.dim]) for name, t in tensors.items()}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_is_one_that_the_compiler_takes(bundle, name):
    model = onnx.load(bundle / f"{name}.onnx")
    graph, constants = model.graph, {tensor.name: tensor for tensor in model.graph.initializer}
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
    tensors = signature([*graph.input, *graph.value_info, *graph.output])
    for node in graph.node:
        given = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        assert node.op_type in UNRESTRICTED.split() or RESTRICTED[node.op_type](node, given, constants), node
        assert all(tensors[output][1] and min(tensors[output][1]) > 0 for output in node.output), node
    if name.startswith("text_"):
        length, single = int(name.removeprefix("text_")), onnx.TensorProto.FLOAT
        assert signature(graph.input) == {
            "inputs_embeds": (single, [1, length, 512]),
            "members": (single, [1, length // 8, length]),
        }
        assert signature(graph.output) == {"embedding": (single, [length // 8, 768])}


def test_every_graph_is_compiled_and_only_once(bundle, tmp_path):
    assert sorted(path.stem for path in bundle.glob("*.axmodel")) == sorted(GRAPHS)
    assert build(bundle, compiler(tmp_path, "exit 1")).returncode == 0


def test_compiled_graphs_are_not_exported_over(bundle):
    refused = run("export-axcl", bundle, fake=False)
    assert refused.returncode == 1
    assert "Export to a new folder" in refused.stderr
    assert (bundle / "manifest.json").is_file()


def test_calibration_is_from_the_folder_alone_and_packed_with_and_without_padding(bundle):
    def recorded(name, tensor):
        with tarfile.open(bundle / "calibration" / f"{name}.{tensor}.tar") as archive:
            return [np.load(io.BytesIO(archive.extractfile(member).read()))[0] for member in archive]

    assert [len(recorded(name, "valid")) for name in ("vision_1", "vision_140_1", "audio")] == [1, 1, 1]
    for name in GRAPHS[:3]:
        passes = recorded(name, "members")
        length = passes[0].shape[1]
        texts_and_shares = [(members.any(axis=1).sum(), members.sum() / length) for members in passes]
        assert min(texts_and_shares) < (1, 0.2)
        assert (1, 1) in texts_and_shares
        assert any(1 < texts < length // 16 for texts, _ in texts_and_shares)
        assert max(texts_and_shares) > (length // 16, 0.8)


@pytest.mark.parametrize(
    ("graph", "lengths"), [("text_128", [60, 25, 15, 15, 11, 2]), ("text_512", [140, 130, 100, 15])]
)
def test_packed_and_lone_vectors_agree(card, on_card, record_property, graph, lengths):
    texts = [case.text * 100 for case in CASES.values() if case.text and "<|" not in case.text]
    batch = [
        on_card.preparer.prepare(Input((text[:2000],), truncation=Truncation(tokens)))
        for text, tokens in zip(texts, lengths, strict=False)
    ]
    assert [prepared.tokens for prepared in batch] == lengths
    with card.runs() as ran:
        packed = on_card.embed(batch, Lane())
    assert ran == [graph]
    lone = [on_card.embed([prepared], Lane())[0] for prepared in batch]
    cosine = min(float(unit(one) @ unit(other)) for one, other in zip(packed, lone, strict=True))
    record_property("cosine", cosine)
    assert cosine >= 0.9999


@pytest.mark.parametrize(
    ("name", "graphs"),
    [
        ("query", ["text_128"]),
        ("empty", ["text_128"]),
        ("past-the-window", ["text_1024"]),
        pytest.param("photo", [*VISION, "text_512"], marks=pytest.mark.slow),
        ("speech", ["audio", "text_128"]),
        ("image-and-speech", [*SMALL_VISION, "audio", "text_512"]),
    ],
)
def test_the_card_matches_the_reference(start_server, card, on_card, record_property, name, graphs):
    server, case = start_server(on_card), CASES[name]
    media = {field: list(map(encoded, getattr(case, field))) or None for field in ("image", "audio")}
    body = {
        "input": {"text": case.text, **media},
        "prompt_name": case.task,
        "image_tokens": case.image_tokens,
    }
    with card.runs() as ran:
        reply = server.ok("POST", "/v1/embeddings", body)
    cosine = float(reply["data"][0]["embedding"] @ unit(case.vector))
    record_property("cosine", cosine)
    assert cosine >= 0.9995
    assert sorted(ran) == sorted(graphs)
    assert not any(tower["overflow"]["loaded"] for tower in on_card.status()["towers"].values())


@pytest.mark.parametrize("card_first", [True, False])
def test_a_collection_moves_between_devices(start_server, float32_server, on_card, card_first):
    on_cpu = Borrowed(float32_server.model.scheduler.embedder)
    first, second = (on_card, on_cpu) if card_first else (on_cpu, on_card)
    query, server = "why does the sea rise and fall", start_server(first)
    server.add(
        "c",
        {"id": "bread", "text": "Knead the dough and leave it in a warm place."},
        {"id": "tides", "text": "The moon's pull causes the tides."},
    )
    before = server.search("c", query, mode="vector")
    server.stop()
    after = start_server(second).search("c", query, mode="vector")
    assert [hit["id"] for hit in after] == ["tides", "bread"]
    assert [hit["score"] for hit in after] == pytest.approx([hit["score"] for hit in before], abs=1e-3)


def test_doctor_passes(card, on_card, bundle, monkeypatch):
    # Each picture would add many seconds. The first card is taken, and shares its graphs with the second.
    monkeypatch.setattr(
        "app.models.embedder.reference.load_cases", lambda: [CASES["german"], CASES["speech"]]
    )
    result = CliRunner().invoke(doctor, ["--assets", str(bundle), "--device", "axcl:1", "--json"])
    assert result.exit_code == 0, (result.exception, result.output)
    report = json.loads(result.stdout)
    assert [tower["device"] for tower in report["towers"].values()] == ["axcl:1"] * 3
    assert [finding["cosine"] >= 0.9995 for finding in report["inputs"]] == [True, True]
