"""Decides which of the words that OCR reads in a video's frames are new, so that a slide is indexed once."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from msgspec import structs

from index.records.types import TimedText

_CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d)?")
_SAME_LINE = 0.92  # OCR may misread a letter in one frame and not in the next.


class ScreenWords:
    def __init__(self, earlier: Iterable[TimedText]) -> None:
        self.screens = list(earlier)
        self._seen = {key for screen in self.screens for key in _lines(screen.text)}
        self._last: dict[str, str] = {}

    def add(self, shown: TimedText) -> None:
        """Adds a screen if it has a new line. A screen that is mostly old, as when a list grows, gives only its new lines."""
        lines = _lines(shown.text)
        new = [line for key, line in lines.items() if not self._is_seen(key)]
        if new:
            is_mostly_new = 2 * sum(map(len, new)) >= sum(map(len, lines.values()))
            self.screens.append(shown if is_mostly_new else structs.replace(shown, text="\n".join(new)))
        elif lines and self.screens and self._continues(self.screens[-1], shown):
            self.screens[-1] = structs.replace(self.screens[-1], end_s=shown.end_s)
        self._seen.update(lines)
        self._last = lines or self._last

    def _is_seen(self, key: str) -> bool:
        alike = () if key in self._seen else get_close_matches(key, self._last, cutoff=_SAME_LINE)
        return key in self._seen or any(_digits(key) == _digits(other) for other in alike)

    @staticmethod
    def _continues(screen: TimedText, shown: TimedText) -> bool:
        return screen.end_s >= shown.start_s and not _lines(screen.text).keys().isdisjoint(_lines(shown.text))


def _lines(text: str) -> dict[str, str]:
    """Returns the lines by their letters and digits. A running clock is left out of those, or every frame would be new."""
    keyed = (
        ("".join(filter(str.isalnum, _CLOCK.sub("", line).casefold())), line) for line in text.splitlines()
    )
    return {key: line for key, line in keyed if len(key) > 1}


def _digits(key: str) -> str:
    return "".join(filter(str.isdigit, key))
