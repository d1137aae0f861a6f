"""How fast the worker embeds, as measured on its recent work."""

import time
from dataclasses import dataclass

from index.contract import Modality

# The relative cost of one token on a CPU. It is used to estimate a modality's speed until that has been measured.
RELATIVE_COSTS: dict[Modality, int] = {"text": 1, "image": 12, "video": 12, "audio": 3}

_WARM_UP = 8  # The first measurements include the time to load a tower, so this many of them decay faster.


@dataclass
class _Ratio:
    """The ratio of two running sums, in which older terms decay exponentially."""

    numerator: float = 0
    denominator: float = 0
    terms: int = 0

    def add(self, numerator: float, denominator: float) -> None:
        fading = 0.5 if self.terms < _WARM_UP else 0.98
        self.numerator = fading * self.numerator + numerator
        self.denominator = fading * self.denominator + denominator
        self.terms += 1

    @property
    def value(self) -> float:
        return self.numerator / self.denominator


class Pace:
    """Estimates the seconds that a token of each modality takes.

    Device time is measured for each modality. It is scaled by the ratio of wall-clock time to device time, which accounts for
    decoding, storing and other clients' work.
    """

    def __init__(self) -> None:
        self._device_seconds_a_token: dict[Modality, _Ratio] = {}
        self._clock_to_device = _Ratio()
        self._since = time.monotonic()

    def resume(self) -> None:
        """Restarts the clock after an idle period, so that the idle time is not counted as work."""
        self._since = time.monotonic()

    def record(self, modality: Modality, tokens: int, device_seconds: float) -> None:
        before, self._since = self._since, time.monotonic()
        if tokens and device_seconds:
            self._clock_to_device.add(self._since - before, device_seconds)
            ratio = self._device_seconds_a_token.get(modality, _Ratio())
            ratio.add(device_seconds, tokens)
            self._device_seconds_a_token |= {modality: ratio}

    def seconds_a_token(self) -> dict[Modality, float]:
        """Returns the wall-clock seconds per token of each modality, or an empty dict until something has been measured."""
        known = dict(self._device_seconds_a_token)
        if not known:
            return {}
        surest = max(known, key=lambda modality: known[modality].terms)
        guesses = {
            m: known[surest].value * cost / RELATIVE_COSTS[surest] for m, cost in RELATIVE_COSTS.items()
        }
        on_device = guesses | {modality: ratio.value for modality, ratio in known.items()}
        return {modality: seconds * self._clock_to_device.value for modality, seconds in on_device.items()}
