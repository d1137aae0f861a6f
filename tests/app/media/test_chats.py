"""The exports of WhatsApp and Telegram."""

import json

import pytest

from tests import documents
from tests.app.media.stored import first_hit, stored
from tests.app.media.unpacked import unpacked

# How each phone begins a message of 14 March 2024, five past seven in the evening.
STAMPS = {
    "British": "14/03/2024, 19:05 - ",
    "American": "3/14/24, 7:05\u202fPM - ",
    "German": "14.03.24, 19:05 - ",
    "German, 12 hours": "14.03.24, 7:05 abends - ",
    "Spanish": "14/3/24 7:05 p.\u00a0m. - ",
    "Brazilian": "14/03/2024 7:05 da noite - ",
    "Dutch": "14-03-2024 19:05 - ",
    "Finnish": "14.3.2024 klo 19.05 - ",
    "Canadian French": "2024-03-14 19 h 05 - ",
    "Korean": "2024. 3. 14. 오후 7:05 - ",
    "Chinese": "2024/3/14 晚上7:05 - ",
    "Thai": "14/3/67 19:05 น. - ",
    "Arabic": "١٤\u200f/٣\u200f/٢٠٢٤، ٧:٠٥ م - ",
    "iOS": "[14/03/2024, 19:05:33] ",
    "iOS, American": "[3/14/24, 7:05:33\u202fPM] ",
    "iOS, older": "14/03/2024, 7:05:33 pm: ",
    "iOS, Swedish": "[2024-03-14 19:05:33] ",
}


def chat(*stamps):
    return "".join(f"{stamp} - {('Ada', 'Bo')[n % 2]}: word{n}\n" for n, stamp in enumerate(stamps))


def dates(tmp_path, content):
    return [each.about["date"] for each in unpacked(tmp_path, "WhatsApp Chat.txt", content)]


@pytest.mark.parametrize("phone", STAMPS)
def test_whatsapp_is_read_in_each_language(tmp_path, phone):
    lines = ["Zoë Reed: Shopping:\r\nmilk\r\n\r\n12:30 Cy: tea", "\u202a+44 7700 900123\u202c: Yes"]
    content = "".join(f"{STAMPS[phone]}{line}\r\n" for line in lines)
    (found,) = unpacked(tmp_path, "_chat.txt", content)
    assert found.about["date"] == "2024-03-14T19:05:00"
    assert found.about["people"] == ["Zoë Reed", "+44 7700 900123"]
    assert (
        found.text
        == "2024-03-14\n19:05 Zoë Reed: Shopping:\nmilk\n\n12:30 Cy: tea\n19:05 +44 7700 900123: Yes"
    )


def test_a_notice_has_no_sender(tmp_path):
    android = '14/03/2024, 19:05 - Ada changed the subject to "Trip: Wales"\n14/03/2024, 19:06 - Bo: Good\n'
    ios = "[14/03/2024, 19:05:00] Trip: \u200eAda made this group\n\u200e[14/03/2024, 19:06:00] ~\u202fBo: \u200eimage omitted\n"
    for content in (android, ios):
        (found,) = unpacked(tmp_path, "_chat.txt", content.encode("utf-16"))
        assert found.about["people"] == ["Bo"]
        assert "Trip" in found.text


def test_the_order_of_day_and_month_comes_only_from_the_file(tmp_path):
    first = "03/04/2024, 12:10 AM"
    assert dates(tmp_path, chat(first, "13/04/2024, 12:10 PM")) == [
        "2024-04-03T00:10:00",
        "2024-04-13T12:10:00",
    ]
    assert dates(tmp_path, chat(first, "04/13/2024, 1:00 PM"))[0] == "2024-03-04T00:10:00"
    assert dates(tmp_path, chat(first, "01/05/2024, 1:00 PM"))[0] == "2024-04-03T00:10:00"
    assert dates(tmp_path, chat(first, "04/04/2024, 1:00 PM")) == ["2024", "2024-04-04T13:00:00"]


def test_a_conversation_keeps_its_name_when_a_longer_export_shows_the_order(tmp_path):
    short, long = (
        unpacked(tmp_path, "_chat.txt", chat("03/04/2024, 09:00", *more))
        for more in ([], ["03/14/2024, 09:00"])
    )
    assert short[0].name == long[0].name != long[1].name


def test_a_conversation_runs_past_midnight_until_it_pauses(tmp_path):
    content = chat(
        "13/04/2024, 08:00",
        "13/04/2024, 23:50",
        "14/04/2024, 00:20",
        "14/04/2024, 02:00",
        "14/04/2024, 20:00",
    )
    assert dates(tmp_path, content) == ["2024-04-13T08:00:00", "2024-04-14T02:00:00"]


