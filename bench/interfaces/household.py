"""Writes a household's files: photos with dates, places and people, documents, mail, tables and recordings. They are tiny, but real."""

import io
import os
import random
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import accumulate, product
from pathlib import Path

from PIL import ExifTags, Image

from tests.files import recording, text_pdf, tones

FIRST_NAMES = ("Anna", "Boris", "Chloe", "Dmitri", "Elena", "Farid", "Grace", "Hiro", "Ines", "Jonas")
SURNAMES = ("Adler", "Brandt", "Costa", "Duval", "Evans", "Fischer", "Gomez", "Hansen", "Ito", "Jensen")
SUBJECTS = ("electricity bill", "payslip", "bank statement", "school letter", "insurance policy", "recipe")
CITIES = {
    "Paris": (48.86, 2.35),
    "Lyon": (45.76, 4.84),
    "Kyoto": (35.01, 135.77),
    "Seoul": (37.57, 126.98),
    "Oslo": (59.91, 10.75),
    "Vienna": (48.21, 16.37),
}
FIRST_YEAR, YEARS = 2005, 20
_SYLLABLES = [first + second for first, second in product("bdfgklmnprstvz", "aeiou")]
# Made-up words, whose frequencies follow Zipf's law as those of a language do.
WORDS = ["".join(each) for each in product(_SYLLABLES, _SYLLABLES, ("n", "lo", "rk", "sh", "mi", "x"))]
random.Random(0).shuffle(WORDS)
_SHARES = list(accumulate(1 / rank for rank in range(10, len(WORDS) + 10)))
_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:e="http://iptc.org/std/Iptc4xmpExt/2008-02-29/"><e:PersonInImage><rdf:Bag>{}'
    "</rdf:Bag></e:PersonInImage></rdf:Description></rdf:RDF></x:xmpmeta>"
)
_COPIES = 0.01  # The share of the files that also lie in a folder of copies.


def words(chance: random.Random, count: int) -> str:
    return " ".join(chance.choices(WORDS, cum_weights=_SHARES, k=count))


def person(chance: random.Random) -> str:
    return f"{chance.choice(FIRST_NAMES)} {chance.choice(SURNAMES)}"


def _picture(chance: random.Random, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    Image.frombytes("RGB", (8, 8), chance.randbytes(192)).resize((48, 32)).save(file, kind, **options)
    return file.getvalue()


def photo(chance: random.Random, moment: datetime) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Model] = "Canon", "EOS 600D"
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{moment:%Y:%m:%d %H:%M:%S}"}
    if chance.random() < 0.7:
        north, east = chance.choice(list(CITIES.values()))
        exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (north, 0, 0), 3: "E", 4: (east, 0, 0)}
    people = "".join(f"<rdf:li>{person(chance)}</rdf:li>" for _ in range(chance.randrange(3)))
    return _picture(chance, "JPEG", exif=exif, xmp=_XMP.format(people).encode())


def _screenshot(chance: random.Random, _: datetime) -> bytes:
    return _picture(chance, "PNG")


def document(chance: random.Random, moment: datetime) -> bytes:
    paragraphs = [words(chance, 50) for _ in range(40 if chance.random() < 0.01 else 1)]
    return "\n\n".join([f"# {chance.choice(SUBJECTS)}, {moment:%d %B %Y}", *paragraphs]).encode()


def _pdf(chance: random.Random, moment: datetime) -> bytes:
    return text_pdf(f"{chance.choice(SUBJECTS)} {moment:%d %B %Y}", words(chance, 10))


def _mail(chance: random.Random, moment: datetime) -> bytes:
    return (
        f"From: {person(chance)} <a@example.com>\nTo: {person(chance)} <b@example.com>\n"
        f"Date: {moment:%a, %d %b %Y %H:%M:%S} +0000\nSubject: {chance.choice(SUBJECTS)} {words(chance, 2)}\n\n"
        f"{words(chance, 40)}\n"
    ).encode()


def _table(chance: random.Random, moment: datetime) -> bytes:
    rows = [f"{moment:%Y-%m}-{day:02},{words(chance, 3)},{chance.randrange(500)}" for day in range(1, 21)]
    return "\n".join(["date,payee,amount", *rows]).encode()


def _sound(chance: random.Random, _: datetime) -> bytes:
    return recording(tones(chance.uniform(100, 4000), seconds=0.5))


# Each is a path's pattern, with its writer and its share of the files.
_KINDS: dict[str, tuple[Callable[[random.Random, datetime], bytes], float]] = {
    "Photos/{0:%Y}/{0:%m}/IMG_{1:06}.jpg": (photo, 60),
    "Screenshots/Screenshot_{1:06}.png": (_screenshot, 5),
    "Documents/{0:%Y}/{2} {1}.md": (document, 24),
    "Documents/{0:%Y}/PDF/{2} {1}.pdf": (_pdf, 0.4),
    "Mail/{0:%Y}/{1}.eml": (_mail, 10),
    "Accounts/{0:%Y-%m} {1}.csv": (_table, 0.3),
    "Recordings/memo {1}.wav": (_sound, 0.3),
}


def write_files(root: Path, count: int) -> None:
    chance, written = random.Random(0), 0
    shares = list(accumulate(share for _, share in _KINDS.values()))
    while written < count:
        (pattern,) = chance.choices(list(_KINDS), cum_weights=shares)
        moment = datetime(FIRST_YEAR, 1, 1) + timedelta(days=chance.random() * YEARS * 365)
        content = _KINDS[pattern][0](chance, moment)
        paths = [root / pattern.format(moment, written, words(chance, 2))]
        if chance.random() < _COPIES and written + 1 < count:
            paths.append(root / "Copies" / paths[0].name)
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            os.utime(path, (moment.timestamp(), moment.timestamp()))
        written += len(paths)
