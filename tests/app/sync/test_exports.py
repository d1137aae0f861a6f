"""A watched calendar, address book or chat, which a newer export replaces."""

from tests.app.media.test_calendars import DENTIST, FAIR, calendar, cards
from tests.app.media.test_chats import chat
from tests.app.sync.watching import becomes, embedded, found, items, rested, write


def test_a_newer_export_embeds_only_what_it_adds(watch, root):
    def export(more):
        stamps = ["13/04/2024, 08:00", "14/04/2024, 09:00", "15/04/2024, 10:00"]
        return {
            "a.ics": calendar(*["UID:3\nSUMMARY:Quiz"] * more, DENTIST, FAIR).encode(),
            "a.vcf": cards(*["FN:Cy"] * more, "FN:Ada", "FN:Bo").encode(),
            "WhatsApp Chat with Bo.txt": chat(*stamps[: 2 + more]).encode(),
        }

    write(root, export(0))
    server = watch()
    before, names = embedded(server), set(items(server, root))
    write(root, export(1))
    becomes(lambda: len(set(items(server, root)) - names), 3)
    assert embedded(rested(server)) == before + 3
    (name,) = found(server, root, "word1")
    assert (
        server.get(items(server, root)[name]["media_url"]).text
        == "Conversation:\n\n2024-04-14\n09:00 Bo: word1\n"
    )
