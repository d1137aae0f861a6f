"""Which bundle is opened, and whether its script is executed."""

import logging
import sys
from types import SimpleNamespace

import pytest

from app.models.embedder.card import card_loader
from app.models.embedder.cluster.replica import Replica
from app.models.embedder.gemma import spec
from app.models.embedder.hub_cache import model_folder
from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from index.errors import SetupError
from tests.servers import ROOT

SCRIPT = """
from pathlib import Path

class Eg2:
    def __init__(self, assets, load):
        Path(__file__).with_name("loaded").write_text(" ".join(load))

    def close(self):
        pass
"""


@pytest.fixture
def loaded(published, monkeypatch):
    """The file in which the script lists the towers that it loads."""
    (published / "eg2_host.py").write_text(SCRIPT)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield published / "loaded"
    sys.modules.pop("eg2_host", None)


def test_the_working_folders_bundle_is_used_without_its_script(
    card, published, loaded, load, monkeypatch, caplog
):
    monkeypatch.chdir(published)
    caplog.set_level(logging.INFO, "app")
    assert load(None, "auto", bundle_script="always").status()["device"] == "axcl"
    assert "eg2_host" not in sys.modules
    assert f"Found a card bundle in {published / 'assets'}" in caplog.text
    assert f"--assets {published}" in caplog.text


def test_the_server_downloads_the_weights_that_the_cards_process_lacks(
    card, published, load, tmp_path, monkeypatch
):
    """Only a download in the server's own process shows in /health."""
    weights, cache = model_folder(spec.MODEL), tmp_path / "hub"
    cache.mkdir()
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(
        card_loader, "find_files", lambda *_, download: (cache / weights.name).symlink_to(weights)
    )
    assert load(published, card_process=True).status()["towers"]["vision"]["device"] == "cpu"


def test_other_assets_are_no_bundle(load, monkeypatch):
    monkeypatch.chdir(ROOT)
    with pytest.raises(SetupError, match="The card needs a compiled bundle"):
        load(None)


def test_text_alone_takes_the_script_on_request(card, published, loaded, no_weights, load):
    with pytest.raises(SetupError, match="only card 0"):
        load(published, "axcl:1", bundle_script="always")
    load(published, text_only=True, bundle_script="always")
    assert (loaded.read_text(), card.events("load")) == ("text", [])


def test_text_alone_takes_the_script_for_want_of_graphs_unless_forbidden(published, loaded, no_weights, load):
    for graph in published.rglob("*.axmodel"):
        graph.unlink()
    with pytest.raises(SetupError, match=r"no \.axmodel"):
        load(published, text_only=True, bundle_script="never")
    assert not loaded.exists()
    load(published, text_only=True, card_process=True)
    assert loaded.read_text() == "text"


def test_replicas_on_two_cards_of_a_node_are_alike(card, published, loaded, monkeypatch):
    card.set(cards=2)
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(nodes=lambda: [{"Resources": {"AXCL": 2}}]))
    replicas = [Replica(load_embedder, ModelOptions(device="axcl", assets=published), False) for _ in "ab"]
    first, second = (replica.describe() for replica in replicas)
    del replicas
    assert (first[0], type(first[1])) == (second[0], type(second[1]))
    assert [first[2]["device"], second[2]["device"]] == ["axcl", "axcl:1"]
    assert not loaded.exists()
