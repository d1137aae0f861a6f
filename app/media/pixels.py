"""Pictures, as a person would see them: upright, in RGB, on white.

Only the decoded picture is ever held at full size. It is turned, converted and shrunk a strip at a time.
"""

import fcntl
import io
import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms

from app.media import child

# Far more pixels than any image budget uses, so that first shrinking a picture to this size does not affect its vector.
WORKING_PIXELS = 24_000_000
_STRIP_PIXELS = 500_000

# By EXIF orientation. From 5 on, the upright rows are stored as columns.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TOP_IS_LAST = (3, 4, 7, 8)

_Size = tuple[int, int]


def fitted_size(size: _Size, pixels: int) -> _Size:
    scale = min(1, math.sqrt(pixels / (size[0] * size[1])))
    # A side cannot shrink below one pixel, so for a very thin picture the other side is capped at `pixels`.
    width, height = (min(pixels, max(1, round(side * scale))) for side in size)
    return width, height


def upright(image: Image.Image, pixels: int) -> Image.Image:
    """Returns the picture upright, in RGB and shrunk to at most `pixels`. It closes `image`, to free its memory early."""
    image.draft(None, fitted_size(image.size, pixels))
    with _one_giant_at_a_time() if image.width * image.height > WORKING_PIXELS else nullcontext():
        orientation = _load(image)
        size = fitted_size(_turned(image.size, orientation), pixels)
        if image.width * image.height > 4 * WORKING_PIXELS:
            with closing(image):
                image = image.resize(fitted_size(image.size, WORKING_PIXELS), Image.Resampling.NEAREST)
        with closing(image):
            if (
                image.mode == "RGB"
                and not image.has_transparency_data
                and _turned(image.size, orientation) == size
            ):
                turned = image.transpose(_TURNS[orientation]) if orientation in _TURNS else image.copy()
                # Tags can be far larger than the pixels, and would be pickled and sent to the server process with them.
                turned.info = {}
                return turned
            narrowed, height = _narrowed(image, orientation, size)
        return _shortened(narrowed, height, size)


@contextmanager
def _one_giant_at_a_time() -> Iterator[None]:
    """Lets only one huge picture be decoded at a time, across processes, by locking a source file that they all have.

    Queries lock another file, so that they do not wait for bulk work.
    """
    with Path(child.__file__ if child.serves_queries() else __file__).open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _load(image: Image.Image) -> int:
    """Decodes the picture as it is stored, and returns its orientation."""
    if image.format != "TIFF":
        image.load()
    # The orientation is removed before a TIFF loads, since Pillow would rotate it while loading, which takes a second copy.
    orientation = image.getexif().pop(ExifTags.Base.Orientation, 1)
    image.load()
    image._size = image.im.size
    return int(orientation) if orientation in _TURNS else 1


def _turned(size: _Size, orientation: int) -> _Size:
    return (size[1], size[0]) if orientation >= 5 else size


def _strips(image: Image.Image, orientation: int = 1, multiple: int = 1) -> Iterator[Image.Image]:
    """Yields the upright picture in strips, from the top. The height of each but the last is a multiple of `multiple`."""
    width, height = _turned(image.size, orientation)
    rows = multiple * max(1, _STRIP_PIXELS // (width * multiple))
    for top in range(0, height, rows):
        start, end = top, min(height, top + rows)
        if orientation in _TOP_IS_LAST:
            start, end = height - end, height - start
        strip = image.crop((start, 0, end, width) if orientation >= 5 else (0, start, width, end))
        yield strip.transpose(_TURNS[orientation]) if orientation in _TURNS else strip


def _narrowed(image: Image.Image, orientation: int, size: _Size) -> tuple[NDArray[np.uint8], float]:
    """Does the horizontal pass of Pillow's bicubic resize with a reducing gap of 2.

    Returns the pixels, and their exact height, which may be fractional.
    """
    width, height = _turned(image.size, orientation)
    across, down = int(width / size[0] / 2) or 1, int(height / size[1] / 2) or 1
    narrowed, top = np.empty((math.ceil(height / down), size[0], 3), np.uint8), 0
    in_rgb = _converter(image)
    for strip in _strips(image, orientation, down):
        reduced = in_rgb(strip).reduce((across, down))
        rows = reduced.height
        box = (0, 0, width / across, rows)
        narrowed[top : top + rows] = np.asarray(
            reduced.resize((size[0], rows), Image.Resampling.BICUBIC, box)
        )
        top += rows
    return narrowed, height / down


def _shortened(narrowed: NDArray[np.uint8], height: float, size: _Size) -> Image.Image:
    if height == size[1]:
        return Image.fromarray(narrowed)
    picture, columns = Image.new("RGB", size), max(1, _STRIP_PIXELS // len(narrowed))
    for left in range(0, size[0], columns):
        strip = Image.fromarray(np.ascontiguousarray(narrowed[:, left : left + columns]))
        box = (0, 0, strip.width, height)
        picture.paste(strip.resize((strip.width, size[1]), Image.Resampling.BICUBIC, box), (left, 0))
    return picture


def _converter(image: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """Returns a function that converts any strip of this picture to RGB."""
    if image.mode[0] in "IF":
        white = 65535 if ";16" in image.mode else _white(image)
        return lambda strip: _grey(strip, white).convert("RGB")
    if image.mode in ("CMYK", "LAB"):
        # With no usable colour profile, Pillow's plain conversion is used.
        with suppress(KeyError, OSError, ImageCms.PyCMSError):
            profile = (
                ImageCms.createProfile("LAB")
                if image.mode == "LAB"
                else io.BytesIO(image.info["icc_profile"])
            )
            transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), image.mode, "RGB")
            return transform.apply
    return _on_white


def _values(strip: Image.Image) -> NDArray[np.float32]:
    return np.nan_to_num(np.asarray(strip, np.float32))


def _white(image: Image.Image) -> float:
    brightest: float = max(_values(strip).max() for strip in _strips(image))
    return next((white for white in (1, 255, 65535) if brightest <= white), brightest)


def _grey(strip: Image.Image, white: float) -> Image.Image:
    values = _values(strip)
    grey = (values * (255 / white)).clip(0, 255).round().astype(np.uint8)
    if "transparency" in strip.info:
        grey[values == strip.info["transparency"]] = 255
    return Image.fromarray(grey)


def _on_white(strip: Image.Image) -> Image.Image:
    if strip.has_transparency_data:
        strip = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
    return strip if strip.mode == "RGB" else strip.convert("RGB")
