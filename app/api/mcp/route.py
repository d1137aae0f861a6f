"""/mcp, over streamable HTTP."""

from importlib import import_module
from typing import Any

from litestar import Response, post

from app.api.access import FILTERS, NARROWS, Caller
from app.api.dependencies import Injected
from app.api.links import Links
from app.api.request import ApiRequest
from app.ingest.progress import Progress
from app.service import Service


@post("/mcp", include_in_schema=False, opt=NARROWS | FILTERS, request_max_body_size=4 << 20)
async def mcp(
    request: ApiRequest,
    service: Injected[Service],
    links: Injected[Links],
    caller: Injected[Caller],
    progress: Injected[Progress],
) -> Response[Any]:
    content = await request.receive_body()
    # The first import takes a second, so it runs in a thread.
    await service.pools.transfers.run(import_module, "app.api.mcp.protocol")
    from app.api.mcp import protocol
    from app.api.mcp.tools import Tools

    tools = Tools(service, progress, links, caller, request.origin)
    answering = protocol.answer(protocol.server(tools.described, tools.call), request.scope, content)
    status, headers, answer = await request.unless_hung_up(answering)
    media_type = headers.pop("content-type", "application/json")
    headers.pop("content-length", None)
    return Response(answer, status_code=status, headers=headers, media_type=media_type)


ROUTES = (mcp,)
