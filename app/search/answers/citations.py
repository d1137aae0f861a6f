"""Checks the citation marks in a model's answer, as the answer arrives."""

import re

_NUMBER = r"\d{1,3}(?: *[-–] *\d{1,3})?"
_LABEL = r"(?:\^|(?i:sources?|passages?) *)?"
# Code comes first, because `rows[1]` between backticks is not a citation.
_TOKEN = re.compile(
    rf"(?P<ticks>`+)|(?P<space> ?)[\[【] *(?P<numbers>{_LABEL}{_NUMBER}(?: *[,;，] *{_LABEL}{_NUMBER})*) *[\]】]|\n\n"
)
# An ending that the next piece may complete.
_UNFINISHED = re.compile(r"(?:`+|\n| ?[\[【][^\[\]【】`\n]{0,60}| )\Z")
_THINKING, _THOUGHT = "<think>", "</think>"


class CitationFilter:
    """Writes each citation as [n], and drops the numbers that name no passage. It also drops a reasoning model's thoughts."""

    def __init__(self, passages: int) -> None:
        self.cited: set[int] = set()
        self._passages = passages
        self._held, self._has_begun = "", False
        self._ticks = ""  # The backticks that opened the code that the answer is in.

    def feed(self, piece: str, *, is_last: bool = False) -> str:
        """Returns the text that can be shown now."""
        text = self._held + piece
        if not self._has_begun:
            if (text := text.lstrip()).startswith(_THINKING) and _THOUGHT in text:
                text = text.partition(_THOUGHT)[2].lstrip()
            if text.startswith(_THINKING) or _THINKING.startswith(text):
                self._held = text
                return ""
            self._has_begun = True
        end = unfinished.start() if not is_last and (unfinished := _UNFINISHED.search(text)) else len(text)
        end -= text[:end].endswith("\n") and text[end:] == "\n"
        self._held = text[end:]
        return _TOKEN.sub(self._replaced, text[:end])

    def _replaced(self, token: re.Match[str]) -> str:
        if ticks := token["ticks"]:
            self._ticks = "" if ticks == self._ticks else self._ticks or ticks
        elif not token["numbers"]:
            # A stray backtick must not hide the citations of later paragraphs. Only a fenced block has blank lines.
            self._ticks *= len(self._ticks) >= 3
        elif not self._ticks:
            numbers = dict.fromkeys(
                number
                for first, last in re.findall(r"(\d+)(?: *[-–] *(\d+))?", token["numbers"])
                for number in range(max(1, int(first)), min(int(last or first), self._passages) + 1)
            )
            self.cited.update(numbers)
            return token["space"] * bool(numbers) + "".join(f"[{number}]" for number in numbers)
        return token[0]
