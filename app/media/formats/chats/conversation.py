"""One conversation of a chat, in the form that crossfind stores it, and how a chat is cut into conversations.

    Conversation: Family

    2024-01-03
    19:23 Irina: The train is late,
      so start without me.
    19:25 * Tom left

The form is the same for every chat program, and is in UTF-8. Its dates need no evidence from the rest of the chat.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from app.media import tags, text
from app.media.formats.in_memory import blocks_of, content_of
from app.media.formats.plain import PlainReader, tidied
from app.media.member_names import hashed_name
from app.media.reader import Facts, Member, Section
from app.runtime.limits import Limits

_PAUSE_MINUTES, _DAWN_MINUTE = 60, 5 * 60
_NAMES_IN_TITLE = 4
_SENDER = re.compile(r"^\d\d:\d\d (?!\* )(.+?):(?: |$)", re.MULTILINE)
_START = re.compile(r"^(?:(\d{4}-\d\d-\d\d)|\d\d/\d\d/(\d{4}))\n(\d\d:\d\d)", re.MULTILINE)


class Message(NamedTuple):
    # One day, or both readings of a date such as 03/04/2024, with the day first and with the month first.
    days: tuple[date, ...]
    minute: int  # Of the day, in local time.
    sender: str  # Empty for the program's own notices.
    text: str


class ConversationReader(PlainReader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        title, body = _title_and_body(path, limits)
        start = _START.search(body)
        when = (start[2] or f"{start[1]}T{start[3]}:00") if start else None
        about = tags.cleaned(title=title, date=when, people=_SENDER.findall(body))
        return Facts(media_type, None, "text", 1 + len(body) // self.bytes_per_part, about)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        title, body = _title_and_body(path, limits)
        yield tidied(body.replace("\n  ", "\n"), title or None)


def conversations(messages: Iterable[Message], title: str = "", folder: str = "") -> Iterator[Member]:
    """Yields a member for each day's messages. A conversation runs on past midnight until its first pause."""
    current = list[Message]()
    for message in messages:
        if current and not _continues(current[0], current[-1], message):
            yield _member(current, title, folder)
            current = []
        current.append(message)
    if current:
        yield _member(current, title, folder)


def _continues(first: Message, last: Message, message: Message) -> bool:
    if message.days == first.days:
        return True
    readings = [(message.days[order], first.days[order]) for order in (0, -1)]
    is_next_day = any((day - before).days == 1 for day, before in readings)
    pause = message.minute - last.minute + 24 * 60 * (last.days == first.days)
    return is_next_day and message.minute < _DAWN_MINUTE and pause <= _PAUSE_MINUTES


def _member(messages: list[Message], title: str, folder: str) -> Member:
    lines, days = [f"Conversation: {tags.as_line(title)}".strip()], None
    for message in messages:
        if message.days != days:
            days = message.days
            lines += ["", days[0].isoformat() if len(days) == 1 else f"{days[0]:%d/%m/%Y}"]
        speaker = _speaker(message.sender)
        said = text.normalised(message.text).strip().replace("\n", "\n  ")
        lines.append(f"{message.minute // 60:02}:{message.minute % 60:02} {speaker} {said}")
    # The name does not say which number is the month, since only a later, longer export may show that.
    day = messages[0].days[0]
    start = f"{day.year} {sorted((day.month, day.day))} {messages[0].minute}"
    content = "\n".join([*lines, ""]).encode(errors="replace")
    return Member(folder + hashed_name(start.encode(), "txt"), partial(blocks_of, content))


@lru_cache(maxsize=1024)
def _speaker(sender: str) -> str:
    name = tags.as_line(sender).replace(": ", " ").lstrip("* ")
    return f"{name}:" if name else "*"


def _title_and_body(path: Path, limits: Limits) -> tuple[str, str]:
    """A chat with no name of its own is named after the people who spoke."""
    heading, _, body = content_of(path, limits, "conversation").decode(errors="replace").partition("\n\n")
    senders = list(dict.fromkeys(_SENDER.findall(body)))
    return heading.partition(":")[2].strip() or ", ".join(senders[:_NAMES_IN_TITLE]), body


READER = ConversationReader()
