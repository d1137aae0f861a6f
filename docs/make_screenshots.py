"""Remakes the README's picture of the page, from the samples and a few made-up bills, with the real model.

Run it from the repository's root: python -m docs.make_screenshots. It needs the test extra, and `chromium` on the PATH.
"""

import io
import random
import shutil
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFilter
from playwright.sync_api import Browser, sync_playwright

from app.models.embedder.loader import load_embedder
from app.models.embedder.options import ModelOptions
from tests import files, pdfs
from tests.servers import SAMPLES, ThreadServer
from tests.web.steps import stored

_PHOTOS = ("cat", "coffee", "rocket", "galaxies", "astronaut", "photographer", "brick-wall")
_BILLS = {"March": "84.20", "June": "61.75", "September": "58.10"}
_BOILER = (
    "The boiler was serviced today. Its pressure was 1.4 bar. The next boiler service is due in October 2026."
)
_LAPTOP, _PHONE, _MARGIN = (1120, 760), (370, 760), 36


def _items() -> list[dict[str, Any]]:
    chance, items = random.Random(3), []
    for number, month in enumerate([9] * 9 + [8] * 4 + [7] + [6] * 11 + [3] * 9):
        photo = Image.open(SAMPLES / f"{_PHOTOS[number % len(_PHOTOS)]}.jpg").convert("RGB")
        side = round(min(photo.size) * (1 if number < len(_PHOTOS) else chance.uniform(0.45, 0.8)))
        left, top = (chance.randint((extent - side) // 4, 3 * (extent - side) // 4) for extent in photo.size)
        content = files.saved(photo.crop((left, top, left + side, top + side)), "JPEG", quality=90)
        items.append(
            stored(f"Photos/IMG_{4100 + number}.jpg", content, f"2025-{month:02}-{28 - number % 20:02}")
        )
    for month, amount in _BILLS.items():
        lines = (
            f"Bill date: 3 {month} 2025",
            "Electricity used this quarter, as read at your meter.",
            f"Total due £{amount}",
        )
        page = [
            pdfs.text(60, 90, "Your electricity bill", 30),
            *(pdfs.text(60, 150 + 34 * n, line, 18) for n, line in enumerate(lines)),
        ]
        items.append(stored(f"Bills/Electricity {month}.pdf", pdfs.document(page)))
    report = [pdfs.text(60, 90, "Boiler service record", 30), *pdfs.lines(60, 150, _BOILER, size=14)]
    notes = (
        {
            "text": f"Shopping list {n}: bread, milk and eggs",
            "metadata": {"_file": {"user_date": str(2024 - n // 8)}},
        }
        for n in range(40)
    )
    return [*items, stored("House/Boiler service.pdf", pdfs.document(report), "2025-06-12"), *notes]


def _shot(browser: Browser, url: str, size: tuple[int, int], sign: str, scheme: Any = "light") -> Image.Image:
    is_phone = size == _PHONE
    page = browser.new_page(
        viewport={"width": size[0], "height": size[1]},
        is_mobile=is_phone,
        has_touch=is_phone,
        color_scheme=scheme,
        locale="en-GB",
    )
    page.goto(url)
    page.wait_for_selector(sign)
    page.wait_for_function("() => [...document.images].every((image) => image.complete)")
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB")


def _side_by_side(shots: list[Image.Image]) -> Image.Image:
    size = sum(shot.width + _MARGIN for shot in shots) + _MARGIN, shots[0].height + 2 * _MARGIN
    sheet, left = Image.new("RGB", size, "#dcebe7"), _MARGIN
    for shot in shots:
        corners, shadow = Image.new("L", shot.size), Image.new("L", size)
        ImageDraw.Draw(corners).rounded_rectangle((0, 0, shot.width - 1, shot.height - 1), 18, 255)
        shadow.paste(70, (left, _MARGIN + 6), corners)
        sheet.paste("#0b3a34", mask=shadow.filter(ImageFilter.GaussianBlur(10)))
        sheet.paste(shot, (left, _MARGIN), corners)
        left += shot.width + _MARGIN
    return sheet


def main() -> None:
    with tempfile.TemporaryDirectory() as data, sync_playwright() as playwright:
        server = ThreadServer(Path(data), load=lambda: load_embedder(ModelOptions(device="cpu")))
        server.add("home", *_items())
        server.idle("home")
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
        )
        shots = [
            _shot(browser, server.url, _LAPTOP, ".tile img"),
            _shot(
                browser,
                f"{server.url}/?q=when+is+the+boiler+due?",
                _PHONE,
                ".answer ol",
                "dark",
            ),
        ]
        browser.close()
        server.stop()
    _side_by_side(shots).save(Path(__file__).with_name("page.jpg"), quality=86, subsampling=0)


if __name__ == "__main__":
    main()
