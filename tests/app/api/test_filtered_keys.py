"""Keys with a filter, which give one collection several users."""

import json

import pytest

from tests.app.api.test_keys import OPEN, PICTURE, STATELESS, routes, tool, upload
from tests.files import photo, saved
from tests.servers import SAMPLES, Client, encoded, eventually, run

SECRET = "zanzibar"
ANN, BOB = {"user": "ann"}, {"user": "bob", SECRET: SECRET}
STORE = "/v1/vector_stores/{name}"


def key_for(owner, **limits):
    return Client(
        owner.url,
        owner.ok("POST", "/keys", {"name": "k", "collections": ["c"], "write": True, **limits})["key"],
    )


def file(name, content, metadata, **fields):
    return {"id": name, "file": encoded(content), "filename": name, "metadata": metadata, **fields}


@pytest.fixture
def owner(start_server, tmp_path):
    server = start_server(api_key="main", local_files=tmp_path.resolve())
    about = {"folder": f"/{SECRET}", "people": [f"Tea {SECRET}"]}
    server.add(
        "c",
        {"id": "mine", "text": "tea", "metadata": ANN},
        file("mine.jpg", saved(photo(), "JPEG"), ANN),
        {"id": SECRET, "text": f"tea {SECRET}", "metadata": BOB},
        file(f"{SECRET}.jpg", saved(photo(), "JPEG"), BOB | {"_file": about}),
        file(f"{SECRET}.csv", f"text\ntea {SECRET}\n".encode(), BOB),
    )
    server.ok("PATCH", f"/collections/c/items/{SECRET}.jpg", {"title": SECRET})
    return server


@pytest.fixture
def ann(owner):
    return key_for(owner, filter=ANN)


SEARCHES = [
    *(
        {"query": "tea", "mode": mode, "facets": ["user", "_file.folder"]}
        for mode in ("auto", "keyword", "vector")
    ),
    {"query": "tea", "group_by": "user", "sort": {"field": "user"}},
    {"query": "tea", "filter": {"$or": [ANN, {"user": "bob"}]}},
    {"query": {"image": PICTURE}, "mode": "auto"},
    {"like": "mine.jpg", "mode": "auto"},
]
# Every route that a key with a filter may call, with requests that try to see more. The others must refuse the key.
TRIES = {
    ("POST", "/search"): SEARCHES,
    ("POST", "/collections/{name}/search"): SEARCHES,
    ("POST", "/collections/{name}/search/batch"): [{"searches": SEARCHES}],
    ("POST", "/ask"): [{"question": "tea"}, {"question": "tea", "stream": True}],
    ("POST", "/collections/{name}/get"): [
        {},
        {"filter": {"user": "bob"}},
        {"status": "ready", "order": "name"},
        {"name": "z"},
    ],
    ("POST", "/collections/{name}/browse"): [{}, {"name": "z"}],
    ("POST", "/timeline"): [{}, {"filter": {"user": "bob"}}],
    ("POST", "/facets"): [{"fields": ["user", "_file.people", "_file.name", "$folder", "$place", "$tag"]}],
    ("POST", "/downloads"): [{"selections": [{"collection": "c"}]}],
    ("POST", "/collections/{name}/boxes"): [{"id": "mine", "words": ["tea"]}],
    **{(method, "/collections/{name}/uploads/{upload}"): [None] for method in ("GET", "PATCH", "DELETE")},
    ("POST", "/collections/{name}/duplicates"): [{}],
    ("POST", "/collections/{name}/sample"): [{}],
    ("POST", "/collections/{name}/compare"): [{"folders": ["/"]}],
    ("POST", "/collections/{name}/update"): [{"filter": {"user": "bob"}, "metadata": ANN}],
    ("POST", "/collections/{name}/delete"): [
        {"filter": {"user": "bob"}},
        {"files": [f"{SECRET}.csv"]},
        {"ids": [SECRET]},
    ],
    ("POST", "/collections/{name}/add"): [{"items": [{"text": "new", "metadata": ANN}]}],
    ("POST", "/retrieval"): [{"knowledge_id": "c", "query": "tea"}],
    ("POST", "/mcp"): [tool("list_collections"), tool("search", query="tea"), tool("ask", question="tea")],
    ("POST", STORE + "/search"): [{"query": "tea"}],
    **{
        ("GET", path): [None]
        for path in (
            *(
                "/collections",
                "/collections/{name}",
                "/collections/{name}/export",
                "/collections/{name}/search",
            ),
            *("/jobs", "/access", "/v1/files", "/v1/vector_stores", STORE, STORE + "/files"),
            *("/v1/models", "/models", "/schema/openapi.json"),
        )
    },
}
BY_ID = {
    *("/collections/{name}/items/{id}", "/jobs/{id}", "/v1/files/{file}", "/v1/files/{file}/content"),
    *(STORE + "/files/{file}" + ending for ending in ("", "/content")),
    *(STORE + "/file_batches/{batch}" + ending for ending in ("", "/files", "/cancel")),
    *(STORE + "/files", STORE + "/file_batches"),
}


