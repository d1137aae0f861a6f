"""Still pictures, and the pages of a TIFF."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from PIL import ExifTags, Image

from app.limits import Limits
from app.media.formats.known import expect
from app.media.kinds import Blob, watched
from app.media.pixels import WORKING_PIXELS, upright
from app.media.reader import Decoder, EmptyDecoder, Facts, Reader, Section
from index.errors import CrossfindError, InvalidInput, TooLarge
from index.records import Span

Image.MAX_IMAGE_PIXELS = None  # Ours is checked from the header, with a better message.


class ImageReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        return Facts(media_type, taken_at(path, limits), "image", page_count(path, limits))

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        count = page_count(path, limits)
        for page in range(1, count + 1):
            yield Section("image", span={"page": page} if count > 1 else None)

    def decoder(self, path: Path, limits: Limits) -> Decoder:
        return _ImageDecoder(path, limits)

    def preview(self, path: Path, limits: Limits, pixels: int, page: int, seconds: float) -> Image.Image:
        return decode_page(path, limits, page, pixels)


class _ImageDecoder(EmptyDecoder):
    def __init__(self, path: Path, limits: Limits) -> None:
        self._path, self._limits = path, limits

    def picture(self, span: Span | None) -> Image.Image:
        return decode_page(self._path, self._limits, int(span["page"]) if span else 1)


@contextmanager
def _header(blob: Blob, limits: Limits) -> Iterator[Image.Image]:
    media_type = expect(blob, "image").type
    name = {"image/heic": "HEIF"}.get(media_type, media_type.removeprefix("image/").upper())
    if name == "HEIF":
        import pi_heif

        pi_heif.register_heif_opener()
    with watched(blob) as file:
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
        return upright(image, pixels)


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
        return upright(image, pixels)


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


READER = ImageReader()
