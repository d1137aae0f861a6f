"""The trials of the routes. Each is run several times, with new words and files each time."""

from app.search.warm_up import PAGE_FACETS
from bench.interfaces.library import HOME, NAME, TAGS, item_route, wait_until_idle
from bench.interfaces.session import Session
from tests.servers import encoded

_PAGE = {"limit": 24}


def changing(s: Session) -> None:
    s.home("Add a note", "add", {"items": [{"id": "note", "text": s.words(30)}]})
    (photo,) = s.home("Upload a photo", "add", files={"file": ("new.jpg", s.new_photo())})["ids"]
    tags = {"metadata": {"tags": [s.chance.choice(TAGS)]}}
    s.call("Tag a file", f"PATCH {item_route(s.path('.jpg'))}", tags)
    s.home("Tag a folder", "update", {"filter": {"_file.folder": s.path(".jpg").rpartition("/")[0]}, **tags})
    s.call("Give a file a title", f"PATCH {item_route(s.path('.md'))}", {"title": s.words(3)})
    s.call("Delete an item", f"DELETE {item_route(photo)}")
    s.client.add(NAME, {"text": s.words(30), "metadata": {"draft": True}})
    s.home("Delete by a filter", "delete", {"filter": {"draft": True}})
    notes = {"items": [{"text": s.words(30)} for _ in range(20)]}
    job = s.home("Queue 20 notes", "add?wait=false", notes)["job"]
    s.call("Cancel a job", f"DELETE /jobs/{job}")
    s.home("Retry", "retry")
    s.home("Forget", "forget")
    s.call("Change a setting", f"PUT {HOME}", {"ocr": True})
    s.call("Make a collection", "PUT /collections/other", {})
    s.call("Delete a small collection", "DELETE /collections/other")
    key = s.call("Make a key", "POST /keys", {"name": "phone", "collections": [NAME]})["id"]
    s.call("Enable a key", f"POST /keys/{key}/enable")
    s.call("Revoke a key", f"DELETE /keys/{key}")
    link = s.client.ok("POST", "/keys", {"name": "phone", "collections": [NAME], "link": True})["link"]
    key = s.call("Sign in by a link", "POST /sign-in", {"code": link["code"]})["id"]
    s.client.ok("DELETE", f"/keys/{key}")
    s.call("Send a piece of an upload", f"PATCH {HOME}/uploads/a", content=bytes(4 << 20))
    s.call("Ask how much of an upload has come", f"GET {HOME}/uploads/a")
    s.call("Give up an upload", f"DELETE {HOME}/uploads/a")
    folder = s.new_folder()
    route = f"{HOME}/folders/{s.home('Watch a folder', 'folders', {'path': str(folder)})['id']}"
    s.call("Start a scan", f"POST {route}/scan")
    wait_until_idle(s.client)
    s.call("Move a watched folder", f"PATCH {route}", {"path": str(folder.rename(f"{folder} moved"))})
    s.call("Stop watching a folder", f"DELETE {route}")
    wait_until_idle(s.client)


def searching(s: Session) -> None:
    def search(label: str, query: str | None, **fields: object) -> None:
        s.home(label, "search", {"query": query, **fields})

    photos_since = {"_file.kind": "photo", "_file.date": {"$gte": str(s.year())}}
    search("Words", s.topic())
    search("A question", s.words(12))
    search("A kind, a person, a place and a date", s.description())
    search("The latest", f"latest {s.topic()}")
    search("Words, with the page's facets", s.topic(), facets=PAGE_FACETS, **_PAGE)
    search("Photos, with the page's facets", f"photos from {s.year()}", facets=PAGE_FACETS, **_PAGE)
    search("With a filter", s.topic(), filter=photos_since)
    search("One hit for each kind", s.topic(), group_by="_file.kind")
    s.home("A batch of four", "search/batch", {"searches": [{"query": s.topic()} for _ in range(4)]})
    s.call("Ask, with quotations", "POST /ask", {"question": s.topic()})
    search("The fifth page", s.topic(), offset=96, **_PAGE)
    search("Without a word", f"{s.topic()} -{s.words(1)}", operators=True)
    search("Sorted by date", s.topic(), sort={"field": "_file.date"})
    for mode in ("keyword", "hybrid", "vector"):
        search(f"Mode {mode}", s.topic(), mode=mode)
        search(f"Mode {mode}, with the page's facets", s.topic(), mode=mode, facets=PAGE_FACETS)
    search("Mode keyword, sorted by date", s.topic(), mode="keyword", sort={"field": "_file.date"})
    search("Like a stored photo", None, like=s.path(".jpg"), mode="auto")
    search("By a file", None, file=encoded(s.new_photo()), filename="new.jpg")
    s.call("By URL", f"GET {HOME}/search", params={"q": s.topic()})
    s.call("All collections", "POST /search", {"query": s.topic()})
    s.call("Dify", "POST /retrieval", {"knowledge_id": NAME, "query": s.topic()})
    s.call("As a vector store", f"POST /v1/vector_stores/{NAME}/search", {"query": s.topic()})