def test_no_route_shows_or_changes_anything_outside_a_key_s_filter(owner, ann):
    uploaded = upload(owner, f"{SECRET}.txt", f"tea {SECRET}".encode())
    batch = owner.ok("POST", "/v1/vector_stores/c/file_batches", {"file_ids": [uploaded], "attributes": BOB})[
        "id"
    ]
    job = owner.queue("c", {"id": f"{SECRET} later", "text": "tea", "metadata": BOB})
    owner.add("c", file(f"/{SECRET}/a.txt", b"tea", BOB | {"_file": {"path": f"/{SECRET}/a.txt"}}))
    owner.idle("c")
    before, seen = owner.items("c", filter={"user": "bob"}), set()
    bodies = {
        ("PATCH", "/collections/{name}/items/{id}"): {"metadata": ANN},
        ("POST", STORE + "/files"): {"file_id": uploaded},
        ("POST", STORE + "/files/{file}"): {"attributes": ANN},
        ("POST", STORE + "/file_batches"): {"file_ids": [uploaded]},
    }
    for method, path, _ in routes(owner):
        seen.add((method, path))
        if path in OPEN or (method == "POST" and path in STATELESS):
            continue
        url = path.format(
            name="c", id=job if "jobs" in path else SECRET, file=uploaded, batch=batch, folder="f", upload="u"
        )
        for body in TRIES.get((method, path), [bodies.get((method, path), {})]):
            query = {"q": "tea"} if method == "GET" and path.endswith("search") else None
            reply = ann.request(method, url, json=body, params=query, headers={"Accept": "application/json"})
            if (method, path) in TRIES:
                leaks = [each for each in (SECRET, "bob", job, uploaded) if each in reply.text]
                assert (reply.status_code, leaks) == (200, []), (path, body, reply.text[:300])
            else:
                assert reply.status_code == (404 if path in BY_ID else 403), (method, path, reply.text)
    assert seen >= TRIES.keys()
    assert owner.items("c", filter={"user": "bob"}) == before


def test_counts_names_and_hints_know_only_the_key_s_items(owner, ann):
    described = ann.ok("GET", "/collections/c")
    assert (described["count"], described["modalities"]) == (2, {"text": 1, "image": 1})
    assert ann.ok("POST", "/collections/c/get")["total"] == 2
    assert json.loads(ann.get("/collections/c/export").text.splitlines()[0])["count"] == 2
    assert ann.ok("GET", "/access")["filter"] == ANN
    request = {"query": f"photos of {SECRET}", "filter": {SECRET: {"$ne": 1}}}
    whole, own = (client.ok("POST", "/collections/c/search", request) for client in (owner, ann))
    assert ("person" in json.dumps(whole["understood"]), "hint" in whole) == (True, False)
    assert ("person" in json.dumps(own["understood"]), "hint" in own) == (False, True)
    ann.refused(404, "POST", "/search", {"like": SECRET})
    assert ann.search("c", "tea", ids=[SECRET]) == []
    read = ann.post("/mcp", json=tool("read", id=SECRET), headers={"Accept": "application/json"})
    assert "There is no item" in read.text


