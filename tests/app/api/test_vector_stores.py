"""OpenAI's Files and Vector Stores, through its SDK, which checks every reply against its types."""

import time

import openai
import pytest

from app.api.compat.vector_stores.expiry import expire
from index.vector_stores import stores
from tests.documents import zipped
from tests.files import text_pdf
from tests.servers import eventually

DAY = 24 * 3600


def sdk(server, key="unused"):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(
        base_url=f"{server.url}/v1",
        api_key=key,
        http_client=http,
        max_retries=0,
        _strict_response_validation=True,
    )


@pytest.fixture
def client(server):
    return sdk(server)


def put(client, store, name, content, **attributes):
    return client.vector_stores.files.upload_and_poll(
        vector_store_id=store, file=(name, content), attributes=attributes
    )


def found(client, store, query, **options):
    return [hit.filename for hit in client.vector_stores.search(store, query=query, **options)]


def test_a_store_is_a_collection_whose_files_are_searched(server, client):
    store = client.vector_stores.create(name="manuals", metadata={"team": "a"})
    file = put(
        client,
        store.id,
        "pump.pdf",
        pdf := text_pdf("Keep it dry always.", "Replace the gasket yearly."),
        year=2024,
    )
    assert (store.id, file.status, file.attributes, file.usage_bytes) == (
        "manuals",
        "completed",
        {"year": 2024},
        len(pdf),
    )
    hit = client.vector_stores.search(store.id, query="gasket").data[0]
    assert (hit.file_id, hit.filename, hit.attributes) == (file.id, "pump.pdf", {"year": 2024})
    assert (hit.content[0].text, 0.5 < hit.score <= 1) == ("Replace the gasket yearly.", True)
    assert server.search("manuals", "gasket", filter={"year": 2024})[0]["id"] == file.id
    assert "Keep it dry" in client.vector_stores.files.content(file.id, vector_store_id=store.id).data[0].text
    assert client.files.content(file.id).content == pdf
    changed = client.vector_stores.update(store.id, name="Our manuals")
    assert (changed.name, changed.metadata, changed.file_counts.completed) == (
        "Our manuals",
        {"team": "a"},
        1,
    )
    twins = [client.vector_stores.create(name=name).id for name in ("manuals", "Support FAQ", "語")]
    assert [each["name"] for each in server.ok("GET", "/collections")["collections"]] == sorted(
        ["manuals", *twins]
    )
    server.ok("DELETE", f"/collections/manuals/items/{file.id}")
    assert client.vector_stores.files.list(store.id).data == []


def test_any_collection_is_a_store(server, client):
    server.add("notes", {"id": "a#1", "title": "Tea", "text": "green tea", "metadata": {"n": 1, "deep": {}}})
    assert [store.id for store in client.vector_stores.list()] == ["notes"]
    (hit,) = client.vector_stores.search("notes", query=["coffee", "tea"])
    assert (hit.file_id, hit.filename, hit.attributes) == ("a#1", "Tea", {"n": 1})


def test_attributes_filter_and_can_be_replaced(client):
    store = client.vector_stores.create().id
    files = [
        put(client, store, f"{n}.txt", f"tea {n}".encode(), year=2020 + n, kind="ab"[n % 2]) for n in range(4)
    ]

    def test(kind, key, value):
        return {"type": kind, "key": key, "value": value}

    late, is_a = test("gte", "year", 2022), test("eq", "kind", "a")
    for filters, wanted in [
        (late, "23"),
        (test("ne", "kind", "a"), "13"),
        (test("in", "year", [2020, 2023]), "03"),
        (test("nin", "year", [2020]), "123"),
        ({"type": "and", "filters": [late, is_a]}, "2"),
        (
            {"type": "or", "filters": [test("lt", "year", 2021), {"type": "and", "filters": [late, is_a]}]},
            "02",
        ),
    ]:
        assert sorted(found(client, store, "tea", filters=filters)) == [f"{n}.txt" for n in wanted]
    client.vector_stores.files.update(files[2].id, vector_store_id=store, attributes={"kind": "c"})
    assert found(client, store, "tea", filters=late) == ["3.txt"]
    assert found(client, store, "tea", filters=test("eq", "kind", "c")) == ["2.txt"]
    assert len(found(client, store, "tea", max_num_results=2)) == 2
    assert found(client, store, "QX-99999", ranking_options={"score_threshold": 0.5}) == []


