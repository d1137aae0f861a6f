"""Pictures, as a person would see them: upright, in RGB, on white."""

import io
import math
import threading
from contextlib import nullcontext, suppress

import numpy as np
from PIL import Image, ImageCms, ImageOps

# Far more than any image budget uses, so that shrinking to it first does not show in the vector.
WORKING_PIXELS = 24_000_000
_one_giant_at_a_time = threading.Lock()


def fitted_size(size: tuple[int, int], pixels: int) -> tuple[int, int]:
    scale = min(1, math.sqrt(pixels / (size[0] * size[1])))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def upright(image: Image.Image, pixels: int) -> Image.Image:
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
