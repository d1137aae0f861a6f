"""What a collection should hold, as a dictionary, and the items to fill it with."""

import base64
import json
import zlib

import numpy as np
from PIL import Image

from tests.files import saved
from tests.servers import encoded

NAME = "c"
KINDS = ("vector", "text", "long", "image")


def new_item(item_id, version, kind):
    """Its content is like no other's."""
    word = f"w{zlib.crc32(f'{item_id} {version}'.encode()):x}"[:8]
    random = np.random.default_rng(zlib.crc32(f"{version} {item_id}".encode()))
    numbers = random.integers(10**6, size=1100 if kind == "long" else 4)
    numbers[4:][np.arange(4, len(numbers)) % 16 > 0] %= 300  # The fake model is slow over each new word.
    words = " ".join(f"x{number}" for number in numbers.tolist())
    item = {"id": item_id, "metadata": {"version": version, "group": version % 3}}
    if kind == "vector":
        return item | {"vector": encoded(random.standard_normal(768).astype("<f4").tobytes()), "text": word}
    if kind == "image":
        return item | {
            "image": encoded(
                saved(Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8)), "PNG")
            )
        }
    return item | {"text": f"{word} {words}"}


def added(model, items):
    return model | {item["id"]: item for item in items}


def deleted(model, ids):
    return {item_id: item for item_id, item in model.items() if item_id not in ids}


def patched(model, item_id, values):
    return added(model, [model[item_id] | {"metadata": model[item_id]["metadata"] | values}])


def contents(model):
    return {i: (item.get("text"), item.get("image"), item["metadata"]) for i, item in model.items()}


def exported(server, name=NAME):
    """The server's items by id, once each is seen to be whole and single."""
    header, *items = map(json.loads, server.get(f"/collections/{name}/export").content.splitlines())
    by_id = {item["id"]: item for item in items}
    assert header["count"] == len(items) == len(by_id)
    for item in items:
        texts = [part.get("text", "") for part in item["parts"]]
        assert len(set(texts)) == len(texts)
        assert set(" ".join(texts).split()) == set(item.get("text", "").split())
    return by_id


def stored_contents(items):
    return {
        i: (item.get("text"), next(iter(item.get("media", {}).values()), None), item["metadata"])
        for i, item in items.items()
    }


def assert_find_themselves(server, items, name=NAME):
    """By each part's vector, and by the first word of each text."""
    for item in items:
        for part in item["parts"]:
            assert abs(np.linalg.norm(np.frombuffer(base64.b64decode(part["vector"]), "<f4")) - 1) < 1e-5
            (hit,) = server.search(name, vector=part["vector"], limit=1)
            assert hit["id"] == item["id"]
    words = [(item["id"], item["text"].split()[0]) for item in items if "text" in item]
    for start in range(0, len(words), 500):
        ids, query = zip(*words[start : start + 500], strict=True)
        hits = server.search(name, " ".join(query), mode="keyword", limit=1000)
        assert {hit["id"] for hit in hits} >= set(ids)


def assert_finds_itself(server, item):
    assert_find_themselves(server, [item])
