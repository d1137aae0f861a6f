"""Transcribes with Parakeet, and with Whisper where Parakeet does not know the language. Only one of them is in memory at a time."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from app.models.embedder.gemma import precision
from app.models.embedder.options import ModelOptions, SpeechOptions
from app.models.speech import doubts, parakeet, whisper_walk
from app.models.speech.files import PARAKEET, WHISPER, is_parakeet
from app.models.speech.parakeet import Parakeet, Word
from app.models.speech.stretches import RATE, Stretch
from app.models.speech.whisper import Whisper
from app.runtime import memory
from index.records.types import TimedText

_LONGEST_HEARD_PAUSE = 3 * RATE // 2  # Parakeet is not given a longer pause, and a phrase ends there.
_MOST_DOUBT_A_SECOND = 1.0  # With more, Whisper's words are taken even in a language that Parakeet knows.


class _Said(NamedTuple):
    """What Parakeet made of one run of speech. The words are timed from the start of the recording."""

    words: list[Word]
    doubt: float


class SpeechModels:
    def __init__(self, speech: SpeechOptions, options: ModelOptions) -> None:
        self._speech, self._options = speech, options
        self._has_parakeet = is_parakeet(speech.model)
        self._whisper_name = speech.second_model if self._has_parakeet else speech.model
        self._loaded: Parakeet | Whisper | None = None

    def transcribe(self, stretch: Stretch, language: str | None) -> list[TimedText]:
        is_unknown = language and language not in parakeet.LANGUAGES
        if self._whisper_name and (is_unknown or not self._has_parakeet):
            return whisper_walk.transcribe(self._whisper(self._whisper_name), stretch, language)
        said = self._by_parakeet(stretch)
        for runs in list(_doubtful(said)):
            # After a change of language, Parakeet may skip speech that it understands when it hears that speech alone.
            if len(runs) < len(said):
                again = self._by_parakeet(stretch.part(runs[0], runs[-1]))
                said[runs.start : runs.stop] = min(said[runs.start : runs.stop], again, key=_doubt_of)
        phrases, done = [], 0
        for runs in _doubtful(said) if self._whisper_name else ():
            part, doubt = stretch.part(runs[0], runs[-1]), _doubt_of(said[runs.start : runs.stop])
            if (better := self._second_opinion(part, doubt, language)) is not None:
                phrases += [*_phrases(said[done : runs.start]), *better]
                done = runs.stop
        return [*phrases, *_phrases(said[done:])]

    def _by_parakeet(self, stretch: Stretch) -> list[_Said]:
        said = []
        for part in stretch.parts(parakeet.LONGEST, _LONGEST_HEARD_PAUSE):
            borders = [(end + start) / 2 / RATE for (_, end), (start, _) in pairwise(part.runs)]
            by_run: list[list[Word]] = [[] for _ in part.runs]
            heard = self._parakeet().words(part.samples)
            scores = [score for word in heard for score in word.log_probabilities]
            for word in () if scores and part.is_noise(fmean(scores)) else heard:
                start_s, end_s = part.recording_times(word.start_s, word.end_s)
                run = bisect(borders, (word.start_s + word.end_s) / 2)
                by_run[run].append(word._replace(start_s=start_s, end_s=end_s))
            said += [
                _Said(words, doubts.doubt(words, (end - start) / RATE))
                for words, (start, end) in zip(by_run, part.runs, strict=True)
            ]
        return said

    def _second_opinion(self, part: Stretch, doubt: float, language: str | None) -> list[TimedText] | None:
        """Returns Whisper's phrases, or None if the speech is only unclear. Parakeet makes fewer errors in that."""
        assert self._whisper_name
        whisper = self._whisper(self._whisper_name)
        hearing = whisper.hear(part.samples)
        is_known = whisper_walk.likely_languages(hearing, language)[0] in parakeet.LANGUAGES
        if is_known and doubt < _MOST_DOUBT_A_SECOND * part.seconds:
            return None
        return whisper_walk.transcribe(whisper, part, language, hearing)

    def _parakeet(self) -> Parakeet:
        if not isinstance(self._loaded, Parakeet):
            folder, options = PARAKEET.folder(self._speech.model), self._options
            kernels = precision.chosen(replace(options, precision="int8"), "audio").kernels
            self._unload()
            self._loaded = Parakeet(folder, options.cache, options.threads, kernels)
        return self._loaded

    def _whisper(self, name: str) -> Whisper:
        if not isinstance(self._loaded, Whisper):
            folder = WHISPER.folder(name)
            self._unload()
            self._loaded = Whisper(folder, self._options.cache, self._options.threads)
        return self._loaded

    def _unload(self) -> None:
        self._loaded = None
        memory.trim()


def _doubtful(said: list[_Said]) -> Iterator[range]:
    return doubts.doubtful([each.doubt for each in said])


def _doubt_of(said: list[_Said]) -> float:
    return sum(each.doubt for each in said)


def _phrases(said: Iterable[_Said]) -> Iterator[TimedText]:
    """Makes a phrase of each sentence."""
    phrase: list[Word] = []
    for word, following in pairwise([*(word for each in said for word in each.words), None]):
        assert word
        phrase.append(word)
        is_paused = not following or following.start_s - word.end_s > _LONGEST_HEARD_PAUSE / RATE
        if is_paused or word.text.endswith((".", "?", "!")):
            if any(each.log_probabilities for each in phrase):
                yield TimedText(phrase[0].start_s, word.end_s, " ".join(each.text for each in phrase))
            phrase = []