@pytest.mark.parametrize("wait", ["true", "false"])
def test_an_add_cannot_create_overwrite_or_inherit_outside_the_filter(owner, ann, wait):
    before = owner.items("c")
    for item in (
        {"text": "no user"},
        {"text": "another user", "metadata": {"user": "bob"}},
        {"id": "mine", "text": "given away", "metadata": {"user": "bob"}},
        {"id": SECRET, "text": "taken", "metadata": ANN},
        {"id": SECRET, "text": f"tea {SECRET}", "metadata": BOB},
        {"text": "heir", "metadata": ANN, "keep_metadata_from": SECRET},
        file(f"{SECRET}.csv", b"text\nreplaced\n", ANN),
        file("heir.txt", b"heir", ANN, keep_metadata_from=f"{SECRET}.jpg"),
        file("rows.csv", f"id,text\n{SECRET},taken\n".encode(), ANN, id_field="id"),
        file("mixed.csv", b"user,text\nann,one\nbob,two\n", {}),
    ):
        request = {"items": [{"text": "fine", "metadata": ANN}, item], "on_error": "skip"}
        assert ann.refused(403, "POST", f"/collections/c/add?wait={wait}", request)["code"] == "key_filter", (
            item
        )
    assert owner.items("c") == before


def test_a_long_table_is_held_to_the_filter_too(owner, ann):
    rows = "user,text\n" + "".join(f"ann,row {n}\n" for n in range(2500))
    ann.refused(
        403,
        "POST",
        "/collections/c/add?wait=false",
        {"items": [file("t.csv", f"{rows}bob,x\n".encode(), {})]},
    )
    job = ann.queue("c", file("t.csv", rows.encode(), {}))
    assert [each["id"] for each in ann.ok("GET", "/jobs?ids=false")["jobs"]] == [job]
    assert ann.ok("GET", "/collections/c")["count"] == 2502
    assert key_for(owner, filter={"user": "cy"}).pending("c")["embed"] == 0


def test_an_edit_cannot_move_an_item_out_of_the_filter(ann):
    ann.refused(403, "PATCH", "/collections/c/items/mine", {"metadata": {"user": "bob"}})
    ann.refused(403, "POST", "/collections/c/update", {"ids": ["mine.jpg"], "metadata": {"user": None}})
    assert ann.ok("PATCH", "/collections/c/items/mine.jpg", {"title": "Mine"})["metadata"]["user"] == "ann"
    assert ann.ok("POST", "/collections/c/update", {"filter": ANN, "metadata": {"tag": 1}}) == {"updated": 2}


def test_two_users_may_each_store_the_same_file(owner, ann):
    bob = key_for(owner, filter={"user": "bob"})
    for client, metadata in ((bob, {"user": "bob"}), (ann, ANN)):
        items = json.dumps([{"filename": "a.txt", "metadata": metadata}])
        reply = client.ok(
            "POST",
            "/collections/c/add?deduplicate=true",
            files={"file": ("a.txt", b"same")},
            data={"items": items},
        )
        assert (reply["added"], reply["duplicates"]) == (1, [])


def test_no_words_pass_between_users_through_a_matching_name(owner, ann):
    subtitles = f"1\n00:00:00,000 --> 00:00:02,000\n{SECRET}\n".encode()
    sound = (SAMPLES / "train.flac").read_bytes()
    owner.add("c", file("talk.srt", subtitles, BOB), file("memo.flac", sound, BOB))
    for item in (file("talk.flac", sound, ANN), file("memo.srt", subtitles, ANN)):
        assert "matching name" in ann.refused(403, "POST", "/collections/c/add", {"items": [item]})["message"]


def test_a_link_ends_when_its_item_leaves_the_filter(owner, ann):
    item, anyone = ann.items("c")["mine.jpg"], Client(owner.url)
    links = item["media_url"], item["thumbnail_url"]
    assert [anyone.get(link).status_code for link in links] == [200, 200]
    owner.ok("PATCH", "/collections/c/items/mine.jpg", {"metadata": {"user": "bob"}})
    assert [anyone.get(link).status_code for link in links] == [403, 403]


