"""Answering a question from the files, with citations."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import datetime
from typing import Annotated, Any, cast

import msgspec
from litestar import Response, post
from litestar.params import JSONBody
from msgspec import UNSET, Meta, Struct, UnsetType

from app.api import errors, presenters, queries
from app.api.access import FILTERS, NARROWS, Caller
from app.api.dependencies import Injected
from app.api.links import Links, page_link
from app.api.request import ApiRequest
from app.api.schemas import Filter, Id, Strict
from app.api.search_schemas import Ignore, SearchHit, SearchRequest, TimeZone, Understood
from app.api.streams import event_stream
from app.search.answers.answer import Answer, AnswerKind
from app.search.answers.prompt import source_name
from app.search.run_search import find
from app.service import Service
from index.contract import DEFAULT_FLOOR
from index.errors import CrossfindError, InvalidInput

_HITS, _PER_ITEM = 12, 4


class AskRequest(Strict):
    question: Annotated[str, Meta(max_length=2000)]
    collections: Annotated[list[str], Meta(min_length=1)] | None = None
    filter: Filter = None
    ids: list[Id] | None = None
    ignore: Ignore = None
    time_zone: TimeZone = None
    stream: (
        Annotated[bool, Meta(description="Reply with server-sent events: hits, text, and done or error.")]
        | None
    ) = None


class Citation(Struct):
    n: int
    id: str
    collection: str
    part: int
    source: str
    span: dict[str, int | float | str] | None
    text: str
    url: str


class AskReply(Struct):
    answer: str
    kind: AnswerKind
    citations: list[Citation]
    hits: list[SearchHit]
    understood: list[Understood]
    hint: str | UnsetType = UNSET


class Asking:
    """One question's search and answer. `reply` grows while `pieces` is iterated."""

    def __init__(self, answer: Answer, reply: AskReply, origin: str) -> None:
        self._answer, self.reply, self._origin = answer, reply, origin

    @classmethod
    async def begin(
        cls, service: Service, caller: Caller, links: Links, origin: str, data: AskRequest
    ) -> "Asking":
        if not data.question.strip():
            raise InvalidInput("The question is empty.", "question")
        search = SearchRequest(
            data.question,
            mode="auto",
            limit=min(_HITS, service.limits.results),
            min_relevance=DEFAULT_FLOOR,
            per_item=_PER_ITEM,
            **{name: getattr(data, name) for name in ("filter", "ids", "ignore", "time_zone")},
        )
        parsed = await service.pools.reads.run(queries.parse, search, (data.question,), service.limits)
        names = await caller.searched(service, data.collections)
        found = await find(service, names, parsed.query, parsed.content, None)
        answer = Answer(service, data.question, found, datetime.now(parsed.query.time_zone).date())
        hits = [presenters.hit(links, hit) for hit in found.page.hits]
        understood = [Understood(*each) for each in found.page.understood]
        return cls(
            answer, AskReply("", answer.kind, [], hits, understood, queries.hint(found.page) or UNSET), origin
        )

    async def pieces(self) -> AsyncGenerator[str, None]:
        async with aclosing(self._answer.pieces()) as pieces:
            async for piece in pieces:
                self.reply.answer += piece
                self.reply.citations = [
                    Citation(
                        number,
                        hit.item.id,
                        hit.collection,
                        hit.number,
                        source_name(hit) or hit.item.id,
                        presenters.span(hit.item, hit.part),
                        text,
                        page_link(self._origin, hit.collection, hit.item.id, hit.number),
                    )
                    for number, (hit, text) in self._answer.citations.items()
                ]
                yield piece

    async def finished(self) -> AskReply:
        async with aclosing(self.pieces()) as pieces:
            async for _ in pieces:
                pass
        return self.reply

    def failure(self, error: CrossfindError) -> tuple[int, dict[str, Any]]:
        """Returns the status and the body of an error. The body has the hits, and as much of the answer as had come."""
        status, body, _ = errors.describe(error)
        return status, body | msgspec.to_builtins(self.reply)


async def _events(asking: Asking) -> AsyncGenerator[tuple[str, object], None]:
    yield "hits", asking.reply
    try:
        async with aclosing(asking.pieces()) as pieces:
            async for piece in pieces:
                yield "text", {"text": piece}
    except CrossfindError as error:
        yield "error", asking.failure(error)[1]
    else:
        yield "done", asking.reply


@post("/ask", status_code=200, opt=NARROWS | FILTERS)
async def ask(
    request: ApiRequest,
    data: JSONBody[AskRequest],
    caller: Injected[Caller],
    service: Injected[Service],
    links: Injected[Links],
) -> Response[AskReply]:
    """Answer a question from the best passages. The server's language model writes the answer; without one, the passages are quoted."""
    asking = await request.unless_hung_up(Asking.begin(service, caller, links, request.origin, data))
    if data.stream:
        return cast(Response[AskReply], event_stream(_events(asking)))
    try:
        return Response(await request.unless_hung_up(asking.finished()))
    except CrossfindError as error:
        status, body = asking.failure(error)
        return cast(Response[AskReply], Response(body, status_code=status))


ROUTES = (ask,)
