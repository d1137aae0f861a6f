"""The walk through a recording, with a model that stops at every pause."""

import numpy as np
import pytest

from app.models.speech.transcriber import transcribe
from app.models.speech.whisper import RATE, Hearing, Phrase

TICK = RATE // 50


class StopsAtPauses:
    def __init__(self):
        self.heard = []

    def hear(self, samples):
        self.heard.append(samples)
        return Hearing(0, {"en": 0.99, "de": 0.01}, {})

    def phrases(self, hearing, language, seconds):
        is_loud = np.abs(self.heard[-1]).reshape(-1, TICK).max(axis=1) > 0.05
        start, end = np.flatnonzero(np.diff(is_loud, prepend=False, append=False))[:2] / 50
        return [Phrase(start, end, "words", -0.1)]


def recording(seconds, *spoken, fading=0):
    loudness = np.zeros(round(seconds * RATE))
    for start_s, end_s in spoken:
        loudness[round(start_s * RATE) : round((end_s + fading) * RATE)] = 0.01
        loudness[round(start_s * RATE) : round(end_s * RATE)] = 0.3
    return (loudness * np.random.default_rng(0).uniform(-1, 1, len(loudness))).astype(np.float32)


def times(model, samples):
    return [(p.start_s, p.end_s) for _, some in transcribe(lambda: model, [samples], 0, None) for p in some]


@pytest.mark.parametrize(
    ("seconds", "spoken"),
    [(9.6, [(1, 8), (8.8, 9.4)]), (7, [(1, 3), (4, 6)]), (14, [(1, 8), (10, 13)])],
    ids=["a last word", "after a short phrase", "a last sentence"],
)
def test_words_after_a_pause_are_kept(seconds, spoken):
    assert times(StopsAtPauses(), recording(seconds, *spoken)) == spoken


def test_the_fading_of_the_last_word_is_not_heard_again():
    model = StopsAtPauses()
    assert times(model, recording(9, (1, 8), fading=0.3)) == [(1, 8)]
    assert len(model.heard) == 1
