import compressed_rtf
import pytest

from app.media.formats.mail import mbox
from tests import documents, files
from tests.app.media.stored import first_hit, refusal, stored

BODY = "The crêpe stall opens at nine, and a long line of words makes sure that this sentence has to be folded.\nFrom then on, 4 €."
FACTS = {
    "subject": "Fête à 9h",
    "sender": "Bürgerbüro <office@example.org>",
    "recipients": ["home@example.org"],
}
RTF = BODY.replace("ê", r"\'ea").replace("€", r"\'80").replace("\n", r"\line ")


def outlook_with_only_rtf(rtf):
    body = {"__substg1.0_10090102": compressed_rtf.compress(rb"{\rtf1\ansi\ansicpg1252%b}" % rtf.encode())}
    return documents.ole(documents.outlook_storage("Fête à 9h", "") | body)


SAVED = {
    "quoted-printable": bytes(documents.mail("Fête à 9h", BODY, cte="quoted-printable")),
    "base64": bytes(documents.mail("Fête à 9h", BODY, cte="base64")),
    "mislabelled": bytes(documents.mail("Fête à 9h", BODY, cte="8bit", charset="cp1252")).replace(
        b"cp1252", b"iso-8859-1"
    ),
    "html": bytes(documents.mail("Fête à 9h", BODY.replace("\n", "<br>"), kind="html")),
    "crlf": bytes(documents.mail("Fête à 9h", BODY)).replace(b"\n", b"\r\n"),
    "mailbox": documents.mailbox(documents.mail("Fête à 9h", BODY, cte="8bit")),
    "outlook": documents.ole(documents.outlook_storage("Fête à 9h", BODY)),
    "outlook, in RTF": outlook_with_only_rtf(f" {RTF}"),
    "outlook, in HTML inside RTF": outlook_with_only_rtf(
        r"\fromhtml1{\*\htmltag19 <html>}{\*\htmltag241 p \{margin: 0\}}{\*\htmltag64 <p>}\htmlrtf {\htmlrtf0 "
        + RTF.replace(r"\line ", r"{\*\htmltag116 <br>}\htmlrtf \line\htmlrtf0 ")
        + r"\htmlrtf }\htmlrtf0 {\*\htmltag72 </p>}"
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_message_is_the_same_however_it_was_saved(server, way):
    (item,) = stored(server, "saved", SAVED[way])
    assert (item["title"], item["text"]) == ("Fête à 9h", BODY)
    assert item["metadata"]["_file"].items() >= FACTS.items()
    assert first_hit(server, "bürgerbüro", filter={"_file.date": "2024-06-04T07:30:00Z"})["id"] == item["id"]


def test_an_outlook_message_whose_rtf_is_damaged_is_refused(server):
    content = bytearray(SAVED["outlook, in RTF"])
    content[content.index(b"LZFu") + 30] ^= 1
    assert "damaged" in refusal(server, "a.msg", bytes(content))


def test_attachments_are_read_as_files(server):
    pdf = files.text_pdf("Cover", "Tombola prizes")
    saved = {
        "a.eml": bytes(
            documents.mail("Outer", "See below", {"old": documents.mail("Inner", "", {"liste é.pdf": pdf})})
        ),
        "a.msg": documents.ole(
            documents.outlook_storage(
                "Outer",
                "See below",
                {"old": documents.outlook_storage("Inner", "", {"liste é.pdf": pdf}, 24)},
            )
        ),
    }
    for name, content in saved.items():
        assert server.upload("c", name, content, id="m")["ids"] == ["m", "m#old.eml", "m#old.eml#liste é.pdf"]
        hit = first_hit(server, "tombola")
        assert (hit["span"], hit["metadata"]["_file"]["subject"]) == ({"page": 2}, "Inner")
        assert server.get(hit["media_url"]).content == pdf


def test_a_mailbox_hit_gives_its_message_and_a_deletion_renames_no_other(server):
    messages = [
        documents.mail(word, f"About the {word}", {"a.txt": f"{word}s".encode()})
        for word in ("roof", "drain")
    ]
    server.upload("c", "Inbox", documents.mailbox(*messages), id="box")
    before = first_hit(server, "about drain")
    assert before["span"] == {"message": 2}
    embedded = server.embedder.embedded
    server.upload("c", "Inbox", documents.mailbox(messages[1]), id="box")
    assert set(server.items("c")) == {before["id"], f"{before['id']}#a.txt"}
    assert (first_hit(server, "about drain")["span"], server.embedder.embedded) == ({"message": 1}, embedded)


def test_the_last_message_keeps_its_correction_when_another_is_appended(server):
    messages = [documents.mail(word, f"About the {word}") for word in ("roof", "drain")]
    (first,) = server.upload("c", "Inbox", documents.mailbox(messages[0]), id="box")["ids"]
    server.ok("PATCH", f"/collections/c/items/{first.replace('#', '%23')}", {"text": "slates"})
    server.upload("c", "Inbox", documents.mailbox(*messages), id="box")
    assert server.items("c")[first]["text"] == "slates"


def test_messages_are_found_wherever_a_block_ends(tmp_path, monkeypatch):
    messages = [documents.mail(f"n{n}", "From here\n" + "words " * n) for n in range(120)]
    (tmp_path / "box").write_bytes(documents.mailbox(*messages))
    monkeypatch.setattr(mbox, "BLOCK", 700)
    found = [
        b"".join(member.blocks()).strip() for member in mbox.READER.members(tmp_path / "box", "box", None)
    ]
    assert found == [bytes(message).strip() for message in messages]


def test_a_note_that_looks_like_headers_stays_text(server):
    (item,) = stored(server, "note.txt", b"From: the plumber\nReceived: 3 boxes\n\nCall back.")
    assert item["metadata"]["_file"]["type"] == "text/plain"


def test_a_message_that_is_cut_off_or_encrypted_says_so(server):
    whole = bytes(documents.mail("Plans", "Text", {"a.bin": bytes(900)}))
    assert "cut off" in refusal(server, "a.eml", whole[:-300])
    assert "encrypted" in refusal(server, "a.eml", whole.replace(b"multipart/mixed", b"multipart/encrypted"))
