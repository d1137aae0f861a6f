"""Derives the facts that are laid over an item's `_file`, from the item and its companions."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from index.facts.file_date import FileDate, date_of
from index.facts.kinds import kind_of
from index.facts.moments import parsed
from index.records.types import (
    FILE_KINDS,
    USER_DATE,
    FileKind,
    Item,
    Metadata,
    Part,
    own_metadata,
    strings_in,
)

OPENING_PARTS = 8  # The facts depend only on this many of an item's first parts.
_OPENING_CHARACTERS = 4000
_POSITION = ("place", "lat", "lon")
_MAILBOX = re.compile(r"([^<>]*)<[^<>]*>,?")


class Derived(NamedTuple):
    shown: Metadata  # What is laid over `_file`.
    date: FileDate | None
    kind: FileKind


def derived(item: Item, parts: Sequence[Part], companions: Sequence[Item] = ()) -> Derived:
    """Returns the facts of a file's item. `parts` start with its first part, and are empty if it has not been read."""
    about, path, text = item.about, item.path, ""
    if parts := parts if item.origin.is_file else ():
        parts = [part for part in parts[:OPENING_PARTS] if not part.is_repeat]
        text = "\n".join(part.text for part in parts if part.text)[:_OPENING_CHARACTERS]
    kind = about["kind"] if about.get("kind") in FILE_KINDS else kind_of(item, path, parts, text)
    shown: Metadata = {"kind": about.get("kind", kind)}
    if date := date_of(item, path, kind, text, companions):
        shown["date"], shown["date_source"] = date.moment.text, date.source
    if people := about.get("people") or _correspondents(about):
        shown["people"] = people
    if "place" in about:
        shown["place"] = about["place"]
    if companions:
        shown |= _lent(item, companions, date)
    return Derived(shown, date, kind)


def of_note(item: Item) -> Derived | None:
    """An item that has no file has no facts, unless the user has given it a date."""
    if not (moment := parsed(item.about.get(USER_DATE))):
        return None
    kinds: dict[str, FileKind] = {"text": "note", "image": "photo", "audio": "recording", "video": "video"}
    return Derived(
        {"date": moment.text, "date_source": "user"}, FileDate(moment, "user"), kinds[item.modality]
    )


def _correspondents(about: Metadata) -> list[str]:
    """Returns the display names of a message's sender and recipients, which are stored as `Name <address>`."""
    if "sender" not in about and "recipients" not in about:
        return []
    names = []
    for mailboxes in strings_in([about.get("sender"), about.get("recipients")]):
        names += [name.strip("\"' ,") for name in _MAILBOX.findall(mailboxes) or [mailboxes]]
    return list(dict.fromkeys(name for name in names if name and "@" not in name))


def _lent(item: Item, companions: Sequence[Item], date: FileDate | None) -> Metadata:
    """Companions add to the file's people and tags, but replace none of its other facts, which the user may have edited."""
    about, lent = item.about, Metadata()
    for name in ("people", "tags"):
        if values := list(strings_in([each.about.get(name) for each in companions])):
            lent[name] = list(dict.fromkeys([*strings_in(about.get(name)), *values]))
    for companion in companions:
        theirs = companion.about
        for names in (("caption",), ("title",), _POSITION):
            if not any(name in about or name in lent for name in names):
                lent |= {name: theirs[name] for name in names if name in theirs}
    if date and date.source == "metadata" and "date" not in about:
        lent["taken_at"] = date.moment.text
    lent["companions"] = [each.path.rpartition("/")[2] for each in companions]
    known = {item.title, *strings_in([item.metadata, lent])}
    words = (text for each in companions for text in _words(each) if text and text not in known)
    if others := list(dict.fromkeys(words)):
        lent["companion_words"] = others
    return lent


def _words(companion: Item) -> Iterator[str | None]:
    """Yields what the user has written on a companion, which is no hit of its own and must still be found."""
    edits = companion.annotations.edits
    yield from (companion.title, edits.title, edits.text, *edits.pages.values())
    yield from (segment.text for segment in edits.segments or ())
    yield from strings_in([own_metadata(companion), *map(companion.about.get, ("caption", "title", "place"))])
