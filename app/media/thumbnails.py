"""Small JPEG pictures of images, pages and frames."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from app.media import formats
from app.media.formats.detection import by_signature
from app.media.pixels import fitted_size
from app.runtime.limits import Limits

SMALL, LARGE = 200_000, 2_000_000  # Pixels.


def preview(path: Path, limits: Limits, pixels: int, page: int = 1, seconds: float = 0) -> Image.Image:
    return formats.reader(by_signature(path).type).preview(path, limits, pixels, page, seconds)


def thumbnail(
    path: Path, limits: Limits, pixels: int, page: int = 1, seconds: float = 0, box: Sequence[float] = ()
) -> bytes:
    """Returns a JPEG of a picture, page or frame. `box` is a figure's left, top, right and bottom, as fractions of its page."""
    picture = preview(path, limits, LARGE if box else pixels, page, seconds)
    if box:
        left, top, right, bottom = (share * side for share, side in zip(box, 2 * picture.size, strict=True))
        picture = picture.crop((int(left), int(top), int(right) + 1, int(bottom) + 1))
    picture.thumbnail(fitted_size(picture.size, pixels))
    picture.thumbnail((8192, 8192))  # JPEG limits the length of a side.
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85)
    return encoded.getvalue()
