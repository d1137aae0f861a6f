"""Transcribes a recording 30 seconds at a time, and drops the phrases that the model has probably made up."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from app.models.speech.whisper import RATE, SECONDS, Hearing, Phrase, Whisper, power_spectra
from index.records.types import TimedText
from index.vectors import Floats

_WINDOW, _SHORTEST = SECONDS * RATE, RATE // 5
_SPEECH_BAND = slice(5, 100)  # 200 Hz to 4 kHz.
# Quieter sound is silence. This is the speech band's power, in which a tone at full scale has 42 dB.
_QUIETEST_DB = -45
_LEAST_RISE_DB = 6  # Syllables rise this far above the gaps between them. A hum or a hiss does not.
_NO_SPEECH, _DOUBTFUL = 0.5, 0.3  # Thresholds on the model's probability that nobody speaks.
_LEAST_LOG_PROBABILITY, _LEAST_IF_DOUBTFUL = -1.0, -0.5
# Matches descriptions of sounds, such as "(dog barking)".
_DESCRIPTION = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*|[♪♫][^♪♫]*[♪♫]?")
_HINT_WEIGHT, _EARLIER_WEIGHT, _CLEAR_LEAD = 20, 5, 10
_SHORTEST_STEP_SECONDS = 5


def transcribe(
    model: Callable[[], Whisper], blocks: Iterable[Floats], from_s: float, hint: str | None
) -> Iterator[tuple[float, list[TimedText]]]:
    """Yields the seconds done so far, and the new phrases. The model is not loaded for a recording that is only silence."""
    held, start, languages = np.empty(0, np.float32), 0, Counter[str]()
    resumed = round(from_s * RATE)
    for block in chain(blocks, [None]):
        if block is not None:
            skipped = min(len(block), max(0, resumed - start))
            held, start = np.concatenate([held, block[skipped:]]), start + skipped
        while len(held) > (_SHORTEST if block is None else _WINDOW):
            is_last = len(held) <= _WINDOW
            used, phrases = _window(model, held[:_WINDOW], is_last, hint, languages)
            said = [
                TimedText(round(start / RATE + a, 2), round(start / RATE + b, 2), text)
                for a, b, text in phrases
            ]
            held, start = held[used:], start + used
            yield start / RATE, said


def _window(
    model: Callable[[], Whisper], samples: Floats, is_last: bool, hint: str | None, languages: Counter[str]
) -> tuple[int, list[tuple[float, float, str]]]:
    """Transcribes one window. Returns how many of its samples are done with, and the phrases in those samples."""
    if (onset := _onset(samples)) is None:
        return len(samples), []
    # A long silence is skipped first, or the model would time the first words from the window's start.
    if onset > 3 * RATE:
        return onset - RATE // 2, []
    if (hearing := model().hear(samples)).no_speech > _NO_SPEECH:
        return len(samples), []
    used, seconds = len(samples), len(samples) / RATE
    tries = {
        name: model().phrases(hearing, name, seconds) for name in _likely_languages(hearing, hint, languages)
    }
    language, phrases = max(tries.items(), key=lambda each: _fluency(each[1]))
    if (
        phrases
        and phrases[-1].end_s is None
        and not is_last
        and phrases[-1].start_s >= _SHORTEST_STEP_SECONDS
    ):
        # The last phrase is cut off, so the next window begins with it.
        used = round(phrases.pop().start_s * RATE)
    elif phrases and (end_s := phrases[-1].end_s):  # The model may have stopped at a pause.
        end = round(end_s * RATE)
        if _SHORTEST_STEP_SECONDS <= end_s < seconds - 2 * is_last or (
            is_last and _believed(phrases[-1], hearing) and _begins_anew(samples[end:])
        ):
            used = end
    kept = [(p.start_s, p.end_s or seconds, text) for p in phrases if (text := _believed(p, hearing))]
    languages[language] += len(kept)
    return used, kept


def _begins_anew(rest: Floats) -> bool:
    """Whether a new sound follows a pause. An onset at 0 is only the last word fading."""
    return len(rest) > _SHORTEST and bool(_onset(rest))


def _onset(samples: Floats) -> int | None:
    """The first sample that may be speech. None for silence, or a steady noise."""
    levels = 10 * np.log10(power_spectra(samples)[:, _SPEECH_BAND].sum(axis=1) + 1e-12)
    smooth = np.convolve(levels, np.ones(5) / 5, "valid")
    loud = np.flatnonzero(smooth > max(_QUIETEST_DB, np.percentile(smooth, 10) + _LEAST_RISE_DB))
    return int(loud[0]) * len(samples) // len(levels) if len(loud) >= 10 else None


def _likely_languages(hearing: Hearing, hint: str | None, earlier: Counter[str]) -> list[str]:
    """Returns the likeliest language, or the best two if neither leads clearly, as with an accent.

    The hint and the language so far add weight, which decides only the unclear cases.
    """
    weights = {name: _EARLIER_WEIGHT for name, count in earlier.most_common(1) if count}
    weights[re.split("[-_]", hint or "")[0].lower()] = _HINT_WEIGHT
    odds = Counter({name: share * weights.get(name, 1) for name, share in hearing.languages.items()})
    (first, most), (second, next_most) = odds.most_common(2)
    return [first] if most > _CLEAR_LEAD * next_most else [first, second]


def _fluency(phrases: list[Phrase]) -> float:
    lengths = [len(phrase.text) + 1 for phrase in phrases]
    return (
        float(np.average([phrase.log_probability for phrase in phrases], weights=lengths))
        if phrases
        else -np.inf
    )


def _believed(phrase: Phrase, hearing: Hearing) -> str | None:
    least = _LEAST_IF_DOUBTFUL if hearing.no_speech > _DOUBTFUL else _LEAST_LOG_PROBABILITY
    text = " ".join(_DESCRIPTION.sub(" ", phrase.text).split())
    return text if phrase.log_probability >= least and any(map(str.isalnum, text)) else None
