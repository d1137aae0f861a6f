"""Which frames of a video go to OCR."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from app.media.screens import stills
from app.runtime.limits import Limits
from tests import files


def slide(*lines):
    picture = Image.new("RGB", (640, 360), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(picture).text((40, 40 + 40 * row), line, "black", ImageFont.load_default(20))
    return picture


def panned(second):
    return files.photo("coffee.jpg", (1400, 800)).crop(
        (25 * second, 9 * second, 25 * second + 640, 9 * second + 360)
    )


def starts(tmp_path, pictures, from_s=0):
    (tmp_path / "a.mp4").write_bytes(files.clip("mp4", pictures))
    found = list(stills(tmp_path / "a.mp4", Limits(), from_s))
    assert found[-1] == (len(pictures), None)
    return [still.start_s for still in found if still.picture]


def test_each_slide_and_each_added_line_is_looked_at_once(tmp_path):
    pictures = (
        5 * [slide("Budget")]
        + 2 * [slide("Budget", "Roof 4471")]
        + [slide("Agenda")]
        + 3 * [slide("Questions")]
    )
    assert starts(tmp_path, pictures) == [0, 5, 7, 8]
    assert starts(tmp_path, pictures, from_s=7) == [7, 8]


def test_a_speaker_beside_the_slides_is_ignored(tmp_path):
    pictures = [slide("Budget" if second < 12 else "Agenda") for second in range(24)]
    for second, picture in enumerate(pictures):
        picture.paste(Image.fromarray(np.roll(files.photo(), 9 * second, axis=1)), (470, 230))
    # It takes a few seconds to tell the speaker from a slide that is being built.
    assert [second for second in starts(tmp_path, pictures) if not 0 < second < 4] == [0, 12]


def test_a_moving_picture_is_seldom_looked_at(tmp_path):
    assert len(starts(tmp_path, [panned(second) for second in range(20)])) <= 5
