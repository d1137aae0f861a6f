"""The users that a service could run as, and what each can reach."""

import grp
import os
import pwd
import stat
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from app.models.embedder.devices.card_access import DEVICE_NODES
from index.errors import SetupError

OWN_USER = "crossfind"
_NOBODY = 65534  # Stands in for OWN_USER until that exists.
_MOUNT_SECONDS = 10
_TESTS = {"read": "-r", "write": "-w", "enter": "-d"}


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    home: Path
    exists: bool = True

    def may(self, action: Literal["read", "write", "enter"], path: Path) -> bool:
        """Tests access by running a command as this user, so that groups, ACLs and a NAS's own rules count."""
        # In the sandbox, root cannot override the permissions of other users' files.
        if action == "write" and self.uid == 0:
            status = path.stat()
            return status.st_uid == 0 or bool(status.st_mode & stat.S_IWOTH)
        test = f'test {_TESTS[action]} "$1" && {{ test ! -d "$1" || test -x "$1"; }}'
        return self._succeeds("/bin/sh", "-c", test, "sh", path)

    def make_folder(self, path: Path) -> None:
        """Creates the folder as this user if that is allowed, so that new parent folders belong to the user too.

        Otherwise creates the folder as the caller, and gives it to the user.
        """
        if self._succeeds("mkdir", "-p", "-m", "700", "--", path):
            return
        before = os.umask(0o022)  # The user must be able to pass through the folders above.
        try:
            path.mkdir(0o700, parents=True)
        finally:
            os.umask(before)
        os.chown(path, self.uid, self.gid, follow_symlinks=False)

    def _succeeds(self, *command: str | Path) -> bool:
        is_other = os.getuid() == 0 and self.uid != 0
        groups = os.getgrouplist(self.name, self.gid) if self.exists else []
        with suppress(subprocess.TimeoutExpired):
            return not subprocess.run(
                command,
                user=self.uid if is_other else None,
                group=self.gid if is_other else None,
                extra_groups=groups if is_other else None,
                env={"PATH": os.defpath},  # Our own environment may hold keys.
                cwd="/",
                capture_output=True,
                timeout=_MOUNT_SECONDS,
            ).returncode
        return False


def _account(entry: pwd.struct_passwd) -> Account:
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, Path(entry.pw_dir))


def named(name: str) -> Account:
    try:
        return _account(pwd.getpwnam(name))
    except KeyError:
        if name == OWN_USER:
            return Account(name, _NOBODY, _NOBODY, Path("/var/lib/crossfind"), exists=False)
        raise SetupError(f"There is no user {name!r}. Name another with --user.") from None


def current() -> Account:
    try:
        return _account(pwd.getpwuid(os.geteuid()))
    except KeyError:
        return Account(str(os.geteuid()), os.geteuid(), os.getegid(), Path.home())


def owner_of(path: Path) -> Account | None:
    with suppress(OSError, KeyError):
        return _account(pwd.getpwuid(path.stat().st_uid))
    return None


def card_groups() -> list[str]:
    """The groups, other than root's, that a card's device nodes belong to."""
    groups = set()
    for node in DEVICE_NODES:
        with suppress(OSError, KeyError):
            groups.add(grp.getgrgid(Path(node).stat().st_gid).gr_name)
    return sorted(groups - {"root"})
