"""The real OCR and speech models, in their own processes."""

from contextlib import closing

import psutil
import pytest
from PIL import Image, ImageDraw, ImageFont

from app.media.pixels import fitted_size
from app.models.embedder.options import ModelOptions, SpeechOptions
from app.models.ocr import local as module
from app.models.recogniser import open_recogniser
from tests import files
from tests.servers import SAMPLES, eventually

LINES = ["Ironmonger and Sons", "Brass hinges 14.20", "Receipt no. R-88213", "Thank you for your custom"]


@pytest.fixture(scope="module")
def recogniser():
    with closing(open_recogniser(SpeechOptions(), ModelOptions())) as local:
        yield local


def printed(lines, size=(900, 500), points=26, step=(0, 44), into=None, at=(60, 60)):
    picture = into or Image.new("RGB", size, "white")
    for number, line in enumerate(lines):
        place = at[0] + number * step[0], at[1] + number * step[1]
        ImageDraw.Draw(picture).text(place, line, "black", ImageFont.load_default(points))
    return picture


def read(recogniser, picture):
    return recogniser.read(
        lambda pixels: picture.resize(fitted_size(picture.size, pixels)), is_page=False
    ).text


@pytest.mark.parametrize("degrees", [0, 4, 90, 180, 270])
def test_print_is_read_in_order_however_it_lies(recogniser, degrees):
    picture = printed(LINES).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    assert read(recogniser, picture) == "\n".join(LINES)


def test_columns_are_read_one_after_the_other(recogniser):
    left, right = (
        [f"The {side} column has its line number {n}" for n in range(1, 6)] for side in ("left", "right")
    )
    page = printed(right, into=printed(left, (1200, 400)), at=(640, 60))
    assert read(recogniser, page).split("\n") == left + right


def test_one_small_line_on_a_screen_is_found(recogniser):
    assert (
        read(recogniser, printed(["Error 4471: printer offline"], (1920, 1080), 15, at=(700, 800)))
        == "Error 4471: printer offline"
    )


@pytest.mark.parametrize("name", ["cat.jpg", "brick-wall.jpg", "galaxies.jpg", "coffee.jpg"])
def test_a_photo_with_no_text_gets_no_words(recogniser, name):
    assert read(recogniser, Image.open(SAMPLES / name).convert("RGB")) == ""


def test_a_model_loads_on_first_use_gives_way_and_unloads_when_idle(monkeypatch):
    monkeypatch.setattr(module, "_IDLE_SECONDS", 1)
    before = set(psutil.Process().children())
    with closing(open_recogniser(SpeechOptions(), ModelOptions())) as local:
        assert set(psutil.Process().children()) <= before
        read(local, files.photo())
        (child,) = set(psutil.Process().children()) - before
        assert child.nice() == 19
        eventually(lambda: not child.is_running())


def test_a_server_finds_a_receipt_and_a_voice_memo(start_server):
    server = start_server(recogniser=open_recogniser(SpeechOptions(), ModelOptions()))
    server.upload(
        "c", "scan.pdf", files.saved(files.photo(), "PDF", save_all=True, append_images=[printed(LINES)])
    )
    server.upload("c", "memo.flac", (SAMPLES / "dentist.flac").read_bytes())
    server.idle("c")
    (receipt,), (memo,) = (server.search("c", words, mode="keyword") for words in ("R-88213", "dentist"))
    assert (receipt["span"], receipt["text_source"], memo["text_source"]) == ({"page": 2}, "ocr", "speech")
