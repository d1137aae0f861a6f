"""The hours of the day that `--index-hours` names, on the machine's own clock."""

import re
import time
from dataclasses import dataclass
from itertools import count

_DAY = 24 * 60
_TIME = r"\s*(\d{1,2}?)(?:[:.h]?(\d\d)|h)?\s*(?:([ap])\.?m\.?)?\s*"
_RANGE = re.compile(f"{_TIME}(?:[-\u2013\u2014]|to){_TIME}", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Hours:
    """Pairs of a start and an end, in minutes after midnight. An end before its start is on the next day."""

    ranges: tuple[tuple[int, int], ...]

    def __str__(self) -> str:
        return ",".join("-".join(f"{m // 60:02}:{m % 60:02}" for m in each) for each in self.ranges)

    def include(self, timestamp: float) -> bool:
        now = time.localtime(timestamp)
        minute = 60 * now.tm_hour + now.tm_min
        return any(
            (minute - start) % _DAY < (end - start if end > start else end - start + _DAY)
            for start, end in self.ranges
        )

    def next_start(self, timestamp: float) -> float:
        """Returns the next moment within the hours.

        It tries each minute in turn, because on the night that the clocks change a time may be missing, or come twice.
        """
        minutes = (60 * (timestamp // 60 + step) for step in count(1))
        return next(filter(self.include, minutes))


def parse_hours(given: str) -> Hours:
    """Parses ranges such as `23:00-07:00`, `23-7` or `11pm-7am`, with commas between them. Raises ValueError."""
    ranges = []
    for text in str(given).split(","):
        if not (found := _RANGE.fullmatch(text)):
            raise ValueError(f"{text!r} is not a range of times, such as 23:00-07:00.")
        if bool(found[3]) != bool(found[6]):
            raise ValueError(
                f"{text!r} has am or pm on only one of its times. Give it on both, or write 23:00-07:00."
            )
        start, end = _minutes(text, *found.group(1, 2, 3)) % _DAY, _minutes(text, *found.group(4, 5, 6))
        if start == end:
            raise ValueError(f"{text!r} ends when it starts. To index at any time, give no hours.")
        ranges.append((start, end))
    return Hours(tuple(ranges))


def _minutes(text: str, hour: str, minute: str | None, half: str | None) -> int:
    hours, minutes = int(hour), int(minute or 0)
    if minutes > 59 or 60 * hours + minutes > _DAY or (half and not 1 <= hours <= 12):
        raise ValueError(f"{text!r} has a time that no clock shows. Write it like 23:00-07:00.")
    if half:
        hours = hours % 12 + 12 * (half.lower() == "p")
    return 60 * hours + minutes
