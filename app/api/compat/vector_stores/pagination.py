"""Splits lists into pages. A cursor is the id of an entry."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from app.api import json_body
from app.api.access import caller_of
from app.api.compat.vector_stores.schemas import Listed
from app.api.request import ApiRequest
from app.api.schemas import Strict
from index.errors import InvalidInput, shown
from index.vector_stores.stores import Status

_CURSORS_KEPT = 4096
# Clients delete the entries that they list, and then use a deleted id as the cursor. So the creation times of the first and
# last entries of recent pages are remembered.
_cursors: OrderedDict[Hashable, float] = OrderedDict()
_lock = threading.Lock()


class Paging(Strict):
    limit: Annotated[int, Meta(ge=1, le=100)] = 20
    order: Literal["asc", "desc"] = "desc"
    after: str | None = None
    before: str | None = None


class FilePaging(Paging):
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 10_000
    purpose: str | None = None


class StoreFilePaging(Paging):
    filter: Status | None = None


P = TypeVar("P", bound=Paging)


def asked(request: ApiRequest, kind: type[P]) -> P:
    given: dict[str, Any] = dict(request.query_params.items())
    if (limit := given.get("limit", "")).isascii() and limit.isdigit() and len(limit) < 10:
        given["limit"] = int(limit)
    return json_body.convert(given, kind)


def page(
    request: ApiRequest, paging: Paging, times: Mapping[str, float], show: Callable[[str], msgspec.Struct]
) -> Listed:
    """Returns the requested page. `times` maps each entry's id to its creation time."""
    key = caller_of(request).key
    listing = id(request.app), key and key.id, request.url.path

    def position(param: str, cursor: str) -> tuple[float, str]:
        if (time := times.get(cursor, _cursors.get((listing, cursor)))) is None:
            raise InvalidInput(f"The list has no {shown(cursor)}. Start it again, without `{param}`.", param)
        return time, cursor

    is_descending = paging.order == "desc"
    ordered = sorted(((time, name) for name, time in times.items()), reverse=is_descending)
    for param, cursor in (("after", paging.after), ("before", paging.before)):
        if cursor is not None:
            bound, wants_less = position(param, cursor), is_descending == (param == "after")
            ordered = [each for each in ordered if (each < bound if wants_less else each > bound)]
    chosen = ordered[-paging.limit :] if paging.before and not paging.after else ordered[: paging.limit]
    with _lock:
        _cursors.update({(listing, name): time for time, name in (*chosen[:1], *chosen[-1:])})
        while len(_cursors) > _CURSORS_KEPT:
            _cursors.popitem(last=False)
    first, last = (chosen[0][1], chosen[-1][1]) if chosen else (None, None)
    return Listed([show(name) for _, name in chosen], first, last, len(ordered) > len(chosen))
