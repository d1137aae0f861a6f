"""MCP, through the official client."""

import asyncio
import base64
import io
import itertools
import json
import re
from contextlib import asynccontextmanager

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from mcp_types import methods
from PIL import Image

from app.api.mcp.definitions import REPLY_CHARACTERS
from tests.files import photo, recording, saved, text_pdf, tones
from tests.servers import ROOT, ProcessServer, ThreadServer, crossfind, encoded, free_port

BOOK = "\n\n".join(f"Paragraph number{n} goes on for a while, and says little of note." for n in range(600))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    server = ThreadServer(tmp_path_factory.mktemp("mcp"), api_key="main", read_key="reader")
    server.upload(
        "docs", "pump.pdf", text_pdf("Keep it dry always.", "Replace the gasket yearly."), id="pump"
    )
    segments = [{"start_s": 40, "end_s": 44, "text": "call the plumber"}]
    server.add(
        "docs",
        {"id": "book", "title": "Book", "text": BOOK},
        {"id": "cat", "image": encoded(saved(photo(size=(2400, 1800)), "JPEG"))},
        {"id": "memo", "audio": encoded(recording(tones(440, seconds=50))), "segments": segments},
    )
    server.add(
        "wordy",
        *({"id": f"{n}" + "語" * 300, "title": "t" * 500, "text": f"pear {n} " * 200} for n in range(30)),
    )
    yield server
    server.stop()


@asynccontextmanager
async def connected(url, key, transport):
    if transport == "stdio":
        command, *arguments = crossfind("mcp", "--url", url)
        bridge = mcp.StdioServerParameters(
            command=command, args=arguments, cwd=ROOT, env={"CROSSFIND_API_KEY": key}
        )
        async with mcp.Client(bridge) as client:
            yield client
        return
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=60) as http,
        mcp.Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=transport) as client,
    ):
        yield client


def session(url, *calls, key="main", transport="auto"):
    """The tools' names, and each call's result."""

    async def talk():
        async with connected(url, key, transport) as client:
            tools = [tool.name for tool in (await client.list_tools()).tools]
            return tools, [await client.call_tool(*call) for call in calls]

    return asyncio.run(talk())


def called(server, name, **arguments):
    (result,) = session(server.url, (name, arguments))[1]
    assert not result.is_error, result.content[0].text
    assert len(result.content[0].text) <= REPLY_CHARACTERS
    return result.content


@pytest.mark.parametrize("transport", ["auto", "legacy", "stdio"])
def test_an_assistant_lists_searches_reads_and_takes_a_note(library, transport):
    calls = [
        ("list_collections", {}),
        ("search", {"query": "gasket"}),
        ("read", {"collection": "docs", "id": "pump", "part": 1}),
        ("add_note", {"text": f"Order a gasket by {transport}", "title": "To do"}),
        ("read", {"id": "cat"}),
    ]
    tools, results = session(library.url, *calls, transport=transport)
    listed, found, read, saved_note, _ = (result.content[0].text for result in results)
    assert tools == ["search", "read", "ask", "list_collections", "add_note"]
    assert "docs: 4 items" in listed
    assert "pump.pdf, page 2 (text, relevance" in found
    assert f"link: {library.url}/?in=docs&item=pump&part=1\n" in found
    assert 'read: {"collection": "docs", "id": "pump", "part": 1}\n> Replace the gasket yearly.' in found
    assert read.endswith("[page 1]\nKeep it dry always.\n\n[page 2]\nReplace the gasket yearly.")
    assert library.items("notes")[json.loads(saved_note.partition("read: ")[2])["id"]]["title"] == "To do"
    picture = Image.open(io.BytesIO(base64.b64decode(results[-1].content[1].data)))
    assert (picture.format, round(picture.width * picture.height / 1e6, 1)) == ("JPEG", 1)


