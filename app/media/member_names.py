"""Makes the names in an archive fit to be part of an id. They are never used as paths."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from app.media.reader import Member
from app.media.tags import as_line

_CLUTTER = re.compile(r"(^|/)(__MACOSX/|\.git/|\._|(\.DS_Store|Thumbs\.db|desktop\.ini)$)")
_LONGEST_BYTES = 300


def hashed_name(identity: bytes, suffix: str) -> str:
    """Names a member that has no name of its own, such as a message in a mailbox, by what identifies it."""
    return f"{hashlib.sha256(identity).hexdigest()[:12]}.{suffix}"


def well_named(members: Iterator[Member]) -> Iterator[Member]:
    """Yields members with cleaned, unique names, and skips clutter such as .DS_Store. A repeated name is numbered."""
    uses: Counter[str] = Counter()
    for member in members:
        folders = as_line(member.name).replace("\\", "/").split("/")
        name = "/".join(each for each in folders if each not in ("", ".", "..")) or "unnamed"
        if _CLUTTER.search(name):
            continue
        if len(encoded := name.encode()) > _LONGEST_BYTES:
            end = encoded[20 - _LONGEST_BYTES :].decode(errors="ignore")
            name = f"{hashlib.sha256(encoded).hexdigest()[:12]}…{end}"
        while uses[name]:
            uses[name] += 1
            name = re.sub(r"(\.\w+)?$", rf" ({uses[name]})\1", name, count=1)
        uses[name] = 1
        yield replace(member, name=name)
