"""`crossfind models download`, against a hub on loopback."""

import logging
import os
import pty
import socket
import subprocess
import termios
from contextlib import suppress

import pytest
from PIL import Image, ImageDraw

from app.models.embedder import download_progress
from app.models.embedder.download_progress import Download, follow, under_way
from app.models.embedder.hub_secrets import cause_of
from tests.files import saved
from tests.servers import ROOT, SAMPLES, crossfind, run
from tests.simulated import bundles
from tests.simulated.hub import RERANKER, SMALL_MODELS, SPEECH, Hub

DOWNLOAD = ("models", "download")


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path / "hf") as hub:
        yield hub


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def test_a_server_with_no_hub_then_does_everything(hub, start_process, closed_port):
    hub.lend_embedder()
    done = run(*DOWNLOAD, *SMALL_MODELS, fake=False, env=hub.variables)
    assert done.returncode == 0, done.stderr
    assert f"{SPEECH}, 154 MB, in {hub.cache}" in done.stdout
    assert f"Downloading {RERANKER}: 0 of 92 MB" in done.stderr
    hub.sent.clear()
    again = run(*DOWNLOAD, *SMALL_MODELS, fake=False, env=hub.variables | {"HF_HUB_OFFLINE": "1"})
    assert (again.stdout, again.stderr, hub.sent) == (done.stdout, "", [])

    variables = hub.variables | {"HF_ENDPOINT": f"http://127.0.0.1:{closed_port}"}
    server = start_process(*SMALL_MODELS, fake=False, env=variables)
    server.upload("c", "a.flac", (SAMPLES / "dentist.flac").read_bytes(), id="speech")
    server.add("c", {"id": "tides", "text": "The Moon pulls the oceans."})
    sign = Image.new("RGB", (480, 160), "white")
    ImageDraw.Draw(sign).text((30, 40), "Harbour office", "black", font_size=56)
    server.upload("c", "b.png", saved(sign, "PNG"), id="sign")
    server.idle("c")
    assert [hit["id"] for hit in server.search("c", "harbour", mode="keyword")] == ["sign"]
    assert [hit["id"] for hit in server.search("c", "dentist", mode="keyword")] == ["speech"]
    assert server.search("c", "why are there tides?", mode="vector", rerank=True)[0]["id"] == "tides"
    assert "Download" not in server.log()


def test_a_terminal_gets_a_bar(hub):
    hub.lend_embedder()
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    command, shown = crossfind(*DOWNLOAD, *SMALL_MODELS, "--without", "speech", fake=False), b""
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | hub.variables, stderr=theirs):
        os.close(theirs)
        with suppress(OSError):  # The command has ended.
            while block := os.read(ours, 4096):
                shown += block
    os.close(ours)
    assert f"{RERANKER}: 100%|".encode() in shown
    assert b"config.json" not in shown and not [path for path in hub.sent if SPEECH in path]


def test_a_log_gets_a_line_now_and_then(monkeypatch, caplog):
    now, seen = 0, []

    def steps():
        nonlocal now
        for now in range(40):
            yield Download("a/b", "speech", now * 10**6, 40 * 10**6)
            seen.extend(download.bytes for download in under_way())

    monkeypatch.setattr(download_progress.time, "monotonic", lambda: now)
    with caplog.at_level(logging.INFO, "app"):
        follow(steps())
    assert caplog.messages == [*(f"Downloading a/b: {n} of 40 MB" for n in (0, 15, 30)), "Downloaded a/b"]
    assert (seen, under_way()) == ([n * 10**6 for n in range(40)], [])


def test_a_card_that_takes_only_text_needs_no_weights(hub, tmp_path):
    bundles.write_published(tmp_path / "bundle")
    flags = [*DOWNLOAD, "--assets", tmp_path / "bundle", "--without", "speech", "--without", "rerank"]
    offline = hub.variables | {"HF_HUB_OFFLINE": "1"}
    assert (
        "needs no download" in run(*flags, "--device", "axcl", "--text-only", fake=False, env=offline).stdout
    )
    for more in (["--device", "axcl"], ["--text-only"]):
        assert "Cannot download google/" in run(*flags, *more, fake=False, env=offline).stderr


def test_one_model_that_fails_does_not_keep_the_others_away(hub):
    hub.lend_embedder()
    done = run(
        *DOWNLOAD,
        "--speech-model",
        "no/such",
        fake=False,
        env=hub.variables | {"CROSSFIND_RERANK_MODEL": RERANKER},
    )
    assert (done.returncode, RERANKER in done.stdout) == (1, True)
    assert "until no/such can be downloaded" in done.stderr


@pytest.mark.parametrize(
    "variables",
    [
        {"HF_ENDPOINT": "http://me:hunter2@127.0.0.1:{hub}"},
        {"HF_ENDPOINT": "http://me:hunter2/hunter3@127.0.0.1:{hub}"},
        {"http_proxy": "http://me:hunter2#hunter3@127.0.0.1:{hub}", "no_proxy": ""},
        {"http_proxy": "gopher://me:hunter2@127.0.0.1:{hub}", "no_proxy": ""},
        {"HF_TOKEN": "hunter2\x0bhunter3"},
    ],
    ids=str,
)
def test_no_secret_is_in_an_error(hub, variables):
    hub.lend_embedder()
    variables = {name: value.format(hub=hub.server_port) for name, value in variables.items()}
    flags = ["--speech-model", "no/such", "--without", "rerank"]
    done = run(*DOWNLOAD, *flags, fake=False, env=hub.variables | variables)
    assert done.stderr.splitlines()[-1].startswith("crossfind: ")
    assert "hunter" not in done.stdout + done.stderr


def test_no_secret_is_in_the_hubs_own_log(hub, closed_port):
    hub.lend_embedder()
    variables = os.environ | hub.variables | {"HF_ENDPOINT": f"http://me:hunter2@127.0.0.1:{closed_port}"}
    command = crossfind(*DOWNLOAD, fake=False)
    with subprocess.Popen(command, cwd=ROOT, env=variables, stderr=subprocess.PIPE, text=True) as process:
        line = next(line for line in process.stderr if "while requesting" in line)
        process.kill()
    assert f"http://***@127.0.0.1:{closed_port}" in line


def test_a_signed_address_is_not_shown():
    assert (
        cause_of(OSError("403 for 'https://cdn.test/a?Signature=x&b=y'\nmore"))
        == "403 for 'https://cdn.test/a?***'"
    )
