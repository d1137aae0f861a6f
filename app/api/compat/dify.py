"""Dify's external knowledge API. A knowledge id is a collection's name."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from litestar import post
from msgspec import Struct

from app.api import queries
from app.api.access import FILTERS, NARROWS, Caller
from app.api.dependencies import Injected
from app.api.request import ApiRequest, OptionalBody
from app.api.schemas import Count
from app.api.search_schemas import SearchRequest
from app.search.run_search import find
from app.service import Service
from index.contract import check_name
from index.errors import InvalidInput, NotFound, located, nearest, shown

_TEXTUAL = {"contains": "$contains", "start with": "$starts_with", "end with": "$ends_with"}
_ORDERED = {">": "$gt", "<": "$lt", "≥": "$gte", ">=": "$gte", "≤": "$lte", "<=": "$lte"}
_DATED = {"before": "$lt", "after": "$gt"}
_EQUAL = ("is", "=", "in")
_OPPOSITES = {
    "not contains": "contains",
    "is not": "is",
    "≠": "=",
    "!=": "=",
    "not in": "in",
    "not empty": "empty",
}


class Condition(Struct):
    name: str | list[str]
    comparison_operator: str
    value: str | int | float | bool | list[str | int | float] | None = None


class Conditions(Struct):
    logical_operator: Literal["and", "or"] | None = None
    conditions: list[Condition] | None = None


class RetrievalSetting(Struct):
    top_k: Count | None = None
    score_threshold: float | None = None


class RetrievalRequest(Struct):
    knowledge_id: str | None = None
    query: str | None = None
    retrieval_setting: RetrievalSetting | None = None
    metadata_condition: Conditions | None = None


class Record(Struct):
    content: str
    score: float
    title: str
    metadata: dict[str, Any]


class RetrievalReply(Struct):
    records: list[Record]


def _literal(value: Any) -> Any:
    """Returns the number or boolean that a string spells, or else the value unchanged. Dify may send numbers as strings."""
    with suppress(ValueError, TypeError):
        return msgspec.json.decode(value, type=int | float | bool)
    return value


def _test(operator: str, value: Any) -> dict[str, Any]:
    if operator == "empty":
        return {"$in": [None, ""]}
    known = [*_TEXTUAL, *_ORDERED, *_DATED, *_EQUAL, *_OPPOSITES, "empty"]
    if operator not in known:
        raise InvalidInput(f"Unknown operator {shown(operator)}. Did you mean {nearest(operator, known)!r}?")
    if value is None:
        raise InvalidInput(f"{operator!r} needs a value.")
    if operator in _EQUAL:
        is_listing = operator == "in" and isinstance(value, str)
        values = (
            [each.strip() for each in value.split(",")]
            if is_listing
            else value
            if isinstance(value, list)
            else [value]
        )
        return {"$in": [*values, *map(_literal, values)]}
    if operator in _TEXTUAL:
        return {_TEXTUAL[operator]: value}
    bound = _literal(value)
    if operator in _DATED and not isinstance(bound, str):
        with suppress(ValueError, OverflowError, OSError, TypeError):  # A number may be seconds since 1970.
            moment = datetime.fromtimestamp(bound, UTC).isoformat()
            return {"$or": [{_DATED[operator]: bound}, {_DATED[operator]: moment}]}
    return {(_ORDERED | _DATED)[operator]: bound}


def _filter(conditions: Conditions) -> dict[str, Any] | None:
    members = []
    for number, condition in enumerate(conditions.conditions or ()):
        operator = condition.comparison_operator
        with located(f"metadata_condition.conditions[{number}]"):
            test = _test(_OPPOSITES.get(operator, operator), condition.value)
        names = [condition.name] if isinstance(condition.name, str) else condition.name
        met = {"$or": [{name: each} for name in names for each in test.get("$or", [test])]}
        members.append({"$not": met} if operator in _OPPOSITES else met)
    return {f"${conditions.logical_operator or 'and'}": members} if members else None


@post("/retrieval", status_code=200, opt=NARROWS | FILTERS)
async def retrieval(
    request: ApiRequest,
    data: OptionalBody[RetrievalRequest],
    service: Injected[Service],
    caller: Injected[Caller],
) -> RetrievalReply:
    """Search a collection's passages, as an external knowledge base of Dify."""
    if data == RetrievalRequest():
        return RetrievalReply([])  # Dify sends an empty request to test the address and the key.
    if data.knowledge_id is None or not (data.query or "").strip():
        raise InvalidInput("Give a knowledge_id, which is a collection's name, and a query.")
    try:
        name = check_name(data.knowledge_id)
    except InvalidInput as error:
        raise NotFound(error.message, "knowledge_id") from None
    caller.check(name, "knowledge_id")
    setting = data.retrieval_setting or RetrievalSetting()
    search = SearchRequest(
        data.query,
        limit=setting.top_k,
        filter=_filter(data.metadata_condition or Conditions()),
        modality="text",
        min_similarity=setting.score_threshold or None,
    )
    query, content, _ = await service.pools.reads.run(
        queries.parse, search, (data.query or "",), service.limits
    )
    found = await request.unless_hung_up(find(service, [name], query, content, None))
    return RetrievalReply(
        [
            Record(
                hit.part.text,
                max(0.0, hit.similarity or 0),
                hit.item.title or hit.item.origin.filename or hit.item.id,
                hit.item.shown_metadata,
            )
            for hit in found.page.hits
            if hit.part.text
        ]
    )


ROUTES = (retrieval,)
