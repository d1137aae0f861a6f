"""Pages of known text, clean and as scanners and phones degrade them. The words are written for this."""

import io
import random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

WORDS = [
    "the",
    "of",
    "and",
    "to",
    "in",
    "for",
    "with",
    "from",
    "invoice",
    "receipt",
    "boiler",
    "garden",
    "window",
    "kitchen",
    "insurance",
    "payment",
    "account",
    "delivery",
    "warranty",
    "service",
    "annual",
    "monthly",
    "total",
    "balance",
    "customer",
    "reference",
    "appointment",
    "Tuesday",
    "October",
    "Lisbon",
    "Hamburg",
    "replace",
    "gasket",
    "valve",
    "pressure",
    "filter",
    "meeting",
    "school",
    "library",
    "please",
    "return",
    "before",
    "signed",
    "agreement",
    "deposit",
    "quantity",
    "address",
    "café",
    "Größe",
    "señal",
    "number",
    "between",
    "following",
    "enclosed",
    "statement",
]
FONTS = ("LiberationSerif-Regular.ttf", "LiberationSans-Regular.ttf", "DejaVuSansMono.ttf")


def _word(rng):
    kind = rng.random()
    if kind < 0.06:
        return f"{rng.choice(['INV', 'REF', 'AB'])}-{rng.randrange(1000, 99999)}"
    if kind < 0.12:
        return f"{rng.randrange(1, 999)}.{rng.randrange(100):02d}"
    return rng.choice(WORDS) + rng.choice(["", "", "", "", "", ",", "."])


def rendered(seed, columns=1, lines=30):
    """An A4 page at 200 dpi in 10 points, and its text."""
    rng, page, text = random.Random(seed), Image.new("RGB", (1654, 2339), "white"), []
    font, width = ImageFont.truetype(FONTS[seed % len(FONTS)], 28), 1400 // columns
    for column in range(columns):
        for row in range(lines):
            words = [_word(rng)]
            while font.getlength(" ".join([*words, word := _word(rng)])) < width - 70:
                words.append(word)
            text.append(" ".join(words))
            ImageDraw.Draw(page).text((140 + column * width, 200 + 40 * row), text[-1], "black", font)
    return page, "\n".join(text)


def _jpeg(picture, quality):
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality)
    return Image.open(file).convert("RGB")


def _noisy(picture, spread, light=1.0):
    values = np.asarray(picture, np.float32) * light
    values += np.random.default_rng(0).normal(0, spread, (*values.shape[:2], 1))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def scanned(page, size=(1240, 1754)):
    skewed = page.rotate(1.5, Image.Resampling.BICUBIC, fillcolor="white").resize(size)
    return _jpeg(_noisy(skewed.filter(ImageFilter.GaussianBlur(0.7)), 12, 0.92), 50)


def faxed(page):
    return (
        page.resize((1654, 1170))
        .convert("L")
        .point(lambda v: 255 * (v > 170))
        .resize(page.size)
        .convert("RGB")
    )


def photographed(page):
    corners = (-90, -40, 40, 2400, 1700, 2300, 1760, 30)
    seen = page.transform(
        (1500, 2000), Image.Transform.QUAD, corners, Image.Resampling.BICUBIC, fillcolor="gray"
    )
    shadow = np.linspace(0.45, 0.95, 1500)[None, :, None]
    return _jpeg(_noisy(seen.filter(ImageFilter.GaussianBlur(1.1)), 8, shadow), 70)


CONDITIONS = {
    "Rendered at 200 dpi": lambda page: page,
    "Scanned: 150 dpi, skewed, blurred, noisy": scanned,
    "Faxed: black and white, 100 lines an inch": faxed,
    "Photographed: at an angle, in shadow, blurred": photographed,
    "Scanned sideways": lambda page: scanned(page).rotate(90, expand=True),
    "Scanned upside down": lambda page: scanned(page).rotate(180),
}
