"""Makes files of the kinds that people keep."""

import io
import struct
import zlib

import av
import numpy as np
import soundfile
from PIL import Image

from tests.pdfs import of_objects
from tests.servers import SAMPLES


def photo(name="cat.jpg", size=(160, 120)):
    return Image.open(SAMPLES / name).convert("RGB").resize(size)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def tones(*pitches, seconds=1.0, rate=16_000):
    """One steady pitch after another."""
    moments = np.arange(round(seconds * rate)) / rate
    return np.concatenate([0.4 * np.sin(2 * np.pi * pitch * moments) for pitch in pitches]).astype(np.float32)


def recording(samples, rate=16_000, kind="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=kind)
    return file.getvalue()


def clip(
    container, pictures=(), samples=None, *, video="libx264", audio="aac", rotation=0, delay=0, tags=None
):
    """Each picture shows for one second. `samples` are at 48 kHz, and start after `delay` seconds."""
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        output.metadata.update(tags or {})
        seen = output.add_stream(video, 4) if pictures else None
        heard = output.add_stream(audio, 48_000, layout="mono") if samples is not None else None
        if heard and audio == "wmav2":
            heard.bit_rate = 64_000
        if seen:
            seen.width, seen.height = pictures[0].size
            if rotation:
                seen.set_display_rotation(rotation)
            for picture in pictures:
                for _ in range(4):
                    output.mux(seen.encode(av.VideoFrame.from_image(picture)))
            output.mux(seen.encode())
        if heard:
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = 48_000, 48_000 * delay
            output.mux(heard.encode(frame))
            output.mux(heard.encode())
    return file.getvalue()


def scanned_tiff(pages):
    """Page n is a deflated 4 x 4 square of the grey n % 256. Pillow is slow to write many pages."""
    file = bytearray(b"II*\0\x08\0\0\0")
    for page in range(1, pages + 1):
        strip, start = zlib.compress(bytes([page % 256]) * 16).ljust(32), len(file) + 102
        tags = {256: 4, 257: 4, 258: 8, 259: 8, 262: 1, 273: start, 278: 4, 279: 32}
        file += b"\x08\0" + b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        file += struct.pack("<I", start + 32 if page < pages else 0) + strip
    return bytes(file)


def text_pdf(*pages, drawing=b"", notes=b"", catalog=b"", font=b"", info=b""):
    """`drawing` is PDF operators, for the last page. The rest go into the dictionaries of those names."""
    objects = [
        b"<</Type/Catalog/Pages 2 0 R%s>>" % catalog,
        b"",
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica%s>>" % font,
    ]
    for number, text in enumerate(pages, 1):
        content = (
            drawing if number == len(pages) else b""
        ) + b"BT /F1 12 Tf 40 700 Td (%s) Tj ET" % text.encode()
        objects.append(b"<</Length %d>>stream\n%s\nendstream" % (len(content), content))
        objects.append(
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F1 3 0 R>>>>/Contents %d 0 R/Annots[%s]>>"
            % (len(objects), notes)
        )
    kids = b" ".join(b"%d 0 R" % number for number in range(5, len(objects) + 1, 2))
    objects[1] = b"<</Type/Pages/Kids[%s]/Count %d>>" % (kids, len(pages))
    objects.append(b"<<%s>>" % info)
    return of_objects(objects, b"/Info %d 0 R" % len(objects))
