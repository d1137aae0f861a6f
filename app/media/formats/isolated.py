"""Runs a reader in child processes, so that a crash or a hang in native code fails only the file being read."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from app.media import child
from app.media.formats.known import by_type
from app.media.isolation import ChildPool, Lease, Stopped
from app.media.reader import Decoder, Facts, Member, Reader, Row, Section, Table
from app.runtime.limits import Limits
from index.errors import InvalidInput

if TYPE_CHECKING:
    from PIL import Image

    from index.records.types import Span
    from index.vectors import Floats

T = TypeVar("T")

MEMORY_BYTES, CPU_SECONDS = 768 << 20, 120
_ROWS_AT_ONCE = 500
_children = ChildPool(children=8, memory_bytes=MEMORY_BYTES, cpu_seconds=CPU_SECONDS)
_held: list[Decoder] = []  # In a child process, the decoder that is open for the current lease.


@contextmanager
def blaming_the_file() -> Iterator[None]:
    try:
        yield
    except Stopped as error:
        raise InvalidInput(f"The file cannot be read: the reader {error}.") from error


def run(function: Callable[..., T], *arguments: object) -> T:
    with blaming_the_file():
        return _children.run(function, *arguments)


def _stream(function: Callable[..., Iterator[T]], *arguments: object) -> Generator[T, None, None]:
    with blaming_the_file():
        yield from _children.stream(function, *arguments)


class IsolatedReader(Reader):
    def __init__(self, media_type: str) -> None:
        self._type = media_type

    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        facts: Facts = run(_call, self._type, "facts", path.absolute(), media_type, limits)
        return facts

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        return _stream(_call, self._type, "sections", path.absolute(), limits)

    def decoder(self, path: Path, limits: Limits) -> Decoder:
        return _IsolatedDecoder(self._type, path.absolute(), limits)

    def preview(self, path: Path, limits: Limits, pixels: int, page: int, seconds: float) -> Image.Image:
        picture: Image.Image = run(
            _call, self._type, "preview", path.absolute(), limits, pixels, page, seconds
        )
        return picture

    def table(
        self, path: Path, media_type: str, limits: Limits, text_field: str | None, id_field: str | None
    ) -> Table:
        return _IsolatedTable(path.absolute(), media_type, limits, text_field, id_field)

    def sizes(self, path: Path, limits: Limits) -> Iterator[int]:
        return iter(run(_sizes, self._type, path.absolute(), limits))


def members(listing: Callable[[], Iterator[Member]], packed: int, limits: Limits) -> Iterator[Member]:
    """Yields the members from `listing`, which runs in a child. The child unpacks only as far ahead as the pipe can buffer."""
    from app.media.formats.archives import check_unpacked

    with closing(_stream(_members_and_blocks, listing)) as values:
        passed = 0
        for name, about in values:
            content = _Content(values)
            yield Member(name, content.blocks, about)
            # Bytes that the caller skipped are counted here, since the caller counts only the bytes that it reads.
            for block in content.rest():
                passed += len(block)
                check_unpacked(passed, packed, limits)


class _Content:
    """Reads one member's blocks from the stream that `_members_and_blocks` yields."""

    def __init__(self, values: Iterator[Any]) -> None:
        self._values = values
        self._is_finished = False
        self._own_fault: InvalidInput | None = None
        self._archive_fault: Exception | None = None

    def blocks(self) -> Iterator[bytes]:
        yield from self.rest()
        if self._own_fault:
            raise self._own_fault

    def rest(self) -> Iterator[bytes]:
        # The error is raised again: the caller blamed this member for it, but all later members are lost too.
        if self._archive_fault:
            raise self._archive_fault
        while not self._is_finished:
            try:
                value = next(self._values)
            except Exception as error:
                self._archive_fault = error
                raise
            if isinstance(value, bytes):
                yield value
            else:
                self._is_finished, self._own_fault = True, value


class _IsolatedDecoder:
    def __init__(self, media_type: str, path: Path, limits: Limits) -> None:
        self._file = media_type, path, limits
        self._lease: Lease | None = None

    def picture(self, span: Span | None) -> Image.Image:
        picture: Image.Image = self._decoded("picture", span)
        return picture

    def from_picture(self, span: Span | None, function: Callable[[Image.Image], T]) -> T:
        result: T = self._decoded("from_picture", span, function)
        return result

    def sound(self, span: Span | None) -> Floats:
        samples: Floats = self._decoded("sound", span)
        return samples

    def close(self) -> None:
        lease, self._lease = self._lease, None
        if lease:
            with closing(lease), suppress(Stopped, ChildProcessError):
                lease.run(_release)

    def _decoded(self, method: str, *arguments: object) -> Any:
        self._lease = self._lease or Lease(_children)
        with blaming_the_file():
            return self._lease.run(_decode, *self._file, method, *arguments)


class _IsolatedTable:
    """A table that is read in a child. The first iteration reuses the child that counted the rows."""

    def __init__(self, *arguments: object) -> None:
        self._arguments = arguments
        self._unread: Iterator[Any] | None = _stream(_count_and_rows, *arguments)
        self._count: int = next(self._unread)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Row]:
        unread, self._unread = self._unread, None
        for rows in unread or islice(_stream(_count_and_rows, *self._arguments), 1, None):
            yield from rows


def _members_and_blocks(listing: Callable[[], Iterator[Member]]) -> Iterator[Any]:
    """For each member: its name and facts, its blocks, and last its fault or None."""
    for member in listing():
        yield member.name, member.about
        try:
            yield from member.blocks()
        except InvalidInput as fault:
            yield fault
        else:
            yield None


def _sizes(media_type: str, path: Path, limits: Limits) -> list[int]:
    """Returns the members' declared sizes.

    It stops at one more member than the limit, which is enough to refuse the archive.
    """
    return list(islice(by_type(media_type).reader.sizes(path, limits), limits.archive_members + 1))


def _call(media_type: str, method: str, *arguments: object) -> Any:
    return getattr(by_type(media_type).reader, method)(*arguments)


def _decode(media_type: str, path: Path, limits: Limits, method: str, *arguments: object) -> Any:
    if not _held:
        _held.append(by_type(media_type).reader.decoder(path, limits))
        child.stay(True)
    return getattr(_held[0], method)(*arguments)


def _release() -> None:
    child.stay(False)
    if _held:
        _held.pop().close()


def _count_and_rows(path: Path, media_type: str, *arguments: Any) -> Iterator[Any]:
    table = by_type(media_type).reader.table(path, media_type, *arguments)
    yield len(table)
    rows = iter(table)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        yield some
