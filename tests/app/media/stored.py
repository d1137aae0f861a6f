"""What a server makes of an uploaded file."""


def stored(server, filename, content, **fields):
    ids = server.upload("c", filename, content, **fields)["ids"]
    return list(server.items("c", ids=ids).values())


def text_of(server, filename, content):
    (item,) = stored(server, filename, content)
    return "\n".join(part["text"] or "" for part in item["parts"])


def first_hit(server, words, **fields):
    return server.search("c", words, mode="keyword", **fields)[0]


def refusal(server, filename, content, status=400):
    error = server.refused(status, "POST", "/collections/c/add", files={"file": (filename, content)})
    assert error["message"].startswith(f"{filename}: ")
    return error["message"]


def unversioned(items):
    """An item's `version` is its own, and no copy of the item has it."""
    return {item_id: item | {"version": None} for item_id, item in items.items()}