def test_a_batch_counts_its_files_and_a_bad_one_costs_no_other(server, client):
    store = client.vector_stores.create().id
    files = {
        "a.txt": b"tea",
        "rows.csv": b"text\ngreen tea\nblack coffee\n",
        "box.zip": zipped({"inner.txt": b"cocoa"}),
        "broken.pdf": b"%PDF-1.4 nothing",
        "program.exe": b"MZ" + bytes(range(256)) * 4,
    }
    batch = client.vector_stores.file_batches.upload_and_poll(store, files=list(files.items()))
    assert (batch.status, batch.file_counts.completed, batch.file_counts.failed) == ("completed", 3, 2)
    failed = client.vector_stores.file_batches.list_files(batch.id, vector_store_id=store, filter="failed")
    codes = {client.files.retrieve(file.id).filename: file.last_error.code for file in failed}
    assert codes == {"broken.pdf": "invalid_file", "program.exe": "unsupported_file"}
    for word, name in (("coffee", "rows.csv"), ("cocoa", "box.zip")):
        hit = client.vector_stores.search(store, query=word).data[0]
        assert hit.filename == client.files.retrieve(hit.file_id).filename == name
        client.vector_stores.files.delete(hit.file_id, vector_store_id=store)
    assert len(server.items(store)) == 1


def test_cancelling_a_batch_takes_its_unfinished_files_out(server, client):
    store = client.vector_stores.create().id
    file = client.files.create(file=("a.txt", b"tea"), purpose="assistants")
    server.embedder.gate.clear()
    batch = client.vector_stores.file_batches.create(
        store, files=[{"file_id": file.id, "attributes": {"n": 1}}]
    )
    assert batch.status == client.vector_stores.retrieve(store).status == "in_progress"
    batch = client.vector_stores.file_batches.cancel(batch.id, vector_store_id=store)
    server.embedder.gate.set()
    assert (batch.status, batch.file_counts.cancelled, server.items(store)) == ("cancelled", 1, {})
    assert client.vector_stores.files.create_and_poll(file.id, vector_store_id=store).status == "completed"
    assert client.vector_stores.file_batches.retrieve(batch.id, vector_store_id=store) == batch


def test_a_batch_keeps_its_counts_when_its_files_are_attached_again(client):
    store, batches = client.vector_stores.create().id, client.vector_stores.file_batches
    ids = [
        client.files.create(file=(f"{word}.txt", word.encode()), purpose="assistants").id
        for word in ("tea", "oat")
    ]
    first = batches.create_and_poll(store, file_ids=ids)
    second = batches.create_and_poll(store, file_ids=ids)
    client.vector_stores.files.create_and_poll(ids[0], vector_store_id=store)
    for batch in (first, second):
        assert batches.retrieve(batch.id, vector_store_id=store).file_counts.completed == 2
        assert {file.id for file in batches.list_files(batch.id, vector_store_id=store)} == set(ids)
    assert client.vector_stores.retrieve(store).file_counts.total == 2


def test_a_batch_s_attributes_are_ignored_beside_files_with_their_own(client):
    store = client.vector_stores.create().id
    file = client.files.create(file=("a.txt", b"tea"), purpose="assistants")
    own = [{"file_id": file.id, "attributes": {"own": 1}}]
    client.vector_stores.file_batches.create(store, files=own, attributes={"shared": 1})
    assert client.vector_stores.files.retrieve(file.id, vector_store_id=store).attributes == {"own": 1}


