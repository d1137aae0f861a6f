import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

from app.media import formats, pixels
from app.media.formats import image
from app.runtime.limits import Limits
from tests.files import photo, saved, scanned_tiff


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


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_strips_give_the_pixels_of_the_whole_picture(monkeypatch, kind, orientation):
    monkeypatch.setattr(pixels, "_STRIP_PIXELS", 1000)
    exif, stored = Image.Exif(), photo(size=(163, 121))
    exif[ExifTags.Base.Orientation] = orientation
    stored.putalpha(stored.convert("L"))
    content = saved(stored, kind, exif=exif)
    whole = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    whole = Image.alpha_composite(Image.new("RGBA", whole.size, "white"), whole).convert("RGB")
    for most in (10**6, 9000, 500):
        expected = whole.resize(pixels.fitted_size(whole.size, most), reducing_gap=2)
        assert np.array_equal(image.decode(content, Limits(), most), expected)


PEAK = """
import re, sys
from pathlib import Path
from app.runtime.limits import Limits
from app.media.formats import image
def peak(): return int(re.search(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[1]) << 10
before = peak()
image.decode(Path(sys.argv[1]), Limits(), 4_000_000)
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc")
@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("P", "PNG"), ("I;16", "PNG"), ("CMYK", "TIFF")])
@pytest.mark.slow
def test_a_large_picture_is_held_only_once(tmp_path, mode, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    options = {"transparency": 0} if mode == "P" else {}
    Image.new(mode, (4000, 4000)).save(tmp_path / "large", kind, exif=exif, compress_level=1, **options)
    assert int(subprocess.check_output([sys.executable, "-c", PEAK, tmp_path / "large"])) < 7.5 * 4000**2


def test_the_work_for_a_tiff_grows_with_its_pages(tmp_path, monkeypatch):
    loads, load = [], TiffImagePlugin.ImageFileDirectory_v2.load
    monkeypatch.setattr(
        TiffImagePlugin.ImageFileDirectory_v2, "load", lambda *arguments: loads.append(1) or load(*arguments)
    )

    def work(pages):
        loads.clear()
        (path := tmp_path / "scan").write_bytes(scanned_tiff(pages))
        decoder = formats.decoder(path, "image/tiff", Limits())
        greys = [
            decoder.picture(s.span).getpixel((0, 0))[0]
            for s in formats.sections(path, "image/tiff", Limits())
        ]
        assert greys == list(range(1, pages + 1))
        return len(loads)

    assert work(200) <= 11 * work(20)
