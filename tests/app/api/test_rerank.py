"""The real cross-encoder, over the fake embedder, which only counts shared words."""

import cohere
import httpx
import pytest

from tests.files import photo, saved
from tests.servers import ThreadServer, encoded

QUESTION = "How many people live in Berlin?"
ANSWER = "Berlin had 3.7 million registered inhabitants at the last census."
OTHERS = [
    "How many museums in Berlin?",
    "How many people live in tents?",
    "Many people like live music in Berlin.",
    "Lentils need no soaking.",
]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    server = ThreadServer(tmp_path_factory.mktemp("rerank"))
    texts = [{"id": n, "text": text} for n, text in enumerate(OTHERS)]
    server.add(
        "c", *texts, {"id": "answer", "text": ANSWER}, {"id": "cat", "image": encoded(saved(photo(), "PNG"))}
    )
    yield server
    server.stop()


@pytest.mark.parametrize("mode", [{"mode": "vector"}, {"mode": "auto", "min_relevance": 0}], ids=str)
def test_reranking_lifts_the_answer_and_leaves_pictures_in_place(filled, mode):
    def place(hits, name):
        return [hit["id"] for hit in hits].index(name)

    before = filled.search("c", QUESTION, **mode)
    after = filled.search("c", QUESTION, rerank=True, explain=True, **mode)
    # Auto trusts its own ranking more, so there the answer only must not fall.
    assert place(after, "answer") < place(before, "answer") + (mode["mode"] == "auto")
    # Hit 2 is about Berlin's people, and the close hit 1 is about tents. They swap in either mode.
    assert place(before, "1") < place(before, "2")
    assert place(after, "2") < place(after, "1")
    assert place(after, "cat") == place(before, "cat")
    assert max(after, key=lambda hit: hit.get("rerank_score", 0))["id"] == "answer"
    assert [hit["score"] for hit in after] == [hit["score"] for hit in before]
    pages = [filled.search("c", QUESTION, rerank=True, limit=2, offset=n, **mode) for n in (0, 2, 4)]
    assert [hit["id"] for page in pages for hit in page] == [hit["id"] for hit in after]


def test_reranking_lifts_the_answer_in_auto_when_the_first_ranking_is_close(server):
    texts = [*OTHERS, "How many people live near Berlin zoo, nobody asks."]
    answer = {"id": "answer", "text": "As many as 3.7 million people live in Berlin."}
    server.add("c", *({"id": n, "text": text} for n, text in enumerate(texts)), answer)
    before, after = (
        [hit["id"] for hit in server.search("c", QUESTION, mode="auto", min_relevance=0, rerank=rerank)]
        for rerank in (False, True)
    )
    assert after.index("answer") < before.index("answer")


def test_a_missing_model_is_named_and_costs_no_other_search(start_server, tmp_path):
    server = start_server(rerank_model=str(tmp_path))
    server.add("c", {"text": ANSWER})
    error = server.refused(503, "POST", "/collections/c/search", {"query": QUESTION, "rerank": True})
    assert "--rerank-model" in error["message"]
    assert len(server.search("c", QUESTION, mode="vector")) == 1


@pytest.mark.parametrize("version", ["Client", "ClientV2"])
def test_cohere_s_sdk_reranks(filled, version):
    client = getattr(cohere, version)(
        "unused", base_url=filled.url, httpx_client=httpx.Client(trust_env=False)
    )
    results = client.rerank(model="any", query=QUESTION, documents=[*OTHERS, ANSWER], top_n=2).results
    assert (len(results), results[0].index) == (2, len(OTHERS))
    assert 1 >= results[0].relevance_score > results[1].relevance_score >= 0


def test_the_requests_of_open_webui_dify_and_jina_s_clients(filled):
    request = {"model": "reranker", "query": QUESTION, "documents": [OTHERS[-1], ANSWER]}
    assert [r["index"] for r in filled.ok("POST", "/v1/rerank", request | {"top_n": 2})["results"]] == [1, 0]
    best = filled.ok("POST", "/rerank", request | {"top_n": None, "return_documents": True})["results"][0]
    assert best["document"] == {"text": ANSWER}
    objects = request | {"documents": [{"text": OTHERS[-1]}, {"text": ANSWER}]}
    assert filled.ok("POST", "/v1/rerank", objects)["results"][0] == best  # Jina's default.
    for route, fields in (("/rerank", {"return_documents": False}), ("/v2/rerank", {})):
        assert filled.ok("POST", route, objects | fields)["results"][0] == {
            "index": 1,
            "relevance_score": best["relevance_score"],
        }
    # Two marks around the query's word, and two around the document's.
    assert (
        filled.ok("POST", "/rerank", {"query": "a", "documents": ["a", "a a"]})["usage"]["total_tokens"] == 13
    )
    assert filled.ok("POST", "/rerank", request | {"documents": []})["results"] == []
    assert (
        filled.refused(400, "POST", "/rerank", request | {"documents": [{"image": "a"}]})["param"]
        == "documents[0]"
    )
    assert (
        "256 tokens" in filled.refused(400, "POST", "/rerank", request | {"query": "why " * 300})["message"]
    )


def test_a_long_document_scores_what_its_best_passage_does(filled):
    filler = "Lentils need no soaking, and are done in twenty minutes. " * 100
    request = {"query": QUESTION, "documents": [filler, filler + ANSWER]}
    with_answer, without = filled.ok("POST", "/v2/rerank", request)["results"]
    assert with_answer["index"] == 1
    assert with_answer["relevance_score"] > 10 * without["relevance_score"]
