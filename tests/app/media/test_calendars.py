"""Calendars and address books."""

import base64

import pytest

from index.errors import InvalidInput
from tests import documents
from tests.app.media.stored import first_hit, stored
from tests.app.media.unpacked import unpacked

DENTIST = r"""UID:1
DTSTART;TZID=Europe/Berlin:20240704T233000
DURATION:PT1H
SUMMARY:Zahnärztin\, Leo
LOCATION:Mühlweg 3
ORGANIZER;CN="Reed, Ada":mailto:ada@example.org
ATTENDEE;CN=Bo Lind;RSVP=TRUE:mailto:bo@example.org
ATTENDEE;CN=cy@example.org:mailto:cy@example.org
ATTENDEE;CUTYPE=ROOM;CN=Room 2:mailto:room@example.org
DESCRIPTION:Bring the card.\nNo swe
 ets.
BEGIN:VALARM
DESCRIPTION:Reminder
END:VALARM"""
DENTIST_TEXT = """Zahnärztin, Leo
When: Thursday 4 July 2024, 23:30 to Friday 5 July 2024, 00:30 (Europe/Berlin)
Where: Mühlweg 3
Organiser: Reed, Ada <ada@example.org>
Attendees: Bo Lind <bo@example.org>, cy@example.org, Room 2 <room@example.org>

Bring the card.
No sweets."""
FAIR = "UID:2\nDTSTART;VALUE=DATE:20240518\nDTEND;VALUE=DATE:20240520\nSUMMARY:Fair"


def calendar(*events, head="VERSION:2.0", kind="VEVENT"):
    inside = "".join(f"BEGIN:{kind}\n{event}\nEND:{kind}\n" for event in events)
    return f"BEGIN:VCALENDAR\n{head}\n{inside}END:VCALENDAR\n"


def cards(*people, version="3.0"):
    return "".join(f"BEGIN:VCARD\r\nVERSION:{version}\r\n{person}\r\nEND:VCARD\r\n" for person in people)


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
def test_each_event_has_its_own_date_people_and_text(tmp_path, encoding, line_end):
    dentist, fair = unpacked(
        tmp_path, "export", calendar(DENTIST, FAIR).replace("\n", line_end).encode(encoding)
    )
    assert dentist.text == DENTIST_TEXT
    assert dentist.about == {
        "title": "Zahnärztin, Leo",
        "date": "2024-07-04T23:30:00+02:00",
        "people": ["Reed, Ada", "Bo Lind"],
    }
    assert (fair.about["date"], fair.text) == (
        "2024-05-18",
        "Fair\nWhen: Saturday 18 May 2024 to Sunday 19 May 2024",
    )


@pytest.mark.parametrize(
    ("head", "start", "date"),
    [
        ("X-WR-TIMEZONE:America/Chicago", ":20240105T020000Z", "2024-01-04T20:00:00-06:00"),
        ("VERSION:2.0", ":20240105T020000Z", "2024-01-05T02:00:00Z"),
        ("VERSION:2.0", ":20240105T020000", "2024-01-05T02:00:00"),
        ("VERSION:2.0", ';TZID="Tokyo Standard Time":20240105T020000', "2024-01-05T02:00:00+09:00"),
        (
            "VERSION:2.0",
            ";TZID=/mozilla.org/20050126_1/Europe/Oslo:20240105T020000",
            "2024-01-05T02:00:00+01:00",
        ),
        ("VERSION:2.0", ';TZID="(UTC+01:00) Home":20240105T020000', "2024-01-05T02:00:00"),
    ],
)
def test_an_event_starts_in_its_own_local_time(tmp_path, head, start, date):
    events = unpacked(tmp_path, "a.ics", calendar(f"DTSTART{start}", FAIR, head=head))
    assert events[0].about["date"] == date


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("FREQ=WEEKLY;INTERVAL=2;BYDAY=MO,TH;WKST=MO;COUNT=6", "every 2 weeks on Monday, Thursday, 6 times"),
        (
            "FREQ=MONTHLY;BYDAY=-1FR;UNTIL=20241231",
            "every month on the last Friday, until Tuesday 31 December 2024",
        ),
        ("FREQ=YEARLY;BYMONTH=5;BYDAY=SU;BYSETPOS=2", "every year on the second Sunday in May"),
        ("FREQ=FORTNIGHTLY", "FREQ=FORTNIGHTLY"),
        ("W1 MO TU #0", "every week on Monday, Tuesday"),
        ("MP2 1+ FR #10", "every 2 months on the first Friday, 10 times"),
    ],
)
def test_a_repetition_is_put_into_words(tmp_path, rule, words):
    (event,) = unpacked(tmp_path, "a.ics", calendar(f"{FAIR}\nRRULE:{rule}"))
    assert event.text.endswith(f"\nRepeats: {words}")


