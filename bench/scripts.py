"""Measures OCR's character errors and CPU time in each script, and its time on photos. It prints Markdown.

It needs Tesseract with all the languages, and the fonts and catalogues that bench/script_pages.py names.
"""

import argparse
import resource
import time
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from app.media.thumbnails import GLANCE_PIXELS, shrunk
from app.models.embedder.card.survey import described_machine
from app.models.ocr import tesseract
from app.models.ocr.pictures import Ocr
from bench import script_pages
from bench.annotation import edit_distance
from bench.table import markdown


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _language(ocr: Ocr, language: str, kinds: Sequence[str], fonts: int) -> Iterator[str]:
    yield language
    for kind in kinds:
        made = [script_pages.made(language, kind, number) for number in range(fonts)]
        started = _cpu_seconds()
        pairs = [
            (_plain(text), _plain(ocr.text(picture, tesseract.installed()).text)) for picture, text in made
        ]
        seconds = (_cpu_seconds() - started) / fonts
        rate = sum(edit_distance(*pair) for pair in pairs) / sum(len(text) for text, _ in pairs)
        yield f"{rate:.1%} ({seconds:.1f} s)"


def _photos(ocr: Ocr, folder: Path) -> str:
    seconds = []
    for path in sorted(folder.glob("*.jpg")):
        photo, started = Image.open(path).convert("RGB"), _cpu_seconds()
        if not (ocr.sees_text(shrunk(photo, GLANCE_PIXELS)) and ocr.text(photo, tesseract.installed()).text):
            seconds.append(_cpu_seconds() - started)
    return f"{len(seconds)} photos got no words, and took {sum(seconds) / len(seconds):.3f} s each."


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.scripts", description=__doc__)
    parser.add_argument(
        "--languages", nargs="*", choices=script_pages.FONTS, default=list(script_pages.FONTS)
    )
    parser.add_argument("--kinds", nargs="+", choices=script_pages.KINDS, default=script_pages.KINDS)
    parser.add_argument(
        "--fonts", type=int, default=4, help="The pictures of each kind. Each is in the next font."
    )
    parser.add_argument("--photos", type=Path, metavar="FOLDER", help="Also time the photos in this folder.")
    arguments = parser.parse_args()
    if (installed := tesseract.installed()).missing:
        parser.error(f"First run: {installed.install_command}")
    ocr = Ocr(threads=1)
    rows = [list(_language(ocr, each, arguments.kinds, arguments.fonts)) for each in arguments.languages]
    print(f"{described_machine()}. Character errors, and CPU time for each picture.\n")
    print(markdown(["Language", *arguments.kinds], rows))
    if arguments.photos:
        print(f"\n{_photos(ocr, arguments.photos)}")


if __name__ == "__main__":
    main()
