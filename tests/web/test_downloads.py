"""A real server downloads each model from a hub on loopback, which holds the weights back part of the way."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import expect

from app.models.embedder.gemma import spec
from tests.servers import ROOT, SAMPLES, Client, crossfind, eventually, free_port
from tests.simulated.hub import RERANKER, SMALL_MODELS, SPEECH, Hub


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path / "hf") as hub:
        hub.goes_on.clear()
        yield hub


def test_a_first_start_shows_its_download_and_can_be_stopped(page, hub, tmp_path):
    def report():
        with suppress(httpx.TransportError):
            return server.get("/health").json()["downloads"]

    port = free_port()
    command = crossfind("serve", "--data", tmp_path / "data", "--port", port, fake=False)
    process = subprocess.Popen(command, cwd=ROOT, env=os.environ | hub.variables)
    try:
        with Client(f"http://127.0.0.1:{port}") as server:
            eventually(report)
            page.goto(server.url)
            expect(page.locator("#downloads")).to_have_text(
                f"Downloading the embedding model, {spec.MODEL}: 52 of 1,521 MB"
            )
            [download] = report()
            assert page.get_by_role("progressbar").evaluate("bar => [bar.value, bar.max]") == [
                download["bytes"],
                download["total_bytes"],
            ]
    finally:
        process.terminate()
        assert process.wait(60) == 0


def test_the_speech_model_and_the_reranker_show_when_they_are_first_needed(page, hub, start_process):
    hub.lend_embedder()
    server = start_process(*SMALL_MODELS, fake=False, env=hub.variables)
    server.add("c", {"id": "tides", "text": "The Moon pulls the oceans."})
    page.goto(server.url)
    assert (server.ok("GET", "/health")["downloads"], hub.sent) == ([], [])
    server.upload("c", "a.flac", (SAMPLES / "dentist.flac").read_bytes(), id="speech")
    with ThreadPoolExecutor() as pool:
        searches = [pool.submit(server.search, "c", "why are there tides?", rerank=True) for _ in "ab"]
        try:
            for words in (
                f"the speech model, {SPEECH}: 22 of 154 MB",
                f"the reranker, {RERANKER}: 21 of 92 MB",
            ):
                expect(page.locator("#downloads")).to_contain_text(words)
            expect(page.locator(".download")).to_have_count(2)
        finally:
            hub.goes_on.set()
    assert [search.result()[0]["id"] for search in searches] == ["tides"] * 2
    server.idle("c")
    assert [hit["id"] for hit in server.search("c", "dentist", mode="keyword")] == ["speech"]
    expect(page.locator(".download")).to_have_count(0)
    assert f"Downloading {SPEECH}: 0 of 154 MB" in server.log()
