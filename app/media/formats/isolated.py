"""A reader that runs in child processes, where a crash or a hang in native code costs only its own file."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from app.limits import Limits
from app.media import child
from app.media.formats.known import by_type
from app.media.isolation import ChildPool, Lease, Stopped
from app.media.reader import Decoder, Facts, Member, Reader, Row, Section, Table
from index.errors import InvalidInput

if TYPE_CHECKING:
    from PIL import Image

    from index.records import Metadata, Span
    from index.vectors import Floats

T = TypeVar("T")

MEMORY_BYTES, CPU_SECONDS = 768 << 20, 120
_ROWS_AT_ONCE = 500
_children = ChildPool(children=8, memory_bytes=MEMORY_BYTES, cpu_seconds=CPU_SECONDS)
_held: list[Decoder] = []  # In a child, the one that its lease has opened.


@contextmanager
def blaming_the_file() -> Iterator[None]:
    try:
        yield
    except Stopped as error:
        raise InvalidInput(f"The file cannot be read: the reader {error}.") from error


def run(function: Callable[..., T], *arguments: object) -> T:
    with blaming_the_file():
        return _children.run(function, *arguments)


def stream(function: Callable[..., Iterator[T]], *arguments: object) -> Generator[T, None, None]:
    with blaming_the_file():
        yield from _children.stream(function, *arguments)


class IsolatedReader(Reader):
    def __init__(self, media_type: str) -> None:
        self._type = media_type

    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        facts: Facts = run(_call, self._type, "facts", path.absolute(), media_type, limits)
        return facts

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        return stream(_call, self._type, "sections", path.absolute(), limits)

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


def members(listing: Callable[[], Iterator[Member]]) -> Iterator[Member]:
    """`listing` runs in a child, which unpacks each block when it is asked for."""
    lease, stopped = Lease(_children), list[Stopped]()

    def resume(function: Callable[..., T], *arguments: object) -> T:
        with blaming_the_file():
            if stopped:  # The members that follow cannot be reached either.
                raise stopped[0]
            try:
                return lease.resume(function, *arguments)
            except Stopped as error:
                stopped.append(error)
                raise

    def blocks() -> Iterator[bytes]:
        block = resume(_Listing.first_block)
        while block is not None:
            yield block
            block = resume(_Listing.next_block)

    try:
        with blaming_the_file():
            found = lease.run(_Listing.first_member, listing)
        while found:
            yield Member(found[0], blocks, found[1])
            found = resume(_Listing.next_member)
    finally:
        with closing(lease), suppress(Stopped):
            lease.resume(_Listing.release)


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
    """The child that has counted the rows goes on to give them."""

    def __init__(self, *arguments: object) -> None:
        self._arguments = arguments
        self._unread: Iterator[Any] | None = stream(_count_and_rows, *arguments)
        self._count: int = next(self._unread)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Row]:
        unread, self._unread = self._unread, None
        for rows in unread or islice(stream(_count_and_rows, *self._arguments), 1, None):
            yield from rows


class _Listing:
    """In a child, the archive that its lease has opened."""

    members: Iterator[Member] = iter(())
    member: Member | None = None
    blocks: Iterator[bytes] = iter(())

    @classmethod
    def first_member(cls, listing: Callable[[], Iterator[Member]]) -> tuple[str, Metadata] | None:
        child.stay(True)
        cls.members = listing()
        return cls.next_member()

    @classmethod
    def next_member(cls) -> tuple[str, Metadata] | None:
        cls.blocks = iter(())
        cls.member = next(cls.members, None)
        return (cls.member.name, cls.member.about) if cls.member else None

    @classmethod
    def first_block(cls) -> bytes | None:
        assert cls.member
        cls.blocks = cls.member.blocks()
        return cls.next_block()

    @classmethod
    def next_block(cls) -> bytes | None:
        return next(cls.blocks, None)

    @classmethod
    def release(cls) -> None:
        child.stay(False)
        cls.blocks, cls.member, cls.members = iter(()), None, iter(())


def _sizes(media_type: str, path: Path, limits: Limits) -> list[int]:
    """Past the limit, one more is enough to refuse the archive."""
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
