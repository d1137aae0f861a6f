"""The published bundle, through a stand-in for its eg2_host.py."""

import builtins
import json
import pickle
import shutil
import sys
from contextlib import ExitStack, closing
from types import NoneType, SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from app.models.embedder.card.bundle import find_bundle
from app.models.embedder.card.host_script import HostScriptEmbedder
from app.models.embedder.inputs import SAMPLE_RATE, Input, Picture, Sound, Video
from app.models.embedder.interface import Lane
from app.models.embedder.scheduler import Priority
from index.errors import DeviceFault, InvalidInput, SetupError, TooLong
from tests.servers import SAMPLES, encoded, eventually, run
from tests.simulated import script_host
from tests.simulated.bundles import HOST_SCRIPT

PATH = "/v1/embeddings"
CAT, TRAIN = encoded(SAMPLES / "cat.jpg"), encoded(SAMPLES / "train.flac")


@pytest.fixture
def script(published, monkeypatch):
    (published / "eg2_host.py").write_text(HOST_SCRIPT)
    seen = SimpleNamespace(opened=[], calls=[], closed=0, fault=None)
    monkeypatch.setattr(builtins, "eg2_test", seen, raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield seen
    sys.modules.pop("eg2_host", None)


@pytest.fixture
def open_script(card, published, script):
    """In this process, and with no CPU behind it."""
    with ExitStack() as opened:
        yield lambda text_only=False: opened.enter_context(
            closing(HostScriptEmbedder(find_bundle(published), None, text_only=text_only))
        )


@pytest.mark.parametrize(("place", "given"), [("", ""), ("", "assets"), ("assets", "assets")])
def test_the_script_is_found_in_or_beside_the_assets(card, published, script, no_weights, load, place, given):
    (published / "eg2_host.py").rename(published / place / "eg2_host.py")
    embedder = load(published / given)
    assert script.opened == [(str(published / "assets"), ("text", "vision", "audio"))]
    assert not card.events("load")
    with pytest.raises(SetupError, match="Another crossfind"):
        load(published)
    embedder.close()
    assert script.closed == 1


def test_text_only_loads_and_offers_one_tower(script, open_script):
    embedder = open_script(text_only=True)
    assert [towers for _, towers in script.opened] == [("text",)]
    assert list(embedder.status()["towers"]) == ["text"]
    with pytest.raises(InvalidInput, match="--text-only"):
        embedder.preparer.prepare(Input((Picture(Image.new("RGB", (48, 48))),)))


def test_the_calls_are_those_of_the_bundles_server(script, open_script, start_server):
    server = start_server(open_script())

    def call(given, **fields):
        server.ok("POST", PATH, {"input": given, **fields})
        return script.calls[-1]["text"], script.calls[-1]["prompt"]

    assert call("tides", prompt_name="query") == ("tides", "query")
    assert call("", input_type="sts") == ("", "sts")
    assert call({"text": ""}, input_type="sts") == ("", None)
    assert call("a\n\n\t<b>  b") == ("a\n\n\t<b>  b", None)
    assert call({"image": CAT}, prompt_name="query") == ("", None)
    assert [image.tobytes() for image in script.calls[-1]["images"]] == [
        Image.open(SAMPLES / "cat.jpg").tobytes()
    ]
    assert call({"text": "<|image|>", "image": CAT}, prompt_name="query") == ("<|image|>", "query")
    assert call({"text": "a cat", "image": CAT}) == ("a cat", None)
    mixed = {"text": "hear <|audio|> see", "image": CAT, "audio": TRAIN}
    assert call(mixed, prompt_name="document") == ("hear <|audio|> see", "document")
    assert [(sound.dtype, sound.ndim) for sound in script.calls[-1]["audios"]] == [(np.float32, 1)]
    assert server.ok("POST", PATH, {"input": "a<mask>b"})["usage"]["total_tokens"] == 5
    assert script.calls[-1]["text"] == "a<mask>b"

    # What that server cannot ask for is spelled out.
    assert call("one two three four", truncate_prompt_tokens=4) == ("one two", None)
    assert call("tides", prompt_name="FactChecking") == ("task: fact checking | query: tides", None)
    server.add("notes", {"title": "Sea", "text": "tides"})
    assert (script.calls[-1]["text"], script.calls[-1]["prompt"]) == ("title: Sea | text: tides", None)


def test_doctor_checks_a_mixed_input(card, published, no_weights):
    shutil.copyfile(script_host.__file__, published / "eg2_host.py")
    report = json.loads(run("doctor", "--assets", published, "--json", fake=False).stdout)
    assert report["runtime"] == "eg2_host.py"
    tried = [finding for finding in report["inputs"] if not finding["skipped"]]
    assert {finding["modality"] for finding in tried} == {"text", "image", "audio", "mixed"}
    assert not any(finding["error"] for finding in tried)
    assert "all-three" in report["error"]  # The stand-in's vectors are wrong.


def test_a_bad_input_fails_alone_and_nothing_is_reloaded(published, open_script, start_server):
    shutil.copyfile(script_host.__file__, published / "eg2_host.py")
    server = start_server(open_script())
    runtime, scheduler = sys.modules["eg2_host"], server.model.scheduler
    texts = ["", "a", script_host.POISON, "b"]
    results = scheduler.submit([server.embedder.preparer.prepare(Input((t,))) for t in texts], Priority.BULK)
    assert [type(result.exception()) for result in results] == [NoneType, NoneType, InvalidInput, NoneType]
    error = server.refused(400, "POST", PATH, {"input": texts})
    assert error["param"] == "input[2]" and "cannot be encoded" in error["message"]
    assert server.ok("GET", "/health")["last_fault"] is None
    assert sys.modules["eg2_host"] is runtime


def test_a_dead_tower_is_a_fault_and_a_passing_one_is_not(open_script, monkeypatch):
    embedder = open_script()
    preparer, failures = pickle.loads(pickle.dumps(embedder.preparer)), [RuntimeError("Once")]

    def encode(self, images=(), **_):
        if failures or images:
            raise failures.pop() if failures else RuntimeError("No vision")
        return np.ones(768)

    def embed(segment):
        return embedder.embed([pickle.loads(pickle.dumps(preparer.prepare(Input((segment,)))))], Lane())

    monkeypatch.setattr(sys.modules["eg2_host"].Eg2, "encode", encode)
    assert (embed("tides") == 1).all()
    with pytest.raises(DeviceFault, match="No vision"):
        embed(Picture(Image.new("RGB", (48, 48))))


def test_the_models_own_ids_are_read_exactly_or_refused(script, open_script, start_server):
    server = start_server(open_script())
    token_ids = server.embedder.preparer.token_ids
    for text, before, after in [(" the tides\n語😀", [], []), ("the moon", [2], [1])]:
        server.ok("POST", PATH, {"input": before + token_ids(text) + after, "token_vocabulary": "model"})
        assert script.calls[-1]["text"] == text
    for ids in ([262_144], [-1], [*token_ids("a"), 0], token_ids("t") + token_ids("he")):
        body = {"input": ["a", ids], "token_vocabulary": "model"}
        assert server.refused(400, "POST", PATH, body)["param"] == "input[1]"


def test_what_the_script_would_cut_or_misread_is_refused(published, script, no_weights, load):
    embedder = load(published)
    assert embedder.preparer.prepare(Input((" cat" * 1022,))).tokens == 1024
    for segment, error, message in [
        (" cat" * 1023, TooLong, "1024"),
        (Sound(np.zeros(int(11.3 * SAMPLE_RATE), np.float32)), TooLong, r"11\.2 s"),
        (Video((Image.new("RGB", (48, 48)),)), InvalidInput, "a video"),
    ]:
        with pytest.raises(error, match=message):
            embedder.preparer.prepare(Input((segment,)))


def test_with_weights_the_cpu_takes_it(published, script, load):
    embedder = load(published)
    batch = [embedder.preparer.prepare(Input((text,))) for text in (" cat" * 1023, "plain", "no <|image|>")]
    assert [bool((vector == 1).all()) for vector in embedder.embed(batch, Lane())] == [False, True, False]
    assert [call["text"] for call in script.calls] == ["plain"]


@pytest.mark.parametrize("fault", ["nan", "dead"])
def test_a_fault_reopens_the_script(published, script, no_weights, load, start_server, monkeypatch, fault):
    monkeypatch.setattr("app.models.inference.model._PROBE_SECONDS", 0.05)
    server = start_server(load(published))
    script.fault = fault
    assert server.refused(503, "POST", PATH, {"input": "hello"})["code"] == "device_fault"
    server.refused(503, "GET", "/health")
    script.fault = None
    eventually(lambda: server.get("/health").status_code == 200)
    assert len(script.opened) == script.closed + 1 > 1
