import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import files
from tests.fakes import FakeEmbedder
from tests.servers import encoded, eventually


class SlowWithMedia(FakeEmbedder):
    """Holds inputs with media at one stage, until `may_go_on` is set."""

    def __init__(self, stage):
        super().__init__()
        self.stage, self.held, self.may_go_on = stage, [], threading.Event()

    def _hold(self, stage, has_media):
        if has_media and stage == self.stage:
            self.held.append(stage)
            self.may_go_on.wait(60)

    def prepare(self, item):
        prepared = super().prepare(item)
        self._hold("decoding", prepared.has_media)
        return prepared

    def embed(self, batch, lane):
        self._hold("model", batch[0].has_media)
        return super().embed(batch, lane)


@pytest.mark.parametrize(("stage", "workers"), [("decoding", 2), ("model", 1)])
def test_picture_queries_hold_up_no_text(start_server, stage, workers):
    embedder = SlowWithMedia(stage)
    server = start_server(embedder=embedder)
    server.add("c", {"id": "a", "text": "walrus"})
    embedder.gate.clear()  # No bulk lane can stand in.
    picture = {"image": encoded(files.saved(files.photo(), "PNG"))}
    with ThreadPoolExecutor() as pool:
        try:
            searches = [pool.submit(server.search, "c", picture) for _ in range(3)]
            eventually(lambda: len(embedder.held) == workers)
            for query in ("walrus", "a long walrus " * 100):
                assert server.ok("POST", "/collections/c/search", {"query": query}, timeout=20)["results"]
            assert server.ok("POST", "/v1/embeddings", {"input": "no task is named"}, timeout=20)["data"]
            assert not any(search.done() for search in searches)
        finally:
            embedder.may_go_on.set()
        assert [search.result()[0]["id"] for search in searches] == ["a"] * 3
