import io

import httpx
import psutil
import pytest

from app.models.embedder.reference import load_cases
from tests.app.models.recognition.test_models import LINES, printed
from tests.servers import SAMPLES, eventually

pytest.importorskip("ray.serve", reason="Needs the extra `ray`")

QUERY = next(case for case in load_cases() if case.name == "query")


def test_a_replica_dies_in_mid_ingest_and_no_item_is_lost_or_doubled(start_process):
    server = start_process("--ray-address", "local", "--replicas", 2, "--text-only", fake=False)
    assert server.ok("GET", "/health")["replicas"] == 2
    cluster = psutil.Process(server.process.pid).children(recursive=True)
    replicas = [process for process in cluster if "ServeReplica" in " ".join(process.cmdline())]
    assert len(replicas) == 2

    items = [{"id": str(n), "text": f"Crate {n} holds {n * 7} apples. " * 4} for n in range(120)]
    job = server.ok("POST", "/collections/c/add?wait=false", {"items": items})["job"]
    done = eventually(lambda: server.ok("GET", f"/jobs/{job}")["done"])
    reply = server.ok("POST", "/v1/embeddings", {"input": QUERY.text, "input_type": "query"})
    assert reply["data"][0]["embedding"] @ QUERY.vector > 0.999
    assert server.ok("GET", f"/jobs/{job}")["done"] - done < 40  # It passed the batches that were waiting.
    replicas[0].kill()

    eventually(lambda: server.ok("GET", f"/jobs/{job}")["status"] != "running", 300)
    assert server.finished(job)["ids"] == [item["id"] for item in items]
    assert [(i["id"], i["text"], i["part_count"]) for i in server.items("c").values()] == [
        (i["id"], i["text"], 1) for i in items
    ]
    assert "goes to another" in server.log()
    assert server.ok("POST", "/v1/embeddings", {"input": "<eos>"})["usage"]["total_tokens"] > 3
    for _ in range(3):  # Work that is given up must free its lane, on the front node and in the replica.
        with pytest.raises(httpx.ReadTimeout):
            server.post("/v1/embeddings", json={"input": "cat " * 8000, "input_type": "query"}, timeout=1)
    server.ok("POST", "/v1/embeddings", {"input": "still there?", "input_type": "query"}, timeout=30)
    assert "Traceback" not in server.log()
    assert server.stop() == 0
    assert not psutil.wait_procs(cluster, 30)[1] or all(
        p.status() == "zombie" for p in cluster if p.is_running()
    )


def test_replicas_read_scans_and_transcribe_recordings(start_process):
    flags = "--ray-address", "local", "--replicas", 2, "--speech-model", "openai/whisper-tiny"
    server = start_process(*flags, fake=False)
    cluster = psutil.Process(server.process.pid).children(recursive=True)
    replicas = [process for process in cluster if "ServeReplica" in " ".join(process.cmdline())]
    server.ok("PUT", "/collections/c", {"image_tokens": 70})
    scan = io.BytesIO()
    printed(LINES).save(scan, "PNG")
    server.upload("c", "scan.png", scan.getvalue())
    server.upload("c", "memo.flac", (SAMPLES / "train.flac").read_bytes())
    models = set()  # The processes that the replicas have started: OCR's, and speech's.
    eventually(lambda: models.update(*(replica.children() for replica in replicas)) or len(models) >= 2, 300)
    server.idle("c")
    (receipt,), (memo,) = (server.search("c", words, mode="keyword") for words in ("R-88213", "platform"))
    assert (receipt["text_source"], memo["text_source"]) == ("ocr", "speech")
    assert "Traceback" not in server.log()
    assert server.stop() == 0
