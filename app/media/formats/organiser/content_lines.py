"""The syntax that calendars and address books share: lines of `NAME;PARAMETERS:value`, between BEGIN and END.

RFC 5545 and RFC 6350 describe it. The older vCalendar 1.0 and vCard 2.1 add quoted-printable and a charset for each line.
"""

import binascii
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from app.media import charsets, text
from app.media.formats.in_memory import content_of
from app.media.formats.plain import spaced
from app.runtime.limits import Limits
from index.errors import InvalidInput

_OLD_VERSIONS = ("1.0", "2.1")
_LINE = re.compile(r'((?:([\w-]+)\.)?([\w-]+)(;(?>(?:[^":]++|"[^"]*+"|")*))?):(.*)', re.DOTALL)
_PARAMETER = re.compile(r';(?:([\w-]+)=)?((?>(?:[^";]++|"[^"]*+"|")*))')
_QUOTED_PRINTABLE = re.compile(rb"(?i)[^:]*[;=]QUOTED-PRINTABLE")
_CHARSET = re.compile(rb'(?i)([^:]*?;CHARSET=)"?([\w-]+)"?')
_DEEPEST = 16


@dataclass(slots=True)
class Line:
    name: str
    value: str  # As it is written, with its escapes.
    head: str  # All that stands before the colon.
    group: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    is_old: bool = False

    @property
    def is_binary(self) -> bool:
        return self.parameters.get("ENCODING", "").upper() in ("B", "BASE64")

    @property
    def text(self) -> str:
        return self._unescaped(self._decoded())

    def parts(self, separators: str = ";") -> list[str]:
        """Splits a value such as a name or an address. Empty parts are kept."""
        found = re.findall(
            rf"((?>(?:\\.?|[^\\{separators}]++)*))(?:[{separators}]|$)", self._decoded(), re.DOTALL
        )
        return [self._unescaped(part) for part in found]

    def _decoded(self) -> str:
        if self.parameters.get("ENCODING", "").upper() != "QUOTED-PRINTABLE":
            return self.value
        return charsets.decoded(binascii.a2b_qp(self.value.encode()), self.parameters.get("CHARSET"))

    def _unescaped(self, value: str) -> str:
        escape = r"\\([;,])" if self.is_old else r'\\([;,:"\\nN])'
        return text.normalised(
            re.sub(escape, lambda found: "\n" if found[1] in "nN" else found[1], value)
        ).strip()


@dataclass(slots=True)
class Component:
    """A calendar, an event, a card or the like."""

    name: str
    lines: list[Line] = field(default_factory=list)
    children: list["Component"] = field(default_factory=list)
    is_whole: bool = False  # False if the file ends inside it.

    def all(self, *names: str) -> list[Line]:
        return [line for line in self.lines if line.name in names]

    def first(self, name: str) -> Line | None:
        return next((line for line in self.lines if line.name == name), None)

    def text(self, name: str) -> str:
        return line.text if (line := self.first(name)) else ""

    def check_whole(self) -> None:
        if not self.is_whole:
            raise InvalidInput(f"It is cut off before END:{self.name}.")

    def written(self) -> bytes:
        """Returns the component as a file, in UTF-8."""
        # In the old versions, an empty line ends a value in base64.
        lines = (
            f"{line.head}:{line.value}" + "\r\n" * (1 + (line.is_old and line.is_binary))
            for line in sorted(self.lines, key=lambda line: line.name == "AGENT")
        )
        # The card of an assistant follows its AGENT line, which is therefore written last.
        children = b"".join(child.written() for child in self.children)
        return f"BEGIN:{self.name}\r\n{''.join(lines)}".encode() + children + f"END:{self.name}\r\n".encode()


