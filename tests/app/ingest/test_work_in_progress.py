import threading

import pytest

from app.ingest.pace import Pace
from app.ingest.read import ItemReader
from tests import files
from tests.fakes import FakeEmbedder
from tests.servers import SAMPLES, encoded, eventually

CAT = encoded(SAMPLES / "cat.jpg")


def file(name, content, **fields):
    return {"id": name, "filename": name, "file": encoded(content), **fields}


def found(server, query, mode="keyword", **fields):
    return [(hit["id"], hit["similarity"]) for hit in server.search("c", query, mode=mode, **fields)]


@pytest.fixture
def heavy(monkeypatch):
    """A file named heavy.pdf is read only once this is set."""
    release, read = threading.Event(), ItemReader.read

    def slowly(self, item, *arguments, **options):
        while item.origin.filename == "heavy.pdf" and not release.wait(0.01) and not self.stop.is_set():
            pass
        return read(self, item, *arguments, **options)

    monkeypatch.setattr(ItemReader, "read", slowly)
    return release


def test_an_item_is_found_by_its_name_then_its_words_then_its_meaning(server, heavy):
    server.add("c", {"id": "ready", "text": "bread"})
    server.embedder.gate.clear()
    job = server.queue("c", file("heavy.pdf", files.text_pdf("Unpacking", "The gasket"), metadata={"n": 1}))
    assert found(server, "heavy", filter={"n": 1}) == [("heavy.pdf", None)]
    assert found(server, "gasket") == []
    item, info = server.items("c")["heavy.pdf"], server.ok("GET", "/collections/c")
    assert (item["status"], item["part_count"], item["parts"]) == ("pending", 0, [])
    assert (info["count"], info["parts"], info["pending"]["read"]) == (2, 1, 1)
    heavy.set()
    assert eventually(lambda: found(server, "gasket")) == [("heavy.pdf", None)]
    assert found(server, "gasket", "hybrid", include_vectors=True)[0] == ("heavy.pdf", None)
    assert [i for i, _ in found(server, "gasket", "hybrid", min_similarity=-1)] == ["ready"]
    assert [i for i, _ in found(server, "gasket", "vector")] == ["ready"]
    assert [hit["id"] for hit in server.ok("POST", "/collections/c/sample")["results"]] == ["ready"]
    assert (
        "no vector yet"
        in server.refused(409, "POST", "/collections/c/search", {"like": "heavy.pdf"})["message"]
    )
    assert (server.pending("c")["read"], server.pending("c")["embed"]) == (0, 2)
    server.embedder.gate.set()
    server.finished(job)
    assert found(server, "the gasket", "vector")[0] == ("heavy.pdf", pytest.approx(1, abs=0.01))


def test_a_heavy_file_holds_up_no_other_upload(server, heavy):
    job = server.queue("c", file("heavy.pdf", files.text_pdf("One")))
    eventually(lambda: server.ok("GET", f"/jobs/{job}")["status"] == "running")
    assert server.finished(server.queue("c", file("light.pdf", files.text_pdf("Two"))))["ids"] == [
        "light.pdf"
    ]
    assert server.add("c", file("other.pdf", files.text_pdf("Three")))["added"] == 1
    assert server.ok("GET", f"/jobs/{job}")["status"] == "running"


class Rationed(FakeEmbedder):
    """It runs only as many bulk batches as it has been allowed."""

    def __init__(self):
        super().__init__()
        self.allowance = threading.Semaphore(0)

    def embed(self, batch, lane):
        while not lane.urgent and not self.allowance.acquire(timeout=0.01):
            lane.check()
        return super().embed(batch, lane)


def notes(count, mark):
    return [{"text": f"{mark} {n} " + "word " * 200} for n in range(count)]


