"""The request class of every route: it reads bodies within the limits, and notices a client that has gone."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Annotated, Any, TypeVar

from litestar import Request
from litestar.params import JSONBody

from app.api import json_body
from app.api.errors import HungUp, Stalled
from app.runtime.limits import Limits
from app.runtime.threads import Pools
from index.errors import Busy, TooLarge

T = TypeVar("T")

_INLINE_BYTES = 1 << 15
_LARGE_BODIES = 4  # The bodies in memory at one time may add up to this many times the limit on one body.

MAY_BE_EMPTY = "may be empty"
OptionalBody = Annotated[JSONBody[T], MAY_BE_EMPTY]  # An empty body is read as {}.


class ApiRequest(Request[Any, Any, Any]):
    """Litestar fills a handler's `data` by calling `body` and then `json`. Both ignore the Content-Type header.

    That suits `curl -d`, which labels JSON as a form.
    """

    _unparsed: bytes | None = None
    _is_large = False

    @property
    def limits(self) -> Limits:
        limits: Limits = self.app.state.limits
        return limits

    @property
    def pools(self) -> Pools:
        pools: Pools = self.app.state.pools
        return pools

    async def body(self) -> bytes:
        if self._unparsed is None:
            content = await self.receive_body()
            if MAY_BE_EMPTY in self.route_handler.parsed_fn_signature.parameters["data"].metadata:
                content = content if content.strip() else b"{}"
            elif not content:
                json_body.decode(content, self.limits)  # Raises the same error as for any other invalid JSON.
            self._unparsed = content
        return self._unparsed

    async def json(self) -> Any:
        """Parses the body into the type of the handler's `data`. Litestar's own errors would not say which field is wrong."""
        content, self._unparsed = await self.body(), b""
        return await self._parse(
            content, self.route_handler.parsed_fn_signature.parameters["data"].annotation
        )

    async def read(self, kind: type[T]) -> T:
        """Parses a JSON body into `kind`, for a route that has no `data` parameter because it accepts other body types too."""
        return await self._parse(await self.receive_body(), kind)

    async def run_on_body(self, function: Callable[[], T]) -> T:
        """Runs work whose cost grows with the body: in a thread for a large body, and inline where waking a thread would cost
        more.
        """
        return await self.pools.transfers.run(function) if self._is_large else function()

    async def chunks(self) -> AsyncIterator[bytes]:
        seconds = self.limits.stall_seconds
        while True:
            try:
                async with asyncio.timeout(seconds):
                    message: Any = await self.receive()
            except TimeoutError:
                raise Stalled(f"Nothing arrived for {seconds} s, the limit (--max-stall-seconds).") from None
            if message["type"] == "http.disconnect":
                raise HungUp("The client hung up.")
            yield message.get("body", b"")
            if not message.get("more_body"):
                return

    @property
    def origin(self) -> str:
        """The server's address as the client sees it."""
        scheme = "https" if self.headers.get("x-forwarded-proto") == "https" else self.scope["scheme"]
        return f"{scheme}://{self.url.netloc}"

    async def unless_hung_up(self, work: Coroutine[Any, Any, T]) -> T:
        """Cancels `work` if the client leaves. For use once the body has been read."""
        handler = asyncio.current_task()
        assert handler

        async def watch() -> None:
            while (await self.receive())["type"] != "http.disconnect":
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

    async def receive_body(self) -> bytes:
        self._check_size(int(self.headers.get("content-length", 0)))
        chunks, size = [], 0
        async for chunk in self.chunks():
            size += len(chunk)
            self._check_size(size)
            chunks.append(chunk)
            if size > _INLINE_BYTES:
                self._is_large = True
                held = self.app.state.held_bodies
                held[id(self.scope)] = size
                if sum(held.values()) > _LARGE_BODIES * self.limits.json_bytes:
                    raise Busy("Too many large requests are in progress. Try again shortly.")
        return b"".join(chunks)

    def _check_size(self, size: int) -> None:
        route_limit = self.route_handler.resolve_request_max_body_size()
        if route_limit and size > route_limit:
            raise TooLarge(
                f"The body has {size:,} bytes or more, over this route's limit of {route_limit:,}."
            )
        if size > self.limits.json_bytes:
            raise TooLarge(f"The body has {size:,} bytes or more, {self.limits.over('json_bytes')}.")

    async def _parse(self, content: bytes, kind: type[T]) -> T:
        return await self.run_on_body(lambda: json_body.convert(json_body.decode(content, self.limits), kind))
