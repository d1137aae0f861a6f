"""A calendar of several events. Each event is a member, and is a small calendar file of its own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from app.media.formats.archives import ArchiveReader
from app.media.formats.organiser import schedule
from app.media.formats.organiser.content_lines import Component, Line
from app.media.formats.organiser.event import ENTRIES, Entry, entries
from app.media.member_names import hashed_name
from app.media.reader import Member
from app.runtime.limits import Limits

# The calendar's own lines that affect what an event means.
_SHARED = ("VERSION", "METHOD", "X-WR-TIMEZONE", "TZ", "DAYLIGHT")
_PRODUCT = Line("PRODID", "-//crossfind//EN", "PRODID")


class CalendarReader(ArchiveReader):
    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        calendar, zones = None, dict[str, Component]()
        for entry in entries(path, limits):
            if entry.calendar is not calendar:
                calendar = entry.calendar
                zones = {each.text("TZID"): each for each in calendar.children if each.name == "VTIMEZONE"}
            own = entry.own
            # An occurrence that was moved has the UID of its series.
            identity = (own.text("UID") or own.text("DTSTART") + entry.title) + own.text("RECURRENCE-ID")
            yield Member(hashed_name(identity.encode(), "ics"), partial(_blocks, entry, zones))


def _blocks(entry: Entry, zones: dict[str, Component]) -> Iterator[bytes]:
    """The bytes stay the same for as long as the event does, although many programs stamp each export with its time."""
    entry.own.check_whole()
    stamp = entry.own.text("LAST-MODIFIED") or "19700101T000000Z"
    lines = [replace(line, value=stamp) if line.name == "DTSTAMP" else line for line in entry.own.lines]
    # A well-known zone needs no definition (RFC 7809), and its definition can be fifty times as long as an event.
    used = dict.fromkeys(line.parameters.get("TZID", "") for line in lines)
    defined = [zones[name] for name in used if name in zones and name != str(schedule.zone_named(name))]
    shared = [*entry.calendar.all(*_SHARED), _PRODUCT]
    alarms = [each for each in entry.own.children if each.name not in ENTRIES]
    yield Component("VCALENDAR", shared, [*defined, Component(entry.own.name, lines, alarms)]).written()


READER = CalendarReader()
