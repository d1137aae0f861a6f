"""The text that WhatsApp exports. Its dates and times are written as the phone's language writes them.

Android:  03/01/2024, 19:23 - Irina: On my way
iOS:      [03/01/2024, 19:23:05] Irina: On my way
Older iOS: 03/01/2024, 19:23:05: Irina: On my way
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import pairwise
from pathlib import Path

from app.media import text
from app.media.child import allow_memory
from app.media.formats.archives import ArchiveReader
from app.media.formats.chats.conversation import Message, conversations
from app.media.reader import Member
from app.runtime.blobs import size_of
from app.runtime.limits import Limits
from index.facts.kinds import are_people

_MARKS = "\u200e\u200f\u061c\u202a-\u202e\u2066-\u2069\ufeff"  # They only set the direction of the text.
_MARK = re.compile(f"[{_MARKS}]")
_STAMP = re.compile(
    rf"""^(?P<lead>[{_MARKS}]*)(?P<bracket>\[)?[{_MARKS}]*
    (?P<date>\d{{1,4}}[{_MARKS}]?(?P<separator>[./-])\ ?\d\d?[{_MARKS}]?[./-]\ ?\d{{1,4}})
    (?P<before>[^\d\n]{{1,14}})(?P<hour>\d\d?)(?:[:.]|\ h\ )(?P<minute>\d\d)(?P<seconds>[:.]\d\d)?
    (?P<after>[^\d\n\]:-]{{0,14}}?)(?(bracket)\]|(?:\s[-\u2013]|(?(seconds):|(?!))))[^\S\n]""",
    re.MULTILINE | re.VERBOSE,
)
# A notice may quote a colon, as in: Tom changed the subject to "Trip: Wales".
_SENDER = re.compile(r'((?:[^:\n"“”„«»]|:(?=\S)|["“„«][^:\n"“”«»]*["”“»]){1,80}):(?:\s|$)')
# The parts of the day on a 12-hour clock, without their dots and spaces.
_MORNING = re.compile(
    "am|vorm|morgens|manhã|madrugada|mañana|öö|πμ|ص|^sa$|^pg$|^fm$|上午|早上|清晨|凌晨|午前|오전"
)
_AFTERNOON = re.compile("pm|nachm|abends|tarde|ös|μμ|م|^ch$|^ptg$|^em$|下午|傍晚|午後|오후")
_NOON, _NIGHT = re.compile("mittags|meio-?dia|中午"), re.compile("nachts|noite|noche|晚上")
_EXPORT_NAME = re.compile(r"WhatsApp|^_chat\b")
_OWN_WORDS = re.compile("\u200e|<Media omitted>|end-to-end encrypted")
_FEWEST_MESSAGES = 3
_BUDDHIST_ERA = 543  # Thai phones count the years from 543 BC.
# Where the year, the month and the day stand.
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = (2, 1, 0), (2, 0, 1), (0, 1, 2)


class WhatsAppReader(ArchiveReader):
    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        allow_memory(24 * min(size_of(path), limits.json_bytes))
        return conversations(_messages(text.read_text(path, limits)))


def is_export(start: str, filename: str) -> bool:
    """Whether a text that begins with `start` is a chat. Logs have lines of the same shape, so the senders must be people."""
    first = _STAMP.match(start := text.normalised(start).lstrip())
    if not first or not (senders := [message.sender for message in _messages(start)]):
        return False
    if _EXPORT_NAME.search(filename) or _OWN_WORDS.search(start):
        return True
    named = list(filter(None, senders))
    is_like_a_log = first["seconds"] and (not first["bracket"] or first["date"][:4].isdigit())
    is_talk = len(named) >= max(_FEWEST_MESSAGES, len(senders) / 2) and len(set(named)) > 1
    return is_talk and not is_like_a_log and are_people(named)


def _messages(chat: str) -> Iterator[Message]:
    stamps = list(_STAMP.finditer(chat))
    # A line in another form has been pasted into a message.
    stamps = [each for each in stamps if _form(each) == _form(stamps[0])]
    days = _days([stamp["date"] for stamp in stamps])
    stamps = [stamp for stamp in stamps if days[stamp["date"]] and int(stamp["hour"]) < 24]
    for stamp, following in pairwise([*stamps, None]):
        assert stamp
        said, sender = chat[stamp.end() : following.start() if following else None], ""
        if found := _SENDER.match(said):
            # iOS begins a notice with a mark, and puts it under the group's name. Before a picture, it marks the line too.
            is_notice = stamp["bracket"] and said.startswith("\u200e", found.end()) and not stamp["lead"]
            if not is_notice:
                sender, said = _MARK.sub("", found[1]).lstrip("~ \u202f"), said[found.end() :]
        yield Message(days[stamp["date"]], _minute(stamp), sender, _MARK.sub("", said))


def _form(stamp: re.Match[str]) -> tuple[str, str]:
    return stamp["bracket"], stamp["separator"]


def _days(written: Sequence[str]) -> dict[str, tuple[date, ...]]:
    """Returns the readings of each date. The right order has the fewest impossible dates, and then goes back least often."""
    numbers = {each: re.findall(r"\d+", each) for each in dict.fromkeys(written)}
    readings = {
        order: {each: _day(*(parts[place] for place in order)) for each, parts in numbers.items()}
        for order in (_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST)
    }

    def faults(order: tuple[int, int, int]) -> tuple[int, int]:
        days = list(filter(None, readings[order].values()))
        return len(numbers) - len(days), sum(later < earlier for earlier, later in pairwise(days))

    best = min(readings, key=faults)
    # No country writes the month first with dots.
    is_open = best == _DAY_FIRST and faults(best) == faults(_MONTH_FIRST) and "." not in "".join(written[:1])
    orders = (_DAY_FIRST, _MONTH_FIRST) if is_open else (best,)
    return {
        each: tuple(dict.fromkeys(filter(None, (readings[order][each] for order in orders))))
        for each in numbers
    }


def _day(year: str, month: str, day: str) -> date | None:
    number = int(year) + (0 if len(year) > 2 else 2000 if int(year) < 52 else 2500)
    number -= _BUDDHIST_ERA * (number > 2500)
    try:
        return (
            date(number, int(month), int(day)) if number >= 2000 and len(year) > 1 and len(day) < 3 else None
        )
    except ValueError:
        return None


def _minute(stamp: re.Match[str]) -> int:
    hour, part = int(stamp["hour"]), re.sub(r"[\W_]", "", stamp["before"] + stamp["after"]).lower()
    if part and hour <= 12:
        if _AFTERNOON.search(part):
            hour = hour % 12 + 12
        elif _MORNING.search(part):
            hour %= 12
        elif _NOON.search(part):
            hour += 12 * (hour < 6)
        elif _NIGHT.search(part):
            hour = hour % 12 + 12 * (6 <= hour < 12)
    return 60 * hour + min(59, int(stamp["minute"]))


READER = WhatsAppReader()
