"""Mail as each program sends or saves it, and the formats that are refused by name."""

import base64
import quopri
import struct
from datetime import UTC, datetime

import pytest
from asn1crypto import cms

from index.errors import InvalidInput, Unsupported
from tests import documents, files
from tests.app.media.stored import stored
from tests.app.media.unpacked import unpacked

INNER = bytes(documents.mail("Inner", "The café key is under the mat.", {"a.txt": b"x=1 is attached"}))
PICTURE = files.saved(files.photo().resize((32, 24)), "PNG")


def with_part(headers, content, body="See below."):
    start = (
        'MIME-Version: 1.0\nSubject: Outer\nTo: a@example.org\nContent-Type: multipart/mixed; boundary="b"\n'
    )
    return f"{start}\n--b\n\n{body}\n--b\n{headers}\n\n".encode() + content + b"\n--b--\n"


def in_base64(media_type, content, **more):
    return with_part(
        f"Content-Type: {media_type}\nContent-Transfer-Encoding: base64", base64.encodebytes(content), **more
    )


def texts(tmp_path, content, name="a.eml"):
    return {each.name: each.text for each in unpacked(tmp_path, name, content)}


def signed(content):
    inner = {"content_type": "data", "content": content}
    data = {"version": "v1", "digest_algorithms": [], "encap_content_info": inner, "signer_infos": []}
    return cms.ContentInfo({"content_type": "signed_data", "content": data}).dump()


def winmail(body, message_class=b"IPM.Microsoft Mail.Note\0"):
    def attribute(level, name, value):
        return (
            struct.pack("<BHHI", level, name, 6, len(value)) + value + struct.pack("<H", sum(value) & 0xFFFF)
        )

    long_name = "Liste d'été.txt\0".encode("utf-16-le")
    return b"".join(
        [
            b"\x78\x9f\x3e\x22\x01\0",
            attribute(1, 0x9007, struct.pack("<II", 1251, 0)),
            attribute(1, 0x8008, message_class),
            attribute(1, 0x8004, "Да\0".encode("cp1251")),
            attribute(1, 0x800C, body),
            attribute(2, 0x9002, bytes(14)),
            attribute(2, 0x8010, b"LISTE~1.TXT\0"),
            attribute(2, 0x800F, b"Packed lunch"),
            attribute(2, 0x9005, struct.pack("<IHHII", 1, 0x1F, 0x3707, 1, len(long_name)) + long_name),
        ]
    )


def outlook(texts, numbers=None, named=(), more=None):
    """Keys are tags with their types. `named` lists the set and the number of the properties 0x8000, 0x8001 and so on."""
    table = b"".join(struct.pack("<IIQ", tag, 0, value) for tag, value in (numbers or {}).items())
    storage = {
        f"__substg1.0_{tag:08X}": v if isinstance(v, bytes) else v.encode("utf-16-le")
        for tag, v in texts.items()
    }
    names = {
        "__substg1.0_00020102": b"".join(struct.pack("<I12x", group) for group, _ in named),
        "__substg1.0_00030102": b"".join(
            struct.pack("<IHH", n, 6 + 2 * i, i) for i, (_, n) in enumerate(named)
        ),
    }
    return documents.ole(
        storage | {"__properties_version1.0": bytes(32) + table, "__nameid_version1.0": names} | (more or {})
    )


def ticks(*moment):
    return int((datetime(*moment, tzinfo=UTC) - datetime(1601, 1, 1, tzinfo=UTC)).total_seconds()) * 10**7


@pytest.mark.parametrize(
    ("encoding", "content"),
    [
        ("base64", base64.encodebytes(INNER)),
        ("quoted-printable", quopri.encodestring(INNER)),
        ("base64", INNER),
    ],
    ids=["base64", "quoted-printable", "mislabelled"],
)
def test_a_forwarded_message_is_decoded(tmp_path, encoding, content):
    found = texts(
        tmp_path, with_part(f"Content-Type: message/rfc822\nContent-Transfer-Encoding: {encoding}", content)
    )
    assert found == {
        "a.eml": "See below.",
        "message.eml": "The café key is under the mat.",
        "a.txt": "x=1 is attached",
    }


def test_a_winmail_dat_gives_its_attachments_and_any_text_that_the_message_lacks(tmp_path):
    def read(body):
        return texts(tmp_path, in_base64("application/ms-tnef", winmail(b"Coach at nine"), body=body))

    assert read("Coach at nine.") == {"a.eml": "Coach at nine.", "Liste d'été.txt": "Packed lunch"}
    assert read("")["a.eml"] == "Coach at nine"
    alone, _ = unpacked(tmp_path, "winmail.dat", winmail(b"Coach at nine"))
    assert (alone.about["subject"], alone.text) == ("Да", "Coach at nine")


