"""Reads a camera's RAW file through the preview that the camera embedded in it."""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import rawpy
from PIL import ExifTags, Image

from app.media.child import allow_memory
from app.media.formats.packages import reading
from app.media.formats.photo_tags import date_and_facts
from app.media.pixels import WORKING_PIXELS, upright
from app.media.reader import Decoder, EmptyDecoder, Facts, Reader, Section
from app.runtime.blobs import Blob, opened, size_of
from app.runtime.limits import Limits
from index.errors import TooLarge
from index.records.types import Span

_ORIENTATIONS = {3: 3, 5: 8, 6: 6}  # Maps LibRaw's `flip` to the EXIF orientation.
_SMALLEST_SIDE = 320  # Below it, the preview is a thumbnail for the camera's own lists.


class RawReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        content, exif = _content(path), Image.Exif()
        with reading("RAW file"), rawpy.imread(io.BytesIO(content)) as raw:
            preview = _preview(raw) or Image.new("RGB", (1, 1))
        with suppress(Exception):
            exif.load(content[:2] + (b"*\0" if content[:2] == b"II" else b"\0*") + content[4:])
            preview.info.setdefault("xmp", exif.get(ExifTags.Base.XMLPacket))
        taken_at, about = date_and_facts(preview, exif or _canon_exif(content))
        return Facts(media_type, taken_at, "image", 1, about)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        yield Section("image")

    def decoder(self, path: Path, limits: Limits) -> Decoder:
        return _RawDecoder(path, limits)

    def preview(self, path: Path, limits: Limits, pixels: int, page: int, seconds: float) -> Image.Image:
        return decode(path, limits, pixels)


class _RawDecoder(EmptyDecoder):
    def __init__(self, path: Path, limits: Limits) -> None:
        self._path, self._limits = path, limits

    def picture(self, span: Span | None) -> Image.Image:
        return decode(self._path, self._limits, WORKING_PIXELS)


def decode(blob: Blob, limits: Limits, pixels: int) -> Image.Image:
    """Decodes the embedded preview. If there is no usable preview, the sensor's values are developed at half size."""
    content = _content(blob)
    with reading("RAW file"), rawpy.imread(io.BytesIO(content)) as raw:
        sizes, preview = raw.sizes, _preview(raw)
        width, height = max((sizes.raw_width, sizes.raw_height), preview.size if preview else (0, 0))
        if width * height > limits.image_pixels:
            raise TooLarge(f"The image has {width} x {height} pixels, {limits.over('image_pixels')}.")
        allow_memory(4 * len(content) + 12 * width * height)
        if preview and max(preview.size) >= min(_SMALLEST_SIDE, sizes.width):
            preview.getexif().setdefault(ExifTags.Base.Orientation, _ORIENTATIONS.get(sizes.flip, 1))
            return upright(preview, pixels)
        return upright(Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True)), pixels)


def _content(blob: Blob) -> bytes:
    allow_memory(4 * size_of(blob))
    with opened(blob) as file:
        return file.read()


def _preview(raw: rawpy.RawPy) -> Image.Image | None:
    with suppress(rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
        data = raw.extract_thumb().data
        return (
            Image.open(io.BytesIO(data), formats=["JPEG"])
            if isinstance(data, bytes)
            else Image.fromarray(data)
        )
    return None


def _canon_exif(content: bytes) -> Image.Exif | None:
    """Collects a Canon CR3 file's EXIF. Each EXIF directory is stored as a small TIFF, in a box of its own."""
    directories = {}
    for box in (b"CMT1", b"CMT2", b"CMT4"):
        directories[box] = Image.Exif()
        with suppress(Exception):
            start = content.index(box, 0, 1 << 20) + 4
            directories[box].load(content[start : start + (1 << 16)])
    exif = directories[b"CMT1"]
    exif.get_ifd(ExifTags.IFD.Exif).update(directories[b"CMT2"])
    exif.get_ifd(ExifTags.IFD.GPSInfo).update(directories[b"CMT4"])
    return exif or None


READER = RawReader()
