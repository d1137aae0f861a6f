"""Generated requests: valid ones must agree with a plain model, and broken ones must be refused by name."""

import copy
import json
from collections import Counter
from urllib.parse import parse_qsl, quote, urlsplit

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests import files
from tests.index import test_filters as filters
from tests.servers import ThreadServer, encoded

# No shrinking, which takes minutes against a server.
FUZZ = settings(
    phases=[Phase.generate],
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
WORDS = ["walrus", "heron", "otter"]
IDS = st.sampled_from(["", "a", "a/b", "a/", "..", "%41", "?#", " ", "語", "x61", "\0"])
NOISE = st.lists(
    st.text(st.characters(), max_size=4)
    | st.sampled_from(['"', "*", " NEAR(", "ERR-1", "\ud83d", " OR ", "語"])
).map("".join)
METADATA = st.dictionaries(filters.keys, filters.values)
ITEMS = st.dictionaries(
    IDS,
    st.fixed_dictionaries(
        {"text": st.lists(st.sampled_from(WORDS), min_size=1).map(" ".join), "metadata": METADATA}
    ),
    min_size=3,
    max_size=6,
)


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory):
    server = ThreadServer(tmp_path_factory.mktemp("fuzzed"))
    yield server
    server.stop()


def fill(server, items):
    server.delete("/collections/c")
    assert server.add("c", *({"id": id} | item for id, item in items.items()))["added"] == len(items)


def stored(server):
    return {
        id: {"text": item["text"], "metadata": item["metadata"]} for id, item in server.items("c").items()
    }


def matching(items, where):
    return {id for id, item in items.items() if filters.model(item["metadata"], where)}


def merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    target = target if isinstance(target, dict) else {}
    names = [name for name in target | patch if patch.get(name, True) is not None]
    return {name: merged(target.get(name), patch[name]) if name in patch else target[name] for name in names}


@settings(FUZZ, max_examples=60)
@given(ITEMS, filters.wheres, st.sampled_from(WORDS), NOISE, st.integers(1, 7))
def test_valid_reads_agree_with_the_model(fuzzed, items, where, word, noise, limit):
    def found(query, mode, limit=10):
        request = json.dumps({"query": query, "mode": mode, "filter": where, "limit": limit})
        return {hit["id"] for hit in fuzzed.ok("POST", "/collections/c/search", content=request)["results"]}

    fill(fuzzed, items)
    wanted = matching(items, where)
    with_word = {id for id in wanted if word in items[id]["text"]}
    assert found(word, "keyword") == with_word
    assert with_word <= found(f"{noise} {word}", "keyword") <= wanted
    in_auto = found(f"{word} {noise}", "auto")
    assert in_auto <= wanted
    if with_word:
        assert in_auto
    for mode in ("vector", "hybrid"):
        hits = found(f"{noise} {word}", mode, limit)
        assert hits <= wanted
        assert len(hits) == min(limit, len(wanted))
    paged, page = [], {"next_cursor": "0"}
    while page["next_cursor"]:
        page = fuzzed.ok(
            "POST", "/collections/c/get", {"filter": where, "limit": limit, "cursor": page["next_cursor"]}
        )
        paged += [item["id"] for item in page["items"]]
        assert page["total"] == len(wanted)
    assert sorted(paged) == sorted(wanted)


@settings(FUZZ, max_examples=40)
@given(ITEMS, ITEMS, METADATA, filters.wheres, st.data())
def test_valid_writes_agree_with_the_model(fuzzed, first, second, patch, where, data):
    fill(fuzzed, first)
    reply = fuzzed.add("c", *({"id": id} | item for id, item in second.items()))
    assert (reply["ids"], reply["added"]) == (list(second), len(second.keys() - first.keys()))
    items = first | second
    patched, deleted = data.draw(st.permutations(list(items)))[:2]
    paths = {id: "/collections/c/items/" + quote(id, safe="").replace(".", "%2E") for id in items}
    items[patched] = items[patched] | {"metadata": merged(items[patched]["metadata"], patch)}
    assert fuzzed.ok("PATCH", paths[patched], {"metadata": patch})["metadata"] == items[patched]["metadata"]
    assert fuzzed.ok("GET", paths[deleted])["text"] == items.pop(deleted)["text"]
    assert fuzzed.ok("DELETE", paths[deleted]) == {"deleted": 1}
    assert stored(fuzzed) == items
    gone = matching(items, where)
    assert fuzzed.ok("POST", "/collections/c/delete", {"filter": where}) == {"deleted": len(gone)}
    assert stored(fuzzed) == {id: item for id, item in items.items() if id not in gone}