def test_a_damaged_winmail_dat_does_not_lose_its_message(server):
    reply = server.upload("c", "a.eml", in_base64("application/ms-tnef", winmail(b"Coach")[:-20]), id="m")
    assert "winmail.dat is damaged" in str(reply["failed"])
    assert server.items("c")["m"]["text"] == "See below."


def test_apple_mail_is_read_without_its_frame(tmp_path):
    def framed(message):
        return b"%-10d\n%b" % (len(message), message) + b'<?xml version="1.0"?>\n<plist><dict/></plist>\n'

    assert texts(tmp_path, framed(bytes(documents.mail("Piano", "Café"))), "1") == {"1": "Café"}
    partial = with_part("Content-Type: application/pdf; name=fees.pdf\nX-Apple-Content-Length: 900", b"")
    assert texts(tmp_path, framed(partial), "2") == {
        "2": "See below.\n\nAttachment, not saved in this file: fees.pdf"
    }


def test_a_signed_message_is_opened_and_an_encrypted_one_is_refused(tmp_path):
    def sealed(content):
        headers = b"Subject: Fence\nContent-Type: application/pkcs7-mime; name=smime.p7m\nContent-Transfer-Encoding: base64"
        return headers + b"\n\n" + base64.encodebytes(content)

    expected = ["The café key is under the mat.", "x=1 is attached"]
    assert list(texts(tmp_path, sealed(signed(INNER))).values()) == expected
    attachment = {"__attach_version1.0_#00000000": {"__substg1.0_37010102": signed(INNER)}}
    assert (
        list(texts(tmp_path, outlook({0x001A001F: "IPM.Note.SMIME"}, more=attachment)).values()) == expected
    )
    with pytest.raises(InvalidInput, match="is encrypted"):
        texts(tmp_path, sealed(signed(INNER).replace(b"\x01\x07\x02", b"\x01\x07\x03")))


def test_a_signed_document_is_an_attachment_like_any_other(tmp_path):
    content = in_base64("application/pkcs7-mime; name=bill.txt.p7m", signed(b"Pay 40"))
    assert texts(tmp_path, content) == {"a.eml": "See below.", "bill.txt": "Pay 40"}


def test_a_picture_inside_the_html_reaches_ocr(server):
    server.recogniser.printed = "Gate code 4417"
    markup = f'<p>Look</p><img alt="" src="data:image/png;base64,{base64.b64encode(PICTURE).decode()}">' * 2
    mail, picture = stored(server, "a.eml", bytes(documents.mail("Gate", markup, kind="html")))
    server.idle("c")
    assert mail["text"] == "Look\n\nLook"
    assert server.search("c", "4417", mode="keyword")[0]["id"] == picture["id"]


def test_a_saved_web_page_is_a_document_with_its_pictures(tmp_path):
    parts = {"text/html": b"<h1>Tides</h1>", "text/css": b"h1 {}", "image/png": PICTURE}
    content = b'From: <Saved by Blink>\nSubject: Harbour\nMIME-Version: 1.0\nContent-Type: multipart/related; boundary="b"\n\n'
    for media_type, part in parts.items():
        content += (
            f"--b\nContent-Type: {media_type}\nContent-Transfer-Encoding: base64\n\n".encode()
            + base64.encodebytes(part)
        )
    page, picture = unpacked(tmp_path, "a.mhtml", content + b"--b--")
    assert (page.about, page.text, picture.content) == (
        {"kind": "document", "title": "Harbour"},
        "# Tides",
        PICTURE,
    )


def test_a_message_whose_last_part_is_whole_needs_no_last_boundary(tmp_path):
    content = in_base64("text/plain; name=a.txt", b"Four").removesuffix(b"--b--\n")
    assert texts(tmp_path, content)["a.txt"] == "Four"


def test_a_mailbox_with_cr_line_ends_is_the_same_as_with_lf(tmp_path):
    box = documents.mailbox(
        *(documents.mail(word, f"From the {word}", cte="7bit") for word in ("roof", "drain"))
    )
    found = unpacked(tmp_path, "Inbox", box.replace(b"\n", b"\r"))
    assert [each.text for each in found] == ["From the roof", "From the drain"]
    assert found == unpacked(tmp_path, "Inbox", box)


