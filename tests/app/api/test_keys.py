"""Scoped keys."""

import json
import re

import pytest
from litestar.routes import HTTPRoute

from tests.files import photo, saved
from tests.servers import SAMPLES, Client, encoded, eventually, run

SECRET = "zanzibar"
PICTURE = encoded(saved(photo(), "JPEG"))


@pytest.fixture
def owner(start_server):
    server = start_server(api_key="main", read_key="reader", local_files=SAMPLES.resolve())
    server.add(
        "own", {"id": "a", "text": "tea", "metadata": {"tag": "mine"}}, {"id": "cat", "image": PICTURE}
    )
    server.add(f"{SECRET}-files", {"id": SECRET, "text": f"tea {SECRET}", "metadata": {"tag": SECRET}})
    return server


def scoped(owner, *collections, write=True):
    made = owner.ok("POST", "/keys", {"name": "app", "collections": collections or ["own"], "write": write})
    client = Client(owner.url, made["key"])
    client.made = made
    return client


def upload(client, name="a.txt", content=b"tea"):
    return client.ok("POST", "/v1/files", files={"file": (name, content)}, data={"purpose": "assistants"})[
        "id"
    ]


def routes(server):
    for route in server.app.routes:
        assert isinstance(route, HTTPRoute)
        for method, (handler, _) in route.route_handler_map.items():
            if method not in ("OPTIONS", "HEAD"):
                yield method, route.path_format, handler


def tool(name, **arguments):
    return {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }


# A route that a scoped key can pass with no collection in its path must be here, with requests that try to see more.
OTHERS = f"{SECRET}-files"
TRIES = {
    ("POST", "/search"): [
        {"query": "tea", "facets": ["tag"]},
        {"query": "tea", "mode": "auto", "min_relevance": 0},
    ],
    ("POST", "/ask"): [{"question": "tea"}, {"question": "tea", "stream": True}],
    ("POST", "/retrieval"): [{"knowledge_id": "own", "query": "tea"}],
    ("POST", "/timeline"): [{}],
    ("POST", "/facets"): [{"fields": ["tag"]}],
    ("POST", "/downloads"): [{"selections": [{"collection": "own"}]}],
    ("POST", "/mcp"): [
        tool("list_collections"),
        tool("search", query="tea", include_weak=True),
        tool("read", id="x"),
        tool("ask", question="tea"),
    ],
    ("POST", "/v1/vector_stores"): [{"name": "spare"}],
    **{
        ("GET", path): [None]
        for path in ("/collections", "/jobs", "/v1/files", "/v1/vector_stores", "/access")
    },
    **{("GET", path): [None] for path in ("/v1/models", "/models", "/schema/openapi.json")},
}
BY_ID = {"/jobs/{id}", "/v1/files/{file}", "/v1/files/{file}/content"}
STATELESS = {"/v1/embeddings", "/embeddings", "/embed", "/rerank", "/v1/rerank", "/v2/rerank", "/v1/files"}
OPEN = {
    "/sign-in",
    "/downloads/{download}",
    "/",
    "/health",
    "/schema",
    "/static/{name}",
    "/media/{sha256}",
    "/media/{sha256}/thumbnail",
}


def test_no_route_shows_a_scoped_key_anything_of_other_collections(owner):
    file = upload(owner, f"{SECRET}.txt", SECRET.encode())
    batch = owner.ok("POST", f"/v1/vector_stores/{OTHERS}/file_batches", {"file_ids": [file]})["id"]
    job, app = owner.queue(OTHERS, {"text": SECRET}), scoped(owner, "own", "spare")
    owner.idle(OTHERS)
    before, seen = owner.items(OTHERS), set()

    def send(method, path, request=None, **values):
        reply = app.request(
            method, path.format(**values), json=request, headers={"Accept": "application/json"}
        )
        text = reply.text
        for name in ("name", "id", "file"):
            text = text.replace(values.get(name, "\0"), "*")
        return reply.status_code, text

    for method, path, _ in routes(owner):
        seen.add((method, path))
        real = {"name": OTHERS, "id": job, "file": file, "batch": batch, "folder": "f", "upload": "u"}
        if path in OPEN or (method == "POST" and path in STATELESS):
            continue
        if (method, path) in TRIES:
            for request in TRIES[method, path]:
                status, text = send(method, path, request)
                assert (status, SECRET in text, job in text, file in text) == (200, False, False, False), path
            continue
        status, text = send(method, path, {}, **real)
        assert status == (404 if path in BY_ID else 403), (method, path, text)
        absent = real | {"name": "absent", "id": "0" * 16, "file": "file-0"}
        assert (status, text) == send(method, path, {}, **absent), path
    assert seen >= TRIES.keys()
    assert len(seen) > 55
    app.refused(403, "POST", "/timeline", {"collections": [OTHERS]})
    app.refused(403, "POST", "/facets", {"collections": [OTHERS], "fields": ["tag"]})
    app.refused(403, "POST", "/downloads", {"selections": [{"collection": OTHERS}]})
    assert owner.items(OTHERS).keys() == before.keys()


