"""Replies that are produced a block at a time, off the event loop."""

from collections.abc import AsyncGenerator, Generator

from litestar.response import Stream

from app.threads import TRANSFERS

_BLOCK = 1 << 18


def _next_block(blocks: Generator[bytes, None, None]) -> bytes:
    gathered = bytearray()
    for block in blocks:
        gathered += block
        if len(gathered) >= _BLOCK:
            break
    return bytes(gathered)


async def streamed(
    blocks: Generator[bytes, None, None], media_type: str, headers: dict[str, str], status: int = 200
) -> Stream:
    """The first block is made before the status goes out, so that an early fault is an ordinary error."""
    first = await TRANSFERS.run(_next_block, blocks)

    async def rest() -> AsyncGenerator[bytes, None]:
        try:
            block = first
            while block:
                yield block
                block = await TRANSFERS.run(_next_block, blocks)
        finally:
            blocks.close()

    return Stream(rest(), media_type=media_type, headers=headers, status_code=status)