def test_a_to_do_of_an_old_phone_is_dated_by_when_it_is_due(tmp_path):
    task = "SUMMARY;CHARSET=KOI8-R;ENCODING=QUOTED-PRINTABLE:=F7=D2=\n=C1=DE\nDUE:20090302T090000\nATTENDEE:Ada <a@example.org>"
    (found,) = unpacked(tmp_path, "a.vcs", calendar(task, head="VERSION:1.0", kind="VTODO"))
    assert found.about == {"title": "Врач", "date": "2009-03-02T09:00:00", "people": ["Ada"]}


def test_an_event_s_html_and_its_attached_file_are_read(tmp_path):
    attached = (
        f"ATTACH;ENCODING=BASE64;VALUE=BINARY;X-FILENAME=map.txt:{base64.b64encode(b'Gate 4').decode()}"
    )
    event, file = unpacked(
        tmp_path, "a.ics", calendar(f"{FAIR}\nDESCRIPTION:<b>Cakes</b> &amp\\; tea<br>Free\n{attached}")
    )
    assert event.text.endswith("2024\n\nCakes & tea\nFree")
    assert (file.name, file.text) == ("map.txt", "Gate 4")


def test_an_event_is_the_same_file_in_every_export(tmp_path):
    zone = "BEGIN:VTIMEZONE\nTZID:Europe/Berlin\n" + "RDATE:19800406T020000\n" * 300 + "END:VTIMEZONE"
    moved = "UID:1\nRECURRENCE-ID:20240711T213000Z\nSUMMARY:Moved"
    old = unpacked(tmp_path, "a.ics", calendar(f"DTSTAMP:20240101T000000Z\n{DENTIST}", FAIR, head=zone))
    new = unpacked(
        tmp_path, "b.ics", calendar(moved, FAIR, f"DTSTAMP:20250101T000000Z\n{DENTIST}", head=zone)
    )
    assert new[:0:-1] == old
    assert len(old[0].content) < 1000


def test_only_the_event_that_is_cut_off_fails(server):
    reply = server.upload("c", "a.ics", calendar(FAIR, DENTIST).encode()[:-90], id="a")
    assert "cut off" in str(reply["failed"])
    assert [item["title"] for item in server.items("c").values() if item["status"] == "ready"] == ["Fair"]


def test_a_tag_on_an_event_survives_a_longer_export(server):
    server.upload("c", "a.ics", calendar(DENTIST, FAIR).encode(), id="a")
    hit = first_hit(server, "mühlweg")
    facts = hit["metadata"]["_file"]
    assert (hit["title"], facts["kind"], facts["date"]) == (
        "Zahnärztin, Leo",
        "event",
        "2024-07-04T23:30:00+02:00",
    )
    server.ok("PATCH", f"/collections/c/items/{hit['id'].replace('#', '%23')}", {"metadata": {"paid": True}})
    embedded = server.embedder.embedded
    server.upload("c", "a.ics", calendar("UID:3\nSUMMARY:Quiz", FAIR, DENTIST).encode(), id="a")
    assert list(server.items("c", filter={"paid": True})) == [hit["id"]]
    assert server.embedder.embedded == embedded + 1


def test_an_invitation_has_the_date_of_its_event(server):
    mail = documents.mail("Come", "Do come", {"invite.ics": calendar(FAIR).encode()})
    facts = [item["metadata"]["_file"] for item in stored(server, "a.eml", bytes(mail))]
    assert {each["kind"]: each["date"][:10] for each in facts} == {
        "mail": "2024-06-04",
        "event": "2024-05-18",
    }


def test_an_empty_calendar_says_so_and_a_note_about_one_stays_text(tmp_path):
    with pytest.raises(InvalidInput, match="no events"):
        unpacked(tmp_path, "a.ics", calendar())
    assert unpacked(tmp_path, "a.txt", "BEGIN:VCALENDAR starts every such file.")[0].type == "text/plain"


