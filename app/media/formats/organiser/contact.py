"""A vCard file with one person."""

import re
from collections.abc import Iterator
from pathlib import Path

from app.media import tags
from app.media.formats.organiser.content_lines import Component, Line, components, labelled
from app.media.formats.plain import tidied
from app.media.reader import Facts, Reader, Section
from app.runtime.limits import Limits
from index.errors import InvalidInput

# A field that is not listed is labelled with its own name.
_LABELS = {
    "TEL": "Phone", "ADR": "Address", "LABEL": "Address", "ORG": "Organisation", "TITLE": "Job title", "BDAY": "Birthday",
    "URL": "Web", "IMPP": "Chat", "GEO": "Position", "TZ": "Time zone", "LANG": "Language", "X-ABRELATEDNAMES": "Related",
    "X-ABDATE": "Date", "X-SOCIALPROFILE": "Profile", "X-ANDROID-CUSTOM": "Other",
}  # fmt: skip
# Fields that are shown in another way, or that only programs read.
_UNLISTED = re.compile(
    r"FN|N|NOTE|VERSION|PRODID|UID|REV|KIND|CLASS|PROFILE|SOURCE|MAILER|PHOTO|LOGO|SOUND|KEY|SORT-STRING|CLIENTPIDMAP"
    r"|X-(AB(UID|LABEL|ADR|SHOWAS)|ADDRESSING-GRAMMAR|MS-OL-.*|IMAGE.*|IRMC-.*|MOZILLA-HTML|SHARED-PHOTO.*|.*-(ETAG|UID))|VND-.*"
)
_UNTELLING_TYPES = {"", "pref", "internet", "voice", "other", "8bit"}


class ContactReader(Reader):
    def facts(self, path: Path, media_type: str, limits: Limits) -> Facts:
        card = _only_card(path, limits)
        groups = [name for line in card.all("CATEGORIES") for name in line.parts(",")]
        about = tags.cleaned(title=title_of(card), people=[_name(card)], tags=groups)
        return Facts(media_type, None, "text", 1, about)

    def sections(self, path: Path, limits: Limits) -> Iterator[Section]:
        card = _only_card(path, limits)
        yield tidied(_text(card), title_of(card) or None)


def title_of(card: Component) -> str:
    others = (_value(line) for name in ("ORG", "EMAIL", "TEL") for line in card.all(name))
    return tags.as_line(_name(card) or next(filter(None, others), ""))


def _only_card(path: Path, limits: Limits) -> Component:
    if not (cards := components(path, limits)):
        raise InvalidInput("The address book has no cards.")
    cards[0].check_whole()
    return cards[0]


def _name(card: Component) -> str:
    return card.text("FN") or _full_name(card)


def _full_name(card: Component) -> str:
    parts = line.parts() if (line := card.first("N")) else []
    family, given, middle, prefix, suffix = (parts + [""] * 5)[:5]
    return " ".join(f"{prefix} {given} {middle} {family} {suffix}".replace(",", " ").split())


def _text(card: Component) -> str:
    title, full_name = title_of(card), _full_name(card)
    # Apple and Google put a field's label on another line of the same group, as in _$!<Mother>!$_.
    labels = {line.group: line.text.strip("_$!<>") for line in card.all("X-ABLABEL") if line.group}
    fields = [("Name", "" if all(word in title for word in full_name.split()) else full_name)]
    for line in card.lines:
        if not (_UNLISTED.fullmatch(line.name) or line.is_binary or line.value.startswith("data:")):
            label = _LABELS.get(line.name) or line.name.removeprefix("X-").replace("-", " ").capitalize()
            fields.append(
                (
                    f"{label} ({uses})" if (uses := labels.get(line.group) or _uses(line)) else label,
                    _value(line),
                )
            )
    # The nested card of an assistant, in vCard 2.1.
    notes = [*(line.text for line in card.all("NOTE")), *map(_text, card.children)]
    return labelled(title, fields, "\n\n".join(notes))


def _uses(line: Line) -> str:
    types = (each.removeprefix("x-") for each in line.parameters.get("TYPE", "").lower().split(","))
    return ", ".join("mobile" if each == "cell" else each for each in types if each not in _UNTELLING_TYPES)


def _value(line: Line) -> str:
    if line.name == "X-ANDROID-CUSTOM":  # A nickname, a relation or a date, between its type and its codes.
        return ", ".join(part for part in line.parts()[1:] if part and not part.isdigit())
    value = ", ".join(filter(None, line.parts())) if line.name in ("ADR", "ORG", "CATEGORIES") else line.text
    if line.name in ("BDAY", "ANNIVERSARY", "X-ABDATE"):
        # Apple writes the year 1604 for a date whose year is not known.
        return re.sub(r"^(\d{4}|-)-?(\d\d)-?(\d\d)\b", r"\1-\2-\3", value).replace("1604-", "--")
    return value.removeprefix("tel:").removeprefix("mailto:")


READER = ContactReader()
