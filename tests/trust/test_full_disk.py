"""A disk that another file has filled to the last byte."""

import numpy as np
import pytest

from app.maintenance import folder_check
from tests.servers import encoded, eventually
from tests.trust import plain_model as plain
from tests.trust.small_disk import small_disk

MEGABYTE = 1 << 20


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path, 220) as mounted:
        if not mounted:
            pytest.skip("A tmpfs cannot be mounted here")
        yield mounted


@pytest.fixture
def server(disk, start_server):
    return start_server()


def items(kind, numbers):
    return [plain.new_item(f"{kind} {number}", number, kind) for number in numbers]


def queue(server, name, waiting):
    return server.ok("POST", f"/collections/{name}/add?wait=false", {"items": waiting})["job"]


def restarted_on_a_full_disk(server, disk, start_server):
    """Stopping empties the log, so that no room is left in any file of the server's either."""
    server.stop()
    disk.fill()
    assert disk.free == 0
    server = start_server(server.embedder)
    disk.fill()
    return server


def assert_sound(server):
    server.stop()
    assert list(folder_check.check(server.data, repair=False)) == []


def test_a_full_disk_is_a_problem_in_health(server, disk):
    assert server.ok("GET", "/health")["problems"] == []
    disk.fill()
    assert [problem["kind"] for problem in server.ok("GET", "/health")["problems"]] == ["disk_full"]


def test_adds_give_507_and_reads_go_on_across_a_restart(server, disk, start_server):
    stored = [item for kind in plain.KINDS for item in items(kind, range(3))]
    server.add("c", *stored)
    disk.fill()
    for _ in range(2):
        for path in ("add", "add?wait=false"):
            for refused in (items("vector", range(10, 60)), items("image", [10]), items("long", [10, 11])):
                server.refused(507, "POST", f"/collections/c/{path}", {"items": refused})
            server.refused(507, "POST", f"/collections/c/{path}", files={"file": ("a.txt", b"word " * 9999)})
        exported = plain.exported(server)
        assert plain.stored_contents(exported) == plain.contents(plain.added({}, stored))
        plain.assert_find_themselves(server, exported.values())
        server = restarted_on_a_full_disk(server, disk, start_server)
    disk.make_room()
    assert server.add("c", *items("vector", range(10, 60)))["added"] == 50
    assert_sound(server)


@pytest.mark.parametrize("removal", ["ids", "filter", "cancel"])
def test_removing_items_works_and_frees_space(removal, server, disk, start_server):
    kept, doomed = items("vector", range(0, 300, 3)), items("long", range(1, 900, 3))
    server.add("c", *kept)
    server.embedder.gate.clear()
    job = queue(server, "c", doomed)
    eventually(lambda: not server.ok("GET", "/collections/c")["pending"]["read"])
    server = restarted_on_a_full_disk(server, disk, start_server)
    if removal == "cancel":
        assert server.ok("DELETE", f"/jobs/{job}")["status"] == "cancelled"
    else:
        request = {"ids": [item["id"] for item in doomed]} if removal == "ids" else {"filter": {"group": 1}}
        assert server.ok("POST", "/collections/c/delete", request) == {"deleted": len(doomed)}
    eventually(lambda: disk.free > MEGABYTE)
    assert plain.stored_contents(plain.exported(server)) == plain.contents(plain.added({}, kept))
    assert server.add("c", *items("vector", [1]))["added"] == 1
    assert_sound(server)


def test_a_collection_several_times_the_reserve_can_be_dropped(server, disk, start_server):
    """The collection that stays lies last in the file, so all of it has to move."""
    server.stop()
    server = start_server(index_memory=0)  # Its graph would take long to build, and give room when it goes.
    vectors = np.random.default_rng(0).standard_normal((16, 1000, 768), np.float32)
    for batch in vectors:
        server.add("large", *({"vector": encoded(vector.tobytes())} for vector in batch))
    server.add("c", *(kept := items("vector", range(300))))
    server.stop()
    size = (server.data / "crossfind.db").stat().st_size
    assert size > 3 * (server.data / "reserve").stat().st_size
    disk.fill()
    server = start_server(index_memory=0)
    disk.fill()
    assert server.ok("DELETE", "/collections/large") == {"deleted": 16_000}
    eventually(lambda: disk.free > 0.7 * size)
    assert plain.stored_contents(plain.exported(server)) == plain.contents(plain.added({}, kept))
    assert_sound(server)


def test_a_job_pauses_with_the_cause_and_resumes(server, disk, start_server):
    waiting = [*items("text", range(200)), *items("image", range(20))]
    server.embedder.gate.clear()
    job = queue(server, "c", waiting)
    server = restarted_on_a_full_disk(server, disk, start_server)
    server.embedder.gate.set()
    state = eventually(lambda: (state := server.ok("GET", f"/jobs/{job}"))["paused"] and state)
    assert "disk is full" in state["paused"]
    assert (state["status"] in ("queued", "running"), state["eta_s"], state["failed"]) == (True, None, [])
    assert server.ok("GET", "/collections/c")["pending"]["paused"] == state["paused"]
    disk.make_room()
    state = server.finished(job)
    assert (state["status"], state["paused"], len(state["ids"])) == ("done", None, len(waiting))
    assert plain.stored_contents(plain.exported(server)) == plain.contents(plain.added({}, waiting))
    assert_sound(server)
