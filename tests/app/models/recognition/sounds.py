"""Sound for the speech tests, at 16 kHz."""

import subprocess

import numpy as np

from app.media.formats import audio
from app.models.speech.stretches import RATE
from app.runtime.limits import Limits
from tests import files
from tests.servers import SAMPLES


def decoded(path):
    return np.concatenate(list(audio.samples(path, RATE, Limits())))


def sample(name):
    return decoded(SAMPLES / f"{name}.flac")


def laid_out(seconds, *placed):
    """Silence, with each (second, samples) put into it."""
    sound = np.zeros(seconds * RATE, np.float32)
    for start_s, samples in placed:
        sound[start_s * RATE :][: len(samples)] = samples
    return sound


def spoken(folder, language, text):
    subprocess.run(["espeak-ng", "-v", language, "-s", "160", "-w", folder / "said.wav", text], check=True)
    return decoded(folder / "said.wav")


def melody():
    notes = np.random.default_rng(0).choice([262, 294, 330, 392, 440, 523], 24)
    chords = files.tones(*notes, seconds=0.4) + files.tones(*notes * 2, seconds=0.4) / 3
    return (chords * np.tile(np.geomspace(1, 0.03, 6400), 24)).astype(np.float32)
