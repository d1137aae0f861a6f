"""The card in a process of its own."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from app.models.embedder.inputs import Input
from app.models.embedder.interface import Lane
from index.errors import DeviceFault
from tests.servers import ROOT, eventually


def owner(card):
    return card.events("load")[-1]["pid"]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_dead_card_keeps_accepted_work_and_keyword_search(
    card, published, no_weights, load, start_server, monkeypatch, caplog
):
    monkeypatch.setattr("app.models.inference.model._PROBE_SECONDS", 0.05)
    server = start_server(load(published, text_only=True, card_process=True))
    server.add("c", {"id": "tides", "text": "The moon causes the tides."})
    first = owner(card)
    card.set(fault="dead")
    assert "0x80300181" in server.refused(503, "POST", "/v1/embeddings", {"input": "hello"})["message"]
    job = server.queue("c", *({"id": str(n), "text": f"Crate {n}"} for n in range(20)))
    eventually(lambda: "opens the card in 1 s" in caplog.text)  # A second process has failed too.
    assert has_ended(first)
    assert "keeps trying" in server.refused(503, "GET", "/health")["message"]
    assert [hit["id"] for hit in server.search("c", "moon", mode="keyword")] == ["tides"]
    card.set()
    assert server.finished(job)["ids"] == list(map(str, range(20)))
    assert [item["part_count"] for item in server.items("c").values()] == [1] * 21
    assert server.ok("GET", "/health")["restarts"] == 1


def test_a_process_is_replaced_when_it_is_ended_or_hangs(card, published, no_weights, load, monkeypatch):
    embedder = load(published, text_only=True, card_process=True)
    batch = [embedder.preparer.prepare(Input(("the end <eos>",)))]
    assert batch[0].tokens > 5  # Control tokens are plain text in this process too.
    vector = embedder.embed(batch, Lane())

    os.kill(owner(card), signal.SIGTERM)
    eventually(lambda: embedder.status()["restarts"] == 1)
    assert card.resident() == ["a", "b", "c"]  # The first process unloaded its own.

    card.set(fault="hang")
    with ThreadPoolExecutor(1) as pool:
        stuck = pool.submit(embedder.embed, batch, Lane())
        eventually(lambda: len(card.events("run")) == 2)
        with monkeypatch.context() as patch:
            patch.setattr("app.models.embedder.card.card_process._HANG_SECONDS", 0.1)
            with pytest.raises(DeviceFault):
                stuck.result(60)
    card.set()
    eventually(lambda: embedder.status()["restarts"] == 2 and "fault" not in embedder.status())
    assert (embedder.embed(batch, Lane(urgent=False)) == vector).all()


def test_the_process_frees_the_card_when_its_parent_is_killed(card, published, no_weights):
    script = (
        "import os, sys; from app.models.embedder.loader import *;"
        "load_embedder(ModelOptions(assets=Path(sys.argv[1]), text_only=True, card_process=True));"
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, published], cwd=ROOT).returncode == -9
    eventually(lambda: has_ended(owner(card)))
    assert (len(card.graphs("load")), card.resident()) == (5, [])
