"""Finds the file behind a hit, and its thumbnails. These calls block."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

from app.media import thumbnails
from app.media.in_place import FileChanged, Unavailable
from app.service import Service
from index.errors import FolderUnavailable, NotAllowed, NotFound
from index.filters.reach import Reach
from index.records import confinement, reuse
from index.records.types import Span, box_of

_BLOCK = 1 << 18


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except FileChanged:
        raise NotFound("This file has changed or gone since it was found. Search again.") from None
    except Unavailable as error:
        raise FolderUnavailable(f"This file cannot be reached. {error.strerror}") from None
    except FileNotFoundError:
        raise NotFound("This file has been deleted.") from None


def check_reach(service: Service, reach: Reach | None, item: int) -> None:
    with service.store.database.read() as db:
        if not (reach and confinement.reaches_item(db, reach, item)):
            raise NotAllowed("The link's key may no longer open this file. Search again.", "item")


def _check_stored(service: Service, sha256: str) -> None:
    with explained(), service.store.database.read() as db:
        if not reuse.has_item(db, sha256):
            raise FileNotFoundError


def original(service: Service, sha256: str) -> tuple[Path, int]:
    """Returns the path and size of the original file that has this hash."""
    _check_stored(service, sha256)
    with explained():
        path = service.locate(sha256)
        return path, path.stat().st_size


def file_blocks(path: Path, start: int, end: int) -> Generator[bytes, None, None]:
    with explained(), path.open("rb") as file:
        file.seek(start)
        for offset in range(start, end, _BLOCK):
            yield file.read(min(_BLOCK, end - offset))


def stored_tile(service: Service, sha256: str) -> bytes | None:
    """Never touches a watched folder, so that a grid is quick even while that folder's disk sleeps."""
    _check_stored(service, sha256)
    return service.store.tiles.get(sha256)


def tile(service: Service, sha256: str) -> bytes:
    """Returns the file's tile, which is made and stored if need be."""
    store = service.store
    if stored := store.tiles.get(sha256):
        return stored
    path, _ = original(service, sha256)
    with explained():
        made = thumbnails.tile(path, service.limits, store.thumbnails.get(sha256, thumbnails.GLANCE_VARIANT))
    store.tiles.put(sha256, made)
    store.release_thumbnails({sha256})  # Its item may have been deleted meanwhile.
    return made


def thumbnail(service: Service, sha256: str, media_type: str, pixels: int, span: Span) -> bytes:
    """Returns a thumbnail, from the cache if possible. A cached one is served even while its folder is unavailable."""
    figure = f"picture{span['picture']}" if "picture" in span else ",".join(map(str, box_of(span)))
    cache = service.store.thumbnails
    variant = f"{pixels}-{int(span.get('page', 1))}-{span.get('start_s', 0)}{figure}"
    try:
        path, _ = original(service, sha256)
    except FolderUnavailable:
        if cached := cache.get(sha256, variant):
            return cached
        raise
    if cached := cache.get(sha256, variant):
        return cached
    with explained():
        glance = cache.get(sha256, thumbnails.GLANCE_VARIANT)
        picture = thumbnails.thumbnail(path, media_type, service.limits, pixels, span, glance)
    cache.put(sha256, variant, picture)
    service.store.release_thumbnails({sha256})  # Its item may have been deleted meanwhile.
    return picture
