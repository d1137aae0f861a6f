"""The card's behaviour, with tiny graphs."""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from app.models.embedder.devices.card_access import CardAbsent, Turns
from app.models.embedder.gemma import spec
from app.models.embedder.gemma.checkpoint import open_checkpoint
from app.models.embedder.inputs import SAMPLE_RATE, Input, Picture, Sound
from app.models.embedder.interface import Lane
from index.errors import SetupError, TooLong
from index.vectors import unit
from tests.servers import ROOT, SAMPLES, encoded, eventually, run
from tests.simulated.bundles import PROJECTION, ROWS
from tests.simulated.card import ON_CHIP, PCIE

PATH = "/v1/embeddings"
PICTURE = Picture(Image.new("RGB", (48, 48)), 70)


def words(tokens):
    return " cat" * (tokens - 2)


def embed(embedder, segment, urgent=True):
    return embedder.embed([embedder.preparer.prepare(Input((segment,)))], Lane(urgent=urgent))[0]


def test_the_shortest_graph_is_found_by_its_signature(card, published, no_weights, load):
    embedder = load(published, text_only=True)
    assert card.resident() == ["a", "b", "c"]
    assert embedder.info.modalities == ("text",)
    with card.runs() as ran:
        for tokens in (2, 128, 129, 512, 513, 1024):
            embed(embedder, words(tokens))
    assert ran == ["b", "b", "c", "c", "a", "a"]


def test_rows_are_scaled_and_padded_as_published(published, no_weights, load):
    table = (ROWS.astype(np.uint32) << 16).view(np.float32) * 22.627417
    expected = (3 * (table[2] + table[1]) + 126 * table[0]) @ PROJECTION
    np.testing.assert_allclose(embed(load(published / "assets", text_only=True), ""), expected, atol=2)


def test_published_text_takes_sound_from_the_cpu(card, published, load):
    embedder = load(published)
    with card.runs() as ran:
        embed(embedder, Sound(np.zeros(SAMPLE_RATE // 4, np.float32)))
    assert ran == ["b"]
    towers = embedder.status()["towers"]
    assert [towers[name]["device"] for name in ("text", "vision", "audio")] == ["axcl", "cpu", "cpu"]


def test_one_call_at_a_time(card, ours, no_weights, load):
    embedder, texts = load(ours), [words(tokens) for tokens in range(3, 1000, 25)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda text: embed(embedder, text, len(text) % 3 == 0), texts))
    assert not card.events("overlap")
    np.testing.assert_array_equal(together, [embed(embedder, text) for text in texts])


def test_a_query_gets_in_between_the_stages_of_a_picture(card, ours, no_weights, load, monkeypatch):
    made, make = [], Turns.__init__
    monkeypatch.setattr(Turns, "__init__", lambda self: made.append(self) or make(self))
    embedder, entered, go_on = load(ours), threading.Event(), threading.Event()
    sys.modules["axengine"].during_run = lambda _: (entered.set(), go_on.wait(60))
    with card.runs() as ran, ThreadPoolExecutor(3) as pool:
        picture = pool.submit(embed, embedder, PICTURE, urgent=False)
        assert entered.wait(60)
        document = pool.submit(embed, embedder, words(600), urgent=False)
        eventually(lambda: made[0]._lines[False])
        query = pool.submit(embed, embedder, words(200))
        eventually(lambda: made[0]._lines[True])
        go_on.set()
        for work in (picture, document, query):
            work.result()
    assert ran == ["vision_1", "text_512", "text_1024", "vision_2", "text_128"]


def test_a_card_has_one_owner(card, ours, no_weights, load):
    card.set(cards=2)
    owner = load(ours)
    refused = run("doctor", "--assets", ours, fake=False)
    assert refused.returncode == 1
    assert "Another crossfind owns card 0" in refused.stderr
    assert {event["device"] for event in card.events("load")} == {0}
    owner.close()
    assert card.resident() == []
    assert load(ours, "axcl:1").status()["device"] == "axcl:1"
    assert card.events("load")[-1]["device"] == 1
    assert load(ours).status()["device"] == "axcl"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_unloads_the_card(card, published, no_weights, start_process, number):
    # A signal that the tests' runner ignores, as under nohup, would be ignored by its children too.
    before = signal.signal(number, signal.SIG_DFL)
    try:
        server = start_process("--assets", published, "--text-only", fake=False)
    finally:
        signal.signal(number, before)
    assert len(server.ok("POST", PATH, {"input": "hello"})["data"][0]["embedding"]) == 768
    assert "Using the card, as a bundle and a card are both here" in server.log()
    assert card.resident()
    server.process.send_signal(number)
    server.process.wait(60)
    assert card.resident() == []


def test_an_exit_without_closing_unloads_the_card(card, ours):
    script = "from app.models.embedder.devices.axcl import *; Card().load(Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", script, ours / "audio.axmodel"], cwd=ROOT, check=True)
    assert card.graphs("load") == card.graphs("unload") == ["audio"]


@pytest.mark.parametrize(("providers", "chosen"), [([ON_CHIP], ON_CHIP), ([PCIE], PCIE)])
def test_auto_takes_either_npu(card, ours, no_weights, load, providers, chosen, capsys):
    card.set(providers=providers)
    assert load(ours, "auto").status()["device"] == "axcl"
    assert {event["provider"] for event in card.events("load")} == {chosen}
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [({"providers": []}, "Install the axclhost package"), ({"cards": 0}, "Check lspci"), (None, ".whl")],
)
def test_without_a_card_auto_says_why_and_axcl_fails(card, ours, load, caplog, monkeypatch, settings, remedy):
    if settings is None:
        monkeypatch.setitem(sys.modules, "axengine", None)
    card.set(**settings or {})
    caplog.set_level(logging.INFO, "app")
    assert load(ours, "auto").status()["device"] == "cpu"
    assert "Using the CPU" in caplog.text
    assert remedy in caplog.text
    with pytest.raises(SetupError, match=remedy):
        load(ours)


