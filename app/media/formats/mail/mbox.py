"""Mailboxes: messages one after another, each below a line that starts with "From "."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from app.media.formats.archives import BLOCK, ArchiveReader
from app.media.formats.known import MAILBOX_LINE
from app.media.member_names import hashed_name
from app.media.reader import Member
from app.runtime.blobs import opened
from app.runtime.limits import Limits
from index.errors import InvalidInput

# A message with no headers is recognised only below a line that ends in a year.
_LINE = rb"(?:%s)(?:(?=[\w-]+:)|(?<=:\d\d \d{4}\n)(?=\n))" % MAILBOX_LINE
_START, _NEXT = re.compile(_LINE), re.compile(rb"\n" + _LINE)
_MESSAGE_ID = re.compile(rb"(?im)^message-id:\s*(\S+)")
# Thunderbird flags a deleted message, and keeps it until the mailbox is compacted.
_DELETED = re.compile(rb"(?m)^X-Mozilla-Status: [0-9a-f]{3}[89a-f]")
_OVERLAP = 512


class MailboxReader(ArchiveReader):
    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        """Yields the messages. Each is named by a hash of its Message-ID, so that deleting one does not rename the others."""
        numbers = count(1)
        with opened(path) as saved:
            file = saved if b"\n" in saved.read(_OVERLAP) else io.BufferedReader(_WithLineFeeds(saved))
            file.seek(0)
            for start, end in _bounds(file):
                file.seek(start)
                head = file.read(min(end - start, 1 << 16))
                headers = re.split(rb"\n\r?\n", head, maxsplit=1)[0]
                if not _DELETED.search(headers):
                    identity = found[1] if (found := _MESSAGE_ID.search(headers)) else head
                    name = hashed_name(identity, "txt" if head.startswith(b"\n") else "eml")
                    yield Member(name, partial(_blocks, file, start, end), {"message": next(numbers)})


class _WithLineFeeds(io.RawIOBase):
    """Shows a file whose lines end in CR, as on an old Mac, with LF in their place. Every offset stays the same."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        block = self._file.read(len(buffer)).replace(b"\r", b"\n")
        buffer[: len(block)] = block
        return len(block)


def _bounds(file: BinaryIO) -> Iterator[tuple[int, int]]:
    """Yields each message's start and end offsets.

    Python's `mailbox` needs a path, and splits at any line that starts with "From ".
    """
    head = file.read(_OVERLAP)
    if not (first := _START.match(head, len(head) - len(head.lstrip(b"\xef\xbb\xbf\r\n")))):
        raise InvalidInput('The mailbox does not begin with a "From " line.')
    start = position = first.end()
    while True:
        file.seek(position)
        block = file.read(BLOCK)
        for line in _NEXT.finditer(block):
            yield start, position + line.start()
            start = position + line.end()
        if len(block) < BLOCK:
            # The final newline is left out, as for the other messages, so that this message's bytes stay the same when
            # another message is appended.
            yield start, max(start, position + len(block.removesuffix(b"\n")))
            return
        position = max(start, position + BLOCK - _OVERLAP)


def _blocks(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    file.seek(start)
    while (left := end - file.tell()) > 0 and (block := file.read(min(BLOCK, left))):
        block += file.readline(min(BLOCK, left - len(block)))
        yield re.sub(rb"(?m)^>(>*From )", rb"\1", block)


READER = MailboxReader()
