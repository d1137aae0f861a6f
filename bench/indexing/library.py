"""Makes a small home library to index: phone photos, text PDFs, scans and short videos with speech."""

import json
import textwrap
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
from PIL import ExifTags, Image

from bench import pages
from tests import pdfs

_PHONE, _FILM = (4032, 3024), (1920, 1080)
_PDF_PAGES, _PDF_LINES, _SCAN_LINES = 6, 44, 30
_VIDEO_SECONDS, _FRAME_RATE, _SOUND_RATE, _TRACK_RATE = 10, 30, 16_000, 48_000


def _photos(data: Path, first: int) -> Iterator[Image.Image]:
    for path in islice(cycle(sorted((data / "photos").glob("*.jpg"))), first, None):
        yield Image.open(path).convert("RGB")


def _as_from_a_phone(photo: Image.Image, seed: int) -> tuple[Image.Image, Image.Exif]:
    """Enlarges a photo, and adds a sensor's grain, without which it would be far quicker to decode than a real one."""
    exif = Image.Exif()
    exif[ExifTags.Base.Make], exif[ExifTags.Base.DateTime] = "Phone", f"2024:06:{1 + seed % 28:02} 12:00:00"
    if photo.height > photo.width:
        photo, exif[ExifTags.Base.Orientation] = photo.transpose(Image.Transpose.ROTATE_90), 6
    grain = np.random.default_rng(seed).integers(-6, 7, (*_PHONE[::-1], 1), np.int16)
    pixels = np.asarray(photo.resize(_PHONE, Image.Resampling.BILINEAR)) + grain
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), exif


def _jpeg(data: Path, number: int, path: Path) -> None:
    picture, exif = _as_from_a_phone(next(_photos(data, number)), number)
    picture.save(path, quality=92, exif=exif)


def _heic(data: Path, number: int, path: Path) -> None:
    import pillow_heif  # type: ignore[import-not-found, unused-ignore]

    pillow_heif.register_heif_opener()
    pillow_heif.options.GRID_TILE_SIZE = 512  # As an iPhone stores it.
    picture, exif = _as_from_a_phone(next(_photos(data, 50 + number)), number)
    picture.save(path, quality=50, exif=exif.tobytes(), enc_params={"preset": "ultrafast"})


def _text_pdf(data: Path, number: int, path: Path) -> None:
    with (data / "cranfield" / "corpus.jsonl").open() as corpus:
        abstracts = (json.loads(line)["text"] for line in islice(corpus, 40 * number % 1300, None))
        lines = (line for abstract in abstracts for line in textwrap.wrap(abstract, 80))
        contents = [
            [pdfs.text(60, 60 + 15 * row, line) for row, line in enumerate(islice(lines, _PDF_LINES))]
            for _ in range(_PDF_PAGES)
        ]
    path.write_bytes(pdfs.document(*contents))


def _scan(_: Path, number: int, path: Path) -> None:
    page = pages.rendered(number, columns=1 + number % 2, lines=_SCAN_LINES)[0]
    pages.scanned(page, (2480, 3508)).save(path, resolution=300)


def _video(data: Path, number: int, path: Path) -> None:
    """A slow pan across a photo, while someone reads aloud."""
    photo = np.asarray(next(_photos(data, 80 + number)).resize((2560, 1600), Image.Resampling.BILINEAR))
    clips = islice(cycle(sorted((data / "speech").glob("*.flac"))), 7 * number, 7 * number + 4)
    speech = np.concatenate([soundfile.read(clip, dtype="float32")[0] for clip in clips])
    with av.open(str(path), "w") as file:
        film: Any = file.add_stream("libx264", _FRAME_RATE, {"preset": "veryfast", "g": "30", "crf": "20"})
        film.width, film.height = _FILM
        track: Any = file.add_stream("aac", _TRACK_RATE, layout="mono")
        for step in range(_VIDEO_SECONDS * _FRAME_RATE):
            view = photo[step : step + _FILM[1], 2 * step : 2 * step + _FILM[0]]
            file.mux(film.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(view))))
        sound = av.AudioFrame.from_ndarray(speech[None, : _VIDEO_SECONDS * _SOUND_RATE], "flt", "mono")
        sound.sample_rate, sound.pts, sound.time_base = _SOUND_RATE, 0, Fraction(1, _SOUND_RATE)
        file.mux([*film.encode(), *track.encode(sound), *track.encode()])


# By the name of its subfolder: a kind's suffix, its number of files for each unit of size, and its maker.
KINDS: dict[str, tuple[str, int, Callable[[Path, int, Path], None]]] = {
    "jpeg": (".jpg", 10, _jpeg),
    "heic": (".heic", 5, _heic),
    "pdf": (".pdf", 1, _text_pdf),
    "scan": (".pdf", 2, _scan),
    "video": (".mp4", 1, _video),
}


def make(data: Path, folder: Path, size: int) -> None:
    for kind, (suffix, count, write) in KINDS.items():
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for number in range(size * count):
            if not (path := folder / kind / f"{kind}-{number:03}{suffix}").exists():
                write(data, number, path)
