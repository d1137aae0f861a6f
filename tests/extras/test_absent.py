import sys

import pytest

from app.cli.grpc import grpc
from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from index.errors import SetupError

USES = {
    "grpc": ("grpc", "app.localai.server", lambda: grpc.main([], standalone_mode=False)),
    "ray": (
        "ray",
        "app.models.embedder.cluster.front",
        lambda: load_embedder(ModelOptions(ray_address="local")),
    ),
    "transformers": (
        "torch",
        "app.models.embedder.transformers",
        lambda: load_embedder(ModelOptions(device="cuda")),
    ),
}


@pytest.mark.parametrize("extra", USES)
def test_a_missing_extra_gives_its_install_command(monkeypatch, extra):
    package, ours, use = USES[extra]
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, ours, raising=False)
    with pytest.raises(SetupError, match=rf'pip install "\.\[{extra}\]"'):
        use()
