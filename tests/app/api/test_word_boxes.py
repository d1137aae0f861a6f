"""Where words stand on a page's picture, checked against the ink in that picture."""

import io
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from app.models.embedder.options import ModelOptions, SpeechOptions
from app.models.recogniser import open_recogniser
from tests import files, pdfs
from tests.app.models.recognition.test_models import printed
from tests.servers import ThreadServer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with closing(open_recogniser(SpeechOptions(), ModelOptions())) as recogniser:
        running = ThreadServer(tmp_path_factory.mktemp("boxes"), recogniser=recogniser)
        yield running
        running.stop()


def marked_share_of_red(server, name, content, words):
    """The wanted word is printed in red. Returns the share of the red ink, and of the other ink, that the boxes cover."""
    server.upload("c", name, content, id=name)
    server.idle("c")
    picture = Image.open(
        io.BytesIO(server.get(server.items("c")[name]["thumbnail_url"] + "&size=large").content)
    )
    pixels = np.asarray(picture).astype(int)
    is_marked = np.zeros(pixels.shape[:2], bool)
    for box in server.ok("POST", "/collections/c/boxes", {"id": name, "words": words})["boxes"]:
        left, top, right, bottom = (
            round(share * side) for share, side in zip(box, 2 * picture.size, strict=True)
        )
        is_marked[top : bottom + 1, left : right + 1] = True
    red, black = pixels[..., 0] - pixels[..., 1] > 80, pixels.max(axis=2) < 80
    return is_marked[red].mean(), is_marked[black].mean()


@pytest.mark.parametrize("page", [b"", b"/Rotate 90", b"/CropBox [40 50 500 400] /Rotate 270"])
def test_a_pdf_s_word_is_found_on_a_turned_or_cropped_page(server, page):
    drawing = (
        pdfs.text(72, 700, "The gaskets and other seals", 20)
        + b" 0.9 0 0 rg "
        + pdfs.text(200, 500, "Gasket", 20)
    )
    red, other = marked_share_of_red(server, "a.pdf", pdfs.document([drawing], page=page), ["gasket", "(*"])
    assert (red > 0.95, other) == (True, 0)


@pytest.mark.parametrize("degrees", [0, 90, 180])
def test_a_scan_s_word_is_found_however_it_lies(server, degrees):
    scan = np.array(
        printed(["Ironmonger and Sons", "Four polished brass hinges", "Thank you for your custom"])
    )
    word = np.array(printed(["", "Four polished brass"])) != scan
    word[:100], word[140:] = False, False
    scan[..., 0][word[..., 0]] = 255
    content = files.saved(Image.fromarray(scan).rotate(degrees, expand=True), "PNG")
    red, other = marked_share_of_red(server, "a.png", content, ["hinges"])
    assert (red > 0.85, other < 0.05) == (True, True)


def test_an_item_with_no_picture_has_no_boxes(server):
    server.add("c", {"id": "note", "text": "hinges"})
    assert server.ok("POST", "/collections/c/boxes", {"id": "note", "words": ["hinges"]}) == {"boxes": []}
    server.refused(404, "POST", "/collections/c/boxes", {"id": "absent", "words": ["hinges"]})
