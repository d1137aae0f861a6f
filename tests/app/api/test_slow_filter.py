import threading
from concurrent.futures import ThreadPoolExecutor

from index.records.snapshot import View


def test_a_slow_filter_holds_up_no_other_search(server, monkeypatch):
    for name in ("slow", "quick"):
        server.add(name, {"id": "a", "text": "tea", "metadata": {"year": 2024}})
    is_held, may_go_on, matching = threading.Event(), threading.Event(), View.matching

    def held(view, condition):
        if view.collection.name == "slow":
            is_held.set()
            may_go_on.wait(60)
        return matching(view, condition)

    def found(name, **fields):
        reply = server.ok("POST", f"/collections/{name}/search", {"query": "tea", **fields}, timeout=30)
        return [hit["id"] for hit in reply["results"]]

    monkeypatch.setattr(View, "matching", held)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(found, "slow", filter={"year": 2024})
        try:
            assert is_held.wait(60)
            assert found("slow") == found("quick", filter={"year": 2024}) == ["a"]
            assert not slow.done()
        finally:
            may_go_on.set()
        assert slow.result() == ["a"]