def test_each_person_is_readable_without_the_photo(tmp_path):
    apple = "\r\n".join(
        [
            "N:Reed;Adaline;;Dr;\r\nFN:Ada Reed\r\nORG:Mill\\; Sons;Sales\r\nTEL;type=CELL;type=VOICE;type=pref:+44 7700 900123",
            "item1.X-ABRELATEDNAMES:Bo\r\nitem1.X-ABLabel:_$!<Brother>!$_\r\nADR;TYPE=home:;;1 Mill Lane\\nFlat 2;York;;YO1;",
            "BDAY:19800203\r\nPHOTO;ENCODING=b;TYPE=JPEG:/9j/4AAQ\r\n SkZJRg==\r\nNOTE:Babysits\\, evenings",
        ]
    )
    newest = "ORG:Taxi\r\nTEL;VALUE=uri:tel:+1-555-0100\r\nLOGO:data:image/png;base64,iVBORw0K"
    ada, taxi = unpacked(tmp_path, "a.vcf", cards(apple) + cards(newest, version="4.0"))
    assert ada.about == {"title": "Ada Reed", "people": ["Ada Reed"]}
    assert ada.text.splitlines() == [
        "Ada Reed",
        "Name: Dr Adaline Reed",
        "Organisation: Mill; Sons, Sales",
        "Phone (mobile): +44 7700 900123",
        "Related (Brother): Bo",
        "Address (home): 1 Mill Lane, Flat 2, York, YO1",
        "Birthday: 1980-02-03",
        "",
        "Babysits, evenings",
    ]
    assert (taxi.about, taxi.text) == ({"title": "Taxi"}, "Taxi\nOrganisation: Taxi\nPhone: +1-555-0100")


def test_each_card_of_an_old_phone_is_read_in_its_own_charset(tmp_path):
    content = cards(
        "N;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:M=C3=\r\n=BCller;J=C3=BCrgen\r\nPHOTO;BASE64:/9j/\r\n 4AAQ\r\n\r\nTEL;HOME:1",
        "FN;CHARSET=SHIFT_JIS:能登 表",
        "FN:Boss\r\nAGENT:\r\nBEGIN:VCARD\r\nFN:Aide\r\nEND:VCARD\r\nTEL:2",
        version="2.1",
    ).encode("shift_jis")
    texts = [person.text for person in unpacked(tmp_path, "a.vcf", content)]
    assert texts == ["Jürgen Müller\nPhone (home): 1", "能登 表", "Boss\nPhone: 2\n\nAide"]


def test_a_line_may_be_folded_inside_a_character(tmp_path):
    content = cards("FN:Zoë Ångström").encode().replace(b"\xc3\xab", b"\xc3\r\n \xab")
    assert unpacked(tmp_path, "a.vcf", content)[0].text == "Zoë Ångström"


def test_namesakes_keep_their_ids_in_any_order(server):
    both = ["FN:Sam\r\nTEL:111", "FN:Sam\r\nTEL:222"]
    server.upload("c", "all.vcf", cards(*both).encode(), id="all")
    before = first_hit(server, "111")["id"]
    server.upload("c", "all.vcf", cards(*reversed(both)).encode(), id="all")
    assert first_hit(server, "111")["id"] == before


def test_a_person_keeps_the_id_when_the_number_changes(server):
    server.upload("c", "all.vcf", cards("FN:Ada Reed\r\nTEL:111", "FN:Bo Lind").encode(), id="all")
    before = first_hit(server, "111")
    server.upload("c", "all.vcf", cards("FN:Al", "FN:Bo Lind", "FN:Ada Reed\r\nTEL:222").encode(), id="all")
    hit = first_hit(server, "222", filter={"_file.kind": "contact", "_file.people": "Ada Reed"})
    assert (hit["id"], hit["title"]) == (before["id"], "Ada Reed")


def test_a_missing_end_and_an_unfolded_description_lose_nothing(tmp_path):
    content = calendar(f"{FAIR}\nDESCRIPTION:Cakes\nand tea", DENTIST).replace("END:VEVENT\n", "", 1)
    fair, dentist = unpacked(tmp_path, "a.ics", content)
    assert (fair.text.split()[-3:], dentist.text) == (["Cakes", "and", "tea"], DENTIST_TEXT)
