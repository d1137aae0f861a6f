"""ZIP archives."""

import stat
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from app.media.formats.archives import ArchiveReader, blocks
from app.media.formats.packages import open_zip
from app.media.reader import Member
from app.runtime.blobs import checked
from app.runtime.limits import Limits
from index.errors import InvalidInput

_ENCRYPTED, _UTF8 = 0x1, 0x800  # Flags.


class ZipReader(ArchiveReader):
    def sizes(self, path: Path, limits: Limits) -> Iterator[int]:
        with checked(path) as file, open_zip(file) as zipped:
            yield from (each.file_size for each in _files(zipped))

    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        with checked(path) as file, open_zip(file) as zipped:
            for each in _files(zipped):
                yield Member(_name(each), partial(_blocks, file, zipped, each))


def _files(zipped: zipfile.ZipFile) -> Iterator[zipfile.ZipInfo]:
    named = (each for each in zipped.infolist() if each.filename and not each.is_dir())
    return (each for each in named if not stat.S_ISLNK(each.external_attr >> 16 & 0xFFFF))


def _name(member: zipfile.ZipInfo) -> str:
    """Returns the member's name, as UTF-8 if it decodes so. macOS and Linux write UTF-8 names without setting the flag."""
    if not member.flag_bits & _UTF8:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _blocks(file: BinaryIO, zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    if member.flag_bits & _ENCRYPTED:
        raise InvalidInput("It is encrypted. Pack it again with no password.")
    return blocks(file, partial(zipped.open, member))


READER = ZipReader()
