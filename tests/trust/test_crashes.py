import os
import re
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.servers import eventually
from tests.trust import plain_model as plain
from tests.trust.crashing import AIMS, SWITCH_STATEMENTS, crash, crash_throughout_a_switch


def test_random_kills_lose_nothing(tmp_path):
    counts = crash(tmp_path / "data", rounds=len(AIMS), seed=1)
    for aim in set(AIMS):
        assert counts[f"kills aimed at: {aim}"] == AIMS.count(aim)
    assert counts["kills that left: an add job half done"] >= AIMS.count("add job")
    assert counts["kills that left: a reindex half done"] >= AIMS.count("reindex")
    assert counts["kills that left: a reindex ready to switch"] >= AIMS.count("switch")
    assert all(counts[f"answered: {action}"] for action in ("add", "job", "delete", "patch", "reindex"))


def test_a_kill_at_any_statement_of_a_reindexs_switch_loses_nothing(tmp_path):
    counts = crash_throughout_a_switch(tmp_path / "data")
    assert counts["kills that left: a reindex ready to switch"] == SWITCH_STATEMENTS


def assert_in_order(trace, *patterns):
    place = 0
    for pattern in patterns:
        found = re.compile(pattern).search(trace, place)
        assert found, f"No {pattern} in its turn"
        place = found.end()


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_everything_is_synced_before_it_is_named_or_acknowledged(start_process, tmp_path):
    calls = "trace=write,writev,sendto,pwrite64,fsync,fdatasync,/^rename"
    server = start_process(
        wrapper=["strace", "-f", "--seccomp-bpf", "-y", "-e", calls, "-o", tmp_path / "trace"]
    )
    # Annotation has commits of its own, which may be under way as the reply leaves.
    server.ok("PUT", "/collections/c", {"ocr": False})
    server.add("c", plain.new_item("a", 1, "image"))
    os.kill(psutil.Process(server.process.pid).children()[0].pid, signal.SIGTERM)
    server.process.wait(60)
    trace = (tmp_path / "trace").read_text()
    add = trace[re.search(r"write\(\d+<.*/staging/", trace).start() : trace.rindex("HTTP/1.1 200")]
    renamed = add.index("rename")
    assert_in_order(add[:renamed], r"write\(\d+<.*/staging/", r"fsync\(\d+<.*/staging/")
    assert "-wal>" not in add[:renamed]
    assert_in_order(
        add[renamed:], r'/media/\w\w/\w{64}"', r"fsync\(\d+<.*/media/\w\w>", r"pwrite64\(\d+<.*-wal>"
    )
    assert re.findall(r"(\w+)\(\d+<.*-wal>", add)[-1] in ("fsync", "fdatasync")
    for ending in ("hnsw", "graph"):
        steps = r"write.*\.unfinished>", r"fsync.*\.unfinished>", rf'rename.*\.{ending}"', r"fsync.*/graphs>"
        assert_in_order(trace, *steps)
        trace = trace[re.search(steps[2], trace).end() :]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux can limit another process")
def test_a_full_disk_gives_507_and_loses_nothing(start_process):
    server, kept = start_process(), plain.new_item("kept", 1, "text")
    server.add("c", kept)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (400_000, -1))
    many = {"items": [plain.new_item(str(n), 1, "vector") for n in range(300)]}
    server.refused(507, "POST", "/collections/c/add", many)
    server.refused(507, "POST", "/collections/c/add?wait=false", many)
    server.refused(507, "POST", "/collections/c/add", files={"file": ("a.txt", b"word " * 200_000)})
    assert [hit["id"] for hit in server.search("c", kept["text"], mode="vector")] == ["kept"]
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
    assert server.ok("POST", "/collections/c/add", many)["added"] == 300
    server.kill()
    assert len(plain.exported(start_process())) == 301


def test_sigterm_answers_the_request_in_progress_and_saves_the_graph(start_process):
    server = start_process()
    items = [plain.new_item(str(n), 1, "long") for n in range(150)]
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(server.add, "c", *items)
        eventually(
            lambda: float(re.search(r"\ncrossfind_tokens_total (\S+)", server.get("/metrics").text)[1]) > 100
        )
        server.process.terminate()
        assert reply.result()["added"] == 150
    assert server.process.wait(60) == 0
    assert list(server.data.glob("graphs/*.graph"))
