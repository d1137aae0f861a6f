"""`crossfind mcp`."""

import asyncio
from typing import Any

import click

from app.cli.remote import Remote, server_flags
from index.errors import CrossfindError, SetupError

# The server keeps no session, so each message stands by itself.
_HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}


@click.command()
@server_flags
def mcp(url: str, api_key: str | None) -> None:
    """Connect an assistant to a running server, over MCP.

    The assistant starts this command, and talks to it on standard input and output.
    """
    from app.api.mcp import definitions, protocol

    remote = Remote(url, api_key)

    async def forward(method: str, params: dict[str, Any]) -> Any:
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        reply = await asyncio.to_thread(remote.call, "POST", "/mcp", message, headers=_HEADERS)
        if "error" in reply:
            raise SetupError(reply["error"]["message"])
        return reply["result"]

    async def list_tools() -> list[dict[str, Any]]:
        try:
            return list((await forward("tools/list", {}))["tools"])
        # An MCP host lists the tools only once, and may have started before the server.
        except CrossfindError as error:
            click.echo(f"crossfind: {error.message}", err=True)
            return definitions.described(may_write=False)

    async def call_tool(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(await forward("tools/call", {"name": name, "arguments": arguments}))
        except CrossfindError as error:
            return {"content": [{"type": "text", "text": f"Tell the user: {error.message}"}], "isError": True}

    asyncio.run(protocol.serve_stdio(protocol.server(list_tools, call_tool)))
