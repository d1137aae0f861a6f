import base64
import json
import shutil
import threading

import numpy as np
import pytest

from app.models.embedder.gemma.spec import MODEL, PROMPTS
from app.models.embedder.inputs import Truncation
from app.runtime.limits import Limits
from tests.fakes import FakeEmbedder
from tests.servers import ROOT, SAMPLES, ThreadServer, encoded, eventually

PATH = "/v1/embeddings"
CAT, SPEECH = encoded(SAMPLES / "cat.jpg"), encoded(SAMPLES / "train.flac")
CLIP = encoded(ROOT / "assets" / "reference" / "clip.mp4")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = ThreadServer(tmp_path_factory.mktemp("embeddings"))
    yield running
    running.stop()


def vectors(server, given, **fields):
    return np.array([row["embedding"] for row in server.ok("POST", PATH, {"input": given, **fields})["data"]])


def seen(server, given, **fields):
    """What reaches the model."""
    vectors(server, given, **fields)
    return server.embedder.inputs[-1]


def layout(item):
    return [piece if isinstance(piece, str) else type(piece).__name__ for piece in item.segments]


def test_the_reply_is_openais(server):
    reply = server.ok("POST", PATH, {"input": ["one two", ""], "model": "any"})
    assert (reply["object"], reply["model"]) == ("list", "any")
    assert reply["usage"] == {"prompt_tokens": 6, "total_tokens": 6}
    assert [(row["object"], row["index"]) for row in reply["data"]] == [("embedding", 0), ("embedding", 1)]
    assert [np.linalg.norm(row["embedding"]) for row in reply["data"]] == pytest.approx([1, 1], abs=1e-6)


def test_every_kind_of_input_keeps_its_place(server):
    inputs = [{"image": CAT}, "", [15339, 1917], {"audio": SPEECH}, *(f"word{n} " * n for n in range(1, 40))]
    together = vectors(server, inputs, token_vocabulary="cl100k_base")
    alone = [vectors(server, one, token_vocabulary="cl100k_base") for one in inputs]
    np.testing.assert_array_equal(together, np.concatenate(alone))
    np.testing.assert_array_equal(together[2], vectors(server, "hello world")[0])
    assert len(np.unique(together, axis=0)) == len(inputs)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"text": ""}, [""]),
        ({"text": "a <|image|>", "image": None}, ["a <|image|>"]),
        (
            {"video": CLIP, "audio": SPEECH, "image": [CAT, CAT], "text": "a"},
            ["a", "Picture", "Picture", "Sound", "Video"],
        ),
        ({"text": "a<|audio|>b<|image|>", "image": CAT, "audio": SPEECH}, ["a", "Sound", "b", "Picture"]),
        ({"image": f"data:audio/wav;base64,{CAT}"}, ["Picture"]),
        (
            {
                "content": [
                    {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{CAT}"}},
                    {"type": "text", "text": "a"},
                    {"type": "input_audio", "input_audio": {"data": SPEECH, "format": "flac"}},
                ]
            },
            ["Picture", "a", "Sound"],
        ),
    ],
)
def test_objects(server, given, expected):
    assert layout(seen(server, given)) == expected


@pytest.mark.parametrize(
    ("fields", "prompt"),
    [
        ({}, None),
        ({"model": "any:query"}, "query"),
        ({"model": "any:document"}, "document"),
        ({"model": "any:query", "input_type": "document"}, "document"),
        ({"input_type": "query"}, "query"),
        ({"input_type": "sts"}, "STS"),
        ({"input_type": "classification"}, "Classification"),
        ({"prompt_name": "clustering"}, "Clustering"),
        ({"prompt_name": "code"}, "CodeRetrieval"),
        ({"prompt_name": "FactChecking"}, "FactChecking"),
    ],
)
def test_tasks(server, fields, prompt):
    assert seen(server, "a", **fields).prefix == (PROMPTS[prompt] if prompt else "")


def test_a_prefix_needs_text(server):
    assert seen(server, {"image": CAT}, input_type="query").prefix == ""


@pytest.mark.parametrize("size", [768, 512, 256, 128])
def test_dimensions_cut_and_normalise(server, size):
    cut = vectors(server, "tides")[0, :size]
    np.testing.assert_allclose(
        vectors(server, "tides", dimensions=size)[0], cut / np.linalg.norm(cut), atol=1e-6
    )