LOGS = [
    "2024-03-14 19:0{n}:11 - {name}: started",
    "[2024-03-14 19:0{n}:11] {name}: started",
    "[14/03/2024, 19:0{n}:11] worker{n}: started",
    "[14/03/2024, 19:0{n}:11] {name} service: started",
    "14/03/2024 19:0{n} - ERROR: {name} failed",
    "14/03/2024, 19:0{n} - Walked the dog with {name}",
]


@pytest.mark.parametrize("line", LOGS)
def test_a_log_or_a_diary_is_no_chat(tmp_path, line):
    content = "\n".join(line.format(n=n, name=("Backup", "Cleanup")[n % 2]) for n in range(8))
    assert [each.type for each in unpacked(tmp_path, "notes.txt", content)] == ["text/plain"]


def test_a_renamed_chat_is_told_by_its_content(tmp_path):
    found = unpacked(tmp_path, "notes.txt", chat(*(f"1{day}/04/2024, 08:00" for day in (3, 4, 5))))
    assert [each.about["people"] for each in found] == [["Ada"], ["Bo"], ["Ada"]]


def test_a_tag_on_a_conversation_survives_a_longer_export(server):
    stamps = ["13/04/2024, 08:00", "14/04/2024, 09:00", "14/04/2024, 09:05", "20/05/2024, 10:00"]
    server.upload("c", "Chat.zip", documents.zipped({"_chat.txt": chat(*stamps[:2])}), id="chat")
    tagged = first_hit(server, "word1")["id"]
    server.ok("PATCH", f"/collections/c/items/{tagged.replace('#', '%23')}", {"metadata": {"keep": True}})
    embedded = server.embedder.embedded
    server.upload("c", "Chat.zip", documents.zipped({"_chat.txt": chat(*stamps)}), id="chat")
    assert server.embedder.embedded == embedded + 2
    hit = first_hit(server, "word2", filter={"keep": True})
    facts = hit["metadata"]["_file"]
    assert (hit["id"], facts["kind"], facts["date"]) == (tagged, "chat", "2024-04-14T09:00:00")
    assert facts["people"] == ["Bo", "Ada"]


def telegram_chat(number, name):
    def message(day, **fields):
        return {"id": day, "type": "message", "date": f"2024-03-{day:02}T09:30:12"} | fields

    link = {"type": "text_link", "text": "the map", "href": "https://example.org/m"}
    messages = [
        message(3, type="service", actor="Ada", action="invite_members", members=["Bo"], text=""),
        message(3, **{"from": "Bo"}, text=["See ", link], photo="photos/gate.jpg"),
        message(
            4,
            **{"from": "Ада"},
            text="",
            poll={"question": "Tea?", "answers": [{"text": "Yes", "voters": 2}]},
        ),
    ]
    return {"name": name, "type": "private_group", "id": number, "messages": messages}


def test_a_telegram_chat_gives_its_conversations(tmp_path):
    first, second = unpacked(tmp_path, "result.json", json.dumps(telegram_chat(7, "Hikers"), indent=1))
    assert first.about == {"title": "Hikers", "date": "2024-03-03T09:30:00", "people": ["Bo"]}
    assert (
        first.text
        == "2024-03-03\n09:30 * Ada [invite members, Bo]\n09:30 Bo: [gate.jpg] See the map (https://example.org/m)"
    )
    assert second.text == "2024-03-04\n09:30 Ада: [Tea?, Yes]"


def test_a_telegram_account_gives_every_chat_and_keeps_the_rest(server):
    account = {
        "personal_information": {"first_name": "Ada", "bio": "Beekeeper"},
        "chats": {"about": "", "list": [telegram_chat(7, "Hikers"), telegram_chat(8, "Choir")]},
    }
    items = stored(server, "result.json", json.dumps(account).encode())
    chats = [item["title"] for item in items if item["metadata"]["_file"]["kind"] == "chat"]
    assert sorted(chats) == ["Choir", "Choir", "Hikers", "Hikers"]
    assert first_hit(server, "beekeeper")["metadata"]["_file"]["name"] == "account.json"


def test_other_json_with_messages_stays_one_document(tmp_path):
    content = json.dumps({"type": "support_chat", "messages": [{"role": "user", "content": "Hello"}]})
    assert [each.type for each in unpacked(tmp_path, "result.json", content)] == ["application/json"]
