"""Serves the tools through the official MCP SDK, over HTTP or stdio."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from app.api.mcp.definitions import INSTRUCTIONS, TOOLS
from index.errors import shown

Json = dict[str, Any]
ListTools = Callable[[], Awaitable[list[Json]]]
CallTool = Callable[[str, Json], Awaitable[Json]]

_VERSION = version("crossfind")


def server(list_tools: ListTools, call_tool: CallTool) -> Server[Any]:
    async def on_list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(types.Tool.model_validate, await list_tools())))

    async def on_call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in TOOLS:
            known = ", ".join(tool["name"] for tool in await list_tools())
            raise MCPError(
                types.INVALID_PARAMS, f"There is no tool {shown(params.name)}. Use one of: {known}."
            )
        return types.CallToolResult.model_validate(await call_tool(params.name, params.arguments or {}))

    return Server(
        "crossfind",
        version=_VERSION,
        instructions=INSTRUCTIONS,
        on_list_tools=on_list_tools,
        on_call_tool=on_call_tool,
    )


async def answer(tools: Server[Any], scope: Any, content: bytes) -> tuple[int, dict[str, str], bytes]:
    """Answers one HTTP request with a status, headers and a body. No session is kept, so each request's key is checked anew."""
    sent: list[Any] = []
    # After the body, the SDK waits here for a disconnect. The route cancels this call if the client leaves.
    incoming = asyncio.Queue[Json]()
    incoming.put_nowait({"type": "http.request", "body": content})

    async def send(message: Any) -> None:
        sent.append(message)

    manager = StreamableHTTPSessionManager(
        tools, json_response=True, stateless=True, max_request_body_size=len(content) + 1
    )
    async with manager.run():
        await manager.handle_request(scope, incoming.get, send)
    headers = {name.decode(): value.decode() for name, value in sent[0]["headers"]}
    return sent[0]["status"], headers, b"".join(message.get("body", b"") for message in sent[1:])


async def serve_stdio(tools: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        await tools.run(incoming, outgoing, tools.create_initialization_options())
