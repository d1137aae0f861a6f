"""Turns Outlook's properties into an ordinary message. A contact's or an appointment's fields become its text."""

from datetime import UTC, date, datetime, timedelta
from email import utils
from email.message import Message

import compressed_rtf

from app.media.formats.documents import html, rtf
from app.media.formats.mail import mapi
from app.media.formats.mail.eml import KIND_HEADER, POLICY, START_HEADER, parsed
from app.media.formats.mail.mapi import Key, Properties
from app.media.formats.organiser import schedule
from app.media.formats.organiser.content_lines import labelled

_SENDER_SMTP, _SMTP, _ADDRESS, _LONG_FILENAME, _DELIVERED = 0x5D01, 0x39FE, 0x3003, 0x3707, 0x0E06
_APPOINTMENT, _TASK, _CONTACT = 0x62002, 0x62003, 0x62004  # Sets of named properties.
_START, _END = ((_APPOINTMENT, 0x820D), 0x0060), ((_APPOINTMENT, 0x820E), 0x0061)
_IS_ALL_DAY, _ZONE, _RECURRING_ZONE = (_APPOINTMENT, 0x8215), (_APPOINTMENT, 0x825E), (_APPOINTMENT, 0x8260)
_LOCATION, _REPEATS, _ATTENDEES = (_APPOINTMENT, 0x8208), (_APPOINTMENT, 0x8232), (_APPOINTMENT, 0x8238)
_TASK_START, _TASK_DUE = (_TASK, 0x8104), (_TASK, 0x8105)
_BIRTHDAY, _ANNIVERSARY, _COMPANY = 0x3A42, 0x3A41, 0x3A16
_NAME_PARTS = (0x3A45, 0x3A06, 0x3A44, 0x3A11, 0x3A05)
# Each field of a contact, with the properties that it is joined from.
_CONTACT_FIELDS: tuple[tuple[str, tuple[Key, ...]], ...] = (
    ("Nickname", (0x3A4F,)),
    ("Organisation", (_COMPANY, 0x3A18, 0x3A19)),
    ("Job title", (0x3A17,)),
    ("Profession", (0x3A46,)),
    ("Phone (mobile)", (0x3A1C,)),
    ("Phone (home)", (0x3A09, 0x3A2F)),
    ("Phone (work)", (0x3A08, 0x3A1B, 0x3A57)),
    ("Phone", (0x3A1A, 0x3A1F, 0x3A1E, 0x3A21, 0x3A02)),
    ("Fax", (0x3A23, 0x3A24, 0x3A25)),
    ("Email", ((_CONTACT, 0x8083), (_CONTACT, 0x8093), (_CONTACT, 0x80A3))),
    ("Chat", ((_CONTACT, 0x8062),)),
    ("Address (home)", (0x3A5E, 0x3A5D, 0x3A59, 0x3A5C, 0x3A5B, 0x3A5A)),
    ("Address (work)", tuple((_CONTACT, number) for number in (0x804A, *range(0x8045, 0x804A)))),
    ("Address", (0x3A64, 0x3A63, 0x3A5F, 0x3A62, 0x3A61, 0x3A60)),
    ("Web", (0x3A50, 0x3A51, (_CONTACT, 0x802B))),
    ("Partner", (0x3A48,)),
    ("Manager", (0x3A4E,)),
    ("Assistant", (0x3A30, 0x3A2E)),
)
_MAILING_ADDRESS = (0x3A2B, 0x3A29, 0x3A27, 0x3A28, 0x3A2A, 0x3A26)


def message_of(item: Properties, depth: int = 0) -> Message:
    recipients = [_person(each.text(mapi.NAME), each.text(_SMTP, _ADDRESS)) for each in item.recipients]
    sent = item.time(mapi.SENT, _DELIVERED)
    headers = {
        "MIME-Version": "1.0",
        "Subject": item.text(mapi.SUBJECT),
        "From": _person(item.text(mapi.SENDER), item.text(_SENDER_SMTP, mapi.SENDER_ADDRESS)),
        "To": ", ".join(recipients),
    } | ({"Date": utils.format_datetime(sent)} if sent else {})
    fields = ""
    if item.is_of_class(r"IPM\.Contact"):
        name = (
            item.text(mapi.NAME, mapi.SUBJECT)
            or " ".join(map(item.text, _NAME_PARTS)).strip()
            or item.text(_COMPANY)
        )
        fields = labelled(name, _contact_fields(item))
        headers |= {KIND_HEADER: "contact", "Subject": name, "From": "", "To": ""}
    elif item.is_of_class(r"IPM\.(Appointment|Schedule\.Meeting|Microsoft Schedule|Task\b)"):
        start, fields = _event(item)
        # An answer to an invitation is only a message about the event.
        if not item.is_of_class(r".*\.(Resp|MtgResp)"):
            headers |= {KIND_HEADER: "event", START_HEADER: schedule.as_iso(start) if start else ""}
    # A fixed boundary, so that a message inside another gives the same bytes each time.
    message = _part(f'multipart/mixed; boundary="part-{2 * depth}-"', _parts(item, fields, depth))
    for name, value in headers.items():
        message[name] = " ".join(value.split())
    return message


