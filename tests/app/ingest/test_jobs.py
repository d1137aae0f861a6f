from tests.fakes import FakeEmbedder
from tests.servers import eventually

LONG = " ".join(f"Sentence {n} is here." for n in range(4000))


def start(server, *items):
    return server.ok("POST", "/collections/c/add?wait=false", {"items": list(items)})["job"]


def texts(server):
    return {item_id: item["text"] for item_id, item in server.items("c").items()}


def test_a_job_skips_and_lists_bad_items(server):
    job = server.finished(start(server, {"id": "a", "text": LONG}, {"id": "bad", "image": "AAAA"}))
    assert (job["status"], job["ids"]) == ("done", ["a"])
    assert job["done"] == job["total"] == server.items("c")["a"]["part_count"]
    assert [(failure["index"], failure["id"]) for failure in job["failed"]] == [(1, "bad")]


def test_a_cancelled_job_stores_no_more(server):
    server.embedder.gate.clear()
    job = start(server, {"id": "a", "text": "never"})
    assert server.ok("DELETE", f"/jobs/{job}")["status"] == "cancelled"
    server.embedder.gate.set()
    server.finished(start(server, {"id": "b", "text": "next"}))
    assert texts(server) == {"b": "next"}


def test_a_later_write_or_delete_beats_a_job(server):
    server.embedder.gate.clear()
    job = start(server, *({"id": item_id, "text": "old"} for item_id in "abc"))
    server.add("c", {"id": "a", "text": "new", "vector": [1] * 768})
    server.ok("POST", "/collections/c/delete", {"ids": ["b"]})
    server.embedder.gate.set()
    server.finished(job)
    assert texts(server) == {"a": "new", "c": "old"}


class Stalling(FakeEmbedder):
    def embed(self, batch, lane):
        if self.embedded > 10:
            self.gate.clear()
        return super().embed(batch, lane)


def test_a_job_resumes_without_repeating_finished_parts(start_server):
    first = start_server(Stalling())
    job = start(first, {"id": "a", "text": LONG})
    done = eventually(lambda: (count := first.ok("GET", f"/jobs/{job}")["done"]) >= 5 and count)
    first.stop()
    second = start_server()
    total = second.finished(job)["total"]
    assert total > 20
    assert second.embedder.embedded - 1 <= total - done  # One was the model's first pass.
    assert texts(second) == {"a": LONG}


def test_a_job_survives_a_kill(start_process):
    first = start_process()
    items = [{"id": str(n), "text": f"{n} {LONG[:9000]}"} for n in range(60)]
    job = start(first, *items)
    first.kill()
    second = start_process()
    assert second.finished(job)["ids"] == [item["id"] for item in items]
    assert texts(second) == {item["id"]: item["text"] for item in items}


def test_reindex_leaves_the_collection_in_use_until_it_swaps(server):
    server.add(
        "c",
        {"id": "long", "text": LONG[:9000]},
        {"id": "doomed", "text": "x"},
        {"id": "v", "vector": [1] * 768},
    )
    before = server.items("c")["long"]["part_count"]
    server.embedder.gate.clear()
    job = server.ok("POST", "/collections/c/reindex", {"chunk_tokens": 64})["job"]
    assert server.search("c", "sentence", mode="vector")[0]["id"] == "long"
    assert server.items("c")["long"]["part_count"] == before
    server.ok("DELETE", "/collections/c/items/doomed")
    server.ok("PATCH", "/collections/c/items/long", {"metadata": {"seen": True}})
    server.embedder.gate.set()
    assert server.finished(job)["status"] == "done"
    after = server.items("c")
    assert set(after) == {"long", "v"}
    assert after["long"]["part_count"] > 4 * before
    assert after["long"]["metadata"] == {"seen": True}
    assert [collection["chunk_tokens"] for collection in server.ok("GET", "/collections")["collections"]] == [
        64
    ]


def test_reindex_moves_a_collection_to_another_model(start_server):
    first = start_server()
    first.upload("c", "note.md", b"# Tides\n\nThe Moon pulls.")
    first.stop()
    second = start_server(FakeEmbedder("other-model"))
    assert "reindex" in second.refused(409, "POST", "/collections/c/search", {"query": "moon"})["message"]
    assert second.finished(second.ok("POST", "/collections/c/reindex")["job"])["status"] == "done"
    assert second.search("c", "moon", mode="vector")[0]["text"] == "# Tides\n\nThe Moon pulls."
