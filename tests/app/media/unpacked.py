"""What the readers make of a file and its members, in this process and with no server."""

from itertools import count
from typing import NamedTuple

from app.media.formats import detection
from app.media.member_names import well_named
from app.runtime.limits import Limits

_numbers = count()


class Read(NamedTuple):
    name: str
    type: str
    content: bytes
    about: dict
    text: str | None  # None for a picture and the like.


def unpacked(folder, name, content):
    """Returns the file, unless it is an archive, and then its members. Each is read from its own bytes alone."""
    path, limits = folder / str(next(_numbers)), Limits()
    path.write_bytes(content := content.encode() if isinstance(content, str) else content)
    row = detection.by_content(path, name)
    if row.family not in ("archive", "mail", "document"):
        return [Read(name, row.type, content, {}, None)]
    facts, found = row.reader.facts(path, row.type, limits), []
    if row.family != "archive":
        text = "\n\n".join(section.text for section in row.reader.sections(path, limits))
        found.append(Read(name, row.type, content, facts.about, text))
    if row.family == "archive" or facts.has_attachments:
        for member in well_named(row.reader.members(path, name, limits)):
            found += unpacked(folder, member.name, b"".join(member.blocks()))
    return found
