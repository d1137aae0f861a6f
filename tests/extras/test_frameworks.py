"""The Python client's LangChain store and LlamaIndex retriever, and LiteLLM's rerank."""

import asyncio

import pytest

from tests.servers import ThreadServer, encoded

standard = pytest.importorskip("langchain_tests.integration_tests", reason="Needs the extra `clients`")

from crossfind_client.langchain import CrossfindVectorStore  # noqa: E402
from crossfind_client.llama_index import CrossfindRetriever  # noqa: E402


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    server = ThreadServer(tmp_path_factory.mktemp("frameworks"))
    server.add(
        "notes", {"id": "tea", "title": "Tea", "text": "green tea", "metadata": {"n": 1}}, {"text": "coffee"}
    )
    yield server
    server.stop()


@pytest.mark.asyncio
class TestLangChainsOwnSuite(standard.VectorStoreIntegrationTests):
    pytestmark = pytest.mark.filterwarnings("ignore:.*is not an async function")

    @pytest.fixture
    def vectorstore(self, shared):
        yield CrossfindVectorStore("standard", shared.url)
        shared.delete("/collections/standard")


def test_a_langchain_store_filters_scores_and_diversifies(shared):
    texts = ["green tea hot", "green tea hot please", "tea cake", "coffee"]
    store = CrossfindVectorStore.from_texts(texts, metadatas=[{"n": n} for n in range(4)], url=shared.url)
    assert [d.page_content for d in store.as_retriever(search_kwargs={"filter": {"n": 2}}).invoke("tea")] == [
        texts[2]
    ]
    scores = [score for _, score in store.similarity_search_with_relevance_scores("green tea hot")]
    assert 1 >= scores[0] > scores[-1] >= 0
    diverse = store.max_marginal_relevance_search("green tea hot", k=2, lambda_mult=0.3)
    assert diverse[0].page_content == texts[0]
    assert diverse[1].page_content in texts[2:]


def test_a_llamaindex_retriever_gives_nodes(shared):
    retriever = CrossfindRetriever("notes", shared.url, similarity_top_k=1)
    for (found,) in (retriever.retrieve("green tea"), asyncio.run(retriever.aretrieve("green tea"))):
        assert (found.text, found.node.ref_doc_id, found.score > 0.5) == ("green tea", "tea", True)
        assert found.metadata == {"collection": "notes", "title": "Tea", "n": 1}


def test_each_langchain_passage_has_its_own_id_and_says_where_it_is(shared):
    shared.upload(
        "code", "tea.py", b"def brew():\n    return 'tea'\n\n\ndef pour():\n    return 'tea'\n", id="t"
    )
    found = CrossfindVectorStore("code", shared.url).similarity_search("tea")
    assert {
        each.id: (each.metadata["item_id"], each.metadata["heading"], each.metadata["span"]["start_line"])
        for each in found
    } == {"t": ("t", ["brew"], 1), "t@1": ("t", ["pour"], 5)}


def test_llamaindex_takes_its_own_filters_and_shows_a_model_no_hash_or_path(shared):
    from llama_index.core.schema import MetadataMode
    from llama_index.core.vector_stores import MetadataFilter, MetadataFilters

    about = {"path": "/home/ann/tea.txt", "sha256": "f" * 64}
    shared.add(
        "filtered",
        {"id": "a", "file": encoded(b"tea"), "filename": "tea.txt", "metadata": {"n": 1, "_file": about}},
        {"id": "b", "text": "tea leaves", "metadata": {"n": 2, "tags": ["x", "y"]}},
        {"id": "c", "text": "tea pot", "metadata": {"n": 3, "tags": ["x"]}},
    )

    def found(*tests, condition="and"):
        filters = MetadataFilters(
            filters=[
                MetadataFilter(key=key, operator=operator, value=value) for key, operator, value in tests
            ],
            condition=condition,
        )
        nodes = CrossfindRetriever("filtered", shared.url, filters=filters, min_relevance=0).retrieve("tea")
        return {each.node.ref_doc_id: each.node.get_content(MetadataMode.LLM) for each in nodes}

    assert found().keys() == {"a", "b", "c"}
    assert found(("n", ">", 1), ("n", "!=", 3)).keys() == found(("tags", "all", ["x", "y"])).keys() == {"b"}
    assert found(("n", "==", 1), ("tags", "any", ["y"]), condition="or").keys() == {"a", "b"}
    assert found(("n", "in", [1, 2]), condition="not").keys() == {"c"}
    assert found(("tags", "is_empty", None)) == {"a": "file_name: tea.txt\nn: 1\n\ntea"}


def test_a_llamaindex_retriever_leaves_weak_hits_out_and_a_langchain_store_keeps_them(shared):
    assert CrossfindRetriever("notes", shared.url).retrieve("QX-99999") == []
    for options in ({"min_relevance": 0}, {"mode": "vector"}):
        assert len(CrossfindRetriever("notes", shared.url, **options).retrieve("QX-99999")) == 2
    store = CrossfindVectorStore("notes", shared.url)
    assert len(store.similarity_search("QX-99999")) == 2
    assert store.similarity_search("QX-99999", min_relevance=0.5) == []


@pytest.mark.parametrize("provider", ["cohere", "jina_ai", "hosted_vllm"])
def test_litellm_reranks(shared, provider, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    litellm = pytest.importorskip("litellm")
    documents = ["Lentils need no soaking.", "Paris is the capital of France."]
    reply = litellm.rerank(
        f"{provider}/any", "What is France's capital?", documents, api_base=shared.url, api_key="a"
    )
    assert [result["index"] for result in reply.results] == [1, 0]
