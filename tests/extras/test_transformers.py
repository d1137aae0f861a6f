import json

import numpy as np
import pytest

from app.models.embedder.gemma import spec
from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from app.models.embedder.reference import load_cases
from index.errors import SetupError
from index.vectors import unit
from tests.servers import SAMPLES, ThreadServer, encoded

sentence_transformers = pytest.importorskip("sentence_transformers", reason="Needs the extra `transformers`")

MINI = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def mini(tmp_path_factory):
    server = ThreadServer(tmp_path_factory.mktemp("mini"), load=lambda: load_embedder(ModelOptions(MINI)))
    yield server
    server.stop()


def test_vectors_and_token_counts_are_the_models(mini):
    model, texts = (
        sentence_transformers.SentenceTransformer(MINI),
        ["A cat sleeps.", "", "Tides rise twice a day."],
    )
    reply = mini.ok("POST", "/v1/embeddings", {"input": texts, "input_type": "query"})
    np.testing.assert_allclose([row["embedding"] for row in reply["data"]], model.encode(texts), atol=1e-5)
    assert reply["usage"]["total_tokens"] == sum(len(model.tokenizer(text).input_ids) for text in texts)


def test_its_limits_hold(mini):
    assert (
        "302 tokens, over the limit of 256"
        in mini.refused(400, "POST", "/v1/embeddings", {"input": "cat " * 300})["message"]
    )
    cut = mini.ok(
        "POST",
        "/v1/embeddings",
        {"input": "one two three four", "truncate_prompt_tokens": 4, "truncation_side": "left"},
    )
    assert cut["data"] == mini.ok("POST", "/v1/embeddings", {"input": "three four"})["data"]
    assert "384" in mini.refused(400, "POST", "/v1/embeddings", {"input": "a", "dimensions": 256})["message"]
    mini.refused(400, "POST", "/v1/embeddings", {"input": {"image": encoded(SAMPLES / "cat.jpg")}})


def test_a_collection_has_one_graph_at_its_width(mini):
    mini.add(
        "c",
        {"id": "long", "text": "Knead the dough well. " * 200 + "\n\n# Pets\n\nKittens purr and chase mice."},
    )
    assert "Kittens" in mini.search("c", "a young cat", mode="vector")[0]["text"]
    assert [index["dimensions"] for index in mini.ok("GET", "/collections/c")["indexes"]] == [384]


def test_remote_code_needs_its_flag(tmp_path):
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(SetupError, match="--trust-remote-code"):
        load_embedder(ModelOptions(str(tmp_path)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "names", [("query", "speech", "interleaved"), pytest.param(("video",), marks=pytest.mark.slow)]
)
def test_embeddinggemma_takes_media_in_the_same_space(start_server, names):
    server = start_server(load=lambda: load_embedder(ModelOptions(runtime="transformers")))
    health = server.ok("GET", "/health")
    assert (health["runtime"], health["revision"]) == ("sentence-transformers", spec.REVISION)
    for case in load_cases():
        if case.name in names:
            media = {
                field: list(map(encoded, getattr(case, field))) or None
                for field in ("image", "audio", "video")
            }
            request = {
                "input": {"text": case.text, **media},
                "prompt_name": case.task,
                "image_tokens": case.image_tokens,
            }
            reply = server.ok("POST", "/v1/embeddings", request)
            assert reply["usage"]["total_tokens"] == case.tokens, case.name
            assert reply["data"][0]["embedding"] @ unit(case.vector) >= 0.9995, case.name