NOT_A_COUNT = st.integers(max_value=0) | st.sampled_from([1.5, "1", True, [], 1001, 10**30])
NOT_A_VECTOR = st.sampled_from([[], [0] * 768, [1] * 767, "!", "AAAA", {}])
NOT_MEDIA = st.sampled_from(["!", "", encoded(b"no picture"), "data:image/png;base64,!", 1])
BAD_TESTS = [("$gt", True), ("$in", 1), ("$nin", [[]]), ("$exists", 0), ("$starts_with", ""), ("$gtee", 1)]


@st.composite
def bad_filters(draw):
    """A valid filter with one fault in it, and the fault's `param`."""
    path, (operator, operand) = draw(filters.paths), draw(st.sampled_from(BAD_TESTS))
    where, param = {path: {operator: operand}}, f"{path}.{operator}"
    for logic in draw(st.lists(st.sampled_from(["$and", "$or", "$not"]), max_size=3)):
        where, param = (
            {logic: where if logic == "$not" else [draw(filters.wheres), where]},
            f"{logic}.{param}",
        )
    return {"filter": where}, f"filter.{param}"


def bad(field, values, param=None):
    return values.map(lambda value: ({field: value}, param or field))


def bad_items(field, values):
    return st.tuples(st.integers(0, 3), values).map(
        lambda drawn: (
            {"items": [*({"id": n, "text": "a"} for n in range(drawn[0])), {"text": "a", field: drawn[1]}]},
            f"items[{drawn[0]}].{field}",
        )
    )


UNKNOWN_FIELDS = st.text("xyz_", min_size=1, max_size=5).map(lambda name: ({name: 1}, name))
# For each route, a valid request and the changes that break it.
FAULTS = {
    "search": (
        {"query": "walrus"},
        [
            bad_filters(),
            bad("limit", NOT_A_COUNT),
            bad("mode", st.text(max_size=4) | st.integers()),
            bad("modality", st.sampled_from(["", "texts", [], 1])),
            bad("dimensions", st.integers(max_value=127)),
            bad("time_zone", st.sampled_from(["", "Mars/Olympus", "../UTC", 1])),
            bad("ignore", st.sampled_from(["dates", 1, {}])),
            bad("min_similarity", st.floats(1.01, 1e9) | st.just("0")),
            bad("query", st.sampled_from(["", " \n", 1, [], {}, None])),
            bad("query", NOT_MEDIA.map(lambda value: {"image": value}), "query.image"),
            NOT_A_VECTOR.map(lambda value: ({"query": None, "vector": value}, "vector")),
        ],
    ),
    "get": (
        {},
        [
            bad_filters(),
            bad("limit", NOT_A_COUNT),
            bad("cursor", st.sampled_from(["", "-1", "a", "1" * 19, "١", 1])),
            bad("parts", st.sampled_from([[2, 1], [1], 1])),
        ],
    ),
    "delete": ({"ids": ["missing"]}, [bad_filters(), bad("filter", st.just({})), bad("ids", st.just("a"))]),
    "add": (
        {"items": [{"id": "a", "text": "walrus"}]},
        [
            bad("items", st.sampled_from([[], {}, None])),
            bad("on_error", st.text(max_size=3)),
            bad_items("id", st.sampled_from([1.5, True, [], "a" * 1025])),
            bad_items("metadata", st.sampled_from([[], "a", {"a": "a" * 70_000}, {"a": 10**400}])),
            bad_items("image", NOT_MEDIA),
            bad_items("vector", NOT_A_VECTOR),
        ],
    ),
}


@pytest.mark.parametrize("action", FAULTS)
def test_a_broken_request_is_refused_by_name_and_changes_nothing(fuzzed, action):
    items = {"a": {"text": "walrus", "metadata": {}}}
    valid, faults = FAULTS[action]
    fill(fuzzed, items)
    fuzzed.ok("POST", f"/collections/c/{action}", valid)
    for fault in [*faults, UNKNOWN_FIELDS]:

        @settings(FUZZ, max_examples=15)
        @given(fault)
        def is_refused(drawn):
            change, param = drawn
            assert fuzzed.refused(400, "POST", f"/collections/c/{action}", valid | change)["param"] == param

        is_refused()
    assert stored(fuzzed) == items


