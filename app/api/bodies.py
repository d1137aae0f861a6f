"""Reads request bodies within the limits, and notices a client that has gone."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar

from app.api import parsing
from app.api.context import Call, context
from app.api.errors import HungUp, Stalled
from app.threads import TRANSFERS
from index.errors import Busy, TooLarge

T = TypeVar("T")

_INLINE_BYTES = 1 << 15
_LARGE_BODIES = 4  # The bodies held at one time may add up to this many of the largest.


async def chunks(request: Call) -> AsyncIterator[bytes]:
    seconds = context(request).settings.limits.stall_seconds
    while True:
        try:
            async with asyncio.timeout(seconds):
                message: Any = await request.receive()
        except TimeoutError:
            raise Stalled(f"Nothing arrived for {seconds} s, the limit (--max-stall-seconds).") from None
        if message["type"] == "http.disconnect":
            raise HungUp("The client hung up.")
        yield message.get("body", b"")
        if not message.get("more_body"):
            return


async def read(request: Call, kind: type[T], *, optional: bool = False, most_bytes: int | None = None) -> T:
    """The body as `kind`, whatever its Content-Type says: `curl -d` calls JSON a form."""
    shared = context(request)
    limits = shared.settings.limits

    def check(size: int) -> None:
        if most_bytes and size > most_bytes:
            raise TooLarge(f"The body has {size:,} bytes or more, over this route's limit of {most_bytes:,}.")
        if size > limits.json_bytes:
            raise TooLarge(f"The body has {size:,} bytes or more, {limits.over('json_bytes')}.")

    check(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in chunks(request):
        check(len(body) + len(chunk))
        body += chunk
        if len(body) > _INLINE_BYTES:
            held = shared.held_bodies
            held[id(request.scope)] = len(body)
            if sum(held.values()) > _LARGE_BODIES * limits.json_bytes:
                raise Busy("Too many large requests are in progress. Try again shortly.")

    def parse() -> T:
        return parsing.convert({} if optional and not body.strip() else parsing.decode(body, limits), kind)

    return await TRANSFERS.run(parse) if len(body) > _INLINE_BYTES else parse()


async def unless_hung_up(request: Call, work: Coroutine[Any, Any, T]) -> T:
    """Cancels `work` if the client leaves. For use once the body has been read."""
    handler = asyncio.current_task()
    assert handler

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        handler.cancel()

    watcher = asyncio.create_task(watch())
    try:
        return await work
    except asyncio.CancelledError:
        if watcher.done() and not handler.uncancel():
            raise HungUp("The client hung up.") from None
        raise
    finally:
        watcher.cancel()
