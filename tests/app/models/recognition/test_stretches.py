"""Cutting a recording at its pauses, with the real voice detector."""

from itertools import pairwise

import numpy as np
import pytest

from app.models.speech.stretches import RATE, cut
from tests.app.models.recognition.sounds import laid_out, sample


def stretches(sound, from_s=0, longest_s=30):
    steps = list(cut(np.array_split(sound, 7), from_s, longest_s))
    assert [done_s for done_s, _ in steps] == sorted(done_s for done_s, _ in steps)
    assert steps[-1][0] == len(sound) / RATE
    return [stretch for _, stretch in steps if stretch]


@pytest.fixture(scope="module")
def talk():
    return np.concatenate([sample(name) for name in ("train", "forecast", "dentist", "pancakes")] * 6)


@pytest.mark.parametrize("longest_s", [15, 30])
def test_all_speech_is_in_exactly_one_stretch(talk, longest_s):
    left = talk.copy()
    found = stretches(talk, longest_s=longest_s)
    for stretch in found:
        assert stretch.seconds <= longest_s
        assert np.array_equal(stretch.samples, talk[stretch.start :][: len(stretch.samples)])
        left[stretch.start :][: len(stretch.samples)] = 0
    assert all(one.end_s <= other.start_s for one, other in pairwise(found))
    assert np.abs(left).max() < 0.01


def test_work_resumes_at_the_end_of_a_stretch(talk):
    first, second, *_ = stretches(talk)
    assert first.end_s <= stretches(talk, first.end_s)[0].start_s <= second.start_s + 0.05


def test_quiet_speech_is_found_and_long_silence_is_left_out():
    sound = laid_out(60, (5, sample("dentist")), (40, sample("dentist") / 100))
    times = [time for each in stretches(sound) for time in (each.start_s, each.end_s)]
    assert times == pytest.approx([5, 9, 40, 44], abs=0.6)