def test_a_mailbox_may_hold_messages_with_no_headers(tmp_path):
    assert list(texts(tmp_path, documents.mailbox(b"\nOne\n", b"\nTwo\n"), "a.mbox").values()) == [
        "\nOne\n",
        "\nTwo\n",
    ]


@pytest.mark.parametrize(
    ("subject", "encoding", "numbers"),
    [
        ("Crèche", "cp1252", {0x3FDE0003: 28591}),
        ("Crèche", "cp1252", {0x3FF10003: 1036, 0x3FDE0003: 1251}),
        ("Łódź", "cp1250", {0x3FF10003: 1045, 0x3FDE0003: 65001}),
        ("Да", "cp1251", {0x3FF10003: 1033, 0x3FDE0003: 20866}),
        ("Ναι", "cp1253", {0x3FFD0003: 1253, 0x3FF10003: 1036}),
    ],
)
def test_outlook_s_short_fields_are_read_in_the_code_page_that_the_file_implies(
    tmp_path, subject, encoding, numbers
):
    (found,) = unpacked(tmp_path, "a.msg", outlook({0x0037001E: subject.encode(encoding)}, numbers))
    assert found.about["subject"] == subject


def test_an_outlook_appointment_is_an_event_in_its_own_zone(server):
    zone = "Pacific Standard Time"
    content = outlook(
        {
            0x001A001F: "IPM.Appointment",
            0x0037001F: "Dentist",
            0x1000001F: "Bring the card.",
            0x8002001F: "Mill Lane",
            0x80030102: struct.pack("<6xH", len(zone)) + zone.encode("utf-16-le"),
        },
        {0x00390040: ticks(2023, 1, 1), 0x80000040: ticks(2024, 3, 5, 1), 0x80010040: ticks(2024, 3, 5, 2)},
        [(0x62002, number) for number in (0x820D, 0x820E, 0x8208, 0x825E)],
    )
    (item,) = stored(server, "a.msg", content)
    assert item["metadata"]["_file"].items() >= {"kind": "event", "date": "2024-03-04T17:00:00-08:00"}.items()
    when = "When: Monday 4 March 2024, 17:00 to 18:00 (America/Los_Angeles)"
    assert item["text"] == f"Dentist\n{when}\nWhere: Mill Lane\n\nBring the card."


def test_an_outlook_contact_has_its_fields(tmp_path):
    fields = {
        0x001A001F: "IPM.Contact",
        0x3001001F: "Ada Reed",
        0x3A1C001F: "0770 123",
        0x8000001F: "ada@example.org",
    }
    content = outlook(fields, {0x3A420040: ticks(1980, 2, 2, 23)}, [(0x62004, 0x8083)])
    (found,) = unpacked(tmp_path, "a.msg", content)
    assert found.about == {"kind": "contact", "title": "Ada Reed", "people": ["Ada Reed"]}
    assert found.text == "Ada Reed\nPhone (mobile): 0770 123\nEmail: ada@example.org\nBirthday: 1980-02-03"


UNREAD = {
    "Visio": ("a", documents.ole({"VisioDocument": b"x"})),
    "Publisher": ("a", documents.ole({"Quill": {"CONTENTS": b"x"}})),
    "encrypted": ("a", documents.ole({"WordDocument": b"x", "ENCRYPTEDPACKAGE": b"x"})),
    "XPS": ("a", documents.zipped({"[Content_Types].xml": "x", "FixedDocSeq.fdseq": "x"})),
    "Keynote": ("a", documents.zipped({"index.apxl": "<key/>"})),
    "PST.*MBOX": ("a", b"!BDN\1\2\3\4SM" + bytes(99)),
    "Kindle": ("a", b"Title".ljust(60, b"\0") + b"BOOKMOBI"),
    "PostScript": ("a", b"%!PS-Adobe-3.0\n0 0 moveto"),
    "disk image": ("a.iso", bytes(99)),
}


@pytest.mark.parametrize("named", UNREAD)
def test_a_format_that_is_not_read_is_named(tmp_path, named):
    with pytest.raises(Unsupported, match=named):
        unpacked(tmp_path, *UNREAD[named])


def test_a_file_that_only_resembles_such_a_format_is_read(tmp_path):
    for name, content in {
        "a.pub": "ssh-ed25519 AAAA",
        "b": "MZ is a make",
        "c": "solid oak\nfacets",
        "d": "GRIBBLE road",
    }.items():
        assert texts(tmp_path, content, name) == {name: content}
    assert texts(tmp_path, documents.zipped({"Book": "One", "Quill": "Two"}), "a.zip") == {
        "Book": "One",
        "Quill": "Two",
    }