def components(path: Path, limits: Limits) -> list[Component]:
    """Returns the outermost components of a file."""
    nested, is_old = [Component("")], False
    for written in _decoded_lines(content_of(path, limits, "file", memory_factor=24)):
        if not (found := _LINE.match(written)):
            # Some programs break a description's lines without folding them.
            if nested[-1].lines and (last := nested[-1].lines[-1]).name in ("DESCRIPTION", "NOTE"):
                nested[-1].lines.append(replace(last, value=written))
            continue
        head, group, name, parameters, value = found.groups("")
        name = name.upper()
        if name in ("BEGIN", "END"):
            kind, lines = value.strip().upper(), nested[-1].lines
            # A BEGIN also ends a component of the same kind whose END is missing, unless it begins an assistant's card.
            if name == "END" or not (lines and lines[-1].name == "AGENT"):
                _end(nested, kind)
            if name == "BEGIN":
                if len(nested) > _DEEPEST:
                    raise InvalidInput(f"It is damaged: BEGIN:{nested[-1].name[:40]} has no END.")
                nested[-1].children.append(Component(kind))
                nested.append(nested[-1].children[-1])
        else:
            is_old = value.strip() in _OLD_VERSIONS if name == "VERSION" else is_old
            nested[-1].lines.append(Line(name, value, head, group.lower(), _parameters(parameters), is_old))
    return nested[0].children


def labelled(title: str, fields: Iterable[tuple[str, str]], note: str = "") -> str:
    """Writes an event or a person as text: the title, a line for each field that has a value, and the note."""
    lines = dict.fromkeys(
        f"{label}: {', '.join(filter(None, value.splitlines()))}" for label, value in fields if value
    )
    return spaced("\n".join([title, *lines, "", note]))


def _end(nested: list[Component], name: str) -> None:
    """Ends the innermost open component of this name, and any that are open inside it."""
    if depth := max((depth for depth, each in enumerate(nested) if each.name == name), default=0):
        for component in nested[depth:]:
            component.is_whole = True
        del nested[depth:]


def _parameters(written: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in _PARAMETER.findall(written):
        # The old versions leave out a parameter's name, as in TEL;HOME.
        name = name.upper() or ("ENCODING" if value.upper() in ("QUOTED-PRINTABLE", "BASE64") else "TYPE")
        value = value.replace('"', "").replace("^'", '"')
        found[name] = f"{found[name]},{value}" if name == "TYPE" and name in found else value
    return found


def _decoded_lines(content: bytes) -> Iterator[str]:
    is_wide = b"\0" in content[:16]  # UTF-16 or UTF-32, in which a line's own charset no longer holds.
    lines = list(
        _unfolded((text.decoded(content).encode() if is_wide else content).removeprefix(b"\xef\xbb\xbf"))
    )
    # Lines that declare no charset should be in UTF-8. They are decoded together, since one is too short to show another.
    undeclared = [line for line in lines if not line.isascii() and (is_wide or not _CHARSET.match(line))]
    decoded = dict(
        zip(undeclared, charsets.decoded(b"\n".join(undeclared), "utf-8").split("\n"), strict=False)
    )
    for line in lines:
        if not line.isascii() and not is_wide and (declared := _CHARSET.match(line)):
            yield charsets.decoded(declared[1] + b"UTF-8" + line[declared.end() :], declared[2].decode())
        else:
            written = decoded.get(line) or line.decode(errors="replace")
            yield written if line.isascii() else re.sub(r"(?i)^([^:]*?;CHARSET=)[^;:]*", r"\1UTF-8", written)


def _unfolded(content: bytes) -> Iterator[bytes]:
    """Joins the pieces of each long line. This works on bytes, because a line may be folded inside a character."""
    pieces, is_quoted, is_old = list[bytes](), False, False
    for piece in content.splitlines():
        if is_quoted and pieces[-1].endswith(b"=") and not piece.startswith(b"END:V"):
            pieces[-1:] = pieces[-1][:-1], piece
        elif pieces and piece.startswith((b" ", b"\t")):
            pieces.append(
                piece if is_old else piece[1:]
            )  # The old versions fold only at a space, and keep it.
        elif piece := piece.lstrip():
            if pieces:
                yield b"".join(pieces)
            pieces, is_quoted = [piece], bool(_QUOTED_PRINTABLE.match(piece))
            if piece[:8].upper() == b"VERSION:":
                is_old = piece[8:].strip().decode(errors="replace") in _OLD_VERSIONS
    yield b"".join(pieces)