def _parts(item: Properties, fields: str, depth: int) -> list[Message]:
    # The only attachment of a signed or encrypted message is the real message.
    if item.is_of_class(r"IPM\.Note\.SMIME") and len(item.attachments) == 1:
        content = item.attachments[0].binary(mapi.DATA)
        return [_part("application/pkcs7-mime", content) if content.startswith(b"\x30") else parsed(content)]
    plain, markup = item.text(mapi.BODY).strip(), item.text(mapi.HTML)
    if not plain and not markup and (compressed := item.binary(mapi.RTF)):
        plain = rtf.text_of(compressed_rtf.decompress(compressed)).strip()
    if fields:
        plain = f"{fields}\n\n{plain or html.text_of(markup)}"
    parts = [_part("text/plain" if plain else "text/html", (plain or markup).encode())]
    if plain and "data:image/" in markup:  # Only the HTML has these pictures.
        parts = [
            _part(
                f'multipart/alternative; boundary="body-{depth}-"',
                [*parts, _part("text/html", markup.encode())],
            )
        ]
    for attachment in item.attachments:
        name = attachment.text(_LONG_FILENAME, mapi.FILENAME, mapi.NAME)
        if attachment.message:
            parts.append(_part("message/rfc822", [message_of(attachment.message, depth + 1)], name))
        else:
            parts.append(_part("application/octet-stream", attachment.binary(mapi.DATA), name))
    return parts


def _contact_fields(item: Properties) -> list[tuple[str, str]]:
    def joined(keys: tuple[Key, ...]) -> str:
        return ", ".join(dict.fromkeys(filter(None, (item.text(key).strip() for key in keys))))

    fields = [(label, joined(keys)) for label, keys in _CONTACT_FIELDS]
    if (mailing := joined(_MAILING_ADDRESS)) not in dict(fields).values():
        fields.append(("Address", mailing))
    for label, key in (("Birthday", _BIRTHDAY), ("Anniversary", _ANNIVERSARY)):
        fields.append((label, str(_nearest_day(item.time(key)) or "")))
    return fields


def _event(item: Properties) -> tuple[date | None, str]:
    """Returns the start and the text of an appointment or a task."""
    # A zone's definition begins with its name in Windows, after the name's length ([MS-OXOCAL] 2.2.1.41).
    defined = item.binary(_ZONE) or item.binary(_RECURRING_ZONE)
    name = defined[8 : 8 + 2 * int.from_bytes(defined[6:8], "little")].decode("utf-16-le", "replace")
    zone = schedule.zone_named(name) or UTC
    times = [time and time.astimezone(zone) for time in (item.time(*_START), item.time(*_END))]
    start, end = map(_nearest_day, times) if item.number(_IS_ALL_DAY) & 0xFF else times
    start, due = _nearest_day(item.time(_TASK_START)) or start, _nearest_day(item.time(_TASK_DUE))
    attendees = ", ".join(each.text(mapi.NAME, _SMTP, _ADDRESS) for each in item.recipients)
    fields = [
        ("When", schedule.period(start, end)),
        ("Due", schedule.period(due)),
        ("Repeats", item.text(_REPEATS)),
        ("Where", item.text(_LOCATION)),
        ("Status", "cancelled" if item.is_of_class(r".*(Canceled|MtgCncl)") else ""),
        ("Attendees", attendees or item.text(_ATTENDEES)),
    ]
    return start or due, labelled(item.text(mapi.SUBJECT), fields)


def _nearest_day(midnight: datetime | None) -> date | None:
    """Outlook saves a day as its local midnight, in UTC. Nearly all zones lie from 11 hours behind UTC to 13 ahead."""
    return (midnight + timedelta(hours=13 if midnight.hour > 10 else 0)).date() if midnight else None


def _part(media_type: str, content: bytes | list[Message], filename: str | None = None) -> Message:
    part = Message(POLICY)
    part["Content-Type"] = media_type
    if filename is not None:
        part.add_header("Content-Disposition", "attachment", filename=("utf-8", "", filename))
    if isinstance(content, list):
        for each in content:
            part.attach(each)
    else:
        part.set_payload(content, "utf-8")
    return part


def _person(name: str, address: str) -> str:
    """Formats a name and address, or only the name if the address is not ordinary, such as an Exchange directory path."""
    return utils.formataddr((name, address)) if "@" in address and address.isascii() else name