def test_a_read_key_of_either_kind_changes_nothing_by_any_route(owner):
    reading = re.compile(
        "/(search|batch|ask|get|browse|duplicates|sample|retrieval|embed|embeddings|rerank|mcp|timeline|facets|downloads|boxes|sign-in)$"
    )
    for app in (scoped(owner, write=False), Client(owner.url, "reader")):
        for method, path, _ in routes(owner):
            if method != "GET" and not reading.search(path):
                reply = app.request(
                    method,
                    path.format(name="own", id="a", file="f", batch="b", folder="f", upload="u"),
                    json={},
                )
                assert reply.status_code == 403, (method, path)
        assert app.search("own", "tea")[0]["id"] == "a"
        app.refused(403, "GET", "/keys")
        app.refused(403, "GET", "/backup")


def test_what_a_request_names_is_held_to_the_scope_too(owner):
    app, file = scoped(owner), upload(owner)
    for name in (OTHERS, "absent"):
        app.refused(403, "POST", "/search", {"query": "tea", "collections": ["own", name]})
        app.refused(403, "POST", "/v1/vector_stores", {"name": name})
        assert app.post("/retrieval", json={"knowledge_id": name, "query": "tea"}).status_code == 403
    app.refused(404, "POST", "/search", {"like": SECRET})
    app.refused(404, "POST", "/v1/vector_stores/own/files", {"file_id": file})
    assert scoped(owner, "not-made-yet").ok("POST", "/search", {"query": "tea"})["results"] == []


def test_a_scoped_key_makes_the_server_read_no_path_and_trust_no_export(owner):
    app, path = scoped(owner), str(SAMPLES.resolve() / "cat.jpg")
    requests = {
        "/collections/own/add": {"items": [{"file": path, "filename": "cat.jpg"}]},
        "/collections/own/search": {"query": {"image": path}},
        "/v1/embeddings": {"input": {"image": path}},
        "/embed": {"inputs": [{"kind": "image", "value": path}]},
    }
    for route, request in requests.items():
        assert (owner.post(route, json=request).status_code, app.post(route, json=request).status_code) == (
            200,
            400,
        )
    app.refused(403, "POST", "/collections/own/folders", {"path": str(SAMPLES.resolve())})
    export = app.get("/collections/own/export").content
    app.refused(
        403, "POST", "/collections/own/add", content=export, headers={"Content-Type": "application/x-ndjson"}
    )


def test_a_key_is_stored_hashed_outlasts_a_restart_and_ends_at_once_with_its_links(owner, start_server):
    made = scoped(owner).made
    assert owner.ok("GET", "/keys") == {"keys": [{name: made[name] for name in made if name != "key"}]}
    owner.stop()
    assert not any(made["key"].encode() in path.read_bytes() for path in owner.data.glob("crossfind.db*"))
    owner = start_server(api_key="main")
    app, anyone = Client(owner.url, made["key"]), Client(owner.url)
    assert app.ok("GET", "/access") == {"write": True, "owner": False, "locked": True, "collections": ["own"]}
    links = [
        client.items("own")["cat"][kind] for client in (app, owner) for kind in ("media_url", "thumbnail_url")
    ]
    assert [anyone.get(link).status_code for link in links] == [200] * 4
    owner.ok("DELETE", f"/keys/{made['id']}")
    assert [anyone.get(link).status_code for link in links] == [403, 403, 200, 200]
    assert anyone.get(re.sub("key=[0-9a-f]+&", "", links[0])).status_code == 403
    app.refused(401, "GET", "/collections")
    owner.refused(404, "DELETE", f"/keys/{made['id']}")
    owner.stop()
    Client(start_server(api_key="main").url, made["key"]).refused(401, "GET", "/collections")


