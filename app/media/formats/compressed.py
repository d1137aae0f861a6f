"""One file that gzip, bzip2 or xz has compressed. If that file is a tar archive, its members are yielded directly."""

import bz2
import gzip
import lzma
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from app.media.formats import known, tar
from app.media.formats.archives import ArchiveReader, blocks
from app.media.formats.packages import reading
from app.media.reader import Member
from app.runtime.blobs import checked, size_of
from app.runtime.limits import Limits

_OPENERS: dict[bytes, Any] = {b"\x1f": gzip.open, b"B": bz2.open, b"\xfd": lzma.open}


class CompressedReader(ArchiveReader):
    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        with checked(path) as file:
            opener = _OPENERS[file.read(1)]
            file.seek(0)
            with reading("compressed file"):
                content = opener(file)
                is_tar = re.match(known.TAR_START, content.read(512), re.DOTALL)
                content.seek(0)
            if is_tar:
                yield from tar.members_of(content, file, size_of(path), limits)
            else:
                name = re.sub(r"(?i)\.(gz|bz2|xz)$", "", filename.rpartition("/")[2])
                yield Member(name, partial(blocks, file, lambda: content))


READER = CompressedReader()
