"""Small JPEG pictures of images, pages and frames."""

import io
from contextlib import closing
from pathlib import Path

from PIL import Image

from app.media import formats
from app.media.formats.detection import by_signature
from app.media.pixels import fitted_size
from app.runtime.limits import Limits
from index.records.types import Span, box_of

SMALL, LARGE = 200_000, 2_000_000  # Pixels.


def preview(path: Path, limits: Limits, pixels: int, page: int = 1, seconds: float = 0) -> Image.Image:
    return formats.reader(by_signature(path).type).preview(path, limits, pixels, page, seconds)


def shrunk(picture: Image.Image, pixels: int) -> Image.Image:
    return picture.resize(fitted_size(picture.size, pixels))


def thumbnail(path: Path, media_type: str, limits: Limits, pixels: int, span: Span) -> bytes:
    """Returns a JPEG of the picture, page, figure or frame at `span`. Only a numbered picture needs `media_type`."""
    box = box_of(span)
    if "picture" in span:
        with closing(formats.decoder(path, media_type, limits)) as decoder:
            picture = decoder.picture(span)
    else:
        picture = preview(
            path, limits, LARGE if box else pixels, int(span.get("page", 1)), span.get("start_s", 0)
        )
    if box:
        left, top, right, bottom = (share * side for share, side in zip(box, 2 * picture.size, strict=True))
        picture = picture.crop((int(left), int(top), int(right) + 1, int(bottom) + 1))
    picture.thumbnail(fitted_size(picture.size, pixels))
    picture.thumbnail((8192, 8192))  # JPEG limits the length of a side.
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85)
    return encoded.getvalue()
