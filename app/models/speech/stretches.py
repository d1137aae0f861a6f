"""Cuts a recording into stretches of speech. Cuts fall in pauses, and no sample is in two stretches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from app.models.speech import voice
from index.vectors import Floats

RATE = 16_000

Run = tuple[int, int]  # The first sample of some speech with no pause in it, and its end.

# This much sound is kept on each side of a run, as the detector misses soft edges of words.
_MARGIN = RATE * 3 // 10
_HELD = 90 * RATE  # The detector takes this much at once.
_LONGEST_PAUSE = 10 * RATE  # In a stretch. Whisper invents words in longer ones.
_LONGEST_NOISE, _LEAST_LOG_PROBABILITY_IF_SHORT = RATE * 3 // 4, -0.5
# A run lasts while the probability of speech is over _FAINT. It counts if it, or a run near it, has a few frames over _CLEAR.
_FAINT, _CLEAR, _FEWEST_CLEAR_FRAMES = 0.15, 0.75, 3
# In the detector's frames, of 32 ms.
_NEAR_FRAMES, _SHORTEST_PAUSE_FRAMES, _LONGEST_RUN_FRAMES, _QUIET_FRAMES = 60, 4, 440, 5


@dataclass(frozen=True)
class Stretch:
    start: int  # In samples, from the start of the recording.
    samples: Floats
    runs: list[Run]  # From the start of the stretch.

    @property
    def start_s(self) -> float:
        return self.start / RATE

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE

    @property
    def end_s(self) -> float:
        return (self.start + len(self.samples)) / RATE

    def is_noise(self, log_probability: float) -> bool:
        """Whether this is a short sound on its own, whose words a model is unsure of. The detector takes some sneezes for words."""
        voiced = sum(end - start for start, end in self.runs)
        return voiced < _LONGEST_NOISE and log_probability < _LEAST_LOG_PROBABILITY_IF_SHORT

    def recording_times(self, start_s: float, end_s: float) -> tuple[float, float]:
        """Turns times within this stretch into times within the recording."""
        start_s, end_s = (round(self.start_s + min(time, self.seconds), 2) for time in (start_s, end_s))
        return start_s, end_s

    def part(self, first: int, last: int) -> "Stretch":
        """Returns these runs, with their margins. A margin ends in the middle of a short pause."""
        return self.between(*self._bounds(first, last))

    def between(self, start: int, end: int) -> "Stretch":
        runs = [(max(a, start) - start, min(b, end) - start) for a, b in self.runs if a < end and b > start]
        return Stretch(self.start + start, self.samples[start:end], runs)

    def parts(self, longest: int, longest_pause: int) -> Iterator["Stretch"]:
        """Cuts at each pause over `longest_pause`, and at the best pauses that leave no part over `longest`. Both are in samples."""
        first = 0
        while first < len(self.runs):
            ends: list[tuple[int, int]] = []  # How good an end each run would be, and its number.
            for last in range(first, len(self.runs)):
                start, end = self._bounds(first, last)
                if ends and end - start > longest:
                    break
                is_last = last + 1 == len(self.runs)
                if is_last or (pause := self.runs[last + 1][0] - self.runs[last][1]) > longest_pause:
                    ends = [(0, last)]
                    break
                # A longer pause is more likely to end a sentence, and a longer part gives the model more context.
                ends.append((min(pause + voice.FRAME, RATE) * (end - start) ** 2, last))
            last = max(ends)[1]
            yield self.part(first, last)
            first = last + 1

    def halves(self) -> tuple["Stretch", "Stretch"]:
        third = len(self.samples) // 3 // voice.FRAME
        middle = _quietest(self.samples, third, 2 * third) * voice.FRAME
        return self.between(0, middle), self.between(middle, len(self.samples))

    def _bounds(self, first: int, last: int) -> Run:
        start, end = self.runs[first][0], self.runs[last][1]
        earliest = (self.runs[first - 1][1] + start) // 2 if first else 0
        latest = (end + self.runs[last + 1][0]) // 2 if last + 1 < len(self.runs) else len(self.samples)
        return max(earliest, start - _MARGIN), min(latest, end + _MARGIN)


def cut(blocks: Iterable[Floats], from_s: float, longest_s: float) -> Iterator[tuple[float, Stretch | None]]:
    """Yields how many seconds are done with, and the stretch that ends there, or None after sound with no speech."""
    start, longest = round(from_s * RATE), round(longest_s * RATE)
    held: list[Floats] = []
    to_skip, count = start, 0
    for block in chain(blocks, [None]):
        if block is not None:
            held.append(block[to_skip:] if to_skip < len(block) else np.empty(0, np.float32))
            to_skip, count = max(0, to_skip - len(block)), count + len(held[-1])
        while count >= _HELD or (block is None and count):
            samples = np.concatenate(held)
            sound = np.nan_to_num(samples[:_HELD], posinf=0, neginf=0)
            # A stretch that starts later than this might go on in the sound that is still to come.
            done = len(sound) if block is None else len(sound) - longest - 2 * RATE
            for stretch in Stretch(start, sound, _runs(sound)).parts(longest, _LONGEST_PAUSE):
                if stretch.start - start >= done:
                    break
                yield stretch.end_s, stretch
                done = max(done, stretch.start - start + len(stretch.samples))
            held, count, start = [samples[done:]], count - done, start + done
            yield start / RATE, None


def _runs(samples: Floats) -> list[Run]:
    probabilities = voice.probabilities(samples)
    runs: list[Run] = []
    edges = np.flatnonzero(np.diff(probabilities > _FAINT, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2).tolist():
        is_joined = runs and start - runs[-1][1] < _SHORTEST_PAUSE_FRAMES
        runs.append((runs.pop()[0] if is_joined else start, end))
    is_clear = probabilities > _CLEAR
    return [
        (first * voice.FRAME, min(last * voice.FRAME, len(samples)))
        for start, end in runs
        if is_clear[max(0, start - _NEAR_FRAMES) : end + _NEAR_FRAMES].sum() >= _FEWEST_CLEAR_FRAMES
        for first, last in _shortened(start, end, samples)
    ]


def _shortened(start: int, end: int, samples: Floats) -> Iterator[Run]:
    """Cuts a run of frames that is too long at its quietest moments."""
    while end - start > _LONGEST_RUN_FRAMES:
        first = start + _LONGEST_RUN_FRAMES // 3
        last = min(start + _LONGEST_RUN_FRAMES, end - _LONGEST_RUN_FRAMES // 6)
        quietest = _quietest(samples, first, last)
        yield start, quietest
        start = quietest
    yield start, end


def _quietest(samples: Floats, first: int, last: int) -> int:
    """Returns the frame in the middle of the quietest moment between two frames."""
    power = samples[first * voice.FRAME : last * voice.FRAME].reshape(-1, voice.FRAME).var(axis=1)
    return first + int(np.convolve(power, np.ones(_QUIET_FRAMES), "valid").argmin()) + _QUIET_FRAMES // 2
