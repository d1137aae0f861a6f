import os
import shutil
from contextlib import ExitStack, closing

import huggingface_hub
import pytest

from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from tests.simulated import bundles
from tests.simulated.card import simulated_card


@pytest.fixture
def card(tmp_path_factory):
    with simulated_card(tmp_path_factory.mktemp("card")) as card:
        yield card


@pytest.fixture(scope="session")
def tiny_bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    bundles.write_ours(folder / "ours")
    bundles.write_published(folder / "published")
    return folder


@pytest.fixture
def ours(tiny_bundles, tmp_path):
    """Its files are links: replace one, never write into it."""
    return shutil.copytree(tiny_bundles / "ours", tmp_path / "ours", copy_function=os.link)


@pytest.fixture
def published(tiny_bundles, tmp_path):
    return shutil.copytree(tiny_bundles / "published", tmp_path / "published", copy_function=os.link)


@pytest.fixture
def no_weights(tiny_bundles, tmp_path, monkeypatch):
    """An empty model cache, here and in child processes. A download fails the test."""
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("A download"))


@pytest.fixture
def load(card):
    with ExitStack() as opened:

        def load(assets, device="axcl", **options):
            embedder = load_embedder(ModelOptions(device=device, assets=assets, **options))
            return opened.enter_context(closing(embedder))

        yield load