@pytest.mark.parametrize("name", ["c", "other"])
@pytest.mark.parametrize("small", [{"text": "a note"}, {"image": CAT}])
def test_a_small_job_finishes_between_two_large_ones(start_server, name, small):
    server = start_server(Rationed())
    jobs = [
        server.queue("c", *notes(300, "a")),
        server.queue(name, small),
        server.queue("c", *notes(300, "b")),
    ]
    server.embedder.allowance.release(60)
    assert server.finished(jobs[1])["status"] == "done"
    large = [server.ok("GET", f"/jobs/{job}") for job in jobs[::2]]
    assert all(job["done"] < 60 and job["total"] == 300 for job in large)


def test_a_job_embeds_its_text_before_its_pictures(start_server):
    server = start_server(Rationed())
    pictures = [{"image": encoded(files.saved(files.photo().rotate(10 * n), "JPEG"))} for n in range(10)]
    server.queue("c", *pictures, *notes(60, "a"))
    eventually(lambda: server.pending("c")["read"] == 0)
    server.embedder.allowance.release(30)
    eventually(lambda: server.pending("c")["embed"] <= 44)
    assert {item["modality"] for item in server.items("c", status="ready").values()} == {"text"}
    # The pace is noted just after the vectors are stored.
    eventually(lambda: server.pending("c")["eta_s"] is not None)


def test_a_time_left_that_rounds_to_zero_is_still_known(start_server, monkeypatch):
    monkeypatch.setattr(Pace, "seconds_a_token", lambda _: dict.fromkeys(("text", "image"), 1e-9))
    server = start_server(Rationed())
    server.queue("c", {"image": CAT})
    pending = eventually(lambda: (now := server.pending("c"))["embed"] and now)
    assert (pending["annotate"], pending["eta_s"]) == (1, 0)


def test_polling_a_job_takes_the_same_work_at_any_size(server):
    def sqlite_steps(count):
        job = server.queue(f"c{count}", *({"text": f"note {n}"} for n in range(count)))
        assert len(server.finished(job)["ids"]) == count
        steps = []
        for db in server.store.database._readers:
            db.set_progress_handler(lambda: steps.append(threading.current_thread().name), 10)
        reply = server.ok("GET", f"/jobs/{job}?ids=false")
        assert ("ids" in reply, reply["done"]) == (False, count)
        # Background threads use the same connections, so only the request's own pool counts.
        return sum(name.startswith("transfer_") for name in steps)

    small = sqlite_steps(10)
    assert 0 < sqlite_steps(3000) < 3 * small + 100


def test_the_time_left_follows_each_modalitys_measured_pace(monkeypatch):
    now = [0]
    monkeypatch.setattr("app.ingest.pace.time.monotonic", lambda: now[0])
    pace = Pace()
    assert pace.seconds_a_token() == {}
    for turn in range(40):  # Two lanes side by side, after a minute spent loading.
        now[0] += 1 + 60 * (turn == 0)
        pace.record("text", 1000, 2 + 120 * (turn == 0))
        now[0] += 3
        pace.record("image", 140, 6)
    assert 100_000 * pace.seconds_a_token()["text"] == pytest.approx(100, rel=0.1)
    assert 1400 * pace.seconds_a_token()["image"] == pytest.approx(30, rel=0.1)


def test_browsing_by_name_and_in_order(server):
    names = {"b/Zebra.txt": None, "x": "Édith's apple", "y": "middle"}
    server.add(
        "c",
        *({"id": i, "title": title, "text": i} for i, title in names.items()),
        file("Apple pie.txt", b"a"),
    )

    def listed(**fields):
        ids, cursor = [], None
        while True:
            page = server.ok("POST", "/collections/c/get", {"limit": 3, "cursor": cursor, **fields})
            ids += [item["id"] for item in page["items"]]
            if not (cursor := page["next_cursor"]):
                return ids

    assert listed() == listed(order="oldest") == listed(order="newest")[::-1] == [*names, "Apple pie.txt"]
    assert listed(order="name") == ["Apple pie.txt", "b/Zebra.txt", "x", "y"]
    assert listed(name="APPLE") == ["x", "Apple pie.txt"]
    assert listed(name="E\u0301DITH", status="ready") == ["x"]
    assert listed(name="%") == listed(status="pending") == []
