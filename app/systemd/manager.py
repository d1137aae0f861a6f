"""The system's or the user's systemd: where its files go, and the commands that it is given."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from app.systemd import accounts
from index.errors import SetupError

ROOT = Path("/")
_UNIT = "crossfind.service"
_START_SECONDS = 60


def _run(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise SetupError(f"The program {command[0]} is not on the PATH.") from None
    if done.returncode:
        raise SetupError(f"`{' '.join(map(str, command))}` failed: {done.stderr.strip() or done.returncode}")
    return done.stdout.strip()


def _succeeds(*command: str) -> bool:
    with suppress(SetupError):
        _run(*command)
        return True
    return False


def read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "surrogateescape")
    except FileNotFoundError:
        return ""


def write(path: Path, text: str, mode: int) -> None:
    """Writes the file atomically. Other users cannot read the file before it has its mode."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


class Manager:
    """Controls the system's systemd when the caller is root, and otherwise the caller's own systemd."""

    def __init__(self) -> None:
        self.caller = accounts.current()
        self.is_system = self.caller.uid == 0
        settings = ROOT / "etc" if self.is_system else self.caller.home / ".config"
        self.unit_file = settings / "systemd" / ("system" if self.is_system else "user") / _UNIT
        self.environment_file = settings / "crossfind.env"
        self.environment_setting = (
            str(self.environment_file) if self.is_system else "%h/.config/crossfind.env"
        )
        self.own_data, self.own_cache = ROOT / "var/lib/crossfind", ROOT / "var/cache/crossfind"
        self._scope = () if self.is_system else ("--user",)
        self.log_command = f"journalctl {'--unit' if self.is_system else '--user-unit'} crossfind"

    def check_running(self) -> None:
        if not (ROOT / "run/systemd/system").is_dir() or not shutil.which("systemctl"):
            raise SetupError(
                "This machine does not run systemd, so nothing was changed. Have its own service manager, "
                "or a container's restart policy, run `crossfind serve`."
            )
        if not self.is_system and not _succeeds("systemctl", "--user", "show", "--property=Version"):
            raise SetupError(
                f"The systemd of the user {self.caller.name} does not answer, as happens after su, so nothing "
                "was changed. Log in as that user, or run this command under sudo."
            )

    def allows_sandbox(self) -> bool:
        """Whether the unit can have a sandbox.

        A user's unit needs a user namespace for that, and would not start on a system that forbids them.
        """
        return self.is_system or _succeeds("unshare", "--user", "--map-root-user", "--mount", "true")

    def add_own_user(self) -> accounts.Account:
        flags = ("--system", "--user-group", "--no-create-home", "--shell", "/usr/sbin/nologin")
        _run("useradd", *flags, "--home-dir", self.own_data, accounts.OWN_USER)
        return accounts.named(accounts.OWN_USER)

    def start(self) -> None:
        self._systemctl("daemon-reload")
        self._systemctl("enable", _UNIT)
        self._systemctl("restart", _UNIT)

    def wait_until_listening(self) -> bool:
        """Waits until the server listens, and returns False if it is still starting at the deadline.

        systemd's own state does not tell, as it counts the service as started once its program is executed.
        """
        pid = int(self._systemctl("show", "--property=MainPID", "--value", _UNIT))
        deadline = time.monotonic() + _START_SECONDS
        with suppress(psutil.NoSuchProcess):
            while pid and (server := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
                with suppress(psutil.AccessDenied):
                    if any(each.status == psutil.CONN_LISTEN for each in server.net_connections("tcp")):
                        return True
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.1)
        raise SetupError(
            f"The service is installed, but its server stopped at once. `{self.log_command}` says why. "
            "Another crossfind may be using its port or its data folder."
        )

    def linger(self) -> bool:
        """Enables lingering, so that the user's systemd starts at boot and outlasts the last logout.

        Returns False if not allowed.
        """
        name = self.caller.name
        return (ROOT / "var/lib/systemd/linger" / name).exists() or _succeeds(
            "loginctl", "--no-ask-password", "enable-linger", name
        )

    def remove(self) -> None:
        self._systemctl("disable", "--now", _UNIT)
        self.unit_file.unlink()
        self._systemctl("daemon-reload")

    def _systemctl(self, *arguments: str) -> str:
        return _run("systemctl", *self._scope, *arguments)
