"""Makes the inputs, the same ones every time."""

import base64
import json
import random
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from tests.files import saved
from tests.servers import SAMPLES, encoded


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / name


@cache
def _vocabulary() -> list[str]:
    return sorted({word for word in (SAMPLES / "samples.json").read_text().lower().split() if word.isalpha()})


def words(count: int, seed: object) -> str:
    return " ".join(random.Random(str(seed)).choices(_vocabulary(), k=count))


def paragraph(seed: object) -> str:
    chance = random.Random(str(seed))
    sentences = (words(chance.randint(8, 24), chance.random()) for _ in range(chance.randint(2, 7)))
    return " ".join(f"{sentence.capitalize()}." for sentence in sentences)


def photo(number: int) -> str:
    """As base64. Each number gives another crop of a sample."""
    paths = sorted(SAMPLES.glob("*.jpg"))
    with Image.open(paths[number % len(paths)]) as image:
        margin = number // len(paths)
        return encoded(saved(image.crop((margin, 0, image.width, image.height)), "JPEG"))


def write_table(path: Path, rows: int) -> None:
    with path.open("w") as file:
        file.write("text,price,year,maker\n")
        for row in range(rows):
            file.write(f"Article {row} {words(20, row)},{row % 997}.5,{1990 + row % 35},maker {row % 50}\n")


def write_export(path: Path, sample: bytes, items: int) -> None:
    """`sample` is an export of one short text, whose line is the pattern for the others."""
    header, line = map(json.loads, sample.splitlines())
    chance = np.random.default_rng(0)
    with path.open("w") as file:
        print(json.dumps(header | {"count": items}), file=file)
        for number in range(items):
            vector = chance.standard_normal(header["space"]["dimensions"][-1], np.float32)
            text, digest = words(20, number), f"{number:064x}"
            part = {"modality": "text", "text": text}
            part["vector"] = base64.b64encode(vector / np.linalg.norm(vector)).decode()
            own = {"id": str(number), "digest": digest, "text": text, "metadata": {"year": number % 35}}
            print(json.dumps(line | own | {"parts": [part]}), file=file)


def write_png_with_alpha(path: Path, megapixels: float) -> None:
    side = round((megapixels * 1e6) ** 0.5)
    with Image.open(SAMPLES / "astronaut.jpg") as sample:
        image = sample.convert("RGBA")
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.resize((side, side), Image.Resampling.NEAREST).save(path, compress_level=1)


def write_tiff(path: Path, pages: int) -> None:
    chance = np.random.default_rng(pages)
    first, *rest = (
        Image.fromarray(chance.integers(256, size=(64, 64), dtype=np.uint8)) for _ in range(pages)
    )
    first.save(path, save_all=True, append_images=rest)


def write_pdf_drawing(path: Path, lines: int) -> None:
    """One page, as dense as a map or a plot of many points."""
    ends = np.random.default_rng(0).integers(600, size=(lines, 2)).tolist()
    _write_pdf_page(path, b"\n".join(b"%d %d m %d %d l S" % (x, y, x + 3, y + 2) for x, y in ends))


def write_pdf_scan(path: Path, megapixels: float) -> None:
    """One page that is one losslessly compressed picture."""
    side = round((megapixels * 1e6) ** 0.5)
    with Image.open(SAMPLES / "astronaut.jpg") as sample:
        pixels = sample.convert("RGB").resize((side, side), Image.Resampling.NEAREST).tobytes()
    keys = b"/Subtype/Image/Width %d/Height %d/ColorSpace/DeviceRGB/BitsPerComponent 8" % (side, side)
    _write_pdf_page(path, b"612 0 0 792 0 0 cm /Scan Do", _stream(pixels, keys))


def _stream(content: bytes, keys: bytes = b"") -> bytes:
    packed = zlib.compress(content, 1)
    return b"<<%s/Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (keys, len(packed), packed)


def _write_pdf_page(path: Path, content: bytes, picture: bytes = b"null") -> None:
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</XObject<</Scan 5 0 R>>>>/Contents 4 0 R>>",
        _stream(content),
        picture,
    ]
    with path.open("wb") as file:
        file.write(b"%PDF-1.4\n")
        offsets = b""
        for number, definition in enumerate(objects, 1):
            offsets += b"%010d 00000 n \n" % file.tell()
            file.write(b"%d 0 obj\n%s\nendobj\n" % (number, definition))
        trailer = b"trailer<</Size 6/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF" % file.tell()
        file.write(b"xref\n0 6\n0000000000 65535 f \n" + offsets + trailer)
