"""The real speech models."""

import re
import shutil
from contextlib import closing

import numpy as np
import pytest

from app.models.embedder.download_progress import follow
from app.models.embedder.options import SPEECH_MODEL, ModelOptions, SpeechOptions
from app.models.recogniser import open_recogniser
from app.models.speech.files import SPEECH, WHISPER
from app.models.speech.whisper import Whisper
from app.runtime.limits import Limits
from index.errors import SetupError
from tests import files
from tests.app.models.recognition.sounds import laid_out, melody, sample, spoken

TINY = "openai/whisper-tiny"
HINDI = (
    "भारत एक विशाल देश है। यहाँ अनेक भाषाएँ बोली जाती हैं। आज मौसम बहुत अच्छा है। हम सब लोग कल सुबह बाज़ार जाएँगे। "
    "मेरे भाई को किताबें पढ़ना बहुत पसंद है। बच्चे शाम को मैदान में खेलते हैं। माँ रसोई में खाना बना रही है। "
    "हमारे गाँव के पास एक बड़ी नदी बहती है। दिल्ली भारत की राजधानी है। आप सभी का बहुत बहुत धन्यवाद।"
)

needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="Needs espeak-ng")


@pytest.fixture(scope="module")
def recogniser():
    with closing(open_recogniser(SpeechOptions(), ModelOptions())) as local:
        yield local


def transcript(recogniser, folder, samples, language=None):
    (folder / "a.wav").write_bytes(files.recording(samples))
    steps = recogniser.transcribe(folder / "a.wav", Limits(), 0, language)
    return [phrase for _, phrases in steps for phrase in phrases]


def test_speech_is_timed_across_silence_and_the_edge_of_what_is_held(recogniser, tmp_path):
    dentist, pancakes = sample("dentist"), sample("pancakes")
    phrases = transcript(recogniser, tmp_path, laid_out(100, (1, dentist), (28, pancakes), (88, dentist)))
    for words, starts in (("your dentist appointment is on Tuesday morning", [1, 88]), ("two eggs", [28])):
        assert [p.start_s for p in phrases if words in p.text] == pytest.approx(starts, abs=0.5), phrases


def test_music_gets_no_words(recogniser, tmp_path):
    assert transcript(recogniser, tmp_path, melody()) == []


@needs_espeak
def test_another_european_language_needs_no_setting(recogniser, tmp_path):
    german = spoken(tmp_path, "de", "Morgen früh müssen wir zum Bahnhof fahren.")
    assert "zum Bahnhof" in " ".join(phrase.text for phrase in transcript(recogniser, tmp_path, german))


@needs_espeak
def test_hindi_is_transcribed_to_its_last_sentence(recogniser, tmp_path):
    """These 26 seconds take over 300 tokens, and OpenAI's own limit for a window is 224."""
    hindi = spoken(tmp_path, "hi", HINDI)
    phrases = transcript(recogniser, tmp_path, hindi, "hi-IN")
    # Whisper spells this synthetic voice by ear, so letters are counted, and the last sentence is known by its first word.
    letters = [len(re.findall("[\u0900-\u0963]", text)) for text in (HINDI, "".join(p.text for p in phrases))]
    assert letters[1] == pytest.approx(letters[0], rel=0.2), phrases
    assert any("आप" in p.text and p.end_s > len(hindi) / 16_000 - 2 for p in phrases), phrases


@needs_espeak
def test_speech_that_parakeet_does_not_know_asks_for_the_second_model(tmp_path, monkeypatch):
    follow(SPEECH.download(SPEECH_MODEL))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with closing(open_recogniser(SpeechOptions(second_model="no/such"), ModelOptions())) as offline:
        assert "dentist" in transcript(offline, tmp_path, sample("dentist"))[0].text
        with pytest.raises(SetupError, match=r"until no/such can be downloaded.*--second-speech-model"):
            transcript(offline, tmp_path, spoken(tmp_path, "hi", HINDI[:78]))


def test_without_its_model_speech_says_why_and_other_sound_needs_none(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    hiss = np.random.default_rng(0).normal(0, 0.1, 160_000)
    with closing(open_recogniser(SpeechOptions(), ModelOptions())) as offline:
        for sound in (np.zeros(160_000), hiss, files.tones(440, seconds=10), melody()):
            assert transcript(offline, tmp_path, sound) == []
        with pytest.raises(SetupError, match=f"until {SPEECH_MODEL} can be downloaded"):
            transcript(offline, tmp_path, sample("train"))


def test_whisper_cannot_describe_a_sound_in_brackets():
    follow(WHISPER.download(TINY))
    whisper = Whisper(WHISPER.folder(TINY), ModelOptions().cache, 1)
    decoding = whisper.decode(whisper.hear(melody()), "en", 0)
    assert not re.search(r"[\[(♪*]", "".join(phrase.text for phrase in decoding.phrases))
