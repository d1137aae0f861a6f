"""A video's scenes and frames are those of a full decoding, though most packets are passed over."""

from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest

from app.media.formats import video
from app.runtime.limits import Limits
from tests import files

OPEN_GROUPS = "keyint=17:min-keyint=17:scenecut=0:open-gop=1:bframes=3"
FILMS = {
    "closed.mp4": ("libx264", {"g": "17"}),
    "open.mp4": ("libx264", {"x264-params": OPEN_GROUPS}),
    "open.mov": ("libx265", {"x265-params": f"{OPEN_GROUPS}:temporal-layers=2:log-level=none"}),
    "a.webm": ("libvpx-vp9", {"g": "17", "cpu-used": "8"}),
}


def pan(path, codec, options, *, claims_key_frames=False):
    photo = np.asarray(files.photo(size=(400, 64)))
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, Fraction(30_000, 1001), options)
        stream.width = stream.height = 64
        views = [av.VideoFrame.from_ndarray(photo[:, step : step + 64].copy()) for step in range(200)]
        for packet in (packet for view in [*views, None] for packet in stream.encode(view)):
            packet.is_keyframe |= claims_key_frames
            file.mux(packet)
    return path


def read(path):
    spans = [section.span for section in video.READER.sections(path, Limits())]
    with closing(video.READER.decoder(path, Limits())) as decoder:
        return spans, [
            decoder.picture({"start_s": second}).tobytes() for second in (0, 3.003, 4.004, 6.006, 1.001)
        ]


@pytest.mark.parametrize("name", FILMS)
def test_the_frames_are_those_of_a_full_decoding(tmp_path, monkeypatch, name):
    path = pan(tmp_path / name, *FILMS[name])
    with monkeypatch.context() as patch:
        patch.setattr(video, "_every_frame", None)
        picked = read(path)
    monkeypatch.setattr(video, "list_frames", lambda *_: [])
    assert picked == read(path)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_false_key_frames_lead_to_a_full_decoding(tmp_path, monkeypatch, codec):
    path = pan(tmp_path / "a.mp4", codec, {"x265-params": "log-level=none"}, claims_key_frames=True)
    picked = read(path)
    monkeypatch.setattr(video, "list_frames", lambda *_: [])
    assert picked == read(path)