def test_a_key_uses_a_vector_store_within_its_filter(ann):
    own = upload(ann, "a.txt", b"coffee")
    ann.refused(403, "POST", "/v1/vector_stores/c/files", {"file_id": own})
    ann.ok("POST", "/v1/vector_stores/c/files", {"file_id": own, "attributes": ANN})
    ann.refused(403, "POST", f"/v1/vector_stores/c/files/{own}", {"attributes": {"user": "bob"}})
    assert [each["id"] for each in ann.ok("GET", "/v1/vector_stores/c/files")["data"]] == [own]
    ann.ok("DELETE", f"/v1/files/{own}")
    assert ann.items("c").keys() == {"mine", "mine.jpg"}


def test_folders_limit_a_key_across_a_restart(owner, tmp_path, start_server):
    home = tmp_path.resolve() / "home"
    for name in (
        "ann/a.txt",
        "ann/sub/b.txt",
        "ann/private/c.txt",
        "ann/private/d.csv",
        "anna/e.txt",
        "f.txt",
    ):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"text\ntea in {name}\n")
    owner.ok("POST", "/collections/c/folders", {"path": str(home)})
    eventually(lambda: len(owner.items("c", filter={"_file.path": {"$starts_with": str(home)}})) == 6)
    flags = (
        "--folder",
        f"{home}/ann/",
        "--except-folder",
        home / "ann/private",
        "--url",
        owner.url,
        "--api-key",
        "main",
    )
    token = run("keys", "create", "ann", "c", *flags).stdout.strip()
    owner.stop()
    ann = Client(start_server(api_key="main", local_files=tmp_path.resolve()).url, token)
    assert ann.items("c").keys() == {f"{home}/ann/a.txt", f"{home}/ann/sub/b.txt"}
    assert ann.ok("POST", "/collections/c/browse", {"folder": f"{home}/ann"})["folders"] == [
        f"{home}/ann/sub"
    ]


def test_the_command_warns_of_a_folder_that_matches_no_file(owner):
    def warnings(*limits):
        done = run("keys", "create", "k", "absent", "c", *limits, "--url", owner.url, "--api-key", "main")
        assert (done.returncode, done.stdout[:3]) == (0, "cf_")
        return [line.split(". ")[0] for line in done.stderr.splitlines() if line.startswith("Warning")]

    assert warnings("--folder", f"/{SECRET}/") == []
    assert warnings("--folder", f"/{SECRET}", "--folder", SECRET, "--except-folder", "/presents") == [
        f"Warning: --folder {SECRET} matches no file in absent, c",
        "Warning: --except-folder /presents matches no file in absent, c",
    ]


def test_the_list_of_keys_names_folders_unless_the_filter_has_more(owner):
    by_hand = {"$or": [{"_file.folder": "/ann"}, ANN]}
    for limits in (
        {"folders": ["/ann/", "/café"]},
        {"except_folders": ["/bob"]},
        {"folders": ["/"], "except_folders": ["/bob", "/eve"]},
        {"filter": by_hand},
        {"filter": ANN, "folders": ["/ann"]},
    ):
        key_for(owner, **limits)
    lines = run("keys", "list", "--url", owner.url, "--api-key", "main").stdout.splitlines()
    assert [line.partition("k: c, ")[2] for line in lines] == [
        "only in /ann, /café",
        "except in /bob",
        "only in /; except in /bob, /eve",
        f"where {json.dumps(by_hand)}",
        f"where {json.dumps(owner.ok('GET', '/keys')['keys'][-1]['filter'])}",
    ]


def test_the_add_command_works_within_a_key_s_folder(owner, tmp_path):
    (folder := tmp_path.resolve() / "ann").mkdir()
    (folder / "a.txt").write_text("tea")
    token = owner.ok(
        "POST", "/keys", {"name": "k", "collections": ["c"], "write": True, "folders": [str(folder)]}
    )["key"]
    done = run("add", "c", folder, "--sync", "--url", owner.url, "--api-key", token)
    assert (done.returncode, done.stdout) == (0, "1 added, 0 updated, 0 unchanged.\n"), done.stderr


@pytest.mark.parametrize(
    "limits", [{"filter": {}}, {"filter": {"a": {"$bad": 1}}}, {"folders": []}, {"except_folders": ["~/x"]}]
)
def test_a_filter_that_would_not_limit_the_key_is_refused(owner, limits):
    owner.refused(400, "POST", "/keys", {"name": "k", "collections": ["c"], **limits})
