import io
import tracemalloc
from contextlib import closing

import av
import numpy as np
import pytest
import soundfile

from app.media import formats
from app.media.formats import audio
from app.media.formats.audio import windows
from app.runtime.limits import Limits
from tests.files import clip, photo, recording, tones
from tests.servers import encoded

HIGH = tones(440, rate=48_000)
SAVED = {
    "stereo 44.1 kHz": recording(np.stack([tones(440, rate=44_100)] * 2, 1), 44_100),
    "8-bit 8 kHz": recording(tones(440, rate=8000), 8000, subtype="PCM_U8"),
    "flac": recording(tones(440, rate=96_000), 96_000, "FLAC", "PCM_24"),
    "mp3": recording(HIGH, 48_000, "MP3"),
    "vorbis": recording(HIGH, 48_000, "OGG"),
    "opus": recording(HIGH, 48_000, "OGG", "OPUS"),
    "m4a": clip("ipod", samples=HIGH),
    "webm": clip("webm", samples=HIGH, audio="libopus"),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_format_gives_the_same_sound(name):
    samples = np.concatenate(list(audio.samples(SAVED[name], 16_000, Limits())))
    assert len(samples) == pytest.approx(16_000, abs=800)
    assert np.abs(np.fft.rfft(samples, 16_000)).argmax() == 440
    assert samples.std() == pytest.approx(0.4 / 2**0.5, rel=0.1)


@pytest.mark.parametrize("container", ["matroska", "mp4"])
def test_a_tag_that_is_not_utf8_does_not_cost_the_file(tmp_path, container):
    content = clip(container, [photo()], HIGH, tags={"title": "CafX au lait", "comment": "Crème"})
    (path := tmp_path / "clip").write_bytes(content.replace(b"CafX", "Café".encode("latin-1")))
    facts = formats.file_facts(path, "clip", Limits())
    assert (facts.about["title"], facts.about["caption"]) == ("Café au lait", "Crème")
    assert [each.modality for each in formats.sections(path, facts.type, Limits())] == ["video", "audio"]


@pytest.mark.slow
def test_memory_does_not_grow_with_a_recordings_length(tmp_path):
    def peak(minutes):
        with soundfile.SoundFile(tmp_path / "long.wav", "w", 8000, 1, "PCM_U8") as file:
            for _ in range(minutes):
                file.write(tones(440, seconds=60, rate=8000))
        tracemalloc.start()
        for start, samples in windows(
            audio.samples(tmp_path / "long.wav", 16_000, Limits()), 179_200, 144_000
        ):
            end = start + len(samples)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert end == minutes * 60 * 16_000
        return most

    peak(1)  # Imports count too.
    assert peak(120) <= 1.2 * peak(10)


def test_adjacent_windows_merge_into_one_span(server):
    server.upload("c", "talk.wav", recording(tones(*[300] * 6, *[2000] * 10, *[300] * 5, seconds=3)))
    hits = server.search("c", {"audio": encoded(recording(tones(2000)))}, min_similarity=0.9)
    assert [hit["span"] for hit in hits] == [{"start_s": 18, "end_s": 47.2}]


def test_a_transcript_leads_to_its_second(server):
    segments = [
        {"start_s": 1, "end_s": 3, "text": "Welcome"},
        {"start_s": 40, "end_s": 42, "text": "Tulip bulbs"},
    ]
    server.add("c", {"audio": encoded(recording(tones(300, seconds=60))), "segments": segments})
    (hit,) = server.search("c", "tulips", mode="keyword")
    assert (hit["text"], hit["span"]) == ("Tulip bulbs", {"start_s": 36, "end_s": 47.2})


@pytest.mark.parametrize(
    ("container", "codecs"), [("mp4", {}), ("mov", {}), ("webm", {"video": "libvpx", "audio": "libopus"})]
)
def test_a_video_is_its_scenes_and_its_sound(server, container, codecs):
    pictures = [photo()] * 6 + [photo("coffee.jpg")] * 2
    server.upload("c", "clip", clip(container, pictures, tones(440, seconds=8, rate=48_000), **codecs))
    (item,) = server.items("c").values()
    spans = [(p["modality"], round(p["span"]["start_s"]), round(p["span"]["end_s"])) for p in item["parts"]]
    assert spans == [("video", 0, 6), ("video", 6, 8), ("audio", 0, 8)]


def test_a_phone_video_is_turned_upright(tmp_path):
    sideways = clip("mp4", [photo().rotate(-90, expand=True)], rotation=90)
    (path := tmp_path / "clip").write_bytes(sideways)
    (scene,) = formats.sections(path, "video/mp4", Limits())
    with closing(formats.decoder(path, "video/mp4", Limits())) as decoder:
        picture = decoder.picture(scene.span)
    assert np.abs(np.asarray(picture, float) - np.asarray(photo())).mean() < 5


def with_tracks(container, *tracks):
    """Each track is its samples at 48 kHz and its language."""
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        streams = [output.add_stream("aac", 48_000, layout="mono") for _ in tracks]
        for stream, (_, language) in zip(streams, tracks, strict=True):
            stream.metadata["language"] = language
        for stream, (samples, _) in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = 48_000, 0
            output.mux(stream.encode(frame))
            output.mux(stream.encode())
    return file.getvalue()


@pytest.mark.parametrize("container", ["matroska", "mp4"])
def test_sound_tracks_are_added_up_but_another_language_is_not(container):
    silence, microphone, dubbed = 0 * HIGH, tones(880, seconds=2, rate=48_000), tones(1500, rate=48_000)
    content = with_tracks(container, (silence, "eng"), (dubbed, "fra"), (HIGH, "eng"), (microphone, "und"))
    samples = np.concatenate(list(audio.samples(content, 16_000, Limits())))
    assert len(samples) == pytest.approx(32_000, abs=1000)
    loudness = np.abs(np.fft.rfft(samples[:16_000])) / 8000
    assert loudness[[440, 880, 1500]] == pytest.approx([0.4, 0.4, 0], abs=0.05)
