import asyncio
import inspect

import pytest

import crossfind_client as crossfind
from tests.servers import SAMPLES, free_port


class Awaited:
    """The asynchronous client behind the blocking one's face, so that one test serves both."""

    def __init__(self, *arguments, **options):
        self._runner, self._client = asyncio.Runner(), crossfind.AsyncClient(*arguments, **options)

    def __getattr__(self, name):
        async def call(*arguments, **options):
            result = getattr(self._client, name)(*arguments, **options)
            return [each async for each in result] if inspect.isasyncgen(result) else await result

        return lambda *arguments, **options: self._runner.run(call(*arguments, **options))


@pytest.fixture(params=[crossfind.Client, Awaited])
def connect(request):
    clients = []
    yield lambda *arguments, **options: clients.append(request.param(*arguments, **options)) or clients[-1]
    for client in clients:
        client.close()


def test_the_two_clients_have_the_same_methods():
    def methods(kind):
        return {
            name: inspect.signature(f).parameters
            for name, f in vars(kind).items()
            if not name.startswith("_")
        }

    assert methods(crossfind.Client) == methods(crossfind.AsyncClient)


def test_items_are_added_found_changed_and_deleted(server, connect):
    client = connect(server.url)
    notes = [{"id": f"../{n}", "text": f"tea number{n}", "metadata": {"n": n}} for n in range(120)]
    assert client.add("c", [*notes, {"id": "cat", "image": SAMPLES / "cat.jpg"}]).added == 121
    hits = client.search("c", "number7", facets=["n"])
    assert (hits[0].id, hits[0].highlights, hits[0].relevance > 0.5) == ("../7", [[4, 11]], True)
    assert {"value": 7, "count": 1} in hits.facets["n"]
    assert client.search(None, {"image": (SAMPLES / "cat.jpg").read_bytes()})[0].id == "cat"
    assert (hits[0].weak, hits[-1].weak) == (False, True)
    assert client.search("c", "QX-99999", min_relevance=0.5).left_out
    without = client.search("c", "tea -number7", operators=True, ignore=["date"], time_zone="UTC", per_file=1)
    assert without.understood == [{"kind": "exclude", "text": "-number7", "value": "number7"}]
    assert client.update("c", "../7", metadata={"n": None, "seen": True}).metadata == {"seen": True}
    assert [item.text for item in client.get("c", ["../2", "gone", "../1"])] == ["tea number2", "tea number1"]
    assert len(list(client.items("c", {"n": {"$gte": 0}}))) == 119
    assert client.delete("c", filter={"n": {"$lt": 5}}) == 5
    assert client.add("c", [{"id": "bad", "image": b"no"}], skip_errors=True).failed[0].id == "bad"
    assert client.configure("c", ocr=False).count == client.collection("c").count == 116
    assert (client.drop("c"), client.collections()) == (116, [])


def test_a_stale_update_is_refused_and_a_file_is_deleted_whole(server, connect):
    client = connect(server.url)
    client.add("c", [{"id": "t", "file": b"text\nOars\nRope\n", "filename": "t.csv"}])
    (row,) = client.get("c", ["t#2"])
    assert client.update("c", row.id, title="Mine", version=row.version).title == "Mine"
    with pytest.raises(crossfind.Conflict):
        client.update("c", row.id, title="Lost", version=row.version)
    assert client.delete("c", files=[row.file]) == 2


def test_an_upload_reports_its_bytes_and_its_job(server, connect, tmp_path):
    (path := tmp_path / 'Grüße "1".txt').write_text("tea and cake. " * 20_000)
    client, sent, states = connect(server.url), [], []
    server.embedder.gate.clear()
    job = client.upload("c", path, id="a", metadata={"n": 1}, on_progress=lambda *counts: sent.append(counts))
    assert (len(sent) > 2, sent == sorted(sent), sent[-1]) == (True, True, (280_000, 280_000))
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0)
    server.embedder.gate.set()
    assert client.wait(job, on_progress=states.append).ids == ["a"]
    assert (states[-1].status, [each.id for each in client.jobs()]) == ("done", [job.id])
    metadata = client.get("c", ["a"])[0].metadata
    assert (metadata["n"], metadata["_file"]["name"]) == (1, path.name)
    (broken := tmp_path / "broken.pdf").write_bytes(b"%PDF-1.4 nothing")
    with pytest.raises(crossfind.JobFailed, match=r"broken\.pdf"):
        client.wait(client.upload("c", broken))


def test_failures_are_exceptions(start_server, connect):
    server = start_server(api_key="main", read_key="reader")
    with pytest.raises(crossfind.Unauthorized):
        connect(server.url).collections()
    with pytest.raises(crossfind.Forbidden):
        connect(server.url, "reader").drop("c")
    with pytest.raises(crossfind.NotFound):
        connect(server.url, "main").search("c", "tea")
    with pytest.raises(crossfind.InvalidInput) as raised:
        connect(server.url, "main").add("c", [{"txet": "tea"}])
    assert (raised.value.status, raised.value.param) == (400, "items[0].txet")
    with pytest.raises(crossfind.Unreachable):
        connect(f"127.0.0.1:{free_port()}").collections()


def test_a_failing_device_is_tried_again(server, connect, monkeypatch):
    server.add("c", {"text": "tea"})
    server.embedder.failure = RuntimeError("The card is hot.")
    with pytest.raises(crossfind.Unavailable):
        connect(server.url, retries=0).search("c", "green tea")

    def cool_down(reply):
        server.embedder.failure = None
        return 0 if reply.status_code == 503 else None

    monkeypatch.setattr(crossfind.transport, "pause", cool_down)
    assert len(connect(server.url).search("c", "green tea")) == 1