def test_base64(server):
    (text,) = vectors(server, "tides", encoding_format="base64", dimensions=256)
    floats = vectors(server, "tides", encoding_format="float", dimensions=256)[0]
    np.testing.assert_array_equal(np.frombuffer(base64.b64decode(text), "<f4"), floats)


def test_image_tokens_and_truncation_reach_the_model(server):
    assert seen(server, {"image": CAT}, image_tokens=70).segments[0].budget == 70
    assert seen(server, "a " * 9000, truncate_prompt_tokens=-1).truncation == Truncation(8192)
    assert seen(server, "a", truncate_prompt_tokens=9, truncation_side="left").truncation == Truncation(
        9, "left"
    )


def test_other_fields_and_nulls_are_ignored(server):
    nulls = dict.fromkeys(["model", "dimensions", "encoding_format", "input_type", "image_tokens"])
    np.testing.assert_array_equal(vectors(server, "a", user="me", **nulls), vectors(server, "a"))


@pytest.mark.parametrize(
    ("body", "param", "words"),
    [
        ({}, "input", "required"),
        ({"input": None}, "input", "string"),
        ({"input": []}, "input", "empty"),
        ({"input": ["a", 1.5]}, "input[1]", "1.5"),
        ({"input": ["a"] * 2049}, "input", "2,048"),
        ({"input": ["a", [10**9]], "model": "text-embedding-3-small"}, "input[1]", "cl100k_base"),
        ({"input": ["a", [10**9]]}, "token_vocabulary", "cl100k_base"),
        ({"input": ["a", {"sentence": "b"}]}, "input[1].sentence", "Unknown field"),
        ({"input": {"text": "a", "imgae": CAT}}, "input.imgae", "'image'"),
        ({"input": {"text": "a", "Audios": [SPEECH]}}, "input.Audios", "'audio'"),
        ({"input": {"txet": "a", "image": CAT}}, "input.txet", "'text'"),
        ({"input": ["a", {"imag": CAT}]}, "input[1].imag", "'image'"),
        ({"input": ["a", {"image": "?!"}]}, "input[1].image", "base64"),
        ({"input": {"image": [CAT, encoded(b"no picture")]}}, "input.image[1]", ""),
        ({"input": {"image": SPEECH}}, "input.image", ""),
        ({"input": {"image": [""]}}, "input.image[0]", "empty"),
        ({"input": {"image": "data:image/png;base64,é"}}, "input.image", "base64"),
        ({"input": {"image": str(SAMPLES / "cat.jpg")}}, "input.image", "--allow-local-files"),
        ({"input": {"text": "<|image|><|image|>", "image": CAT}}, "input.text", "2 <|image|>"),
        ({"input": {"content": [{"type": "smell"}]}}, "input.content[0]", "image_url"),
        ({"input": {"content": "a", "text": "b"}}, "input.content", "by itself"),
        ({"input": "a", "dimensions": 1536}, "dimensions", "768, 512, 256, 128"),
        ({"input": "a", "dimensions": "many"}, "dimensions", "int"),
        ({"input": {"text": "<|audio|>", "image": CAT}}, "input.text", "1 <|audio|>"),
        ({"input": [1], "token_vocabulary": "gpt2"}, "token_vocabulary", "cl100k_base, model"),
        ({"input": [1], "token_vocabulary": "model"}, "input", "Send text"),
        ({"input": "a", "input_type": "qurey"}, "input_type", "'query'"),
        ({"input": "a", "image_tokens": 100}, "image_tokens", "70, 140, 280, 560, 1120"),
        ({"input": "a", "truncate_prompt_tokens": 0}, "truncate_prompt_tokens", "-1"),
    ],
)
def test_errors_locate_the_fault(server, body, param, words):
    error = server.refused(400, "POST", PATH, body)
    assert (error["param"], error["type"]) == (param, "invalid_request_error")
    assert words in error["message"]


def test_no_url_is_fetched(server):
    error = server.refused(400, "POST", PATH, {"input": {"image": f"{server.url}/static/icon.svg"}})
    assert "fetches no URL" in error["message"]


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"\xff\xfe\xfd", b'{"input": NaN}'])
def test_bad_bodies(server, content):
    server.refused(400, "POST", PATH, content=content)


