"""Small JPEG pictures of images, pages and frames."""

import io
from pathlib import Path

from PIL import Image

from app.limits import Limits
from app.media.formats.known import by_signature
from app.media.pixels import fitted_size

SMALL, LARGE = 200_000, 2_000_000  # Pixels.


def preview(path: Path, limits: Limits, pixels: int, page: int = 1, seconds: float = 0) -> Image.Image:
    return by_signature(path).reader.preview(path, limits, pixels, page, seconds)


def thumbnail(path: Path, limits: Limits, pixels: int, page: int = 1, seconds: float = 0) -> bytes:
    picture = preview(path, limits, pixels, page, seconds)
    picture.thumbnail(fitted_size(picture.size, pixels))
    picture.thumbnail((8192, 8192))  # JPEG has a longest side.
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85)
    return encoded.getvalue()
