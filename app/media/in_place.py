"""Opens the files of watched folders: only inside the allowed folders, only if unchanged, and with a timeout."""

import errno
import io
import operator
import os
import stat
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PosixPath
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar

from index.records.file_versions import Version, version_of

T = TypeVar("T")

PATIENCE_SECONDS = 10.0
NO_ANSWER = "The folder does not answer. Its drive or network share may have hung."
_CHANGED = "A watched file has changed or gone since it was read."
_BUFFER = 1 << 18
_LARGEST_COPIED = 128 << 20
_PASSING_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)


class Unavailable(OSError):
    """A watched file cannot be read for now. This is an OSError, so that no reader reports it as a damaged file."""


class FileChanged(Unavailable):
    """A watched file has changed or gone, so its bytes may not be those that its items were made from."""


def file_changed() -> FileChanged:
    return FileChanged(errno.ESTALE, _CHANGED)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@dataclass(frozen=True)
class Allowed:
    """The folders that may be read, as real paths."""

    folders: tuple[str, ...]
    data: str  # The server's data folder. It is excluded even if it lies inside an allowed folder.

    def __contains__(self, real_path: str) -> bool:
        return any(is_within(real_path, each) for each in self.folders) and not is_within(
            real_path, self.data
        )


def open_without_links(real_path: str, flags: int = 0) -> int:
    """Opens a file for reading, one path component at a time, so that a symlink swapped in anywhere on the path is an error."""
    *above, name = real_path.split("/")[1:]
    descriptor = os.open("/", _PASSING_THROUGH)
    try:
        for directory in above:
            outer, descriptor = descriptor, os.open(directory, _PASSING_THROUGH, dir_fd=descriptor)
            os.close(outer)
        # Without O_NONBLOCK, opening a named pipe would wait for a writer.
        flags |= os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        return os.open(name or ".", flags, dir_fd=descriptor)
    finally:
        os.close(descriptor)


class Caller(Protocol):
    def __call__(self, function: Callable[..., T], /, *arguments: Any) -> T: ...


class Impatient:
    """Runs calls that may hang, each in a thread that is abandoned on timeout. While one hangs, new calls fail at once."""

    def __init__(self) -> None:
        self._overdue: set[Future[Any]] = set()

    @property
    def is_hung(self) -> bool:
        return bool(self._overdue)

    def __call__(self, function: Callable[..., T], /, *arguments: Any) -> T:
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(function(*arguments))
            except Exception as error:
                result.set_exception(error)

        if not self.is_hung:
            threading.Thread(target=run, name="mount", daemon=True).start()
            if wait([result], PATIENCE_SECONDS).done:
                return result.result()
            self._overdue.add(result)
            result.add_done_callback(self._overdue.discard)
        raise Unavailable(errno.EHOSTDOWN, NO_ANSWER)


class _Descriptor:
    """A file descriptor that is closed when its last reference goes, so that its number is not reused under a hung read."""

    def __init__(self, number: int) -> None:
        self.number = number

    def __del__(self) -> None:
        with suppress(OSError):
            os.close(self.number)


class _Reading(io.RawIOBase):
    def __init__(self, path: str, version: Version, allowed: Allowed, call: Caller) -> None:
        self._version, self._call, self._offset = version, call, 0
        self._held: list[_Descriptor] = []
        self._held.append(self._guarded(self._open, path, allowed))

    def _guarded(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return self._call(function, *arguments)
        except Unavailable:
            raise
        except OSError as error:
            if error.errno in _NOT_THERE:
                raise file_changed() from error
            raise Unavailable(error.errno, f"A watched file cannot be read: {error.strerror}.") from error

    def _open(self, path: str, allowed: Allowed) -> _Descriptor:
        if (real_path := os.path.realpath(path)) not in allowed:
            raise file_changed()
        descriptor = _Descriptor(open_without_links(real_path))
        self._check(descriptor)
        return descriptor

    def _check(self, descriptor: _Descriptor) -> None:
        status = os.fstat(descriptor.number)
        if not stat.S_ISREG(status.st_mode) or not version_of(status).is_like(self._version):
            raise file_changed()

    def _read(self, descriptor: _Descriptor, size: int, offset: int) -> bytes:
        block = os.pread(descriptor.number, size, offset)
        self._check(descriptor)
        return block

    def readinto(self, buffer: Any) -> int:
        if self._offset >= self._version.size:
            return 0
        block = self._guarded(self._read, self._held[0], len(buffer), self._offset)
        buffer[: len(block)] = block
        self._offset += len(block)
        return len(block)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._offset, self._version.size)[whence]) < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._offset = position
        return position

    def fileno(self) -> int:
        """Returns the descriptor only for a huge file, so that smaller files are copied into memory and not mapped.

        libtiff crashes if a file that it has mapped is cut short.
        """
        if self._version.size <= _LARGEST_COPIED:
            raise io.UnsupportedOperation
        return self._held[0].number

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        super().close()
        try:
            if self._held:
                self._call(self._held.clear)  # Closing can hang too.
        except Unavailable:
            threading.Thread(target=self._held.clear, name="mount", daemon=True).start()


class InPlaceFile(PosixPath):
    """One version of a watched file, for readers that take a path. Every read checks that version."""

    version: Version
    allowed: Allowed
    call: Caller
    content: bytes | None  # Set by `load`. The file is then not opened again.

    def open(self, *_: Any, **__: Any) -> Any:
        if self.content is not None:
            return io.BytesIO(self.content)
        return io.BufferedReader(_Reading(str(self), self.version, self.allowed, self.call), _BUFFER)

    def load(self) -> None:
        """Reads the whole file into memory in one call.

        Readers open a file several times, and each call to a mount may take a thread.
        """

        def read() -> bytes:
            with io.BufferedReader(_Reading(str(self), self.version, self.allowed, operator.call)) as file:
                return file.read()

        self.content = self.call(read)

    def stat(self, **_: Any) -> Any:
        size, modified, changed, inode = self.version
        return SimpleNamespace(st_size=size, st_mtime_ns=modified, st_ctime_ns=changed, st_ino=inode)

    def exists(self, **_: Any) -> bool:
        return True

    def absolute(self) -> "InPlaceFile":
        return self

    def __reduce__(self) -> Any:
        """Pickles the version and the allowed folders too, so that a reader's child process makes the same checks."""
        return in_place, (str(self), self.version, self.allowed)


def in_place(path: str, version: Version, allowed: Allowed, call: Caller | None = None) -> InPlaceFile:
    file = InPlaceFile(path)
    file.version, file.allowed, file.call, file.content = version, allowed, call or Impatient(), None
    return file