def test_a_long_input_is_refused_before_any_work(start_server):
    server = start_server(limits=Limits(tokens=10))
    before = server.embedder.embedded
    error = server.refused(400, "POST", PATH, {"input": ["short", "a " * 9]})
    assert (error["code"], error["param"]) == ("context_length_exceeded", "input[1]")
    assert "11 tokens, over the limit of 10" in error["message"]
    assert server.embedder.embedded == before


def test_a_missing_tower_is_named(start_server):
    server = start_server(embedder=FakeEmbedder(modalities=("text",)))
    error = server.refused(400, "POST", PATH, {"input": [{"image": CAT}]})
    assert (error["code"], error["param"]) == ("unsupported_modality", "input[0].image")


def test_the_card_bundles_requests_work(server):
    given = {"text": "<|image|> says <|audio|>", "image": [f"data:image/jpeg;base64,{CAT}"], "audio": SPEECH}
    fields = {"model": "embeddinggemma-2-axcl", "input_type": "document", "dimensions": 256}
    assert vectors(server, ["a", "", given], **fields).shape == (3, 256)
    assert layout(server.embedder.inputs[-1]) == ["Picture", " says ", "Sound"]


@pytest.mark.parametrize(
    ("loose", "plain"),
    [
        ({"input": {"text": "a", "image": "", "audio": []}}, {"input": "a"}),
        ({"input": {"text": "a", "image": False, "audio": {}}}, {"input": "a"}),
        ({"input": {"text": "a", "id": 7, "image_id": "b", "context": "c"}}, {"input": "a"}),
        ({"input": [{"text": "a", "role": "user"}] * 2}, {"input": ["a", "a"]}),
        ({"input": [{}, {"image": ""}, {"text": ""}], "input_type": "query"}, {"input": [""] * 3}),
        ({"input": "a", "dimensions": 0, "input_type": False, "model": 7}, {"input": "a"}),
        ({"input": "a", "dimensions": "256"}, {"input": "a", "dimensions": 256}),
        ({"input": "a", "dimensions": 128.0}, {"input": "a", "dimensions": 128}),
        ({"input": "a", "encoding_format": "hex"}, {"input": "a"}),
        ({"input": "a", "input_type": "query", "prompt_name": "sts"}, {"input": "a", "input_type": "query"}),
        ({"input": {"image": CAT}, "input_type": "unheard of"}, {"input": {"image": CAT}}),
        ({"input": {"image": [f"data:image/jpeg,{CAT}", f'"{CAT}"']}}, {"input": {"image": [CAT, CAT]}}),
        (
            {"input": {"text": "<|audio|> a", "image": CAT, "audio": SPEECH}},
            {"input": {"text": "<|audio|> a<|image|>", "image": CAT, "audio": SPEECH}},
        ),
    ],
)
def test_what_the_bundles_server_takes(server, loose, plain):
    first, second = (server.ok("POST", PATH, body) for body in (loose, plain))
    assert (first["data"], first["usage"]) == (second["data"], second["usage"])


def test_a_placeholder_alone_is_text_enough_for_a_prompt(server):
    assert seen(server, {"text": "<|image|>", "image": CAT}, input_type="query").prefix == PROMPTS["query"]


@pytest.mark.parametrize(
    "fields",
    [
        {"text": "a", "image": ""},
        {"text": "a", "own_key": 1},
        {"text": "<|audio|>", "image": CAT, "audio": SPEECH},
        {"image": f'"{CAT}"'},
    ],
)
def test_collections_stay_strict(server, fields):
    server.add("strict", {"text": "a"})
    server.refused(400, "POST", "/collections/strict/add", {"items": [fields]})
    server.refused(400, "POST", "/collections/strict/search", {"query": fields})


def test_the_model_has_its_name_in_the_bundle_too(start_server):
    listed = start_server(embedder=FakeEmbedder(MODEL)).ok("GET", "/v1/models")["data"]
    assert (listed[0]["id"], listed[-1]["id"]) == (MODEL, "embeddinggemma-2-axcl")


@pytest.mark.parametrize("prefix", ["", "/v1"])
@pytest.mark.parametrize("slash", ["", "/"])
def test_aliases(server, prefix, slash):
    assert server.ok("POST", f"{prefix}/embeddings{slash}", {"input": "a"})["model"] == "fake-model"
    listed = server.ok("GET", f"{prefix}/models{slash}")["data"]
    assert [model["id"] for model in listed] == ["fake-model", "fake-model:query", "fake-model:document"]


