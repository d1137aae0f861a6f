"""Finds the speech that Parakeet has probably not understood.

Parakeet names no language. Given one that it does not know, it writes nonsense with little confidence, or writes nothing.
"""

from collections.abc import Iterator, Sequence

from app.models.speech.parakeet import Word

# The mean log-probability of a token is about -0.05 in a language that it knows, and under -0.3 in others.
_USUAL_SURPRISE = 0.2
# Speech has about five tokens a second. Each token fewer than this adds doubt.
_FEWEST_TOKENS_A_SECOND, _DOUBT_A_MISSING_TOKEN = 1.2, 1.2
# It takes more doubt to single out some runs, where a rare name may be the cause, than to doubt a whole stretch.
_DOUBTFUL_WHOLE, _DOUBTFUL_PART, _SURE = 1.8, 3.0, -1.0


def doubt(words: Sequence[Word], seconds: float) -> float:
    """Scores the words of one run of speech. Scores add up, and are negative where Parakeet is confident."""
    surprises = [-each for word in words for each in word.log_probabilities]
    missing = max(0, _FEWEST_TOKENS_A_SECOND * seconds - len(surprises))
    return sum(surprises) - _USUAL_SURPRISE * len(surprises) + _DOUBT_A_MISSING_TOKEN * missing


def doubtful(doubts: Sequence[float]) -> Iterator[range]:
    """Yields each series of runs whose doubt adds up to too much, in order."""
    everything = range(len(doubts))
    for runs in _peaks(doubts, everything):
        if sum(doubts[runs.start : runs.stop]) > (_DOUBTFUL_WHOLE if runs == everything else _DOUBTFUL_PART):
            yield runs


def _peaks(doubts: Sequence[float], within: range) -> Iterator[range]:
    """Yields the series with the most doubt, and likewise for the runs on each side of it."""
    series = [(start, stop) for start in within for stop in range(start + 1, within.stop + 1)]
    if not series:
        return
    start, stop = max(series, key=lambda each: sum(doubts[each[0] : each[1]]))
    if sum(doubts[start:stop]) <= 0:
        return
    # A word or two beside it, which Parakeet is not sure of either, belongs to it.
    if sum(doubts[within.start : start]) > _SURE:
        start = within.start
    if sum(doubts[stop : within.stop]) > _SURE:
        stop = within.stop
    yield from _peaks(doubts, range(within.start, start))
    yield range(start, stop)
    yield from _peaks(doubts, range(stop, within.stop))