@pytest.mark.parametrize(
    ("provider", "fault", "words"),
    [
        (PCIE, "library", "driver does not load .*libaxcl_pkg.so"),
        (PCIE, "symbol", "driver does not load .*axclInit"),
        (PCIE, "cffi", "cffi is not installed"),
        (PCIE, "init", "driver does not start .*0x80300181"),
        (PCIE, "context", "NPU of card 0 does not start"),
        (ON_CHIP, "library", "driver does not load .*ax_sys"),
        (ON_CHIP, "init", "driver does not start .*ax sys"),
    ],
)
def test_a_broken_driver_is_not_blamed_on_a_graph(card, ours, no_weights, load, provider, fault, words):
    card.set(providers=[provider], fault=fault)
    with pytest.raises(CardAbsent, match=words) as raised:  # With this class, --device auto takes the CPU.
        load(ours)
    assert "axmodel" not in raised.value.message
    card.set(providers=[provider])
    assert load(ours).status()["device"] == "axcl"


@pytest.mark.parametrize("settings", [{"cards": 1}, {"providers": [ON_CHIP]}])
def test_a_second_card_is_never_taken_for_the_first(card, ours, load, settings):
    card.set(**settings)
    with pytest.raises(SetupError, match=r"[Cc]ard 1"):
        load(ours, "axcl:1")
    assert not card.events("load")


def test_a_failed_start_is_one_line(card, ours, no_weights, tmp_path):
    card.set(cards=0)
    flags = ["--data", tmp_path / "data", "--port", 0, "--log-level", "warning"]
    failed = run("serve", *flags, "--assets", ours, "--device", "axcl", fake=False)
    assert failed.returncode == 1
    (line,) = failed.stderr.splitlines()
    assert "Check lspci" in line


@pytest.mark.parametrize("content", [None, b'{"crossfind_bundle"'])
@pytest.mark.parametrize(
    "name",
    ["text_512.axmodel", "audio.axmodel", "embed_tokens.bf16.bin", "tokenizer.json", "vision_positions.npy"],
)
def test_a_missing_or_damaged_file_is_named(card, ours, no_weights, load, name, content):
    (ours / name).unlink()
    if content:
        (ours / name).write_bytes(content)
    with pytest.raises(SetupError, match=name):
        load(ours, "auto")
    assert card.resident() == []


def test_too_long_for_the_card_runs_on_the_cpu(card, ours, load):
    (ours / "embed_tokens.bf16.bin").unlink()
    open_checkpoint(spec.MODEL).token_table().stored[:8192].tofile(ours / "embed_tokens.bf16.bin")
    os.truncate(ours / "embed_tokens.bf16.bin", spec.VOCABULARY * spec.WIDTH * 2)
    embedder, sound = load(ours), Sound(np.zeros(12 * SAMPLE_RATE, np.float32))
    with card.runs() as ran:
        vector = embed(embedder, words(1025))
        embed(embedder, sound)
    assert ran == ["text_512"]  # The sound's soft tokens do fit.
    assert unit(vector) @ unit(embed(load(None, "cpu"), words(1025))) > 0.99999


def test_too_long_without_weights_is_refused_with_the_limit(card, ours, no_weights, load, start_server):
    server = start_server(load(ours))
    with card.runs() as ran:
        error = server.refused(400, "POST", PATH, {"input": words(1025)})
        assert "1025 tokens, over the limit of 1024" in error["message"]
        body = {"input": {"image": encoded(SAMPLES / "cat.jpg")}, "image_tokens": 560}
        assert "280" in server.refused(400, "POST", PATH, body)["message"]
        with pytest.raises(TooLong, match=r"11\.52 s"):
            embed(server.embedder, Sound(np.zeros(12 * SAMPLE_RATE, np.float32)))
    assert ran == []


@pytest.mark.parametrize("fault", ["nan", "dead"])
def test_a_fault_stores_nothing_and_is_recovered_from(
    card, ours, no_weights, load, start_server, monkeypatch, fault
):
    monkeypatch.setattr("app.models.inference.model._PROBE_SECONDS", 0.05)
    server, item = start_server(load(ours, card_process=True)), {"image": encoded(SAMPLES / "cat.jpg")}
    card.set(fault=fault)
    assert server.refused(503, "POST", "/collections/c/add", {"items": [item]})["code"] == "device_fault"
    assert server.ok("GET", "/collections") == {"collections": []}
    assert list(server.store.originals.files()) == []
    assert "The card failed" in server.refused(503, "GET", "/health")["message"]
    card.set()
    eventually(lambda: server.get("/health").status_code == 200)
    assert server.add("c", item)["added"] == 1
    assert card.graphs("load").count("vision_1") == 2
    assert card.resident().count("vision_1") == 1


def test_doctor_fails_on_wrong_vectors(card, ours, no_weights):
    result = run("doctor", "--assets", ours, "--json", fake=False)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["driver"]) == (1, False, PCIE)
    assert {finding["modality"] for finding in report["inputs"]} == {
        "text",
        "image",
        "audio",
        "video",
        "mixed",
    }
    assert all(finding["cosine"] < 0.999 and not finding["error"] for finding in report["inputs"])
    assert "below a cosine of 0.999" in result.stderr.splitlines()[-1]
    assert card.resident() == []


def test_doctor_fails_on_nan(card, published, no_weights):
    card.set(fault="nan")
    result = run("doctor", "--assets", published, "--text-only", fake=False)
    assert result.returncode == 1
    assert "FAILED: The card failed" in result.stdout
