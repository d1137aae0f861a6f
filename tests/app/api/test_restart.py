from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import pytest

from tests.servers import SAMPLES, encoded, eventually

CAT = SAMPLES / "cat.jpg"


def snapshot(server):
    info = server.ok("GET", "/collections/c")
    items = server.ok("POST", "/collections/c/get")["items"]
    options = [{}, {"dimensions": 256}, {"filter": {"seen": True}}, {"modality": "image"}]
    searches = [each | {"mode": mode} for each in options for mode in ("vector", "auto")]
    return (
        [collection["name"] for collection in server.ok("GET", "/collections")["collections"]],
        [info[field] for field in ("count", "dimensions", "image_tokens", "modalities")],
        [(item["id"], item["text"], item["metadata"]) for item in items],
        [[(h["id"], round(h["similarity"], 4)) for h in server.search("c", "note 3", **s)] for s in searches],
    )


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_everything_survives(start_process, ending):
    first = start_process()
    first.ok("PUT", "/collections/c", {"dimensions": [256, 768], "image_tokens": 70})
    media = [{"id": "cat", "image": encoded(CAT)}, {"id": "train", "audio": encoded(SAMPLES / "train.flac")}]
    first.add("c", *media, *({"id": n, "text": f"note {n}"} for n in range(6)))
    first.add("c", {"id": 0, "text": "replaced"})
    first.ok("PATCH", "/collections/c/items/1", {"metadata": {"seen": True}})
    first.ok("DELETE", "/collections/c/items/2")
    first.add("dropped", {"text": "gone"})
    first.ok("DELETE", "/collections/dropped")
    link, before = first.ok("GET", "/collections/c/items/cat")["media_url"], snapshot(first)
    getattr(first, ending)()

    second = start_process()
    assert snapshot(second) == before
    assert second.get(link).content == CAT.read_bytes()
    assert second.add("c", *media, {"text": "later"})["unchanged"] == 2


def test_a_kill_among_adds_keeps_each_answered_request_and_no_half_of_one(start_process):
    first, answered = start_process(), []

    def keep_adding():
        with suppress(httpx.TransportError):
            for batch in count():
                items = ({"id": f"{batch}-{n}", "text": f"batch b{batch} item i{n}"} for n in range(20))
                answered.extend(first.add("c", *items)["ids"])

    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(keep_adding)
        try:
            eventually(lambda: len(answered) >= 60 or adding.done())
        finally:
            first.kill()
        adding.result()

    second = start_process()
    assert second.ok("GET", "/collections/c")["count"] in (len(answered), len(answered) + 20)
    assert second.ok("POST", "/collections/c/get", {"ids": answered})["total"] == len(answered)
    assert second.search("c", "batch b2 item i19", mode="vector")[0]["id"] == "2-19"
