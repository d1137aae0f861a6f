"""The real model."""

import io
import json
import socket
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import soundfile
from PIL import Image

from app.models.embedder.gemma import cpu_graphs, sequence, spec
from app.models.embedder.gemma.checkpoint import Checkpoint, find_files
from app.models.embedder.gemma.graph_cache import cached_graph
from app.models.embedder.gemma.precision import Arithmetic
from app.models.embedder.inputs import SAMPLE_RATE, Input, Picture, Sound
from app.models.embedder.interface import Lane
from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from app.models.embedder.reference import load_cases
from index.vectors import unit
from tests.servers import encoded

CASES = {case.name: case for case in load_cases()}
INT8 = Arithmetic("int8", None)
SLOW = ("long", "longest", "detailed")


@pytest.fixture
def embedder(float32_server):
    return float32_server.model.scheduler.embedder


@pytest.fixture
def model_folder(float32_server):
    return find_files(spec.MODEL, download=False)


def embed(server, given, **fields):
    reply = server.ok("POST", "/v1/embeddings", {"input": given, **fields})
    return np.array(reply["data"][0]["embedding"]), reply["usage"]["prompt_tokens"]


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW)) for n in CASES])
def test_matches_sentence_transformers(float32_server, name):
    case = CASES[name]
    media = {field: list(map(encoded, getattr(case, field))) or None for field in ("image", "audio", "video")}
    vector, tokens = embed(
        float32_server, {"text": case.text, **media}, prompt_name=case.task, image_tokens=case.image_tokens
    )
    assert tokens == case.tokens
    assert vector @ unit(case.vector) >= 0.9995


def test_repeated_sound_is_tiled_exactly():
    samples, rate = soundfile.read(io.BytesIO(CASES["long-speech"].audio[0]), dtype="float32")
    assert rate == SAMPLE_RATE
    assert len(samples) > 30 * rate
    assert (samples.reshape(10, -1) == samples[: len(samples) // 10]).all()


def test_a_vector_is_the_same_alone_and_batched(embedder):
    # Past the scheduler, which would answer the second time from memory.
    texts = ["tides", "", "The keeper winds the clockwork. " * 20, "明日の朝"]
    batch = [embedder.preparer.prepare(Input((text,))) for text in texts]
    alone = np.concatenate([embedder.embed([prepared], Lane()) for prepared in batch])
    np.testing.assert_allclose(unit(embedder.embed(batch, Lane())), unit(alone), atol=1e-5)


@pytest.mark.parametrize(
    "text", ["<eos>", "<bos>", "<pad>", "<|image|>", "<|audio|>", "<|video|>", "<|image>"]
)
def test_control_tokens_are_plain_text(float32_server, embedder, text):
    inner = embedder.preparer.prepare(Input((text,))).payload.ids[1:-1].tolist()
    assert len(inner) > 1
    assert not {spec.PAD, spec.EOS, spec.BOS, *spec.IMAGE_MARKS, *spec.AUDIO_MARKS} & set(inner)
    assert embed(float32_server, text)[1] == len(inner) + 2


@pytest.mark.parametrize(
    ("side", "kept"), [(None, "one two three"), ("right", "one two three"), ("left", " four five six")]
)
def test_truncation(float32_server, side, kept):
    text = "one two three four five six"
    vector, tokens = embed(float32_server, text, truncate_prompt_tokens=5, truncation_side=side)
    assert tokens == 5
    np.testing.assert_allclose(vector, embed(float32_server, kept)[0], atol=1e-6)


def test_one_token_too_many_is_refused_with_both_counts(float32_server, embedder):
    assert embedder.preparer.prepare(Input((" cat" * 8190,))).tokens == 8192
    error = float32_server.refused(400, "POST", "/v1/embeddings", {"input": ["fine", " cat" * 8191]})
    assert (error["code"], error["param"]) == ("context_length_exceeded", "input[1]")
    assert "8193" in error["message"]
    assert "8192" in error["message"]


def test_the_stated_prompts_are_the_models(model_folder):
    assert Checkpoint(model_folder).prompts == spec.PROMPTS


def test_no_token_is_longer_than_assumed(model_folder):
    tokenizer = json.loads((model_folder / "tokenizer.json").read_bytes())
    tokens = [*tokenizer["model"]["vocab"], *(token["content"] for token in tokenizer["added_tokens"])]
    assert max(map(len, tokens)) <= sequence._LONGEST_TOKEN


def test_towers_load_on_first_use():
    fresh = load_embedder(ModelOptions(device="cpu", precision="float32"))

    def loaded_after(segment):
        fresh.embed([fresh.preparer.prepare(Input((segment,)))], Lane())
        return {name for name, tower in fresh.status()["towers"].items() if tower["loaded"]}

    assert loaded_after("hello") == {"text"}
    assert loaded_after(Sound(np.zeros(SAMPLE_RATE // 4, np.float32))) == {"text", "audio"}
    assert loaded_after(Picture(Image.new("RGB", (48, 48)), 70)) == {"text", "audio", "vision"}


@pytest.mark.parametrize("torn", ["graph", "graph.weights", "sizes"])
def test_a_torn_graph_is_rebuilt(tmp_path, monkeypatch, torn):
    builds = []

    def write(checkpoint, tower, arithmetic, path):
        builds.append(path)
        path.write_bytes(b"graph")
        path.with_suffix(".weights").write_bytes(b"weights")

    monkeypatch.setattr(cpu_graphs, "write_graph", write)
    checkpoint = SimpleNamespace(fingerprint="0" * 40)
    path = cached_graph(tmp_path, checkpoint, "text", INT8)
    assert (cached_graph(tmp_path, checkpoint, "text", INT8), len(builds)) == (path, 1)
    whole = path.with_name(torn).read_bytes()
    path.with_name(torn).write_bytes(whole[:1])
    assert (cached_graph(tmp_path, checkpoint, "text", INT8), len(builds)) == (path, 2)
    assert path.with_name(torn).read_bytes() == whole


def test_cached_files_are_found_without_the_network(model_folder, monkeypatch):
    attempts = []

    def refuse(*arguments, **options):
        attempts.append(arguments)
        raise OSError("No network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    assert (find_files(spec.MODEL, download=True) / "model.safetensors").is_file()
    assert not attempts
