"""A calendar file with one event, to-do or journal entry, such as an invitation."""

import base64
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

from app.media import tags
from app.media.formats.documents import html
from app.media.formats.in_memory import blocks_of
from app.media.formats.organiser import schedule
from app.media.formats.organiser.content_lines import Component, Line, components, labelled
from app.media.formats.packages import reading
from app.media.formats.plain import tidied
from app.media.reader import Facts, Member, Reader, Section
from app.runtime.limits import Limits
from index.errors import Unsupported

# Google Calendar writes HTML into a description. Outlook writes addresses such as <https://example.org> into plain text.
_MARKUP = re.compile(r"(?i)<(br ?/?|/(a|b|i|u|p|li|span|div|html-blob))>")
ENTRIES = ("VEVENT", "VTODO", "VJOURNAL")
_USUAL_STATUS = ("confirmed", "needs action")


@dataclass(frozen=True)
class Entry:
    calendar: Component
    own: Component

    @property
    def title(self) -> str:
        return tags.as_line(self.own.text("SUMMARY"))

    def moments(self, name: str) -> list[date]:
        home = schedule.zone_named(self.calendar.text("X-WR-TIMEZONE"))
        found = (
            schedule.moment(value, schedule.zone_named(line.parameters.get("TZID", "")), home)
            for line in self.own.all(name)
            for value in line.parts(",;")
        )
        return list(filter(None, found))

    def moment(self, *names: str) -> date | None:
        return next((moment for name in names for moment in self.moments(name)), None)

    def categories(self) -> list[str]:
        return [name for line in self.own.all("CATEGORIES") for name in line.parts(",;") if name]

    def attached_files(self) -> list[Line]:
        return [line for line in self.own.all("ATTACH") if line.is_binary]

    def text(self) -> str:
        own, start = self.own, self.moment("DTSTART")
        end = self.moment("DTEND") or (start and schedule.after(start, own.text("DURATION")))
        status = own.text("STATUS").lower().replace("-", " ")
        status = "cancelled" if self.calendar.text("METHOD").upper() == "CANCEL" else status
        zone = getattr(start, "tzinfo", None)
        fields = [
            ("When", schedule.period(start, end) or own.text("DTSTART")),
            ("Due", schedule.period(self.moment("DUE"))),
            ("Completed", schedule.period(self.moment("COMPLETED"))),
            *(("Repeats", schedule.repetition(line.text, zone)) for line in own.all("RRULE")),
            ("Also on", "; ".join(map(schedule.period, self.moments("RDATE")))),
            ("Except on", "; ".join(map(schedule.period, self.moments("EXDATE")))),
            ("Where", own.text("LOCATION")),
            ("Status", "" if status in _USUAL_STATUS else status),
            ("Organiser", ", ".join(map(_mailbox, own.all("ORGANIZER")))),
            ("Attendees", ", ".join(map(_mailbox, own.all("ATTENDEE")))),
            ("Categories", ", ".join(self.categories())),
            *((line.name.title(), line.text) for line in own.all("CONTACT", "RESOURCES", "COMMENT")),
            *(("Link", line.text) for line in own.all("URL", "CONFERENCE", "ATTACH") if not line.is_binary),
        ]
        note = "\n\n".join(line.text for line in own.all("DESCRIPTION"))
        if _MARKUP.search(note):
            note = html.text_of(note.replace("\n", "<br>"))
        elif not note and (formatted := own.text("X-ALT-DESC")):
            note = html.text_of(formatted)
        return labelled(self.title, fields, note)


class EventReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        entry = _only_entry(path, limits)
        start = entry.moment("DTSTART", "DUE", "COMPLETED")
        people = (
            _name(line)
            for line in entry.own.all("ORGANIZER", "ATTENDEE")
            if line.parameters.get("CUTYPE", "").upper() not in ("ROOM", "RESOURCE")
        )
        about = tags.cleaned(
            title=entry.title,
            date=schedule.as_iso(start) if start else None,
            people=people,
            tags=entry.categories(),
        )
        return Facts(media_type, None, "text", 1, about, has_attachments=bool(entry.attached_files()))

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        entry = _only_entry(path, limits)
        yield tidied(entry.text(), entry.title or None)

    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        for line in _only_entry(path, limits).attached_files():
            name = next((value for name, value in line.parameters.items() if name.endswith("FILENAME")), "")
            suffix = mimetypes.guess_extension(line.parameters.get("FMTTYPE", "")) or ""
            yield Member(name or f"attachment{suffix}", partial(_attached_blocks, line))


def entries(path: Path, limits: Limits) -> list[Entry]:
    calendars = components(path, limits)
    if not (found := [Entry(calendar, each) for calendar in calendars for each in _entries_in(calendar)]):
        raise Unsupported("The calendar has no events.")
    return found


def _entries_in(component: Component) -> Iterator[Component]:
    """A component whose END is missing may hold the entries that follow it."""
    for child in component.children:
        if child.name in ENTRIES:
            yield child
        yield from _entries_in(child)


def _only_entry(path: Path, limits: Limits) -> Entry:
    entry = entries(path, limits)[0]
    entry.own.check_whole()
    return entry


def _attached_blocks(line: Line) -> Iterator[bytes]:
    with reading("attachment"):
        return blocks_of(base64.b64decode(line.value))


def _name(person: Line) -> str:
    """vCalendar has no parameter for the name, and writes `Name <address>`. Google repeats the address as the name."""
    name = person.parameters.get("CN") or (person.text.partition("<")[0] if person.is_old else "")
    return "" if "@" in name else name.replace("\\", "").strip()


def _mailbox(person: Line) -> str:
    found = re.search(
        r"[^\s:<>]+@[^\s<>]+", f"{person.text[:500]} {person.parameters.get('EMAIL', '')[:500]}"
    )
    name, address = _name(person), found[0] if found else ""
    return f"{name} <{address}>" if name and address else name or address


READER = EventReader()