def test_a_long_text_is_read_around_a_hit_and_whole_by_cursor(library):
    found = called(library, "search", query="number400", collection="docs")[0].text
    assert "number400" in found
    around = called(library, "read", **json.loads(re.search("read: (.*)", found)[1]))[0].text
    assert all(f"number{n} " in around for n in (390, 400, 410))
    words, arguments = [], {"id": "book"}
    while True:
        head, _, text = called(library, "read", **arguments)[0].text.partition("\n\n")
        words += text.split()
        if not (cursor := re.search(r'To go on, read with "cursor": "(\d+)"', head)):
            break
        arguments["cursor"] = cursor[1]
    assert words == BOOK.split()


def test_a_recording_gives_its_time_and_a_document_any_page(library):
    assert re.search(r"memo, 0:\d\d to 0:\d\d \(audio", called(library, "search", query="plumber")[0].text)
    assert called(library, "read", id="pump", page=2)[0].text.endswith(
        "\n\n[page 2]\nReplace the gasket yearly."
    )


def test_a_reply_keeps_to_its_size_and_says_how_to_go_on(library):
    text = called(library, "search", query="pear", collection="wordy", limit=1000)[0].text
    shown = len(re.findall("(?m)^link: ", text))
    assert 1 < shown < 25
    assert f'"offset": {shown}.' in text


def test_weak_hits_are_labelled_and_can_be_left_out(library):
    def found(query, **arguments):
        text = called(library, "search", query=query, collection="docs", **arguments)[0].text
        return ["weak match" in line for line in re.findall(r"(?m)^\d+\. .*", text)], text

    labels, text = found("gasket")
    assert (labels[0], labels[-1], "Every hit is a weak match" in text) == (False, True, False)
    labels, text = found("QX-99999")
    assert (set(labels), "Every hit is a weak match" in text) == ({True}, True)
    labels, text = found("QX-99999", include_weak=False)
    assert (labels, '"include_weak": true' in text) == ([], True)


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("search", {"query": "a", "collection": "doc"}, "use one of: docs"),
        ("search", {"q": "a"}, "Did you mean 'query'"),
        ("search", {"query": "a", "filter": {"n": {"$gtee": 1}}}, "Did you mean $gte"),
        ("read", {"id": "nothing"}, "Use search"),
        ("read", {"id": "pump", "page": 9}, "last page is 2"),
        ("read", {"id": "book", "page": 2}, "cursor"),
        ("search", {"query": "a", "limit": "five"}, "limit: Expected `int"),
        ("search", {"query": "a", "filter": "{year"}, "filter: Expected `object"),
    ],
)
def test_an_error_says_what_to_try(library, name, arguments, advice):
    (result,) = session(library.url, (name, arguments))[1]
    assert result.is_error
    assert advice in result.content[0].text


@pytest.mark.parametrize("transport", ["auto", "legacy", "stdio"])
def test_an_unknown_tool_is_an_error_of_the_protocol(library, transport):
    async def call():
        async with connected(library.url, "main", transport) as client:
            with pytest.raises(mcp.MCPError, match="Use one of: search") as refusal:
                await client.call_tool("delete", {})
        return refusal.value.code

    assert asyncio.run(call()) == -32602


@pytest.mark.parametrize(
    ("name", "loose", "exact"),
    [
        (
            "search",
            {"query": "pear", "limit": "2", "offset": 1.0},
            {"query": "pear", "limit": 2, "offset": 1},
        ),
        (
            "search",
            {"query": "gasket", "filter": '{"_file.name": {"$ne": "pump.pdf"}}', "include_weak": "True"},
            {"query": "gasket", "filter": {"_file.name": {"$ne": "pump.pdf"}}, "include_weak": True},
        ),
        ("search", {"query": 7, "filter": "", "modality": "null", "collection": ""}, {"query": "7"}),
        ("search", {"query": "cat", "ignore": "Date"}, {"query": "cat", "ignore": ["date"]}),
        ("search", {"query": "cat", "ignore": "True"}, {"query": "cat", "ignore": True}),
        ("search", {"query": "cat", "modality": "Image"}, {"query": "cat", "modality": "image"}),
        ("read", {"id": "pump", "page": "2"}, {"id": "pump", "page": 2}),
        ("read", {"id": "book", "cursor": 8000}, {"id": "book", "cursor": "8000"}),
    ],
)
def test_arguments_are_taken_as_models_write_them(library, name, loose, exact):
    assert called(library, name, **loose) == called(library, name, **exact)


