"""A vCard file of several people. Each person is a member, and is a vCard file of its own."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from app.media.formats.archives import ArchiveReader
from app.media.formats.organiser.contact import title_of
from app.media.formats.organiser.content_lines import Component, components
from app.media.member_names import hashed_name
from app.media.reader import Member
from app.runtime.limits import Limits


class AddressBookReader(ArchiveReader):
    def members(self, path: Path, filename: str, limits: Limits) -> Iterator[Member]:
        # Phones leave some cards with nothing in them.
        cards = [
            card
            for card in components(path, limits)
            if not card.is_whole
            or any(line.name != "VERSION" and line.value.strip("; ") for line in card.lines)
        ]
        identities = [card.text("UID") or card.text("X-ABUID") or title_of(card) for card in cards]
        uses = Counter(identities)
        for card, identity in zip(cards, identities, strict=True):
            # Numbering namesakes in their order would pass one person's tags to another when the order changes.
            identity += "" if uses[identity] == 1 else card.text("TEL") or card.text("EMAIL") or ""
            yield Member(hashed_name(identity.encode(), "vcf"), partial(_blocks, card))


def _blocks(card: Component) -> Iterator[bytes]:
    card.check_whole()
    yield card.written()


READER = AddressBookReader()