PICTURE = encoded(files.saved(files.photo(size=(32, 24)), "PNG"))
# What the schema cannot say: a value that works, for each field whose type allows more than the server does.
WORKING_VALUES = {
    "time_zone": "Europe/Paris",
    "date": "1974-08",
    "image": PICTURE,
    "audio": encoded(files.recording(files.tones(440, seconds=0.2))),
    "video": encoded(files.clip("mp4", [files.photo()])),
    "vector": [1.0] * 768,
    "like": "a",
    "filter": {"year": {"$ne": 1}},
    "limit": 5,
    "top_k": 5,
    "parts": [0, 1],
    "image_tokens": 140,
    "input_type": "query",
    "truncate_prompt_tokens": -1,
    "collections": ["c"],
    "kind": "text",
}
# Fields that are valid only beside certain others, or without them.
LEFT_OUT = {
    "content",
    "messages",
    "prompt_name",
    "file",
    "filename",
    "segments",
    "text_field",
    "id_field",
    "format",
}
LEFT_OUT |= {"dimensions", "min_similarity", "metadata_condition", "min_relevance", "rerank", "fields"}
LEFT_OUT |= {"rank_fields", "relevant_spans", "filters", "rewrite_query", "ranking_options", "expires_after"}
LEFT_OUT |= {
    "chunking_strategy",
    "file_ids",
    "files",
    "like_part",
    "withheld",
    "skipped",
    "per_group",
    "upload",
    "chunk_overlap_tokens",
}
EXAMPLES = 20


def workable(value):
    if isinstance(value, float) and value.is_integer():
        return int(value)  # JSON Schema takes 32.0 for an integer, and the server does not.
    if isinstance(value, list):
        return list(map(workable, value))
    if not isinstance(value, dict):
        return value
    return {
        name: inner if name == "metadata" else WORKING_VALUES.get(name) or workable(inner)
        for name, inner in value.items()
        if name not in LEFT_OUT and inner is not None
    }


def uploaded(server):
    return server.ok(
        "POST", "/v1/files", files={"file": ("a.txt", b"walrus")}, data={"purpose": "assistants"}
    )["id"]


def completed(server, path, request, folder):
    """Adds what must be there, and takes out what must not be there together."""
    action = path.rpartition("/")[2]
    if path.startswith("/v1/vector_stores"):
        attributes = {"attributes": {"year": 2024}}
        return request | {
            "search": {"query": "walrus"},
            "files": {"file_id": uploaded(server), **attributes},
            "{file}": attributes,
            "file_batches": {"file_ids": [uploaded(server)], **attributes},
        }.get(action, {})
    if action == "search":
        sources = [name for name in ("vector", "like") if name in request]
        if sources and request.get("mode", "vector") == "vector":
            return request | {"query": None, "vector": None, "like": None, sources[0]: request[sources[0]]}
        query = request.get("query") if request.get("mode", "vector") == "vector" else None
        query = query | {"text": "walrus"} if isinstance(query, dict) else f"walrus {query}"
        return request | {"query": query, "vector": None, "like": None}
    if action == "sign-in":
        return {
            "code": server.ok("POST", "/keys", {"name": "a", "collections": ["c"], "link": True})["link"][
                "code"
            ]
        }
    if action == "batch":
        return {
            "searches": [
                completed(server, "/search", each, folder) for each in request.get("searches") or [{}]
            ]
        }
    if action == "add":
        items = [
            {"text": "a", "vector": item["vector"]} if "vector" in item else item | {"text": "a"}
            for item in request["items"]
        ]
        return request | {"items": [item | {"id": number} for number, item in enumerate(items)]}
    return request | {
        "embeddings": {"input": ["walrus", {"image": PICTURE}]},
        "retrieval": {"knowledge_id": "c", "query": "walrus"},
        "delete": {"ids": ["a"]},
        "update": {"ids": ["a"], "metadata": {"year": 2024}},
        "facets": {"fields": ["year", "$place"]},
        "downloads": {"selections": [{"collection": "c", "ids": ["a"]}]},
        "boxes": {"id": "a", "words": ["walrus"]},
        "ask": {"question": "walrus", "stream": False},
        "get": {"page": None} if "parts" in request else {},
        "rerank": {"query": "walrus", "documents": ["walrus", {"text": "otter"}]},
        "keys": {"name": "a", "collections": ["c"]},
        "{id}": {"text": request.get("text") or "a", "page": None, "segments": None},
        "folders": {"path": str(folder), "exclude": ["*.log"]},
        "{folder}": {"path": str(folder)},
    }.get(action, {})


