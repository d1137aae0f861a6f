"""Real client libraries, at their defaults."""

import gzip
import hashlib

import numpy as np
import openai
import pytest
from langchain_openai import OpenAIEmbeddings

from tests.servers import ROOT, SAMPLES, encoded

TEXTS = ["Die Straßenbahn fährt.", "明日の朝", "आज बाज़ार में", "cat 🐈‍⬛", "def f():\n\treturn 1\n", ""]
# tiktoken names a cached file after the address that it came from.
VOCABULARY_KEY = b"https://openaipublic.blob.core.windows.net/encodings/cl100k_base.tiktoken"


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    vocabulary = gzip.decompress((ROOT / "assets" / "vocab" / "cl100k_base.tiktoken.gz").read_bytes())
    (tmp_path / hashlib.sha1(VOCABULARY_KEY).hexdigest()).write_bytes(vocabulary)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def plain(server, given, **fields):
    return [
        row["embedding"] for row in server.ok("POST", "/v1/embeddings", {"input": given, **fields})["data"]
    ]


def test_openai(start_server):
    server = start_server(api_key="secret")
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="secret")
    inputs = [*TEXTS, {"image": encoded(SAMPLES / "cat.jpg")}]
    reply = client.embeddings.create(
        model="any", input=inputs, dimensions=256, extra_body={"input_type": "query"}
    )
    assert [row.embedding for row in reply.data] == plain(server, inputs, dimensions=256, input_type="query")
    assert reply.usage.total_tokens > 280
    assert "fake-model" in [model.id for model in client.models.list()]
    with pytest.raises(openai.BadRequestError) as refusal:
        client.embeddings.create(model="any", input="a", dimensions=1536)
    assert refusal.value.param == "dimensions"
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_langchain(server):
    client = OpenAIEmbeddings(base_url=f"{server.url}/v1", api_key="unused")
    assert client.check_embedding_ctx_length  # So it sends token ids.
    vectors = client.embed_documents(TEXTS)
    assert set(TEXTS) <= {item.segments[0] for item in server.embedder.inputs}
    np.testing.assert_allclose(vectors, plain(server, TEXTS), atol=1e-6)
    np.testing.assert_allclose([client.embed_query("tides")], plain(server, "tides"), atol=1e-6)
