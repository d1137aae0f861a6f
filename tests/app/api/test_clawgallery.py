import os

import numpy as np
import pytest

from tests.servers import SAMPLES, encoded

CAT = {"kind": "image", "role": "document", "value": str(SAMPLES / "cat.jpg")}
QUERY = {"kind": "text", "role": "query", "value": "a cat"}


def test_each_kind_gets_its_prompt_and_the_reply_echoes(start_server):
    server = start_server(local_files=SAMPLES.resolve())
    caption = {"kind": "caption", "role": "document", "value": "Cat\nOn a sofa"}
    reply = server.ok(
        "POST", "/embed", {"model": "any/name", "dimensions": 128, "inputs": [CAT, caption, QUERY]}
    )
    assert (reply["model"], reply["dimensions"]) == ("any/name", 128)
    prompts = [(seen.prefix, seen.segments[0]) for seen in server.embedder.inputs[-2:]]
    assert prompts == [("title: Cat | text: ", "On a sofa"), ("task: search result | query: ", "a cat")]
    same = server.ok("POST", "/v1/embeddings", {"input": {"image": encoded(CAT["value"])}, "dimensions": 128})
    np.testing.assert_allclose(reply["embeddings"][0], same["data"][0]["embedding"], atol=1e-6)


@pytest.mark.parametrize(
    ("status", "words", "fields", "headers"),
    [
        (400, "768, 512, 256, 128", {"dimensions": 1024}, {}),
        (400, "dense", {"format": "sparse"}, {}),
        (400, "--allow-local-files", {"inputs": [CAT]}, {}),
        (400, "kind", {"inputs": [QUERY | {"kind": "smell"}]}, {}),
        (401, "key", {}, {"Authorization": "none"}),
        (403, "page", {}, {"Origin": "http://localhost", "Host": "localhost"}),
        (413, "32 inputs", {"inputs": [QUERY] * 33}, {}),
        (413, "32,768", {"inputs": [QUERY | {"value": "a" * 32_769}]}, {}),
        (413, "1,048,576", {"model": "a" * 2**20}, {}),
        (415, "application/json", {}, {"Content-Type": "text/plain"}),
    ],
)
def test_refusals_have_its_shape(start_server, status, words, fields, headers):
    reply = start_server(api_key="key").post("/embed", json={"inputs": [QUERY]} | fields, headers=headers)
    assert (reply.status_code, list(reply.json())) == (status, ["error"])
    assert words in reply.json()["error"].lower()


def test_a_huge_image_is_refused(start_server, tmp_path):
    (tmp_path / "huge.jpg").touch()
    os.truncate(tmp_path / "huge.jpg", 51 << 20)
    request = {"inputs": [CAT | {"value": str(tmp_path / "huge.jpg")}]}
    assert start_server(local_files=tmp_path).post("/embed", json=request).status_code == 413
