"""Which of the models' words are kept, and where decoding goes on. Whisper's answers are scripted."""

from types import SimpleNamespace

import numpy as np
import pytest

from app.models.speech import doubts, whisper_walk
from app.models.speech.parakeet import Word
from app.models.speech.stretches import RATE, Stretch
from app.models.speech.whisper import Decoding, Phrase


class ScriptedWhisper:
    def __init__(self, *decodings, no_speech=0.0):
        self.decodings, self.no_speech = list(decodings), no_speech
        self.heard_seconds, self.temperatures = [], []

    def hear(self, samples):
        self.heard_seconds.append(len(samples) / RATE)
        return SimpleNamespace(no_speech=self.no_speech, languages={"hi": 0.99, "ur": 0.01})

    def decode(self, hearing, language, temperature):
        self.temperatures.append(temperature)
        return self.decodings.pop(0)


def walked(model):
    """The phrases of 20 seconds of speech, 100 seconds into a recording."""
    stretch = Stretch(100 * RATE, np.zeros(20 * RATE, np.float32), [(0, 20 * RATE)])
    return [(p.start_s, p.end_s, p.text) for p in whisper_walk.transcribe(model, stretch, None)]


def whole(text, log_probability=-0.2):
    return Decoding([Phrase(0, 20, text)], log_probability)


@pytest.mark.parametrize(
    "first",
    [
        Decoding([Phrase(0, 12, "one"), Phrase(12, None, "tw")], -0.2, is_full=True),
        Decoding([Phrase(0, 12, "one")], -0.2),
    ],
    ids=["out of tokens", "stopped early"],
)
def test_the_rest_of_a_window_is_heard_again(first):
    model = ScriptedWhisper(first, Decoding([Phrase(0, 8, "two")], -0.2))
    assert (walked(model), model.heard_seconds) == ([(100, 112, "one"), (112, 120, "two")], [20, 8])


def test_a_window_whose_only_phrase_runs_out_of_tokens_is_halved():
    halves = (Decoding([Phrase(0, None, text)], -0.2) for text in ("one", "two"))
    model = ScriptedWhisper(Decoding([Phrase(0, None, "one tw")], -0.2, is_full=True), *halves)
    assert [text for *_, text in walked(model)] == ["one", "two"]
    assert sum(model.heard_seconds[1:]) == pytest.approx(20)


@pytest.mark.parametrize(("log_probability", "kept"), [(-0.6, [(100, 120, "words")]), (-1.2, [])])
def test_a_window_is_dropped_only_if_its_words_are_unlikely_too(log_probability, kept):
    assert walked(ScriptedWhisper(whole("words", log_probability), no_speech=0.9)) == kept


def test_unlikely_words_are_decoded_again_at_a_higher_temperature():
    model = ScriptedWhisper(whole("bad", -1.5), whole("worse", -2), whole("good", -0.5))
    assert (walked(model), model.temperatures) == ([(100, 120, "good")], [0, 0.2, 0.5])


def test_a_bracket_removes_no_words():
    assert walked(ScriptedWhisper(whole("a (b and c"))) == [(100, 120, "a (b and c")]


@pytest.mark.parametrize(
    ("languages", "hint", "likely"),
    [
        ({"en": 0.999, "de": 0.001}, "fr", ["en"]),
        ({"ur": 0.7, "hi": 0.3}, None, ["ur", "hi"]),
        ({"ur": 0.6, "hi": 0.4}, "hi", ["hi"]),
        ({"en": 0.35, "la": 0.35, "km": 0.299, "hi": 0.001}, "hi", ["hi"]),
    ],
)
def test_the_collections_language_settles_only_unclear_speech(languages, hint, likely):
    assert whisper_walk.likely_languages(SimpleNamespace(languages=languages), hint) == likely


def test_parakeet_is_doubted_where_it_is_unsure_or_silent():
    sure, unsure, rare_name = (
        doubts.doubt([Word(0, 4, "words", log_probabilities)], seconds=4)
        for log_probabilities in ([-0.03] * 20, [-0.7] * 20, [-1.2] * 2 + [-0.2] * 18)
    )
    silent = doubts.doubt([], seconds=4)
    assert list(doubts.doubtful([sure, rare_name, sure])) == []
    assert list(doubts.doubtful([sure, unsure, silent, sure])) == [range(1, 3)]
    assert list(doubts.doubtful([silent])) == [range(1)]
