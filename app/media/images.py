"""Pictures, as a person would see them: upright, in RGB, on white."""

import io
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from app.limits import Limits
from app.media.kinds import Blob, expect, opened
from index.errors import CrossfindError, InvalidInput, TooLarge

Image.MAX_IMAGE_PIXELS = None  # Ours is checked from the header, with a better message.

# Far more than any image budget uses, so that shrinking to it first does not show in the vector.
WORKING_PIXELS = 24_000_000
_one_giant_at_a_time = threading.Lock()


@contextmanager
def _header(blob: Blob, limits: Limits) -> Iterator[Image.Image]:
    media_type = expect(blob, "image").type
    name = {"image/heic": "HEIF"}.get(media_type, media_type.removeprefix("image/").upper())
    if name == "HEIF":
        import pi_heif

        pi_heif.register_heif_opener()
    with opened(blob) as file:
        try:
            image = Image.open(file, formats=[name])
            if image.width * image.height > limits.image_pixels:
                raise TooLarge(
                    f"The image has {image.width} x {image.height} pixels, {limits.over('image_pixels')}."
                )
            yield image
        except (CrossfindError, MemoryError):
            raise
        except Exception as error:  # Pillow's decoders raise many kinds.
            cause = re.sub(r" <.*>", "", str(error)).strip()
            raise InvalidInput(f"The {name} image is damaged or cut off: {cause}.") from error


def decode(blob: Blob, limits: Limits, pixels: int = WORKING_PIXELS) -> Image.Image:
    """The first frame, shrunk to at most `pixels`."""
    with _header(blob, limits) as image:
        return _upright(image, pixels)


def page_count(blob: Blob, limits: Limits) -> int:
    """A TIFF may be a scan of many pages. Other formats' frames are animation, or previews."""
    with _header(blob, limits) as image:
        count = int(getattr(image, "n_frames", 1)) if image.format == "TIFF" else 1
    if count > limits.pdf_pages:
        raise TooLarge(f"The TIFF has {count} pages, {limits.over('pdf_pages')}.")
    return count


def decode_page(blob: Blob, limits: Limits, page: int, pixels: int = WORKING_PIXELS) -> Image.Image:
    with _header(blob, limits) as image:
        image.seek(page - 1)
        if image.width * image.height > limits.image_pixels:
            raise TooLarge(
                f"Page {page} has {image.width} x {image.height} pixels, {limits.over('image_pixels')}."
            )
        return _upright(image, pixels)


def taken_at(blob: Blob, limits: Limits) -> str | None:
    with (
        _header(blob, limits) as image,
        suppress(Exception),
    ):  # Cameras write all sorts; the picture still counts.
        if image.format == "PNG" and "exif" not in image.info:
            return None  # Looking further would decode the picture.
        exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
        moment = datetime.strptime(exif[ExifTags.Base.DateTimeOriginal].strip("\0 "), "%Y:%m:%d %H:%M:%S")
        zone = str(exif.get(ExifTags.Base.OffsetTimeOriginal, "")).strip("\0")
        return moment.isoformat() + (zone if re.fullmatch(r"[+-]\d\d:\d\d", zone) else "")
    return None


def fitted_size(size: tuple[int, int], pixels: int) -> tuple[int, int]:
    scale = min(1, math.sqrt(pixels / (size[0] * size[1])))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _upright(image: Image.Image, pixels: int) -> Image.Image:
    image.draft(None, fitted_size(image.size, pixels))
    with _one_giant_at_a_time if image.width * image.height > WORKING_PIXELS else nullcontext():
        ImageOps.exif_transpose(image, in_place=True)
        size = fitted_size(image.size, pixels)
        if image.width * image.height > 4 * WORKING_PIXELS:
            # Converting the whole of it would take another gigabyte.
            image = image.resize(fitted_size(image.size, WORKING_PIXELS), Image.Resampling.NEAREST)
        image = _in_rgb(image)
        return image if image.size == size else image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)


def _in_rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":
        values = np.nan_to_num(np.asarray(image, np.float32))
        brightest = values.max()
        white = (
            65535 if ";16" in image.mode else next((w for w in (1, 255, 65535) if brightest <= w), brightest)
        )
        grey = (values * (255 / white)).clip(0, 255).round().astype(np.uint8)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        image = Image.fromarray(grey)
    if image.mode in ("CMYK", "LAB"):
        with suppress(KeyError, OSError, ImageCms.PyCMSError):  # With no usable profile, the plain formula.
            profile = (
                ImageCms.createProfile("LAB")
                if image.mode == "LAB"
                else io.BytesIO(image.info["icc_profile"])
            )
            image = (
                ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB")
                or image
            )
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