def test_lists_come_in_pages_even_while_they_are_deleted(server, client):
    ids = [client.files.create(file=(f"{n}.txt", b"%d" % n), purpose="user_data").id for n in range(7)]
    store = client.vector_stores.create(file_ids=ids).id
    files = client.vector_stores.files
    assert [file.id for file in files.list(store, limit=2)] == ids[::-1]
    assert [file.id for file in files.list(store, limit=2, order="asc", before=ids[5]).data] == ids[3:5]
    assert [file.id for file in client.files.list(limit=3, order="asc")] == ids
    assert client.files.list(purpose="assistants").data == []
    assert [client.files.delete(file.id).id for file in client.files.list(limit=2)] == ids[::-1]
    assert (server.items(store), files.list(store).data) == ({}, [])
    eventually(lambda: not list(server.store.originals.files()))
    stores = [store, *(client.vector_stores.create().id for _ in range(4))]
    assert [client.vector_stores.delete(each.id).id for each in client.vector_stores.list(limit=2)] == stores[
        ::-1
    ]
    with pytest.raises(openai.NotFoundError):
        files.create(client.files.create(file=("a.txt", b"a"), purpose="vision").id, file_id="file-0")


def test_a_file_outlasts_its_store_and_a_restart(server, client, start_server):
    file = put(client, client.vector_stores.create(name="s").id, "a.txt", b"tea")
    client.vector_stores.delete("s")
    with pytest.raises(openai.NotFoundError):
        client.vector_stores.files.create("s", file_id=file.id)
    server.stop()
    client = sdk(start_server())
    assert client.vector_stores.create(name="s").file_counts.total == 0
    assert client.vector_stores.files.create_and_poll(file.id, vector_store_id="s").status == "completed"


STATIC = {"type": "static", "static": {"max_chunk_size_tokens": 200, "chunk_overlap_tokens": 50}}


def static(size, overlap):
    return {"type": "static", "static": {"max_chunk_size_tokens": size, "chunk_overlap_tokens": overlap}}


def days(count):
    return {"anchor": "last_active_at", "days": count}


def test_a_store_and_each_file_may_have_their_own_chunking(server, client):
    text = " ".join(f"Sentence {n} is about tea." for n in range(400)).encode()
    store = client.vector_stores.create(name="s", chunking_strategy=static(100, 0))
    usual, own = (
        put(client, store.id, "a.txt", text),
        client.files.create(file=("a.txt", text), purpose="assistants"),
    )
    attached = client.vector_stores.files.create_and_poll(
        own.id, vector_store_id="s", chunking_strategy=static(800, 400)
    )
    assert attached.chunking_strategy.model_dump() == static(800, 400)
    server.finished(server.ok("POST", "/collections/s/reindex")["job"])
    small, large = ([part["span"] for part in server.items("s")[each.id]["parts"]] for each in (usual, own))
    assert (small[1]["start"] > small[0]["end"], large[1]["start"] < large[0]["end"]) == (True, True)
    assert large[0]["end"] > 3 * small[0]["end"]


def test_an_expiry_removes_only_the_attached_files_of_a_store_that_was_made_with_one(server, client):
    made = client.vector_stores.create(name="temporary", expires_after=days(2))
    assert (made.expires_after.days, made.expires_at) == (2, made.last_active_at + 2 * DAY)
    for name in ("temporary", "lasting", "cleared"):
        if name == "cleared":
            client.vector_stores.create(name=name, expires_after=days(1))
        server.add(name, {"id": "note", "text": "mine"})
        put(client, name, "a.txt", b"tea")
    assert client.vector_stores.update("lasting", expires_after=days(1)).expires_after.days == 1
    assert client.vector_stores.update("cleared", expires_after=None).expires_at is None

    def counts(days_on):
        expire(server.store, time.time() + days_on * DAY)
        return [len(server.items(name)) for name in ("temporary", "lasting", "cleared")]

    assert (counts(1.9), counts(2.1)) == ([2, 2, 2], [1, 2, 2])
    assert len(client.files.list().data) == 3


