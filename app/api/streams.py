"""Replies that are produced a block at a time, off the event loop."""

import threading
from collections.abc import AsyncGenerator, Generator
from typing import Any

from litestar.response import Stream

from app.runtime.threads import TRANSFERS, Pool

_BLOCK = 1 << 18


class _Blocks:
    """A generator that one thread may close while another, whose caller has gone, still advances it."""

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
    """Litestar leaves an unfinished iterator to the garbage collector, and ours hold snapshots and files."""

    blocks: _Blocks
    pool: Pool

    def to_asgi_response(self, *arguments: Any, **options: Any) -> Any:
        options["media_type"] = self.media_type  # The route's is only the general one, for the schema.
        respond = super().to_asgi_response(*arguments, **options)

        async def respond_and_close(scope: Any, receive: Any, send: Any) -> None:
            try:
                await respond(scope, receive, send)
            finally:
                await self.pool.run(self.blocks.close)

        return respond_and_close


async def streamed(
    generator: Generator[bytes, None, None],
    media_type: str,
    headers: dict[str, str],
    status: int = 200,
    pool: Pool = TRANSFERS,
) -> Stream:
    """The first block is made before the status goes out, so that an early fault is an ordinary error."""
    blocks = _Blocks(generator)
    first = await pool.run(blocks.read)

    async def all_blocks() -> AsyncGenerator[bytes, None]:
        block = first
        while block:
            yield block
            block = await pool.run(blocks.read)

    stream = _ClosingStream(all_blocks(), media_type=media_type, headers=headers, status_code=status)
    stream.blocks, stream.pool = blocks, pool
    return stream
