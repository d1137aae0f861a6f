"""Takes Whisper through a stretch, until no speech is left after its last phrase.

The thresholds and the retries follow OpenAI's `transcribe`.
"""

from collections import Counter

from app.models.speech.stretches import RATE, Stretch
from app.models.speech.whisper import Decoding, Hearing, Whisper
from index.records.types import TimedText

_NO_SPEECH, _LEAST_LOG_PROBABILITY = 0.6, -1.0
_HIGHER_TEMPERATURES = (0.2, 0.5, 0.8)
_HINT_WEIGHT, _CLEAR_LEAD, _LEAST_IDEA = 20, 10, 0.5
_SHORTEST_STEP_SECONDS, _SHORTEST_HALVED_SECONDS = 0.5, 4
# Whisper's times are rough, so this much of a run after a phrase's end is taken for the phrase's own last words.
_SLACK = 3 * RATE // 2
_LEAD_IN = RATE // 5


def transcribe(
    model: Whisper, stretch: Stretch, hint: str | None, hearing: Hearing | None = None
) -> list[TimedText]:
    """`hearing` is the stretch's, if the caller has it already."""
    if not stretch.runs or not (decoding := _decoded(model, hearing or model.hear(stretch.samples), hint)):
        return []
    if stretch.is_noise(decoding.log_probability):
        return []
    *phrases, last = decoding.phrases
    is_cut_off, resume = last.end_s is None and (decoding.is_full or decoding.is_looping), None
    if is_cut_off and phrases and last.start_s >= _SHORTEST_STEP_SECONDS:
        resume = round(last.start_s * RATE)
    elif is_cut_off and stretch.seconds > _SHORTEST_HALVED_SECONDS:
        return [phrase for half in stretch.halves() for phrase in transcribe(model, half, hint)]
    else:
        phrases.append(last)
        if (reached_s := last.end_s or (0 if last.text else last.start_s)) >= _SHORTEST_STEP_SECONDS:
            resume = _speech_after(stretch, round(reached_s * RATE))
    said = [
        TimedText(*stretch.recording_times(start_s, end_s or stretch.seconds), text)
        for start_s, end_s, text in phrases
        if any(map(str.isalnum, text))
    ]
    return said + (transcribe(model, stretch.between(resume, len(stretch.samples)), hint) if resume else [])


def _speech_after(stretch: Stretch, reached: int) -> int | None:
    """Returns where to go on from, if the model has stopped before the speech has."""
    for start, end in stretch.runs:
        if start >= reached - _LEAD_IN:
            return max(reached - _LEAD_IN, start - _LEAD_IN)
        if end > reached + _SLACK:
            return reached
    return None


def _decoded(model: Whisper, hearing: Hearing, hint: str | None) -> Decoding | None:
    """Returns the best decoding, or None if nobody speaks."""
    tries = {language: model.decode(hearing, language, 0) for language in likely_languages(hearing, hint)}
    language, best = max(tries.items(), key=lambda each: _merit(each[1]))
    if hearing.no_speech > _NO_SPEECH and best.log_probability < _LEAST_LOG_PROBABILITY:
        return None
    for temperature in _HIGHER_TEMPERATURES:
        if _merit(best) < (True, _LEAST_LOG_PROBABILITY):
            best = max(best, model.decode(hearing, language, temperature), key=_merit)
    return best if best.phrases else None


def _merit(decoding: Decoding) -> tuple[bool, float]:
    return not decoding.is_looping, decoding.log_probability


def likely_languages(hearing: Hearing, hint: str | None) -> list[str]:
    """Returns the likeliest language, or the best two if neither leads clearly, as with an accent.

    The hint adds weight, which decides only the unclear cases. If the model has no idea, the hint alone decides.
    """
    if hint in hearing.languages and max(hearing.languages.values()) < _LEAST_IDEA:
        return [hint]
    odds = Counter(
        {name: share * (_HINT_WEIGHT if name == hint else 1) for name, share in hearing.languages.items()}
    )
    (first, most), (second, next_most) = odds.most_common(2)
    return [first] if most > _CLEAR_LEAD * next_most else [first, second]