def test_a_search_puts_off_the_expiry(server, client):
    client.vector_stores.create(name="s", expires_after=days(1))
    with server.store.change() as change:
        stores.mark_active(change.db, "s", time.time() - 2 * DAY)
    assert client.vector_stores.retrieve("s").status == "expired"
    found(client, "s", "tea")
    assert client.vector_stores.retrieve("s").expires_at > time.time()


def test_an_expired_upload_leaves_only_the_stores_that_were_made_with_an_expiry(server, client):
    file = client.files.create(
        file=("a.txt", b"tea"), purpose="assistants", expires_after={"anchor": "created_at", "seconds": 3600}
    )
    assert file.expires_at == file.created_at + 3600
    client.vector_stores.create(name="temporary", file_ids=[file.id], expires_after=days(7))
    client.vector_stores.create(name="lasting", file_ids=[file.id])
    expire(server.store, time.time() + 3601)
    server.idle("lasting")
    assert (client.files.list().data, found(client, "temporary", "tea"), found(client, "lasting", "tea")) == (
        [],
        [],
        ["a.txt"],
    )


def test_rewriting_shows_the_subject_that_is_searched(server, client):
    server.add("s", {"text": "tea"})
    request = {"query": "can you find me the boiler manual please", "rewrite_query": True}
    (subject,) = server.ok("POST", "/v1/vector_stores/s/search", request)["search_query"]
    assert ("boiler manual" in subject, "can you" in subject) == (True, False)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("expires_after", lambda c: c.vector_stores.create(expires_after=days(0))),
        ("chunking_strategy", lambda c: c.vector_stores.create(chunking_strategy=static(100, 51))),
        ("chunking_strategy", lambda c: c.vector_stores.create(chunking_strategy={"type": "static"})),
        (
            "like",
            lambda c: c.vector_stores.search(
                "s", query="a", filters={"type": "like", "key": "a", "value": 1}
            ),
        ),
        (
            "hybrid_search",
            lambda c: c.vector_stores.search("s", query="a", ranking_options={"hybrid_search": {}}),
        ),
        ("fine-tune", lambda c: c.files.create(file=("a.txt", b"a"), purpose="fine-tune")),
        (
            "expires_after",
            lambda c: c.files.create(
                file=("a.txt", b"a"),
                purpose="assistants",
                expires_after={"anchor": "created_at", "seconds": 60},
            ),
        ),
        ("colour", lambda c: c.vector_stores.list(extra_query={"colour": "red"})),
    ],
)
def test_what_is_not_supported_is_refused_by_name(client, name, call):
    client.vector_stores.create(name="s")
    with pytest.raises(openai.BadRequestError, match=name):
        call(client)
    assert (len(client.vector_stores.list().data), client.files.list().data) == (1, [])


def test_a_scoped_key_fills_its_own_store_and_sees_only_its_files(start_server):
    server = start_server(api_key="main")
    key = server.ok("POST", "/keys", {"name": "app", "collections": ["own"], "write": True})["key"]
    owner, app = sdk(server, "main"), sdk(server, key)
    own = put(app, app.vector_stores.create(name="own").id, "own.txt", b"tea")
    shared = put(owner, "own", "shared.txt", b"coffee")
    owner.vector_stores.files.create_and_poll(
        own.id, vector_store_id=owner.vector_stores.create(name="other").id
    )
    put(owner, "other", "other.txt", b"cocoa")
    assert {file.id for file in app.files.list()} == {own.id, shared.id}
    with pytest.raises(openai.PermissionDeniedError):
        app.files.delete(shared.id)
    app.files.delete(own.id)
    assert (server.items("own").keys(), len(server.items("other"))) == ({shared.id}, 2)
