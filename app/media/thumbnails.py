"""Small pictures of images, pages and frames."""

import io
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from PIL import Image, ImageOps

from app.media import formats
from app.media.formats.detection import by_signature
from app.media.pixels import fitted_size
from app.runtime.limits import Limits
from index.records.types import Span, box_of

SMALL, LARGE = 200_000, 2_000_000  # Pixels.
TILE_SIDE, _TILE_QUALITY = 256, 60
# A glance is a small copy of a photo, in which OCR looks for text. For a photo that can only be decoded at full size, it is
# made with the vector and kept among the thumbnails.
GLANCE_PIXELS, GLANCE_VARIANT, SLOW_TYPES = 400_000, "glance", ("image/heic", "image/avif")


def preview(path: Path, limits: Limits, pixels: int, page: int = 1, seconds: float = 0) -> Image.Image:
    return formats.reader(by_signature(path).type).preview(path, limits, pixels, page, seconds)


def shrunk(picture: Image.Image, pixels: int) -> Image.Image:
    return picture.resize(fitted_size(picture.size, pixels))


def with_glance(fit: Callable[[Image.Image], Image.Image], picture: Image.Image) -> tuple[Image.Image, bytes]:
    """Returns the picture as `fit` resizes it, and its glance as a JPEG."""
    glance = picture.resize(fitted_size(picture.size, GLANCE_PIXELS), reducing_gap=2)
    return fit(picture), _as_jpeg(glance, quality=90)


def opened_glance(glance: bytes | None) -> Image.Image | None:
    """Returns None if there is no glance, or if it is damaged."""
    with suppress(OSError):
        return Image.open(io.BytesIO(glance), formats=["JPEG"]).convert("RGB") if glance else None
    return None


def thumbnail(
    path: Path, media_type: str, limits: Limits, pixels: int, span: Span, glance: bytes | None = None
) -> bytes:
    """Returns a JPEG of the picture, page, figure or frame at `span`. Only a numbered picture needs `media_type`."""
    box = box_of(span)
    if pixels <= GLANCE_PIXELS and not box and (small := opened_glance(glance)):
        picture = small
    elif "picture" in span:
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
    return _as_jpeg(picture, quality=85)


def tile_of(picture: Image.Image, *, is_page: bool = False) -> bytes:
    """Returns a square WebP of the picture's middle, or of a page's top."""
    # Without this, Pillow would import all its plugins and their parsers to find the one that writes WebP.
    from PIL import WebPImagePlugin  # noqa: F401

    square = ImageOps.fit(picture, (TILE_SIDE, TILE_SIDE), centering=(0.5, 0 if is_page else 0.5))
    square.save(encoded := io.BytesIO(), "WEBP", quality=_TILE_QUALITY, method=2)
    return encoded.getvalue()


def tile(path: Path, limits: Limits, glance: bytes | None) -> bytes:
    is_page = formats.family(by_signature(path).type) == "pages"
    return tile_of(opened_glance(glance) or preview(path, limits, SMALL), is_page=is_page)


def _as_jpeg(picture: Image.Image, quality: int) -> bytes:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()