def test_unknown_routes_and_methods(server):
    assert server.refused(404, "POST", "/v1/completions")["code"] == "not_found"
    assert server.refused(405, "GET", PATH)["code"] == "method_not_allowed"


def test_the_schema_describes_the_route(server):
    schema = server.ok("GET", "/schema/openapi.json")
    assert "EmbeddingsRequest" in json.dumps(schema["paths"][PATH]["post"]["requestBody"])
    assert "dimensions" in schema["components"]["schemas"]["EmbeddingsRequest"]["properties"]


def test_a_lone_surrogate_is_replaced(server):
    server.ok("POST", PATH, content=rb'{"input": "half \ud83d whole \ud83d\ude00"}')
    assert layout(server.embedder.inputs[-1]) == ["half \ufffd whole 😀"]


def test_health_while_loading(start_server):
    may_load = threading.Event()
    server = start_server(load=lambda: may_load.wait(60) and FakeEmbedder(), wait=False)
    reply = server.get("/health")
    assert (reply.status_code, reply.json()["error"]["code"]) == (503, "model_loading")
    assert server.ok("GET", "/v1/models")["data"][0]["id"] == "google/embeddinggemma-2"
    may_load.set()
    assert vectors(server, "a").shape == (1, 768)
    health = server.ok("GET", "/health")
    assert (health["status"], health["device"], health["model"]) == ("ok", "fake", "fake-model")
    assert health["limits"]["tokens"] == 8192


def test_nan_is_never_returned_and_health_recovers(start_server, monkeypatch):
    monkeypatch.setattr("app.models.inference.model._PROBE_SECONDS", 0.05)
    server = start_server()
    vectors(server, "remembered")
    server.embedder.failure = np.nan
    error = server.refused(503, "POST", PATH, {"input": ["remembered", "new"]})
    assert (error["code"], error["param"]) == ("device_fault", "input[1]")
    assert server.refused(503, "GET", "/health")["code"] == "device_fault"
    server.embedder.failure = None
    eventually(lambda: server.get("/health").status_code == 200)


def test_the_flag_names_the_vocabulary_unless_the_request_does(start_process):
    server = start_process("--token-vocabulary", "model")
    assert "ids of fake-model" in server.refused(400, "POST", PATH, {"input": [15339]})["message"]
    np.testing.assert_array_equal(
        vectors(server, [15339], token_vocabulary="cl100k_base"), vectors(server, "hello")
    )


def test_local_files_stay_under_their_folder(start_server, tmp_path):
    folder = tmp_path.resolve() / "allowed"
    folder.mkdir()
    outside = shutil.copy(SAMPLES / "cat.jpg", tmp_path / "allowed.jpg")
    inside = shutil.copy(SAMPLES / "cat.jpg", folder / "my cat.jpg")
    (folder / "in.jpg").symlink_to(inside)
    (folder / "out.jpg").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    (folder / "loop.jpg").symlink_to(folder / "loop.jpg")
    server = start_server(local_files=folder)
    for name in (str(inside), inside.as_uri(), "my cat.jpg", "in.jpg"):
        np.testing.assert_array_equal(vectors(server, {"image": name}), vectors(server, {"image": CAT}))
    for name in (str(outside), "../allowed.jpg", "out.jpg", "up/allowed.jpg", "loop.jpg", "none.jpg", "\0."):
        error = server.refused(400, "POST", PATH, {"input": {"image": name}})
        assert "under the allowed folder" in error["message"]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        *(
            (name, "dimensions")
            for name in ("dimension", "Dimensions", "dimentions", "dims", "output_dimension")
        ),
        ("encodingFormat", "encoding_format"),
        ("input-type", "input_type"),
        ("inputs", "input"),
        ("modle", "model"),
        ("truncate_prompt_token", "truncate_prompt_tokens"),
    ],
)
def test_a_near_miss_of_a_field_is_refused(server, name, meant):
    error = server.refused(400, "POST", PATH, {"input": "a", name: 256})
    assert (error["param"], error["message"]) == (name, f"Unknown field {name!r}. Did you mean {meant!r}?")


def test_other_servers_fields_are_no_near_misses(server):
    others = (
        "user",
        "max_tokens",
        "truncate",
        "priority",
        "request_id",
        "add_special_tokens",
        "metadata",
        "task",
    )
    fields = dict.fromkeys(others, 1) | {"dimension": 256, "dimensions": 256, "dim": None}
    assert vectors(server, "a", **fields).shape == (1, 256)
