"""Finds the file behind a hit, and its thumbnails. These calls block."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from app.media import thumbnails
from app.media.in_place import FileChanged, Unavailable
from app.service import Service
from index.errors import FolderUnavailable, NotFound
from index.records import reuse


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


def original(service: Service, sha256: str) -> tuple[Path, int]:
    """Returns the path and size of the original file that has this hash."""
    with explained():
        with service.store.database.read() as db:
            if not reuse.has_item(db, sha256):
                raise FileNotFoundError
        path = service.locate(sha256)
        return path, path.stat().st_size


def thumbnail(service: Service, sha256: str, pixels: int, page: int, seconds: float, box: str) -> bytes:
    """Returns a thumbnail, from the cache if possible. A cached one is served even while its folder is unavailable."""
    cache, variant = service.store.thumbnails, f"{pixels}-{page}-{seconds}{box}"
    try:
        path, _ = original(service, sha256)
    except FolderUnavailable:
        if cached := cache.get(sha256, variant):
            return cached
        raise
    if cached := cache.get(sha256, variant):
        return cached
    with explained():
        picture = thumbnails.thumbnail(
            path, service.limits, pixels, page, seconds, [float(side) for side in box.split(",") if side]
        )
    cache.put(sha256, variant, picture)
    service.store.release_thumbnails({sha256})  # Its item may have been deleted meanwhile.
    return picture
