"""Small JPEG pictures of images, pages and frames."""

import io
from pathlib import Path

from app.limits import Limits
from app.media import images, pdf, video
from app.media.kinds import kind_of

SMALL, LARGE = 200_000, 2_000_000  # Pixels.


def thumbnail(path: Path, limits: Limits, pixels: int, page: int = 1, seconds: float = 0) -> bytes:
    family = kind_of(path).family
    if family == "pdf":
        picture = pdf.page_picture(path, page, pixels)
    elif family == "video":
        picture = video.frame_at(path, seconds, limits)
    else:
        picture = images.decode_page(path, limits, page, pixels)
    picture.thumbnail(images.fitted_size(picture.size, pixels))
    picture.thumbnail((8192, 8192))  # JPEG has a longest side.
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85)
    return encoded.getvalue()
