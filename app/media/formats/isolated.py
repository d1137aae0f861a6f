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
from app.media.reader import Decoder, Facts, Reader, Row, Section, Table
from index.errors import InvalidInput

if TYPE_CHECKING:
    from PIL import Image

    from index.records import Span
    from index.vectors import Floats

T = TypeVar("T")

_ROWS_AT_ONCE = 500
_children = ChildPool(children=8, memory_bytes=768 << 20, cpu_seconds=120)
_held: list[Decoder] = []  # In a child, the one that its lease has opened.


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except Stopped as error:
        raise InvalidInput(f"The file cannot be read: the reader {error}.") from error


def run(function: Callable[..., T], *arguments: object) -> T:
    with _blaming_the_file():
        return _children.run(function, *arguments)


def _stream(function: Callable[..., Iterator[T]], *arguments: object) -> Generator[T, None, None]:
    with _blaming_the_file():
        yield from _children.stream(function, *arguments)


class IsolatedReader(Reader):
    """Members are not read through it: they come from Python's own modules."""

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


class _IsolatedDecoder:
    def __init__(self, media_type: str, path: Path, limits: Limits) -> None:
        self._file = media_type, path, limits
        self._lease: Lease | None = None

    def picture(self, span: Span | None) -> Image.Image:
        picture: Image.Image = self._decoded("picture", span)
        return picture

    def sound(self, span: Span | None) -> Floats:
        samples: Floats = self._decoded("sound", span)
        return samples

    def close(self) -> None:
        lease, self._lease = self._lease, None
        if lease:
            with closing(lease), suppress(Stopped, ChildProcessError):
                lease.run(_release)

    def _decoded(self, method: str, span: Span | None) -> Any:
        self._lease = self._lease or Lease(_children)
        with _blaming_the_file():
            return self._lease.run(_decode, *self._file, method, span)


class _IsolatedTable:
    """The child that has counted the rows goes on to give them."""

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


def _call(media_type: str, method: str, *arguments: object) -> Any:
    return getattr(by_type(media_type).reader, method)(*arguments)


def _decode(media_type: str, path: Path, limits: Limits, method: str, span: Span | None) -> Any:
    if not _held:
        _held.append(by_type(media_type).reader.decoder(path, limits))
        child.stay(True)
    return getattr(_held[0], method)(span)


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
