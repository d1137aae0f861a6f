"""A watched folder in the collection `c`, and what a server holds of it."""

from tests.servers import eventually


def folders(server, name="c"):
    return server.ok("GET", f"/collections/{name}/folders")["folders"]


def folder(server, name="c"):
    (only,) = folders(server, name)
    return only


def becomes(observe, wanted, seconds=60):
    """Like `eventually`, but a failure shows the difference."""
    try:
        eventually(lambda: observe() == wanted, seconds)
    except AssertionError:
        assert (last := observe()) == wanted, f"{last} is not {wanted}"


def rested(server, name="c"):
    """Waits until the folders have been gone through, and their files embedded."""

    def left():
        statuses = {each["status"] for each in folders(server, name)} - {"ready"}
        return statuses or {verb for verb in ("read", "embed", "annotate") if server.pending(name)[verb]}

    becomes(left, set())
    return server


def embedded(server):
    """Without the input that a start sends through the model."""
    return server.embedder.embedded - 1


def scan(server, **request):
    """Returns the folder once the scan is over."""
    server.ok("POST", f"/collections/c/folders/{folder(server)['id']}/scan", request)
    return eventually(lambda: (now := folder(server))["status"] != "scanning" and now)


def items(server, root, name="c"):
    """By their paths in the folder."""
    return {item_id.removeprefix(f"{root}/"): item for item_id, item in server.items(name).items()}


def texts(server, root, name="c"):
    return {path: item["text"] for path, item in items(server, root, name).items()}


def found(server, root, query, name="c", **fields):
    hits = server.search(name, query, mode="keyword", **fields)
    return {hit["id"].removeprefix(f"{root}/") for hit in hits}


def write(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return contents


def notes(count, prefix=""):
    return {f"{prefix}{number}.txt": f"note {prefix} {number}" for number in range(count)}
