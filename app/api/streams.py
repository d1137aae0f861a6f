"""Replies that are sent as they are produced: blocks that are read off the event loop, and server-sent events."""

import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import partial
from typing import Any

import msgspec
from litestar.response import Stream

from app.runtime.threads import Pool

_BLOCK = 1 << 18


class _Blocks:
    """Wraps a generator in a lock, because one thread may close it while another still reads it for a cancelled request."""

    def __init__(self, generator: Generator[bytes, None, None]) -> None:
        self._generator = generator
        self._lock = threading.Lock()

    def read(self) -> bytes:
        gathered = bytearray()
        with self._lock:
            for block in self._generator:
                gathered += block
                if len(gathered) >= _BLOCK:
                    break
        return bytes(gathered)

    def close(self) -> None:
        with self._lock:
            self._generator.close()


class _ClosingStream(Stream):
    """A stream that always closes its generator, which may hold a database snapshot, a file or a connection.

    Litestar would leave an unfinished generator to the garbage collector.
    """

    close: Callable[[], Awaitable[object]]

    def to_asgi_response(self, *arguments: Any, **options: Any) -> Any:
        # The route's media type is only a general one, for the OpenAPI schema.
        options["media_type"] = self.media_type
        respond = super().to_asgi_response(*arguments, **options)

        async def respond_and_close(scope: Any, receive: Any, send: Any) -> None:
            try:
                await respond(scope, receive, send)
            finally:
                await self.close()

        return respond_and_close


async def streamed(
    pool: Pool,
    generator: Generator[bytes, None, None],
    media_type: str,
    headers: dict[str, str],
    status: int = 200,
) -> Stream:
    """Returns a streaming reply.

    The first block is read before the status is sent, so an early failure gets a normal error reply.
    """
    blocks = _Blocks(generator)
    first = await pool.run(blocks.read)

    async def all_blocks() -> AsyncGenerator[bytes, None]:
        block = first
        while block:
            yield block
            block = await pool.run(blocks.read)

    stream = _ClosingStream(all_blocks(), media_type=media_type, headers=headers, status_code=status)
    stream.close = partial(pool.run, blocks.close)
    return stream


def event_stream(events: AsyncGenerator[tuple[str, object], None]) -> Stream:
    """Returns a reply of server-sent events, each given as its name and its JSON data."""
    lines = (
        b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data)) async for name, data in events
    )
    # The second header stops nginx from holding the events back.
    headers = {"cache-control": "no-store", "x-accel-buffering": "no"}
    stream = _ClosingStream(lines, media_type="text/event-stream", headers=headers)
    stream.close = events.aclose
    return stream