def test_a_restore_suspends_every_scoped_key_until_the_owner_enables_it(owner, start_server, tmp_path):
    revoked, kept, flags = scoped(owner), scoped(owner), ("--url", owner.url, "--api-key", "main")
    link = revoked.items("own")["cat"]["media_url"]
    assert run("backup", tmp_path / "backup.tar", *flags).returncode == 0
    owner.ok("DELETE", f"/keys/{revoked.made['id']}")
    owner.stop()
    assert (
        "Suspended 2 scoped keys"
        in run("restore", tmp_path / "backup.tar", "--data", owner.data, "--force").stdout
    )
    owner = start_server(api_key="main", read_key="reader")
    flags = "--url", owner.url, "--api-key", "main"
    for app in (revoked, kept):
        assert (
            Client(owner.url, app.made["key"]).refused(401, "GET", "/collections")["code"] == "key_suspended"
        )
    assert Client(owner.url).get(link).status_code == 403
    assert (
        "keys enable" in run("search", "own", "tea", "--url", owner.url, "--api-key", kept.made["key"]).stderr
    )
    assert run("keys", *flags).stdout.count("suspended") == 2
    assert run("keys", "enable", kept.made["id"], *flags).returncode == 0
    owner.stop()
    owner = start_server(api_key="main")
    assert Client(owner.url, kept.made["key"]).search("own", "tea")[0]["id"] == "a"
    Client(owner.url, revoked.made["key"]).refused(401, "GET", "/collections")
    owner.refused(404, "POST", "/keys/absent/enable")


@pytest.mark.parametrize("route", ["/collections/own", "/v1/vector_stores/own"])
@pytest.mark.parametrize("by_owner", [True, False])
def test_other_keys_lose_the_name_of_a_deleted_collection(owner, start_server, route, by_owner):
    writer, reader, wide = scoped(owner), scoped(owner, write=False), scoped(owner, "own", "spare")
    (owner if by_owner else writer).ok("DELETE", route)
    owner.add("own", {"text": SECRET})
    for _ in range(2):
        statuses = [
            Client(owner.url, app.made["key"]).get("/collections/own").status_code
            for app in (writer, reader, wide)
        ]
        assert statuses == [403 if by_owner else 200, 403, 403]
        emptied = Client(owner.url, reader.made["key"])
        assert emptied.ok("POST", "/search", {"query": SECRET})["results"] == []
        found = emptied.post(
            "/mcp", json=tool("search", query=SECRET), headers={"Accept": "application/json"}
        )
        assert found.json()["result"]["content"][0]["text"].startswith("Nothing fits.")
        assert owner.ok("GET", "/keys")["keys"][2]["collections"] == ["spare"]
        owner.stop()
        owner = start_server(api_key="main")


def test_a_deleted_collection_leaves_nothing_behind(start_server):
    owner, name = start_server(api_key="main"), "holiday-plans"
    files = [("file", (f"{SECRET}.txt", SECRET)), ("file", (f"{SECRET}.jpg", saved(photo(), "JPEG")[:100]))]
    items = json.dumps([{"filename": file[0], "id": file[0]} for _, file in files])
    job = owner.ok("POST", f"/collections/{name}/add?wait=false", files=files, data={"items": items})["job"]
    assert owner.finished(job)["ids"] == [f"{SECRET}.txt"]
    owner.ok(
        "POST",
        f"/v1/vector_stores/{name}/file_batches",
        {"file_ids": [upload(owner)], "attributes": {"a": SECRET}},
    )
    owner.idle(name)
    owner.embedder.gate.clear()
    owner.queue(name, {"id": f"waiting {SECRET}", "text": "waits"})
    owner.ok("POST", f"/collections/{name}/reindex", {"chunk_tokens": 64})
    owner.ok("DELETE", f"/collections/{name}")
    owner.embedder.gate.set()
    app = scoped(owner, name)
    assert app.ok("GET", "/jobs") == {"jobs": []}
    app.refused(404, "GET", f"/jobs/{job}")
    owner.ok("DELETE", f"/keys/{app.made['id']}")
    owner.stop()
    stored = b"".join(path.read_bytes() for path in owner.data.rglob("*") if path.is_file())
    assert (SECRET.encode() in stored, name.encode() in stored) == (False, False)


def test_a_deleted_item_s_id_leaves_its_finished_job(server):
    job = server.queue("c", {"id": SECRET, "text": "a"}, {"id": "kept", "text": "b"})
    assert server.finished(job)["ids"] == [SECRET, "kept"]
    server.ok("DELETE", f"/collections/c/items/{SECRET}")
    eventually(lambda: server.finished(job)["ids"] == ["kept"])


def test_a_server_without_a_key_makes_none(server):
    assert "--api-key" in server.refused(409, "POST", "/keys", {"name": "a", "collections": ["c"]})["message"]


def test_the_command_makes_lists_and_revokes_keys(owner):
    flags = "--url", owner.url, "--api-key", "main"
    token = run("keys", "create", "tablet", "own", "--write", *flags).stdout.strip()
    Client(owner.url, token).add("own", {"text": "coffee"})
    (listed,) = json.loads(run("keys", *flags, "list", "--json").stdout)["keys"]
    assert run("keys", *flags).stdout == f"{listed['id']}  write  tablet: own\n"
    assert run("keys", "revoke", listed["id"], *flags).returncode == 0
    Client(owner.url, token).refused(401, "GET", "/collections")
