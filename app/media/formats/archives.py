"""What the readers of archives share."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from app.media.formats.packages import reading
from app.media.kinds import raise_read_fault
from app.media.reader import Facts, Reader
from app.runtime.limits import Limits
from index.errors import TooLarge

BLOCK = 1 << 20
_ANY_RATIO_BYTES = 64 << 20  # Less than this is cheap, however well it is packed.


class Bomb(TooLarge):
    """It refuses the outermost file, where any other fault costs one member."""


class ArchiveReader(Reader):
    """An archive is no item itself: its members are."""

    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        return Facts(media_type, None, "text", 1)


def blocks(archive: BinaryIO, open_member: Callable[[], Any]) -> Iterator[bytes]:
    """A fault of the disk under the `watched` archive is not taken for damage."""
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
