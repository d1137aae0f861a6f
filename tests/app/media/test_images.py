import numpy as np
import pytest
from PIL import ExifTags, Image

from app.limits import Limits
from app.media.formats import image
from tests.files import photo, saved


def difference(content, expected):
    return np.abs(np.asarray(image.decode(content, Limits()), float) - np.asarray(expected, float)).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF"])
def test_every_format_gives_the_picture(kind):
    assert difference(saved(photo(), kind), photo()) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_a_rotation_tag_is_applied(kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert difference(saved(photo().rotate(90, expand=True), kind, exif=exif), photo()) < 4


def test_cmyk_and_sixteen_bits_keep_their_tones():
    assert difference(saved(photo().convert("CMYK"), "JPEG"), photo()) < 4
    grey = photo().convert("L")
    deep = Image.fromarray(np.asarray(grey, np.uint16) * 257)
    assert difference(saved(deep, "PNG"), grey.convert("RGB")) == 0


def test_transparency_is_white():
    clear = Image.new("RGBA", (8, 8), (0, 0, 0, 0))
    assert difference(saved(clear, "PNG"), Image.new("RGB", (8, 8), "white")) == 0


def test_the_moment_of_a_photo_can_be_filtered_on(server):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2021:07:04 12:30:00"
    server.upload("c", "IMG_1.JPG", saved(photo(), "JPEG", exif=exif))
    server.upload("c", "undated.jpg", saved(photo(), "JPEG"))
    (item,) = server.items("c", filter={"_file.taken_at": {"$gte": "2021-07-04"}}).values()
    assert item["metadata"]["_file"]["taken_at"] == "2021-07-04T12:30:00"
