import base64
import json
import struct
import sys

import numpy as np
import pytest

from app.api.routes import embeddings
from app.models.embedder.inputs import Picture, Sound, Video
from tests import files
from tests.servers import encoded

# 0.3 and -0.02, big-endian, worked out from each format's definition.
EXPECTED = {
    "float32": struct.pack(">2f", 0.3, -0.02).hex(" ", 4),
    "float16": struct.pack(">2e", 0.3, -0.02).hex(" ", 2),
    "bfloat16": "3e9a bca4",
    "fp8_e4m3": "2a 8a",
    "fp8_e5m2": "35 a5",
}


@pytest.mark.parametrize("dtype", EXPECTED)
def test_each_type_in_each_byte_order(dtype):
    values, big = np.array([[0.3, -0.02]], np.float32), list(map(bytes.fromhex, EXPECTED[dtype].split()))
    assert embeddings._packed(values, dtype, "big").tobytes() == b"".join(big)
    assert embeddings._packed(values, dtype, "little").tobytes() == b"".join(value[::-1] for value in big)


def test_the_usual_type_does_without_the_slow_import(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert embeddings._packed(np.ones((1, 1), np.float32), "float32", "little").tobytes() == struct.pack(
        "<f", 1
    )


def test_bytes_come_with_their_metadata(server):
    request = {
        "input": ["a", "b"],
        "model": "é\r\n",
        "dimensions": 128,
        "embed_dtype": "float16",
        "endianness": "big",
    }
    floats = server.ok("POST", "/v1/embeddings", request)
    assert floats["id"].startswith("embd-") and floats["created"] > 1.7e9
    reply, bare, text = (
        server.post("/v1/embeddings", json=request | {"encoding_format": form})
        for form in ("bytes", "bytes_only", "base64")
    )
    assert reply.headers["content-type"] == "application/octet-stream"
    assert reply.content == np.array([row["embedding"] for row in floats["data"]], ">f2").tobytes()
    metadata = json.loads(reply.headers["metadata"])
    assert set(metadata) == {"id", "created", "model", "data", "usage"}
    assert (metadata["model"], metadata["usage"]) == ("é\r\n", floats["usage"])
    assert metadata["data"][1] == {
        "index": 1,
        "embed_dtype": "float16",
        "endianness": "big",
        "start": 256,
        "end": 512,
        "shape": [128],
    }
    assert (bare.content, "metadata" in bare.headers) == (reply.content, False)
    assert base64.b64decode(text.json()["data"][1]["embedding"]) == reply.content[256:]


def test_a_conversation_is_one_vector(server):
    parts = [
        {
            "type": "image_url",
            "image_url": {"url": f"data:image/png;base64,{encoded(files.saved(files.photo(), 'PNG'))}"},
        },
        {"type": "text", "text": "and"},
        {
            "type": "input_audio",
            "input_audio": {"data": encoded(files.recording(files.tones(440))), "format": "wav"},
        },
        {"video_url": f"data:video/mp4;base64,{encoded(files.clip('mp4', [files.photo()]))}"},
    ]
    messages = [{"role": "user", "content": parts}, {"role": "system", "content": "First"}]
    for request, count in (
        ({"messages": messages}, 1),
        ({"input": messages}, 1),
        ({"input": [messages] * 2}, 2),
    ):
        assert len(server.ok("POST", "/v1/embeddings", request)["data"]) == count
        seen = [each if isinstance(each, str) else type(each) for each in server.embedder.inputs[-1].segments]
        assert seen == ["First", Picture, "and", Sound, Video]


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user", "content": "a"}], "input": "b"}, "input"),
        ({"messages": [{"role": "user", "content": [{"type": "tool"}]}]}, "messages[0].content[0]"),
        ({"input": "a", "embed_dtype": "int4"}, "embed_dtype"),
    ],
)
def test_faults_are_located(server, body, param):
    assert server.refused(400, "POST", "/v1/embeddings", body)["param"] == param