def test_a_note_s_text_stays_text_while_its_metadata_may_be_quoted(server):
    called(server, "add_note", text='{"a": 1}', title="null", metadata='{"year": 2024}')
    (note,) = server.items("notes").values()
    assert (note["text"], note["title"], note["metadata"]) == ('{"a": 1}', "null", {"year": 2024})


@pytest.fixture(scope="module")
def killable(tmp_path_factory):
    """In a process of its own, because a server that hangs would not stop."""
    server = ProcessServer(tmp_path_factory.mktemp("killable"))
    yield server
    server.kill()


def test_listening_is_refused_and_the_server_goes_on(killable):
    async def listen():
        async with asyncio.timeout(60), connected(killable.url, "any", "auto") as client:
            with pytest.raises(mcp.MCPError) as refusal:
                async with client.listen(tools_list_changed=True):
                    pass
            return refusal.value.code, len((await client.list_tools()).tools)

    assert asyncio.run(listen()) == (-32601, 5)
    assert killable.get("/health", timeout=30).status_code == 200


def test_every_method_of_every_version_is_answered(killable):
    statuses = set()
    known = {*methods.CLIENT_REQUESTS, *methods.CLIENT_NOTIFICATIONS, *methods.SERVER_REQUESTS}
    names, versions = ({each[n] for each in known} for n in (0, 1))
    for method, version, has_id in itertools.product(names, versions, (True, False)):
        meta = {mcp.types.PROTOCOL_VERSION_META_KEY: version, mcp.types.CLIENT_CAPABILITIES_META_KEY: {}}
        params = {"_meta": meta, "name": "list_collections", "notifications": {"toolsListChanged": True}}
        message = {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": 1} if has_id else {})
        headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": version}
        headers |= {"Mcp-Method": method, "Mcp-Name": "list_collections"}
        reply = killable.post("/mcp", json=message, headers=headers, timeout=30)
        statuses.add(reply.status_code)
        assert reply.json().keys() & {"result", "error"} if has_id else reply.status_code == 202, message
    assert "subscriptions/listen" in names
    assert {200, 202} <= statuses <= {200, 202, 400, 404}


def test_the_keys_and_guards_are_the_server_s(library, server):
    tools, (refused,) = session(library.url, ("add_note", {"text": "a"}), key="reader")
    assert ("add_note" in tools, refused.is_error) == (False, True)
    key = library.ok("POST", "/keys", {"name": "a", "collections": ["diary"], "write": True})["key"]
    calls = (
        ("add_note", {"text": "a"}),
        ("add_note", {"text": "a", "collection": "docs"}),
        ("read", {"id": "pump"}),
    )
    assert [result.is_error for result in session(library.url, *calls, key=key)[1]] == [False, True, True]
    assert len(library.items("diary")) == 1
    library.refused(401, "POST", "/mcp", {}, headers={"Authorization": ""})
    server.refused(403, "POST", "/mcp", {}, headers={"Origin": "http://other.example"})
    server.refused(403, "POST", "/mcp", {}, headers={"Host": "other.example"})
    assert server.get("/mcp").status_code == 405


def test_the_bridge_starts_without_its_server_and_says_so():
    tools, (result,) = session(
        f"http://127.0.0.1:{free_port()}", ("search", {"query": "a"}), transport="stdio"
    )
    assert "search" in tools
    assert (result.is_error, "crossfind serve" in result.content[0].text) == (True, True)


def test_a_server_loads_nothing_for_it_until_it_is_used(start_process):
    server = start_process(env={"PYTHONPROFILEIMPORTTIME": "1"})
    packages = {"mcp", "pydantic", "starlette.responses"}

    def loaded():
        return packages & {line.rpartition("|")[2].strip() for line in server.log().splitlines()}

    server.add("c", {"text": "tea"})
    assert server.search("c", "tea", mode="auto")
    assert loaded() == set()
    session(server.url, ("search", {"query": "tea"}))
    assert loaded() == packages