def listing(s: Session) -> None:
    s.call("One item", f"GET {item_route(s.path('.md'))}")
    s.home("Get by id, with parts", "get", {"ids": [s.path(".pdf")], "parts": [0, 5]})
    s.home("Get a table's rows", "get", {"files": [s.path(".csv")]})
    for order in ("oldest", "newest", "name"):
        cursor = s.home(f"Get, by {order}", "get", {"order": order, **_PAGE})["next_cursor"]
        s.home(f"Get, by {order}: the next page", "get", {"order": order, "cursor": cursor, **_PAGE})
    s.home("Get by name", "get", {"name": s.words(1), **_PAGE})
    s.home("Get the failed items", "get", {"status": "failed", **_PAGE})
    s.home("Get by a tag", "get", {"filter": {"tags": s.chance.choice(TAGS)}, **_PAGE})
    s.home("Get by a broad filter", "get", {"filter": {"_file.date": {"$gte": str(s.year())}}, **_PAGE})
    folder = ""
    while folders := s.home("Browse a folder", "browse", {"folder": folder, **_PAGE})["folders"]:
        top, folder = folder, max(folders, key=lambda path: ("Screenshots" in path, s.chance.random()))
    for order in ("name", "date", "size"):
        s.home(f"Browse a large folder by {order}", "browse", {"folder": folder, "order": order, **_PAGE})
        s.home(f"Find by name, by {order}", "browse", {"name": "img", "order": order, **_PAGE})
    s.home("Find by name", "browse", {"name": s.words(1), **_PAGE})
    s.home("Find by name, in a folder", "browse", {"folder": top, "name": s.words(1), **_PAGE})
    s.home("Sample", "sample", {"limit": 100})
    s.home("Compare a folder", "compare", {"folders": [folder.replace("Screenshots", "Recordings")]})
    photo = s.client.ok("GET", item_route(s.path(".jpg")))
    s.call("A thumbnail", f"GET {photo['thumbnail_url']}")
    s.call("A tile", f"GET {photo['thumbnail_url']}&size=tile")
    s.call("An original", f"GET {photo['media_url']}")
    total = s.call("The timeline, after a change", "POST /timeline")["total"]
    s.call("The timeline, further on", "POST /timeline", {"offset": s.chance.randrange(total)})
    s.call("The timeline, with a filter", "POST /timeline", {"filter": {"tags": s.chance.choice(TAGS)}})
    s.call(
        "Suggestions", "POST /facets", {"fields": ["_file.people", "$place", "$tag"], "text": s.words(1)[:2]}
    )
    s.call("A menu of folders", "POST /facets", {"fields": ["$folder"]})
    s.home("Mark words on a page", "boxes", {"id": s.path(".pdf"), "words": s.words(3).split()})
    chosen = {"selections": [{"collection": NAME, "ids": [s.path(".jpg") for _ in range(20)]}]}
    s.call("Download 20 photos", f"GET {s.call('Prepare a download', 'POST /downloads', chosen)['url']}")


def monitoring(s: Session) -> None:
    job = s.client.queue(NAME, {"text": s.words(30)})
    s.call("GET /jobs/{id}", f"GET /jobs/{job}")
    s.client.finished(job)
    paths = "/health /access /metrics /collections /jobs /keys /v1/models /models / /static/app.js /schema"
    for path in (*paths.split(), "/schema/openapi.json", HOME, f"{HOME}/folders"):
        s.call(f"GET {path}", f"GET {path}")
    if "indexing" in s.client.ok("GET", "/health"):  # An older checkout cannot pause.
        for path in ("/pause", "/resume"):
            s.call(f"POST {path}", f"POST {path}")


def embedding(s: Session) -> None:
    for path in ("/v1/embeddings", "/embeddings"):
        s.call("Embed", f"POST {path}", {"input": s.words(30)})
    s.call("Embed for ClawGallery", "POST /embed", {"inputs": [{"kind": "text", "value": s.words(30)}]})
    for path in ("/v1/rerank", "/v2/rerank", "/rerank"):
        s.call("Rerank", f"POST {path}", {"query": s.words(3), "documents": [s.words(9), s.words(9)]})


def vector_stores(s: Session) -> None:
    def upload() -> str:
        form = {"files": {"file": ("a.txt", s.words(30).encode())}, "data": {"purpose": "assistants"}}
        return str(s.call("Upload a file", "POST /v1/files", **form)["id"])

    file, other, store = upload(), upload(), f"/v1/vector_stores/{NAME}"
    s.call("Attach a file", f"POST {store}/files", {"file_id": file})
    batch = s.call("Attach a batch", f"POST {store}/file_batches", {"file_ids": [other]})["id"]
    wait_until_idle(s.client)
    own, batch = f"{store}/files/{file}", f"{store}/file_batches/{batch}"
    files = "/v1/files", f"/v1/files/{file}", f"/v1/files/{file}/content"
    for path in (
        *files,
        "/v1/vector_stores",
        store,
        f"{store}/files",
        own,
        f"{own}/content",
        batch,
        f"{batch}/files",
    ):
        s.call(f"GET {path.replace(file, '{file}').replace(batch, '{batch}')}", f"GET {path}")
    s.call("Cancel a batch", f"POST {batch}/cancel")
    s.call("Change a store", f"POST {store}", {"name": s.words(1)})
    s.call("Change a file", f"POST {own}", {"attributes": {"year": s.year()}})
    s.call("Detach a file", f"DELETE {own}")
    s.call("Delete a file", f"DELETE /v1/files/{other}")
    made = s.call("Make a store", "POST /v1/vector_stores", {})["id"]
    s.call("Delete a store", f"DELETE /v1/vector_stores/{made}")


def tools(s: Session) -> None:
    def tool(label: str, name: str, **arguments: object) -> None:
        body = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": name, "arguments": arguments},
        }
        reply = s.call(label, "POST /mcp", body, headers={"accept": "application/json, text/event-stream"})
        if reply["result"].get("isError"):
            raise SystemExit(f"{name} failed: {reply}")
        s.used.add(f"tool {name}")

    tool("search", "search", query=s.topic())
    tool("ask", "ask", question=s.topic())
    tool("read, a document", "read", id=s.path(".md"))
    tool("read, a photo", "read", id=s.path(".jpg"))
    tool("list_collections", "list_collections")
    tool("add_note", "add_note", text=s.words(30), collection=NAME)