def aim_at_what_exists(server, case):
    """Makes the collection, item and job that the case's path names, as an earlier case may have removed them."""
    path, parameters = case.operation.path, case.path_parameters
    if case.method == "PUT":  # Most settings are fixed once there are items.
        parameters["name"] = "empty"
        return
    server.add("c", {"id": "a", "image": PICTURE}, {"id": "b", "text": "walrus"})
    if path.startswith("/media"):
        server.add("kept", {"id": "a", "image": PICTURE})  # A reindex may have "c" drop its originals.
        url = urlsplit(
            server.items("kept")["a"]["thumbnail_url" if path.endswith("thumbnail") else "media_url"]
        )
        parameters["sha256"], case.query = url.path.split("/")[2], dict(parse_qsl(url.query))
    elif path.startswith("/downloads/"):
        url = urlsplit(server.ok("POST", "/downloads", {"selections": [{"collection": "c"}]})["url"])
        parameters["download"], case.query = url.path.split("/")[2], dict(parse_qsl(url.query))
    elif "upload" in parameters:
        parameters |= {"name": "c", "upload": "u"}
        case.query = (
            {"offset": server.ok("GET", "/collections/c/uploads/u")["size"]} if case.method == "PATCH" else {}
        )
    elif path.startswith("/jobs/"):
        parameters["id"] = server.ok("POST", "/collections/jobs/add?wait=false", {"items": [{"text": "a"}]})[
            "job"
        ]
    elif path.startswith("/keys/"):
        parameters["id"] = server.ok("POST", "/keys", {"name": "a", "collections": ["c"]})["id"]
    elif {"file", "batch"} & parameters.keys():
        batch = server.ok(
            "POST", "/v1/vector_stores/c/file_batches", {"file_ids": [file := uploaded(server)]}
        )
        known = {"name": "c", "file": file, "batch": batch["id"]}
        parameters |= {name: known[name] for name in parameters}
    elif "folder" in parameters:
        request = {"path": str(server.settings.local_files)}
        parameters |= {"name": "c", "folder": server.ok("POST", "/collections/c/folders", request)["id"]}
    elif parameters:
        parameters |= {name: value for name, value in {"name": "c", "id": "a"}.items() if name in parameters}


def test_every_operation_in_the_schema_works_and_keeps_to_it(start_server, tmp_path):
    """Each case goes out as it is drawn, and again with values that work."""
    (folder := tmp_path / "share").mkdir()
    server = start_server(local_files=folder, api_key="main")
    key = {"Authorization": "Bearer main"}
    schema = schemathesis.openapi.from_url(f"{server.url}/schema/openapi.json", headers=key)
    tried, succeeded, refusals = Counter(), Counter(), {}

    def send(case):
        aim_at_what_exists(server, case)
        reply = case.call_and_validate(headers=key, checks=[not_a_server_error, response_schema_conformance])
        if reply.status_code == 202:
            server.finished(reply.json()["job"])
        return reply

    operations = [result.ok() for result in schema.get_all_operations()]
    for operation in operations:

        @settings(FUZZ, max_examples=EXAMPLES // 2 if "/v1/vector_stores" in operation.path else EXAMPLES)
        @given(operation.as_strategy())
        def try_both(case):
            send(case)
            path, route = case.operation.path, case.operation.label
            if route == "POST /v1/files":
                case.body = {"file": ("a.txt", b"walrus"), "purpose": "assistants"}
            elif case.operation.body:
                drawn = (
                    case.body
                    if case.media_type == "application/json" and isinstance(case.body, dict)
                    else None
                )
                least = {"items": [{}]} if path.endswith("/add") else {}
                case.body, case.media_type = (
                    completed(server, path, workable(copy.deepcopy(drawn or least)), folder),
                    "application/json",
                )
            elif path.endswith("/search"):
                case.query = {"q": f"walrus {case.query.get('q')}", "limit": 5}
            reply = send(case)
            tried[route] += 1
            if reply.status_code < 300:
                succeeded[route] += 1
            else:
                refusals[route] = reply.text

        try_both()
    assert len(tried) == len(operations) > 25
    assert {route: refusals[route] for route in tried if succeeded[route] < 0.75 * tried[route]} == {}
