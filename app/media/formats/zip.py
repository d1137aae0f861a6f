"""ZIP archives."""

import re
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from app.media import text
from app.media.formats.archives import ArchiveReader, blocks
from app.media.formats.packages import open_zip
from app.media.reader import Member
from app.runtime.blobs import checked
from app.runtime.limits import Limits
from index.errors import InvalidInput

_ENCRYPTED, _UTF8 = 0x1, 0x800  # Flags.
_UNICODE_PATH = 0x7075  # The extra field in which WinZip, 7-Zip and Info-ZIP repeat a name as UTF-8.
# Windows writes names in the DOS code page of its language, and the archive does not say which.
_DOS_CODE_PAGES = re.findall(
    r"\S+", "cp437 cp850 cp852 cp857 cp866 cp737 cp862 cp720 cp775 cp874 cp932 cp949 gb18030 big5hkscs"
)
# What Western names do not have in code page 437, which is ZIP's own: two accented letters in a row, or lines and symbols.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{2}|[\xa9-\xe0\xe2-\xff]")


class ZipReader(ArchiveReader):
    def sizes(self, path: Path, limits: Limits) -> Iterator[int]:
        with checked(path) as file, open_zip(file) as zipped:
            yield from (each.file_size for each in _files(zipped))

    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        with checked(path) as file, open_zip(file) as zipped:
            files = list(_files(zipped))
            for each, name in zip(files, _names(files), strict=True):
                yield Member(name, partial(_blocks, file, zipped, each))


def _files(zipped: zipfile.ZipFile) -> Iterator[zipfile.ZipInfo]:
    named = (each for each in zipped.infolist() if each.filename and not each.is_dir())
    return (each for each in named if not stat.S_ISLNK(each.external_attr >> 16 & 0xFFFF))


def _names(files: Sequence[zipfile.ZipInfo]) -> list[str]:
    """Returns the members' names. Those in an old code page are judged together, because one name is too short to tell it."""
    names = list(map(_stated_name, files))
    old = b"\n".join(name for name in names if isinstance(name, bytes))
    encoding = text.encoding_of(old, _DOS_CODE_PAGES) if _NOT_WESTERN.search(old) else "cp437"
    return [name.decode(encoding, "replace") if isinstance(name, bytes) else name for name in names]


def _stated_name(member: zipfile.ZipInfo) -> str | bytes:
    """Returns the member's name if it is in Unicode, and otherwise its bytes."""
    if member.flag_bits & _UTF8:
        return member.filename
    written, extra = member.orig_filename.encode("cp437"), member.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        # The checksum shows that no older program has renamed the member since.
        if kind == _UNICODE_PATH and field[5:] and field[:5] == struct.pack("<BI", 1, zlib.crc32(written)):
            return field[5:].decode(errors="replace")
    with suppress(UnicodeError):  # macOS and Linux write UTF-8 without setting the flag.
        return written.decode()
    return written


def _blocks(file: BinaryIO, zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    if member.flag_bits & _ENCRYPTED:
        raise InvalidInput("It is encrypted. Pack it again with no password.")
    return blocks(file, partial(zipped.open, member))


READER = ZipReader()
