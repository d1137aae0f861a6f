"""Holds a request's files on the data folder's disk until they are stored or dropped."""

import hashlib
import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from app.runtime.blobs import Blob, opened, size_of
from app.runtime.limits import Limits
from index.errors import TooLarge
from index.storage.database import needing_space

_BLOCK = 1 << 20


@dataclass(frozen=True)
class StagedFile:
    path: Path
    sha256: str
    size: int


class Staging:
    def __init__(self, parent: Path, limits: Limits) -> None:
        self.files: dict[str, Path] = {}
        self._folder = parent / secrets.token_hex(8)
        self._limits = limits
        self._inner: list[Staging] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self.files.clear()

    def inner(self) -> "Staging":
        """Returns a separate staging area, for files that are to be discarded before this one's files."""
        inner = Staging(self._folder.parent, self._limits)
        self._inner = [*(each for each in self._inner if each.files), inner]
        return inner

    def locate(self, sha256: str) -> Path:
        """Returns the path of the file with this hash, in this staging area or one made by `inner`."""
        return next(each.files[sha256] for each in (*reversed(self._inner), self) if sha256 in each.files)

    def new_path(self) -> Path:
        """Returns a new random path in the staging folder. A name that a client chose is never used."""
        with needing_space():
            self._folder.mkdir(exist_ok=True)
        return self._folder / secrets.token_hex(8)

    def check_size(self, size: int) -> None:
        if size > self._limits.file_bytes:
            raise TooLarge(f"The file has {size:,} bytes or more, {self._limits.over('file_bytes')}.")

    def add(self, blob: Blob) -> StagedFile:
        """Copies a blob into the staging folder. A local file is copied too, so that it cannot change after it is hashed."""
        self.check_size(size_of(blob))
        with opened(blob) as source:
            return self.add_blocks(iter(lambda: source.read(_BLOCK), b""))

    def add_blocks(self, blocks: Iterable[bytes]) -> StagedFile:
        with Upload(self) as upload:
            for block in blocks:
                upload.write(block)
            return upload.finish()


class Upload:
    """Writes one file into the staging folder block by block, hashing it and checking its size on the way."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._path = staging.new_path()
        self._digest = hashlib.sha256()
        self._size = 0
        with needing_space():
            self._file: BinaryIO = self._path.open("wb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with needing_space():
            self._file.close()

    def write(self, block: bytes | bytearray) -> None:
        self._size += len(block)
        self._staging.check_size(self._size)
        self._digest.update(block)
        with needing_space():
            self._file.write(block)

    def finish(self) -> StagedFile:
        self.__exit__()
        sha256 = self._digest.hexdigest()
        return StagedFile(self._staging.files.setdefault(sha256, self._path), sha256, self._size)
