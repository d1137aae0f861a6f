"""Describes each API call as a request and a function that parses its reply. Both clients use these."""

import base64
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from crossfind_client.errors import AnswerFailed
from crossfind_client.records import (
    Added,
    Answer,
    AskOptions,
    Citation,
    Collection,
    Failure,
    Hit,
    Hits,
    Item,
    Job,
    Json,
    NewItem,
    SearchOptions,
    parsed,
)

T = TypeVar("T")
Query = str | Mapping[str, Any] | None  # Words, or {"text", "image", "audio", "video"}.


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    read: Callable[[Any], T]
    arguments: Json = field(default_factory=dict)  # Keyword arguments for httpx.


def _segment(text: str) -> str:
    return quote(text, safe="").replace(".", "%2E")  # URL normalisation would remove "." and "..".


def _at(collection: str, action: str = "") -> str:
    return f"/collections/{_segment(collection)}/{action}".removesuffix("/")


def _as_json(value: Any) -> Any:
    if isinstance(value, bytes | Path):
        return base64.b64encode(value if isinstance(value, bytes) else value.read_bytes()).decode()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


def _content(value: Mapping[str, Any]) -> Json:
    return {"content": json.dumps(value, default=_as_json), "headers": {"Content-Type": "application/json"}}


def _with_failures(kind: type[T], reply: Json) -> T:
    return parsed(kind, reply | {"failed": [parsed(Failure, each) for each in reply.get("failed", ())]})


def add(collection: str, items: Iterable[NewItem], skip_errors: bool) -> Call[Added]:
    named = [
        {"filename": file.name, **item} if isinstance(file := item.get("file"), Path) else item
        for item in items
    ]
    request = {"items": named, "on_error": "skip" if skip_errors else "fail"}
    return Call("POST", _at(collection, "add"), lambda reply: _with_failures(Added, reply), _content(request))


class _Counted:
    """Wraps a file, and reports to `on_progress` how much of it has been read."""

    def __init__(self, file: Any, on_progress: Callable[[int, int], object]) -> None:
        self._file, self._on_progress, self._size = file, on_progress, os.fstat(file.fileno()).st_size
        self.seek, self.tell, self.fileno = file.seek, file.tell, file.fileno

    def read(self, size: int = -1) -> bytes:
        if block := self._file.read(size):
            self._on_progress(self._file.tell(), self._size)
        return bytes(block)


def upload(
    collection: str, path: Path, file: Any, own: Json, on_progress: Callable[[int, int], object] | None
) -> Call[str]:
    name = os.fsencode(path.name).decode(errors="replace")
    arguments = {
        "files": {"file": (name, _Counted(file, on_progress) if on_progress else file)},
        "data": {"items": json.dumps([{"filename": name, **own}])},
        "params": {"wait": "false"},
    }
    return Call("POST", _at(collection, "add"), lambda reply: str(reply["job"]), arguments)


def job(which: Job | str, method: str = "GET", *, with_ids: bool = True) -> Call[Job]:
    path = f"/jobs/{_segment(which if isinstance(which, str) else which.id)}"
    return Call(method, path, lambda reply: _with_failures(Job, reply), {"params": {"ids": with_ids}})


def jobs() -> Call[list[Job]]:
    return Call("GET", "/jobs?ids=false", lambda reply: [_with_failures(Job, each) for each in reply["jobs"]])


def _names(collections: str | Sequence[str] | None) -> Sequence[str] | None:
    return [collections] if isinstance(collections, str) else collections


def _hits(reply: Json) -> Hits:
    return parsed(Hits, reply | {"results": [parsed(Hit, hit) for hit in reply["results"]]})


def search(collections: str | Sequence[str] | None, query: Query, options: SearchOptions) -> Call[Hits]:
    request = {"collections": _names(collections), "query": query, "mode": "auto", **options}
    return Call("POST", "/search", _hits, _content(request))


def search_many(collection: str, queries: Iterable[Query], options: SearchOptions) -> Call[list[Hits]]:
    request = {"searches": [{"query": query, "mode": "auto", **options} for query in queries]}
    path = _at(collection, "search/batch")
    return Call("POST", path, lambda reply: list(map(_hits, reply["searches"])), _content(request))


def question(collections: str | Sequence[str] | None, text: str, options: AskOptions) -> Json:
    return {"question": text, "collections": _names(collections), "stream": True, **options}


def answer(last_event: Json) -> Answer:
    citations = [parsed(Citation, each) for each in last_event["citations"]]
    found = parsed(
        Answer,
        last_event | {"citations": citations, "hits": [parsed(Hit, hit) for hit in last_event["hits"]]},
    )
    if error := last_event.get("error"):
        raise AnswerFailed(error["message"], error["code"], found)
    return found


def update_many(
    collection: str, metadata: Json, ids: Sequence[str] | None, condition: Json | None
) -> Call[int]:
    request = _content({"ids": ids, "filter": condition, "metadata": metadata})
    return Call("POST", _at(collection, "update"), lambda reply: int(reply["updated"]), request)


def create_key(request: Json) -> Call[Json]:
    return Call("POST", "/keys", dict, _content(request))


def revoke_key(key_id: str) -> Call[None]:
    return Call("DELETE", f"/keys/{_segment(key_id)}", lambda _: None)


def page(collection: str, **request: Any) -> Call[tuple[list[Item], str | None]]:
    def read(reply: Json) -> tuple[list[Item], str | None]:
        return [parsed(Item, item) for item in reply["items"]], reply["next_cursor"]

    return Call("POST", _at(collection, "get"), read, _content(request))


def update(collection: str, item_id: str, changes: Json, version: str | None) -> Call[Item]:
    path, request = f"{_at(collection, 'items')}/{_segment(item_id)}", _content(changes)
    request["headers"] |= {} if version is None else {"If-Match": f'"{version}"'}
    return Call("PATCH", path, lambda reply: parsed(Item, reply), request)


def delete(
    collection: str, ids: Sequence[str] | None, condition: Json | None, files: Sequence[str] | None
) -> Call[int]:
    request = _content({"ids": ids, "filter": condition} | ({} if files is None else {"files": files}))
    return Call("POST", _at(collection, "delete"), lambda reply: int(reply["deleted"]), request)


def collections() -> Call[list[Collection]]:
    return Call(
        "GET", "/collections", lambda reply: [parsed(Collection, each) for each in reply["collections"]]
    )


def collection(name: str, settings: Json | None = None) -> Call[Collection]:
    method, request = ("GET", {}) if settings is None else ("PUT", _content(settings))
    return Call(method, _at(name), lambda reply: parsed(Collection, reply), request)


def drop(name: str) -> Call[int]:
    return Call("DELETE", _at(name), lambda reply: int(reply["deleted"]))


def pause() -> Call[None]:
    return Call("POST", "/pause", lambda _: None)


def resume(keep_hours: bool) -> Call[None]:
    return Call("POST", "/resume", lambda _: None, {"params": {"keep_hours": keep_hours}})
