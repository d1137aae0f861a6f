import numpy as np
import pytest

from tests.servers import SAMPLES, ThreadServer, encoded

SEARCH = "/collections/c/search"
CAT, TRAIN = encoded(SAMPLES / "cat.jpg"), encoded(SAMPLES / "train.flac")


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    server = ThreadServer(tmp_path_factory.mktemp("search"))
    server.add(
        "c",
        {
            "id": "tides",
            "title": "Tides",
            "text": "moon pulls oceans",
            "metadata": {"year": 2024, "tags": ["sea"]},
        },
        {"id": "moon", "text": "moon dust", "metadata": {"year": 1969, "by": {"name": "Neil"}}},
        {"id": "cat", "image": CAT, "metadata": {"year": 2020}},
        {"id": "rocket", "image": encoded(SAMPLES / "rocket.jpg")},
        {"id": "train", "audio": TRAIN},
        {"id": "mixed", "text": "our galaxies", "image": encoded(SAMPLES / "galaxies.jpg")},
    )
    server.add("other", *({"id": n, "text": f"bread number {n}"} for n in range(12)))
    yield server
    server.stop()


def ids(hits):
    return [hit["id"] for hit in hits]


def test_a_reply_has_the_promised_shape_and_order(filled):
    reply = filled.ok(
        "POST", SEARCH, {"query": "moon pulls oceans", "mode": "vector", "filter": None, "limit": None}
    )
    hits = reply["results"]
    assert set(reply["timings"]) == {"embed_ms", "search_ms"}
    assert reply["plan"] == "scan"
    assert ids(hits)[:2] == ["tides", "moon"]
    wanted = {"collection": "c", "modality": "text", "title": "Tides", "text": "moon pulls oceans", "part": 0}
    wanted |= {"span": None, "metadata": {"year": 2024, "tags": ["sea"]}, "media_url": None}
    assert {field: hits[0][field] for field in wanted} == wanted
    assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)


def test_a_query_gets_the_query_prompt(filled):
    filled.search("c", "a question", mode="vector")
    assert filled.embedder.inputs[-1].prefix == "task: search result | query: "


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ({"text": "moon dust"}, "moon"),
        ({"image": CAT}, "cat"),
        ({"audio": TRAIN}, "train"),
        ({"text": "our galaxies", "image": encoded(SAMPLES / "galaxies.jpg")}, "mixed"),
        ({"content": [{"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{CAT}"}}]}, "cat"),
    ],
)
def test_any_modality_is_a_query(filled, query, wanted):
    best = filled.search("c", query, mode="vector")[0]
    assert (best["id"], best["similarity"]) == (wanted, pytest.approx(1, abs=0.01))


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({"filter": {"year": {"$gte": 2020}}}, {"tides", "cat"}),
        ({"filter": {"year": 2020.0}, "limit": 1}, {"cat"}),
        ({"filter": {"year": "2020"}}, set()),
        ({"filter": {"$or": [{"tags": "sea"}, {"by.name": "Neil"}]}}, {"tides", "moon"}),
        ({"modality": "image"}, {"cat", "rocket", "mixed"}),
        ({"modality": ["audio", "text"]}, {"train", "tides", "moon"}),
        ({"modality": "image", "filter": {"year": {"$exists": True}}}, {"cat"}),
        ({"min_similarity": 0.9}, {"moon"}),
    ],
)
@pytest.mark.parametrize("mode", ["vector", "auto"])
def test_narrowing(filled, fields, wanted, mode):
    assert set(ids(filled.search("c", "moon dust", mode=mode, **fields))) == wanted


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("size", [None, 128, 256, 512, 768])
def test_similarity_is_the_cosine_in_the_dimension_asked_for(filled, size, exact):
    stored, asked = np.random.default_rng(1).standard_normal((2, 768))
    filled.add("raw", {"id": "a", "vector": stored.tolist()})
    body = {"vector": asked.tolist(), "dimensions": size, "exact": exact}
    reply = filled.ok("POST", "/collections/raw/search", body)
    a, b = stored[:size], asked[:size]
    assert reply["results"][0]["similarity"] == pytest.approx(a @ b / np.sqrt((a @ a) * (b @ b)), abs=1e-4)
    assert not exact or reply["plan"] == "scan"


def test_like_leaves_the_item_itself_out(filled):
    found = ids(filled.search("c", like="tides"))
    assert found[0] == "moon"
    assert "tides" not in found


def test_get_takes_the_query_as_words(filled):
    assert ids(filled.ok("GET", "/collections/other/search?q=7&limit=1")["results"]) == ["7"]
    assert len(filled.ok("GET", "/collections/other/search?q=bread")["results"]) == 10
    assert filled.refused(400, "GET", f"{SEARCH}?q=a&limit=many")["param"] == "limit"
    filled.refused(400, "GET", SEARCH)


def test_searching_several_collections(filled):
    def found(**fields):
        hits = filled.ok("POST", "/search", {"query": "moon dust bread", "limit": 100, **fields})["results"]
        assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
        return [hit["collection"] for hit in hits]

    assert {"c", "other"} <= set(found())
    assert found(collections=["other", "other"]) == ["other"] * 12
    filled.refused(404, "POST", "/search", {"query": "a", "collections": ["c", "nowhere"]})


@pytest.mark.parametrize(
    ("fields", "param", "hint"),
    [
        ({"top_k": 3}, "top_k", "'limit'"),
        ({"k": 3}, "k", "'limit'"),
        ({"n_results": 3}, "n_results", "'limit'"),
        ({"where": {}}, "where", "'filter'"),
        ({"modalty": "text"}, "modalty", "'modality'"),
        ({"modality": "photo"}, "modality", "image"),
        ({"limit": 0}, "limit", ">= 1"),
        ({"limit": 1001}, "limit", "1,000"),
        ({"dimensions": 1536}, "dimensions", "768, 512, 256, 128"),
        ({"filter": {"year": {"$gtee": 1}}}, "filter.year.$gtee", "mean $gte?"),
        ({"query": " "}, "query", "empty"),
        ({"query": None}, "query", "exactly one"),
        ({"like": "moon"}, "like", "exactly one"),
        ({"query": {"imgae": CAT}}, "query.imgae", "'image'"),
        ({"query": {"image": TRAIN}}, "query.image", "audio/flac"),
        ({"query": "word " * 9000}, "query", "8192"),
        ({"query": None, "vector": [1, 2]}, "vector", "768"),
    ],
)
def test_a_bad_search_is_located_and_explained(filled, fields, param, hint):
    error = filled.refused(400, "POST", SEARCH, {"query": "moon"} | fields)
    assert error["param"] == param
    assert hint in error["message"]


def test_vectors_come_on_request_and_in_a_sample(server):
    server.add("v", *({"id": n, "text": f"note {n}", "metadata": {"n": n}} for n in range(30)))
    reply = server.ok("POST", "/collections/v/search", {"query": "note 3", "include_vectors": True})
    assert len(reply["results"]) == 10
    for hit in reply["results"]:
        assert np.dot(hit["vector"], reply["vector"]) == pytest.approx(hit["similarity"], abs=1e-5)
    assert "vector" not in server.search("v", "note 3", mode="vector")[0]
    drawn = server.ok("POST", "/collections/v/sample", {"limit": 5, "filter": {"n": {"$gte": 20}}})["results"]
    assert len({part["id"] for part in drawn if part["metadata"]["n"] >= 20}) == 5
    assert server.search("v", vector=drawn[0]["vector"])[0]["id"] == drawn[0]["id"]
    assert server.ok("POST", "/collections/v/sample", {"modality": "image"}) == {"results": []}
