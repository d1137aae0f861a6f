"""More clients, against a real server."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

TEXTS = ["The Moon pulls the oceans.", "明日の朝"]


def assert_same(vectors, server, **fields):
    reply = server.ok("POST", "/v1/embeddings", {"input": TEXTS, **fields})
    np.testing.assert_allclose(vectors, [row["embedding"] for row in reply["data"]], atol=1e-6)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")


def test_llamaindex(server):
    module = pytest.importorskip("llama_index.embeddings.openai_like", reason="Needs the extra `clients`")
    documents, queries = (
        module.OpenAILikeEmbedding(model_name=f"crossfind:{task}", api_base=f"{server.url}/v1")
        for task in ("document", "query")
    )
    assert_same(documents.get_text_embedding_batch(TEXTS), server, input_type="document")
    assert_same(list(map(queries.get_query_embedding, TEXTS)), server, input_type="query")


def test_litellm(server):
    litellm = pytest.importorskip("litellm", reason="Needs the extra `clients`")
    reply = litellm.embedding(
        "openai/crossfind", TEXTS, api_base=f"{server.url}/v1", api_key="unused", input_type="query"
    )
    assert_same([row["embedding"] for row in reply.data], server, input_type="query")


def test_the_npm_openai_package(server):
    packages = Path(os.environ.get("NPM_PREFIX", "/nonexistent"))
    if not shutil.which("node") or not (packages / "node_modules" / "openai").is_dir():
        pytest.skip("Needs node, and `npm install --prefix $NPM_PREFIX openai`")
    script = """
        const [baseURL, texts] = process.argv.slice(1);
        new (require("openai"))({ baseURL, apiKey: "unused" }).embeddings
            .create({ model: "crossfind:query", input: JSON.parse(texts), dimensions: 256 })
            .then(({ data }) => console.log(JSON.stringify(data.map((row) => row.embedding))));
    """
    printed = subprocess.check_output(
        ["node", "-e", script, f"{server.url}/v1", json.dumps(TEXTS)], cwd=packages
    )
    assert_same(json.loads(printed), server, input_type="query", dimensions=256)
