"""The published bundle, through a stand-in for its eg2_host.py."""

import builtins
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from app.embed.embedder import Lane
from app.embed.inputs import SAMPLE_RATE, Input, Sound, Video
from index.errors import InvalidInput, SetupError, TooLong
from tests.servers import SAMPLES, encoded, eventually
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


def test_text_alone_does_without_the_script(card, published, script, no_weights, load):
    load(published, text_only=True)
    assert (script.opened, card.resident()) == ([], ["a", "b", "c"])


def test_the_prompts_are_ours(published, script, no_weights, load, start_server):
    server = start_server(load(published))

    def call(given, **fields):
        server.ok("POST", PATH, {"input": given, **fields})
        assert script.calls[-1]["prompt"] is None
        return script.calls[-1]

    assert call("tides", prompt_name="query")["text"] == "task: search result | query: tides"
    assert call("a\n\n\t<b>  b")["text"] == "a\n\n\t<b>  b"
    assert call("one two three four", truncate_prompt_tokens=4)["text"] == "one two"
    alone = call({"image": CAT}, prompt_name="query")
    assert (alone["text"], [image.mode for image in alone["images"]]) == (None, ["RGB"])
    mixed = call(
        {"text": "hear <|audio|> see <|image|>", "image": CAT, "audio": TRAIN}, prompt_name="document"
    )
    assert mixed["text"] == "title: none | text: hear <|audio|> see <|image|>"
    assert [(sound.dtype, sound.ndim) for sound in mixed["audios"]] == [(np.float32, 1)]


def test_what_the_script_would_cut_or_misread_is_refused(published, script, no_weights, load):
    embedder = load(published)
    assert embedder.preparer.prepare(Input((" cat" * 1022,))).tokens == 1024
    for segment, error, message in [
        (" cat" * 1023, TooLong, "1024"),
        (Sound(np.zeros(int(11.3 * SAMPLE_RATE), np.float32)), TooLong, r"11\.2 s"),
        ("the end <eos>", InvalidInput, "control tokens"),
        (Video((Image.new("RGB", (48, 48)),)), InvalidInput, "a video"),
    ]:
        with pytest.raises(error, match=message):
            embedder.preparer.prepare(Input((segment,)))


def test_with_weights_the_cpu_takes_it(published, script, load):
    embedder = load(published)
    batch = [embedder.preparer.prepare(Input((text,))) for text in (" cat" * 1023, "plain", "the end <eos>")]
    assert [bool((vector == 1).all()) for vector in embedder.embed(batch, Lane())] == [False, True, False]
    assert [call["text"] for call in script.calls] == ["plain"]


@pytest.mark.parametrize("fault", ["nan", "dead"])
def test_a_fault_reopens_the_script(published, script, no_weights, load, start_server, monkeypatch, fault):
    monkeypatch.setattr("app.inference.model._PROBE_SECONDS", 0.05)
    server = start_server(load(published))
    script.fault = fault
    assert server.refused(503, "POST", PATH, {"input": "hello"})["code"] == "device_fault"
    server.refused(503, "GET", "/health")
    script.fault = None
    eventually(lambda: server.get("/health").status_code == 200)
    assert len(script.opened) == script.closed + 1 > 1
