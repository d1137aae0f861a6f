"""Writes the text of the unit, and of its environment file."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from index.errors import SetupError

_RECORD = "# Installed with: "
_SHARED_TEMPORARY = ("/tmp", "/var/tmp")
_PLAIN = re.compile(r"[A-Za-z0-9_./:,=@+-]+")
# systemd refuses these in a program's path, except for $, which it would expand in argv[0] alone.
_NOT_IN_A_PROGRAM = re.compile("[\"'\\\\$\x00-\x1f\x7f\udc80-\udcff]")
_NOT_IN_A_PATH = re.compile("[\x00-\x1f\x7f\udc80-\udcff]")

_SUPERVISION = """\
UMask=0077
Restart=on-failure
RestartSec=5
# Requests get 30 s to drain, and then the graphs are saved.
TimeoutStopSec=120
# Only the server gets SIGTERM, so that the card's process outlasts those requests.
KillMode=mixed
LimitNOFILE=8192
LimitCORE=0

LockPersonality=yes
NoNewPrivileges=yes
RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallErrorNumber=EPERM
SystemCallFilter=@system-service"""

_SANDBOX = """
# PrivateDevices and ProtectClock are left out, as each shuts off the card's device nodes.
# Setting the clock is still refused, by the call filter and the lack of capabilities.
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectSystem=strict
# The installation, watched folders and a bundle may lie under /home.
ProtectHome=read-only
# The card's lock, which every crossfind on the machine shares.
ReadWritePaths=-/run/lock"""


class Record(msgspec.Struct, frozen=True):
    """What the next install needs to know of this one. It is a comment in the unit."""

    user: str
    data: str
    cache: str
    hub_home: str
    hub_cache: str
    flags: tuple[str, ...]  # The names of the flags, without their values.


@dataclass(frozen=True)
class Unit:
    record: Record
    is_system: bool
    command: Sequence[str]
    variables: Mapping[str, str]
    environment_file: str  # Written into the unit as it is, without quotes.
    writable: Sequence[Path]
    readable: Sequence[Path]
    port: int
    is_own_user: bool = False  # Whether the user exists only for this service.
    groups: Sequence[str] = ()
    has_sandbox: bool = True

    @property
    def temporary_folder(self) -> Path | None:
        """Returns a folder to use as TMPDIR if the service needs a path under /tmp or /var/tmp, and otherwise None.

        PrivateTmp would hide that path, so it is left off, and /tmp is then visible but read-only.
        """
        paths = [
            Path(form(path)) for path in (*self.writable, *self.readable) for form in (str, os.path.realpath)
        ]
        is_hidden = any(path.is_relative_to(shared) for path in paths for shared in _SHARED_TEMPORARY)
        return Path(self.record.cache, "tmp") if is_hidden and self.has_sandbox else None

    def text(self) -> str:
        record, variables = self.record, dict(self.variables)
        if self.temporary_folder:
            variables["TMPDIR"] = str(self.temporary_folder)
        lines = [
            "# `crossfind service install` wrote this, and replaces it. Add to it with `systemctl edit`.",
            _RECORD + json.dumps(msgspec.to_builtins(record)),
            "[Unit]",
            "Description=crossfind search appliance",
        ]
        if self.is_system:
            lines += [
                "Wants=network-online.target",
                "# A watched drive is waited for, but is not required: the server takes it up when it comes.",
                "After=network-online.target remote-fs.target",
                f"RequiresMountsFor={' '.join(map(_path, (record.data, record.cache, record.hub_cache)))}",
            ]
        lines += ["", "[Service]", "Type=exec"]
        if self.is_system:
            lines += [f"User={record.user}", *(f"SupplementaryGroups={group}" for group in self.groups)]
        lines += [
            f"ExecStart={_command_line(self.command)}",
            *(f"Environment={_word(f'{name}={value}')}" for name, value in variables.items()),
            "# Keys go in this file, which only its owner can read, and never on the command line.",
            f"EnvironmentFile={self.environment_file}",
            _SUPERVISION,
            *(self._sandbox() if self.has_sandbox else ()),
            "",
            "[Install]",
            f"WantedBy={'multi-user' if self.is_system else 'default'}.target",
        ]
        return "\n".join(lines) + "\n"

    def _sandbox(self) -> list[str]:
        # With the dash, a folder whose drive is absent does not stop the start.
        lines = [_SANDBOX, *(f"ReadWritePaths={_path(f'-{path}')}" for path in self.writable)]
        if not self.temporary_folder:
            lines.append("PrivateTmp=yes")
        if not self.is_system:  # A user's manager can make a sandbox only inside a user namespace.
            return [*lines, "PrivateUsers=yes", "CapabilityBoundingSet="]
        # Without CAP_DAC_READ_SEARCH, root could not read other users' folders.
        powers = ["CAP_DAC_READ_SEARCH"] * (self.record.user == "root")
        powers += ["CAP_NET_BIND_SERVICE"] * (0 < self.port < 1024)
        lines += ["ProtectProc=invisible", f"CapabilityBoundingSet={' '.join(powers)}"]
        if powers:
            lines.append(f"AmbientCapabilities={' '.join(powers)}")
        if self.is_own_user:  # For a person's account, RemoveIPC would remove what their other programs use.
            lines.append("RemoveIPC=yes")
        return lines


def record_in(text: str) -> Record | None:
    """Returns the record in a unit's text, or None for a unit that was written by hand."""
    for line in text.split("\n"):
        if line.startswith(_RECORD):
            try:
                return msgspec.convert(json.loads(line.removeprefix(_RECORD)), Record)
            except (ValueError, msgspec.ValidationError):
                return None
    return None


def _quoted(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("%", "%%") + '"'


def _word(text: str) -> str:
    """Quotes a word for the systemd settings that accept C-style escapes."""
    return _NOT_IN_A_PATH.sub(lambda found: f"\\x{os.fsencode(found[0]).hex()}", _quoted(text))


def _path(text: str) -> str:
    """Quotes a path for the systemd settings that list paths. They have no escapes for control characters, so those are refused."""
    if _NOT_IN_A_PATH.search(text):
        raise SetupError(
            f"systemd cannot let a service write to {text.removeprefix('-')!r}, as it takes no control "
            "character or invalid UTF-8 in such a path. Name a link to the folder, or another folder."
        )
    return _quoted(text)


def _command_line(command: Sequence[str]) -> str:
    if _NOT_IN_A_PROGRAM.search(command[0]):
        command = ["/bin/sh", "-c", 'exec "$@"', "sh", *command]
    return " ".join(_word(word.replace("$", "$$")) for word in command)


def variables_in(text: str) -> dict[str, str]:
    """Parses the variables of an environment file. Each must be on a line of its own."""
    found = {}
    for name, value in re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)[ \t\r]*$", text, re.MULTILINE):
        if re.fullmatch("'.*'", value):
            found[name] = value[1:-1]
        elif re.fullmatch('".*"', value):
            found[name] = re.sub(r'\\(["\\`$])', r"\1", value[1:-1])
        else:
            found[name] = re.sub(r"\\(.)", r"\1", value)
    return found


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    """Returns the environment file's text with these variables set. Its other lines stay as they are."""
    lines = [line for line in text.split("\n") if line and line.partition("=")[0].strip() not in variables]
    for name, value in variables.items():
        if _NOT_IN_A_PATH.search(value):
            raise SetupError(f"{name} holds a line break or another control character. Remove that.")
        escaped = re.sub(r'["\\`$]', r"\\\g<0>", value)
        lines.append(f'{name}="{escaped}"')
    return "".join(f"{line}\n" for line in lines)
