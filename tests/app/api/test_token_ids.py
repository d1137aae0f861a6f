"""Token ids with no `token_vocabulary` give the vector of the text that was meant, or a 400 that names the field."""

import numpy as np
import openai
import pytest
from langchain_openai import OpenAIEmbeddings

from app.models.embedder.gemma import spec
from app.models.inference import token_ids
from index.errors import InvalidInput
from tests.app.api.test_clients import offline  # noqa: F401
from tests.servers import ROOT

SENTENCES = ["Why are there tides?", "# Heading\n\nThe Moon pulls the oceans.", "明日の朝", "invoice 2024"]
WORDS = ["cat", "hello world", "boiler manual"]


def vector(server, given, **fields):
    return server.ok("POST", "/v1/embeddings", {"input": given, **fields})["data"][0]["embedding"]


def own_ids(server, text):
    return server.model.scheduler.embedder.preparer.token_ids(text)


def test_no_text_is_ever_read_in_the_wrong_vocabulary(real_server):
    embedder, outcomes = real_server.model.scheduler.embedder, set()
    lines = (ROOT / "assets/calibration/queries.txt").read_text().splitlines() + SENTENCES
    for text in {" ".join(line.split()[:count]) for line in lines for count in (1, 2, 3, 5, 100)}:
        own = own_ids(real_server, text)
        forms = {
            "bare": ("model", own),
            "framed": ("model", [spec.BOS, *own, spec.EOS]),
            "padded": ("model", [spec.BOS, *own, spec.EOS, 0]),
            "openai": ("cl100k_base", token_ids._cl100k().encode(text)),
        }
        for form, (vocabulary, ids) in forms.items():
            try:
                assert token_ids.vocabulary_of(embedder, [ids], is_openai_client=False) == vocabulary, (
                    form,
                    text,
                )
                outcomes.add((form, "read"))
            except InvalidInput:
                outcomes.add((form, "refused"))
        assert token_ids.vocabulary_of(embedder, [forms["openai"][1]], is_openai_client=True) == "cl100k_base"
    assert {("bare", "read"), ("framed", "read"), ("openai", "read")} <= outcomes
    assert ("framed", "refused") not in outcomes


@pytest.mark.parametrize("text", SENTENCES)
def test_the_model_s_own_ids_give_their_text_s_vector(real_server, text):
    ids, wanted = own_ids(real_server, text), vector(real_server, text)
    assert vector(real_server, ids) == wanted
    assert vector(real_server, [[spec.BOS, *ids, spec.EOS]], model="text-embedding-ada-002") == wanted


def test_ids_that_fit_both_vocabularies_are_refused(real_server):
    client = openai.OpenAI(base_url=f"{real_server.url}/v1", api_key="unused")
    ids = own_ids(real_server, "cat")
    with pytest.raises(openai.BadRequestError, match="token_vocabulary") as refusal:
        client.embeddings.create(model="embeddinggemma-2", input=[ids])
    assert refusal.value.param == "token_vocabulary"
    assert vector(real_server, ids, token_vocabulary="model") == vector(real_server, "cat")


@pytest.mark.parametrize(
    "options",
    [{}, {"timeout": 60}, {"model": "crossfind:query"}, {"model": "crossfind", "embedding_ctx_length": 3}],
    ids=str,
)
def test_langchain_is_understood_however_short_its_text(real_server, options):
    client = OpenAIEmbeddings(base_url=f"{real_server.url}/v1", api_key="unused", **options)
    for text in WORDS + SENTENCES * ("embedding_ctx_length" not in options):
        wanted = vector(real_server, text, model=options.get("model"))
        np.testing.assert_allclose(client.embed_query(text), wanted, atol=1e-6)


def test_ids_of_endless_spaces_are_no_fault_of_the_server(server):
    spaces = token_ids._cl100k().encode(" " * 128)
    assert server.post("/v1/embeddings", json={"input": spaces * 16_000}).status_code == 200
