import errno
import io
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from app.media import formats, reader
from app.media.formats import audio, known, video
from app.media.reader import Facts
from app.models.embedder import inputs
from app.runtime.limits import Limits
from tests import files

LIMITS = Limits()
SOUND = files.tones(440, 880, 220, seconds=8, rate=48_000)
PICTURES = [files.photo(), files.photo("coffee.jpg"), files.photo().rotate(180)]
FILES = {
    "a.png": (files.saved(files.photo(), "PNG"), Facts("image/png", None, "image", 1)),
    "a.tif": (files.scanned_tiff(3), Facts("image/tiff", None, "image", 3)),
    "a.wav": (files.recording(SOUND, 48_000), Facts("audio/wav", None, "audio", 3)),
    "sound.mov": (files.clip("mov", samples=SOUND), Facts("audio/mp4", None, "audio", 3)),
    "a.mp4": (files.clip("mp4", PICTURES, SOUND), Facts("video/mp4", None, "video", 9, {"duration_s": 24})),
    "a.pdf": (files.text_pdf("One", "Two"), Facts("application/pdf", None, "text", 2)),
    "a.md": (b"# Words\n" * 600, Facts("text/markdown", None, "text", 3)),
    "words.jpg": (b"Words", Facts("text/plain", None, "text", 1)),
    "page.csv": (b"<html><p>Words", Facts("text/html", None, "text", 1)),
}


def written(folder, name):
    (folder / name).write_bytes(FILES[name][0])
    return folder / name, FILES[name][1].type


def read_all(path, media_type):
    in_this_process = known.by_type(media_type).reader
    with closing(in_this_process.decoder(path, LIMITS)) as decoder:
        for section in in_this_process.sections(path, LIMITS):
            if section.modality != "text":
                (decoder.sound if section.modality == "audio" else decoder.picture)(section.span)


@pytest.mark.parametrize("name", FILES)
def test_facts_come_from_the_bytes_before_the_name(tmp_path, name):
    assert formats.file_facts(written(tmp_path, name)[0], name, LIMITS) == FILES[name][1]


def test_a_video_container_has_the_type_of_its_field(tmp_path):
    path, _ = written(tmp_path, "sound.mov")
    assert formats.medium_facts(path, "audio", LIMITS).type == "audio/mp4"
    assert formats.medium_facts(path, "video", LIMITS).type == "video/quicktime"


def test_every_row_has_a_reader_and_only_media_are_inert():
    assert all(isinstance(row.reader, reader.Reader) for row in known.FORMATS)
    assert {row.sound_type for row in known.FORMATS} - {None} <= known.BY_TYPE.keys()
    types = ("image/png", "audio/webm", "application/pdf", "text/html", "image/svg+xml")
    assert [formats.is_inert(name) for name in types] == [True, True, True, False, False]
    assert [formats.has_pictures(name) for name in types] == [True, False, True, False, False]
    assert reader.SAMPLE_RATE == inputs.SAMPLE_RATE


def test_importing_the_formats_loads_no_decoding_library():
    code = "import sys, app.media.formats; print({'numpy', 'PIL', 'av', 'pypdfium2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_decoder_gives_the_same_in_any_order_and_reads_once_in_ascending_order(tmp_path, monkeypatch):
    path, media_type = written(tmp_path, "a.mp4")
    spans = [section.span for section in formats.sections(path, media_type, LIMITS)]
    assert [span["start_s"] for span in spans] == [0, 1, 2, 0, 9, 18]
    whole = np.concatenate(list(audio.samples(path, 16_000, LIMITS)))
    starts = []
    for module, name in ((audio, "_timed_windows"), (video, "_seconds")):
        start = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *arguments, start=start: starts.append(1) or start(*arguments)
        )
    with closing(video.READER.decoder(path, LIMITS)) as decoder:
        for order, passes in (((0, 0, 2), 2), ((1, 2, 0), 6)):
            for index in order:
                assert np.array_equal(decoder.sound(spans[3 + index]), whole[144_000 * index :][:179_200])
                assert np.abs(np.asarray(decoder.picture(spans[index]), float) - PICTURES[index]).mean() < 8
            assert len(starts) == passes


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_not_called_damaged(tmp_path, name):
    path, media_type = written(tmp_path, name)
    read_all(path, media_type)
    path.unlink()
    with pytest.raises(FileNotFoundError):
        read_all(path, media_type)
    with pytest.raises(FileNotFoundError):
        list(formats.sections(path, media_type, LIMITS))


@pytest.mark.parametrize("name", ["a.png", "a.wav", "sound.mov", "a.mp4", "a.md"])
def test_a_failing_disk_is_not_called_damage(tmp_path, monkeypatch, name):
    path, media_type = written(tmp_path, name)

    class Failing(io.FileIO):
        def readinto(self, buffer):
            if self.tell() >= 2000:
                raise OSError(errno.EIO, "Input/output error")
            return super().readinto(memoryview(buffer)[:1000])

    def failing_open(self, mode, buffering=-1):
        return io.BufferedReader(Failing(self)) if buffering else Failing(self)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="Input/output"):
        patch.setattr(Path, "open", failing_open)
        read_all(path, media_type)
