"""What the readers of archives share."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from app.media.formats.packages import reading
from app.media.reader import Facts, Reader
from app.runtime.blobs import raise_read_fault
from app.runtime.limits import Limits
from index.errors import TooLarge

BLOCK = 1 << 20
# The limit on the compression ratio does not apply up to this unpacked size, which is cheap to handle.
_ANY_RATIO_BYTES = 64 << 20


class Bomb(TooLarge):
    """An archive unpacks to too many bytes. This fails the outermost file, whereas any other fault fails only one member."""


class ArchiveReader(Reader):
    """The base of the readers of archives. An archive does not become an item; its members do."""

    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        return Facts(media_type, None, "text", 1)


def blocks(archive: BinaryIO, open_member: Callable[[], Any]) -> Iterator[bytes]:
    """Yields a member's bytes.

    If reading the `checked` archive failed, the disk's error is raised, and not a report of damage.
    """
    try:
        with reading("packed file"):
            member = open_member()
            yield from iter(lambda: member.read(BLOCK), b"")
    finally:
        raise_read_fault(archive)


def check_unpacked(unpacked: int, packed: int, limits: Limits) -> None:
    if unpacked > limits.archive_bytes:
        raise Bomb(f"It unpacks to {unpacked:,} bytes or more, {limits.over('archive_bytes')}.")
    if unpacked > max(_ANY_RATIO_BYTES, limits.archive_ratio * packed):
        raise Bomb(
            f"It unpacks to {unpacked:,} bytes or more, which is {unpacked // packed:,} times its size and "
            f"{limits.over('archive_ratio')}."
        )
